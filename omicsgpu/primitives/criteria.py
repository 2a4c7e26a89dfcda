"""The five two-class criteria of Nguyen et al. (2016) and their grey relational grade.

A *contrast* is one class against the rest in one training fold. All contrasts share one sort of each feature.
"""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.messages import InputError
from omicsgpu.primitives.contrasts import Contrasts

CRITERIA = ("ttest", "entropy", "bhattacharyya", "wilcoxon", "roc")

VARIANCE_FLOOR = 0.1
"""The share of a feature's variance over the contrast that stands in for a class with none."""

ROUNDING = 2e-15
"""A standard deviation at or below this share of the feature's magnitude counts as none."""


def criteria(values: Array, contrasts: Contrasts, *, signed: bool = False) -> Array:
    """Score every feature in every contrast.

    `values` is (n_features, n_samples), on the log scale, in any memory order. The result is float64,
    (5, n_features, n_contrasts), in the order of `CRITERIA` and on the same device. With `signed`, `roc` is
    AUC − 1/2: positive where the class is higher than the rest.

    These are the textbook forms, with mid-ranks and the tie correction. The paper leaves a class variance
    of zero undefined. Here a class whose values are equal up to rounding, or that has one sample, is given
    `VARIANCE_FLOOR` times the feature's variance over the contrast; no other feature is touched. A feature
    that is constant over a contrast scores 0, as does every feature in a contrast that lacks one of its sides.

    Held-out values have no effect on a contrast. The others must be finite, and their squares too.

    >>> scores = criteria(np.array([[1.0, 3.0, 5.0, 7.0, 99.0]]), Contrasts([[1, 1, 2, 2, 0]]))
    >>> scores.ravel().round(3).tolist()
    [2.828, 8.0, 1.0, 1.549, 0.5]
    """
    if values.ndim != 2 or values.shape[1] != contrasts.n_samples:
        raise InputError(f"values must have shape (n_features, {contrasts.n_samples}), not {values.shape}.")
    scores = device_of(values).xp.empty((len(CRITERIA), len(values), contrasts.n_contrasts))
    if scores.size:
        _body(values).score(values, contrasts, VARIANCE_FLOOR, ROUNDING, bool(signed), scores)
    return scores


def gra_grade(
    criteria: Array,
    low: Array,
    high: Array,
    *,
    weights: Sequence[float] = (0.2,) * 5,
    coefficient: float = 0.5,
) -> Array:
    """The weighted mean over the criteria of `coefficient / (1 − z + coefficient)`.

    `criteria` is (5, n_features, n_contrasts); `low` and `high` are (5, n_contrasts), on the same device;
    the result is (n_features, n_contrasts). z is the criterion rescaled from [low, high] to [0, 1] and
    clipped, or 0 where `high <= low`.

    >>> scores = np.tile([[0.0], [1.0], [2.0]], (5, 1, 1))
    >>> gra_grade(scores, scores.min(axis=1), scores.max(axis=1)).ravel().round(3).tolist()
    [0.333, 0.5, 1.0]
    """
    shares = np.asarray(weights, dtype=np.float64)
    if shares.shape != (len(CRITERIA),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise InputError(f"weights must be five numbers, none negative and not all zero, not {weights!r}.")
    if not 0 < coefficient < np.inf:
        raise InputError(f"coefficient must be a positive number, not {coefficient!r}.")
    if criteria.ndim != 3 or not low.shape == high.shape == criteria.shape[::2] or len(low) != len(CRITERIA):
        raise InputError(
            "criteria must have shape (5, n_features, n_contrasts), and low and high (5, n_contrasts), "
            f"not {criteria.shape}, {low.shape} and {high.shape}."
        )
    xp = device_of(criteria).xp
    grades = xp.empty(criteria.shape[1:])
    if grades.size:
        arrays = (xp.ascontiguousarray(array, dtype=np.float64) for array in (criteria, low, high))
        _body(criteria).grade(*arrays, shares / shares.sum(), float(coefficient), grades)
    return grades


def _body(array: Array) -> ModuleType:
    """The module that computes on the array's device. Numba is slow to import, so it waits until here."""
    return import_module(f"{__name__}_{device_of(array).name}")
