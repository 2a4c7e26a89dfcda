"""Which of a cohort's batches are worth holding out whole."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.batches import NO_BATCH, batch_codes
from omicsgpu.data.design import Design
from omicsgpu.data.roles import entries_for
from omicsgpu.evaluation.own_folds import without_relatives
from omicsgpu.study.splits import Splits, composition, compositions

FEWEST_SAMPLES = 10
"""In a smaller batch, the interval of a middling accuracy is over 50 points wide."""
MOST_BATCHES = 10
"""Each costs a fit, beside the 25 of the default cross-validation."""
FEWEST_PATIENTS = 5
LEAST_SHARE = 0.25
"""Training keeps so many of each class's patients, and this share. With fewer, a fall would show only their lack."""


@dataclass(frozen=True, eq=False)
class LargeBatch:
    """A batch with enough samples to be scored by itself.

    Attributes:
        test: true for its samples.
        train: true for the other batches' samples, but for those of its own patients.
        obstacle: why it cannot be held out; "" if it can.
    """

    name: str
    test: np.ndarray
    train: np.ndarray
    obstacle: str


def _batch_names(design: Design) -> np.ndarray | None:
    """`--batch none` stops the centring, which makes holding out matter more, so the usual column serves then."""
    cohort = design.cohort
    if design.columns["batch"] is None:
        cohort = replace(cohort, roles={})
    return entries_for(cohort, "batch")[1]


def _obstacle(design: Design, train: np.ndarray) -> str:
    are_classes = design.outcome.kind == "classes"
    labellings = np.array([design.labels, np.where(train, design.labels, -1)])
    in_cohort, in_training = np.count_nonzero(compositions(labellings, design.groups), axis=1)
    for name, total, left in zip(design.classes, in_cohort, in_training, strict=True):
        if left < max(FEWEST_PATIENTS, LEAST_SHARE * total):
            return f"training would keep {left:,} of the {total:,} patients {'of' if are_classes else 'with'} {name}"
    if are_classes and design.centred_batches is not None:
        sizes = composition(design.labels[train], batch_codes(design.centred_batches)[train])
        if np.count_nonzero(sizes, axis=1).max() < 2:
            return "each other batch holds one class, so centring would leave nothing to learn"
    return ""


def large_batches(design: Design) -> list[LargeBatch]:
    """In the order of their names, if they are few and hold most of the samples. Otherwise there are none."""
    entries = _batch_names(design)
    if entries is None:
        return []
    names, sizes = np.unique(entries[entries != NO_BATCH], return_counts=True)
    is_large = sizes >= FEWEST_SAMPLES
    if not 2 <= is_large.sum() <= MOST_BATCHES or sizes[is_large].sum() <= len(entries) / 2:
        return []
    tests = entries == names[is_large, None]
    trains = without_relatives(design.groups, ~tests, tests)
    return [
        LargeBatch(str(name), test, train, _obstacle(design, train))
        for name, test, train in zip(names[is_large], tests, trains, strict=True)
    ]


def splits_of(batches: list[LargeBatch]) -> Splits:
    """One repeat, with a fold for each batch."""
    return Splits(
        repeats=np.ones(len(batches), int),
        folds=np.arange(1, len(batches) + 1),
        train=np.array([batch.train for batch in batches]),
        test=np.array([batch.test for batch in batches]),
    )
