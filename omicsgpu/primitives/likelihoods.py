"""Linear, logistic and Cox models of a few terms, fitted by Newton's method for many problems at once, on the host.

Scores are problems × outputs × samples, and terms are problems × terms × outputs × samples.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from omicsgpu.messages import checkpoint
from omicsgpu.primitives.batches import log_softmax
from omicsgpu.primitives.risk_sets import RiskSets

_MOST_STEPS = 60
_MOST_HALVINGS = 30
_SETTLED = 1e-14
"""A step that would add less to the log likelihood is not taken."""
_LEAST_CURVATURE = 1e-10


class Likelihood(Protocol):
    def logs(self, scores: np.ndarray) -> np.ndarray:
        """Each problem's log likelihood."""

    def slopes(self, scores: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the coefficients: the gradient (problems × terms), and the information, or minus the Hessian."""


def _crossed(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Problems × terms × terms of weighted products, from terms with any axes after the second."""
    flat = terms.reshape(*terms.shape[:2], -1)
    return (flat * weights.reshape(len(terms), 1, -1)) @ flat.transpose(0, 2, 1)


def _summed(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (terms.reshape(*terms.shape[:2], -1) @ weights.reshape(len(terms), -1, 1))[:, :, 0]


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`targets` and `precisions` are problems × samples. A sample of precision 0 takes no part."""

    targets: np.ndarray
    precisions: np.ndarray

    def logs(self, scores: np.ndarray) -> np.ndarray:
        return -(self.precisions * (self.targets - scores[:, 0]) ** 2).sum(axis=1) / 2

    def slopes(self, scores: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = self.targets - scores[:, 0]
        return _summed(terms, self.precisions * residuals), _crossed(terms, self.precisions)


@dataclass(frozen=True, eq=False)
class Multinomial:
    """`targets` are problems × classes × samples of probabilities, and `weights` problems × samples."""

    targets: np.ndarray
    weights: np.ndarray

    def logs(self, scores: np.ndarray) -> np.ndarray:
        return ((self.targets * log_softmax(scores, axis=1)).sum(axis=1) * self.weights).sum(axis=1)

    def slopes(self, scores: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = np.exp(log_softmax(scores, axis=1))
        weights = self.weights[:, None]
        means = np.einsum("ptcs,pcs->pts", terms, probabilities)
        information = _crossed(terms, weights * probabilities) - _crossed(means, self.weights)
        return _summed(terms, weights * (self.targets - probabilities)), information


@dataclass(frozen=True, eq=False)
class Cox:
    """The partial likelihood, with Breslow's ties."""

    sets: RiskSets

    @cached_property
    def _floor(self) -> np.ndarray:
        return np.where(self.sets.takes_part, 0.0, -np.inf)

    def _below_largest(self, scores: np.ndarray) -> np.ndarray:
        own = scores[:, 0] + self._floor
        return own - own.max(axis=1, keepdims=True)

    def logs(self, scores: np.ndarray) -> np.ndarray:
        logs = self._below_largest(scores)
        totals = np.log(self.sets.at_risk(np.exp(logs)) + 1e-300)
        return (logs - totals).sum(axis=1, where=self.sets.event)

    def slopes(self, scores: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sets = self.sets
        risks = np.exp(np.maximum(self._below_largest(scores), -600)) * sets.takes_part
        expected = risks * sets.cumulative_hazard(risks)
        means = sets.at_risk(terms[:, :, 0] * risks[:, None]) / sets.at_risk(risks)[:, None]
        return _summed(terms, sets.event - expected), _crossed(terms, expected) - _crossed(means, sets.event)


def combined(coefficients: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The scores that problems × terms of coefficients give."""
    return np.einsum("pt,ptos->pos", coefficients, terms)


def maximised(
    likelihood: Likelihood,
    terms: np.ndarray,
    penalties: float | np.ndarray = 0.0,
    floors: float | np.ndarray = -np.inf,
) -> np.ndarray:
    """Problems × terms: the coefficients that maximise the log likelihood less `penalties` × their squares / 2.

    No coefficient falls below its floor. Terms must be finite, also for samples that take no part.

    >>> sets = RiskSets(np.array([[1.0, 2.0, 3.0]]), np.ones((1, 3), bool))
    >>> maximised(Cox(sets), np.array([1.0, 0.0, 1.0]).reshape(1, 1, 1, 3)).round(4).tolist()
    [[-0.3466]]
    """
    shape = terms.shape[:2]
    penalties = np.broadcast_to(penalties, shape)
    identity = np.eye(shape[1])

    def merit(coefficients: np.ndarray) -> np.ndarray:
        return likelihood.logs(combined(coefficients, terms)) - (penalties * coefficients**2).sum(axis=1) / 2

    coefficients = np.maximum(np.zeros(shape), floors)
    merits = merit(coefficients)
    for _ in range(_MOST_STEPS):
        checkpoint()
        gradient, information = likelihood.slopes(combined(coefficients, terms), terms)
        gradient -= penalties * coefficients
        information += (penalties + _LEAST_CURVATURE)[:, None] * identity
        is_free = (coefficients > floors) | (gradient > 0)
        while True:
            among_free = np.where(is_free[:, None] & is_free[:, :, None], information, identity)
            step = np.linalg.solve(among_free, (gradient * is_free)[:, :, None])[:, :, 0]
            is_blocked = is_free & (coefficients <= floors) & (step < 0)
            if not is_blocked.any():
                break
            is_free &= ~is_blocked
        is_moving = (step * gradient).sum(axis=1) > _SETTLED
        if not is_moving.any():
            break
        step *= is_moving[:, None]
        for _ in range(_MOST_HALVINGS):
            tried = np.maximum(coefficients + step, floors)
            found = merit(tried)
            is_worse = ~(found >= merits - 1e-10 * (1 + abs(merits)))
            if not is_worse.any():
                break
            step[is_worse] /= 2
        coefficients = tried
        merits = found
    return coefficients
