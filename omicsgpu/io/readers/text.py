"""Streaming a delimited table or a workbook."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, cast

from omicsgpu.data.cohort import DENOISED_MARK
from omicsgpu.data.matrix import Spool
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.device.memory import reuse_freed_memory
from omicsgpu.device.threads import ordered_map
from omicsgpu.io.readers import formats
from omicsgpu.io.readers.layout import Layout, layout_of
from omicsgpu.io.readers.lines import WORKBOOKS, is_comment, open_text, read_line
from omicsgpu.io.readers.pieces import names_in, parse
from omicsgpu.io.table import Axis, Fault, Table, annotations_notice, numbered, require_within_limits
from omicsgpu.messages import InputError, counted, listing, track

PIECE_CHARACTERS = 1 << 20
_MAX_FAULTS = 200_000
_MAX_HEAD_LINES = 10_000
_ENOUGH_HEAD = ((200, 0), (40, 1 << 18), (6, 1 << 22))


@dataclass
class _Pieces:
    """The rest of a stream, in runs of whole lines. Its length is a guess, good for sharing out work."""

    first: str
    stream: IO[str]
    path: Path

    def __len__(self) -> int:
        packed = self.path.suffix.lower() in (".gz", ".bz2", ".xz")
        return self.path.stat().st_size * (3 if packed else 1) // PIECE_CHARACTERS + 1

    def __iter__(self) -> Iterator[str]:
        first = self.first
        while text := first + self.stream.read(PIECE_CHARACTERS) + read_line(self.stream, self.path):
            yield text if text.endswith("\n") else text + "\n"
            first = ""


def read_text(path: Path, options: ReadOptions, *, quiet: bool = False) -> Table:
    """Read any format of `formats.FORMATS`. `quiet` shows no progress."""
    notices: list[str] = []
    worksheet = options.get("dataset")
    with open_text(path, notices, usual="count|expr|matrix|data$", worksheet=worksheet) as stream:
        head = _head(stream, path)
        layout = layout_of(head, path, options)
        pieces = _Pieces("".join(head[layout.start :]), stream, path)
        values, rows, faults = _read_rows(pieces, layout, quiet or len(pieces) < 32)
    kind = layout.format
    name = "xlsx" if kind is formats.PLAIN and path.suffix.lower() in WORKBOOKS else kind.name
    denoised = DENOISED_MARK in layout.header[:2]
    if kind is formats.HTSEQ and any(name.startswith("_") for name in rows.names[-5:]):
        layout.scale = "counts"
    return Table(
        str(path),
        name if layout.measure is None else f"{name} ({layout.measure})",
        values,
        rows,
        layout.columns,
        fixed=kind.fixed or denoised,
        corner="" if layout.id_column is None else layout.header[layout.id_column],
        scale="log" if denoised else layout.scale,
        denoised=denoised,
        faults=tuple(faults),
        notices=(*notices, *layout.notices),
    )


def _head(stream: IO[str], path: Path) -> list[str]:
    """Enough lines to tell the layout by: the fewer, the longer they are."""
    lines: list[str] = []
    n_rows = size = 0
    while len(lines) < _MAX_HEAD_LINES and (line := read_line(stream, path)):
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
        if any(n_rows >= rows and size >= least for rows, least in _ENOUGH_HEAD):
            break
    if lines and "\0" in lines[0]:
        raise InputError(f"{path} is not a text table. Save it as 'CSV UTF-8', xlsx, Parquet or HDF5.")
    if any(line.lstrip('"').startswith("Unassigned_") for line in lines[:4]):
        raise InputError(
            f"{path} is featureCounts' summary, not its counts. Give the file without '.summary'."
        )
    return lines


def _read_rows(pieces: _Pieces, layout: Layout, quiet: bool) -> tuple[Spool, Axis, list[Fault]]:
    path = layout.path
    values = Spool(len(layout.value_columns))
    # Where the rows are features, the only use of an annotation is to stand in for a missing name.
    notes = dict(list(layout.note_columns.items())[: 1 if layout.format.fixed else None])
    word_columns = [*notes.values()] + ([] if layout.id_column is None else [layout.id_column])
    words: list[list[str]] = []
    faults: list[Fault] = []
    ragged: list[str] = []
    remarks: list[str] = []
    line = layout.start + 1
    reuse_freed_memory()
    parsed = ordered_map(
        partial(parse, layout=layout, word_columns=word_columns), cast(Sequence[str], pieces)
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
    if layout.n_rows not in (None, values.shape[0]):
        raise InputError(
            f"{path} declares {layout.n_rows:,} rows and has {values.shape[0]:,}. "
            "Copy it again if it was cut short, or correct its second line."
        )
    if remarks:
        layout.notices.append(f"Left out {counted(len(remarks), 'line')} of text: {listing(remarks)}.")
    columns = [names_in("".join(parts)) for parts in zip(*words, strict=True)]
    names = numbered(values.shape[0]) if layout.id_column is None else columns.pop()
    if layout.note_columns and layout.format.fixed:
        layout.notices.append(annotations_notice(list(layout.note_columns)))
    return values, Axis(names, dict(zip(notes, columns, strict=True)), tuple(columns)), faults
