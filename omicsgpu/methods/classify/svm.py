"""The linear SVM, on all features or on a subspace that is learned from the training fold."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.affine import FeatureMap, GramMethod
from omicsgpu.methods.thresholds import are_centred, are_unequal
from omicsgpu.primitives.leave_out import optimism
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.svm.solve import solve_on_coordinates, solve_on_products
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.dca import subspaces
from omicsgpu.transforms.dca_settings import DCASettings

_NO_DUAL = 1e-6
_SURE = 10.0
"""Margins are clipped here, so that one wild sample cannot move the threshold far."""


def pair_sides(n_classes: int) -> np.ndarray:
    """Pairs of classes × classes: −1 for a pair's first class, and +1 for its second."""
    unit = np.eye(n_classes)
    return np.array([unit[second] - unit[first] for first, second in combinations(range(n_classes), 2)])


def class_scores(margins: Array, n_classes: int, voting: bool) -> Array:
    """Each class's summed margins, which for two is ∓ the margin. With `voting`, more score their votes first."""
    device = device_of(margins)
    sides = device.put(pair_sides(n_classes).T)
    confidence = sides @ margins
    if n_classes == 2 or not voting:
        return confidence
    votes = (sides @ device.xp.where(margins.round(10) > 0, 1.0, -1.0) + n_classes - 1) / 2
    return votes + confidence / (3 * (abs(confidence) + 1))


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    margins: FeatureMap
    n_classes: int
    voting: bool = True

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(class_scores(self.margins.apply(samples).T, self.n_classes, self.voting).T)


@dataclass(frozen=True)
class SVM(GramMethod):
    """The C-SVM with a linear kernel, classes weighted to balance, and one against one: method `svm`.

    With `equal_priors`, the intercepts of unequal classes are moved to lie midway between their left-out margins.
    That shortcut does not hold for samples that were centred together, which need `Thresholded`. It can shift
    summed margins but not votes, so it gets an SVM without `voting`.
    """

    cost: float = 1.0
    equal_priors: bool = True
    voting: bool = field(default=True, kw_only=True)
    description = "Fitting svm"

    def __post_init__(self) -> None:
        if not 0 < self.cost < np.inf:
            raise InputError(f"The SVM's C must be above 0, not {self.cost!r}.")

    def limits(self, folds: Folds) -> tuple[Array, Array]:
        """A row for each problem and pair of classes: its problem, and the limits of its duals."""
        device = folds.device
        sides = pair_sides(folds.n_classes)
        costs = self.cost * folds.class_sizes.mean(axis=1, keepdims=True) / folds.class_sizes
        limits = device.put(sides * costs[:, None, :]) @ folds.members()
        return device.xp.arange(len(folds)).repeat(len(sides)), limits.reshape(-1, folds.n_samples)

    def batching(self, folds: Folds) -> tuple[int, int]:
        """A batch inverts the shared kernel, which takes as long as a problem for every 50 samples."""
        n_pairs = len(pair_sides(folds.n_classes))
        n_vectors = n_pairs * (16 + 6 * folds.transform.n_terms)
        return 8 * n_vectors * folds.n_samples, math.ceil(folds.n_samples / (50 * n_pairs))

    def _fit(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        owners, limits = self.limits(folds)
        duals, intercepts = solve_on_products(
            products.take(owners), limits, folds.study.source.n_features, single=single
        )
        return duals.reshape(len(folds), -1, folds.n_samples), intercepts.reshape(len(folds), -1)

    def _optimism(self, folds: Folds, products: InnerProducts, duals: Array) -> Array:
        """Each pair of classes has support vectors of its own."""
        rows = duals.reshape(-1, 1, folds.n_samples)
        owners = folds.device.xp.arange(len(folds)).repeat(duals.shape[1])
        support = abs(rows[:, 0]) > _NO_DUAL * abs(rows).max(axis=2)
        losses = optimism(products.take(owners), rows, support, folds.groups, folds.study.source.n_features)
        return losses.reshape(duals.shape)

    def _leans(self, folds: Folds, products: InnerProducts, duals: Array, intercepts: Array) -> Array:
        """Problems × pairs: the middle of the two classes' mean left-out margins."""
        margins = products.times(duals) + intercepts[:, :, None] - self._optimism(folds, products, duals)
        members = folds.members()
        halves = folds.device.put(abs(pair_sides(folds.n_classes)) / 2) @ (
            members / members.sum(axis=2, keepdims=True)
        )
        return (margins.clip(-_SURE, _SURE) * halves).sum(axis=2)

    def solve(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        duals, intercepts = self._fit(folds, products, single=single)
        leaning = are_unequal(folds) & ~are_centred(folds)
        if self.equal_priors and leaning.any():
            leans = self._leans(folds, products, duals, intercepts)
            intercepts = intercepts - folds.device.xp.where(folds.device.put(leaning[:, None]), leans, 0.0)
        return duals, intercepts

    def class_scores(self, outputs: Array, n_classes: int) -> Array:
        return class_scores(outputs, n_classes, self.voting)

    def classifier(self, outputs: FeatureMap, n_classes: int) -> SupportVectorMachine:
        return SupportVectorMachine(outputs, n_classes, self.voting)


class SubspaceSVM(SVM):
    """The same SVM on the samples' coordinates along some axes."""

    @abstractmethod
    def axes(self, folds: Folds, products: InnerProducts) -> Array:
        """Problems × axes × samples: each axis as a combination of the training samples."""

    def batching(self, folds: Folds) -> tuple[int, int]:
        return 8 * 3 * folds.n_samples**2 + super().batching(folds)[0], 1

    def _optimism(self, folds: Folds, products: InnerProducts, duals: Array) -> Array:
        """The axes are made of all the training samples."""
        return optimism(
            products, duals, folds.device_labels >= 0, folds.groups, folds.study.source.n_features
        )

    def _fit(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        axes = self.axes(folds, products)
        coordinates = products.times(axes)
        centres = coordinates @ folds.shares()[:, :, None]
        coordinates = (coordinates - centres).transpose(0, 2, 1).copy()
        duals, intercepts = solve_on_coordinates(coordinates, *self.limits(folds), single=single)
        normals = duals.reshape(len(folds), -1, folds.n_samples) @ coordinates
        return normals @ axes, intercepts.reshape(len(folds), -1) - (normals @ centres)[:, :, 0]


@dataclass(frozen=True)
class DenoisedSVM(SubspaceSVM):
    """The SVM on the subspace that DCA finds: method `dca-svm`."""

    dca: DCASettings = DCASettings()  # noqa: RUF009
    description = "Fitting dca-svm"

    @property
    def gram(self) -> GramSummary:
        return self.dca.gram

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        self.dca.level_for(int(folds.class_sizes.sum(axis=1).min()))
        return [self.gram]

    def axes(self, folds: Folds, products: InnerProducts) -> Array:
        return subspaces(products, folds.labels, folds.n_classes, self.dca)
