"""Ranking features by their grey relational grade, for many training folds at once.

A lane is one class against the rest in one fold; with two classes a fold has one lane. A grade needs
each criterion's extremes over all features, so the first pass finds those, and each feature's best
criteria in any lane. These bound its grade, and only features whose bound can reach a top list are read again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk, expression
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Training
from omicsgpu.methods.select.low_counts import Candidates, candidates, eligibility_summaries, unpack
from omicsgpu.primitives.criteria import CRITERIA, Contrasts, criteria, gra_grade

_MAX_LANES = 256
_PIECE_SCORES = {"cpu": 1 << 19, "cuda": 1 << 23}
_FIRST_LOOK = 500
_DECIMALS = 12
"""Grades are compared to this many decimals, so that equal features tie on every device."""


def lane_classes(n_classes: int) -> list[int]:
    return [1] if n_classes == 2 else list(range(n_classes))


def in_turn(lists: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Take from each list in turn its best feature not yet taken. Yields the list's number and the feature.

    >>> list(in_turn([np.array([7, 8]), np.array([7, 9, 8])]))
    [(0, 7), (1, 9), (0, 8)]
    """
    remaining, taken = {number: iter(features.tolist()) for number, features in enumerate(lists)}, set()
    while remaining:
        for number, features in list(remaining.items()):
            feature = next((feature for feature in features if feature not in taken), None)
            if feature is None:
                del remaining[number]
            else:
                taken.add(feature)
                yield number, feature


def first_in_turn(lists: Sequence[np.ndarray], top: int) -> np.ndarray:
    return np.array([feature for _, feature in islice(in_turn(lists), top)], int)


@dataclass(frozen=True, eq=False)
class Screen:
    """Scores the chunks of some features in the lanes of some folds.

    Attributes:
        sorts: lanes that share a normalisation, and so one sort per feature.
        folds: each lane's column in `candidates`.
        features: the positions in the whole matrix of the features that are streamed.
    """

    sorts: list[tuple[np.ndarray | None, Contrasts]]
    folds: np.ndarray
    candidates: Candidates
    features: np.ndarray

    @classmethod
    def for_folds(cls, trainings: Sequence[Training], first_fold: int, allowed: Candidates) -> "Screen":
        source, classes = trainings[0].study.source, np.array(lane_classes(trainings[0].n_classes))
        sorts = []
        for _, run in groupby(trainings, key=lambda training: id(training.shift)):
            sharing = list(run)
            membership = np.zeros((len(sharing), len(classes), source.n_samples), np.int8)
            for lanes, training in zip(membership, sharing, strict=True):
                lanes[:, training.positions] = 1 + (training.labels == classes[:, None])
            sorts.append((sharing[0].shift, Contrasts(membership.reshape(-1, source.n_samples))))
        features = np.arange(source.n_features)
        if allowed.ranked is not None:
            features = features[allowed.ranked.any(axis=1)]
        return cls(sorts, first_fold + np.arange(len(trainings)).repeat(len(classes)), allowed, features)

    def _mask(self, bits: np.ndarray | None, features: np.ndarray) -> np.ndarray | None:
        mask = None if bits is None else unpack(bits[features], self.folds)
        return None if mask is None or mask.all() else mask

    def scores(
        self, chunk: Chunk, *, signed: bool = False
    ) -> Iterator[tuple[np.ndarray, Array, np.ndarray | None]]:
        """In pieces: the features, their criteria (5 × features × lanes), and which count (None for all)."""
        device = device_of(chunk.raw)
        for piece in spans((len(chunk.raw), len(self.folds)), _PIECE_SCORES[device.name]):
            features = self.features[chunk.span][piece]
            parts = [
                criteria(expression(chunk.raw[piece], chunk.scale, shift), contrasts, signed=signed)
                for shift, contrasts in self.sorts
            ]
            scores = parts[0] if len(parts) == 1 else device.xp.concatenate(parts, axis=2)
            varying = self._mask(self.candidates.varying, features)
            if varying is not None:
                scores *= device.put(varying)
            yield features, scores, self._mask(self.candidates.ranked, features)


@dataclass(eq=False)
class Extremes:
    """`low` and `high` are 5 × lanes. `ceilings` are 5 × features, in pieces: the most in any lane."""

    low: np.ndarray
    high: np.ndarray
    ceilings: list[np.ndarray]


@dataclass(frozen=True)
class _ExtremesSummary:
    screen: Screen

    def of(self, chunk: Chunk) -> Extremes:
        xp, lows, highs, ceilings = device_of(chunk.raw).xp, [], [], []
        for _, scores, ranked in self.screen.scores(chunk):
            counted = None if ranked is None else xp.asarray(ranked)
            lows.append(
                to_host((scores if counted is None else xp.where(counted, scores, np.inf)).min(axis=1))
            )
            if counted is not None:
                scores *= counted
            highs.append(to_host(scores.max(axis=1)))
            ceilings.append(to_host(scores.max(axis=2)))
        return Extremes(np.min(lows, axis=0), np.max(highs, axis=0), ceilings)

    def merge(self, total: Extremes, part: Extremes) -> Extremes:
        total.ceilings += part.ceilings
        return Extremes(np.minimum(total.low, part.low), np.maximum(total.high, part.high), total.ceilings)


@dataclass(frozen=True, eq=False)
class _Leaders:
    """Each lane's best features so far, with any that tie for its last place: lanes, features and grades."""

    lanes: np.ndarray
    features: np.ndarray
    grades: np.ndarray

    def last_places(self, top: int, n_lanes: int) -> np.ndarray:
        """The grade that a feature needs in each lane."""
        order = np.lexsort((-self.grades, self.lanes))
        counts = np.bincount(self.lanes, minlength=n_lanes)
        needed = np.full(n_lanes, -np.inf)
        needed[counts >= top] = self.grades[order[(np.cumsum(counts) - counts + top - 1)[counts >= top]]]
        return needed


@dataclass(frozen=True, eq=False)
class _LeadersSummary:
    screen: Screen
    gra: "GRA"
    low: np.ndarray
    high: np.ndarray
    top: int

    def of(self, chunk: Chunk) -> _Leaders:
        found = _Leaders(np.empty(0, int), np.empty(0, int), np.empty(0))
        for features, scores, ranked in self.screen.scores(chunk):
            grades = self.gra.grade(scores, self.low, self.high).round(_DECIMALS)
            if ranked is not None:
                grades[~ranked] = -1
            place = max(0, len(grades) - self.top)
            rows, lanes = np.nonzero(grades >= np.maximum(np.partition(grades, place, axis=0)[place], 0))
            found = self.merge(found, _Leaders(lanes, features[rows], grades[rows, lanes]))
        return found

    def merge(self, total: _Leaders, part: _Leaders) -> _Leaders:
        both = _Leaders(
            *(np.concatenate(pair) for pair in zip(vars(total).values(), vars(part).values(), strict=True))
        )
        kept = both.grades >= both.last_places(self.top, len(self.screen.folds))[both.lanes]
        return _Leaders(both.lanes[kept], both.features[kept], both.grades[kept])


@dataclass(frozen=True)
class _AllScores:
    screen: Screen

    def of(self, chunk: Chunk) -> list[np.ndarray]:
        return [to_host(scores) for _, scores, _ in self.screen.scores(chunk, signed=True)]

    def merge(self, total: list[np.ndarray], part: list[np.ndarray]) -> list[np.ndarray]:
        return total + part


@dataclass(frozen=True)
class GRA:
    """The selector: the weighted mean over five criteria of coefficient / (1 − rescaled criterion + coefficient)."""

    filter: str = "expressed"
    weights: tuple[float, ...] = field(default=(1.0,) * len(CRITERIA))
    coefficient: float = 0.5

    def __post_init__(self) -> None:
        if len(self.weights) != len(CRITERIA) or min(self.weights) < 0 or not 0 < sum(self.weights) < np.inf:
            raise InputError(
                f"weights must be five numbers, none negative and not all 0: {', '.join(CRITERIA)}."
            )
        if not 0 < self.coefficient <= 1:
            raise InputError(f"coefficient must be above 0 and at most 1, not {self.coefficient!r}.")

    @classmethod
    def weighted(cls, weights: Sequence[float] | None, coefficient: float) -> "GRA":
        return (
            cls(coefficient=coefficient) if weights is None else cls("expressed", tuple(weights), coefficient)
        )

    def grade(self, scores: Array, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        put, weights = device_of(scores).put, tuple(weight / sum(self.weights) for weight in self.weights)
        return to_host(gra_grade(scores, put(low), put(high), weights=weights, coefficient=self.coefficient))

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [*eligibility_summaries(trainings)]

    def select(self, trainings: Sequence[Training], top: int) -> list[np.ndarray]:
        """Each fold's best features, best first; fewer than `top` if it has no more."""
        allowed = candidates(trainings, self.filter)
        per_fold = len(lane_classes(trainings[0].n_classes))
        step = max(1, _MAX_LANES // per_fold)
        lists: list[np.ndarray] = []
        for first in range(0, len(trainings), step):
            lists += self._top_lists(
                trainings[0], Screen.for_folds(trainings[first : first + step], first, allowed), top
            )
        return [
            first_in_turn(lists[start : start + per_fold], top) for start in range(0, len(lists), per_fold)
        ]

    def _top_lists(self, training: Training, screen: Screen, top: int) -> list[np.ndarray]:
        study, n_lanes = training.study, len(screen.folds)
        extremes = study.scan(_ExtremesSummary(screen), screen.features, "Scoring features")
        # A grade falls as either extreme rises, so the lowest extremes of any lane give an upper bound.
        lowest = (extreme.min(axis=1, keepdims=True) for extreme in (extremes.low, extremes.high))
        ceilings = np.concatenate(extremes.ceilings, axis=1)[:, :, None]
        flat = (extremes.high.min(axis=1) <= extremes.low.min(axis=1)).any()
        bounds = np.ones(len(screen.features)) if flat else self.grade(ceilings, *lowest)[:, 0]
        summary = _LeadersSummary(screen, self, extremes.low, extremes.high, top)

        def leaders_among(places: np.ndarray) -> _Leaders:
            features = screen.features[np.sort(places)]
            return study.scan(
                replace(summary, screen=replace(screen, features=features)), features, "Ranking"
            )

        likely, rest = np.split(np.argsort(-bounds), [_FIRST_LOOK + 2 * top])
        leaders = leaders_among(likely)
        rest = rest[bounds[rest] >= leaders.last_places(top, n_lanes).min() - 1e-9]
        if len(rest):
            leaders = summary.merge(leaders, leaders_among(rest))
        order = np.lexsort((study.source.id_order(leaders.features), -leaders.grades, leaders.lanes))
        return np.split(
            leaders.features[order], np.cumsum(np.bincount(leaders.lanes, minlength=n_lanes))[:-1]
        )

    def scores(self, training: Training) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """One fold's candidate features, their criteria (5 × features × lanes), AUCs and grades."""
        screen = Screen.for_folds([training], 0, candidates([training], self.filter))
        scores = np.concatenate(
            training.study.scan(_AllScores(screen), screen.features, "Scoring features"), axis=1
        )
        auc = 0.5 + scores[CRITERIA.index("roc")]
        np.abs(scores, out=scores)
        return screen.features, scores, auc, self.grade(scores, scores.min(axis=1), scores.max(axis=1))


def ranked_in_turn(grades: np.ndarray, id_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From grades (features × lanes), every row best first, and the lane that took it."""
    lists = [np.lexsort((id_order, -lane.round(_DECIMALS))) for lane in grades.T]
    if len(lists) == 1:
        return lists[0], np.zeros(len(grades), int)
    lanes, rows = np.array(list(in_turn(lists))).T
    return rows, lanes
