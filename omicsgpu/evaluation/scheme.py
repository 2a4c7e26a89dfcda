"""How a cohort is split: into folds, into halves, by batch, or as the user says."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.evaluation import own_folds
from omicsgpu.messages import InputError, notice, require_whole
from omicsgpu.study.splits import Splits, assign_folds, groups_per_class, has_every_class, require_enough


def _too_few(design: Design, n_folds: int) -> str:
    sizes = groups_per_class(design.labels, design.groups)
    needed = "values above and below the middle"
    if design.outcome.kind == "survival":
        needed = "patients with an early event and without"
    fix = f"Use --folds {sizes.min()}." if sizes.min() >= 2 else "Add samples."
    return f"Each of {n_folds} folds needs {needed}, and there are {sizes[1]} and {sizes[0]}. {fix}"


@dataclass(frozen=True)
class Scheme:
    """How a cohort is split into training sets and held-out samples.

    Attributes:
        folds: a number; `halves`, for one half-and-half split per repeat; `batch`, to hold out each batch; or `own`.
        own: for `own`, the name of a column of the sheet, a scikit-learn splitter, or pairs of indices.
    """

    folds: int | str
    repeats: int
    seed: int
    own: Any = None

    def __post_init__(self) -> None:
        if self.own is None and self.folds not in ("halves", "batch"):
            require_whole("folds, unless 'halves' or 'batch',", self.folds, 2)
        require_whole("repeats", self.repeats, 1)

    @classmethod
    def of(cls, folds: Any, repeats: int, seed: int, column: str | None = None) -> "Scheme":
        """From a command's options. `folds` is None where it was not given."""
        if column is not None and folds is not None:
            raise InputError("--fold-column gives the folds, and does not go with --folds. Leave one out.")
        if column is not None:
            return cls("own", repeats, seed, str(column))
        if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
            return cls(5 if folds is None else folds, repeats, seed)
        return cls("own", repeats, seed, folds if hasattr(folds, "split") else list(folds))

    @property
    def _is_drawn(self) -> bool:
        return self.folds not in ("batch", "own")

    @property
    def _n_folds(self) -> int:
        return 2 if self.folds == "halves" else int(self.folds)

    def lacks_samples(self, design: Design) -> bool:
        """Whether some class is too small for the folds that would be drawn."""
        return self._is_drawn and groups_per_class(design.labels, design.groups).min() < self._n_folds

    def splits(self, design: Design, notify: own_folds.Notify = notice) -> Splits:
        if self.folds == "batch":
            return own_folds.by_batch(design)
        if isinstance(self.own, str):
            return own_folds.by_column(design, self.own, notify)
        if self.own is not None:
            return own_folds.by_indices(design, self.own, notify)
        if design.outcome.kind != "classes" and self.lacks_samples(design):
            raise InputError(_too_few(design, self._n_folds))
        require_enough(design.labels, design.groups, design.classes, self._n_folds)
        return self._drawn(design.groups, design.labels[None], [self.seed])

    def permuted_splits(self, real: Splits, groups: np.ndarray, labels: np.ndarray, numbers: range) -> Splits:
        """The splits of each permutation in `labels`, whose repeats are numbered on from the one before."""
        if self._is_drawn:
            return self._drawn(groups, labels, [(self.seed, number) for number in numbers])
        copies = real.take(np.tile(np.arange(len(real)), len(labels)))
        permutation = np.arange(len(labels)).repeat(len(real))
        if not has_every_class(labels[permutation], copies.train, labels.max() + 1).all():
            raise InputError(
                "With permuted labels, one of these folds has no sample of some class to train on. "
                "Use a number of --folds for the permutation test."
            )
        return Splits(
            copies.repeats + real.repeats[-1] * permutation, copies.folds, copies.train, copies.test
        )

    def _drawn(self, groups: np.ndarray, labels: np.ndarray, seeds: list[int | tuple[int, ...]]) -> Splits:
        fold_of = assign_folds(labels, groups, n_folds=self._n_folds, repeats=self.repeats, seeds=seeds)
        splits = Splits.of(fold_of.reshape(-1, len(groups)))
        own_labels = labels[(splits.repeats - 1) // self.repeats]
        if not has_every_class(own_labels, splits.train, labels.max() + 1).all():
            raise InputError(
                "The patients cannot be split so that every training fold has every class. Add patients, or leave "
                "the smallest class's labels empty in the sample sheet."
            )
        return splits.take(splits.folds == 1) if self.folds == "halves" else splits
