"""A batch of training sets, as arrays. Each row is one *problem*: a fold, an inner fold or a permutation's fold."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from omicsgpu.device.arrays import Array, Device
from omicsgpu.engine.gram import GramSummary
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.study import Samples, Study
from omicsgpu.study.transform import Transform

T = TypeVar("T")

HELD_OUT = -1
"""The label of a sample that a problem does not train on."""


@dataclass(frozen=True, eq=False)
class Folds:
    """What a method is given. It has the labels of each problem's training samples, and of no others.

    Attributes:
        transform: fitted to each problem's training samples.
        labels: problems × samples, on the host: classes from 0, or `HELD_OUT`. Every problem has every class.
        groups: each sample's patient.
    """

    study: Study
    transform: Transform
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    _remembered: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker makes the arrays of its own device."""
        return Folds, (self.study, self.transform, self.labels, self.groups, self.n_classes)

    @property
    def n_samples(self) -> int:
        return self.labels.shape[1]

    @property
    def device(self) -> Device:
        return self.study.engine.device

    @cached_property
    def train(self) -> np.ndarray:
        """Problems × samples, on the host: true where a problem trains."""
        return self.labels != HELD_OUT

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """Problems × classes, on the host."""
        sizes = [np.count_nonzero(self.labels == label, axis=1) for label in range(self.n_classes)]
        return np.stack(sizes, axis=1)

    @cached_property
    def device_labels(self) -> Array:
        return self.device.put(self.labels)

    def members(self) -> Array:
        """Problems × classes × samples, on the device: 1.0 where a sample trains as that class."""
        classes = self.device.xp.arange(self.n_classes)
        return (self.device_labels[:, None, :] == classes[:, None]).astype(np.float64)

    def take(self, problems: np.ndarray | slice) -> "Folds":
        return self.within(problems, self.labels[problems])

    def within(self, parents: np.ndarray | slice, labels: np.ndarray) -> "Folds":
        """Smaller training sets, such as inner folds. Each row of `labels` keeps its parent's transform."""
        return Folds(self.study, self.transform.take(parents), labels, self.groups, self.n_classes)

    def samples(self, problem: int = 0) -> Samples:
        """All the study's samples, as one problem's transform gives them."""
        return Samples(self.study, self.transform.take(slice(problem, problem + 1)))

    def products(self, summary: GramSummary) -> InnerProducts:
        """Each problem's inner products of all samples, on the device."""
        return self.transform.products(self.study.summary(summary).on(self.device))

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, worked out only for the first method that asks under this key."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]
