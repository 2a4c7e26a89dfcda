"""One score from those of several *parts*, which are the layers and the clinical columns.

Each part is fitted and calibrated alone, so that thousands of genes cannot drown three good columns. The parts'
cross-fitted scores then set a coefficient for each. It works on the host.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from omicsgpu.methods.base import Prediction, hedged, least_probabilities
from omicsgpu.methods.evidence import Evidence
from omicsgpu.methods.heads import Head, fit_head
from omicsgpu.methods.operating_point import Aim, Cut
from omicsgpu.primitives.likelihoods import combined, maximised
from omicsgpu.study.folds import Folds

_PENALTY = 2.0
"""A part whose own z statistic is z keeps z² / (z² + 2) of its score: little of noise, and nearly all of a signal."""
_LEAST_COEFFICIENT = 1e-3


class Stack(NamedTuple):
    """Problems × parts of `coefficients`, an offset for each problem, and problems × outputs × samples of `scores`."""

    coefficients: np.ndarray
    offsets: np.ndarray
    scores: np.ndarray


def stacked(folds: Folds, parts: list[np.ndarray]) -> Stack:
    """From each part's `cross_fitted` scores."""
    if len(parts) == 1:
        return Stack(np.ones((len(folds), 1)), np.zeros(len(folds)), parts[0])
    evidence = Evidence.of(folds)
    scores = np.stack(parts, axis=1)
    terms = (scores - evidence.centres[:, None, None, None]) / evidence.units[:, None, None, None]
    if folds.n_outputs > 1:
        terms -= terms.mean(axis=2, keepdims=True)
    terms *= folds.train[:, None, None, :]
    coefficients = maximised(evidence.likelihood, terms, _PENALTY, _LEAST_COEFFICIENT)
    coefficients *= evidence.slope(combined(coefficients, terms))[:, None]
    offsets = evidence.centres * (1 - coefficients.sum(axis=1))
    return Stack(coefficients, offsets, combined(coefficients, scores) + offsets[:, None, None])


@dataclass(frozen=True, eq=False)
class Reading:
    """How one problem's scores become a prediction.

    Attributes:
        head: for a value or survival.
        least, cut: for classes, the least probability, and the threshold of any operating point.
    """

    head: Head | None
    least: float = 0.0
    cut: Cut | None = None

    @classmethod
    def fit(cls, folds: Folds, scores: np.ndarray, aim: Aim | None) -> "Reading":
        """For a batch of one problem, from its outputs × samples of cross-fitted scores."""
        train = np.flatnonzero(folds.train[0])
        if folds.measured is not None:
            return cls(fit_head(folds.measured.take(train).row(0), scores[0, train]))
        reading = cls(None, least_probabilities(folds).item())
        if aim is None:
            return reading
        is_kept = folds.labels[0] == aim.kept
        threshold = aim.threshold(reading.prediction(scores.T[is_kept]).ranking[:, aim.kept])
        return replace(reading, cut=Cut(aim.kept, threshold))

    def prediction(self, scores: np.ndarray) -> Prediction:
        """From samples × outputs."""
        if self.head is not None:
            return Prediction(scores, head=self.head)
        prediction = hedged(scores, self.least)
        return prediction if self.cut is None else self.cut.apply(prediction)


@dataclass(frozen=True, eq=False)
class Joining:
    """What one training set learned of its parts.

    Attributes:
        parts: the names of some layers, and perhaps `clinical`.
        shares: each part's share of the spread that they give the score.
    """

    parts: tuple[str, ...]
    coefficients: np.ndarray
    shares: np.ndarray
    offset: float
    reading: Reading

    @classmethod
    def fit(cls, folds: Folds, scores: Mapping[str, np.ndarray], aim: Aim | None) -> "Joining":
        """For a batch of one problem that trains on all samples, from each part's `cross_fitted` scores."""
        stack = stacked(folds, list(scores.values()))
        spreads = stack.coefficients[0] * [own.std(axis=2).mean() for own in scores.values()] + 1e-300
        reading = Reading.fit(folds, stack.scores[0], aim)
        return cls(
            tuple(scores), stack.coefficients[0], spreads / spreads.sum(), stack.offsets.item(), reading
        )

    @property
    def by_part(self) -> dict[str, float]:
        return dict(zip(self.parts, self.coefficients.tolist(), strict=True))
