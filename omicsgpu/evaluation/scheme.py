"""How a cohort is split: into folds, into halves, or by batch."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.data.design import Design, entries_for
from omicsgpu.messages import InputError, listing, require_whole
from omicsgpu.study.splits import Split, repeated_folds, require_enough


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

    def splits(self, design: Design) -> list[Split]:
        if self.folds != "batch":
            require_enough(design.labels, design.groups, design.classes, self._n_folds)
            return self.draw(design, design.labels, 0)
        if design.batches is None:
            raise InputError(
                "--folds batch needs batches. Add a 'batch' column to the sheet, or name one with --batch."
            )
        splits = self.draw(design, design.labels, 0)
        for split in splits:
            if lost := sorted(set(range(len(design.classes))) - set(design.labels[split.train])):
                _, names = entries_for(design.cohort, "batch")
                raise InputError(
                    f"Holding out batch {'' if names is None else names[split.test[0]]!r} leaves no sample of "
                    f"{listing([design.classes[label] for label in lost])} to train on. Use a number of --folds."
                )
        return splits

    @property
    def _n_folds(self) -> int:
        return 2 if self.folds == "halves" else int(self.folds)

    def draw(self, design: Design, labels: np.ndarray, number: int) -> list[Split]:
        """The splits for these labels: the real ones (number 0), or a permutation."""
        if self.folds == "batch":
            assert design.batches is not None
            tests = [np.flatnonzero(design.batches == batch) for batch in np.unique(design.batches)]
            # A held-out patient's samples in other batches may not be trained on either.
            trains = [np.flatnonzero(~np.isin(design.groups, design.groups[test])) for test in tests]
            return [Split(1, fold, *pair) for fold, pair in enumerate(zip(trains, tests, strict=True), 1)]
        seed = [self.seed, number] if number else self.seed
        splits = repeated_folds(labels, design.groups, n_folds=self._n_folds, repeats=self.repeats, seed=seed)
        if any(len(np.unique(labels[split.train])) < len(design.classes) for split in splits):
            raise InputError(
                "The patients cannot be split so that every training fold has every class. Add patients, or leave "
                "the smallest class's labels empty in the sample sheet."
            )
        return splits[::2] if self.folds == "halves" else splits
