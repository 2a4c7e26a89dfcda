"""What every method is given, and what it must give back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.engine.profiles import ranked
from omicsgpu.engine.source import expression
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.study import study

T = TypeVar("T")


@dataclass(eq=False)
class Study(study.Study):
    scores: "WeakKeyDictionary[Fit, np.ndarray]" = field(default_factory=WeakKeyDictionary, init=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Study, super().__reduce__()[1]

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
