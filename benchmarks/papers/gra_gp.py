"""The second paper's experiments: six repeats of five folds, with every sample on its own and no filter."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from benchmarks.papers import published
from benchmarks.papers.trial import outcomes, predicted, table, trial
from omicsgpu.data.cohort import Cohort
from omicsgpu.evaluation.audit import Probes
from omicsgpu.evaluation.runner import by_split
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.panel import GP, PanelMethod, held_out_on_panels
from omicsgpu.methods.classify.plda import _scores, _Task
from omicsgpu.methods.classify.poisson_sizes import best_powers, fit_sizings, powered, sizes_of
from omicsgpu.methods.select.gra import GRA

COHORTS = {"montpick": "Mont-Pick", "cervical": "Cervical"}
SELECTORS = ("relieff-gp", "simba-gp", "snr-gp", "infogain-gp")
CLASSIFIERS = ("gra-knn", "gra-mlp", "gra-rbf-svm", "gra-adaboost")
_PANEL_SIZES = (2, 5, 10, 25, 50, 100, 200, 300)
_POISSON = {
    "sPLDA, total count": ("total", False),
    "sPLDA, median ratio": ("median-ratio", False),
    "sPLDA, quantile": ("upper-quartile", False),
    "sPLDA, total count, power transform": ("total", True),
}
_SELECTED_FIRST = "selected first"


def compare(cohort: Cohort) -> dict[str, pd.DataFrame]:
    with trial(cohort, 5, 6, group="none") as probes:
        predictions = predicted(probes, ["gra-gp", *SELECTORS, *CLASSIFIERS, "svm"])
        predictions[_SELECTED_FIRST] = probes.selected_first(PanelMethod(GRA("none"), GP(), 10))
        return outcomes(probes, predictions)


def _cell(results: Mapping[str, pd.DataFrame], method: str, metric: str) -> str:
    own, cell = results[method][metric], "{:.2f} ± {:.2f}"
    if method != "gra-gp":
        cell += f" ({mannwhitneyu(own.round(8), results['gra-gp'][metric].round(8)).pvalue:.3f})"
    return cell.format(own.mean(), own.sem())


def comparison_table(name: str, results: Mapping[str, pd.DataFrame], rivals: Sequence[str]) -> str:
    rows = []
    for method in ("gra-gp", *rivals):
        rows.append([f"`{method}`", "paper", *published.GRA_CELLS[name][method]])
        rows.append(["", "ours", *(_cell(results, method, metric) for metric in published.GRA_METRICS)])
    return table(["Method", "", *published.GRA_METRICS.values()], rows)


def context_table(results: Mapping[str, Mapping[str, pd.DataFrame]]) -> str:
    rows = {
        "`gra-gp`, accuracy": ("gra-gp", "accuracy"),
        "`gra-gp`, AUC of its predicted labels": ("gra-gp", "balanced_accuracy"),
        "`gra-gp` with genes selected before the folds, accuracy": (_SELECTED_FIRST, "accuracy"),
        "`svm` on all features, accuracy": ("svm", "accuracy"),
    }
    return table(
        ["Ours", *(COHORTS[name] for name in results)],
        [[title, *(_cell(own, *row) for own in results.values())] for title, row in rows.items()],
    )


def _poisson_panels(probes: Probes, size_factor: str, power: bool) -> dict[int, Sequence[Prediction]]:
    """Sparse Poisson LDA with, in each fold, the rho that leaves each number of features."""
    [folds] = probes.sets.parts
    falling = sorted(_PANEL_SIZES, reverse=True)
    powers = best_powers(folds).tolist() if power else [1.0] * len(folds)
    sizes = sizes_of(folds.study, fit_sizings(size_factor, folds, powers))
    counts = folds.study.source.values[:]
    by_fold = []
    for labels, test, alpha, own in zip(folds.labels, probes.splits.test, powers, sizes, strict=True):
        values = powered(counts, alpha)
        task = _Task.of(labels, alpha, own, test, np.empty(len(falling)))
        sums = task.members.T @ values.T
        task.rhos[:] = np.sort(abs(task.deviations(sums)[2]).max(axis=0))[::-1][falling]
        by_fold.append([Prediction(scores.T) for scores in _scores(task, values, sums)])
    return dict(zip(falling, zip(*by_fold, strict=True), strict=True))


def panel_curves(cohort: Cohort) -> pd.DataFrame:
    """Mean accuracy: numbers of features × methods."""
    with trial(cohort, 5, 6, group="none") as probes:
        [folds] = probes.sets.parts
        rankings = GRA("none").select(folds, max(_PANEL_SIZES))
        curves: dict[str, Mapping[int, Sequence[Prediction]]] = {
            "GRA-GP": {
                size: by_split(
                    held_out_on_panels(GP(equal_priors=False), folds, rankings[:, :size]), probes.splits
                )
                for size in _PANEL_SIZES
            },
            **{name: _poisson_panels(probes, *settings) for name, settings in _POISSON.items()},
        }
        means = {
            name: {size: folds["accuracy"].mean() for size, folds in outcomes(probes, curve).items()}
            for name, curve in curves.items()
        }
    return pd.DataFrame(means).sort_index()
