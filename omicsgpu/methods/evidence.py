"""What the training samples' outcomes say of some scores, for any outcome.

Scores are problems × outputs × samples. Those of several models have the models as their second axis.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.outcome import Survival, Values
from omicsgpu.device.arrays import Array
from omicsgpu.primitives.batches import softmax
from omicsgpu.primitives.likelihoods import Cox, Gaussian, Likelihood, Multinomial, combined, maximised
from omicsgpu.primitives.risk_sets import RiskSets
from omicsgpu.study.folds import Folds

_TEMPERING = 0.1
"""The power of a model's likelihood that is its weight in a blend. Only a clear lead counts."""
NO_SCORE = 1e-6
"""Scores below this size are rounding error, which no slope may blow up."""
_LEAST_SLOPE = 1e-3
"""For scores of size 1. A score that the outcomes do not bear out keeps its order, and says next to nothing."""


def balancing_weights(members: Array) -> Array:
    """Problems × samples, such that the classes weigh the same and all weigh 1. See `Folds.members`."""
    return (members / members.sum(axis=2, keepdims=True)).mean(axis=1)


@dataclass(frozen=True, eq=False)
class Truth:
    """What held-out scores are judged by. `members` is as in `Folds.members`."""

    members: Array

    @cached_property
    def weights(self) -> Array:
        return balancing_weights(self.members)

    @cached_property
    def effective_size(self) -> Array:
        """The number of samples, in classes of equal size, that would tell as much."""
        return 1 / (self.weights**2).sum(axis=1)

    @cached_property
    def targets(self) -> Array:
        """Short of 0 and 1 as in Platt scaling: a few right answers imply no certainty."""
        doubt = 1 / (self.effective_size[:, None, None] + 2)
        return (1 - doubt) * self.members + doubt / self.members.shape[1]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The likelihood of each problem's training outcomes, by which scores are scaled and blended.

    A score on the outcome's own scale is `centres + units * score`, for a score as `likelihood` takes it.
    It works on the host.

    Attributes:
        shares: problems × samples: the weights of the training samples' mean.
        centres, units: one for each problem. They are 0 and 1 unless the outcome is a value.
    """

    likelihood: Likelihood
    shares: np.ndarray
    centres: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, folds: Folds) -> "Evidence":
        outcome = folds.measured
        shares = folds.train / folds.train.sum(axis=1, keepdims=True)
        if isinstance(outcome, Values):
            centres = np.nanmean(outcome.values, axis=1)
            units = np.nanstd(outcome.values, axis=1)
            standardised = np.nan_to_num((outcome.values - centres[:, None]) / units[:, None])
            return cls(Gaussian(standardised, folds.train.astype(np.float64)), shares, centres, units)
        likelihood: Likelihood
        if isinstance(outcome, Survival):
            likelihood = Cox(RiskSets(outcome.time, outcome.event))
        else:
            is_member = folds.labels[:, None] == np.arange(folds.n_classes)[:, None]
            truth = Truth(is_member.astype(np.float64))
            likelihood = Multinomial(truth.targets, truth.weights * truth.effective_size[:, None])
        return cls(likelihood, shares, np.zeros(len(folds)), np.ones(len(folds)))

    def means(self, scores: np.ndarray) -> np.ndarray:
        """Over the training samples, which takes the last axis away."""
        return np.einsum("p...s,ps->p...", scores, self.shares)

    def slope(self, scores: np.ndarray) -> np.ndarray:
        """For each problem, the factor above 0 that fits these scores best to the outcomes."""
        sizes = np.sqrt(self.means(scores**2).mean(axis=1))
        is_some = sizes > NO_SCORE
        factors = np.where(is_some, 1 / np.maximum(sizes, NO_SCORE), 1.0)
        terms = (scores * np.where(is_some, factors, 0.0)[:, None, None])[:, None]
        # The light penalty keeps the slope finite where a few samples happen to be in perfect order.
        return maximised(self.likelihood, terms, 0.1, _LEAST_SLOPE)[:, 0] * factors

    def _support(self, scores: np.ndarray) -> np.ndarray:
        """The log likelihood. That of a value is at the variance which these scores leave."""
        logs = self.likelihood.logs(scores)
        if not isinstance(self.likelihood, Gaussian):
            return logs
        return -self.likelihood.precisions.sum(axis=1) / 2 * np.log(1e-12 - logs)

    def blend(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Problems × models of coefficients and problems × 1 of offsets, for a value or survival. See `fit_blend`."""
        means = self.means(scores)
        centred = scores - means[..., None]
        slopes = np.column_stack([self.slope(model) for model in centred.swapaxes(0, 1)])
        calibrated = slopes[:, :, None, None] * centred
        supports = np.column_stack([self._support(model) for model in calibrated.swapaxes(0, 1)])
        coefficients = slopes * softmax(_TEMPERING * supports, axis=1)
        coefficients *= (self.slope(combined(coefficients, centred)) * self.units)[:, None]
        return coefficients, self.centres[:, None] - np.einsum("pm,pmo->po", coefficients, means)
