"""Affine functions of a sample, as combinations of training samples or as weights on the features."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.base import Samples, Training


def training_gram(training: Training, summary: GramSummary) -> Array:
    """The fold's own Gram matrix, on the study's device."""
    study = training.study
    return study.engine.device.put(
        study.summary(summary).block(training.positions, training.positions, training.shift)
    )


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """values @ weights + intercept, with weights of shape features × outputs."""

    weights: np.ndarray
    intercept: np.ndarray

    def _part(self, shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
        return to_host(chunk.expression(shift).T @ device_of(chunk.raw).put(self.weights[chunk.span]))

    def apply(self, samples: Samples) -> np.ndarray:
        study = samples.study
        parts = study.engine.chunks(study.source, partial(self._part, samples.shift), "Scoring")
        return sum(parts, start=self.intercept)[samples.positions]

    def portable(self, training: Training) -> "FeatureMap":
        return self


def _combined(combinations: np.ndarray, shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    return to_host(chunk.expression(shift) @ device_of(chunk.raw).put(combinations))


def combine(samples: Samples, combinations: np.ndarray) -> np.ndarray:
    """Features × outputs: sums of the samples, weighted by each column of `combinations`."""
    study = samples.study
    padded = np.zeros((study.source.n_samples, combinations.shape[1]))
    padded[samples.positions] = combinations
    function = partial(_combined, padded, samples.shift)
    return np.concatenate(list(study.engine.chunks(study.source, function, "Weighting features")))


@dataclass(frozen=True, eq=False)
class SampleMap:
    """(inner products with the training samples) @ dual + intercept. It needs no pass over the matrix."""

    gram: GramSummary
    training: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray

    def apply(self, samples: Samples) -> np.ndarray:
        block = samples.study.summary(self.gram).block(samples.positions, self.training, samples.shift)
        return block @ self.dual + self.intercept

    def portable(self, training: Training) -> FeatureMap:
        if not self.gram.centred:
            return FeatureMap(combine(training, self.dual), self.intercept)
        averaging = np.full((len(training), 1), 1 / len(training))
        combined = combine(training, np.hstack([averaging, self.dual - self.dual.mean(axis=0)]))
        return FeatureMap(combined[:, 1:], self.intercept - combined[:, 0] @ combined[:, 1:])
