"""`train`: fit one method on a whole cohort."""

import json
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.runner import cross_validate
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import json_text
from omicsgpu.messages import require_choice
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.fitting import WholeCohort, fit_model
from omicsgpu.model.model import Model
from omicsgpu.study.splits import groups_per_class
from omicsgpu.workflows.run import Request, Run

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
    require_choice("method", method, [name for name, spec in CATALOGUE.items() if spec.saved_types])
    request = Request.of(data, options, top=top, normalize=normalize, filter=filter, seed=seed)
    chosen = CATALOGUE[method].build(request.methods)
    if out is not None:
        prepare_file(out, request.inputs)
    with request.opened() as (design, resources):
        patients = groups_per_class(design.labels, design.groups)
        folds = int(np.clip(patients.min(), 2, _FOLDS))
        splits = Scheme(folds, _REPEATS, seed).splits(design)
        run = Run.of(request, design, resources, [CATALOGUE[method]], len(splits) + 1)
        predictions = cross_validate({method: chosen}, run.folds(splits), splits)[method]
        model = fit_model(WholeCohort.of(run.study, design, run.normalize), chosen)
    labels = np.concatenate([design.labels[split.test] for split in splits])
    calibration = Calibration.fit(Prediction.joined(predictions), labels, patients)
    metrics = nested(Validation.of(design, splits, {method: predictions}, seed).metrics_table())
    if metrics[method]["auc"]["low"] <= 0.5:
        run.study.notify(
            "The out-of-fold AUC is compatible with chance, so this model may have learned nothing."
        )
    about = run.describe(method=method, folds=folds, repeats=_REPEATS, measure=options.get("measure"))
    about |= {"priors": dict.fromkeys(design.classes, 1 / len(design.classes)), "metrics": metrics}
    model = replace(model, about=json.loads(json_text(about)), calibration=calibration)
    if out is not None:
        model.save(out)
    return model
