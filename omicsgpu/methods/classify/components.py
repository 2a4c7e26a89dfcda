"""Classifiers on principal, independent or PLS components, all fitted from the Gram matrix."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.messages import InputError, checkpoint
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.affine import FeatureMap, GramMethod
from omicsgpu.methods.classify.svm import SubspaceSVM
from omicsgpu.primitives.batches import listed, scattered, softmax
from omicsgpu.primitives.eigen import falling_eigh
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples

_RANK_THRESHOLD = 1e-10


def _principal_axes(folds: Folds, products: InnerProducts) -> tuple[Array, Array]:
    """Each component's sum of squares, largest first, and its axis. Both are zero beyond a problem's rank."""
    xp = folds.device.xp
    samples, real = listed(folds.device_labels >= 0)
    values, vectors = falling_eigh(products.centred_among(samples, real))
    if not (values[:, 0] > 0).all():
        raise InputError("The samples of a training fold are all equal, so it has no components.")
    kept = values > _RANK_THRESHOLD * values[:, :1]
    axes = vectors.transpose(0, 2, 1) / xp.sqrt(xp.where(kept, values, np.inf))[:, :, None] * real[:, None, :]
    axes = scattered(axes, samples, folds.n_samples)
    axes -= axes.sum(axis=2, keepdims=True) * folds.shares()[:, None, :]
    return values * kept, axes


@dataclass(frozen=True)
class ComponentSVM(SubspaceSVM):
    """The linear SVM on the fewest principal components that explain `variance`: method `pca-svm`.

    With `whiten` it is `ica-svm`. Independent components are a rotation of the whitened principal ones, and
    no rotation changes a linear SVM, so this gives what FastICA would without its search for the rotation.
    """

    whiten: bool = False
    variance: float = 0.95
    description = "Fitting components"

    def axes(self, folds: Folds, products: InnerProducts) -> Array:
        xp = folds.device.xp
        squares, axes = _principal_axes(folds, products)
        kept = squares.cumsum(axis=1) - squares < self.variance * squares.sum(axis=1, keepdims=True)
        variances = squares * folds.shares().max(axis=1, keepdims=True) if self.whiten else 1.0
        scales = xp.sqrt(xp.where(kept & (squares > 0), variances, np.inf))
        return (axes / scales[:, :, None])[:, : int(kept.sum(axis=1).max())]


@dataclass(frozen=True, eq=False)
class Logistic:
    log_odds: FeatureMap

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(softmax(self.log_odds.apply(samples), axis=1), probabilistic=True)


def _pls_rotations(values: np.ndarray, targets: np.ndarray, n_components: int) -> np.ndarray:
    """What turns centred samples × inputs into their partial least squares components.

    These are scikit-learn's, up to the point where nothing that is left covaries with the targets. There this stops,
    while scikit-learn goes on along rounding error, or divides by zero.
    """
    targets = targets - targets.mean(axis=0)
    negligible = _RANK_THRESHOLD * np.linalg.norm(values) * np.linalg.norm(targets)
    weights = np.empty((values.shape[1], 0))
    loadings = np.empty((values.shape[1], 0))
    while weights.shape[1] < n_components:
        directions, covariances, _ = np.linalg.svd(values.T @ targets, full_matrices=False)
        if covariances[0] <= negligible:
            break
        component = values @ directions[:, 0]
        loading = component @ values / (component @ component)
        values = values - np.outer(component, loading)
        weights = np.column_stack([weights, directions[:, 0]])
        loadings = np.column_stack([loadings, loading])
    return weights @ np.linalg.inv(loadings.T @ weights)


@dataclass(frozen=True)
class PLSLogistic(GramMethod):
    """Logistic regression (ridge, C = 1, classes weighted to balance) on PLS components: method `pls-lr`.

    It is fitted on the host, from the principal components, which hold all that the features do.
    """

    n_components: int = 10
    description = "Fitting pls-lr"
    probabilistic = True

    def _affine(
        self, scores: np.ndarray, labels: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights (classes × components) and intercepts, from centred samples × components."""
        from sklearn.linear_model import LogisticRegression

        rotations = _pls_rotations(scores, np.eye(n_classes)[labels], self.n_components)
        if not rotations.size:
            return np.zeros((n_classes, scores.shape[1])), np.zeros(n_classes)
        logistic = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8)
        logistic.fit(scores @ rotations, labels)
        sides = np.array([[-0.5], [0.5]]) if n_classes == 2 else np.eye(n_classes)
        return sides @ logistic.coef_ @ rotations.T, sides @ logistic.intercept_

    def solve(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        squares, axes = _principal_axes(folds, products)
        ranks = np.count_nonzero(to_host(squares), axis=1)
        weights = np.zeros((len(folds), folds.n_classes, axes.shape[1]))
        intercepts = np.empty(weights.shape[:2])
        for problem, coordinates in enumerate(to_host(products.times(axes))):
            checkpoint()
            train = folds.train[problem]
            scores = coordinates[: ranks[problem], train].T
            centre = scores.mean(axis=0)
            own, intercept = self._affine(scores - centre, folds.labels[problem, train], folds.n_classes)
            weights[problem, :, : ranks[problem]] = own
            intercepts[problem] = intercept - own @ centre
        return folds.device.put(weights) @ axes, folds.device.put(intercepts)

    def class_scores(self, outputs: Array, n_classes: int) -> Array:
        return softmax(outputs, axis=1)

    def classifier(self, outputs: FeatureMap, n_classes: int) -> Logistic:
        return Logistic(outputs)
