"""What the page of `predict` says of its table: of classes, of values, or of risks. Nothing here loads matplotlib."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from omicsgpu.evaluation.metric_names import form_for
from omicsgpu.methods.heads import RISK_GROUPS
from omicsgpu.report.outcome_words import class_sizes, joined
from omicsgpu.report.page import Bar, Cell, number
from omicsgpu.report.wording import assumed

_MOST_NAMED = 4
_SURVIVAL = "survival_"


@dataclass(frozen=True, eq=False)
class Readout(ABC):
    """`calls` is the table of `predict`, and `priors` are those that its probabilities assume."""

    calls: pd.DataFrame
    priors: Mapping[str, float]

    noun: ClassVar[str]
    order: ClassVar[str]
    """Which samples are listed first."""
    observed: ClassVar[str] = "Observed"
    sides: ClassVar[tuple[str, str]] = ("Raised it", "Lowered it")
    """The headings of the features that moved a score."""

    @abstractmethod
    def keys(self) -> np.ndarray:
        """Samples are listed in rising order of these."""

    @abstractmethod
    def of_one(self) -> str:
        """A sentence on the only sample."""

    @abstractmethod
    def of_many(self) -> str:
        """What the model did, after "the model"."""

    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def columns(self, rows: np.ndarray) -> dict[str, Sequence[Cell]]: ...

    @abstractmethod
    def meaning(self) -> str:
        """A sentence on the numbers in those columns."""

    def forms(self) -> dict[str, str]:
        """The formats of the table's columns of numbers."""
        return dict.fromkeys(self.calls.select_dtypes("number"), ".3f")


class ClassReadout(Readout):
    noun = "call"
    order = "the least sure"
    observed = "Label"
    sides = ("For the call", "Against it")

    def sureness(self) -> np.ndarray:
        """The probability of each sample's called class."""
        return np.array([row[f"p_{row['predicted']}"] for row in self.calls.to_dict("records")])

    def _counts(self) -> dict[str, int]:
        return {name: int((self.calls["predicted"] == name).sum()) for name in self.priors}

    def keys(self) -> np.ndarray:
        return self.sureness().round(6)

    def of_one(self) -> str:
        row = self.calls.iloc[0]
        return (
            f"{row['sample']} is called {row['predicted']}, with a probability of {self.sureness()[0]:.1%} "
            f"under {assumed(self.priors)}."
        )

    def of_many(self) -> str:
        counts = [f"{size:,} as {name}" for name, size in self._counts().items() if size]
        return (
            f"called {joined(counts) if len(counts) <= _MOST_NAMED else f'{len(counts)} different classes'}"
        )

    def summary(self) -> str:
        return class_sizes(self._counts())

    def columns(self, rows: np.ndarray) -> dict[str, Sequence[Cell]]:
        return {
            "Call": self.calls["predicted"].iloc[rows].tolist(),
            "Its probability": [Bar(number(share, ".1%"), share) for share in self.sureness()[rows]],
        }

    def meaning(self) -> str:
        return f"Probabilities assume {assumed(self.priors)}."


class ValueReadout(Readout):
    noun = "prediction"
    order = "the highest"

    @property
    def _form(self) -> str:
        return form_for((self.calls["high"] - self.calls["predicted"]).max())

    def _texts(self, row: Any) -> tuple[str, str]:
        predicted, low, high = (number(row[name], self._form) for name in ("predicted", "low", "high"))
        return predicted, f"{low} to {high}"

    def keys(self) -> np.ndarray:
        return -self.calls["predicted"].to_numpy()

    def of_one(self) -> str:
        row = self.calls.iloc[0]
        predicted, interval = self._texts(row)
        return f"For {row['sample']} the model predicts {predicted} (95% interval {interval})."

    def of_many(self) -> str:
        return f"predicted values {self.summary()}"

    def summary(self) -> str:
        least, most = (number(value, self._form) for value in self.calls["predicted"].agg(["min", "max"]))
        return f"from {least} to {most}"

    def columns(self, rows: np.ndarray) -> dict[str, Sequence[Cell]]:
        predicted, intervals = zip(*map(self._texts, self.calls.iloc[rows].to_dict("records")), strict=True)
        return {"Predicted": predicted, "95% interval": intervals}

    def meaning(self) -> str:
        return "The interval holds the true value of about 95% of samples like those of training."

    def forms(self) -> dict[str, str]:
        return dict.fromkeys(super().forms(), self._form)


class RiskReadout(Readout):
    noun = "prediction"
    order = "the highest risk"

    def _chances(self) -> dict[str, np.ndarray]:
        """By the time, as text."""
        names = [name for name in self.calls if name.startswith(_SURVIVAL)]
        return {name.removeprefix(_SURVIVAL): self.calls[name].to_numpy() for name in names}

    def _counts(self) -> dict[str, int]:
        return {f"{name} risk": int((self.calls["risk_group"] == name).sum()) for name in RISK_GROUPS}

    def keys(self) -> np.ndarray:
        return -self.calls["score"].to_numpy().round(6)

    def of_one(self) -> str:
        row = self.calls.iloc[0]
        chances = joined([f"{own[0]:.0%} at time {time}" for time, own in self._chances().items()])
        return (
            f"{row['sample']} is at {row['risk_group']} risk, with a score of {number(row['score'], '+.2f')}. "
            f"Its chance of no event is {chances}."
        )

    def of_many(self) -> str:
        return f"put {joined([f'{size:,} at {name}' for name, size in self._counts().items() if size])}"

    def summary(self) -> str:
        return class_sizes(self._counts())

    def columns(self, rows: np.ndarray) -> dict[str, Sequence[Cell]]:
        shown = self.calls.iloc[rows]
        return {
            "Risk": shown["risk_group"].tolist(),
            "Score": [number(score, "+.2f") for score in shown["score"]],
            **{
                f"No event by {time}": [Bar(number(share, ".0%"), share) for share in own[rows]]
                for time, own in self._chances().items()
            },
        }

    def meaning(self) -> str:
        return (
            "A score is the log of the hazard ratio against an average training sample, and high risk means a "
            "score above training's median."
        )


def readout_of(calls: pd.DataFrame, priors: Mapping[str, float]) -> Readout:
    if "risk_group" in calls:
        return RiskReadout(calls, priors)
    return ValueReadout(calls, priors) if "low" in calls else ClassReadout(calls, priors)
