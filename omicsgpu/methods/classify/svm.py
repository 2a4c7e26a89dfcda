"""The linear SVM, on all features or on a subspace that is learned from the training fold."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.affine import FeatureMap, GramMethod
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.svm.solve import solve_on_coordinates, solve_on_products
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.dca import subspaces
from omicsgpu.transforms.dca_settings import DCASettings


def _sides(n_classes: int) -> np.ndarray:
    """Pairs of classes × classes: −1 for a pair's first class, and +1 for its second."""
    unit = np.eye(n_classes)
    return np.array([unit[second] - unit[first] for first, second in combinations(range(n_classes), 2)])


def _votes(margins: Array, n_classes: int) -> Array:
    """Two classes score ∓ the margin. More score their votes, with ties settled by the summed margins."""
    device = device_of(margins)
    sides = device.put(_sides(n_classes).T)
    confidence = sides @ margins
    if n_classes == 2:
        return confidence
    votes = (sides @ device.xp.where(margins.round(10) > 0, 1.0, -1.0) + n_classes - 1) / 2
    return votes + confidence / (3 * (abs(confidence) + 1))


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    margins: FeatureMap
    n_classes: int

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(_votes(self.margins.apply(samples).T, self.n_classes).T)


@dataclass(frozen=True)
class SVM(GramMethod):
    """The C-SVM with a linear kernel, classes weighted to balance, and one against one: method `svm`."""

    cost: float = 1.0
    description = "Fitting svm"

    def __post_init__(self) -> None:
        if not 0 < self.cost < np.inf:
            raise InputError(f"The SVM's C must be above 0, not {self.cost!r}.")

    def _limits(self, folds: Folds) -> tuple[Array, Array]:
        """A row for each problem and pair of classes: its problem, and the limits of its duals."""
        device = folds.device
        sides = _sides(folds.n_classes)
        costs = self.cost * folds.class_sizes.mean(axis=1, keepdims=True) / folds.class_sizes
        limits = device.put(sides * costs[:, None, :]) @ folds.members()
        return device.xp.arange(len(folds)).repeat(len(sides)), limits.reshape(-1, folds.n_samples)

    def batching(self, folds: Folds) -> tuple[int, int]:
        """A batch inverts the shared kernel, which takes as long as a problem for every 50 samples."""
        n_pairs = len(_sides(folds.n_classes))
        return 8 * 16 * n_pairs * folds.n_samples, -(-folds.n_samples // (50 * n_pairs))

    def solve(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        owners, limits = self._limits(folds)
        duals, intercepts = solve_on_products(
            products.take(owners), limits, folds.study.source.n_features, single=single
        )
        return duals.reshape(len(folds), -1, folds.n_samples), intercepts.reshape(len(folds), -1)

    def class_scores(self, outputs: Array, n_classes: int) -> Array:
        return _votes(outputs, n_classes)

    def classifier(self, outputs: FeatureMap, n_classes: int) -> SupportVectorMachine:
        return SupportVectorMachine(outputs, n_classes)


class SubspaceSVM(SVM):
    """The same SVM on the samples' coordinates along some axes."""

    @abstractmethod
    def axes(self, folds: Folds, products: InnerProducts) -> Array:
        """Problems × axes × samples: each axis as a combination of the training samples."""

    def batching(self, folds: Folds) -> tuple[int, int]:
        return 8 * 3 * folds.n_samples**2 + super().batching(folds)[0], 1

    def solve(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        axes = self.axes(folds, products)
        coordinates = products.times(axes)
        centres = coordinates @ folds.shares()[:, :, None]
        coordinates = (coordinates - centres).transpose(0, 2, 1).copy()
        duals, intercepts = solve_on_coordinates(coordinates, *self._limits(folds), single=single)
        normals = duals.reshape(len(folds), -1, folds.n_samples) @ coordinates
        return normals @ axes, intercepts.reshape(len(folds), -1) - (normals @ centres)[:, :, 0]


@dataclass(frozen=True)
class DenoisedSVM(SubspaceSVM):
    """The SVM on the subspace that DCA finds: method `dca-svm`."""

    dca: DCASettings = DCASettings()  # noqa: RUF009
    description = "Fitting dca-svm"

    @property
    def gram(self) -> GramSummary:  # type: ignore[override]
        return self.dca.gram

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        self.dca.level_for(int(folds.class_sizes.sum(axis=1).min()))
        return [self.gram]

    def axes(self, folds: Folds, products: InnerProducts) -> Array:
        return subspaces(products, folds.labels, folds.n_classes, self.dca)
