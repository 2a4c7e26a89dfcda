"""The linear SVM on a panel."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.svm import SVM, class_scores
from omicsgpu.primitives.svm.solve import solve_on_coordinates
from omicsgpu.study.folds import Folds


@dataclass(frozen=True, eq=False)
class SVMHead:
    """`weights` are features × pairs of classes."""

    weights: np.ndarray
    intercepts: np.ndarray
    n_classes: int
    voting: bool

    def predict(self, values: np.ndarray) -> Prediction:
        return Prediction(
            class_scores((values @ self.weights + self.intercepts).T, self.n_classes, self.voting).T
        )


@dataclass(frozen=True)
class PanelSVM:
    """Without `voting`, more than two classes score their summed margins, which a threshold can shift."""

    voting: bool

    def bytes_per_problem(self, folds: Folds) -> int:
        return 8 * 16 * folds.n_classes**2 * folds.n_samples

    def _solve(self, folds: Folds, values: Array) -> tuple[Array, Array]:
        """Weights (problems × pairs × features) and intercepts, from problems × samples × features."""
        centres = folds.shares()[:, None, :] @ values
        coordinates = folds.device.xp.ascontiguousarray(values - centres)
        duals, intercepts = solve_on_coordinates(coordinates, *SVM().limits(folds))
        weights = duals.reshape(len(folds), -1, folds.n_samples) @ coordinates
        return weights, intercepts.reshape(len(folds), -1) - (weights * centres).sum(axis=2)

    def held_out(self, folds: Folds, values: Array, used: np.ndarray) -> Prediction:
        values = values * folds.device.put(used[:, None, :])
        weights, intercepts = self._solve(folds, values)
        margins = weights @ values.transpose(0, 2, 1) + intercepts[:, :, None]
        return Prediction.held_out(
            folds, class_scores(margins, folds.n_classes, self.voting), probabilistic=False
        )

    def fit(self, folds: Folds, values: np.ndarray) -> SVMHead:
        of_all = np.zeros((1, folds.n_samples, values.shape[1]))
        of_all[folds.train] = values
        weights, intercepts = map(to_host, self._solve(folds, folds.device.put(of_all)))
        return SVMHead(weights[0].T, intercepts[0], folds.n_classes, self.voting)
