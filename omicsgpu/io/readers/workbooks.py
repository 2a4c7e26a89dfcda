"""Reading the cells of Excel and OpenDocument workbooks."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from omicsgpu.data.columns import named
from omicsgpu.data.decimals import decimal_of
from omicsgpu.data.matrix import Spool, spans
from omicsgpu.data.names import text_of, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.readers import formats
from omicsgpu.io.readers.layout import Layout, layout_of
from omicsgpu.io.readers.lines import ending, first_bytes, is_comment, open_bytes, reading
from omicsgpu.io.readers.numbers import dressed_numbers
from omicsgpu.io.readers.text import MAX_HEAD_LINES, is_enough_head, rows_in, table_in, word_columns
from omicsgpu.io.table import Fault, Table, require_within_limits
from omicsgpu.messages import InputError, counted, listing

_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".ods")
_ZIP = b"PK\x03\x04"
_SIGNATURES = (b"\xd0\xcf\x11\xe0", _ZIP)
_NUMBERS = {int, float}
_SAMPLED_CELLS = 10_000


def is_workbook(path: Path) -> bool:
    # Sequencing companies give text tables the ending .xls, so that Excel opens them.
    return ending(path) in _ENDINGS or (ending(path) == ".xls" and first_bytes(path).startswith(_SIGNATURES))


def worksheet_cells(
    path: Path, notices: list[str], *, usual: str, title: str | None = None
) -> list[list[Any]]:
    """The rows of the worksheet `title`; by default, of the fullest visible one, among any with a `usual` title."""
    import python_calamine as calamine

    _require_whole(path)
    with (
        reading(path, calamine.CalamineError),
        open_bytes(path) as stream,
        calamine.CalamineWorkbook.from_filelike(stream) as book,
    ):
        visible = [
            page.name
            for page in book.sheets_metadata
            if page.visible == calamine.SheetVisibleEnum.Visible
            and page.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        if title is None:
            titles = [name for name in visible if re.search(usual, name, re.IGNORECASE)] or visible
        else:
            titles = [named(book.sheet_names, title, "--dataset", f"worksheet of {path}")]
        pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in titles)
        page = max(pages, key=_fullness, default=None)
        if page is None:
            raise InputError(f"{path} has no visible worksheet. Unhide the one with the table.")
        if title is None and len(visible) > 1:
            notices.append(f"Read the worksheet {page.name!r} of {path}, which has {listing(visible)}.")
        # With the blank rows at the top, a row has the number that Excel shows.
        n_above = page.start[0] if page.start else 0
        return [[""] * page.width] * n_above + page.to_python(preserve_errors=True)


def _require_whole(path: Path) -> None:
    """Verify the checksums of a workbook that is a zip archive. calamine stops reading before it reaches them."""
    if first_bytes(path).startswith(_ZIP):
        with (
            reading(path, BadZipFile, RuntimeError, ValueError),
            open_bytes(path) as stream,
            ZipFile(stream) as parts,
        ):
            if damaged := parts.testzip():
                raise BadZipFile(f"its part {damaged} fails its checksum")


def _fullness(page: Any) -> int:
    """How many of a worksheet's first rows hold two or more cells, to tell a table from a page of notes."""
    return sum(len(row) - row.count("") > 1 for row in page.to_python(nrows=30))


def cell_text(cell: Any) -> str:
    """A cell as text, on one line. An error, such as #DIV/0!, is spelled as Excel shows it."""
    return " ".join(text_of(getattr(cell, "value", cell)).split())


def read_workbook(path: Path, options: ReadOptions) -> Table:
    notices: list[str] = []
    rows = worksheet_cells(path, notices, usual="count|expr|matrix|data$", title=options.get("dataset"))
    # A cell that holds a number has no decimal mark to doubt.
    layout = layout_of(_head(rows), "\t", path, {**options, "decimal": "point"})
    layout.notices[:0] = notices
    lines = _lines_of_values(rows, layout)
    require_within_limits(str(path), len(lines), len(layout.value_columns))
    values = Spool(len(layout.value_columns))
    faults = []
    decimal = options.get("decimal")
    for span in spans((len(lines), len(layout.value_columns))):
        cells = np.array([rows[line] for line in lines[span]], object)[:, layout.value_columns]
        numbers, bad, decimal = _numbers(cells, decimal, layout)
        for row, column in bad:
            position = span.start + row
            faults.append(Fault(position, column, cell_text(cells[row, column])[:40], lines[position] + 1))
        values.append(numbers)
    words = [texts(cell_text(rows[line][column]) for line in lines) for column in word_columns(layout)]
    table = table_in(layout, values, rows_in(layout, words, len(lines)), faults)
    kind = table.format.replace(formats.PLAIN.name, ending(path).removeprefix("."))
    return replace(table, format=kind)


def _head(rows: list[list[Any]]) -> list[list[str]]:
    """Enough rows to tell the layout by, as text."""
    head = []
    n_rows = 0
    size = 0
    for row in rows[:MAX_HEAD_LINES]:
        head.append(list(map(cell_text, row)))
        if any(head[-1]) and not is_comment(head[-1][0]):
            n_rows += 1
            size += sum(map(len, head[-1])) + len(row)
        if is_enough_head(n_rows, size):
            break
    return head


def _lines_of_values(rows: list[list[Any]], layout: Layout) -> list[int]:
    """The positions of the rows below the header, but for blank ones and remarks."""
    width = len(layout.header)
    lines = []
    remarks = []
    overflowing = []
    for line, row in enumerate(rows[layout.start :], layout.start):
        n_filled = len(row) - row.count("")
        if n_filled == 1 and (" " in cell_text(row[0]) or is_comment(cell_text(row[0]))):
            remarks.append(cell_text(row[0])[:40])
        elif any(map(cell_text, row[width:])):
            overflowing.append(f"row {line + 1:,}")
        elif n_filled:
            lines.append(line)
    if overflowing:
        raise InputError(
            f"{layout.path} has cells to the right of its header in {counted(len(overflowing), 'row')}: "
            f"{listing(overflowing)}. Give their column a heading, or clear them."
        )
    if remarks:
        layout.notices.append(f"Left out {counted(len(remarks), 'line')} of text: {listing(remarks)}.")
    return lines


def _numbers(
    cells: np.ndarray, decimal: str | None, layout: Layout
) -> tuple[np.ndarray, list[list[int]], str | None]:
    """Cells as numbers; the places of those with words; and the decimal mark of numbers stored as text."""
    if set(map(type, chain.from_iterable(cells.tolist()))) <= _NUMBERS:
        return cells.astype(np.float64), [], decimal
    import pyarrow as pa

    is_text = np.array([type(cell) not in _NUMBERS for cell in cells.flat]).reshape(cells.shape)
    words = [cell_text(cell) for cell in cells[is_text]]
    numbers = np.where(is_text, np.nan, cells).astype(np.float64)
    if decimal is None:
        # Whole numbers that all lie below 1,000 are a sign that a point in the text sets thousands apart.
        whole = filter(str.isdigit, map(cell_text, cells[~is_text][:_SAMPLED_CELLS]))
        decimal = decimal_of({*words, *whole}, "\t", layout.path)
        if decimal == "comma":
            layout.notices.append("Commas in numbers were read as decimal marks.")
    numbers[is_text], bad = dressed_numbers(pa.array(words), decimal)
    return numbers, np.argwhere(is_text)[bad].tolist(), decimal
