"""`--where`: keeping the rows of a sheet that have certain entries."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from omicsgpu.data.columns import Columns, entry_key, named
from omicsgpu.data.names import text_of
from omicsgpu.io.table import Findings
from omicsgpu.messages import InputError, counted, listing


def conditions_of(where: Any) -> list[tuple[str, list[str]]]:
    """Each column with its wanted entries, from `COLUMN=A,B`, a list of those, or a mapping."""
    if isinstance(where, Mapping):
        return [(text_of(column), list(map(text_of, _listed(wanted)))) for column, wanted in where.items()]
    conditions = []
    for condition in [] if where is None else _listed(where):
        column, _, entries = condition.partition("=") if isinstance(condition, str) else ("", "", "")
        if not column.strip() or not entries.strip():
            raise InputError(f"--where {condition!r} is not of the form COLUMN=A,B.")
        conditions.append((column.strip(), entries.split(",")))
    return conditions


def rows_where(columns: Columns, where: Any) -> np.ndarray:
    """Which rows meet every condition."""
    is_wanted = []
    for column, wanted in conditions_of(where):
        heading = named(columns, column, "--where")
        entries = columns[heading]
        keys = _keys_of(wanted, heading, set(entries))
        is_wanted.append([entry_key(entry) in keys for entry in entries])
    return np.all(is_wanted, axis=0)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]


def _keys_of(wanted: list[str], heading: str, entries: set[str]) -> set[str]:
    """The keys of the wanted entries. One that holds commas, such as `Breast, NOS`, is put together again."""
    known = set(map(entry_key, entries))
    keys = set()
    while wanted:
        runs = {size: entry_key(",".join(wanted[:size])) for size in range(1, min(len(wanted), 9) + 1)}
        size = max((size for size, key in runs.items() if key in known), default=0)
        if not size:
            raise InputError(
                f"--where: no sample has {wanted[0].strip()!r} in {heading!r}. "
                f"Choose from {listing(sorted(entries - {''}), 30)}."
            )
        keys.add(runs[size])
        wanted = wanted[size:]
    return keys


def report_where(n_before: int, n_kept: int, findings: Findings) -> None:
    if not n_kept:
        raise InputError(
            "No sample meets every --where. To keep several entries of one column, write COLUMN=A,B."
        )
    if n_kept < n_before:
        findings.dropped.append(f"{counted(n_before - n_kept, 'sample')} by --where")
        findings.notices.append(f"Left out {findings.dropped[-1]}.")
