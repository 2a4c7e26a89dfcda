"""Probabilities from a classifier's out-of-fold scores."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.methods.base import Prediction, hedged
from omicsgpu.primitives.platt import platt

_PRIOR_SD = 3.0
_SLOPES = (1e-9, 1e9)


def _evidence(prediction: Prediction) -> np.ndarray:
    scores = np.log(np.maximum(prediction.scores, 1e-300)) if prediction.probabilistic else prediction.scores
    # A count model can be surer by hundreds of log units; the inverse sinh keeps such a sample from ruling the fit.
    return np.arcsinh(scores - scores.mean(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope × evidence + offsets): Platt's scaling for any number of classes, with equal priors.

    `fit` leaves the offsets at zero, so that the calls stay those that were validated. Models of format 1 have others.
    No probability falls below `least`.
    """

    slope: float
    offsets: np.ndarray
    least: float

    @classmethod
    def fit(cls, prediction: Prediction, labels: np.ndarray, n_independent: np.ndarray) -> "Calibration":
        """`n_independent` is each class's number of patients, however often their samples were predicted."""
        n_classes = len(n_independent)
        # As in Platt's method, n patients support no certainty beyond (n + 1) / (n + classes).
        targets = ((np.eye(n_classes) * n_independent + 1) / (n_independent + n_classes)[:, None])[labels]
        weights = (n_independent.sum() / n_classes / np.bincount(labels))[labels]
        slopes = platt(
            _evidence(prediction).T[None], targets.T[None], weights[None], slopes=_SLOPES, prior_sd=_PRIOR_SD
        )
        return cls(float(slopes[0]), np.zeros(n_classes), 1 / float(n_independent.sum() + n_classes))

    def apply(self, prediction: Prediction) -> Prediction:
        calibrated = hedged(self.slope * _evidence(prediction) + self.offsets, self.least)
        margins = None if prediction.probabilistic else prediction.scores
        return replace(calibrated, margins=margins, calls=prediction.calls)
