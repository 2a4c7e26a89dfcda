"""Numbers as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection

from omicsgpu.messages import InputError, listing

GAPS = " \u00a0\u202f\u2009'\u2019"
MARKS = {"point": (".", ","), "comma": (",", ".")}


def number_pattern(decimal: str | None) -> str:
    """Numbers with this decimal mark. Their thousands may be set apart only if the mark is settled."""
    mark, other = MARKS[decimal or "point"]
    grouped = f"|[1-9][0-9]{{0,2}}(?:[{other}{GAPS}][0-9]{{3}})+" if decimal else ""
    digits = f"(?:[0-9]+{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


_READS = {decimal: re.compile(number_pattern(decimal)).fullmatch for decimal in MARKS}


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_READS["point"](cell) or _READS["comma"](cell))


def decimal_of(cells: Collection[str], separator: str, source: object) -> str | None:
    """The decimal mark that some distinct cells show; None if they need none.

    >>> decimal_of(["1,234", "0,5"], ";", "f"), decimal_of(["1,234", "1,234,567"], ";", "f")
    ('comma', 'point')
    """
    marked = [cell for cell in cells if not cell.isdigit()]
    point, comma = ({cell for cell in marked if reads(cell)} for reads in _READS.values())
    if point != comma:
        return "point" if len(point) >= len(comma) else "comma"
    # Both readings fit every cell. Commas are always in doubt; points, where they look like thousands.
    doubtful = sorted(cell for cell in point if "," in cell)
    dotted = sorted(cell for cell in point if "." in cell)
    whole = {len(cell) for cell in cells if cell.isdigit() and cell != "0"}
    if whole and max(whole) <= 3 and (separator == ";" or len(dotted) >= 5):
        doubtful += dotted
    if doubtful:
        raise InputError(
            f"In {source}, numbers such as {listing(doubtful, 3)} could have decimals or thousands. "
            "Name the decimal mark: --decimal point or --decimal comma."
        )
    return "point" if any(set(cell) & set(GAPS) for cell in point) else None


def number_in(cell: str, decimal: str | None) -> float:
    """NaN for a cell that is no number under this decimal mark.

    >>> number_in("1.234,5", "comma"), number_in("1,5", None)
    (1234.5, nan)
    """
    mark, other = MARKS[decimal or "point"]
    if not _READS[decimal or "point"](cell):
        return float("nan")
    return float(re.sub(f"[{other}{GAPS}]", "", cell).replace(mark, "."))
