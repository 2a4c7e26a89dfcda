"""Probabilities from a classifier's out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.methods.base import Prediction
from omicsgpu.primitives.batches import softmax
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

    No probability falls below `least`: however far out a new score lies, n patients cannot rule a class out.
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
        slopes, offsets = platt(
            _evidence(prediction).T[None], targets.T[None], weights[None], slopes=_SLOPES, prior_sd=_PRIOR_SD
        )
        return cls(float(slopes[0]), offsets[0], 1 / float(n_independent.sum() + n_classes))

    def apply(self, prediction: Prediction) -> Prediction:
        sure = softmax(self.slope * _evidence(prediction) + self.offsets, axis=1)
        return Prediction(self.least + (1 - self.least * len(self.offsets)) * sure, probabilistic=True)
