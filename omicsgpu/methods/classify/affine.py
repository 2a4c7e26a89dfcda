"""Affine functions of a sample: fitted as combinations of the training samples, and kept as weights on features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """values @ weights + intercept, with weights of shape features × outputs."""

    weights: np.ndarray
    intercept: np.ndarray

    @classmethod
    def of(cls, samples: Samples, gram: GramSummary, duals: Array, intercepts: Array) -> "FeatureMap":
        """From the weights (outputs × samples) of a sample's inner products with these, as `gram` takes them."""
        combinations = to_host(duals).T
        if not gram.centred:
            return cls(samples.combine(combinations), to_host(intercepts))
        averaging = np.full((len(samples), 1), 1 / len(samples))
        combined = samples.combine(np.hstack([averaging, combinations - combinations.mean(axis=0)]))
        return cls(combined[:, 1:], to_host(intercepts) - combined[:, 0] @ combined[:, 1:])

    def _part(self, span: slice, values: Array) -> np.ndarray:
        return to_host(values.T @ device_of(values).put(self.weights[span]))

    def apply(self, samples: Samples) -> np.ndarray:
        return sum(samples.chunks(self._part, "Scoring"), start=self.intercept)


class GramMethod(ABC):
    """A method that needs only the samples' inner products, and whose outputs are affine in a sample."""

    probabilistic = False
    description: str

    @property
    def gram(self) -> GramSummary:
        """The inner products that it is fitted from."""
        return GramSummary()

    @abstractmethod
    def solve(self, folds: Folds, products: InnerProducts, *, single: bool) -> tuple[Array, Array]:
        """Duals (problems × outputs × samples) and intercepts. `single` says that this is no batch of folds."""

    @abstractmethod
    def class_scores(self, outputs: Array, n_classes: int) -> Array:
        """Problems × classes × samples, from problems × outputs × samples."""

    @abstractmethod
    def classifier(self, outputs: FeatureMap, n_classes: int) -> Classifier: ...

    def batching(self, folds: Folds) -> tuple[int, int]:
        """The bytes that one problem takes, and the fewest problems that are worth a batch."""
        return 8 * 4 * folds.n_samples**2, 1

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return [self.gram]

    def _held_out(self, products: InnerProducts, batch: Folds, span: slice) -> Prediction:
        products = products.take(span).on(batch.device)
        duals, intercepts = self.solve(batch, products, single=False)
        scores = self.class_scores(products.times(duals) + intercepts[:, :, None], batch.n_classes)
        return Prediction.held_out(batch, scores, probabilistic=self.probabilistic)

    def held_out(self, folds: Folds) -> Prediction:
        folds.study.prepare(self.summaries(folds))
        bytes_each, fewest = self.batching(folds)
        function = partial(self._held_out, folds.products(self.gram))
        return Prediction.joined(folds.each(function, self.description, bytes_each=bytes_each, fewest=fewest))

    def fit(self, folds: Folds) -> Classifier:
        folds.study.prepare(self.summaries(folds))
        duals, intercepts = self.solve(folds, folds.products(self.gram), single=True)
        return self.classifier(
            FeatureMap.of(folds.samples(), self.gram, duals[0], intercepts[0]), folds.n_classes
        )
