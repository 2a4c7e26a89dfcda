"""What is to be predicted of each sample: a class, a value, or survival.

An outcome's arrays have the samples on their last axis. Where there is a row for each training set or permutation,
that is the first axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

HELD_OUT = -1
"""The label of a sample that a problem does not train on."""


class Outcome(ABC):
    kind: ClassVar[str]
    """`classes`, `value` or `survival`."""
    _arrays: ClassVar[tuple[str, ...]]

    def _changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, **{name: change(getattr(self, name)) for name in self._arrays})  # type: ignore[type-var]

    def take(self, samples: np.ndarray) -> Self:
        """That of some samples. With rows × samples of positions, it has those rows."""
        return self._changed(lambda array: array[..., samples])

    def rows(self, chosen: np.ndarray | slice) -> Self:
        """Some rows. An outcome with no rows is the same for all."""
        return self._changed(lambda array: array[chosen] if array.ndim == 2 else array)

    def row(self, position: int) -> Self:
        return self._changed(lambda array: array[position])

    @abstractmethod
    def withheld(self, train: np.ndarray) -> Self:
        """A row for each row of `train`, which says nothing of the samples where that is false."""

    @property
    @abstractmethod
    def strata(self) -> np.ndarray:
        """Codes from 0 of the samples that every fold needs its share of, or `HELD_OUT`."""

    @property
    @abstractmethod
    def strata_names(self) -> tuple[str, ...]: ...

    @property
    def n_outputs(self) -> int:
        """How many scores a model gives a sample."""
        return 1

    @property
    def codes(self) -> np.ndarray:
        """The same number for samples with the same outcome. Only for an outcome with no rows."""
        table = np.column_stack([getattr(self, name) for name in self._arrays])
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()

    @abstractmethod
    def columns(self) -> dict[str, np.ndarray]:
        """As predictions.tsv has it."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """As a result's description of its cohort has it."""


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    """`labels` are positions in `names`. `positive` is one too, or None with more than two classes."""

    labels: np.ndarray
    names: tuple[str, ...]
    positive: int | None = None
    kind = "classes"
    _arrays = ("labels",)

    @classmethod
    def numbered(cls, labels: np.ndarray) -> "Classes":
        return cls(labels, tuple(map(str, range(int(labels.max()) + 1))))

    def withheld(self, train: np.ndarray) -> "Classes":
        return replace(self, labels=np.where(train, self.labels.astype(np.int16, copy=False), HELD_OUT))

    @property
    def strata(self) -> np.ndarray:
        return self.labels

    @property
    def strata_names(self) -> tuple[str, ...]:
        return self.names

    @property
    def n_outputs(self) -> int:
        return len(self.names)

    @property
    def codes(self) -> np.ndarray:
        return self.labels

    def columns(self) -> dict[str, np.ndarray]:
        return {"label": np.array(self.names, object)[self.labels]}

    def record(self) -> dict[str, Any]:
        sizes = np.bincount(self.labels, minlength=len(self.names)).tolist()
        return {
            "outcome": self.kind,
            "classes": dict(zip(self.names, sizes, strict=True)),
            "positive": None if self.positive is None else self.names[self.positive],
        }


def _halves(keys: np.ndarray) -> np.ndarray:
    """1 above the cut that parts each row most evenly, 0 below it, and `HELD_OUT` for NaN. Ties stay together.

    >>> _halves(np.array([0, 0, 0, 0, 5, np.nan, 7])).tolist()
    [0, 0, 0, 0, 1, -1, 1]
    """
    rising = np.sort(keys, axis=-1)
    n_known = np.count_nonzero(~np.isnan(keys), axis=-1, keepdims=True)
    unevenness = abs(2 * np.arange(1, keys.shape[-1]) - n_known)
    best = np.where(rising[..., 1:] > rising[..., :-1], unevenness, np.inf).argmin(axis=-1, keepdims=True)
    return np.where(np.isnan(keys), HELD_OUT, keys > np.take_along_axis(rising, best, -1)).astype(np.int16)


@dataclass(frozen=True, eq=False)
class Values(Outcome):
    """A continuous outcome. A value that is withheld is NaN."""

    values: np.ndarray
    kind = "value"
    _arrays = ("values",)

    def withheld(self, train: np.ndarray) -> "Values":
        return Values(np.where(train, self.values, np.nan))

    @cached_property
    def strata(self) -> np.ndarray:
        return _halves(self.values)

    @property
    def strata_names(self) -> tuple[str, ...]:
        return "lower values", "higher values"

    def columns(self) -> dict[str, np.ndarray]:
        return {"label": self.values}

    def record(self) -> dict[str, Any]:
        values = self.values
        summary = {"mean": values.mean(), "sd": values.std(), "least": values.min(), "most": values.max()}
        return {"outcome": self.kind, "value": {name: float(number) for name, number in summary.items()}}


@dataclass(frozen=True, eq=False)
class Survival(Outcome):
    """`event` is true where `time` is that of the event, and false where follow-up ended first.

    A time that is withheld is NaN.
    """

    time: np.ndarray
    event: np.ndarray
    kind = "survival"
    _arrays = ("time", "event")

    def withheld(self, train: np.ndarray) -> "Survival":
        return Survival(np.where(train, self.time, np.nan), self.event & train)

    @cached_property
    def strata(self) -> np.ndarray:
        """The events against the rest; or if most samples have one, the earlier events against the rest."""
        return _halves(np.where(self.event | np.isnan(self.time), -self.time, -np.inf))

    @property
    def strata_names(self) -> tuple[str, ...]:
        return "late or no event", "early event"

    def columns(self) -> dict[str, np.ndarray]:
        return {"time": self.time, "event": self.event.astype(int)}

    def record(self) -> dict[str, Any]:
        return {
            "outcome": self.kind,
            "n_events": int(self.event.sum()),
            "longest_time": float(self.time.max()),
        }


def as_outcome(outcome: Outcome | np.ndarray) -> Outcome:
    """An array is the labels of classes."""
    return outcome if isinstance(outcome, Outcome) else Classes.numbered(outcome)
