"""Streaming a delimited table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from typing import IO, cast

import numpy as np

from omicsgpu.data.cohort import DENOISED_MARK
from omicsgpu.data.matrix import Matrix, Spool
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.device.memory import reuse_freed_memory
from omicsgpu.device.threads import ordered_map
from omicsgpu.io.gene_columns import heads_genes, heads_places
from omicsgpu.io.readers import formats
from omicsgpu.io.readers.layout import Layout, layout_of
from omicsgpu.io.readers.lines import (
    INNER_BREAK,
    is_comment,
    is_compressed,
    open_text,
    read_line,
    rest_of_quote,
    separator_of,
    split,
    with_inner_breaks,
)
from omicsgpu.io.readers.pieces import names_in, parse
from omicsgpu.io.table import Axis, Fault, Table, annotations_notice, numbered, require_within_limits
from omicsgpu.messages import InputError, counted, listing, track

PIECE_CHARACTERS = 1 << 20
MAX_HEAD_LINES = 10_000
MAX_SKIPPED_LINES = 2_000_000
"""Nearly twice a worksheet's rows, all of which Excel may write as empty cells."""
MAX_SKIPPED_CHARACTERS = 1 << 28
_MAX_FAULTS = 200_000
_ENOUGH_HEAD = ((200, 0), (40, 1 << 18), (6, 1 << 22))


@dataclass
class _Pieces:
    """The rest of a stream, in runs of whole lines. Its length is a guess, good for sharing out work."""

    first: str
    stream: IO[str]
    path: Path

    def __len__(self) -> int:
        return self.path.stat().st_size * (3 if is_compressed(self.path) else 1) // PIECE_CHARACTERS + 1

    def __iter__(self) -> Iterator[str]:
        first = self.first
        while text := first + self.stream.read(PIECE_CHARACTERS) + read_line(self.stream, self.path):
            text += "".join(rest_of_quote(text, self.stream, self.path))
            yield text if text.endswith("\n") else text + "\n"
            first = ""


def read_text(path: Path, options: ReadOptions, *, quiet: bool = False) -> Table:
    """Read any format of `formats.FORMATS`. `quiet` shows no progress."""
    with open_text(path) as stream:
        head = head_of(stream, path)
        return table_after(head, stream, layout_of_lines(head, path, options), quiet=quiet)


def table_after(head: list[str], stream: IO[str], layout: Layout, *, quiet: bool) -> Table:
    """The table of a file whose first lines have been read."""
    pieces = _Pieces("".join(head[layout.start :]).replace(INNER_BREAK, "\n"), stream, layout.path)
    first_line = 1 + layout.start + "".join(head[: layout.start]).count(INNER_BREAK)
    values, words, faults = _read_rows(pieces, layout, first_line, quiet or len(pieces) < 32)
    return table_in(layout, values, rows_in(layout, words, values.shape[0]), faults)


def layout_of_lines(head: list[str], path: Path, options: ReadOptions) -> Layout:
    separator = separator_of(head)
    rows = [split(line, separator) for line in head]
    for row, line in zip(rows, head, strict=True):
        if INNER_BREAK in line:
            row[:] = [cell.replace(INNER_BREAK, "\n") for cell in row]
    return layout_of(rows, separator, path, options)


def _notes_to_read(layout: Layout) -> dict[str, int]:
    """Where the rows are features, an annotation can only stand in for a missing name, or tell the gene."""
    return {
        heading: column
        for at, (heading, column) in enumerate(layout.note_columns.items())
        if not layout.format.fixed
        or at == 0
        or heads_genes(heading)
        or (layout.wants_places and heads_places(heading))
    }


def word_columns(layout: Layout) -> list[int]:
    """The positions of the annotations to read, and last, of the names."""
    notes = list(_notes_to_read(layout).values())
    return notes if layout.id_column is None else [*notes, layout.id_column]


def rows_in(layout: Layout, words: list[np.ndarray], n_rows: int) -> Axis:
    """The rows' names and annotations, from the cells of the `word_columns`."""
    names = numbered(n_rows) if layout.id_column is None else words[-1]
    notes = words if layout.id_column is None else words[:-1]
    return Axis(names, dict(zip(_notes_to_read(layout), notes, strict=False)), tuple(notes))


def table_in(layout: Layout, values: Matrix, rows: Axis, faults: list[Fault]) -> Table:
    """The table that a layout describes, given what its rows hold."""
    if layout.n_rows not in (None, values.shape[0]):
        raise InputError(
            f"{layout.path} declares {layout.n_rows:,} rows and has {values.shape[0]:,}. "
            "Copy it again if it was cut short, or correct its second line."
        )
    if layout.note_columns and layout.format.fixed and not layout.format.one_sample:
        layout.notices.append(annotations_notice(list(layout.note_columns)))
    kind = layout.format
    denoised = DENOISED_MARK in layout.header[:2]
    if kind is formats.HTSEQ and any(name.startswith("_") for name in rows.names[-5:]):
        layout.scale = "counts"
    return Table(
        str(layout.path),
        kind.name if layout.measure is None else f"{kind.name} ({layout.measure})",
        values,
        rows,
        layout.columns,
        fixed=kind.fixed or denoised,
        corner="" if layout.id_column is None else layout.header[layout.id_column],
        scale="log" if denoised else layout.scale,
        denoised=denoised,
        faults=tuple(faults),
        notices=tuple(layout.notices),
    )


def is_enough_head(n_rows: int, size: int) -> bool:
    """Whether so many rows, of so many characters, tell the layout: the longer they are, the fewer it takes."""
    return any(n_rows >= rows and size >= least for rows, least in _ENOUGH_HEAD)


def head_of(stream: IO[str], path: Path) -> list[str]:
    """Enough lines to tell the layout by."""
    lines: list[str] = []
    n_rows = 0
    size = 0
    n_skipped = 0
    while not is_enough_head(n_rows, size) and (line := read_line(stream, path)):
        lines.append(line)
        if (
            len(lines) == 2
            and lines[0].startswith("#1.3")
            and (last := line.split()[-1:])
            and last[0].isdecimal()
        ):
            n_rows -= int(last[0])
        if line.strip() and not is_comment(line):
            n_rows += 1
            size += len(line)
        else:
            n_skipped += len(line)
            _require_few_skipped(path, len(lines), n_skipped)
        if len(lines) == MAX_HEAD_LINES:
            if n_rows < 2:
                raise InputError(
                    f"{path} has no table in its first {MAX_HEAD_LINES:,} lines, which is the limit. "
                    "Remove the blank lines and comments above it."
                )
            break
    if lines and "\0" in lines[0]:
        raise InputError(f"{path} is not a text table. Save it as 'CSV UTF-8', xlsx, Parquet or HDF5.")
    if any(line.lstrip('"').startswith("Unassigned_") for line in lines[:4]):
        raise InputError(
            f"{path} is featureCounts' summary, not its counts. Give the file without '.summary'."
        )
    text = "".join(lines)
    if '"' not in text:
        return lines
    text += "".join(rest_of_quote(text, stream, path))
    return list(StringIO(with_inner_breaks(text)))


def _require_few_skipped(path: Path, n_lines: int, n_characters: int) -> None:
    if n_lines > MAX_SKIPPED_LINES or n_characters > MAX_SKIPPED_CHARACTERS:
        raise InputError(
            f"{path} has too many blank lines, comments or lines of text. The limits are {MAX_SKIPPED_LINES:,} "
            f"such lines, and {MAX_SKIPPED_CHARACTERS:,} characters in them. Remove them."
        )


def _read_rows(
    pieces: _Pieces, layout: Layout, line: int, quiet: bool
) -> tuple[Spool, list[np.ndarray], list[Fault]]:
    """The values, the cells of the `word_columns`, and the faults. `line` is the number of the first line."""
    path = layout.path
    values = Spool(len(layout.value_columns))
    words: list[list[str]] = []
    faults: list[Fault] = []
    ragged: list[str] = []
    remarks: list[str] = []
    skipped = np.zeros(2, np.int64)
    reuse_freed_memory()
    parsed = ordered_map(
        partial(parse, layout=layout, word_columns=word_columns(layout)), cast(Sequence[str], pieces)
    )
    for piece in parsed if quiet else track(parsed, f"Reading {path.name}", len(pieces)):
        faults += [
            fault._replace(row=fault.row + values.shape[0], line=fault.line + line) for fault in piece.faults
        ]
        ragged += [f"line {line + at:,} has {size:,}" for at, size in piece.ragged]
        remarks += piece.remarks
        words.append(piece.words)
        values.append(piece.values)
        line += piece.n_lines
        skipped += piece.skipped
        _require_few_skipped(path, *skipped)
        require_within_limits(str(path), *values.shape)
        if len(faults) + len(ragged) > _MAX_FAULTS:
            shown = listing(ragged or [f"{fault.text} on line {fault.line:,}" for fault in faults])
            raise InputError(f"{path} is no table of numbers: {shown}. Check the file, and --decimal.")
    if ragged:
        raise InputError(
            f"{counted(len(ragged), 'row')} of {path} cannot fit the header's "
            f"{len(layout.header):,} cells: {listing(ragged)}. "
            "The file may be cut short, or a name may hold an unquoted separator."
        )
    if remarks:
        layout.notices.append(f"Left out {counted(len(remarks), 'line')} of text: {listing(remarks)}.")
    return values, [names_in("".join(parts)) for parts in zip(*words, strict=True)], faults
