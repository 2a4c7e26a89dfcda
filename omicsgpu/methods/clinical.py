"""Method `clinical`: a logistic, linear or Cox model on the covariates alone, with a light ridge penalty.

A number enters twice: as it is, within its usual range, and as its normal score. So a wild entry does little harm,
and a skewed number may act through its logarithm. A blank has the training samples' mean effect. Inner folds shrink
the score by how much it overfits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.data.covariates import Coding, Covariates, usual_range
from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import to_host
from omicsgpu.methods.evidence import Evidence
from omicsgpu.methods.tuning import cross_fitted, tuned_blend, with_inner_folds
from omicsgpu.primitives.likelihoods import maximised
from omicsgpu.primitives.normal_scores import knots_of, slopes_of, to_scores
from omicsgpu.study.folds import Folds

_PENALTY = 4.0
"""As a prior, it gives the effect of one standard deviation of a number a standard deviation of a half."""
_INTERCEPT_PENALTY = 1e-3


@dataclass(frozen=True, eq=False)
class ClinicalModel:
    """Each term adds an effect that runs straight between its knots, and is flat beyond them.

    Attributes:
        knots: terms × knots, rising. The first and the last are the term's usual range in training.
        curves: terms × outputs × knots: the effects there. Their mean over the training samples is 0.
        sizes: each term's standard deviation of its effect in training.
    """

    coding: Coding
    knots: np.ndarray
    curves: np.ndarray
    sizes: np.ndarray
    intercepts: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Terms × outputs: the mean slope across the usual range."""
        widths = self.knots[:, -1:] - self.knots[:, :1]
        return (self.curves[:, :, -1] - self.curves[:, :, 0]) / np.where(widths > 0, widths, 1)

    def effects(self, values: np.ndarray) -> np.ndarray:
        """Terms × outputs × samples, from terms × samples."""
        effects = [
            [np.interp(own, knots, curve) for curve in curves]
            for own, knots, curves in zip(values, self.knots, self.curves, strict=True)
        ]
        return np.where(np.isnan(values)[:, None], 0.0, effects)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Samples × outputs, from terms × samples."""
        return self.effects(values).sum(axis=0).T + self.intercepts

    def is_far(self, values: np.ndarray) -> np.ndarray:
        """Terms × samples: whether a number lies beyond the usual range by more than that range's width."""
        lows = self.knots[:, :1]
        highs = self.knots[:, -1:]
        is_number = (self.coding.levels == "")[:, None]
        return is_number & (highs > lows) & ((values < 2 * lows - highs) | (values > 2 * highs - lows))


class _Fit(NamedTuple):
    """Each has a row for each training set. `scores` are outputs × samples, and the rest as in `ClinicalModel`."""

    knots: np.ndarray
    curves: np.ndarray
    sizes: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Clinical:
    covariates: Covariates
    seed: int = 0

    def _inputs(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sets × terms × knots; and sets × terms × the two forms × all the samples, followed by the knots."""
        values = self.covariates.values
        is_known = train[:, None, :] & ~np.isnan(values)
        is_number = (self.covariates.coding.levels == "")[:, None]
        lows, highs = (
            np.nan_to_num(each)[:, :, None] for each in usual_range(np.where(is_known, values, np.nan))
        )
        limited = np.nan_to_num(values).clip(lows, highs)

        # The normal scores take each term of each set as a problem of its own, with one feature.
        rows = limited.reshape(-1, 1, train.shape[1])
        is_real = (is_known | ~is_known.any(axis=2, keepdims=True)).reshape(len(rows), -1)
        quantiles = knots_of(rows.copy(), is_real)
        floors = (1e-3 * (highs - lows).ravel()) ** 2 + 1e-300
        slopes = slopes_of(quantiles, np.ones((len(rows), 1), bool), floors)
        knots = np.concatenate([lows, quantiles.reshape(*lows.shape[:2], -1), highs], axis=2)
        plain = np.concatenate([limited, knots], axis=2)
        scored = plain.copy()
        to_scores(scored.reshape(len(rows), -1), quantiles[:, 0], slopes[:, 0])
        inputs = np.stack([plain - lows, scored * is_number], axis=2)

        at_samples = inputs[..., : train.shape[1]]
        shares = (is_known / np.maximum(is_known.sum(axis=2, keepdims=True), 1))[:, :, None, :]
        inputs -= (at_samples * shares).sum(axis=3, keepdims=True)
        spreads = np.sqrt((at_samples**2 * shares).sum(axis=3, keepdims=True))
        varies = (highs > lows)[..., None] & (spreads > 0)
        inputs /= np.where(varies, np.where(is_number[:, None], spreads, 1.0), np.inf)
        at_samples *= ~np.isnan(values)[:, None, :]
        return knots, inputs

    def _fit(self, sets: Folds) -> _Fit:
        n_samples = sets.n_samples
        knots, inputs = self._inputs(sets.train)
        columns = inputs[..., :n_samples].reshape(len(sets), -1, n_samples)
        columns = np.concatenate([columns, np.ones((len(sets), 1, n_samples))], axis=1)
        # Each output has a coefficient of its own for each column.
        terms = np.einsum("pcs,ko->pckos", columns, np.eye(sets.n_outputs))
        penalties = np.r_[np.full(columns.shape[1] - 1, _PENALTY), _INTERCEPT_PENALTY].repeat(sets.n_outputs)
        found = maximised(
            Evidence.of(sets).likelihood, terms.reshape(len(sets), -1, *terms.shape[3:]), penalties
        ).reshape(terms.shape[:3])
        effects = np.einsum("ptfo,ptfs->ptos", found[:, :-1].reshape(*inputs.shape[:3], -1), inputs)
        at_samples = effects[..., :n_samples]
        sizes = np.sqrt((at_samples**2).mean(axis=(2, 3), where=sets.train[:, None, None, :]))
        scores = at_samples.sum(axis=1) + found[:, -1, :, None]
        return _Fit(knots, effects[..., n_samples:], sizes, found[:, -1], scores)

    def _tuned(self, folds: Folds) -> tuple[_Fit, np.ndarray, np.ndarray, np.ndarray]:
        """The fits of the problems and their inner folds, each problem's slope and offsets, and the scores."""
        inner, sets = with_inner_folds(folds, np.arange(len(folds)), self.seed)
        size = (1 + 2 * len(self.covariates.values)) * folds.n_outputs**2 * folds.n_samples
        fits = [self._fit(sets.take(span)) for span in spans((len(sets), size))]
        fit = _Fit(*map(np.concatenate, zip(*fits, strict=True)))
        scores = folds.device.put(fit.scores[:, None])
        slopes, offsets = tuned_blend(folds, inner, scores[len(folds) :])
        crossed = cross_fitted(folds, inner, scores, slopes, offsets)
        return fit, to_host(slopes), to_host(offsets), to_host(crossed)

    def cross_fitted(self, folds: Folds) -> np.ndarray:
        """As `Blendable.cross_fitted`."""
        *_, scores = self._tuned(folds)
        return scores

    def fit(self, folds: Folds) -> ClinicalModel:
        fit, slopes, offsets, _ = self._tuned(folds)
        slope = slopes.item()
        intercepts = slope * fit.intercepts[0] + offsets[0]
        return ClinicalModel(
            self.covariates.coding, fit.knots[0], slope * fit.curves[0], slope * fit.sizes[0], intercepts
        )
