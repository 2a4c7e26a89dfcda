"""From the sheet's columns to an `Outcome`."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import cleaned, named
from omicsgpu.data.events import event_column, events_in
from omicsgpu.data.outcome import Classes, Outcome, Survival, Values
from omicsgpu.data.quantities import (
    is_signed,
    is_text,
    looks_continuous,
    numbers_in,
    shown_entries,
    without_codes,
)
from omicsgpu.data.roles import (
    OTHER_OUTCOMES,
    label_entries,
    other_outcomes_hint,
    outcome_kind,
    positive_class,
    require_whole_outcome,
)
from omicsgpu.messages import InputError, counted, listing, notice


class SheetOutcome(NamedTuple):
    """An outcome, and where in the sheet it was found.

    Attributes:
        places: the positions of the samples that have an outcome, in the order of their IDs.
        outcome: theirs.
        columns: the sheet's column for `label`, for `value`, or for `time` and `event`.
            Where the user named the event's entries, its column is `COLUMN=A,B`.
    """

    places: np.ndarray
    outcome: Outcome
    columns: dict[str, str | None]


def read_outcome(cohort: Cohort, notices: list[str], kind: str | None = None) -> SheetOutcome:
    """The outcome of any cohort, such as one to test on: it need not vary, or have events.

    Args:
        kind: the kind of outcome that is needed; by default, that of the cohort's roles.
    """
    kind = kind or outcome_kind(cohort.roles)
    require_whole_outcome(cohort.roles, kind)
    return {"classes": _classes, "value": _values, "survival": _survival}[kind](cohort, notices)


def outcome_numbers(cohort: Cohort) -> list[np.ndarray]:
    """The values, or the times and codes of the events, as far as they can be read. NaN is a missing entry."""
    found = []
    for role in {"value", "time"}.intersection(cohort.roles):
        with suppress(InputError):
            found.append(_measured(cohort, role)[1])
    if "event" in cohort.roles:
        with suppress(InputError):
            entries = cleaned(cohort.sheet[event_column(cohort.sheet, cohort.roles["event"])[0]])
            found.append(np.where(entries == "", np.nan, np.unique(entries, return_inverse=True)[1]))
    return found


def _places(cohort: Cohort, is_known: np.ndarray, lacking: str, notices: list[str]) -> np.ndarray:
    if not is_known.any():
        raise InputError(f"Every sample has {lacking}. Fill the sheet in, or name another column.")
    if unknown := sorted(cohort.sample_ids[~is_known]):
        notices.append(
            notice(f"Left out {counted(len(unknown), 'sample')} with {lacking}: {listing(unknown)}.")
        )
    order = np.argsort(cohort.sample_ids, kind="stable")
    return order[is_known[order]]


def _classes(cohort: Cohort, notices: list[str]) -> SheetOutcome:
    column, names = label_entries(cohort, notices)
    places = _places(cohort, names != "", "no label", notices)
    classes, labels = np.unique(names[places], return_inverse=True)
    positive = None
    if len(classes) > 1:
        positive = positive_class(list(classes), np.bincount(labels), cohort.roles.get("positive"), notices)
    return SheetOutcome(places, Classes(labels, tuple(classes), positive), {"label": column})


def _measured(cohort: Cohort, role: str) -> tuple[str, np.ndarray]:
    """The column of the `value` or the `time`, and its numbers, with NaN where they are missing."""
    column = named(cohort.sheet, cohort.roles[role], f"--{role}")
    entries = cohort.sheet[column]
    numbers = numbers_in(cohort, column, entries)
    faults = {
        "text in place of a number": is_text(entries, numbers),
        f"an infinite {role}": np.isinf(numbers),
    }
    if role == "time":
        numbers = without_codes(numbers, signed=True)
        faults["a negative time"] = numbers < 0
    else:
        numbers = without_codes(numbers, signed=is_signed(numbers))
    problems = [
        f"{column!r} has {fault} for {counted(int(is_faulty.sum()), 'sample')}: "
        f"{shown_entries(cohort, column, is_faulty)}. Correct the sheet, or write NA for a missing {role}."
        for fault, is_faulty in faults.items()
        if is_faulty.any()
    ]
    if problems:
        raise InputError("\n".join(problems))
    return column, numbers


def _values(cohort: Cohort, notices: list[str]) -> SheetOutcome:
    column, values = _measured(cohort, "value")
    places = _places(cohort, ~np.isnan(values), f"no value in {column!r}", notices)
    return SheetOutcome(places, Values(values[places]), {"value": column})


def _survival(cohort: Cohort, notices: list[str]) -> SheetOutcome:
    problems = []
    try:
        time_column, time = _measured(cohort, "time")
    except InputError as error:
        problems.append(str(error))
    try:
        column, wanted = event_column(cohort.sheet, cohort.roles["event"])
        entries = cleaned(cohort.sheet[column])
        event = events_in(column, entries, wanted, notices)
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    if column == time_column:
        raise InputError(f"--time and --event both name {column!r}. Give each its own column.")
    is_known = ~np.isnan(time) & (entries != "")
    places = _places(cohort, is_known, f"no entry in {time_column!r} or in {column!r}", notices)
    columns: dict[str, str | None] = {
        "time": time_column,
        "event": f"{column}={wanted}" if wanted else column,
    }
    return SheetOutcome(places, Survival(time[places], event[places]), columns)


def require_learnable(cohort: Cohort, outcome: Outcome, columns: dict[str, str | None]) -> None:
    """Refuse an outcome in which no sample differs from another, and measurements that were given as classes."""
    samples = counted(len(outcome.codes), "sample")
    if isinstance(outcome, Classes) and len(outcome.names) < 2:
        raise InputError(
            f"Only one class, {outcome.names[0]!r}, is in {columns['label']!r}, and two or more are needed. "
            f"Add samples of another class, or name another column with --label.{other_outcomes_hint(cohort)}"
        )
    if isinstance(outcome, Classes) and looks_continuous(str(columns["label"]), outcome.columns()["label"]):
        raise InputError(
            f"{columns['label']!r} has {len(outcome.names):,} different entries in {samples}, such as "
            f"{listing(outcome.names[:3])}, which look like measurements. {OTHER_OUTCOMES} "
            "If they are classes, give them names."
        )
    if isinstance(outcome, Values) and not np.ptp(outcome.values):
        raise InputError(
            f"{columns['value']!r} is constant: {outcome.values[0]:g} in all {samples}, so there is nothing to "
            "predict. Name another column with --value."
        )
    if not isinstance(outcome, Survival):
        return
    if not outcome.event.any():
        raise InputError(
            f"There are no events in {columns['event']!r}: all {samples} are censored, so there is nothing to "
            "predict. Name another column with --event, or the entries that mean the event: --event COLUMN=A,B."
        )
    if not np.ptp(outcome.time):
        raise InputError(
            f"{columns['time']!r} is constant: {outcome.time[0]:g} in all {samples}. Name another column with "
            "--time, or predict the event as a class, with --label."
        )
    if outcome.time[outcome.event].min() == outcome.time.max():
        raise InputError(
            f"Every event is at the last time in {columns['time']!r}, {outcome.time.max():g}, so no sample is known "
            "to outlast another. Check --time and --event."
        )
