"""The passes that score a matrix's features by the five criteria, in every contrast of a batch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.select.base import AlikeProblems, contrast_classes, contrast_membership, pieces
from omicsgpu.methods.select.low_counts import Candidates, Mask
from omicsgpu.primitives.contrasts import Contrasts
from omicsgpu.primitives.criteria import CRITERIA, criteria
from omicsgpu.study.folds import Folds


@dataclass(frozen=True, eq=False)
class Scored:
    """The criteria (5 × features × contrasts) of the features at `span`.

    `ranked` is features × contrasts, or None for all. A feature that is not ranked, or is constant, scores 0.
    """

    span: slice
    scores: Array
    ranked: Array | None

    def extremes(self) -> "Extremes":
        xp = device_of(self.scores).xp
        counted = self.scores if self.ranked is None else xp.where(self.ranked, self.scores, np.inf)
        return Extremes(counted.min(axis=1), self.scores.max(axis=1))


@dataclass(frozen=True, eq=False)
class Extremes:
    """Each criterion's least and most over the ranked features: 5 × contrasts."""

    low: Array
    high: Array

    def joined(self, other: "Extremes") -> "Extremes":
        xp = device_of(self.low).xp
        return Extremes(xp.minimum(self.low, other.low), xp.maximum(self.high, other.high))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores the chunks of `features`. The contrasts of one run share one sort of each feature."""

    runs: AlikeProblems[Contrasts]
    n_contrasts: int
    features: np.ndarray
    ranked: Mask | None
    varying: Mask | None

    @classmethod
    def of(cls, folds: Folds, problems: slice, allowed: Candidates, features: np.ndarray) -> "Scorer":
        batch = folds.take(problems)
        runs = AlikeProblems.of(
            batch, lambda run: Contrasts(contrast_membership(batch.labels[run], batch.n_classes))
        )
        problem_of = np.arange(len(folds))[problems].repeat(len(contrast_classes(folds.n_classes)))
        ranked, varying = (
            None if bits is None else Mask.of(bits, problem_of).among(features)
            for bits in (allowed.ranked, allowed.only_varying().ranked)
        )
        return cls(runs, len(problem_of), features, ranked, varying)

    def among(self, rows: np.ndarray) -> "Scorer":
        """The scorer of some of these features."""
        ranked, varying = (None if mask is None else mask.among(rows) for mask in (self.ranked, self.varying))
        return replace(self, features=self.features[rows], ranked=ranked, varying=varying)

    def scores(self, chunk: Chunk, *, signed: bool = False) -> Iterator[Scored]:
        device = device_of(chunk.raw)
        for piece in pieces(chunk, len(CRITERIA) * self.n_contrasts):
            scores = self.runs.map(partial(criteria, signed=signed), piece, axis=2)
            if self.varying is not None:
                scores *= self.varying.unpacked(piece.span, device).T
            ranked = None if self.ranked is None else self.ranked.unpacked(piece.span, device).T
            yield Scored(piece.span, scores, ranked)


@dataclass(frozen=True, eq=False)
class AllScores:
    """Keeps every score, where it was made."""

    scorer: Scorer
    signed: bool = False

    def of(self, chunk: Chunk) -> list[Scored]:
        return list(self.scorer.scores(chunk, signed=self.signed))

    def merge(self, total: list[Scored], part: list[Scored]) -> list[Scored]:
        return total + part


@dataclass(frozen=True, eq=False)
class Outline:
    """The extremes, and `ceilings`: pieces of 5 × features, each feature's most in any contrast."""

    extremes: Extremes
    ceilings: list[Array]


@dataclass(frozen=True, eq=False)
class OutlineSummary:
    scorer: Scorer

    def of(self, chunk: Chunk) -> Outline:
        parts = (Outline(part.extremes(), [part.scores.max(axis=2)]) for part in self.scorer.scores(chunk))
        return reduce(self.merge, parts)

    def merge(self, total: Outline, part: Outline) -> Outline:
        return Outline(total.extremes.joined(part.extremes), total.ceilings + part.ceilings)
