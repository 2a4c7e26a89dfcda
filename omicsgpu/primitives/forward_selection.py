"""Ridge regression whose weights sum to zero, and forward selection for it, for many problems at once.

Values are problems × features × samples. `shares` are problems × samples: they sum to 1, and are 0 where a sample
takes no part. `targets` are problems × outputs × samples: the classes' membership less its mean, where the classes
weigh the same; or one output, of mean 0 and variance 1.
"""

from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.cholesky import LEFT_OUT, solver
from omicsgpu.messages import checkpoint

_CLIP = 2.0
"""In standard deviations. One wild value must not choose or weight a feature."""
_RIDGE = 6.0
"""Each feature's penalty, in its own variances. A heavy one keeps the weights even, and the choice stable."""
_COMMON_NOISE = 1e4
"""Noise that all features share, in their mean variance. Only weights that sum to zero cancel it."""


class Moments(NamedTuple):
    """Problems × features, but for `covariances` with the targets, which are problems × outputs × features."""

    centres: Array
    variances: Array
    penalties: Array
    covariances: Array


def centred_moments(values: Array, shares: Array, targets: Array, floors: Array) -> Moments:
    """Centre and clip the values in place. Each problem's floor is added to its features' variances."""
    xp = device_of(values).xp
    column = shares[:, :, None]
    centres = values @ column
    values -= centres
    limits = _CLIP * xp.sqrt((values * values) @ column + floors[:, None, None])
    xp.minimum(values, limits, out=values)
    xp.maximum(values, -limits, out=values)
    values -= values @ column
    variances = ((values * values) @ column)[:, :, 0]
    covariances = (targets * shares[:, None, :]) @ values.transpose(0, 2, 1)
    return Moments(centres[:, :, 0], variances, _RIDGE * (variances + floors[:, None]), covariances)


def forward_selection(values: Array, shares: Array, moments: Moments, allowed: Array, n_steps: int) -> Array:
    """Problems × steps: the feature that adds most to those before it, or −1 once none is left.

    This is a Cholesky factorisation of the features' covariances that takes its pivots by their gain. So a feature
    that repeats a chosen one has little left to give. The heavy ridge would still let near copies in, so a gain is
    also multiplied by 1 − r², for the feature's largest correlation r with a chosen one within the classes.
    `values` are as `centred_moments` left them.
    """
    xp = device_of(values).xp
    n_problems, n_features, _ = values.shape
    problems = xp.arange(n_problems)
    own = moments.variances + moments.penalties
    common = (
        _COMMON_NOISE
        * (own * allowed).sum(axis=1, keepdims=True)
        / xp.maximum(allowed.sum(axis=1, keepdims=True), 1)
    )
    unexplained = own + common
    residuals = moments.covariances.copy()
    n_classes = residuals.shape[1]
    within = xp.maximum(moments.variances - n_classes * (residuals * residuals).sum(axis=1), 0.0) + 1e-3 * own
    novelty = xp.ones(own.shape)
    factors = xp.zeros((n_problems, n_steps, n_features))
    chosen = xp.empty((n_problems, n_steps), np.int64)
    allowed = allowed.copy()
    for step in range(n_steps):
        checkpoint()
        # A first feature has nothing to be set against, so it is judged alone.
        gains = novelty * (residuals * residuals).sum(axis=1) / (unexplained if step else own)
        best = xp.where(allowed, gains.round(12), -1.0).argmax(axis=1)
        chosen[:, step] = xp.where(allowed[problems, best], best, -1)
        allowed[problems, best] = False
        column = (values @ (values[problems, best] * shares)[:, :, None])[:, :, 0]
        between = n_classes * (moments.covariances[problems, :, best][:, None, :] @ moments.covariances)[:, 0]
        novelty = xp.minimum(
            novelty, 1 - (column - between) ** 2 / (within * within[problems, best][:, None])
        )
        column += common
        column[problems, best] += moments.penalties[problems, best]
        column -= (factors[problems, :, best][:, None, :] @ factors)[:, 0]
        root = xp.sqrt(xp.maximum(column[problems, best], 1e-100))[:, None]
        column *= allowed / root
        factors[:, step] = column
        residuals -= (residuals[problems, :, best] / root)[:, :, None] * column[:, None, :]
        unexplained -= column * column
    return chosen


def ridge_weights(values: Array, shares: Array, moments: Moments, used: Array, *, sum_to_zero: bool) -> Array:
    """Problems × outputs × features, with zeros where a feature is not `used`."""
    xp = device_of(values).xp
    covariances = (values * shares[:, None, :]) @ values.transpose(0, 2, 1)
    solve = solver(covariances, xp.where(used, moments.penalties, LEFT_OUT)[:, None, :])
    solved = (
        solve(xp.concatenate([moments.covariances, xp.ones(used[:, None].shape)], axis=1)) * used[:, None, :]
    )
    weights = solved[:, :-1]
    of_ones = solved[:, -1:]
    if not sum_to_zero:
        return weights
    excess = weights.sum(axis=2, keepdims=True)
    return weights - of_ones * excess / (of_ones.sum(axis=2, keepdims=True) + 1e-300)
