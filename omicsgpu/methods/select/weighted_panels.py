"""Panels of features, weighted by the rank of their moderated t, for many training sets in one pass.

Unlike a GRA grade, a t statistic needs no sort and no other feature, so it is cheap enough to be
worked out anew in every inner fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk, expression
from omicsgpu.methods.base import Training
from omicsgpu.methods.select.gra import lane_classes
from omicsgpu.methods.select.low_counts import unpack

_LISTED = 2000
"""A list's length, times the number of classes."""
_SHORTEST_LIST = 100
_RANK_OFFSET = 4
_POSITION_BITS = 32
_PIECE_VALUES = {"cpu": 1 << 19, "cuda": 1 << 23}


@dataclass(frozen=True, eq=False)
class WeightedPanel:
    """Rising positions of features, with weights above 0, and what was added to each one's variance."""

    features: np.ndarray
    weights: np.ndarray
    floor: float


@dataclass(frozen=True, eq=False)
class _Leaders:
    """Sets × lists × the best keys. A key is a statistic's float32 bits, above its feature's position.

    Attributes:
        averages: sets × classes × samples, the weights of each class mean.
        shifts: sets × samples.
        allowed: packed bits, features × folds, or None for all; `folds` is each set's column.
    """

    averages: np.ndarray
    shifts: np.ndarray
    floors: np.ndarray
    allowed: np.ndarray | None
    folds: np.ndarray
    length: int

    def _statistics(self, values: Array) -> np.ndarray:
        """Sets × lists × features: a class mean's distance from the mean of them all, in pooled SDs."""
        put, xp = device_of(values).put, device_of(values).xp
        pooled, (n_sets, n_classes, n_samples) = self.averages.mean(axis=1), self.averages.shape
        values -= values.mean(axis=1, keepdims=True)
        means = (put(self.averages.reshape(-1, n_samples)) @ values.T).reshape(n_sets, n_classes, -1)
        squares = put(pooled) @ (values * values).T
        if self.shifts.any():
            means -= put(self.averages @ self.shifts[:, :, None])
            squares -= put(2 * pooled * self.shifts) @ values.T
            squares += put((pooled * self.shifts**2).sum(axis=1, keepdims=True))
        variances = xp.maximum(squares - (means * means).mean(axis=1), 0) + put(self.floors[:, None])
        distances = abs(means[:, lane_classes(n_classes)[0] :] - means.mean(axis=1, keepdims=True))
        # The 1 hides the rounding error in a statistic of 0, so that such features tie.
        return to_host((1 + distances / xp.sqrt(variances)[:, None]).astype(np.float32))

    def _keys(self, chunk: Chunk, piece: slice) -> np.ndarray:
        positions = np.arange(piece.start, piece.stop) + chunk.span.start
        statistics = self._statistics(expression(chunk.raw[piece], chunk.scale))
        keys = statistics.view(np.int32).astype(np.int64) << _POSITION_BITS | positions
        if self.allowed is not None:
            keys *= unpack(self.allowed[positions], self.folds).T[:, None]
        return keys

    def of(self, chunk: Chunk) -> np.ndarray:
        shape = len(chunk.raw), len(self.averages) * self.averages.shape[1]
        pieces = spans(shape, _PIECE_VALUES[device_of(chunk.raw).name])
        nothing = np.zeros((len(self.averages), len(lane_classes(self.averages.shape[1])), self.length), int)
        return reduce(self.merge, (self._keys(chunk, piece) for piece in pieces), nothing)

    def merge(self, total: np.ndarray, part: np.ndarray) -> np.ndarray:
        return np.partition(np.concatenate([total, part], axis=2), -self.length)[..., -self.length :]


def rank_weights(rising: np.ndarray) -> np.ndarray:
    """About 1 / rank, down to 0 at the end of the list. Ties share their worst rank.

    This is the sum of the panels of every size, each scaled by about 1 / size², so the first ten features
    count about as much as the next hundred, or the next thousand.

    >>> rank_weights(np.array([1, 1, 5, 7])).round(3).tolist()
    [0.0, 0.0, 0.042, 0.075]
    """
    ranks = len(rising) - np.searchsorted(rising, rising, "left")
    return 1 / (ranks + _RANK_OFFSET) - 1 / (len(rising) + _RANK_OFFSET)


def weighted_panels(
    folds: Sequence[Sequence[Training]], floors: Sequence[float], allowed: np.ndarray | None
) -> list[list[WeightedPanel]]:
    """The panel of each training set of each fold. With more than two classes it sums a list per class.

    Args:
        floors: what each fold adds to a variance, so that a nearly constant feature cannot lead.
        allowed: packed bits, features × folds; None allows all.
    """
    sets = [training for fold in folds for training in fold]
    fold_of = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
    study, n_classes = sets[0].study, sets[0].n_classes
    averages = np.zeros((len(sets), n_classes, study.source.n_samples))
    shifts = np.zeros((len(sets), study.source.n_samples))
    for rows, shift, training in zip(averages, shifts, sets, strict=True):
        rows[training.labels, training.positions] = 1 / np.bincount(training.labels)[training.labels]
        if training.shift is not None:
            shift[:] = training.shift - training.shift[training.positions].mean()
    features = np.arange(study.source.n_features) if allowed is None else np.flatnonzero(allowed.any(axis=1))
    if not len(features):
        features = np.arange(1)
    bits, length = None if allowed is None else allowed[features], max(_SHORTEST_LIST, _LISTED // n_classes)
    leaders = _Leaders(averages, shifts, np.array(floors)[fold_of], bits, fold_of, length)
    panels: list[list[WeightedPanel]] = [[] for _ in folds]
    for fold, keys in zip(
        fold_of.tolist(), np.sort(study.scan(leaders, features, "Screening features")), strict=True
    ):
        weights = np.array([rank_weights(listed) for listed in keys >> _POSITION_BITS])
        places, place_of = np.unique(keys[weights > 0] % (1 << _POSITION_BITS), return_inverse=True)
        panels[fold].append(
            WeightedPanel(features[places], np.bincount(place_of, weights[weights > 0]), floors[fold])
        )
    return panels
