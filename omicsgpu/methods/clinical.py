"""Method `clinical`: a logistic, linear or Cox model on the covariates alone, with a light ridge penalty.

Each training set fills in blanks with its own means. Inner folds shrink the score by how much it overfits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.data.covariates import Coding, Covariates
from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import to_host
from omicsgpu.methods.classify.ridge_models import CLIP, PanelModels
from omicsgpu.methods.evidence import Evidence
from omicsgpu.methods.tuning import cross_fitted, tuned_blend, with_inner_folds
from omicsgpu.primitives.likelihoods import maximised
from omicsgpu.study.folds import Folds

_PENALTY = 4.0
"""As a prior, it gives the effect of one standard deviation of a number a standard deviation of a half."""


@dataclass(frozen=True, eq=False)
class ClinicalModel:
    coding: Coding
    model: PanelModels

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Terms × samples, with the training means for blanks."""
        return np.where(np.isnan(values), self.model.centre[:, None], values)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Samples × outputs, from terms × samples."""
        return self.model.scores(self.filled(values).T)


class _Fit(NamedTuple):
    """Each has a row for each training set. `weights` are terms × outputs, and `scores` outputs × samples."""

    centres: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Clinical:
    covariates: Covariates
    seed: int = 0

    def _standardising(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sets × terms of centres and scales. A term that is constant in training has an infinite scale."""
        values = self.covariates.values
        is_known = train[:, None, :] & ~np.isnan(values)
        sizes = np.maximum(is_known.sum(axis=2), 1)
        centres = np.where(is_known, values, 0).sum(axis=2) / sizes
        spreads = np.sqrt((np.where(is_known, values - centres[:, :, None], 0) ** 2).sum(axis=2) / sizes)
        scales = np.where(self.covariates.coding.levels == "", spreads, 1.0)
        return centres, np.where(spreads > 1e-12 * abs(centres), scales, np.inf)

    def _fit(self, sets: Folds) -> _Fit:
        centres, scales = self._standardising(sets.train)
        deviations = np.nan_to_num(self.covariates.values - centres[:, :, None])
        values = (deviations / scales[:, :, None]).clip(-CLIP, CLIP)
        inputs = np.concatenate([values, np.ones((len(sets), 1, sets.n_samples))], axis=1)
        # Each output has a coefficient of its own for each input.
        terms = np.einsum("pis,ko->pikos", inputs, np.eye(sets.n_outputs))
        penalties = np.r_[np.full(values.shape[1], _PENALTY), 1e-3].repeat(sets.n_outputs)
        found = maximised(
            Evidence.of(sets).likelihood, terms.reshape(len(sets), -1, *terms.shape[3:]), penalties
        ).reshape(terms.shape[:3])
        return _Fit(centres, scales, found[:, :-1], found[:, -1], found.transpose(0, 2, 1) @ inputs)

    def _tuned(self, folds: Folds) -> tuple[_Fit, np.ndarray, np.ndarray, np.ndarray]:
        """The fits of the problems and their inner folds, each problem's slope and offsets, and the scores."""
        inner, sets = with_inner_folds(folds, np.arange(len(folds)), self.seed)
        size = (1 + len(self.covariates.values)) * folds.n_outputs**2 * folds.n_samples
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
        weights = slopes.item() * fit.weights[0]
        intercepts = slopes.item() * fit.intercepts[0] + offsets[0]
        model = PanelModels(np.arange(len(weights)), fit.centres[0], fit.scales[0], weights, intercepts)
        return ClinicalModel(self.covariates.coding, model)
