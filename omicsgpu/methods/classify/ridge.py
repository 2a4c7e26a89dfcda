"""Ridge regression on the classes' indicators, with the classes weighted to balance.

It is regularised linear discriminant analysis, and has a closed form in the samples' inner products.
"""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.methods.select.weighted_panels import WeightedPanel
from omicsgpu.methods.tuning import balancing_weights

_CLIP = 3.0


def penalties(n_samples: int) -> tuple[float, float]:
    """A light one for clean signals, and one for weak signals that keeps its hold as the samples grow.

    They are relative to a sample's mean squared distance from the centre, so that no unit matters.
    """
    return 0.03, n_samples / 150


def kernel_ridge(kernel: Array, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Duals (penalties × samples × classes) and intercepts (penalties × classes), which bear no penalty."""
    device, shares = device_of(kernel), balancing_weights(labels)
    weights, n_classes = device.put(shares), labels.max() + 1
    means = kernel @ weights
    centred = kernel - means - (means - means @ weights)[:, None]
    spread = float(centred.diagonal() @ weights)
    # Identical samples leave only rounding error, which a penalty of its own size would blow up.
    ridge = device.xp.diag((spread if spread > 1e-12 else 1.0) / (len(labels) * weights))
    targets = device.put(np.eye(n_classes)[labels] - 1 / n_classes)
    systems = (centred + penalty * ridge for penalty in penalties(len(labels)))
    duals = np.array([to_host(device.xp.linalg.solve(system, targets)) for system in systems])
    return duals, -to_host(means) @ duals


def _standardised(values: Array, centre: Array, scale: Array) -> Array:
    return ((values - centre) / scale).clip(-_CLIP, _CLIP)


@dataclass(frozen=True, eq=False)
class PanelModels:
    """Linear models on standardised features, clipped so that no one wild value decides a sample.

    Attributes:
        weights: features × classes, after an axis of models unless they have been blended into one.
    """

    features: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    def scores(self, values: np.ndarray) -> np.ndarray:
        """From samples × these features."""
        return _standardised(values, self.centre, self.scale) @ self.weights + self.intercept[..., None, :]

    def blended(self, coefficients: np.ndarray) -> "PanelModels":
        weights = np.tensordot(coefficients, self.weights, 1)
        return replace(self, weights=weights, intercept=coefficients @ self.intercept)


def fit_panel_models(values: Array, labels: np.ndarray, panel: WeightedPanel) -> PanelModels:
    """A model per penalty under the panel's weights, and another under weights refined by those models.

    A t statistic judges each feature alone. The refinement multiplies a feature's weight by the size of its
    dual coefficient, which moves weight from the features that repeat others to those that add something.
    """
    device = device_of(values)
    shares, importance = device.put(balancing_weights(labels)), device.put(panel.weights.astype(np.float64))
    centre = shares @ values
    scale = device.xp.sqrt(shares @ (values - centre) ** 2 + panel.floor)
    standard = _standardised(values, centre, scale)
    weights, intercepts = [], []
    for _ in range(2):
        scaled = standard * device.xp.sqrt(importance)
        duals, intercept = kernel_ridge(scaled @ scaled.T, labels)
        loadings = standard.T @ device.put(duals)
        weights.append(to_host(importance[:, None] * loadings))
        intercepts.append(intercept)
        importance = importance * device.xp.sqrt((loadings[-1] ** 2).sum(axis=1))
    return PanelModels(
        panel.features, to_host(centre), to_host(scale), np.concatenate(weights), np.concatenate(intercepts)
    )
