"""Inner folds, and what the methods that tune learn from the scores that they give."""

import numpy as np

from omicsgpu.methods.base import Training
from omicsgpu.study.splits import Split, groups_per_class, repeated_folds

FOLDS_AT_ONCE = 32
"""How many training folds, with their inner folds, share a pass over the matrix."""
_INNER_FOLDS = 5
_TEMPERING = 1 / 3
_NO_SCORE = 1e-6
"""Scores below this size are rounding error, which no slope may blow up."""


def inner_folds(training: Training, marks: np.ndarray, seed: int) -> list[Split]:
    """Folds over the places in a training fold: fewer if a class has few patients, and none if it has one.

    Patients are dealt in the order of their samples' `marks`, any numbers that the order of the
    samples does not affect, so that it does not affect the folds either.
    """
    labels = training.labels
    n_folds = min(_INNER_FOLDS, groups_per_class(labels, training.groups).min())
    if n_folds < 2:
        return []
    order = np.lexsort((labels, (marks / (marks.max() or 1)).round(9)))
    _, first = np.unique(training.groups[order], return_index=True)
    groups = first[np.unique(training.groups, return_inverse=True)[1]]
    splits = repeated_folds(labels, groups, n_folds=n_folds, repeats=1, seed=seed)
    whole = all(len(np.unique(labels[split.train])) == training.n_classes for split in splits)
    return splits if whole else []


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Each sample's weight, such that the classes weigh the same and all weigh 1."""
    sizes = np.bincount(labels)
    return 1 / (np.count_nonzero(sizes) * sizes[labels])


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities from log odds along the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _effective_size(labels: np.ndarray) -> float:
    """The number of samples, in classes of equal size, that would tell as much."""
    return 1 / np.square(balancing_weights(labels)).sum()


def _soft_targets(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Samples × classes, short of 0 and 1 as in Platt scaling: a few right answers imply no certainty."""
    doubt = 1 / (_effective_size(labels) + 2)
    return (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes


def fit_slopes(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The factors above 0 that turn held-out scores (models × samples × classes) into the best log odds."""
    weights, targets = balancing_weights(labels), _soft_targets(labels, scores.shape[2])
    scores = scores - scores.mean(axis=2, keepdims=True)
    units = np.abs(scores).mean(axis=(1, 2)) + _NO_SCORE
    log_slopes = 1.0 - np.log(units)
    # The class-balanced log loss is convex in the slope, so bisection finds where its derivative is 0.
    for step in 3 * 0.5 ** np.arange(32):
        excess = softmax(np.exp(log_slopes)[:, None, None] * scores) - targets
        log_slopes -= np.where((excess * scores).sum(axis=2) @ weights > -1e-12 * units, step, -step)
    return np.exp(log_slopes)


def fit_offsets(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What centres each model's held-out scores (models × samples × classes) between the classes.

    With many features, a small class's held-out scores lean toward the large class, however the fit was
    weighted. An offset is shrunk by its own sampling error, so a model with no such lean keeps about none.
    """
    weights, scores = balancing_weights(labels), scores - scores.mean(axis=2, keepdims=True)
    means = np.stack([scores[:, labels == label].mean(axis=1) for label in range(scores.shape[2])], axis=1)
    leans = means.mean(axis=1)
    noise = np.square(scores - means[:, labels]).sum(axis=2) @ weights**2
    return -leans * np.maximum(1 - noise / (np.square(leans).sum(axis=1) + _NO_SCORE**2), 0)[:, None]


def fit_blend(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each model's coefficient in a sum that gives log odds, from models × samples × classes held out.

    The models are calibrated, and weighted by their tempered likelihood: nearly equally while there are
    few samples to tell them apart. Their average is calibrated again.
    """
    slopes = fit_slopes(scores, labels)
    logs = np.log(softmax(slopes[:, None, None] * scores) + 1e-300)
    likelihoods = (logs * _soft_targets(labels, scores.shape[2])).sum(axis=2) @ balancing_weights(labels)
    coefficients = slopes * softmax(_TEMPERING * _effective_size(labels) * likelihoods)
    return coefficients * fit_slopes(np.tensordot(coefficients, scores, 1)[None], labels)
