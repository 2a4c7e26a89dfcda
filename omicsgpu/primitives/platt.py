"""Platt's scaling for any number of classes: the slope and offsets under which scores are the best log odds."""

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.messages import ConvergenceError, checkpoint
from omicsgpu.primitives.batches import log_softmax

_MOST_STEPS = 200
_TOLERANCE = 1e-5
"""Newton's method squares its error, so the step that is this small leaves almost none."""
_TILT = 1e-12
"""This pull on the slope sends it to its lower limit where the scores say nothing."""


class _LogLoss:
    """The weighted log loss of log odds that are a sum of `terms`: problems × parameters × classes × samples."""

    def __init__(self, terms: Array, targets: Array, weights: Array) -> None:
        n_problems, n_parameters = terms.shape[:2]
        self._terms = terms
        self._weights = weights[:, None, None, :]
        self._rows = terms.reshape(n_problems, n_parameters, -1)
        self._wanted = targets[:, None] * self._weights
        self._observed = to_host((terms * self._wanted).sum(axis=(2, 3)))

    def at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The loss, its gradient and its Hessian. These and the points are few enough to live on the host."""
        device = device_of(self._terms)
        logs = log_softmax((device.put(point[:, None]) @ self._rows).reshape(self._wanted.shape), axis=2)
        probabilities = device.xp.exp(logs)
        deviations = self._terms - (self._terms * probabilities).sum(axis=2, keepdims=True)
        probabilities *= self._weights
        weighted = self._terms * probabilities
        hessian = weighted.reshape(self._rows.shape) @ deviations.reshape(self._rows.shape).transpose(0, 2, 1)
        loss = -to_host((logs * self._wanted).sum(axis=(1, 2, 3)))
        return loss, to_host(weighted.sum(axis=(2, 3))) - self._observed, to_host(hessian)


def platt(
    scores: Array,
    targets: Array,
    weights: Array,
    *,
    slopes: tuple[float, float],
    prior_sd: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the weighted log loss of softmax(slope × scores + offsets), by damped Newton steps.

    Args:
        scores, targets: problems × classes × samples. A sample's targets sum to 1.
        weights: problems × samples.
        slopes: the least and the most that a slope may be.
        prior_sd: of a normal prior on the offsets and the slope's logarithm. Without one, no offsets are fitted.

    Returns:
        Slopes, and offsets as problems × classes (or × none), on the host.
    """
    device = device_of(scores)
    xp = device.xp
    n_problems, n_classes, _ = scores.shape
    n_offsets = 0 if prior_sd is None else n_classes
    terms = scores[:, None]
    if n_offsets:
        indicators = xp.eye(n_classes)[:, :, None] * xp.ones(terms.shape)
        terms = xp.concatenate([terms, indicators], axis=1)
    log_loss = _LogLoss(terms, targets, weights)

    def newton(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss and Newton's step."""
        loss, gradient, hessian = log_loss.at(point)
        if prior_sd is None:
            return loss, -(gradient + _TILT) / np.maximum(hessian[:, 0], 1e-100)
        log_slopes = np.log(point[:, 0])
        loss += (log_slopes**2 + (point[:, 1:] ** 2).sum(axis=1)) / (2 * prior_sd**2)
        gradient += np.column_stack([log_slopes / point[:, 0], point[:, 1:]]) / prior_sd**2
        curvatures = np.ones(point.shape)
        curvatures[:, 0] = np.maximum(1 - log_slopes, 1) / point[:, 0] ** 2
        hessian += np.eye(1 + n_offsets) * curvatures[:, None] / prior_sd**2
        return loss, -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]

    point = np.tile(np.eye(1 + n_offsets)[0], (n_problems, 1))
    loss, step = newton(point)
    for _ in range(_MOST_STEPS):
        checkpoint()
        trial = point + step
        trial[:, 0] = trial[:, 0].clip(*slopes)
        if (abs(trial - point) <= _TOLERANCE * point[:, :1]).all():
            return trial[:, 0], trial[:, 1:]
        trial_loss, trial_step = newton(trial)
        better = trial_loss <= loss * (1 + 1e-12)
        step = np.where(better[:, None], trial_step, (trial - point) / 2)
        point[better] = trial[better]
        loss[better] = trial_loss[better]
    raise ConvergenceError("The calibration of the probabilities did not converge. Choose another method.")
