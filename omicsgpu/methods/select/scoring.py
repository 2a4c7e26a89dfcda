"""Selectors that give each candidate feature a score in each problem, and keep the best."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.select.base import (
    NO_FEATURE,
    AlikeProblems,
    contrast_classes,
    contrast_membership,
    pieces,
)
from omicsgpu.methods.select.leaders import EXCLUDED, LeadersSummary, Race, in_turn
from omicsgpu.methods.select.low_counts import (
    Candidates,
    Mask,
    candidates,
    eligibility_summaries,
    filled_where_empty,
)
from omicsgpu.primitives.contrasts import CLASS, REST
from omicsgpu.primitives.moments import Subsets, moments
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform

Statistic = Callable[[Chunk], Array]
"""A chunk's scores, as lists × features, with each problem's lists together."""

DECIMALS = 10
"""Scores are compared to this many decimals, so that equal features tie on every device."""
_ROUNDING = 1e-13
"""A variance below this share of the mean square is rounding error."""


@dataclass(frozen=True)
class ScoringSelector(ABC):
    """A selector that leaves out a problem's constant features, unless it has no others."""

    filter: str = "expressed"

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return eligibility_summaries(folds)

    @abstractmethod
    def select(self, folds: Folds, top: int) -> np.ndarray: ...

    def _candidates(self, folds: Folds) -> Candidates:
        allowed = candidates(folds, self.filter)
        varying = allowed.only_varying().ranked
        if varying is None:
            return allowed
        return Candidates(filled_where_empty(varying, len(folds), allowed.ranked)[0])


def _allowed_scores(
    statistic: Statistic, allowed: Mask | None, n_lists: int, chunk: Chunk
) -> Iterator[tuple[slice, Array]]:
    for piece in pieces(chunk, 4 * n_lists):
        scores = statistic(piece)
        device = device_of(scores)
        scores = device.xp.rint(scores * 10**DECIMALS)
        if allowed is not None:
            scores = device.xp.where(allowed.unpacked(piece.span, device), scores, EXCLUDED)
        yield piece.span, scores


class Streamed(ScoringSelector):
    """Scores each feature on its own, so that all problems share one pass over the matrix.

    With several lists for a problem, it takes from each in turn. Ties break on feature ID.
    """

    @abstractmethod
    def statistic(self, folds: Folds) -> Statistic: ...

    def n_lists(self, n_classes: int) -> int:
        return 1

    def sizes(self, top: int, n_candidates: np.ndarray) -> np.ndarray:
        return np.minimum(top, n_candidates)

    def select(self, folds: Folds, top: int) -> np.ndarray:
        source = folds.study.source
        allowed = self._candidates(folds)
        features = allowed.of_any(source.n_features)
        n_lists = self.n_lists(folds.n_classes)
        problem_of = np.arange(len(folds)).repeat(n_lists)
        mask = None if allowed.ranked is None else Mask.of(allowed.ranked, problem_of).among(features)
        n_candidates = np.full(len(folds), len(features)) if mask is None else mask.counts()[::n_lists]
        sizes = self.sizes(top, n_candidates)

        race = Race(len(problem_of), int(sizes.max()))
        scores = partial(_allowed_scores, self.statistic(folds), mask, race.n_lists)
        leaders = folds.study.scan(LeadersSummary(race, scores), features, "Scoring features")
        panels = in_turn(race.top_lists(leaders, features, source).reshape(len(folds), n_lists, -1))
        return np.where(np.arange(panels.shape[1]) < sizes[:, None], panels, NO_FEATURE)


def _means(transform: Transform, shares: Array, chunk: Chunk) -> Array:
    return transform.sums(chunk.logs(), device_of(chunk.raw).put(shares)[:, None])[:, 0]


class NFS(Streamed):
    """Naive feature selection: the tenth of the candidates that have the highest mean, or `top` if that is more."""

    def sizes(self, top: int, n_candidates: np.ndarray) -> np.ndarray:
        return np.maximum(super().sizes(top, n_candidates), n_candidates // 10)

    def statistic(self, folds: Folds) -> Statistic:
        shares = folds.train / folds.train.sum(axis=1, keepdims=True)
        return partial(_means, folds.transform, folds.device.put(shares))


def _sides(folds: Folds, run: slice) -> Subsets:
    """The class and then the rest, of each contrast."""
    labels = folds.labels[run]
    membership = contrast_membership(labels, folds.n_classes)
    members = (membership[:, None] == np.array([[CLASS], [REST]])).reshape(-1, folds.n_samples)
    return Subsets(members, np.arange(len(labels)).repeat(len(members) // len(labels)))


def _signal_to_noise(values: Array, sides: Subsets) -> Array:
    device = device_of(values)
    xp = device.xp
    means, squares = moments(values, sides).reshape(2, -1, 2, len(values))
    sizes = sides.sizes.reshape(-1, 2, 1)
    variances = squares - means**2
    variances *= (variances > _ROUNDING * squares) * device.put(sizes / np.maximum(sizes - 1, 1))
    signal = abs(means[:, 0] - means[:, 1])
    noise = xp.sqrt(variances).sum(axis=1)
    # With no spread in either class, a feature is constant or separates them perfectly.
    limits = xp.where(signal**2 > _ROUNDING * squares.sum(axis=1), np.inf, 0.0)
    return xp.where(noise > 0, signal / xp.where(noise > 0, noise, 1.0), limits)


class SNR(Streamed):
    """The signal-to-noise ratio, |m1 − m0| / (s1 + s0), of each class against the rest."""

    def n_lists(self, n_classes: int) -> int:
        return len(contrast_classes(n_classes))

    def statistic(self, folds: Folds) -> Statistic:
        return partial(AlikeProblems.of(folds, partial(_sides, folds)).map, _signal_to_noise, axis=0)
