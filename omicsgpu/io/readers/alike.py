"""Reading the files of one tool quickly, once one of them has been read with care.

A file that is laid out as that one, with the same names in the same order, needs only its numbers parsed.
"""

from dataclasses import dataclass, replace
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from omicsgpu.data.decimals import decimal_of
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.readers.layout import Layout, file_aliases
from omicsgpu.io.readers.lines import open_bytes, open_text, reading, split
from omicsgpu.io.readers.text import head_of, layout_of_lines, table_after, table_in
from omicsgpu.io.table import Axis, Table
from omicsgpu.messages import InputError

_LARGEST_BYTES = 1 << 27
_SHORT_HEAD_ROWS = 6
"""STAR's four rows of totals, and two features."""
_SAMPLED_CELLS = 200


@dataclass(frozen=True)
class Example:
    """One sample's file.

    Attributes:
        names: the cells of its features' names, as Arrow reads them.
        header: the bytes above its rows, if its sample is named by the file and not within it.
    """

    layout: Layout
    table: Table
    names: Any
    header: bytes | None
    n_bytes: int
    is_whole: bool

    def read(self, path: Path, options: ReadOptions) -> Table | None:
        """The table that the text reader would give; None for a file that is not just like the example."""
        if not path.is_file():
            return None
        try:
            content = _content(path, 2 * self.n_bytes)
            names, values = _columns(content, self.layout, is_whole=self.is_whole)
            if not names.equals(self.names):
                return None
            if self.header is not None and content.startswith(self.header):
                return replace(self.table, source=str(path), values=values, columns=_named_by_file(path))
            # The header may name the sample, or hold another measure in this column.
            lines = _first_lines(content, self.layout.start + _SHORT_HEAD_ROWS)
            with reading(path):
                head = [line.decode("utf-8-sig") for line in lines]
                layout = layout_of_lines(head, path, {**options, "decimal": "point"})
        except ValueError:
            return None
        return (
            table_in(layout, values, self.table.rows, []) if _shape(layout) == _shape(self.layout) else None
        )


def example_of(path: Path, options: ReadOptions) -> Example | None:
    """The example that a text file sets; None unless it is one sample, whose values the quick way gets right."""
    with open_text(path) as stream:
        head = head_of(stream, path)
        layout = layout_of_lines(head, path, options)
        if len(layout.value_columns) != 1 or layout.id_column is None or layout.decimal == "comma":
            return None
        table = table_after(head, stream, layout, quiet=True)
    for is_whole in (True, False):
        try:
            content = _content(path, _LARGEST_BYTES)
            names, quick = _columns(content, layout, is_whole=is_whole)
            header = _header(content, layout)
        except ValueError:
            continue
        if np.array_equal(quick, table.values[:]):
            return Example(layout, table, names, header, len(content), is_whole)
    return None


def _first_lines(content: bytes, n_lines: int) -> list[bytes]:
    return list(islice(BytesIO(content), n_lines))


def _named_by_file(path: Path) -> Axis:
    aliases = file_aliases(path)
    return Axis(aliases[0], {}, aliases)


def _header(content: bytes, layout: Layout) -> bytes | None:
    """The bytes above the rows; None if the sample's name stands in the header, or on the rows as a barcode."""
    lines = _first_lines(content, layout.start + 1)
    name = layout.columns.names[0]
    is_within = name in layout.header or name in split(lines[-1].decode(), layout.separator)
    if is_within or layout.measure is None or layout.columns.notes or name != file_aliases(layout.path)[0][0]:
        return None
    return b"".join(lines[:-1])


def _shape(layout: Layout) -> tuple[object, ...]:
    columns = (len(layout.header), layout.id_column, layout.value_columns.tolist(), layout.note_columns)
    return layout.separator, layout.format, layout.start, *columns


def _content(path: Path, most: int) -> bytes:
    with reading(path), open_bytes(path) as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise InputError(f"{path} is too large to read at once.")
    return content


def _columns(content: bytes, layout: Layout, *, is_whole: bool) -> tuple[Any, np.ndarray]:
    """The names and the values. Anything but an even table of plain numbers is a ValueError."""
    assert layout.id_column is not None
    headings = list(map(str, range(len(layout.header))))
    types = {
        headings[layout.id_column]: pa.binary(),
        headings[layout.value_columns[0]]: pa.uint32() if is_whole else pa.string(),
    }
    reading_options = csv.ReadOptions(
        use_threads=False, block_size=len(content) + 1, skip_rows=layout.start, column_names=headings
    )
    table = csv.read_csv(
        pa.BufferReader(content),
        reading_options,
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )
    if not len(table) or table.column(0).num_chunks != 1:
        raise InputError(f"{layout.path} is not one block of rows.")
    names, cells = (column.chunk(0) for column in table.columns)
    if not is_whole:
        if decimal_of(set(cells[:_SAMPLED_CELLS].to_pylist()), layout.separator, layout.path) == "comma":
            raise InputError(f"{layout.path} has decimal commas.")
        cells = cells.cast(pa.float64())
    values = np.frombuffer(cells.buffers()[1], np.uint32 if is_whole else np.float64, len(cells))
    return names, values[:, None]
