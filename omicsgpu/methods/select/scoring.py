"""Selectors that give each candidate feature a score in each training fold, and keep the best."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.memory import allowance
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Training
from omicsgpu.methods.classify.panel import Selector
from omicsgpu.methods.select.gra import first_in_turn, lane_classes
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries, unpack

Folds = Sequence[tuple[np.ndarray, np.ndarray]]
"""The positions and labels of some training folds."""
Statistic = Callable[[Array, Folds], np.ndarray]
"""From features × all samples, which it may overwrite, to folds × lists × features on the host."""

_SCORE_BYTES = 1 << 27
"""What the scores of the folds that share a pass may take, at 16 bytes each while their pieces are joined."""
_DECIMALS = 10
"""Scores are compared to this many decimals, so that equal features tie on every device."""
_ROUNDING = 1e-13
"""A variance below this share of the mean square is rounding error."""


@dataclass(frozen=True)
class Scoring(ABC):
    """A selector. With several lists, one per class, it takes from each in turn. Ties break on feature ID."""

    filter: str = "expressed"

    @abstractmethod
    def scores(self, trainings: Sequence[Training], features: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Lists × features for each fold, given its candidates."""

    def size(self, top: int, n_candidates: int) -> int:
        return top

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [*eligibility_summaries(trainings)]

    def select(self, trainings: Sequence[Training], top: int) -> list[np.ndarray]:
        source, allowed = trainings[0].study.source, candidates(trainings, self.filter)
        id_order = source.id_order(np.arange(source.n_features))

        def in_id_order(fold: int) -> np.ndarray:
            features = allowed.of_fold(fold, source.n_features)
            if allowed.varying is not None and (varies := unpack(allowed.varying, fold)[features]).any():
                features = features[varies]
            return features[np.argsort(id_order[features])]

        panels = []
        for fold, lists in enumerate(self.scores(trainings, map(in_id_order, range(len(trainings))))):
            features, size = in_id_order(fold), self.size(top, lists.shape[1])
            best = np.argsort(-lists.round(_DECIMALS), axis=1, kind="stable")[:, :size]
            panels.append(features[first_in_turn(list(best), size)])
        return panels


@dataclass(frozen=True, eq=False)
class _StatisticSummary:
    """`runs` are consecutive folds that share a normalisation, with its shift."""

    statistic: Statistic
    runs: Sequence[tuple[np.ndarray | None, Folds]]

    def of(self, chunk: Chunk) -> list[np.ndarray]:
        return [np.vstack([self.statistic(chunk.expression(shift), folds) for shift, folds in self.runs])]

    def merge(self, total: list[np.ndarray], part: list[np.ndarray]) -> list[np.ndarray]:
        return total + part


class Streamed(Scoring):
    """Scores each feature on its own, so that many folds share one pass over the matrix."""

    @staticmethod
    @abstractmethod
    def statistic(values: Array, folds: Folds) -> np.ndarray:
        """The selector's `Statistic`."""

    def scores(self, trainings: Sequence[Training], features: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        study, n_lists = trainings[0].study, len(lane_classes(trainings[0].n_classes))
        step = max(1, allowance(_SCORE_BYTES) // (16 * n_lists * study.source.n_features))
        for first in range(0, len(trainings), step):
            batch = trainings[first : first + step]
            sharing = [list(run) for _, run in groupby(batch, key=lambda training: id(training.shift))]
            runs = [(run[0].shift, [(fold.positions, fold.labels) for fold in run]) for run in sharing]
            wanted, read = [next(features) for _ in batch], np.zeros(study.source.n_features, bool)
            for own in wanted:
                read[own] = True
            rows = np.flatnonzero(read)
            parts = study.scan(_StatisticSummary(self.statistic, runs), rows, "Scoring features")
            for lists, own in zip(np.concatenate(parts, axis=2), wanted, strict=True):
                yield lists[:, np.searchsorted(rows, own)]


def _means(values: Array, sets: Sequence[np.ndarray]) -> np.ndarray:
    """Sets of samples × features."""
    weights = np.zeros((len(sets), values.shape[1]))
    for row, members in zip(weights, sets, strict=True):
        row[members] = 1 / len(members)
    return to_host(device_of(values).put(weights) @ values.T)


class NFS(Streamed):
    """Naive feature selection: the tenth of the candidates that have the highest mean, or `top` if that is more."""

    def size(self, top: int, n_candidates: int) -> int:
        return max(top, n_candidates // 10)

    @staticmethod
    def statistic(values: Array, folds: Folds) -> np.ndarray:
        return _means(values, [positions for positions, _ in folds])[:, None]


class SNR(Streamed):
    """The signal-to-noise ratio, |m1 − m0| / (s1 + s0), of each class against the rest."""

    @staticmethod
    def statistic(values: Array, folds: Folds) -> np.ndarray:
        sides = [
            positions[(labels == label) == inside]
            for inside in (True, False)
            for positions, labels in folds
            for label in lane_classes(labels.max() + 1)
        ]
        values -= values.mean(axis=1, keepdims=True)
        means, squares = _means(values, sides), _means(values * values, sides)
        variances, sizes = squares - means**2, np.array([[len(side)] for side in sides])
        variances *= (variances > _ROUNDING * squares) * sizes / np.maximum(sizes - 1, 1)
        signal = np.abs(np.subtract(*np.split(means, 2)))
        noise = np.add(*np.split(np.sqrt(variances), 2))
        # With no spread in either class, a feature is constant or separates them perfectly.
        limits = np.where(signal**2 > _ROUNDING * np.add(*np.split(squares, 2)), np.inf, 0.0)
        return np.divide(signal, noise, out=limits, where=noise > 0).reshape(len(folds), -1, len(values))


@dataclass(frozen=True, eq=False)
class Shared:
    """A selector that remembers each fold's panel while the fold lives, for the next classifier."""

    selector: Selector
    _panels: "dict[int, WeakKeyDictionary[Training, np.ndarray]]" = field(default_factory=dict)

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return self.selector.summaries(trainings)

    def select(self, trainings: Sequence[Training], top: int) -> list[np.ndarray]:
        panels = self._panels.setdefault(top, WeakKeyDictionary())
        if not all(training in panels for training in trainings):
            panels.update(zip(trainings, self.selector.select(trainings, top), strict=True))
        return [panels[training] for training in trainings]
