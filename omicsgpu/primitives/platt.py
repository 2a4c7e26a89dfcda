"""Platt's scaling for any number of classes: the slope and offsets under which scores are the best log odds."""

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.messages import ConvergenceError, checkpoint
from omicsgpu.primitives.batches import log_softmax

_MOST_STEPS = 200
_TOLERANCE = 1e-6
"""Newton's method squares its error, so the step that is this small leaves almost none."""
_TILT = 1e-12
"""This pull on the slope sends it to its lower limit where the scores say nothing."""


def platt(
    scores: Array,
    targets: Array,
    weights: Array,
    *,
    slopes: tuple[float, float],
    prior_sd: float | None = None,
) -> tuple[Array, Array]:
    """Minimise the weighted log loss of softmax(slope × scores + offsets), by damped Newton steps.

    Args:
        scores, targets: problems × classes × samples. A sample's targets sum to 1.
        weights: problems × samples.
        slopes: the least and the most that a slope may be.
        prior_sd: of a normal prior on the offsets and the slope's logarithm. Without one, no offsets are fitted.

    Returns:
        Slopes, and offsets as problems × classes (or × none).
    """
    device = device_of(scores)
    xp = device.xp
    n_problems, n_classes, _ = scores.shape
    n_offsets = 0 if prior_sd is None else n_classes
    # What each parameter multiplies: problems × parameters × classes × samples.
    terms = scores[:, None]
    if n_offsets:
        indicators = xp.eye(n_classes)[:, :, None] * xp.ones(terms.shape)
        terms = xp.concatenate([terms, indicators], axis=1)
    flat = terms.reshape(n_problems, 1 + n_offsets, -1)
    weights = weights[:, None, :]
    wanted = (weights * targets).reshape(n_problems, 1, -1)
    observed = wanted @ flat.transpose(0, 2, 1)
    low = device.put(np.array([slopes[0]] + [-np.inf] * n_offsets))
    high = device.put(np.array([slopes[1]] + [np.inf] * n_offsets))
    identity = xp.eye(1 + n_offsets)

    def newton(point: Array) -> tuple[Array, Array]:
        """The loss and Newton's step, at problems × 1 × parameters."""
        logs = log_softmax((point @ flat).reshape(scores.shape), axis=1)
        loss = -(wanted @ logs.reshape(n_problems, -1, 1))
        weighted = terms * xp.exp(logs)[:, None]
        means = weighted.sum(axis=2)
        weighted_means = means * weights
        gradient = weighted_means.sum(axis=2)[:, None] - observed + _TILT
        hessian = (weighted * weights[:, None]).reshape(flat.shape) @ flat.transpose(0, 2, 1)
        hessian -= weighted_means @ means.transpose(0, 2, 1)
        if prior_sd is None:
            return loss, -gradient / xp.maximum(hessian, 1e-100)
        priced = xp.concatenate([xp.log(point[:, :, :1]), point[:, :, 1:]], axis=2) / prior_sd
        rates = xp.concatenate([1 / point[:, :, :1], xp.ones(point[:, :, 1:].shape)], axis=2) / prior_sd
        loss += (priced**2).sum(axis=2, keepdims=True) / 2
        gradient += priced * rates
        hessian += identity * rates**2 * xp.maximum(1 - prior_sd * priced * identity[0], 1.0)
        return loss, -xp.linalg.solve(hessian, gradient.transpose(0, 2, 1)).transpose(0, 2, 1)

    point = xp.zeros((n_problems, 1, 1 + n_offsets)) + identity[0]
    loss, step = newton(point)
    for _ in range(_MOST_STEPS):
        checkpoint()
        trial = xp.minimum(xp.maximum(point + step, low), high)
        if bool((abs(trial - point) <= _TOLERANCE * point[:, :, :1]).all()):
            return trial[:, 0, 0], trial[:, 0, 1:]
        trial_loss, trial_step = newton(trial)
        better = trial_loss <= loss * (1 + 1e-12)
        step = xp.where(better, trial_step, (trial - point) / 2)
        point = xp.where(better, trial, point)
        loss = xp.where(better, trial_loss, loss)
    raise ConvergenceError("The calibration of the probabilities did not converge. Choose another method.")
