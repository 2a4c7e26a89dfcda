"""How far a sample lies from the training data.

A sample's distance is the mean over features of z⁴, where z is its standardised difference from the nearest
class's mean. Another tissue differs greatly in a few features, and a tumour a little in many; the fourth power
tells the two apart. The limit comes from the training samples' own distances, each measured with itself left out.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.study.study import Samples

_FLOOR = 0.1
"""This share of the mean variance is added to each feature's, so that nearly constant features do not rule."""
_QUANTILE = 0.98
_LEAST_MARGIN = 1.5
"""The limit is that quantile of the training distances, and at least this many times their median."""


def class_means(samples: Samples, labels: np.ndarray) -> np.ndarray:
    """Features × classes."""
    member = labels[:, None] == np.arange(labels.max() + 1)
    return samples.combine(member / member.sum(axis=0))


def _squares(means: np.ndarray, labels: np.ndarray, span: slice, values: Array) -> Array:
    put = device_of(values).put
    return (values - put(means[span]).take(put(labels), axis=1)) ** 2


def _within_sums(means: np.ndarray, labels: np.ndarray, span: slice, values: Array) -> np.ndarray:
    return to_host(_squares(means, labels, span, values).sum(axis=1))


def _left_out(means: np.ndarray, labels: np.ndarray, floor: float, span: slice, values: Array) -> np.ndarray:
    squares = _squares(means, labels, span, values)
    sizes = np.bincount(labels)
    stretch = device_of(squares).put((sizes / (sizes - 1))[labels])
    variances = (squares.sum(axis=1, keepdims=True) - stretch * squares) / (len(labels) - len(sizes) - 1)
    return to_host(stretch**4 * ((squares / (variances + floor)) ** 2).sum(axis=0))


def _distances(novelty: "Novelty", span: slice, values: Array) -> np.ndarray:
    put = device_of(values).put
    variances = put(novelty.variances[span, None])
    squares = ((values - put(mean[:, None])) ** 2 / variances for mean in novelty.means[span].T)
    return np.array([to_host((square * square).sum(axis=0)) for square in squares])


@dataclass(frozen=True, eq=False)
class Novelty:
    """`means` is features × strata: the classes, or two halves of the outcome. `variances` are pooled within those."""

    means: np.ndarray
    variances: np.ndarray
    limit: float

    @classmethod
    def fit(cls, samples: Samples, labels: np.ndarray) -> "Novelty":
        """From the training samples, with two or more in each class."""
        means = class_means(samples, labels)
        sums = samples.chunks(partial(_within_sums, means, labels), "Measuring spread")
        variances = np.concatenate(list(sums)) / (len(labels) - means.shape[1])
        floor = _FLOOR * variances.mean() or 1e-12
        own = samples.chunks(partial(_left_out, means, labels, floor), "Measuring spread")
        logs = np.log(np.maximum(sum(own) / len(means), 1e-12))
        limit = max(np.quantile(logs, _QUANTILE), np.median(logs) + np.log(_LEAST_MARGIN))
        return cls(means, variances + floor, float(np.exp(limit)))

    def distances(self, samples: Samples) -> np.ndarray:
        """As multiples of the limit."""
        parts = samples.chunks(partial(_distances, self), "Measuring distance")
        return np.sum(list(parts), axis=0).min(axis=0) / len(self.means) / self.limit
