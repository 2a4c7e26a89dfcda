"""How a cohort is split: into folds, into halves, or by batch."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.data.roles import entries_for
from omicsgpu.messages import InputError, listing, require_whole
from omicsgpu.study.splits import Splits, assign_folds, has_every_class, require_enough


@dataclass(frozen=True)
class Scheme:
    """`folds` is a number; `halves`, for one half-and-half split per repeat; or `batch`, to hold out each batch."""

    folds: int | str
    repeats: int
    seed: int

    def __post_init__(self) -> None:
        if self.folds not in ("halves", "batch"):
            require_whole("folds, unless 'halves' or 'batch',", self.folds, 2)
        require_whole("repeats", self.repeats, 1)

    def splits(self, design: Design) -> Splits:
        if self.folds == "batch":
            return _by_batch(design)
        require_enough(design.labels, design.groups, design.classes, self._n_folds)
        return self._drawn(design.groups, design.labels[None], [self.seed])

    def permuted_splits(self, real: Splits, groups: np.ndarray, labels: np.ndarray, numbers: range) -> Splits:
        """The splits of each permutation in `labels`, whose repeats are numbered on from the one before."""
        if self.folds != "batch":
            return self._drawn(groups, labels, [(self.seed, number) for number in numbers])
        copies = real.take(np.tile(np.arange(len(real)), len(labels)))
        return Splits(1 + np.arange(len(labels)).repeat(len(real)), copies.folds, copies.train, copies.test)

    @property
    def _n_folds(self) -> int:
        return 2 if self.folds == "halves" else int(self.folds)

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


def _by_batch(design: Design) -> Splits:
    if design.batches is None:
        raise InputError(
            "--folds batch needs batches. Add a 'batch' column to the sheet, or name one with --batch."
        )
    tests = design.batches == np.unique(design.batches)[:, None]
    # A held-out patient's samples in other batches may not be trained on either.
    trains = np.array([~np.isin(design.groups, design.groups[test]) for test in tests])
    splits = Splits(np.ones(len(tests), int), 1 + np.arange(len(tests)), trains, tests)
    for split in splits:
        if lost := sorted(set(range(len(design.classes))) - set(design.labels[split.train])):
            _, names = entries_for(design.cohort, "batch")
            raise InputError(
                f"Holding out batch {'' if names is None else names[split.test[0]]!r} leaves no sample of "
                f"{listing([design.classes[label] for label in lost])} to train on. Use a number of --folds."
            )
    return splits
