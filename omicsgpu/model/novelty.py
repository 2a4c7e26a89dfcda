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


def _class_shares(labels: np.ndarray) -> np.ndarray:
    member = labels[:, None] == np.arange(labels.max() + 1)
    return member / member.sum(axis=0)


def class_means(samples: Samples, labels: np.ndarray) -> np.ndarray:
    """Features × classes."""
    return samples.combine(_class_shares(labels))


def _squares(means: Array, labels: np.ndarray, values: Array) -> Array:
    """Of each value's difference from its class's mean, in place."""
    values -= means.take(device_of(values).put(labels), axis=1)
    values *= values
    return values


def _means_and_sums(labels: np.ndarray, span: slice, values: Array) -> tuple[np.ndarray, np.ndarray]:
    """The class means, and the sums of the squares about them."""
    means = values @ device_of(values).put(_class_shares(labels))
    return to_host(means), to_host(_squares(means, labels, values).sum(axis=1))


def _left_out(means: np.ndarray, labels: np.ndarray, floor: float, span: slice, values: Array) -> np.ndarray:
    device = device_of(values)
    squares = _squares(device.put(means[span]), labels, values)
    sizes = np.bincount(labels)
    stretch = (sizes / (sizes - 1))[labels]
    freedom = len(labels) - len(sizes) - 1
    variances = squares * device.put(-stretch / freedom)
    variances += squares.sum(axis=1, keepdims=True) / freedom + floor
    squares /= variances
    squares *= squares
    return stretch**4 * to_host(squares.sum(axis=0))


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
        parts = samples.chunks(partial(_means_and_sums, labels), "Measuring spread")
        means, sums = map(np.concatenate, zip(*parts, strict=True))
        variances = sums / (len(labels) - means.shape[1])
        floor = _FLOOR * variances.mean() or 1e-12
        own = samples.chunks(partial(_left_out, means, labels, floor), "Measuring spread")
        logs = np.log(np.maximum(sum(own) / len(means), 1e-12))
        limit = max(np.quantile(logs, _QUANTILE), np.median(logs) + np.log(_LEAST_MARGIN))
        return cls(means, variances + floor, float(np.exp(limit)))

    def distances(self, samples: Samples) -> np.ndarray:
        """As multiples of the limit."""
        parts = samples.chunks(partial(_distances, self), "Measuring distance")
        return np.sum(list(parts), axis=0).min(axis=0) / len(self.means) / self.limit
