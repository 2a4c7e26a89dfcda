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
from omicsgpu.evaluation.runner import cross_validate
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.output import json_text
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Method, Prediction
from omicsgpu.methods.catalogue import WHOLE_METHODS
from omicsgpu.methods.naming import spec_named
from omicsgpu.methods.operating_point import AtOperatingPoint
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.fitting import WholeCohort, fit_model
from omicsgpu.model.model import Model
from omicsgpu.report.beside import remove_beside, wants_page
from omicsgpu.study.splits import Splits, groups_per_class
from omicsgpu.workflows.run import Request, Run

_FOLDS = 5
_REPEATS = 2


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


def methods_of(request: Request, design: Design, specs: Mapping[str, MethodSpec]) -> dict[str, Method]:
    """The methods, at the operating point that was asked for."""
    methods = request.built(specs)
    settings = request.methods
    share = settings.specificity or settings.sensitivity
    if share is None:
        return methods
    if design.positive is None:
        raise InputError(
            f"--specificity and --sensitivity need two classes, and there are {len(design.classes)}. "
            "Keep two with --where, or leave the option out."
        )
    kept = design.positive if settings.sensitivity else 1 - design.positive
    return {title: AtOperatingPoint(method, kept, share, settings.seed) for title, method in methods.items()}


def _priors(run: Run, spec: MethodSpec) -> dict[str, float]:
    """The shares of the classes that a model's probabilities assume."""
    are_equal = bool(spec.name) and (run.request.methods.equal_priors or spec.calibrated)
    sizes = np.ones(len(run.design.classes)) if are_equal else np.bincount(run.design.labels)
    return dict(zip(run.design.classes, (sizes / sizes.sum()).tolist(), strict=True))


def trained_models(
    run: Run, specs: Mapping[str, MethodSpec], validated: Mapping[str, Sequence[Prediction]] | None = None
) -> dict[str, Model]:
    """Each method's model of the whole cohort. `validated` are its predictions on `_training_splits`, if made."""
    design = run.design
    methods = methods_of(run.request, design, specs)
    whole = WholeCohort.of(run.study, design, run.preprocessing)
    whole.folds.study.prepare(
        summary for method in methods.values() for summary in method.summaries(whole.folds)
    )
    cohort = run.describe()["cohort"]
    models = {
        title: replace(
            fit_model(whole, spec, methods[title]), about={"cohort": cohort, "priors": _priors(run, spec)}
        )
        for title, spec in specs.items()
    }
    raw = [title for title, spec in specs.items() if _needs_calibration(spec)]
    if raw and groups_per_class(design.labels, design.groups).min() > 1:
        splits = _training_splits(design, run.request.methods.seed)
        validated = dict(validated or {})
        if left := {title: methods[title] for title in raw if title not in validated}:
            validated |= cross_validate(left, run.folds(splits), splits)
        for title in raw:
            models[title] = replace(models[title], calibration=_calibration(design, splits, validated[title]))
    return models


def validated_models(run: Run, specs: Mapping[str, MethodSpec]) -> tuple[dict[str, Model], Validation]:
    """As `trained_models`. The first is also cross-validated, and knows all that a saved model must."""
    title, spec = next(iter(specs.items()))
    design = run.design
    seed = run.request.methods.seed
    splits = _training_splits(design, seed)
    predictions = cross_validate(methods_of(run.request, design, {title: spec}), run.folds(splits), splits)
    models = trained_models(run, specs, predictions)
    validation = Validation.of(design, splits, {spec.name: predictions[title]}, seed)
    metrics = nested(validation.metrics_table())
    if metrics[spec.name]["auc"]["low"] <= 0.5:
        run.study.notify(
            "The out-of-fold AUC is compatible with chance, so this model may have learned nothing."
        )
    measure = run.request.reading.get("measure")
    about = run.describe(method=spec.name, folds=splits[-1].fold, repeats=_REPEATS, measure=measure)
    about["priors"] = models[title].about["priors"]
    about["metrics"] = metrics
    about["by_class"] = nested(validation.by_class_table())
    models[title] = replace(models[title], about=json.loads(json_text(about)))
    return models, validation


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
    """Fit a method on all labelled samples. It is the classifier that `evaluate` validates, with probabilities.

    Args:
        out: a file to save the model in.
        report: whether a page goes beside that file: model.html for model.h5.
        specificity, sensitivity: set the threshold in training to reach one of these.
    """
    spec = spec_named(method)
    if not spec.saved_types:
        whole = ", ".join(name for name, own in WHOLE_METHODS.items() if own.saved_types)
        raise InputError(
            f"Method {method!r} is fitted by another library, and cannot be saved. Choose from {whole}, "
            "or a selector with gp or svm, as in gra-gp."
        )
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
            hashes.add(design.cohort, *request.inputs)
        run = Run.of(request, design, resources, [spec], _FOLDS * _REPEATS + 1)
        run.note_unused_options({method: spec})
        models, validation = validated_models(run, {method: spec})
    model = models[method]
    if out is not None:
        model.save(out)
        remove_beside(out, "train")
        if has_page:
            from omicsgpu.report.model_page import write_model_report

            hashes.add_file("model", out)
            write_model_report(model, validation, out, hashes.records())
    return model
