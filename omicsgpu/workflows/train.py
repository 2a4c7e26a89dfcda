"""`train`: fit one method on a whole cohort."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.engine.running import Options
from omicsgpu.evaluation.hashes import InputHashes
from omicsgpu.evaluation.results import Validation, nested
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import json_text
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.catalogue import WHOLE_METHODS
from omicsgpu.methods.lineup import Lineup
from omicsgpu.methods.naming import spec_named
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.fitting import WholeCohort, fit_model
from omicsgpu.model.joint_fitting import JointFits
from omicsgpu.model.model import Model
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.report.beside import remove_beside, wants_page
from omicsgpu.study.splits import Splits, groups_per_class
from omicsgpu.workflows.run import Request, Run

_FOLDS = 5
_REPEATS = 2
_AGAINST_CHANCE = {
    "classes": ("auc", "AUC", 0.5),
    "value": ("r2", "R²", 0.0),
    "survival": ("concordance", "concordance", 0.5),
}


def _training_splits(design: Design, seed: int) -> Splits:
    folds = int(np.clip(groups_per_class(design.labels, design.groups).min(), 2, _FOLDS))
    return Scheme(folds, _REPEATS, seed).splits(design)


def _calibration(design: Design, splits: Splits, predictions: Sequence[Prediction]) -> Calibration:
    labels = np.concatenate([design.labels[split.test] for split in splits])
    return Calibration.fit(
        Prediction.joined(predictions), labels, groups_per_class(design.labels, design.groups)
    )


def _needs_calibration(spec: MethodSpec) -> bool:
    return bool(spec.saved_types) and not spec.calibrated


def _priors(run: Run, spec: MethodSpec) -> dict[str, float]:
    """The shares of the classes that a model's probabilities assume."""
    if run.design.outcome.kind != "classes":
        return {}
    are_equal = bool(spec.name) and (run.request.settings.equal_priors or spec.calibrated)
    sizes = np.ones(len(run.design.classes)) if are_equal else np.bincount(run.design.labels)
    return dict(zip(run.design.classes, (sizes / sizes.sum()).tolist(), strict=True))


def _about(run: Run, spec: MethodSpec, **settings: Any) -> dict[str, Any]:
    about = run.describe(**settings)
    design = run.design
    if design.outcome.kind != "classes":
        about["cohort"]["strata"] = dict(
            zip(design.classes, np.bincount(design.labels).tolist(), strict=True)
        )
    return about | {"priors": _priors(run, spec)}


def trained_models(
    run: Run, lineup: Lineup, validated: Mapping[str, Sequence[Prediction]] | None = None
) -> dict[str, Model]:
    """Each entry's model of the whole cohort. `validated` are its predictions on `_training_splits`, if made."""
    design = run.design
    experiment = run.experiment(lineup)
    specs = lineup.specs
    wholes = {
        name: WholeCohort.of(own.study, own.design, own.preprocessing) for name, own in run.matrices.items()
    }
    main = wholes[MAIN_LAYER]
    main.folds.study.prepare(
        summary for method in experiment.methods.values() for summary in method.summaries(main.folds)
    )
    joint = JointFits(wholes, experiment.methods, lineup.bases, experiment.clinical, experiment.aim)
    models = {}
    for title, entry in lineup.entries.items():
        model = (
            joint.model(entry)
            if entry.is_joint
            else fit_model(main, specs[title], experiment.lone_method(title))
        )
        models[title] = replace(model, about=_about(run, specs[title]))
    raw = [title for title, spec in specs.items() if _needs_calibration(spec)]
    if raw and groups_per_class(design.labels, design.groups).min() > 1:
        splits = _training_splits(design, run.request.settings.seed)
        validated = dict(validated or {})
        if left := [title for title in raw if title not in validated]:
            validated |= experiment.only(*left).cross_validate(splits)
        for title in raw:
            models[title] = replace(models[title], calibration=_calibration(design, splits, validated[title]))
    return models


def validated_models(run: Run, lineup: Lineup) -> tuple[dict[str, Model], Validation]:
    """As `trained_models`. The first is also cross-validated, and knows all that a saved model must."""
    title, spec = next(iter(lineup.specs.items()))
    design = run.design
    seed = run.request.settings.seed
    splits = _training_splits(design, seed)
    own = lineup.of_first()
    predictions = run.experiment(own).cross_validate(splits)
    models = trained_models(run, lineup, predictions)
    # A saved model knows its results by the catalogue's spelling of its method, whatever title the user gave it.
    names = {each: spec.name + each.removeprefix(entry.base) for each, entry in own.entries.items()}
    names[CLINICAL] = CLINICAL
    validation = Validation.of(design, splits, {names[each]: predictions[each] for each in own.entries}, seed)
    metrics = nested(validation.metrics_table())
    _note_chance(run, metrics[names[title]])
    about = _about(
        run,
        spec,
        method=spec.name,
        title=names[title],
        joined={names[each]: record for each, record in own.joined.items()},
        folds=splits[-1].fold,
        repeats=_REPEATS,
        measure=run.request.reading.get("measure"),
    )
    about |= validation.scoring.record()
    about["metrics"] = metrics
    about["by_class"] = nested(validation.by_class_table())
    about["differences"] = validation.differences_table().to_dict("records")
    models[title] = replace(models[title], about=json.loads(json_text(about)))
    return models, validation


def _note_chance(run: Run, metrics: Mapping[str, Any]) -> None:
    metric, words, chance = _AGAINST_CHANCE[run.design.outcome.kind]
    if metrics[metric]["low"] <= chance:
        run.study.notify(
            f"The out-of-fold {words} is compatible with chance, so this model may have learned nothing."
        )


def train(
    data: Any,
    *,
    out: PathLike | None = None,
    report: bool = True,
    method: str = "auto",
    top: int = 10,
    normalize: str | None = None,
    filter: str = "expressed",
    priors: str = "equal",
    specificity: float | None = None,
    sensitivity: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Fit a method on all labelled samples. It is the model that `evaluate` validates, with probabilities.

    Args:
        out: a file to save the model in.
        report: whether a page goes beside that file: model.html for model.h5.
        specificity, sensitivity: set the threshold in training to reach one of these.
    """
    if method == CLINICAL:
        raise InputError(
            "A model needs a matrix. With --covariates, auto and panel are joined with the clinical model."
        )
    spec = spec_named(method)
    if not spec.saved_types:
        whole = ", ".join(name for name, own in WHOLE_METHODS.items() if own.saved_types)
        raise InputError(
            f"Method {method!r} is fitted by another library, and cannot be saved. Choose from {whole}, "
            "or a selector with gp or svm, as in gra-gp."
        )
    asked = method
    method = spec.name
    request = Request.of(
        data,
        options,
        top=top,
        normalize=normalize,
        filter=filter,
        priors=priors,
        specificity=specificity,
        sensitivity=sensitivity,
        seed=seed,
    )
    if out is not None:
        prepare_file(out, request.files)
    has_page = wants_page(out, report)
    hashes = InputHashes(large=True)
    with request.opened() as (design, resources):
        if has_page:
            hashes.add(design.cohort, request.data, request.reading)
        if design.covariates is not None and not spec.blendable:
            raise InputError(f"Method {method!r} cannot be joined with --covariates. Use auto or panel.")
        lineup = request.lineup({asked if asked.endswith(CLINICAL) else method: spec}, design)
        run = Run.of(request, design, resources, [spec], _FOLDS * _REPEATS + 1)
        run.note_unused_options({method: spec})
        models, validation = validated_models(run, lineup)
    model = next(iter(models.values()))
    if out is not None:
        model.save(out)
        remove_beside(out, "train")
        if has_page:
            from omicsgpu.report.model_page import write_model_report

            hashes.add_file("model", out)
            write_model_report(model, validation, out, hashes.records())
    return model
