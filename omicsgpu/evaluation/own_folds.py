"""Folds that are given, not drawn: the batches, a column of the sheet, a splitter, or pairs of indices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from omicsgpu.data.columns import cleaned, named
from omicsgpu.data.design import Design
from omicsgpu.data.outcome import Survival
from omicsgpu.data.roles import entries_for
from omicsgpu.evaluation.survival_metrics import has_comparable_pair
from omicsgpu.messages import InputError, counted, listing
from omicsgpu.study.splits import Splits

Notify = Callable[[str], object]
_ALWAYS_TRAINED = ("", "-1", "train", "training")


def by_batch(design: Design) -> Splits:
    if design.batches is None:
        raise InputError(
            "--folds batch needs batches. Add a 'batch' column to the sheet, or name one with --batch."
        )
    tests = design.batches == np.unique(design.batches)[:, None]
    names = entries_for(design.cohort, "batch")[1]
    assert names is not None
    titles = [f"batch {names[test.argmax()]!r}" for test in tests]
    return _checked(design, ~tests, tests, titles, lambda message: None)


def by_column(design: Design, column: str, notify: Notify) -> Splits:
    """Each entry is held out in turn, but for those that say to train."""
    column = named(design.cohort.sheet, str(column), "--fold-column")
    entries = cleaned(design.cohort.sheet[column])
    # Shorter first, so that fold 10 comes after fold 9.
    names = sorted(
        {name for name in entries if name.lower() not in _ALWAYS_TRAINED}, key=lambda name: (len(name), name)
    )
    if not names:
        raise InputError(
            f"--fold-column {column!r} holds out no sample. Give each sample a fold, or 'train' or 'test'."
        )
    if blank := design.cohort.sample_ids[entries == ""].tolist():
        notify(f"Samples with no entry in {column!r} are always trained on: {listing(blank)}.")
    tests = np.array([entries == name for name in names])
    return _checked(design, ~tests, tests, [f"fold {name!r}" for name in names], notify)


def by_indices(design: Design, folds: Any, notify: Notify) -> Splits:
    """Indices count the samples in the order in which they were read. A splitter sees the labelled ones so."""
    read_order = np.argsort(design.places)
    if hasattr(folds, "split"):
        groups = {"groups": design.groups[read_order]} if "Group" in type(folds).__name__ else {}
        try:
            drawn = list(folds.split(np.zeros((len(read_order), 1)), design.labels[read_order], **groups))
        except ValueError as error:
            raise InputError(f"The splitter cannot split these samples: {error}") from error
        parts = np.array([_masks(pair, len(read_order)) for pair in drawn])[:, :, np.argsort(read_order)]
    else:
        parts = np.array(
            [_masks(pair, design.n_read) for pair in folds] or np.empty((0, 2, design.n_read), bool)
        )
        parts = parts[:, :, design.places]
    trains, tests = parts.transpose(1, 0, 2)
    if not len(tests) or not tests.any(axis=1).all() or (trains & tests).any():
        raise InputError(
            "folds must hold pairs, each with some labelled test samples that are not in its training set."
        )
    return _checked(design, trains, tests, [f"fold {number + 1}" for number in range(len(tests))], notify)


def _masks(pair: Any, n_samples: int) -> np.ndarray:
    masks = np.zeros((2, n_samples), bool)
    try:
        for mask, indices in zip(masks, pair, strict=True):
            mask[np.asarray(indices)] = True
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"folds must hold pairs of training and test indices, from 0 to {n_samples - 1:,}: {error}"
        ) from error
    return masks


def _numbered(tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeats and folds. A repeat ends before a sample is held out for a second time."""
    numbers = [(1, 0)]
    seen = np.zeros(tests.shape[1], bool)
    for test in tests:
        repeat, fold = numbers[-1]
        is_new = (seen & test).any()
        numbers.append((repeat + 1, 1) if is_new else (repeat, fold + 1))
        seen = test if is_new else seen | test
    repeats, folds = np.array(numbers[1:]).T
    return repeats, folds


def without_relatives(groups: np.ndarray, trains: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Each row of `trains`, less the samples of the patients in that row of `tests`."""
    return trains & ~np.array([np.isin(groups, groups[test]) for test in tests])


def _checked(
    design: Design, trains: np.ndarray, tests: np.ndarray, titles: Sequence[str], notify: Notify
) -> Splits:
    """A held-out patient's other samples may not be trained on, and every class must be."""
    related = trains & ~without_relatives(design.groups, trains, tests)
    trains = trains & ~related
    if related.any():
        notify(
            f"The folds split some patients, so {counted(related.any(axis=0).sum(), 'sample')} stayed out of training "
            "wherever the same patient was held out. --group none uses the folds as they are."
        )
    for title, train in zip(titles, trains, strict=True):
        if design.outcome.kind != "classes":
            if not (design.outcome.withheld(train[None]).strata == 1).any():
                raise InputError(
                    f"Holding out {title} leaves no event, or only one outcome, to train on. Use a number of --folds."
                )
        elif lost := [name for label, name in enumerate(design.classes) if label not in design.labels[train]]:
            raise InputError(
                f"Holding out {title} leaves no sample of {listing(lost)} to train on. Use a number of --folds."
            )
    _require_pairs(design, tests)
    return Splits(*_numbered(tests), trains, tests)


def _require_pairs(design: Design, tests: np.ndarray) -> None:
    outcome = design.outcome
    if isinstance(outcome, Survival) and not any(
        has_comparable_pair(outcome.take(np.flatnonzero(test))) for test in tests
    ):
        raise InputError(
            "No fold holds out a sample with an event together with one that was followed longer, as when each "
            "holds one patient. The concordance compares such pairs within a fold, since each fold has its own "
            "model. Make the folds larger, or use a number of --folds."
        )
