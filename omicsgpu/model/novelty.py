"""How far a sample lies from the training data.

A sample's distance is the mean over features of z⁴, where z is its standardised difference from the nearest
class's mean. Another tissue differs greatly in a few features, and a tumour a little in many; the fourth power
tells the two apart. The limit comes from the training samples' own distances, each measured with itself left out.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.classify.affine import combine

_FLOOR = 0.1
"""This share of the mean variance is added to each feature's, so that nearly constant features do not rule."""
_QUANTILE = 0.98
_LEAST_MARGIN = 1.5
"""The limit is that quantile of the training distances, and at least this many times their median."""


def _squares(means: np.ndarray, labels: np.ndarray, shift: np.ndarray | None, chunk: Chunk) -> Array:
    put = device_of(chunk.raw).put
    return (chunk.expression(shift) - put(means[chunk.span]).take(put(labels), axis=1)) ** 2


def _within_sums(means: np.ndarray, labels: np.ndarray, shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    return to_host(_squares(means, labels, shift, chunk).sum(axis=1))


def _left_out(
    means: np.ndarray, labels: np.ndarray, shift: np.ndarray | None, floor: float, chunk: Chunk
) -> np.ndarray:
    squares, sizes = _squares(means, labels, shift, chunk), np.bincount(labels)
    stretch = device_of(squares).put((sizes / (sizes - 1))[labels])
    variances = (squares.sum(axis=1, keepdims=True) - stretch * squares) / (len(labels) - len(sizes) - 1)
    return to_host(stretch**4 * ((squares / (variances + floor)) ** 2).sum(axis=0))


def _distances(novelty: "Novelty", shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    put, values = device_of(chunk.raw).put, chunk.expression(shift)
    variances = put(novelty.variances[chunk.span, None])
    squares = ((values - put(mean[:, None])) ** 2 / variances for mean in novelty.means[chunk.span].T)
    return np.array([to_host((square * square).sum(axis=0)) for square in squares])


@dataclass(frozen=True, eq=False)
class Novelty:
    """`means` is features × classes; `variances` are pooled within classes."""

    means: np.ndarray
    variances: np.ndarray
    limit: float

    @classmethod
    def fit(cls, whole: Training) -> "Novelty":
        """From a training fold that holds all of its study's samples, with two or more in each class."""
        engine, source, labels = whole.study.engine, whole.study.source, whole.labels
        member = labels[:, None] == np.arange(whole.n_classes)
        means = combine(whole, member / member.sum(axis=0))
        sums = engine.chunks(source, partial(_within_sums, means, labels, whole.shift), "Measuring spread")
        variances = np.concatenate(list(sums)) / (len(labels) - whole.n_classes)
        floor = _FLOOR * variances.mean() or 1e-12
        own = engine.chunks(source, partial(_left_out, means, labels, whole.shift, floor), "Measuring spread")
        logs = np.log(np.maximum(sum(own) / source.n_features, 1e-12))
        limit = max(np.quantile(logs, _QUANTILE), np.median(logs) + np.log(_LEAST_MARGIN))
        return cls(means, variances + floor, float(np.exp(limit)))

    def is_far(self, samples: Samples) -> np.ndarray:
        study = samples.study
        parts = study.engine.chunks(
            study.source, partial(_distances, self, samples.shift), "Measuring distance"
        )
        return np.sum(list(parts), axis=0).min(axis=0)[samples.positions] / len(self.means) > self.limit
