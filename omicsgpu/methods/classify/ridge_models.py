"""Ridge regression on an outcome's `Targets`, which has a closed form in the samples' inner products.

For classes it is regularised linear discriminant analysis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array
from omicsgpu.methods.targets import targets_of
from omicsgpu.primitives.batches import gathered, listed, scattered
from omicsgpu.primitives.normal_scores import to_scores
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.ridge import kernel_ridge
from omicsgpu.study.folds import Folds

CLIP = 3.0


@dataclass(frozen=True, eq=False)
class PanelModels:
    """A linear model on standardised features, clipped so that no one wild value decides a sample.

    Attributes:
        weights: features × outputs.
    """

    features: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) / self.scale).clip(-CLIP, CLIP)

    @property
    def rises(self) -> np.ndarray:
        """How much a feature's standardised value rises with one unit of its own, short of the clipping."""
        return 1 / self.scale

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From samples × these features."""
        return self.standardised(values) @ self.weights + self.intercept


@dataclass(frozen=True, eq=False)
class ScoredPanel:
    """As `PanelModels`, on the features' normal scores. `knots` and `slopes` are those of `to_scores`."""

    features: np.ndarray
    knots: np.ndarray
    slopes: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def standardised(self, values: np.ndarray) -> np.ndarray:
        scores = np.atleast_2d(values).T.astype(np.float64, order="C")
        to_scores(scores, self.knots, self.slopes)
        return scores.T

    @property
    def rises(self) -> np.ndarray:
        """The mean slope between the outermost knots."""
        gaps = np.diff(self.knots, axis=1)
        return (self.slopes * gaps).sum(axis=1) / np.maximum(gaps.sum(axis=1), 1e-300)

    def scores(self, values: np.ndarray) -> np.ndarray:
        return self.standardised(values) @ self.weights + self.intercept


class RidgeWeights(NamedTuple):
    """Problems × models × outputs × inputs of `weights`, and their `intercepts`."""

    weights: Array
    intercepts: Array

    @property
    def rows(self) -> Array:
        """The weights with models and outputs on one axis."""
        return self.weights.reshape(len(self.weights), -1, self.weights.shape[3])

    def scores(self, sums: Array) -> Array:
        """Problems × models × outputs × samples, from the products of `rows` with the samples' inputs."""
        return sums.reshape(*self.intercepts.shape, -1) + self.intercepts[..., None]


class Ridges:
    """Fits models to each problem of a batch, one for each penalty. See `kernel_ridge` for the penalties."""

    def __init__(self, folds: Folds) -> None:
        self._device = folds.device
        self._sizes = folds.class_sizes.sum(axis=1)
        self._samples, self.is_real = listed(folds.device_labels >= 0)
        self._targets, self.weights, self.members = map(self.trained, targets_of(folds))

    def trained(self, values: Array) -> Array:
        """The training samples' values, with padding where `is_real` is false."""
        return gathered(values, self._samples)

    def penalties(self, *fixed: float, per_sample: float | None = None) -> Array:
        """Problems × penalties. One that is `per_sample` keeps its hold as the samples grow."""
        columns = [np.full(len(self._sizes), penalty) for penalty in fixed]
        if per_sample is not None:
            columns.append(per_sample * self._sizes)
        return self._device.put(np.stack(columns, axis=1))

    def _fit(self, kernels: Array, penalties: Array) -> RidgeWeights:
        return RidgeWeights(*kernel_ridge(kernels, self._targets, self.weights, penalties))

    def on_products(self, products: InnerProducts, penalties: Array) -> RidgeWeights:
        """Models whose inputs are a sample's inner products with all samples."""
        duals = self._fit(products.among(self._samples), penalties)
        weights = scattered(duals.rows, self._samples, len(products.shared))
        return RidgeWeights(weights.reshape(*duals.intercepts.shape, -1), duals.intercepts)

    def on_panel(self, trained: Array, importance: Array, penalties: Array) -> RidgeWeights:
        """Models on problems × features × training samples, in which a feature counts by its `importance`."""
        roots = self._device.xp.sqrt(importance)
        scaled = trained * roots[:, :, None]
        turned = scaled.transpose(0, 2, 1)
        duals = self._fit(turned @ scaled, penalties)
        weights = (duals.rows @ turned * roots[:, None, :]).reshape(*duals.intercepts.shape, -1)
        return RidgeWeights(weights, duals.intercepts)
