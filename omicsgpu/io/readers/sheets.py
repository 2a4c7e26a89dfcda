"""Reading sample sheets: delimited text, workbooks, CLS, GEO series matrices, DataFrames and Series."""

import csv
import os
import re
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from omicsgpu.data.columns import FILE_HEADINGS, ROLE_NAMES, SAMPLE_HEADINGS
from omicsgpu.data.names import bare, distinct, text_of, texts
from omicsgpu.io.readers import formats
from omicsgpu.io.readers.geo import geo_columns
from omicsgpu.io.readers.lines import (
    R_ENDINGS,
    commonest,
    ending,
    filled,
    is_comment,
    open_text,
    read_line,
    separator_of,
    split,
)
from omicsgpu.io.readers.workbooks import cell_text, is_workbook, worksheet_cells
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import MAX_SAMPLES
from omicsgpu.messages import InputError, counted, listing

_MAX_LINES = 10 * MAX_SAMPLES


def read_sheet(samples: Any, notices: list[str]) -> Sheet:
    if not isinstance(samples, str | os.PathLike):
        return _from_pandas(samples)
    path = Path(samples)
    if is_workbook(path):
        cells = worksheet_cells(path, notices, usual="sample|meta|pheno|clinic|label")
        rows = [(line, list(map(cell_text, row))) for line, row in enumerate(cells, 1)]
        return _from_cells([(line, row) for line, row in rows if any(row)], "\t", path, notices)
    if ending(path) in R_ENDINGS:
        from omicsgpu.io.readers.r_data import sample_table_in

        return replace(_from_pandas(sample_table_in(path)), source=str(path))
    lines: list[str] = []
    with open_text(path) as stream:
        while (line := read_line(stream, path)) and not line.startswith("!series_matrix_table_begin"):
            lines.append(line.replace("\0", ""))
            if len(lines) > _MAX_LINES:
                raise InputError(f"{path} has over {_MAX_LINES:,} lines, the limit for a sample sheet.")
        written = [line for line in lines if line.strip()]
        if not written:
            raise InputError(f"The sample sheet {path} is empty. Export or copy it again.")
        if re.match(formats.GEO.opening, written[0]):
            return Sheet(str(path), geo_columns([split(line, "\t") for line in written]))
        if ".cls" in map(str.lower, path.suffixes) or re.match(r"\d+\s+\d+\s+1\s*#", "".join(written[:2])):
            return _from_cls(written, path, notices)
        return _from_rows(lines, path, notices)


def _from_pandas(samples: Any) -> Sheet:
    import pandas as pd

    if isinstance(samples, pd.Series):
        columns = {
            "sample": samples.index,
            "label" if samples.name in (None, "sample") else samples.name: samples,
        }
    elif isinstance(samples, pd.DataFrame):
        headings = distinct([text_of(heading) for heading in samples.columns])[0]
        columns = {heading: samples.iloc[:, at] for at, heading in enumerate(headings)}
        # Row numbers are IDs only where no column could be.
        counting = samples.index.name is None and samples.index.dtype.kind in "iu"
        if not counting or not any(bare(heading) in SAMPLE_HEADINGS + FILE_HEADINGS for heading in headings):
            columns = {samples.index.name or "": samples.index.get_level_values(0), **columns}
    else:
        raise InputError(f"samples must be a path, a DataFrame or a Series, not {type(samples).__name__}.")
    return Sheet(
        "the sample sheet", {text_of(name): texts(map(text_of, cells)) for name, cells in columns.items()}
    )


def _from_cls(lines: list[str], path: Path, notices: list[str]) -> Sheet:
    """Three lines: the numbers of samples and classes, the classes' names, and a label for each sample."""
    sizes = lines[0].split()
    labels = " ".join(lines[2:]).split()
    classes = lines[1].lstrip("#").split() if len(lines) > 2 else []
    if not classes or sizes[:2] != [str(len(labels)), str(len(classes))]:
        raise InputError(
            f"{path} is no CLS file of classes: it starts {lines[0].strip()[:30]!r}, and has "
            f"{len(labels):,} labels and {len(classes):,} class names. Correct it, or give a table."
        )
    codes = list(dict.fromkeys(labels))
    if not set(codes) <= set(classes):
        if set(codes) <= set(map(str, range(len(classes)))):
            codes = list(map(str, range(len(classes))))
        if len(codes) != len(classes):
            raise InputError(
                f"The labels {listing(codes)} of {path} do not fit its classes. Use their names."
            )
        meaning = dict(zip(codes, classes, strict=True))
        notices.append(
            f"The labels of {path} were read as {listing([f'{c} = {n}' for c, n in meaning.items()])}."
        )
        labels = [meaning[label] for label in labels]
    return Sheet(str(path), {"label": texts(labels)}, by_position=True)


def _from_rows(lines: list[str], path: Path, notices: list[str]) -> Sheet:
    separator = separator_of(lines[:200])
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    numbered = [(line, row) for line, row in numbered if any(row)]
    for line, row in numbered:
        if any(cell.count("\n") > 1 and cell.count(separator) > 1 for cell in row) and line == len(lines):
            raise InputError(f"A quote in {path} is never closed, in the row of {row[0][:30]!r}. Close it.")
    return _from_cells(numbered, separator, path, notices)


def _from_cells(
    numbered: list[tuple[int, list[str]]], separator: str, path: Path, notices: list[str]
) -> Sheet:
    """A sheet from the rows that are not blank, each with its line."""
    is_turned = _is_turned([row for _, row in numbered])
    if is_turned:
        notices.append(f"Read {path} with a column for each sample.")
        turned = zip_longest(*(row for _, row in numbered), fillvalue="")
        numbered = [(at + 1, list(column)) for at, column in enumerate(turned) if any(column)]
    at = _header_at([row for _, row in numbered])
    body = [(line, row) for line, row in numbered[at + 1 :] if row[1:] or not is_comment(row[0])]
    if not body:
        raise InputError(f"The sample sheet {path} has a header but no samples. Add a row for each sample.")
    if titles := [" ".join(filled(row))[:40] for _, row in numbered[:at] if not is_comment(row[0])]:
        notices.append(
            f"Left out {counted(len(titles), 'line')} above the header of {path}: {listing(titles)}."
        )
    header = numbered[at][1]
    header[0] = header[0].lstrip("# ")
    # R leaves out the heading over the row names.
    is_one_short = commonest([len(row) for _, row in body]) == len(header) + 1
    if is_one_short and any(row[len(header) :] > [""] for _, row in body):
        header = ["", *header]
    width = len(header)
    ragged = [
        f"line {line} has {len(row)}"
        for line, row in body
        if len(filled(row)) > width or (separator == " " and len(row) < width)
    ]
    if ragged:
        raise InputError(
            f"{counted(len(ragged), 'row')} of {path} cannot fit the header's {width} cells: "
            f"{listing(ragged)}. Put quotes around entries that hold the separator."
        )
    cells = zip(*((row + [""] * width)[:width] for _, row in body), strict=True)
    names = distinct(header)[0]
    columns = zip(names, header, cells, strict=True)
    filled_columns = {name: texts(column) for name, heading, column in columns if heading or any(column)}
    return Sheet(str(path), filled_columns, lines=() if is_turned else tuple(line for line, _ in body))


def _is_turned(rows: list[list[str]]) -> bool:
    """Whether the headings run down the first column, with the sample IDs along the first row."""
    if not rows or len(filled(rows[0])) < 3 or bare(rows[0][0]) not in ("", *SAMPLE_HEADINGS):
        return False
    across, down = ([bare(cell) for cell in cells] for cells in (rows[0], (row[0] for row in rows)))
    headings = ROLE_NAMES | {"time", "event", "value"}
    return headings.isdisjoint(across) and any(down.count(name) == 1 for name in headings & set(down))


def _header_at(rows: list[list[str]]) -> int:
    """The first row with a heading that sheets usually have; or else the first that is about full."""
    if not rows:
        return 0
    head = sorted(range(min(30, len(rows))), key=lambda at: is_comment(rows[at][0]))
    sizes = [sum(map(bool, row)) for row in rows]
    usual = commonest(sizes)
    full = [at for at in head if sizes[at] >= max(min(2, usual), usual - 1)]
    # A role's name may also be a class's, so it counts only down to the first row that is quite full.
    early = head[: next((at + 1 for at, row in enumerate(head) if sizes[row] >= usual), 0)]
    for headings, candidates in ((SAMPLE_HEADINGS + FILE_HEADINGS, full), (ROLE_NAMES, early)):
        for at in candidates:
            for column, cell in enumerate(rows[at]):
                # A heading comes once in its column, unlike a class that is called "patient" or "sample".
                if (
                    bare(cell) in headings
                    and sizes[at] >= usual - 1
                    and sum(row[column : column + 1] == [cell] for row in rows) == 1
                ):
                    return at
    return next((at for at in head if at in full or not rows[at][0]), head[0])
