"""Platt's scaling for any number of classes: the slope under which scores are the best log odds."""

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.messages import ConvergenceError, checkpoint
from omicsgpu.primitives.batches import log_softmax

_MOST_STEPS = 200
_TOLERANCE = 1e-5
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
) -> np.ndarray:
    """Each problem's slope that minimises the weighted log loss of softmax(slope × scores), by damped Newton steps.

    Args:
        scores, targets: problems × classes × samples. A sample's targets sum to 1.
        weights: problems × samples.
        slopes: the least and the most that a slope may be.
        prior_sd: of a normal prior on the slope's logarithm.
    """
    device = device_of(scores)
    weights = weights[:, None, :]
    wanted = targets * weights
    observed = to_host((scores * wanted).sum(axis=(1, 2)))

    def newton(slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss and Newton's step. These and the slopes are few enough to live on the host."""
        logs = log_softmax(device.put(slope[:, None, None]) * scores, axis=1)
        weighted = scores * device.xp.exp(logs)
        deviations = scores - weighted.sum(axis=1, keepdims=True)
        weighted *= weights
        loss = -to_host((logs * wanted).sum(axis=(1, 2)))
        gradient = to_host(weighted.sum(axis=(1, 2))) - observed + _TILT
        curvature = np.maximum(to_host((weighted * deviations).sum(axis=(1, 2))), 1e-100)
        if prior_sd is not None:
            loss += (np.log(slope) / prior_sd) ** 2 / 2
            gradient += np.log(slope) / slope / prior_sd**2
            curvature += np.maximum(1 - np.log(slope), 1) / (slope * prior_sd) ** 2
        return loss, -gradient / curvature

    slope = np.ones(len(scores))
    loss, step = newton(slope)
    for _ in range(_MOST_STEPS):
        checkpoint()
        trial = (slope + step).clip(*slopes)
        if (abs(trial - slope) <= _TOLERANCE * slope).all():
            return trial
        trial_loss, trial_step = newton(trial)
        better = trial_loss <= loss * (1 + 1e-12)
        step = np.where(better, trial_step, (trial - slope) / 2)
        slope[better] = trial[better]
        loss[better] = trial_loss[better]
    raise ConvergenceError("The calibration of the probabilities did not converge. Choose another method.")
