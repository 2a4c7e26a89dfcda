"""`train`: fit one method on a whole cohort."""

import json
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.runner import held_out
from omicsgpu.io.output import json_text
from omicsgpu.messages import require_choice
from omicsgpu.methods.catalogue import method_named
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation
from omicsgpu.options import SAVED_METHODS
from omicsgpu.study.splits import groups_per_class
from omicsgpu.workflows.predict import Model
from omicsgpu.workflows.run import Request
from omicsgpu.workflows.setup import Options

_FOLDS = 5
_REPEATS = 2


def train(
    data: Any,
    *,
    out: PathLike | None = None,
    method: str = "auto",
    top: int = 10,
    normalize: str | None = None,
    filter: str = "expressed",
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Fit a method on all labelled samples, and calibrate its probabilities on out-of-fold scores.

    Args:
        out: a file to save the model in.
        normalize: use `rank` if new samples will come in other units.
    """
    require_choice("method", method, SAVED_METHODS)
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, seed=seed)
    chosen = method_named(method, request.methods)
    if out is not None:
        prepare_file(out, request.inputs)
    with request.started() as run:
        design = run.design
        patients = groups_per_class(design.labels, design.groups)
        folds = int(np.clip(patients.min(), 2, _FOLDS))
        splits = run.splits(folds, _REPEATS)
        trainings = run.trainings(splits)
        preparation, whole = Preparation.fit(
            run.study, design.cohort, design.labels, design.groups, run.normalize
        )
        fit, *fits = chosen.fit([whole, *trainings])
        predictions = held_out(fits, trainings, splits)
        classifier, novelty = fit.portable(whole), Novelty.fit(whole)
    labels = np.concatenate([design.labels[split.test] for split in splits])
    calibration = Calibration.fit(Prediction.joined(predictions), labels, patients)
    metrics = nested(Validation.of(design, splits, {method: predictions}, seed).metrics_table())
    if metrics[method]["auc"]["low"] <= 0.5:
        run.study.notify(
            "The out-of-fold AUC is compatible with chance, so this model may have learned nothing."
        )
    about = run.describe(method=method, folds=folds, repeats=_REPEATS, measure=options.get("measure"))
    about |= {"priors": dict.fromkeys(design.classes, 1 / len(design.classes)), "metrics": metrics}
    model = Model(json.loads(json_text(about)), preparation, classifier, calibration, novelty)
    if out is not None:
        model.save(out)
    return model
