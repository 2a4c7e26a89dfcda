"""Stratified folds that keep each patient's samples together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicsgpu.messages import InputError, counted

_REPAIRS = 200


@dataclass(frozen=True, eq=False)
class Split:
    """One training set and its held-out samples, as rising positions. Repeats and folds count from 1."""

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray

    @classmethod
    def everyone(cls, n_samples: int) -> "Split":
        """Training on all samples."""
        return cls(0, 0, np.arange(n_samples), np.empty(0, int))


def composition(labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's number of samples in each class, and each sample's row in that table."""
    row = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((row.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (row, labels), 1)
    return counts, row


def groups_per_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.count_nonzero(composition(labels, groups)[0], axis=0)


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
    raise InputError(
        f"Too few {unit}s for {n_folds} folds in {len(small)} of the {len(classes)} classes: "
        f"{', '.join(small[:5])}. {fix} that class's labels empty in the sample sheet."
        + " Samples with equal values count as one patient."
        * (unit == "patient")
    )


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each sample's fold, from 0.

    Groups are dealt out, the largest share of a class first, each to the fold that has least of its
    classes so far, or on a tie the fewest samples. Groups of the same make-up are dealt in random order.
    """
    counts, row = composition(labels, groups)
    kinds, kind_of = np.unique(counts, axis=0, return_inverse=True)
    totals = np.maximum(counts.sum(axis=0), 1)
    filled = np.zeros((n_folds, counts.shape[1]), int)
    fold_of = np.empty(len(counts), int)
    for index in np.argsort(-(kinds / totals).max(axis=1), kind="stable"):
        kind, members = kinds[index], rng.permutation(np.flatnonzero(kind_of.ravel() == index))
        # What each fold would hold before taking its first, second, ... group of this kind.
        before = filled + np.arange(len(members))[:, None, None] * kind
        crowding = (before * (kind / totals**2)).sum(axis=2)
        chosen = np.lexsort((before.sum(axis=2).ravel(), crowding.ravel()))[: len(members)] % n_folds
        fold_of[members] = chosen
        filled += np.bincount(chosen, minlength=n_folds)[:, None] * kind
    # Where patients have several classes, the dealing can put all of a small class into one fold.
    for _ in range(_REPAIRS):
        cornered = [
            held for held in map(np.flatnonzero, counts.T) if len(held) > 1 and not np.ptp(fold_of[held])
        ]
        if not cornered:
            break
        moved = rng.choice(cornered[0])
        fold_of[moved] = (fold_of[moved] + rng.integers(1, n_folds)) % n_folds
    return fold_of[row]


def splits_of(fold_of: np.ndarray, repeat: int = 1) -> list[Split]:
    """Hold out each fold in turn."""
    return [
        Split(repeat, number, np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for number, fold in enumerate(np.unique(fold_of), 1)
    ]


def repeated_folds(
    labels: np.ndarray, groups: np.ndarray, *, n_folds: int, repeats: int, seed: int | Sequence[int]
) -> list[Split]:
    """Repeated cross-validation. More repeats leave the earlier ones as they were."""
    rng = np.random.default_rng(seed)
    return [
        split
        for repeat in range(1, repeats + 1)
        for split in splits_of(assign_folds(labels, groups, n_folds, rng), repeat)
    ]
