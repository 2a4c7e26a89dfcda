"""What ridge models are fitted to, for any outcome.

For classes that is membership, and for a value the value. For survival it is the first Newton step of a Cox model:
each sample's martingale residual over its cumulative hazard, weighted by that hazard.
"""

from typing import NamedTuple

import numpy as np

from omicsgpu.data.outcome import Survival, Values
from omicsgpu.device.arrays import Array
from omicsgpu.methods.evidence import balancing_weights
from omicsgpu.primitives.risk_sets import RiskSets
from omicsgpu.study.folds import Folds


class Targets(NamedTuple):
    """Each is on the device, and 0 where a sample is held out.

    Attributes:
        values: problems × outputs × samples, with a weighted mean of 0.
        weights: problems × samples, which sum to 1.
        members: problems × sides × samples: how much a sample counts on each side of the contrast that ranks
            features. The sides are the classes, or the samples with less and with more than was expected.
    """

    values: Array
    weights: Array
    members: Array


def _residuals(folds: Folds) -> tuple[np.ndarray, np.ndarray]:
    """Those of a model with no features, and their variances, on the host."""
    outcome = folds.measured
    if isinstance(outcome, Survival):
        hazards = RiskSets(outcome.time, outcome.event).cumulative_hazard(np.ones(folds.train.shape))
        return (outcome.event - hazards) * folds.train, hazards * folds.train
    assert isinstance(outcome, Values)
    deviations = outcome.values - np.nanmean(outcome.values, axis=1, keepdims=True)
    return np.nan_to_num(deviations), folds.train.astype(np.float64)


def targets_of(folds: Folds) -> Targets:
    if folds.measured is None:
        members = folds.members()
        return Targets(members - 1 / folds.n_classes, balancing_weights(members), members)
    residuals, variances = _residuals(folds)
    # In a tiny inner fold the only event may come last, which tells nothing. Its targets are then all 0.
    is_blank = (residuals.max(axis=1, keepdims=True) <= 0) | (residuals.min(axis=1, keepdims=True) >= 0)
    weights = np.where(is_blank, folds.train, variances)
    weights /= weights.sum(axis=1, keepdims=True)
    values = residuals / np.where(variances > 0, variances, 1)
    values /= np.where(is_blank, 1.0, np.sqrt((weights * values**2).sum(axis=1, keepdims=True)))
    members = np.stack([np.maximum(-residuals, 0), np.maximum(residuals, 0)], axis=1)
    members += np.where(is_blank, weights, 0.0)[:, None]
    return Targets(*map(folds.device.put, (values[:, None], weights, members)))
