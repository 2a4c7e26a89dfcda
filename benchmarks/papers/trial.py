"""What the experiments share: a cohort cut into folds, each fold's metrics, and Markdown tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.evaluation.audit import Probes
from omicsgpu.evaluation.metrics import weighted_metrics
from omicsgpu.evaluation.runner import by_split, in_order, of_part
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.read import read
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.svm import SVM
from omicsgpu.methods.spec import MethodSettings
from omicsgpu.study.splits import Split
from omicsgpu.workflows.run import Request, Run

Predictions = dict[str, list[Prediction]]


def cohort_in(folder: Path, **options: Any) -> Cohort:
    return read(folder / "matrix.tsv.gz", samples=folder / "samples.tsv", **options)


@contextmanager
def trial(cohort: Cohort, folds: int | str, repeats: int, **options: Any) -> Iterator[Probes]:
    """The folds that `evaluate` would make, under the papers' protocol."""
    options = {"batch": "none", **options}
    request = Request.of(cohort, options, normalize=None, filter="none", priors="training")  # type: ignore[arg-type]
    with request.opened() as (design, resources):
        splits = Scheme(folds, repeats, 0).splits(design)
        run = Run.of(request, design, resources, [CATALOGUE["dca-svm"]], len(splits))
        yield Probes(design, run.whole(), run.folds(splits), splits, SVM(equal_priors=False))


def predicted(probes: Probes, names: Sequence[str]) -> Predictions:
    """Neither paper filters low counts, or moves a threshold."""
    methods = {
        name: CATALOGUE[name].build(MethodSettings(filter="none", priors="training")) for name in names
    }
    parts = [of_part(methods, part) for part in probes.sets.parts]
    return {
        name: by_split(in_order(probes.sets, [part[name] for part in parts]), probes.splits) for name in names
    }


def outcomes(probes: Probes, predictions: Mapping[Any, Sequence[Prediction]]) -> dict[Any, pd.DataFrame]:
    """For each method, held-out folds × metrics, in percent."""
    labels, positive = probes.design.labels, probes.design.positive

    def of_fold(split: Split, prediction: Prediction) -> dict[str, float]:
        once = np.ones((len(labels), 1))
        metrics = weighted_metrics(labels, [replace(split, repeat=1)], [prediction], positive, once)
        return {name: 100 * values.item() for name, values in metrics.items()}

    return {name: pd.DataFrame(map(of_fold, probes.splits, own)) for name, own in predictions.items()}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
