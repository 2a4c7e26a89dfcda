"""`evaluate`: how well do these profiles tell the classes apart?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Unpack

import pandas as pd

from omicsgpu.data.design import design_of
from omicsgpu.data.files import PathLike, prepare_folder
from omicsgpu.data.output import write_json, write_table, write_together
from omicsgpu.data.read import read
from omicsgpu.evaluation.results import Outcome
from omicsgpu.evaluation.runner import cross_validate, training_folds
from omicsgpu.folds import repeated_folds, require_enough
from omicsgpu.messages import require_whole
from omicsgpu.methods.catalogue import MethodSettings, methods_named
from omicsgpu.options import DEFAULT_METHODS
from omicsgpu.workflows.setup import (
    Options,
    describe,
    normalisation_for,
    note_depth,
    running,
    sorted_options,
    study_of,
)

FILES = ("predictions.tsv", "metrics.json")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        predictions: one row per method, repeat and held-out sample, as in `predictions.tsv`.
        metrics: `mean`, `low` and `high`, indexed by method and metric. Method `majority` is the baseline.
        about: the cohort, settings, device, versions and notices, as in `metrics.json`.
    """

    predictions: pd.DataFrame
    metrics: pd.DataFrame
    about: dict[str, Any]

    def __repr__(self) -> str:
        return self.metrics["mean"].unstack("method", sort=False).round(3).to_string()

    def save(self, out: PathLike) -> None:
        """Write the result's files into a folder."""
        metrics: dict[str, dict[str, Any]] = {}
        for (method, metric), interval in self.metrics.to_dict("index").items():
            metrics.setdefault(method, {})[metric] = interval
        writers = (
            partial(write_table, self.predictions),
            partial(write_json, {"metrics": metrics, **self.about}),
        )
        write_together(out, dict(zip(FILES, writers, strict=True)))


def evaluate(
    data: Any,
    *,
    out: PathLike | None = None,
    methods: str | Sequence[str] = DEFAULT_METHODS,
    folds: int = 5,
    repeats: int = 5,
    top: int = 10,
    normalize: str | None = None,
    filter: str = "expressed",
    seed: int = 0,
    **options: Unpack[Options],
) -> Evaluation:
    """Cross-validate methods, in stratified folds that keep each patient together.

    Everything that is learned, the normalisation included, is learned from each training fold alone.

    Args:
        data: a cohort, or anything that `read` takes.
        out: a folder for the result's files; None writes nothing.
        top: the panel size of methods that select features.
        options: the keywords of `read`, `device`, and those of `dca`.
    """
    reading, resources, dca = sorted_options(options)
    chosen = methods_named(methods, MethodSettings(top, filter, dca, seed))
    require_whole("folds", folds, 2)
    require_whole("repeats", repeats, 1)
    if out is not None:
        prepare_folder(out, FILES, [data, reading.get("samples")])
    with running(**resources) as engine:
        design = design_of(read(data, **reading))
        normalize = normalisation_for(design.cohort.scale, normalize)
        require_enough(design.labels, design.groups, design.classes, folds)
        splits = repeated_folds(design.labels, design.groups, n_folds=folds, repeats=repeats, seed=seed)
        study = study_of(design.cohort, engine, normalize)
        note_depth(study, design)
        trainings = training_folds(study, [design.labels] * len(splits), design.groups, splits, normalize)
        predictions = cross_validate(chosen, trainings, splits)
    outcome = Outcome.of(design, splits, predictions, seed)
    settings = {
        "methods": list(chosen),
        "folds": folds,
        "repeats": repeats,
        "top": top,
        "normalize": normalize,
        "filter": filter,
        "seed": seed,
        "dca": asdict(dca),
    }
    about = {"settings": settings, **describe(design, study)}
    result = Evaluation(outcome.predictions_table(), outcome.metrics_table(), about)
    if out is not None:
        result.save(out)
    return result
