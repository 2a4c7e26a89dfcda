"""Telling from a column's entries which samples had the event, and which were censored."""

import re
from collections.abc import Collection

import numpy as np

from omicsgpu.data.columns import Columns, cleaned, entry_key, named, rejoined
from omicsgpu.data.names import bare
from omicsgpu.messages import InputError, listing, notice

_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
_MISHAP = (
    r"(?:dead|deceased|died|death|expired|events?|relapsed?|recurred|recurrence|recurrent|progressed|progression"
    r"|metastasis|metastases|failure|failed)"
)
_EVENT = re.compile(rf"{_MISHAP}(?:(?:or|and)?{_MISHAP})*|(?:dead|died)ofdisease|dod|(?:un|not)censored")
_NO_EVENT = re.compile(
    rf"alive|living|survived|survivor|(?:right)?censor(?:ed)?|none|ned|noevidenceofdisease|remission"
    rf"|lost(?:tofollowup)?|(?:no|non|not|without){_MISHAP}|(?:{_MISHAP}|disease|tumou?r)free"
)
_CODED = re.compile(r"(\d) ?[:=] ?(.+)")
_OF_NO_EVENT = re.compile(r"cens(?!us)|cnsr|alive|living|survive[ds]|survivor|free$|^noevent")
_OF_SURVIVAL = re.compile(r"surviv|free")
_OF_EVENT = re.compile(r"event(?!free)|stat|ind|death|dead")
_HEADING = re.compile(
    rf"{_MISHAP}|.*(?:event|censor(?:ed)?|cnsr)|(?:vital|surv(?:ival)?|fu|os|[dpr]fs|dss)?stat(?:us)?|os|[dpr]fs|dss|pfi"
)


def event_column(sheet: Columns, asked: str) -> tuple[str, str]:
    """From `COLUMN` or `COLUMN=A,B`: the sheet's column, and what follows the sign."""
    column, entries = split_event(sheet, asked)
    if column != asked and not entries:
        raise InputError(f"--event {asked!r} names no entry. Write COLUMN, or COLUMN=A,B.")
    return named(sheet, column, "--event"), entries


def split_event(sheet: Columns, asked: str) -> tuple[str, str]:
    """A heading may itself hold the sign, as in `status (1=dead)`."""
    headings = [name for name in sheet if asked == name or asked.startswith(f"{name}=")]
    column = max(headings, key=len, default=asked.partition("=")[0])
    return column, asked[len(column) + 1 :].strip()


def _key(entry: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", entry_key(entry))


def _named_keys(entries: Collection[str], wanted: str) -> set[str]:
    known = set(map(_key, entries))
    return set(map(_key, rejoined(wanted, lambda entry: _key(entry) in known))) - {""}


def require_named_entries(sheet: Columns, asked: str) -> None:
    """Refuse `COLUMN=A,B` unless the column has both entries, since a misspelt event would count as censored."""
    column, wanted = event_column(sheet, asked)
    entries = set(cleaned(sheet[column])) - {""}
    if absent := _named_keys(entries, wanted) - set(map(_key, entries)):
        raise _no_such_entry(column, absent, entries)


def _no_such_entry(column: str, absent: set[str], entries: set[str]) -> InputError:
    return InputError(
        f"--event: no sample has {listing(sorted(absent))} in {column!r}. Name the entries that mean the event, "
        f"from {listing(sorted(entries), 30)}."
    )


def _word_meaning(entry: str) -> bool | None:
    """What the words of an entry say, whatever its heading."""
    coded = _CODED.fullmatch(_key(entry))
    words = bare(coded[2] if coded else entry)
    if _EVENT.fullmatch(words):
        return True
    return False if _NO_EVENT.fullmatch(words) else None


def _flag_meaning(entry: str) -> bool | None:
    """Whether an entry says yes to its heading."""
    coded = _CODED.fullmatch(_key(entry))
    return _FLAGS.get(coded[1] if coded else _key(entry))


def _may_be_reversed(column: str) -> bool:
    """Whether a yes under this heading may mean that there was no event."""
    key = bare(column)
    return bool(_OF_NO_EVENT.search(key) or (_OF_SURVIVAL.search(key) and not _OF_EVENT.search(key)))


def _meanings(column: str, entries: set[str]) -> dict[str, bool]:
    meanings = {entry: _word_meaning(entry) for entry in entries}
    flags = {entry: _flag_meaning(entry) for entry in entries if meanings[entry] is None}
    shown = listing(sorted(entries), 10)
    fix = f"Name the entries that mean the event, as in --event {column}=A or --event {column}=A,B."
    if None in flags.values():
        raise InputError(
            f"Cannot tell which entries of {column!r} mean the event, and which censoring: {shown}. {fix}"
        )
    if flags and _may_be_reversed(column):
        raise InputError(f"In a column called {column!r}, {shown} could be meant either way. {fix}")
    return {entry: bool(meaning) for entry, meaning in (meanings | flags).items()}


def events_in(column: str, entries: np.ndarray, wanted: str, notices: list[str]) -> np.ndarray:
    """Which cleaned entries mean the event. `wanted` is `A,B` where the user has named them."""
    kinds = set(entries) - {""}
    if wanted:
        keys = _named_keys(kinds, wanted)
        events = {entry for entry in kinds if _key(entry) in keys}
        # Another cohort may have another coding, under which all its samples would pass for censored.
        if not events and (len(kinds) > 1 or any(map(_word_meaning, kinds))):
            raise _no_such_entry(column, keys, kinds)
    else:
        events = {entry for entry, is_event in _meanings(column, kinds).items() if is_event}
    if events and events != kinds and (wanted or not set(map(_key, kinds)) <= set(_FLAGS)):
        notices.append(
            notice(
                f"In {column!r}, the event is {listing(sorted(events))}; "
                f"censored is {listing(sorted(kinds - events))}."
            )
        )
    return np.array([entry in events for entry in entries], bool)


def looks_like_events(column: str, entries: np.ndarray) -> bool:
    """Whether a heading and its cleaned entries are those of a column of events."""
    return bool(_HEADING.fullmatch(bare(column))) and all(
        _word_meaning(entry) is not None or _flag_meaning(entry) is not None for entry in set(entries) - {""}
    )
