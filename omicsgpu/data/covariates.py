"""Clinical columns of the sheet, as numbers that a model can take."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import cleaned, entry_key, named
from omicsgpu.data.names import bare, texts
from omicsgpu.data.quantities import is_text, numbers_in, shown_entries, without_codes
from omicsgpu.messages import InputError, counted, listing, notice

_BOUND = re.compile(r"^(?:[<>]=?|[≤≥~])\s*(?=[-\d.])|(?<=\d)\s*(?:\+|or (?:older|over|more))$")


def measurements_in(cohort: Cohort, column: str) -> np.ndarray:
    """A column's finite numbers, with NaN for other entries. A bound such as `>89` counts as its number."""
    numbers = numbers_in(cohort, column, (_BOUND.sub("", entry) for entry in cohort.sheet[column]))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def usual_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis, ignoring NaN: the limits beyond which a number is wild, such as an age of 999.

    They lie as far outside the middle 80% as that is wide, or at the extremes if those are nearer or it has no width.

    >>> [float(limit) for limit in usual_range(np.array([*range(50, 60), 999, np.nan]))]
    [50.0, 67.0]
    """
    rising = np.sort(values, axis=-1)
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True) - 1, 0)
    least, low, high, most = (
        np.take_along_axis(rising, places, axis=-1)[..., 0]
        for places in (0 * last, -(-last // 10), last * 9 // 10, last)
    )
    width = np.where(high > low, high - low, np.inf)
    return np.maximum(least, low - width), np.minimum(most, high + width)


@dataclass(frozen=True, eq=False)
class Coding:
    """Which *terms* the columns become: one for a column of numbers, and one for each level of a column of categories.

    Attributes:
        columns: each term's column of the sheet.
        levels: each term's level, or "" for a number.
        signed: the columns that had negative numbers in training, in which -9 is therefore no code for a blank.
    """

    columns: np.ndarray
    levels: np.ndarray
    signed: np.ndarray = field(default_factory=lambda: texts([]))

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(self.columns.tolist()))

    @property
    def names(self) -> list[str]:
        """Such as `age` and `stage=III`."""
        return [
            f"{column}={level}" if level else column
            for column, level in zip(self.columns, self.levels, strict=True)
        ]

    def read(self, cohort: Cohort) -> tuple[np.ndarray, list[str]]:
        """A cohort's terms × samples, as in `Covariates`, and notices. It may be one that training never saw."""
        headings = set(map(bare, cohort.sheet))
        if lacking := [name for name in self.column_names if bare(name) not in headings]:
            raise InputError(
                f"The model needs the covariates {listing(self.column_names, 30)}, and the samples have no column "
                f"{listing(lacking, 30)}. Give --samples a sheet with those columns; single entries may be blank."
            )
        values = np.empty((len(self.columns), cohort.n_samples))
        notices: list[str] = []
        for name in self.column_names:
            column = named(cohort.sheet, name, "The covariate")
            terms = self.columns == name
            if any(self.levels[terms]):
                values[terms] = _indicators(cohort, column, self.levels[terms], notices)
            else:
                values[terms] = _numbers(cohort, column, name in self.signed.tolist(), notices)
        return values, notices


def _indicators(cohort: Cohort, column: str, levels: np.ndarray, notices: list[str]) -> np.ndarray:
    entries = cohort.sheet[column]
    is_level = texts(map(entry_key, levels))[:, None] == texts(map(entry_key, entries))
    is_known = is_level.any(axis=0)
    _note_blanks(cohort, column, ~is_known & (cleaned(entries) != ""), "that training never saw", notices)
    return np.where(is_known, is_level, np.nan)


def _numbers(cohort: Cohort, column: str, signed: bool, notices: list[str]) -> np.ndarray:
    entries = cohort.sheet[column]
    numbers = measurements_in(cohort, column)
    if bounds := sorted(set(filter(_BOUND.search, entries[~np.isnan(numbers)]))):
        notices.append(notice(f"In the covariate {column!r}, took {listing(bounds)} as plain numbers."))
    measured = without_codes(numbers, signed=signed)
    is_code = np.isnan(measured) & ~np.isnan(numbers)
    _note_blanks(cohort, column, is_text(entries, numbers) | is_code, "that is no measurement", notices)
    return measured


def _note_blanks(cohort: Cohort, column: str, is_odd: np.ndarray, kind: str, notices: list[str]) -> None:
    if is_odd.any():
        notices.append(
            notice(
                f"Took the covariate {column!r} as blank for {counted(int(is_odd.sum()), 'sample')} with an entry "
                f"{kind}: {shown_entries(cohort, column, is_odd)}."
            )
        )


@dataclass(frozen=True, eq=False)
class Covariates:
    """`values` are terms × samples: a number, or 1 and 0 for a level. A blank entry is NaN in all its terms."""

    coding: Coding
    values: np.ndarray

    def take(self, samples: np.ndarray) -> "Covariates":
        return replace(self, values=self.values[:, samples])
