"""Reading the numbers in a column of the sheet: values, times and clinical measurements."""

import re
from collections.abc import Iterable

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import cleaned
from omicsgpu.data.decimals import decimal_of, is_number, number_in
from omicsgpu.messages import listing

_SHORT_CODES = (-9, -99)
_LONG_CODES = (-666, -999, -9999, -99999)
_FEW_CLASSES = 4
_SOME_CLASSES = 10
_MANY_CLASSES = 20
_QUANTITY = re.compile(r"(?<![a-z])(?:age|time|days|months|years|value|score)(?![a-z])")


def numbers_in(cohort: Cohort, column: str, entries: Iterable[str]) -> np.ndarray:
    """A column's entries as numbers, with NaN for the others. `--decimal` serves only where both marks fit all."""
    cells = [entry.replace("−", "-") for entry in entries]
    numeric = set(filter(is_number, cells))
    decimal = cohort.roles.get("decimal")
    if decimal is None or np.isnan([number_in(cell, decimal) for cell in numeric]).any():
        decimal = decimal_of(numeric, "", f"the column {column!r}")
    return np.array([number_in(cell, decimal) for cell in cells], float)


def is_signed(numbers: np.ndarray) -> bool:
    """Whether some are negative, other than the codes for a missing entry."""
    return bool(((numbers < 0) & ~np.isin(numbers, _SHORT_CODES + _LONG_CODES)).any())


def without_codes(numbers: np.ndarray, *, signed: bool) -> np.ndarray:
    """With NaN for codes such as -999. Among `signed` numbers, -9 and -99 are numbers too."""
    return np.where(np.isin(numbers, _LONG_CODES if signed else _SHORT_CODES + _LONG_CODES), np.nan, numbers)


def is_text(entries: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Which entries are neither one of their `numbers` nor missing."""
    return np.isnan(numbers) & (cleaned(entries) != "")


def shown_entries(cohort: Cohort, column: str, is_shown: np.ndarray) -> str:
    """Such as `'S1: -3', 'S2: -1'`."""
    pairs = zip(cohort.sample_ids[is_shown], cohort.sheet[column][is_shown], strict=True)
    return listing([f"{sample}: {entry}" for sample, entry in sorted(pairs)])


def looks_continuous(heading: str, entries: np.ndarray) -> bool:
    """Whether cleaned entries are measurements. Grades, doses and numbered tissues are few, and each is shared."""
    names, sizes = np.unique(entries[entries != ""], return_counts=True)
    is_numeric = np.array([is_number(name) for name in names], bool)
    if len(names) <= _FEW_CLASSES or is_numeric.mean() < 0.8:
        return False
    has_fractions = any(number_in(name.replace(",", "."), None) % 1 > 0 for name in names[is_numeric])
    is_named_so = bool(_QUANTITY.search(heading.lower()))
    return bool(
        np.count_nonzero(sizes == 1) >= 3
        or (len(names) > _SOME_CLASSES and has_fractions)
        or (len(names) > _MANY_CLASSES and (is_named_so or sizes.min() == 1))
    )
