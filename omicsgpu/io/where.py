"""`--where`: keeping the rows of a sheet that have, or lack, certain entries."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.data.columns import Columns, entry_key, named, rejoined
from omicsgpu.data.names import text_of
from omicsgpu.io.table import Findings
from omicsgpu.messages import InputError, counted, listing

NONE_LEFT = "No sample meets every --where. To keep several entries of one column, write COLUMN=A,B."
_FORMS = (
    "Write COLUMN=A,B to keep those entries, or COLUMN!=A,B to leave them out. There is no other operator."
)
_OPERATORS = tuple("!<>~^*$|&%+-/:?¬≠≤≥")


class Condition(NamedTuple):
    column: str
    entries: list[str]
    is_negated: bool = False


def conditions_of(where: Any) -> list[Condition]:
    """From `COLUMN=A,B` or `COLUMN!=A,B`, a list of those, or a mapping of columns to the entries to keep."""
    if isinstance(where, Mapping):
        return [
            Condition(text_of(column), list(map(text_of, _listed(wanted))))
            for column, wanted in where.items()
        ]
    conditions = []
    for condition in [] if where is None else _listed(where):
        left, _, entries = condition.partition("=") if isinstance(condition, str) else ("", "", "")
        column = left.removesuffix("!").strip()
        if not column or not entries.strip() or entries.startswith("="):
            raise InputError(f"--where {condition!r} is not of the form COLUMN=A,B. {_FORMS}")
        conditions.append(Condition(column, entries.split(","), left.endswith("!")))
    return conditions


def rows_where(columns: Columns, where: Any) -> np.ndarray:
    """Which rows meet every condition."""
    is_wanted = []
    for column, wanted, is_negated in conditions_of(where):
        heading = _heading_of(columns, column)
        entries = columns[heading]
        keys = _keys_of(wanted, heading, set(entries))
        is_wanted.append([(entry_key(entry) in keys) != is_negated for entry in entries])
    return np.all(is_wanted, axis=0)


def _heading_of(columns: Columns, column: str) -> str:
    """Headings match whatever their punctuation, so the `>` of `age>=60` would otherwise be lost in silence."""
    heading = named(columns, column, "--where")
    for sign in _OPERATORS:
        is_before = column.startswith(sign) and not heading.startswith(sign)
        is_after = column.endswith(sign) and not heading.endswith(sign)
        if is_before or is_after:
            raise InputError(f"--where cannot use the {sign!r} in {column!r}. {_FORMS}")
    return heading


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]


def _keys_of(wanted: list[str], heading: str, entries: set[str]) -> set[str]:
    """The keys of the wanted entries. One that holds commas, such as `Breast, NOS`, is put together again."""
    known = set(map(entry_key, entries))
    names = rejoined(",".join(wanted), lambda name: entry_key(name) in known)
    if absent := [name for name in names if entry_key(name) not in known]:
        raise InputError(
            f"--where: no sample has {absent[0]!r} in {heading!r}. "
            f"Choose from {listing(sorted(entries - {''}), 30)}."
        )
    return set(map(entry_key, names))


def report_where(n_before: int, n_kept: int, findings: Findings) -> None:
    if not n_kept:
        raise InputError(NONE_LEFT)
    if n_kept < n_before:
        findings.leave_out(f"{counted(n_before - n_kept, 'sample')} by --where")
