"""The charts that the pages of several commands share."""

from collections.abc import Mapping

import numpy as np

from omicsgpu.evaluation.exhibits import SampleMap
from omicsgpu.evaluation.metric_names import bounds
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.messages import counted
from omicsgpu.report import sample_figures, score_figures
from omicsgpu.report.common import by_falling
from omicsgpu.report.curves import HeldOut
from omicsgpu.report.metric_tables import Nested
from omicsgpu.report.page import Block, Chart, Prose, cut_short
from omicsgpu.report.wording import Wording

MOST_LINES = 7
_MOST_CELLS = 800
_MOST_HISTOGRAMS = 9
_MOST_BATCHES = 14
_LEAST_SHARE = 1e-9


def first_methods(methods: list[str], limit: int) -> tuple[list[str], str]:
    """As many methods as a figure has room for, in the run's order, and a sentence if that is not all."""
    note = f" Of {len(methods)} methods, the first {limit} are shown." if len(methods) > limit else ""
    return methods[:limit], note


def curve_charts(held_out: HeldOut, metrics: Nested) -> list[Block]:
    methods, note = first_methods(list(held_out.validation.predictions), MOST_LINES)
    if not (n_folds := len(held_out.curve_folds)):
        return [Prose("No held-out set has more than one class, so AUC and its curves are undefined.")]
    curves = {name: held_out.mean_curves(name) for name in methods}
    averaged = f" Each line is the mean of {n_folds} folds' curves." if n_folds > 1 else ""
    if held_out.validation.positive is None:
        averaged += " Each class is set against the rest, and the classes are averaged."
    return [
        Chart(
            "roc",
            "ROC curves",
            f"Better methods bend to the top left; the dashed diagonal is guessing.{averaged}{note}",
            score_figures.roc(curves, [bounds(metrics[name]["auc"])[0] for name in methods]),
        ),
        Chart(
            "precision-recall",
            "Precision and recall",
            "Better methods stay high to the right; the dashed line is the class's share of the samples."
            f"{averaged}{note}",
            score_figures.precision_recall(curves),
        ),
    ]


def confusion_chart(held_out: HeldOut, samples: str = "held-out samples") -> Chart:
    validation = held_out.validation
    limit = max(1, min(8, _MOST_CELLS // len(validation.classes) ** 2))
    methods, note = first_methods(list(validation.predictions), limit)
    mean = ", as a mean over the repeats" if validation.splits[-1].repeat > 1 else ""
    return Chart(
        "confusion",
        "Confusion matrices" if len(methods) > 1 else "Confusion matrix",
        f"Numbers of {samples}{mean}. The diagonal is correct; shading is the share of the row.{note}",
        score_figures.confusions({name: held_out.confusion(name) for name in methods}, validation.classes),
    )


def permutation_chart(tests: Mapping[str, PermutationTest]) -> Chart | None:
    tests = {name: test for name, test in tests.items() if not np.isnan(test.observed)}
    if not tests:
        return None
    shown = dict(list(tests.items())[:_MOST_HISTOGRAMS])
    first = next(iter(tests.values()))
    size = len(first.permuted)
    labels = "labels" if first.statistic == "balanced_accuracy" else "outcomes"
    return Chart(
        "permutations",
        "Permutation test",
        f"The whole procedure was run again on {counted(size, 'permutation')} of the {labels}. A result is above "
        f"chance when the real {labels} lie to the right of nearly all of them. The smallest possible p is "
        f"{1 / (1 + size):.3g}."
        + (" The p-values are not adjusted for the number of methods." if len(tests) > 1 else "")
        + cut_short(len(shown), len(tests), "the table of metrics"),
        score_figures.permutations(shown, labels),
    )


def sample_charts(sample_map: SampleMap, words: Wording) -> list[Block]:
    """The PCA by class, and beside it the same by batch, or with no batches the next two components."""
    cohort = words.about["cohort"]
    scores, shares = sample_map.components(4)
    classes = sample_map.classes
    by = "class" if words.are_classes else "outcome"
    which = "training sample" if words.external else "sample"
    layer = " of the main matrix" if words.layers else ""
    caption = (
        f"Each point is a {which}. The components come from the {words.unit} of "
        f"{_part(sample_map.n_features, cohort['n_features'])} features{layer}, without labels"
        f"{', before the batches were centred' if words.centred else ''}. "
    )
    caption += (
        "Classes can be told apart without parting here."
        if words.are_classes
        else "The two groups only serve to colour the samples. An outcome can be predicted without showing here."
    )
    if len(scores) < cohort["n_samples"]:
        groups = "classes" if words.are_classes else "groups"
        caption += f" {len(scores):,} of the samples are drawn, evenly from the {groups}."
    by_class = sample_figures.pca(scores, shares, 0, sample_map.labels, classes)
    charts: list[Block] = [Chart("pca", f"Principal components, by {by}", caption, by_class)]
    if sample_map.batches is not None:
        codes, names = _largest_batches(sample_map.batches)
        caption = (
            "The same points. Where batches lie apart, the batch is among the largest effects in the data."
        )
        by_batch = sample_figures.pca(scores, shares, 0, codes, names)
        charts.append(Chart("pca-batches", "Principal components, by batch", caption, by_batch))
    elif len(shares) == 4 and shares[3] > _LEAST_SHARE:
        caption = "The next two components of the same samples."
        later = sample_figures.pca(scores, shares, 2, sample_map.labels, classes)
        charts.append(Chart("pca-3-4", f"Components 3 and 4, by {by}", caption, later))
    return charts


def _part(some: int, total: int) -> str:
    return f"all {total:,}" if some == total else f"{some:,} of the {total:,}"


def _largest_batches(batches: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each sample's place among some names: those of the largest batches, and one for all the others."""
    names, codes, sizes = np.unique(batches, return_inverse=True, return_counts=True)
    order = by_falling(sizes)
    titles = [name or "(none)" for name in names[order]]
    if len(titles) > _MOST_BATCHES:
        titles[_MOST_BATCHES - 1 :] = [f"{len(titles) - _MOST_BATCHES + 1:,} other batches"]
    return np.minimum(np.argsort(order)[codes], _MOST_BATCHES - 1), titles
