"""Metrics of predicted classes; and for every outcome, intervals from resampling patients."""

from collections.abc import Sequence

import numpy as np

from omicsgpu.methods.base import Prediction
from omicsgpu.study.splits import Split, Splits, groups_per_class

METRICS = (
    "accuracy",
    "balanced_accuracy",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "f1",
    "mcc",
    "auc",
    "mutual_information",
)
_OF_ASSOCIATION = ("accuracy", "balanced_accuracy", "mcc", "auc")
RESAMPLES = 1000
_Z = 1.959963984540054


def ratio(top: np.ndarray, bottom: np.ndarray, empty: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, empty), where=bottom > 0)


def defined_mean(values: np.ndarray, axis: int) -> np.ndarray:
    return ratio(np.nansum(values, axis), np.count_nonzero(~np.isnan(values), axis), np.nan)


def confusion_metrics(confusion: np.ndarray, positive: int | None) -> dict[str, np.ndarray]:
    """Every metric but AUC, from counts of shape (..., true class, predicted class).

    With no positive class, the one-against-rest metrics are averaged over the classes that occur.
    The PPV of a class that is never predicted is 0, and likewise NPV and MCC. A metric that needs a
    class of which there is no sample is NaN.
    """
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    actual = confusion.sum(axis=-1)
    called = confusion.sum(axis=-2)
    total = actual.sum(axis=-1, keepdims=True)
    rejections = total - actual - called + hits
    by_class = {
        "sensitivity": ratio(hits, actual, np.nan),
        "specificity": ratio(rejections, total - actual, np.nan),
        "ppv": np.where(actual > 0, ratio(hits, called), np.nan),
        "npv": np.where(actual < total, ratio(rejections, total - called), np.nan),
        "f1": np.where(actual > 0, ratio(2 * hits, actual + called), np.nan),
    }
    metrics = {
        name: defined_mean(np.where(actual > 0, values, np.nan), -1)
        if positive is None
        else values[..., positive]
        for name, values in by_class.items()
    }
    spread = (actual * (total - actual)).sum(axis=-1) * (called * (total - called)).sum(axis=-1)
    varied = np.count_nonzero(actual, axis=-1) > 1
    lift = ratio(confusion * total[..., None], actual[..., :, None] * called[..., None, :])
    information = (confusion * np.log2(np.where(lift > 0, lift, 1))).sum(axis=(-2, -1))
    return metrics | {
        "accuracy": ratio(hits.sum(axis=-1), total[..., 0], np.nan),
        "balanced_accuracy": defined_mean(by_class["sensitivity"], -1),
        "mcc": np.where(
            varied, ratio((hits * total - actual * called).sum(axis=-1), np.sqrt(spread)), np.nan
        ),
        "mutual_information": ratio(np.maximum(information, 0), total[..., 0], np.nan),
    }


def _weighted_auc(scores: np.ndarray, is_class: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One AUC per column of `weights` (samples × resamples); NaN where one side is empty."""
    others = np.flatnonzero(~is_class)
    others = others[np.argsort(scores[others])]
    below = np.zeros((len(others) + 1, weights.shape[1]))
    np.cumsum(weights[others], axis=0, out=below[1:])
    beaten = below[np.searchsorted(scores[others], scores[is_class], "left")]
    beaten += below[np.searchsorted(scores[others], scores[is_class], "right")]
    own = weights[is_class]
    return ratio((own * beaten).sum(axis=0), 2 * own.sum(axis=0) * below[-1], np.nan)


def patient_weights(groups: np.ndarray, seed: int) -> np.ndarray:
    """Samples × (1 + RESAMPLES): all ones, then how often each sample's patient is drawn in each resample."""
    row = np.unique(groups, return_inverse=True)[1]
    n_groups = row.max() + 1
    draws = np.random.default_rng(seed).integers(n_groups, size=(RESAMPLES, n_groups))
    times = [np.ones(n_groups), *(np.bincount(draw, minlength=n_groups) for draw in draws)]
    return np.stack(times, axis=1)[row]


def weighted_metrics(
    labels: np.ndarray,
    splits: Sequence[Split],
    predictions: Sequence[Prediction],
    positive: int | None,
    weights: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each metric under each column of weights: pooled over a repeat's folds (AUC: per fold), then averaged."""
    areas = []
    for split, prediction in zip(splits, predictions, strict=True):
        truth = labels[split.test]
        scores = prediction.ranking
        held_out = weights[split.test]
        scored = range(scores.shape[1]) if positive is None else [positive]
        areas.append(
            defined_mean(np.array([_weighted_auc(scores[:, c], truth == c, held_out) for c in scored]), 0)
        )
    confusions = _confusions(labels, splits, predictions, weights)
    by_repeat = confusion_metrics(confusions, positive)
    if positive is not None:
        # A resample that happens to miss all of a few calls says nothing of their worth.
        called = confusions.sum(axis=2)
        for name, side in (("ppv", positive), ("npv", 1 - positive)):
            by_repeat[name][(called[:, :, side] == 0) & (called[0, :, side] > 0)] = np.nan
    metrics = {name: defined_mean(values, 1) for name, values in by_repeat.items()}
    metrics["auc"] = defined_mean(np.array(areas), 0)
    return {name: metrics[name] for name in METRICS}


def weighted_balanced_accuracy(
    labels: np.ndarray, splits: Sequence[Split], predictions: Sequence[Prediction], weights: np.ndarray
) -> np.ndarray:
    """As in `weighted_metrics`, without the cost of the AUCs."""
    by_repeat = confusion_metrics(_confusions(labels, splits, predictions, weights), None)
    return defined_mean(by_repeat["balanced_accuracy"], 1)


def class_metrics(
    labels: np.ndarray,
    splits: Sequence[Split],
    predictions: Sequence[Prediction],
    weights: np.ndarray,
    label: int,
) -> dict[str, np.ndarray]:
    """As `weighted_metrics`: one class's sensitivity, specificity and AUC against the rest."""
    # (Right calls, all calls) × (the class, the rest) × repeats × columns of weights.
    rates = np.zeros((2, 2, splits[-1].repeat, weights.shape[1]))
    areas = []
    for split, prediction in zip(splits, predictions, strict=True):
        is_class = labels[split.test] == label
        sides = np.array([is_class, ~is_class])
        right = (prediction.predicted == label) == is_class
        rates[:, :, split.repeat - 1] += np.array([sides & right, sides]) @ weights[split.test]
        areas.append(_weighted_auc(prediction.ranking[:, label], is_class, weights[split.test]))
    sensitivity, specificity = defined_mean(ratio(rates[0], rates[1], np.nan), 1)
    return {"sensitivity": sensitivity, "specificity": specificity, "auc": defined_mean(np.array(areas), 0)}


def _confusions(
    labels: np.ndarray, splits: Sequence[Split], predictions: Sequence[Prediction], weights: np.ndarray
) -> np.ndarray:
    """Columns of weights × repeats × true class × predicted class."""
    n_classes = predictions[0].scores.shape[1]
    counts = np.zeros((splits[-1].repeat, n_classes**2, weights.shape[1]))
    for split, prediction in zip(splits, predictions, strict=True):
        cells, row = np.unique(labels[split.test] * n_classes + prediction.predicted, return_inverse=True)
        counts[split.repeat - 1, cells] += (row == np.arange(len(cells))[:, None]) @ weights[split.test]
    return counts.transpose(2, 0, 1).reshape(weights.shape[1], -1, n_classes, n_classes)


def balanced_accuracies(labels: np.ndarray, splits: Splits, prediction: Prediction) -> np.ndarray:
    """One for each repeat, from all the splits' test samples in turn. `labels` has a row for each split, or one."""
    n_classes = prediction.scores.shape[1]
    truth = np.broadcast_to(labels, splits.test.shape)[splits.test].astype(np.intp)
    cells = (splits.repeats - 1).repeat(splits.test.sum(axis=1)) * n_classes + truth
    size = splits.repeats[-1] * n_classes
    hits = np.bincount(cells, prediction.predicted == truth, size)
    return defined_mean(ratio(hits, np.bincount(cells, minlength=size), np.nan).reshape(-1, n_classes), 1)


def wilson(share: float, n: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion.

    >>> [round(bound, 4) for bound in wilson(1.0, 10)]
    [0.7225, 1.0]
    """
    if n < 1e-9:
        return 0.0, 1.0
    share = min(max(share, 0.0), 1.0)
    pull = _Z**2 / n
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max(0.0, (share + pull / 2 - half) / (1 + pull)), min(1.0, (share + pull / 2 + half) / (1 + pull))


def widened_interval(
    values: np.ndarray, widening: float, least: float = -np.inf, most: float = np.inf
) -> tuple[float, float, float]:
    """`percentile_interval`, with its ends so many times as far from the estimate, within the metric's range."""
    mean, low, high = percentile_interval(values)
    extra = widening - 1
    return mean, max(low - extra * (mean - low), least), min(high + extra * (high - mean), most)


def percentile_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The first value, which is the estimate, and the middle 95% of the resampled ones after it."""
    if np.isnan(values[0]):
        return np.nan, np.nan, np.nan
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(values[0]), float(min(low, values[0])), float(max(high, values[0]))


def with_wilson(
    interval: tuple[float, float, float], n: float, start: float = 0.0, width: float = 1.0
) -> tuple[float, float, float]:
    """An estimate's interval, widened to hold Wilson's for `n` trials. The metric's range is `width` from `start`."""
    mean, low, high = interval
    if width <= 0 or np.isnan(mean):
        return interval
    least, most = wilson((mean - start) / width, n)
    return mean, float(min(low, start + width * least)), float(max(high, start + width * most))


def _harmonic_total(sizes: np.ndarray) -> float:
    """The number of trials that a mean of proportions is worth, each on so many."""
    return len(sizes) ** 2 / (1 / sizes[sizes > 0]).sum() if sizes.any() else 0.0


def intervals(
    resampled: dict[str, np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    positive: int | None,
    called: np.ndarray | None = None,
    widening: float = 1.0,
) -> dict[str, tuple[float, float, float]]:
    """Each metric's mean, low and high: the bootstrap's 95% interval, widened to hold Wilson's.

    The bootstrap alone collapses to a point when no sample is misclassified. PPV and NPV need `called`, the share
    of the predictions that named each class. `widening` is as in `Scoring`, and serves the metrics of association.
    """
    n_patients = len(np.unique(groups))
    per_class = groups_per_class(labels, groups)
    sizes = per_class[per_class > 0]
    n_balanced = min(n_patients, _harmonic_total(sizes))
    patients: dict[str, float] = {"accuracy": n_patients}
    if positive is not None and len(sizes) == 2:
        patients |= {"sensitivity": sizes[positive], "specificity": sizes[1 - positive]}
    if called is not None:
        scored = np.flatnonzero(per_class) if positive is None else [positive]
        for name, calls in (("ppv", called), ("npv", 1 - called)):
            patients[name] = min(n_patients, _harmonic_total(calls[scored] * sizes.sum()))
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    ranges = {"mcc": (-1.0, 2.0), "mutual_information": (0.0, float(-shares @ np.log2(shares)))}
    result = {}
    for name, values in resampled.items():
        start, width = ranges.get(name, (0, 1))
        interval = percentile_interval(values)
        if name in _OF_ASSOCIATION:
            interval = widened_interval(values, widening, start, start + width)
        result[name] = with_wilson(interval, patients.get(name, n_balanced), start, width)
    return result
