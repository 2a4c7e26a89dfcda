"""Stratified folds that keep each patient's samples together, drawn for many labellings at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from omicsgpu.messages import InputError, counted

NO_FOLD = -1
_REPAIRS = 200


@dataclass(frozen=True, eq=False)
class Split:
    """One training set and its held-out samples, as rising positions. Repeats and folds count from 1."""

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Splits(Sequence[Split]):
    """Many splits as arrays. `train` and `test` are splits × samples, true where a sample is in that part."""

    repeats: np.ndarray
    folds: np.ndarray
    train: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, fold_of: np.ndarray) -> "Splits":
        """Hold out each fold in turn, from repeats × samples. A sample in `NO_FOLD` is in neither part."""
        tests = fold_of[:, None, :] == np.arange(fold_of.max() + 1)[:, None]
        used = tests.any(axis=2)
        repeats = np.nonzero(used)[0]
        folds = used.cumsum(axis=1)[used]
        test = tests[used]
        train = ~test & (fold_of != NO_FOLD)[repeats]
        return cls(repeats + 1, folds, train, test)

    def take(self, chosen: np.ndarray | slice) -> "Splits":
        return Splits(self.repeats[chosen], self.folds[chosen], self.train[chosen], self.test[chosen])

    @cached_property
    def _listed(self) -> list[Split]:
        rows = zip(self.repeats.tolist(), self.folds.tolist(), self.train, self.test, strict=True)
        return [Split(repeat, fold, *map(np.flatnonzero, parts)) for repeat, fold, *parts in rows]

    def __len__(self) -> int:
        return len(self.train)

    def __getitem__(self, index: Any) -> Any:
        return self._listed[index]


def compositions(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Labellings × groups × classes: the number of samples. A negative label leaves a sample out.

    `labels` are labellings × samples. `groups` are codes from 0, of the same shape or one row for all.
    """
    n_groups = int(groups.max()) + 1
    n_classes = int(labels.max()) + 1
    shape = len(labels), n_groups, n_classes
    cells = (np.arange(len(labels))[:, None] * n_groups + groups) * n_classes + labels
    return np.bincount(cells[labels >= 0], minlength=np.prod(shape)).reshape(shape)


def composition(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups × classes, for one labelling and any codes."""
    return compositions(labels[None], np.unique(groups, return_inverse=True)[1])[0]


def groups_per_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.count_nonzero(composition(labels, groups), axis=0)


def require_enough(labels: np.ndarray, groups: np.ndarray, classes: Sequence[str], n_folds: int) -> None:
    """Refuse classes that cannot give every fold a sample."""
    sizes = groups_per_class(labels, groups)
    if sizes.min() >= n_folds:
        return
    unit = "sample" if len(np.unique(groups)) == len(groups) else "patient"
    small = [
        f"{name!r} has {counted(size, unit)}"
        for name, size in zip(classes, sizes, strict=True)
        if size < n_folds
    ]
    fix = f"Use --folds {sizes.min()}, or leave" if sizes.min() >= 2 else "Add samples, or leave"
    twins = " Replicates, and samples with equal values, count as one patient." if unit == "patient" else ""
    raise InputError(
        f"Too few {unit}s for {n_folds} folds in {len(small)} of the {len(classes)} classes: "
        f"{', '.join(small[:5])}. {fix} that class's labels empty in the sample sheet.{twins}"
    )


class _Dealer:
    """Deals out groups whose rows of `counts` (groups × classes) are sorted, so that equal ones lie together.

    Groups are dealt the largest share of a class first, each to the fold that has least of its classes so far,
    or on a tie the fewest samples. That settles how many groups of each make-up a fold gets. Only which ones is
    left to chance, so one dealer serves every repeat and every labelling with these counts.
    """

    def __init__(self, counts: np.ndarray, n_folds: int) -> None:
        self._counts = counts
        self._n_folds = n_folds
        self._hands: list[tuple[int, np.ndarray]] = []
        starts = np.flatnonzero(np.r_[True, (counts[1:] != counts[:-1]).any(axis=1)])
        kinds = counts[starts]
        sizes = np.diff(starts, append=len(counts))
        totals = np.maximum(counts.sum(axis=0), 1)
        filled = np.zeros((n_folds, counts.shape[1]), int)
        n_holders = np.zeros(filled.shape, int)
        for index in np.argsort(-(kinds / totals).max(axis=1), kind="stable"):
            kind = kinds[index]
            if not kind.any():
                continue
            # What each fold would hold before taking its first, second, ... group of this kind.
            before = filled + np.arange(sizes[index])[:, None, None] * kind
            crowding = (before * (kind / totals**2)).sum(axis=2)
            chosen = np.lexsort((before.sum(axis=2).ravel(), crowding.ravel()))[: sizes[index]] % n_folds
            self._hands.append((starts[index], chosen))
            taken = np.bincount(chosen, minlength=n_folds)[:, None]
            filled += taken * kind
            n_holders += taken * (kind > 0)
        is_in_one_fold = np.count_nonzero(filled, axis=0) == 1
        self._needs_repair = (is_in_one_fold & (n_holders.sum(axis=0) > 1)).any()

    def deal(self, rng: np.random.Generator) -> np.ndarray:
        """Each group's fold."""
        fold_of = np.full(len(self._counts), NO_FOLD)
        for start, chosen in self._hands:
            fold_of[start + rng.permutation(len(chosen))] = chosen
        if self._needs_repair and self._n_folds > 1:
            self._repair(fold_of, rng)
        return fold_of

    def _repair(self, fold_of: np.ndarray, rng: np.random.Generator) -> None:
        """Where patients have several classes, the dealing can put all of a small class into one fold."""
        holders = [np.flatnonzero(column) for column in self._counts.T]
        for _ in range(_REPAIRS):
            cornered = [held for held in holders if len(held) > 1 and not np.ptp(fold_of[held])]
            if not cornered:
                return
            moved = rng.choice(cornered[0])
            fold_of[moved] = (fold_of[moved] + rng.integers(1, self._n_folds)) % self._n_folds


def assign_folds(
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    n_folds: int | np.ndarray,
    repeats: int,
    seeds: Sequence[int | tuple[int, ...]],
) -> np.ndarray:
    """Labellings × repeats × samples: each sample's fold, from 0. More repeats leave the earlier ones as they were.

    `labels` and `groups` are as in `compositions`. Each labelling has its own seed, and may have its own `n_folds`.
    """
    counts = compositions(labels, groups)
    # NumPy sorts small integers by radix, several times faster.
    counts = counts.astype(np.min_scalar_type(counts.max()))
    rows = np.arange(len(labels))[:, None]
    order = np.lexsort(counts.transpose(2, 0, 1)[::-1])
    dealers: dict[object, _Dealer] = {}
    deals: dict[object, list[np.ndarray]] = {}
    dealt = []
    for own, size, seed in zip(
        counts[rows, order], np.broadcast_to(n_folds, len(labels)), seeds, strict=True
    ):
        key = own.tobytes(), size
        if key not in dealers:
            dealers[key] = _Dealer(own.astype(int), size)
        if (key, seed) not in deals:
            rng = np.random.default_rng(seed)
            deals[key, seed] = [dealers[key].deal(rng) for _ in range(repeats)]
        dealt.append(deals[key, seed])
    by_group = np.empty((len(labels), order.shape[1], repeats), np.int32)
    by_group[rows, order] = np.array(dealt, np.int32).transpose(0, 2, 1)
    fold_of = by_group[rows, groups]
    fold_of[labels < 0] = NO_FOLD
    return fold_of.transpose(0, 2, 1)


def repeated_folds(
    labels: np.ndarray, groups: np.ndarray, *, n_folds: int, repeats: int, seed: int
) -> Splits:
    """Repeated cross-validation of one labelling."""
    codes = np.unique(groups, return_inverse=True)[1]
    return Splits.of(assign_folds(labels[None], codes, n_folds=n_folds, repeats=repeats, seeds=[seed])[0])


def has_every_class(labels: np.ndarray, train: np.ndarray, n_classes: int) -> np.ndarray:
    """For each row of `train`, whether it trains on all the classes."""
    return np.all([(train & (labels == label)).any(axis=1) for label in range(n_classes)], axis=0)
