"""Inner folds, and what the methods that tune learn from the scores that they give."""

import numpy as np

from omicsgpu.folds import Split, groups_per_class, repeated_folds
from omicsgpu.methods.base import Training

_INNER_FOLDS = 5


def inner_folds(training: Training, marks: np.ndarray, seed: int) -> list[Split]:
    """Folds over the places in a training fold: fewer if a class has few patients, and none if it has one.

    Patients are dealt in the order of their samples' `marks`, any positive numbers that the order of the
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


def soft_targets(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Platt's targets, samples × classes. They keep a few well-separated samples from implying certainty."""
    doubt = 1 / (len(labels) * _effective_share(labels) + 2)
    return (1 - doubt) * np.eye(n_classes)[labels] + doubt / n_classes


def _effective_share(labels: np.ndarray) -> float:
    return 1 / (len(labels) * np.square(balancing_weights(labels)).sum())


def fit_slope(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor above 0 that turns held-out scores (samples × classes) into the best class-balanced log odds."""
    weights, targets = balancing_weights(labels), soft_targets(labels, scores.shape[1])
    scores = scores - scores.mean(axis=1, keepdims=True)
    unit = np.abs(scores).mean() or 1.0
    low, high = -5.0, 8.0
    # The log loss is convex in the slope, so its derivative changes sign once.
    for _ in range(40):
        middle = (low + high) / 2
        excess = softmax(np.exp(middle) / unit * scores) - targets
        low, high = (low, middle) if weights @ (excess * scores).sum(axis=1) >= 0 else (middle, high)
    return float(np.exp(low) / unit)
