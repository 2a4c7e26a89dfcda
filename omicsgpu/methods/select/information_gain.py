"""Information gain in bits, after Fayyad and Irani's minimum-description-length cuts."""

from functools import partial

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import HELD_OUT
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.messages import checkpoint
from omicsgpu.methods.select.base import AlikeProblems
from omicsgpu.methods.select.scoring import Statistic, Streamed
from omicsgpu.study.folds import Folds

_PIECE_VALUES = 1 << 17


def information_gain(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each feature's gain, from features × samples. A feature that earns no cut scores 0.

    All features are cut at once: each round tries the best cut of every interval that the last one made.

    >>> information_gain(np.array([[1.0, 2, 3, 7, 8, 9], [1, 3, 5, 2, 4, 6]]), np.array([0, 0, 0, 1, 1, 1]))
    array([1., 0.])
    """
    n_features, n_samples = values.shape
    order = np.argsort(values, axis=1)
    places = np.arange(n_samples + 1)
    open_cut = np.pad(np.diff(np.take_along_axis(values, order, axis=1), axis=1) > 0, ((0, 0), (1, 1)))
    below = np.zeros((labels.max() + 1, n_features, n_samples + 1), np.intp)
    np.cumsum(labels[order] == np.arange(len(below))[:, None, None], axis=2, out=below[:, :, 1:])
    n_log_n = places * np.log2(np.maximum(places, 1))

    def bits(counts: np.ndarray) -> np.ndarray:
        """The size times the entropy of sets with these counts, classes first."""
        return n_log_n.take(counts.sum(axis=0), mode="clip") - n_log_n.take(counts, mode="clip").sum(axis=0)

    def model_bits(counts: np.ndarray) -> np.ndarray:
        return np.count_nonzero(counts, axis=0) * bits(counts) / np.maximum(counts.sum(axis=0), 1)

    gains = np.zeros(n_features)
    # The intervals that may still be cut: each one's feature, and its ends in that feature's sorted values.
    rows = np.arange(n_features)
    start = np.zeros(n_features, int)
    stop = np.full(n_features, n_samples)
    while len(rows):
        left = below[:, rows] - below[:, rows, start, None]
        whole = below[:, rows, stop] - below[:, rows, start]
        inside = open_cut[rows] & (places > start[:, None]) & (places < stop[:, None])
        costs = np.where(inside, bits(left) + bits(whole[:, :, None] - left), np.inf)
        best = np.arange(len(rows)), costs.round(9).argmin(axis=1)
        first = left[:, *best]
        saved = bits(whole) - costs[best]
        price = np.log2(np.maximum(stop - start - 1, 1) * (3.0 ** np.count_nonzero(whole, axis=0) - 2))
        cut = saved > price - model_bits(whole) + model_bits(first) + model_bits(whole - first) + 1e-9
        np.add.at(gains, rows[cut], saved[cut])
        rows = np.tile(rows[cut], 2)
        middle = best[1][cut]
        start = np.r_[start[cut], middle]
        stop = np.r_[middle, stop[cut]]
    return gains / n_samples


def _gains(values: Array, labels: np.ndarray) -> Array:
    """Problems × features. The cuts are found on the host."""
    on_host = to_host(values)
    gains = np.empty((len(labels), len(values)))
    for piece in spans(values.shape, _PIECE_VALUES):
        for problem, own_labels in enumerate(labels):
            checkpoint()
            training = np.flatnonzero(own_labels != HELD_OUT)
            own_values = on_host[piece].take(training, axis=1)
            gains[problem, piece] = information_gain(own_values, own_labels[training])
    return device_of(values).put(gains)


class InformationGain(Streamed):
    def statistic(self, folds: Folds) -> Statistic:
        return partial(AlikeProblems.of(folds, lambda run: folds.labels[run]).map, _gains, axis=0)
