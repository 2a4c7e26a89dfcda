"""What a score means for a value or for survival: an interval, a risk group, the chance of surviving.

A head learns that from the training samples' *cross-fitted* scores, each of which comes from an inner fold that
held the sample out. They err as the scores of new samples will.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.outcome import Outcome, Survival, Values
from omicsgpu.messages import InputError
from omicsgpu.primitives.risk_sets import RiskSets

COVERAGE = 0.95
RISK_GROUPS = ("low", "high")
_MOST_LOG_RISK = 50


@dataclass(frozen=True, eq=False)
class ValueHead:
    """A score is the predicted value, and the true one lies within `margin` of it in 95% of samples."""

    margin: float

    @classmethod
    def fit(cls, outcome: Values, scores: np.ndarray) -> "ValueHead":
        # A new error exceeds the k-th of n with probability 1 − k / (n + 1), which is Weibull's quantile.
        return cls(float(np.quantile(abs(outcome.values - scores), COVERAGE, method="weibull")))

    def columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {"predicted": scores, "low": scores - self.margin, "high": scores + self.margin}


@dataclass(frozen=True, eq=False)
class SurvivalHead:
    """A score is the log of a sample's hazard over that of an average training sample.

    Attributes:
        times, hazards: the training samples' distinct times, rising, and Breslow's cumulative hazard at each.
        cut: the training samples' median score, above which the risk is high.
    """

    times: np.ndarray
    hazards: np.ndarray
    cut: float

    @classmethod
    def fit(cls, outcome: Survival, scores: np.ndarray) -> "SurvivalHead":
        hazards = RiskSets(outcome.time[None], outcome.event[None]).cumulative_hazard(_risks(scores)[None])[0]
        times, firsts = np.unique(outcome.time, return_index=True)
        return cls(times, hazards[firsts], float(np.median(scores)))

    @property
    def usual_times(self) -> np.ndarray:
        """The quartiles of the training times, cut down to two digits."""
        quartiles = np.maximum(np.quantile(self.times, [0.25, 0.5, 0.75]), 1e-300)
        steps = 10 ** (np.floor(np.log10(quartiles)) - 1)
        return np.unique(np.floor(quartiles / steps + 1e-9) * steps)

    def checked(self, times: Sequence[float]) -> np.ndarray:
        """The times that a user asked for."""
        message = f"--times must be numbers from 0 to {self.times[-1]:g}, the longest time in training, not {times!r}."
        try:
            numbers = np.array(times, float).ravel()
        except (TypeError, ValueError) as error:
            raise InputError(message) from error
        if not (len(numbers) and ((numbers >= 0) & (numbers <= self.times[-1])).all()):
            raise InputError(message)
        return numbers

    def is_high(self, scores: np.ndarray) -> np.ndarray:
        # The margin settles a tie in the same way on every device.
        return scores > self.cut + 1e-10

    def survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Samples × times: the chance of no event up to then. Past the last training time it stays as it was."""
        hazards = np.r_[0.0, self.hazards][np.searchsorted(self.times, times, "right")]
        return np.exp(-np.outer(_risks(scores), hazards))

    def columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "score": scores,
            "risk_group": np.array(RISK_GROUPS, object)[self.is_high(scores).astype(int)],
        }


def _risks(scores: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(scores, _MOST_LOG_RISK))


Head = ValueHead | SurvivalHead


def fit_head(outcome: Outcome, scores: np.ndarray) -> Head:
    """From one training set's outcome and its cross-fitted scores."""
    if isinstance(outcome, Survival):
        return SurvivalHead.fit(outcome, scores)
    assert isinstance(outcome, Values)
    return ValueHead.fit(outcome, scores)
