"""A few thousand features that tell where a new sample comes from, and bring it onto training's scale.

A sample's values are replaced by the training values of the same rank, which takes out its units. What is then
left to tell it from training is biology, or a laboratory's way with single genes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.study.study import Samples

MOST_LANDMARKS = 5000
_MOST_SAMPLES = 500
_OUTLYING_SHARE = 1 / 400
_FEWEST_OUTLYING = 3
_PLAINLY = 1.6
"""A sample that has training's profile is another laboratory's only if it passes the limit by this factor."""
_LEAST_JUMP = 0.68
"""Another tissue's own genes lie outside training by this share of the spread of all values, or more."""
_TAIL = 0.005
_N_AXES = 5
_MOST_UNEXPLAINED = 1 / 3
"""Of the variable features' profile. Public cohorts leave more of another tissue, and less of another laboratory."""
_PLATFORM_ALLOWANCE = 1.75
"""A sample in other units may also leave this many times what the training samples do."""


class Verdict(NamedTuple):
    """For each sample: whether it is from another laboratory or in other units, and whether it is unlike any."""

    other_laboratory: np.ndarray
    far: np.ndarray

    @classmethod
    def clear(cls, n_samples: int) -> "Verdict":
        """With nothing against any sample."""
        return cls(np.zeros(n_samples, bool), np.zeros(n_samples, bool))


def matched(values: np.ndarray, landmarks: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each value as the `reference` of the same rank among its own sample's landmarks. Ties get their mean.

    `values` and `landmarks` have samples in rows; `reference` rises.

    >>> matched(np.array([[0, 5, 8, 99]]), np.array([[0, 9, 0, 5]]), np.array([1.0, 2.0, 4.0, 6.0])).tolist()
    [[1.5, 4.0, 5.0, 6.0]]
    """
    sums = np.r_[0, reference.cumsum()]
    result = np.empty(values.shape)
    for own, own_landmarks, own_result in zip(values, landmarks, result, strict=True):
        distinct, ties = np.unique(own_landmarks, return_counts=True)
        ends = ties.cumsum()
        at = (sums[ends] - sums[ends - ties]) / ties
        below = (at + np.r_[at[0], at[:-1]]) / 2
        places = np.minimum(np.searchsorted(distinct, own), len(distinct) - 1)
        own_result[:] = np.where(own >= distinct[places], at[places], below[places])
    return result


def trimmed(reference: np.ndarray) -> np.ndarray:
    """Without the wild values that z-scores can have at either end."""
    return reference.clip(*np.quantile(reference, [_TAIL, 1 - _TAIL]))


def _misfits(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """How far each sample's distribution of values lies from training's, leaving out its ends."""
    end = int(4 * _TAIL * len(reference))
    return abs(np.sort(values, axis=1) - reference)[:, end : len(reference) - end].mean(axis=1)


def _overshoots(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """How far each sample's most outlying features lie outside their range in training."""
    count = max(_FEWEST_OUTLYING, int(_OUTLYING_SHARE * values.shape[1]))
    return np.partition(np.maximum(values - highs, lows - values), -count, axis=1)[:, -count:].mean(axis=1)


def _unexplained(profiles: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The share of each sample's variance over some features that lies off these axes."""
    residuals = profiles - (axes @ np.linalg.lstsq(axes, profiles.T, rcond=1e-9)[0]).T
    return residuals.var(axis=1) / np.maximum(profiles.var(axis=1), 1e-300)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The landmarks, and the limits within which the training samples lay on them.

    Attributes:
        features: evenly spread over all, in the order of their means.
        reference: the training samples' mean value at each rank.
        lows, highs: each landmark's range in training, on the reference's scale.
        variable: the places of the quarter of them that vary most.
        axes: those × a constant, their means, and their main axes of variation.
    """

    features: np.ndarray
    reference: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    variable: np.ndarray
    axes: np.ndarray
    misfit_limit: float
    overshoot_limit: float
    usual_unexplained: float

    @classmethod
    def fit(cls, samples: Samples, means: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> "Landmarks":
        """From the training samples, their features' `means` and `ids`, and their patients."""
        by_id = np.argsort(ids, kind="stable")
        by_mean = by_id[np.argsort(means[by_id].round(9), kind="stable")]
        features = by_mean[:: math.ceil(len(means) / MOST_LANDMARKS)]
        some = slice(None, None, math.ceil(len(samples) / _MOST_SAMPLES))
        values = samples.values(features)[some]
        reference = np.sort(values, axis=1).mean(axis=0)
        least = float(np.median(values.std(axis=0))) / 4 + 1e-9
        misfits = _misfits(values, reference)
        # Few samples understate a long tail, so the limit is widened by about its own standard error.
        widening = 1 + 0.5 / np.sqrt(len(values))
        misfit_limit = float(widening * max(1.3 * np.quantile(misfits, 0.99), 4 * np.median(misfits), least))

        values = matched(values, values, reference)
        lows, lows_without = _lowest(values, groups[some])
        highs, highs_without = (-each for each in _lowest(-values, groups[some]))
        overshoots = _overshoots(values, lows_without, highs_without)
        overshoot_limit = float(max(1.3 * np.quantile(overshoots, 0.95), 1.7 * np.median(overshoots), least))

        variable = np.argsort(-values.std(axis=0).round(9), kind="stable")[: len(features) // 4]
        centre = values[:, variable].mean(axis=0)
        centred = values[:, variable] - centre
        main = np.linalg.eigh(centred @ centred.T)[1][:, -min(_N_AXES, len(variable) // 10 + 1) :]
        axes = np.column_stack([np.ones(len(variable)), centre, centred.T @ main])
        usual = float(np.median(_unexplained(values[:, variable], axes)))
        return cls(features, reference, lows, highs, variable, axes, misfit_limit, overshoot_limit, usual)

    def judge(self, samples: Samples, present: np.ndarray) -> Verdict:
        """`present` says which of all the features the samples have."""
        known = present[self.features]
        values = samples.values(self.features[known])
        other_units = _misfits(values, self.reference[known]) > self.misfit_limit / np.sqrt(known.mean())
        values = matched(values, values, self.reference[known])
        overshoots = _overshoots(values, self.lows[known], self.highs[known])

        has = known[self.variable]
        columns = (known.cumsum() - 1)[self.variable[has]]
        unexplained = _unexplained(values[:, columns], self.axes[has])
        on_other_platform = max(_MOST_UNEXPLAINED, _PLATFORM_ALLOWANCE * self.usual_unexplained)
        allowed = np.where(other_units, on_other_platform, _MOST_UNEXPLAINED)
        is_lit = overshoots > max(self.overshoot_limit, _LEAST_JUMP * self.reference.std())
        far = is_lit & (unexplained > allowed)
        return Verdict(other_units | ((overshoots > _PLAINLY * self.overshoot_limit) & ~far), far)


def _lowest(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's lowest value; and for each sample, the lowest among the other patients."""
    lowest = values.min(axis=0)
    holds_it = groups[:, None] == groups[values.argmin(axis=0)]
    next_lowest = values.min(axis=0, where=~holds_it, initial=values.max())
    return lowest, np.where(holds_it, next_lowest, lowest)
