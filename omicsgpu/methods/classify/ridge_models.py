"""Ridge regression on the classes' indicators, with the classes weighted to balance.

It is regularised linear discriminant analysis, and has a closed form in the samples' inner products.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.methods.tuning import balancing_weights
from omicsgpu.primitives.batches import gathered, listed, scattered
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.ridge import kernel_ridge
from omicsgpu.study.folds import Folds

N_PENALTIES = 2
_CLIP = 3.0


def penalties(n_samples: np.ndarray) -> np.ndarray:
    """A light one for clean signals, and one for weak signals that keeps its hold as the samples grow."""
    return np.stack([np.full(len(n_samples), 0.03), n_samples / 150], axis=1)


@dataclass(frozen=True, eq=False)
class PanelModels:
    """A linear model on standardised features, clipped so that no one wild value decides a sample.

    Attributes:
        weights: features × classes.
    """

    features: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) / self.scale).clip(-_CLIP, _CLIP)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From samples × these features."""
        return self.standardised(values) @ self.weights + self.intercept


class Linear(NamedTuple):
    """Problems × models × classes × inputs of `weights`, and their `intercepts`."""

    weights: Array
    intercepts: Array

    @property
    def rows(self) -> Array:
        """The weights with models and classes on one axis."""
        return self.weights.reshape(len(self.weights), -1, self.weights.shape[3])

    def scores(self, sums: Array) -> Array:
        """Problems × models × classes × samples, from the products of `rows` with the samples' inputs."""
        return sums.reshape(*self.intercepts.shape, -1) + self.intercepts[..., None]


class Ridges:
    """Fits a model per penalty to each problem of a batch."""

    def __init__(self, folds: Folds) -> None:
        members = folds.members()
        self._shares = balancing_weights(members)
        self._samples, _ = listed(folds.device_labels >= 0)
        self._weights = gathered(self._shares, self._samples)
        self._targets = gathered(members, self._samples) - 1 / folds.n_classes
        self._penalties = folds.device.put(penalties(folds.class_sizes.sum(axis=1)))

    def _fit(self, kernels: Array) -> Linear:
        return Linear(*kernel_ridge(kernels, self._targets, self._weights, self._penalties))

    def on_products(self, products: InnerProducts) -> Linear:
        """Models whose inputs are a sample's inner products with all samples."""
        duals = self._fit(products.among(self._samples))
        weights = scattered(duals.rows, self._samples, len(products.shared))
        return Linear(weights.reshape(*duals.intercepts.shape, -1), duals.intercepts)

    def standardise(self, values: Array, floors: Array) -> tuple[Array, Array]:
        """Standardise and clip problems × features × samples in place. Returns the centres and scales.

        Each problem's floor is added to its features' variances.
        """
        xp = device_of(values).xp
        centres = values @ self._shares[:, :, None]
        values -= centres
        scales = xp.sqrt((values * values) @ self._shares[:, :, None] + floors[:, None, None])
        values *= 1 / scales
        values.clip(-_CLIP, _CLIP, out=values)
        return centres[:, :, 0], scales[:, :, 0]

    def on_panel(self, standard: Array, importance: Array) -> Linear:
        """Models under the panel's weights (problems × features), and more under weights refined by those models.

        A t statistic judges each feature alone. The refinement multiplies a feature's weight by the size of its
        dual coefficient, which moves weight from the features that repeat others to those that add something.
        """
        xp = device_of(standard).xp
        trained = gathered(standard, self._samples)
        fits = []
        for _ in range(2):
            roots = xp.sqrt(importance)
            scaled = trained * roots[:, :, None]
            turned = scaled.transpose(0, 2, 1)
            duals = self._fit(turned @ scaled)
            weights = (duals.rows @ turned * roots[:, None, :]).reshape(*duals.intercepts.shape, -1)
            fits.append(Linear(weights, duals.intercepts))
            importance = xp.sqrt((weights[:, -1] ** 2).sum(axis=1))
        return Linear(*(xp.concatenate(parts, axis=1) for parts in zip(*fits, strict=True)))
