"""A batch of training sets, as arrays. Each row is one *problem*: a fold, an inner fold or a permutation's fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import HELD_OUT, Classes, Outcome, as_outcome
from omicsgpu.device.arrays import Array, Device
from omicsgpu.device.memory import pass_bytes
from omicsgpu.engine.gram import GramSummary
from omicsgpu.messages import InputError
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.study import Samples, Study
from omicsgpu.study.transform import Transform

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Folds:
    """What a method is given. It has the outcomes of each problem's training samples, and of no others.

    Attributes:
        transform: fitted to each problem's training samples.
        labels: problems × samples, on the host: classes from 0, or `HELD_OUT`. Every problem has every class.
            For a value or survival they are two strata, which each problem draws from its own training samples.
        groups: each sample's patient.
        measured: the value or survival, with a row for each problem; None for classes.
    """

    study: Study
    transform: Transform
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    measured: Outcome | None = None
    _remembered: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def _knowing(
        cls, study: Study, transform: Transform, outcome: Outcome, groups: np.ndarray, train: np.ndarray
    ) -> "Folds":
        known = outcome.withheld(train)
        measured = None if isinstance(known, Classes) else known
        folds = cls(study, transform, known.strata, groups, len(known.strata_names), measured)
        if measured is not None and not folds.class_sizes.all():
            raise InputError(
                "In some training set there is no event, or all the samples have the same outcome. "
                "Add samples, or use other --folds."
            )
        return folds

    @classmethod
    def whole(cls, samples: Samples, outcome: Outcome | np.ndarray, groups: np.ndarray) -> "Folds":
        """One problem, which trains on all the samples."""
        train = np.ones((1, len(samples)), bool)
        return cls._knowing(samples.study, samples.transform, as_outcome(outcome), groups, train)

    @classmethod
    def of(
        cls,
        study: Study,
        transform: Transform,
        outcome: Outcome | np.ndarray,
        groups: np.ndarray,
        train: np.ndarray,
    ) -> "Folds":
        """Fit a transform to each row of `train`, and withhold the other samples' outcomes.

        `outcome` is that of all samples, with a row for each problem or one for all. An array is classes' labels.
        """
        fitted = transform.fit(study.source, study.engine, train)
        return cls._knowing(study, fitted, as_outcome(outcome), groups, train)

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker makes the arrays of its own device."""
        return Folds, (self.study, self.transform, self.labels, self.groups, self.n_classes, self.measured)

    @property
    def n_samples(self) -> int:
        return self.labels.shape[1]

    @property
    def n_outputs(self) -> int:
        """How many scores a model gives a sample."""
        return self.n_classes if self.measured is None else 1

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

    def shares(self) -> Array:
        """Problems × samples, on the device: the weights of the training samples' mean."""
        train = self.device_labels != HELD_OUT
        return train / train.sum(axis=1, keepdims=True)

    def each(
        self, function: Callable[["Folds", slice], T], description: str, *, bytes_each: int, fewest: int = 1
    ) -> list[T]:
        """`function(batch, span)` of consecutive batches of these problems. See `Engine.batches`.

        A batch's study has no summaries, so that none travels to a worker.
        """
        study = Study(self.study.source, self.study.engine, notices=self.study.notices)
        on_span = partial(_on_span, function, replace(self, study=study))
        return study.engine.batches(on_span, len(self), description, bytes_each=bytes_each, fewest=fewest)

    def passes(self, bytes_each: int) -> list[slice]:
        """The problems, cut into spans that are each small enough to share one pass over the matrix."""
        return spans((len(self), bytes_each), pass_bytes(self.device))

    def take(self, problems: np.ndarray | slice) -> "Folds":
        measured = None if self.measured is None else self.measured.rows(problems)
        return replace(
            self, transform=self.transform.take(problems), labels=self.labels[problems], measured=measured
        )

    def within(self, parents: np.ndarray | slice, labels: np.ndarray) -> "Folds":
        """Smaller training sets, such as inner folds. Each row of `labels` keeps its parent's normalisation."""
        train = labels != HELD_OUT
        measured = None if self.measured is None else self.measured.rows(parents).withheld(train)
        return replace(
            self, transform=self.transform.within(parents, train), labels=labels, measured=measured
        )

    def for_held_out(self, rows: np.ndarray) -> np.ndarray:
        """Each problem's row, once for each of its held-out samples."""
        return rows.repeat((~self.train).sum(axis=1), axis=0)

    def apart(self) -> "Folds":
        """These problems on a fork of the study, so that the summaries made for them go when they do."""
        return replace(self, study=self.study.fork())

    def samples(self, problem: int = 0) -> Samples:
        """All the study's samples, as one problem's transform gives them."""
        return Samples(self.study, self.transform.take(slice(problem, problem + 1)))

    def products(self, summary: GramSummary) -> InnerProducts:
        """Each problem's inner products of all samples, on the device."""
        return self.transform.products(self.study.summary(summary).on(self.device))

    def once(self, key: object, make: Callable[[], T]) -> T:
        """What `make` gives, worked out only for the first method that asks under this key."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]


def _on_span(function: Callable[[Folds, slice], T], folds: Folds, span: slice) -> T:
    return function(folds.take(span), span)
