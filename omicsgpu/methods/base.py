"""What every method is given, and what it must give back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.engine.profiles import ranked
from omicsgpu.engine.source import Source, expression
from omicsgpu.engine.stream import Engine, Summary
from omicsgpu.messages import notice
from omicsgpu.metrics import Prediction

T = TypeVar("T")


@dataclass(eq=False)
class Study:
    """A matrix with the summaries that have been made of it. It holds no labels.

    Attributes:
        unranked: the study of the input values, where `source` holds their ranks.
        scores: every sample's scores under those fits whose method worked them out in its shared passes.
    """

    source: Source
    engine: Engine
    unranked: "Study | None" = None
    notices: list[str] = field(default_factory=list)
    scores: "WeakKeyDictionary[Fit, np.ndarray]" = field(default_factory=WeakKeyDictionary, init=False)
    _made: dict[Summary[Any], Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """On a worker, a study has its summaries and that worker's device."""
        return Study, (self.source, Engine(self.engine.working_device), self.unranked, [], self._made)

    def prepare(self, summaries: Iterable[Summary[Any]]) -> None:
        """Make, in one pass, those summaries that have not been made."""
        missing = [summary for summary in dict.fromkeys(summaries) if summary not in self._made]
        if missing:
            self._made.update(zip(missing, self.engine.summarise(self.source, missing), strict=True))

    def summary(self, summary: Summary[T]) -> T:
        self.prepare([summary])
        return self._made[summary]

    def scan(self, summary: Summary[T], features: np.ndarray, description: str) -> T:
        """A summary of the features at some rising positions, which is not kept."""
        return self.engine.summarise(self.source.features(features), [summary], description)[0]

    def fork(self) -> "Study":
        """A study that starts with these summaries, and takes the ones that it adds with it when it goes."""
        unranked = None if self.unranked is None else self.unranked.fork()
        return Study(self.source, self.engine, unranked, self.notices, dict(self._made))

    def notify(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(notice(message))

    def ranked(self) -> "Study":
        """The same samples, each ranked on its own."""
        return Study(self.engine.shared(ranked(self.source)), self.engine, self, self.notices)

    def everyone(self) -> "Samples":
        """All the samples, under the default normalisation."""
        return Samples(self, np.arange(self.source.n_samples), self.source.shift)


@dataclass(frozen=True, eq=False)
class Samples:
    """Some samples of a study, normalised as one training fold prescribes.

    Attributes:
        positions: which samples.
        shift: what to take off the log values of each sample of the study; None for nothing.
    """

    study: Study
    positions: np.ndarray
    shift: np.ndarray | None

    def __len__(self) -> int:
        return len(self.positions)

    def raw(self, features: np.ndarray) -> np.ndarray:
        """Samples × these features, on the input scale."""
        wanted, order = np.unique(features, return_inverse=True)
        rows = to_host(self.study.source.features(wanted).values[:])
        return rows[np.ix_(order, self.positions)].T

    def values(self, features: np.ndarray) -> np.ndarray:
        """Samples × these features, normalised, on the log scale."""
        shift = None if self.shift is None else self.shift[self.positions]
        return expression(self.raw(features).T, self.study.source.scale, shift).T


@dataclass(frozen=True, eq=False)
class Training(Samples):
    """A training fold. It carries the labels and groups of its own samples, and of no others."""

    labels: np.ndarray
    groups: np.ndarray
    n_classes: int

    def part(self, chosen: np.ndarray) -> "Training":
        """A smaller training fold, for tuning, from places in this one."""
        labels, groups = self.labels[chosen], self.groups[chosen]
        return Training(self.study, self.positions[chosen], self.shift, labels, groups, self.n_classes)

    def others(self, positions: np.ndarray) -> Samples:
        """Samples of the same study to predict, by their positions in it."""
        return Samples(self.study, positions, self.shift)


class Fit(Protocol):
    """What a method learned from one training fold: a plain dataclass of host arrays."""

    def predict(self, samples: Samples) -> Prediction: ...

    def portable(self, training: Training) -> "Fit":
        """The same classifier in a form that can predict samples of another study."""


class Method(Protocol):
    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        """What `fit` will ask the study for, so that all methods can share one pass."""

    def fit(self, trainings: Sequence[Training]) -> Sequence[Fit]:
        """Fit each of some training folds of one study."""
