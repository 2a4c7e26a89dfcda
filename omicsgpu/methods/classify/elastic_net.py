"""Method `elastic-net`: glmnet's model and penalties, solved by scikit-learn's coordinate descent.

scikit-learn's own logistic elastic net has only the SAGA solver, which is far slower on many features. So, as in
glmnet, each Newton step of the likelihood is a weighted least-squares elastic net.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from omicsgpu.messages import checkpoint
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.screened import Calibrated, Training
from omicsgpu.methods.classify.signature import LinearHead
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.primitives.batches import log_softmax, softmax

L1_RATIO = 0.5
PENALTY_SHARES = np.geomspace(1, 0.01, 16)[1:]
"""Of the least penalty that leaves every weight at zero."""
_MOST_SWEEPS = 10
_SETTLED = 0.02
"""A sweep of Newton steps that changes no training probability by this much is the last."""
_GAP = 1e-4
_LEAST_VARIANCE = 1e-5
_NO_SPREAD = 1e-9


@dataclass(frozen=True, eq=False)
class NetWeights:
    """`weights` are features × classes."""

    weights: np.ndarray
    intercepts: np.ndarray

    def scores(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights + self.intercepts

    def classifier(self, features: np.ndarray, calibrated: Calibrated) -> Panel:
        """On the features that have a weight, or on the first if none has."""
        kept = np.count_nonzero(self.weights, axis=1) > 0
        if not kept.any():
            kept[0] = True
        intercepts = calibrated.slope * self.intercepts + calibrated.offsets
        return Panel(
            features[kept], LinearHead(calibrated.slope * self.weights[kept], intercepts, calibrated.least)
        )


def _newton_step(training: Training, fit: NetWeights, label: int, penalty: float) -> None:
    """Update one class's weights and intercept, in place."""
    from sklearn.linear_model import enet_path

    checkpoint()
    scores = fit.scores(training.values)
    probabilities = softmax(scores, axis=1)[:, label]
    variances = np.maximum(probabilities * (1 - probabilities), _LEAST_VARIANCE)
    targets = scores[:, label] + ((training.labels == label) - probabilities) / variances
    weights = training.weights * variances
    centres = weights @ training.values / weights.sum()
    mean_target = weights @ targets / weights.sum()
    roots = np.sqrt(len(weights) * weights)
    _, path, _ = enet_path(
        np.asfortranarray((training.values - centres) * roots[:, None]),
        (targets - mean_target) * roots,
        l1_ratio=L1_RATIO,
        alphas=[penalty],
        coef_init=fit.weights[:, label].copy(),
        precompute=False,
        check_input=False,
        tol=_GAP,
        max_iter=100_000,
    )
    fit.weights[:, label] = path[:, 0]
    fit.intercepts[label] = mean_target - centres @ path[:, 0]


def _settle(training: Training, fit: NetWeights, penalty: float) -> None:
    for _ in range(_MOST_SWEEPS):
        before = softmax(fit.scores(training.values), axis=1)
        for label in contrast_classes(training.n_classes):
            _newton_step(training, fit, label, penalty)
        if abs(softmax(fit.scores(training.values), axis=1) - before).max() < _SETTLED:
            return


@dataclass(frozen=True)
class ElasticNet:
    """Logistic regression, multinomial with more than two classes, on standardised features."""

    n_settings = len(PENALTY_SHARES)

    def trials(self, training: Training) -> Iterator[NetWeights]:
        """From the heaviest penalty down. Each fit starts from the one before."""
        centres = training.weights @ training.values
        spreads = np.sqrt(training.weights @ (training.values - centres) ** 2)
        spreads[spreads < _NO_SPREAD] = np.inf
        standardised = training._replace(values=np.asfortranarray((training.values - centres) / spreads))
        members = np.eye(training.n_classes)[training.labels]
        heaviest = abs((training.weights * members.T) @ standardised.values).max() / L1_RATIO
        fit = NetWeights(np.zeros((len(centres), training.n_classes)), np.zeros(training.n_classes))
        for share in PENALTY_SHARES:
            if heaviest > _NO_SPREAD:
                _settle(standardised, fit, share * heaviest)
            weights = fit.weights / spreads[:, None]
            yield NetWeights(weights, fit.intercepts - centres @ weights)

    def losses(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Half the deviance."""
        return -log_softmax(scores, axis=2)[:, np.arange(len(labels)), labels]

    def fit(self, training: Training, setting: int) -> NetWeights:
        return next(islice(self.trials(training), setting, None))
