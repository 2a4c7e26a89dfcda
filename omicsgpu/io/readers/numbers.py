"""Turning the cells of a piece of text into numbers."""

from typing import Any

import numpy as np

from omicsgpu.data.decimals import GAPS, MARKS, number_pattern
from omicsgpu.data.names import MISSING

NO_VALUE = MISSING | {"none"}
_GOES_ON = 1 << 15


def whole_numbers(data: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """The runs of digits that stop at `ends`, as integers; None if one has over 16 digits.

    Counts are most of what is read, and a general parser spends its time per cell. Here the value of the
    four digits before every byte is worked out at once, in small integers, and looked up per cell.
    """
    value = np.full(len(data) + 6, 255, np.uint8)
    np.subtract(data, ord("0"), out=value[6:])
    digit = value < 10
    value *= digit.view(np.uint8)
    pair = (value[1:] + value[:-1] * np.uint8(10)) * digit[1:].view(np.uint8)
    both = digit[1:] & digit[:-1]
    four = (pair[2:-3] * both[4:-1].view(np.uint8)).astype(np.uint16)
    four *= 100
    four += pair[4:-1]
    four[np.flatnonzero(both[4:-1] & both[2:-3] & digit[1:-5])] += _GOES_ON
    numbers = four.take(ends)
    longer = np.flatnonzero(numbers >= _GOES_ON)
    if not len(longer):
        return numbers
    at = ends[np.divmod(longer, ends.shape[1])]
    total = np.zeros(len(longer), np.int64)
    going = np.arange(len(longer))
    for place in range(0, 16, 4):
        group = four[at[going] - place].astype(np.int64)
        total[going] += group % _GOES_ON * 10**place
        going = going[group >= _GOES_ON]
    if len(going):
        return None
    numbers = numbers.astype(np.promote_types(np.min_scalar_type(total.max()), np.uint16))
    numbers.reshape(-1)[longer] = total
    return numbers


def any_numbers(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The cells from `starts` to `ends` as float64, by PyArrow; and the flat positions of those with text."""
    import pyarrow as pa

    shape = ends.shape
    starts = starts.ravel()
    ends = ends.ravel()
    # The bytes between two cells make a null entry, so that the array can lie over the text itself.
    offsets = np.empty(2 * len(ends), np.int32)
    offsets[0::2] = starts
    offsets[1::2] = ends
    valid = np.zeros(len(offsets) - 1, bool)
    valid[0::2] = present = (ends > starts) & ~((ends - starts == 2) & _spells_na(data, starts))
    buffers = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), offsets, data)]
    cells = pa.Array.from_buffers(pa.string(), len(valid), buffers)
    faults = np.empty(0, np.intp)
    try:
        numbers = None if decimal == "comma" else _floats(cells)[::2]
    except pa.ArrowInvalid:
        numbers = None
    if numbers is None:
        numbers, faults = dressed_numbers(cells.take(np.arange(0, len(cells), 2)).fill_null(""), decimal)
    return np.where(present, numbers, np.nan).reshape(shape), faults


def _spells_na(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.append((data[:-1] == ord("N")) & (data[1:] == ord("A")), False)[starts]


def _floats(cells: Any) -> np.ndarray:
    return np.frombuffer(cells.cast("float64").buffers()[1], np.float64, len(cells))


def dressed_numbers(cells: Any, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """An Arrow array of text as numbers, and where it has words. Slow, but reads quotes and any marks."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pc.utf8_trim(cells, '"\t\u00a0 ')
    fits = pc.match_substring_regex(cells, f"^(?:{number_pattern(decimal)})$")
    known = pc.or_(fits, pc.is_in(pc.utf8_lower(cells), pa.array(NO_VALUE)))
    cells = pc.if_else(fits, cells, "nan")
    if decimal:
        mark, other = MARKS[decimal]
        cells = pc.replace_substring(pc.replace_substring_regex(cells, f"[{other}{GAPS}]", ""), mark, ".")
    return _floats(cells), np.flatnonzero(~known.to_numpy(zero_copy_only=False))
