"""A matrix as its source lays it out, before it is joined to a sheet and screened."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Matrix
from omicsgpu.data.names import texts
from omicsgpu.data.turning import turned
from omicsgpu.messages import InputError, counted, listing

MAX_SAMPLES = 100_000
MAX_FEATURES = 20_000_000
MAX_LINE = 1 << 27


OTHER_SIDE = {"rows": "columns", "columns": "rows"}


class Fault(NamedTuple):
    """Text in a number's place. `line` is 0 where the source has no lines."""

    row: int
    column: int
    text: str
    line: int = 0


@dataclass(frozen=True)
class Axis:
    """The names along one side of a table, what the source says about them, and other names for them."""

    names: np.ndarray
    notes: dict[str, np.ndarray] = field(default_factory=dict)
    aliases: tuple[np.ndarray, ...] = ()

    def select(self, positions: np.ndarray) -> Axis:
        notes = {name: column[positions] for name, column in self.notes.items()}
        return Axis(self.names[positions], notes, tuple(names[positions] for names in self.aliases))


@dataclass(frozen=True)
class Table:
    """What every reader returns.

    Attributes:
        values: rows × columns, with NaN where a cell is missing or holds text.
        samples_in: `rows` or `columns`: where this kind of source has its samples.
        fixed: whether the format allows no other orientation.
        turned: whether the file's rows are this table's columns, as with a sparse matrix stored by columns.
        corner: the heading of the row names.
        scale: what the format says its values are, if it does.
        had_features_across: whether the features were a table's columns, where clinical variables stand too.
        layers: those of a cohort that is read again, whose samples are this table's columns.
    """

    source: str
    format: str
    values: Matrix
    rows: Axis
    columns: Axis
    samples_in: str = "columns"
    fixed: bool = False
    corner: str = ""
    scale: str | None = None
    denoised: bool = False
    faults: tuple[Fault, ...] = ()
    notices: tuple[str, ...] = ()
    turned: bool = False
    had_features_across: bool = False
    layers: Mapping[str, Cohort] = field(default_factory=dict)

    @property
    def is_screened(self) -> bool:
        """Whether it is a cohort that was read before."""
        return self.format in ("store", "Cohort")

    def transposed(self) -> Table:
        return replace(
            self,
            values=turned(self.values),
            rows=self.columns,
            columns=self.rows,
            samples_in=OTHER_SIDE[self.samples_in],
            faults=tuple(fault._replace(row=fault.column, column=fault.row) for fault in self.faults),
        )


@dataclass
class Findings:
    """What one reading turned up. Problems are gathered, so that they can all be told at once.

    Attributes:
        unused: the sheet's samples that the matrix lacks.
    """

    facts: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

    def leave_out(self, what: str, details: str = "") -> None:
        """Count something as dropped, and say so. `details` continue the notice's sentence."""
        self.dropped.append(what)
        self.notices.append(f"Left out {what}{details}.")

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))


def numbered(size: int) -> np.ndarray:
    """Names for an axis that has none: its positions, from 1."""
    return texts(map(str, range(1, size + 1)))


def require_within_limits(source: str, n_rows: int, n_columns: int) -> None:
    """Refuse a table that is too large whichever way round it lies."""
    if min(n_rows, n_columns) > MAX_SAMPLES or max(n_rows, n_columns) > MAX_FEATURES:
        raise too_large(source, f"at least {n_rows:,} rows and {n_columns:,} columns")


def too_large(source: str, size: str) -> InputError:
    return InputError(
        f"{source} has {size}. The limits are {MAX_SAMPLES:,} samples and {MAX_FEATURES:,} features. "
        "Give a part of it, or sum single cells per sample."
    )


def annotations_notice(headings: list[str]) -> str:
    return f"Read as {counted(len(headings), 'annotation')} of the features, not as samples: {listing(headings)}."
