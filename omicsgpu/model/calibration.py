"""Probabilities from a classifier's out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.methods.tuning import softmax

_PRIOR_SD = 3.0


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
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        evidence, n_classes = _evidence(prediction), len(n_independent)
        # As in Platt's method, n patients support no certainty beyond (n + 1) / (n + classes).
        targets = ((np.eye(n_classes) * n_independent + 1) / (n_independent + n_classes)[:, None])[labels]
        weights = (n_independent.sum() / n_classes / np.bincount(labels))[labels, None]

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(parameters[0]) * evidence
            logs = log_softmax(scaled + parameters[1:], axis=1)
            excess = weights * (np.exp(logs) - targets)
            gradient = np.r_[(excess * scaled).sum(), excess.sum(axis=0)] + parameters / _PRIOR_SD**2
            return -(weights * targets * logs).sum() + parameters @ parameters / (2 * _PRIOR_SD**2), gradient

        best = minimize(loss, np.zeros(n_classes + 1), jac=True, method="BFGS", options={"gtol": 1e-9}).x
        return cls(float(np.exp(best[0])), best[1:], 1 / float(n_independent.sum() + n_classes))

    def apply(self, prediction: Prediction) -> Prediction:
        sure = softmax(self.slope * _evidence(prediction) + self.offsets)
        return Prediction(self.least + (1 - self.least * len(self.offsets)) * sure, probabilistic=True)
