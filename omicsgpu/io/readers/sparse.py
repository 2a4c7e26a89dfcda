"""Reading Matrix Market files, with the files of names beside them, and SciPy's sparse matrices."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from omicsgpu.data.columns import is_identifier
from omicsgpu.data.files import temporary_folder
from omicsgpu.data.matrix import Densified
from omicsgpu.data.names import bare, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.readers.lines import open_text, read_line, reading
from omicsgpu.io.readers.text import MAX_HEAD_LINES, MAX_SKIPPED_CHARACTERS, PIECE_CHARACTERS
from omicsgpu.io.table import Axis, Table, numbered, require_within_limits
from omicsgpu.messages import InputError, checkpoint, counted, listing

_NAME_FILE = re.compile(
    r"(?P<prefix>.*?)(?:(?P<features>features|genes|gene_?(?:names|ids)|transcripts)"
    r"|(?P<samples>barcodes|cells|samples|sample_?(?:names|ids))"
    r"|(?P<rows>rows|row_?names)|(?P<columns>cols|columns|col_?names))(?:\.(?:tsv|txt|csv))?(?:\.gz)?",
    re.IGNORECASE,
)
_IN_NUMBERS = b"0123456789+-.eE \t\nNaAnIif"
_LONGEST_ENTRY = 100
_NOTES = ("symbol", "feature_type")
"""What Cell Ranger writes after each feature's ID."""


def read_sparse(matrix: Any) -> Table:
    """Samples × features. Both are named by their positions from 0, as in a DataFrame without names."""
    source = "the sparse matrix"
    if matrix.ndim != 2:
        raise InputError("The sparse matrix must have two dimensions: samples × features.")
    require_within_limits("The sparse matrix", *matrix.shape)
    samples, features = (Axis(texts(map(str, range(size)))) for size in matrix.shape)
    return Table(source, "sparse matrix", _densified(matrix.T, source), features, samples, turned=True)


def _densified(matrix: Any, source: str) -> Densified:
    if matrix.dtype.kind == "c":
        raise InputError(f"There are complex numbers in {source}. Give a matrix of expression values.")
    return Densified(matrix)


def _written_lines(stream: IO[str], path: Path) -> Iterator[str]:
    """The lines that are not blank, up to the first long run of blank ones."""
    n_blank = 0
    while n_blank < MAX_HEAD_LINES and (line := read_line(stream, path)):
        n_blank = 0 if line.strip() else n_blank + 1
        if not n_blank:
            yield line


def _entries(path: Path) -> Any:
    """The matrix of a Matrix Market file, which SciPy reads from a checked copy.

    Left to itself SciPy cuts a number short at the first character that it does not expect, so that under the
    heading `integer` it reads 1e5 as 1. It also crashes on a last line that has a space and no end.
    """
    from scipy.io import mminfo, mmread

    with open_text(path) as stream, temporary_folder() as folder:
        copy = folder / "matrix.mtx"
        with copy.open("w", encoding="utf-8") as written:
            banner = read_line(stream, path).strip()
            written.write(re.sub(r"(?i)(?:unsigned-)?integer", "real", banner) + "\n")
            lines = islice(_written_lines(stream, path), MAX_HEAD_LINES)
            sizes = next((line.strip() for line in lines if not line.startswith("%")), "")
            written.write(sizes + "\n")
            written.flush()
            n_rows, n_columns, n_entries = mminfo(str(copy))[:3]
            require_within_limits(str(path), n_rows, n_columns)
            room = _LONGEST_ENTRY * n_entries + MAX_SKIPPED_CHARACTERS
            while text := stream.read(PIECE_CHARACTERS):
                checkpoint()
                if others := text.encode().translate(None, _IN_NUMBERS):
                    raise ValueError(f"its numbers hold {others[:10].decode(errors='replace')!r}")
                room -= written.write(text)
                if room < 0:
                    raise ValueError(f"it is past the limit of {MAX_SKIPPED_CHARACTERS:,} blank characters")
            written.write("\n")
        return mmread(str(copy))


def read_market(path: Path, options: ReadOptions) -> Table:
    if options.get("measure"):
        raise InputError(f"{path} holds one measure. Leave out --measure.")
    with reading(path, ValueError, OverflowError, MemoryError, RuntimeError):
        values = _densified(_entries(path), str(path))
    shape = values.shape
    files = _name_files(path, max(shape))
    # Cell Ranger writes features × samples, and kallisto's bustools the other way round.
    sizes = [len(files[role][1]) if role in files else None for role in ("features", "samples")]
    is_turned = "cells_x_" in path.name or (
        shape[0] != shape[1] and sizes[0] != shape[0] and (sizes[0] == shape[1] or sizes[1] == shape[0])
    )
    roles = ("samples", "features") if is_turned else ("features", "samples")
    axes = []
    notices = []
    for side, role, size in zip(("rows", "columns"), roles, shape, strict=True):
        if found := files.get(side) or files.get(role):
            axes.append(_axis(*found, size, f"{path} has {size:,} {side}", with_notes=role == "features"))
        else:
            usual = "features.tsv" if role == "features" else "barcodes.tsv"
            notices.append(f"The {side} of {path} are numbered, as no {usual} lies beside it to name them.")
            axes.append(Axis(numbered(size)))
    samples_in = "rows" if is_turned else "columns"
    return Table(str(path), "Matrix Market", values, axes[0], axes[1], samples_in, notices=tuple(notices))


def _name_files(matrix: Path, longest_side: int) -> dict[str, tuple[Path, list[list[str]]]]:
    """For each role, the file whose name starts most like the matrix's, with its rows."""
    found: dict[str, dict[int, list[tuple[Path, list[list[str]]]]]] = {}
    for path in sorted(matrix.parent.iterdir()):
        match = _NAME_FILE.fullmatch(path.name)
        prefix = match["prefix"].rstrip("._-") if match else ""
        if (
            not match
            or not path.is_file()
            or not re.match(rf"{re.escape(prefix)}(?:[._-]|$)" if prefix else "", matrix.name)
        ):
            continue
        rows = _rows(path, longest_side)
        # A table of samples is a sheet, whose order need not be the matrix's.
        is_sheet = bare(match["samples"] or "") == "samples" and any(row[1:] for row in rows)
        if not is_sheet:
            found.setdefault(str(match.lastgroup), {}).setdefault(len(prefix), []).append((path, rows))
    chosen = {}
    for role, by_prefix in found.items():
        best = by_prefix[max(by_prefix)]
        if len({tuple(row[0] for row in rows) for _, rows in best}) > 1:
            names = listing([path.name for path, _ in best])
            raise InputError(f"Several files could name the {role} of {matrix}: {names}. Keep one beside it.")
        chosen[role] = best[0]
    return chosen


def _rows(path: Path, most: int) -> list[list[str]]:
    """The cells of a file of names, without any header or the row numbers that R and pandas write."""
    with open_text(path) as stream:
        lines = list(islice(_written_lines(stream, path), 2 * most + 1000))
        separator = next((mark for mark in "\t,;" if all(mark in line for line in lines)), "\t")
        rows = [list(map(str.strip, row)) for row in csv.reader(lines, delimiter=separator) if any(row)]
    if len(rows) > 1 and not rows[0][0] and all(row[0].isdecimal() and row[1:] for row in rows[1:]):
        return [row[1:] for row in rows[1:]]
    has_header = rows and (is_identifier(rows[0][0]) or bare(rows[0][0]) in ("", "x", "cell", "cellid"))
    return rows[1:] if has_header else rows


def _axis(path: Path, rows: list[list[str]], size: int, side: str, *, with_notes: bool) -> Axis:
    if len(rows) != size:
        raise InputError(
            f"{side}, but {path.name} has {counted(len(rows), 'name')}. "
            "Put the files that were written with the matrix beside it, with one name to a line."
        )
    names, *others = (texts(column) for column in zip(*rows, strict=False))
    notes = {
        heading: column
        for heading, column in zip(_NOTES, others, strict=False)
        if with_notes and not np.array_equal(column, names)
    }
    return Axis(names, notes)
