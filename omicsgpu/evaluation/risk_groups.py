"""The patients that a method put at low and at high risk while they were held out."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.data.outcome import Survival
from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.heads import SurvivalHead


class Curve(NamedTuple):
    """Kaplan and Meier's estimate from time 0 and from each later time on, with its log-log 95% band."""

    times: np.ndarray
    chances: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _censored(outcome: Survival) -> Any:
    from scipy.stats import CensoredData

    return CensoredData.right_censored(outcome.time, ~outcome.event)


def curve_of(outcome: Survival) -> Curve:
    from scipy.stats import ecdf

    estimate = ecdf(_censored(outcome)).sf
    with warnings.catch_warnings():
        # Where the estimate is 0 or 1 there is no band.
        warnings.filterwarnings("ignore", "The confidence interval is undefined")
        band = estimate.confidence_interval(method="log-log")
    chances, low, high = (np.r_[1.0, each.probabilities] for each in (estimate, band.low, band.high))
    return Curve(np.r_[0.0, estimate.quantiles], chances, low, high)


@dataclass(frozen=True, eq=False)
class RiskGroups:
    """The outcomes of each group. `widening` is that of `Scoring`."""

    low: Survival
    high: Survival
    widening: float

    @classmethod
    def of(cls, validation: Validation, method: str) -> "RiskGroups":
        """A patient counts once, by the first sample, in the group that most repeats gave it, or else the first."""
        outcome = validation.outcome
        assert isinstance(outcome, Survival)
        votes = np.zeros(len(validation.groups))
        is_new = np.ones(len(votes), bool)
        for split, prediction in zip(validation.splits, validation.predictions[method], strict=True):
            assert isinstance(prediction.head, SurvivalHead)
            sides = np.where(prediction.head.is_high(prediction.scores[:, 0]), 1, -1)
            votes[split.test] += sides * np.where(is_new[split.test], 1.5, 1)
            is_new[split.test] = False
        tested = validation.scoring.tested
        firsts = tested[np.unique(validation.groups[tested], return_index=True)[1]]
        is_high = votes[firsts] > 0
        return cls(outcome.take(firsts[~is_high]), outcome.take(firsts[is_high]), validation.scoring.widening)

    @property
    def log_rank_p(self) -> float:
        """Two-sided. NaN unless some event came while both groups were followed."""
        from scipy.special import ndtr
        from scipy.stats import logrank

        if not (len(self.low.time) and len(self.high.time)):
            return math.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            statistic = logrank(_censored(self.low), _censored(self.high)).statistic
        return float(2 * ndtr(-abs(statistic) / self.widening)) if np.isfinite(statistic) else math.nan
