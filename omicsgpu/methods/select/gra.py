"""Ranking features by their grey relational grade, for many problems at once.

A contrast is one class against the rest in one problem; with two classes a problem has one. A grade needs
each criterion's extremes over all features. Where the scores fit in memory they are kept until those are
known. Otherwise the pass keeps only each feature's best criteria in any contrast. These bound its grade,
and only features whose bound can reach a top list are read again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.memory import allowance, budget
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError
from omicsgpu.methods.select.base import NO_FEATURE, contrast_classes
from omicsgpu.methods.select.gra_passes import AllScores, Extremes, OutlineSummary, Scored, Scorer
from omicsgpu.methods.select.leaders import EXCLUDED, Leaders, LeadersSummary, Race, in_turn
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.primitives.criteria import CRITERIA, gra_grade
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.batch_centring import BatchCentring

_KEPT_BYTES = {"cpu": 1 << 26, "cuda": 1 << 32}
_FEWEST_KEPT = 64
"""With room for the scores of fewer contrasts, more passes would cost more than reading some features twice."""
_MOST_OUTLINED = 256
"""The more contrasts share a feature's ceilings, the less those rule out."""
_FIRST_LOOK = 500
_DECIMALS = 12
"""Grades are compared to this many decimals, so that equal features tie on every device."""
_ROUNDING = 1e-9
_BY_LOCATION = tuple(float(name not in ("entropy", "bhattacharyya")) for name in CRITERIA)
_BY_MEANS = tuple(float(name == "ttest") for name in CRITERIA)


@dataclass(frozen=True)
class GRA:
    """The selector: the weighted mean over five criteria of coefficient / (1 − rescaled criterion + coefficient)."""

    filter: str = "expressed"
    weights: tuple[float, ...] = (1.0,) * len(CRITERIA)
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

    def _suited_to(self, folds: Folds) -> "GRA":
        """Without the criteria that would find something other than the classes.

        Centring levels the batches' means, but not their spreads, nor the ranks of their tied zeros. Usage is
        noisier where its gene is lower, so the criteria that reward unequal spreads would find levels.
        """
        if isinstance(folds.transform, BatchCentring):
            return replace(self, weights=_BY_MEANS)
        return replace(self, weights=_BY_LOCATION) if folds.study.holds_usage else self

    def grade(self, scores: Array, low: Array, high: Array) -> Array:
        """Features × contrasts, on the device of `scores`."""
        put = device_of(scores).put
        return gra_grade(scores, put(low), put(high), weights=self.weights, coefficient=self.coefficient)

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return eligibility_summaries(folds)

    def scores(self, whole: Folds) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """One problem's candidate features, their criteria (5 × features × contrasts), AUCs and grades."""
        allowed = candidates(whole, self.filter)
        features = allowed.of_fold(0, whole.study.source.n_features)
        summary = AllScores(Scorer.of(whole, slice(1), allowed, features), signed=True)
        parts = whole.study.scan(summary, features, "Scoring features")
        xp = device_of(parts[0].scores).xp
        scores = xp.concatenate([part.scores for part in parts], axis=1)
        del parts
        auc = 0.5 + scores[CRITERIA.index("roc")]
        xp.abs(scores, out=scores)
        grades = self._suited_to(whole).grade(scores, scores.min(axis=1), scores.max(axis=1))
        return features, to_host(scores), to_host(auc), to_host(grades)

    def select(self, folds: Folds, top: int) -> np.ndarray:
        allowed = candidates(folds, self.filter)
        features = allowed.of_any(folds.study.source.n_features)
        per_problem = len(contrast_classes(folds.n_classes))
        n_kept = _room_for_scores(folds) // (8 * len(CRITERIA) * len(features))
        keeps_scores = n_kept >= max(per_problem, min(len(folds) * per_problem, _FEWEST_KEPT))
        grader = self._suited_to(folds)
        find_leaders = grader._leaders_in_one_pass if keeps_scores else grader._leaders_within_bounds
        step = max(1, (n_kept if keeps_scores else _MOST_OUTLINED) // per_problem)

        panels = np.full((len(folds), min(top, len(features))), NO_FEATURE)
        for first in range(0, len(folds), step):
            problems = slice(first, first + step)
            scorer = Scorer.of(folds, problems, allowed, features)
            race = Race(scorer.n_contrasts, top)
            lists = race.top_lists(find_leaders(folds.study, scorer, race), features, folds.study.source)
            panels[problems, : lists.shape[1]] = in_turn(lists.reshape(-1, per_problem, lists.shape[1]))
        return panels[:, (panels != NO_FEATURE).any(axis=0)]

    def _graded(self, scored: Scored, extremes: Extremes) -> Array:
        """Contrasts × features."""
        xp = device_of(scored.scores).xp
        grades = xp.rint(self.grade(scored.scores, extremes.low, extremes.high) * 10**_DECIMALS)
        grades /= 10**_DECIMALS
        return (grades if scored.ranked is None else xp.where(scored.ranked, grades, EXCLUDED)).T

    def _chunk_grades(
        self, scorer: Scorer, extremes: Extremes, chunk: Chunk
    ) -> Iterator[tuple[slice, Array]]:
        return ((part.span, self._graded(part, extremes)) for part in scorer.scores(chunk))

    def _leaders_in_one_pass(self, study: Study, scorer: Scorer, race: Race) -> Leaders:
        parts = study.scan(AllScores(scorer), scorer.features, "Scoring features")
        extremes = reduce(Extremes.joined, (part.extremes() for part in parts))
        entrants = (race.entrants(part.span.start, self._graded(part, extremes)) for part in parts)
        return reduce(race.merge, entrants)

    def _leaders_within_bounds(self, study: Study, scorer: Scorer, race: Race) -> Leaders:
        outline = study.scan(OutlineSummary(scorer), scorer.features, "Scoring features")
        extremes = outline.extremes
        bounds = self._bounds(outline.ceilings, extremes)

        def leaders_among(rows: np.ndarray) -> Leaders:
            rows = np.sort(rows)
            summary = LeadersSummary(race, partial(self._chunk_grades, scorer.among(rows), extremes))
            found = study.scan(summary, scorer.features[rows], "Ranking").on(study.engine.device)
            return replace(found, rows=study.engine.device.put(rows)[found.rows])

        likely, rest = np.split(np.argsort(-bounds), [_FIRST_LOOK + 2 * race.length])
        leaders = race.pruned(leaders_among(likely))
        rest = rest[bounds[rest] >= float(race.bars.min()) - _ROUNDING]
        return leaders.joined(leaders_among(rest)) if len(rest) else leaders

    def _bounds(self, ceilings: list[Array], extremes: Extremes) -> np.ndarray:
        """The most that each feature grades in any contrast. A grade falls as either extreme rises."""
        joined = device_of(ceilings[0]).xp.concatenate(ceilings, axis=1)
        low = to_host(extremes.low).min(axis=1, keepdims=True)
        high = to_host(extremes.high).min(axis=1, keepdims=True)
        if (high <= low).any():
            return np.ones(joined.shape[1])
        return to_host(self.grade(joined[:, :, None], low, high))[:, 0]


def _room_for_scores(folds: Folds) -> int:
    """The bytes of scores that may be kept through a pass. From a cluster they would have to travel."""
    if folds.device.is_cuda and folds.study.engine.cluster is None:
        return min(_KEPT_BYTES["cuda"], budget().device // 4)
    return allowance(_KEPT_BYTES["cpu"])


def ranked_in_turn(grades: np.ndarray, id_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From grades (features × contrasts), every row best first, and the contrast that took it."""
    lists = np.array([np.lexsort((id_order, -column.round(_DECIMALS))) for column in grades.T])
    return in_turn(lists[None])[0], np.arange(len(grades)) % len(lists)
