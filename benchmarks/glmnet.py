"""R's `cv.glmnet` on all features, with the penalty of least deviance in five inner folds."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Timing
from omicsgpu.data.outcome import Outcome
from omicsgpu.methods.tuning import INNER_FOLDS
from omicsgpu.study.splits import groups_per_class, repeated_folds

ABSENT = "R with glmnet is not installed, so it is left out"


@cache
def is_installed() -> bool:
    if shutil.which("Rscript") is None:
        return False
    return subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode == 0


def _inner_folds(labels: np.ndarray, groups: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Each training sample's inner fold, from 1, with patients kept together. A held-out sample has 0."""
    places = np.flatnonzero(train)
    n_folds = min(INNER_FOLDS, groups_per_class(labels[train], groups[train]).min())
    inner_folds = np.zeros(len(labels), int)
    for split in repeated_folds(labels[train], groups[train], n_folds=n_folds, repeats=1, seed=0):
        inner_folds[places[split.test]] = split.fold
    return inner_folds


def _run(
    script: str, logs: np.ndarray, outcome: np.ndarray, inner_folds: list[np.ndarray], *words: str
) -> Timing:
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.ascontiguousarray(logs.T, np.float64).tofile(folder / "values.bin")
        np.savetxt(folder / "labels.txt", outcome, "%.17g")
        np.savetxt(folder / "inner_folds.txt", inner_folds, "%d")
        seconds = float(
            subprocess.check_output(["Rscript", Path(__file__).with_name(script), folder, *words])
        )
        return Timing(np.loadtxt(folder / "scores.txt", ndmin=2), seconds)


def cv_glmnet(logs: np.ndarray, labels: np.ndarray, groups: np.ndarray, trains: np.ndarray) -> Timing:
    """The held-out samples' probabilities, by fold and then by sample, with R's own timing of just the fits.

    Alpha is 0.5, and the classes are weighted to balance.

    Args:
        logs: samples × features.
        trains: folds × samples, true where a sample trains.
    """
    return _run("glmnet.R", logs, labels, [_inner_folds(labels, groups, row) for row in trains])


def cv_glmnet_measured(
    logs: np.ndarray, outcome: Outcome, groups: np.ndarray, trains: np.ndarray, alpha: float
) -> Timing:
    """Likewise the predicted values, or the log hazards."""
    inner_folds = [_inner_folds(outcome.strata, groups, row) for row in trains]
    return _run(
        "glmnet_outcomes.R", logs, np.column_stack(list(outcome.columns().values())), inner_folds, str(alpha)
    )
