"""Reading the files of one tool quickly, once one of them has been read with care.

A file that is laid out as that one, with the same names in the same order, needs only its numbers parsed.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.readers.layout import Layout
from omicsgpu.io.readers.lines import open_bytes, open_text, reading
from omicsgpu.io.readers.numbers import decimal_of
from omicsgpu.io.readers.text import head_of, layout_of_lines, read_text, table_in
from omicsgpu.io.table import Axis, Table
from omicsgpu.messages import InputError

_LARGEST_BYTES = 1 << 27
_SHORT_HEAD_ROWS = 6
"""STAR's four rows of totals, and two features."""
_SAMPLED_CELLS = 200


@dataclass(frozen=True)
class Example:
    """One sample's file. `names` are its cells as Arrow reads them, and `rows` what the text reader made of them."""

    layout: Layout
    names: Any
    rows: Axis
    n_bytes: int
    is_whole: bool

    def read(self, path: Path, options: ReadOptions) -> Table | None:
        """The table that the text reader would give; None for a file that is not just like the example."""
        if not path.is_file():
            return None
        try:
            content = _content(path, 2 * self.n_bytes)
            head = content.split(b"\n", self.layout.start + _SHORT_HEAD_ROWS)[:-1]
            lines = [line.decode("utf-8-sig").rstrip("\r") + "\n" for line in head]
            with reading(path):
                layout = layout_of_lines(lines, path, {**options, "decimal": "point"})
            if _shape(layout) != _shape(self.layout):
                return None
            names, values = _columns(content, layout, is_whole=self.is_whole)
        except ValueError:
            return None
        return table_in(layout, values, self.rows, []) if names.equals(self.names) else None


def example_of(path: Path, options: ReadOptions) -> Example | None:
    """The example that a text file sets; None unless it is one sample, whose values the quick way gets right."""
    with open_text(path) as stream:
        layout = layout_of_lines(head_of(stream, path), path, options)
    if len(layout.value_columns) != 1 or layout.decimal == "comma":
        return None
    table = read_text(path, options, quiet=True)
    for is_whole in (True, False):
        try:
            content = _content(path, _LARGEST_BYTES)
            names, quick = _columns(content, layout, is_whole=is_whole)
        except ValueError:
            continue
        if np.array_equal(quick, table.values[:]):
            return Example(layout, names, table.rows, len(content), is_whole)
    return None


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
    if layout.id_column is None:
        raise InputError(f"{layout.path} has no names to compare.")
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
