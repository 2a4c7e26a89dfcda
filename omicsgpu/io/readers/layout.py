"""Working out from a text table's first lines where its header, names and numbers are."""

import re
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from omicsgpu.data.columns import ROLE_NAMES, is_annotation, is_identifier, named
from omicsgpu.data.decimals import decimal_of, is_number
from omicsgpu.data.names import bare, distinct, sample_of_path, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.gene_columns import heads_genes
from omicsgpu.io.readers import formats
from omicsgpu.io.readers.formats import SCALE_OF_MEASURE, Format
from omicsgpu.io.readers.geo import geo_columns
from omicsgpu.io.readers.lines import commonest, filled, is_comment, legible
from omicsgpu.io.readers.measures import are_measures, samples_and_measures
from omicsgpu.io.readers.numbers import NO_VALUE
from omicsgpu.io.table import Axis, annotations_notice, require_within_limits
from omicsgpu.messages import InputError, counted, listing

_BLANK, _ABSENT, _NUMBER, _TEXT = range(4)
_NO_NAME = ("", "x", "x1", "v1", "unnamed0")
_NO_SAMPLE = (*SCALE_OF_MEASURE, "value", "values", "reads", "expression", "v2", "x")


@dataclass
class Layout:
    """How to read the lines of a table.

    Attributes:
        start: the number of lines before the first row of values.
        header: a heading for every column.
        below: the lines of annotations between the two, as cells.
        id_column: the position of the row names; None where there are none.
        value_columns: the positions of the numbers, which `columns` names.
        note_columns: the positions of the annotations, by heading.
        wants_places: whether an annotation may need the rows' chromosomes, starts and ends.
        n_rows: how many rows the file says that it has.
    """

    path: Path
    separator: str
    format: Format = formats.PLAIN
    start: int = 0
    header: list[str] = field(default_factory=list)
    below: list[list[str]] = field(default_factory=list)
    id_column: int | None = 0
    value_columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    columns: Axis = field(default_factory=lambda: Axis(texts([])))
    note_columns: dict[str, int] = field(default_factory=dict)
    wants_places: bool = False
    measure: str | None = None
    scale: str | None = None
    decimal: str | None = None
    n_rows: int | None = None
    notices: list[str] = field(default_factory=list)


def layout_of(rows: list[list[str]], separator: str, path: Path, options: ReadOptions) -> Layout:
    layout = Layout(path, separator, wants_places=options.get("annotation") is not None)
    require_within_limits(str(path), 0, max(map(len, rows), default=1) - 1)
    if not any(map(any, rows)):
        raise InputError(f"{path} is empty. Export or copy it again.")
    kind_of = {cell: _kind(cell) for cell in {"", *chain.from_iterable(rows)}}
    layout.format = formats.format_of(separator.join(rows[0]), [])
    n_annotations = _read_gct(rows, layout) if layout.format is formats.GCT else 0
    if not layout.header:
        _find_header(rows, kind_of, layout)
    if layout.format is formats.PLAIN:
        layout.format = formats.format_of("", layout.header)
    width = len(layout.header)
    body = [_fitted(row, width) for row in rows[layout.start :] if len(filled(row)) > 1]
    if not body:
        raise _no_values(layout)
    _sort_columns(body, _kinds(body, kind_of, width), n_annotations, layout, options)
    _name_columns(rows, body, layout, options)
    sampled = layout.value_columns[:2000].tolist()
    layout.decimal = options.get("decimal") or decimal_of(
        {row[column] for row in body for column in sampled}, layout.separator, path
    )
    if layout.decimal == "comma" and not options.get("decimal"):
        layout.notices.append("Commas in numbers were read as decimal marks.")
    return layout


def _kind(cell: str) -> int:
    if not cell or cell.lower() in NO_VALUE:
        return _ABSENT if cell else _BLANK
    return _NUMBER if is_number(cell) else _TEXT


def _fitted(row: list[str], width: int) -> list[str]:
    return row[:width] + [""] * (width - len(row))


def _kinds(rows: list[list[str]], kind_of: dict[str, int], width: int) -> np.ndarray:
    cells = chain.from_iterable(_fitted(row, width) for row in rows)
    return np.frombuffer(bytes(map(kind_of.__getitem__, cells)), np.uint8).reshape(-1, width)


def _read_gct(rows: list[list[str]], layout: Layout) -> int:
    """Take the layout from the sizes on the second line. Return the number of annotation columns."""
    sizes = " ".join(rows[1]).split() if len(rows) > 2 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"{layout.path} starts as a GCT file, but its second line is not its size. Mend it.")
    if len(sizes) == 2:
        sizes += ["1", "0"]  # Version 1.2 has one column of annotations, and no rows of them.
    layout.n_rows, n_samples, n_annotations, n_below = map(int, sizes)
    layout.header = filled(rows[2])
    layout.start = 3 + n_below
    if len(layout.header) != 1 + n_annotations + n_samples:
        raise InputError(
            f"{layout.path} declares {counted(n_samples, 'sample')}, but its header has "
            f"{len(layout.header) - 1 - n_annotations:,}. Correct its second line."
        )
    layout.below = [["" if cell == "-666" else cell for cell in row] for row in rows[3 : layout.start]]
    return n_annotations


def _find_header(rows: list[list[str]], kind_of: dict[str, int], layout: Layout) -> None:
    """Set the header, the annotation rows below it, and the start of the values."""
    live = [index for index, row in enumerate(rows) if any(row) and not is_comment(row[0])]
    numeric = [rows[index] for index in live if any(kind_of[cell] == _NUMBER for cell in rows[index][1:])]
    numeric = numeric or [row for row in (rows[index] for index in live) if row[1:] and is_number(row[0])]
    if not numeric:
        raise _no_values(layout)
    usual = commonest([len(row) for row in numeric])
    width = max(2, *(len(filled(row)) for row in numeric if len(row) == usual))
    kinds = _kinds([rows[index] for index in live], kind_of, width)
    holds_numbers = (kinds == _NUMBER).any(axis=0)
    holds_numbers[0] &= not holds_numbers[1:].any()
    numbers, words, blanks = (
        (kinds[:, holds_numbers] == kind).sum(axis=1) for kind in (_NUMBER, _TEXT, _BLANK)
    )
    whole = np.array([len(rows[index]) >= width for index in live])
    is_values = whole & (numbers > 0) & (numbers >= words)
    is_full = is_values & (2 * blanks < holds_numbers.sum())
    first = int(np.argmax(is_full if is_full.any() else is_values))
    # A heading row is at least half full; titles and export details are not.
    above = [
        index
        for index, entries in zip(live[:first], (kinds >= _NUMBER).sum(axis=1), strict=False)
        if 2 * entries > holds_numbers.sum()
    ]
    at = _header_among(above, live[first], rows, int(holds_numbers.sum()), width, layout)
    titles = [
        " ".join(filter(None, rows[index])) for index in live if index < (live[first] if at is None else at)
    ]
    if titles and layout.format is not formats.GEO:
        shown = listing([title[:40] for title in titles])
        layout.notices.append(f"Left out {counted(len(titles), 'line')} above the table: {shown}.")
    if at is None:
        layout.start = live[first]
        layout.header = (
            formats.STAR_HEADER if layout.format is formats.STAR else [""] * (width - 1) + ["count"]
        )
        return
    layout.header = _widened(rows[at], width, usual, at, layout)
    layout.start = at + 1
    for position, index in enumerate(live[:first]):
        if index > at:
            row = rows[index]
            described = not row[0] or is_identifier(row[0]) or bare(row[0]) in ROLE_NAMES
            if not words[position] or not (described or (words[position] > 1 and not numbers[position])):
                break
            layout.below.append(([""] if len(row) == usual - 1 else []) + row)
            layout.start = index + 1


def _header_among(
    above: list[int], first: int, rows: list[list[str]], n_numeric: int, width: int, layout: Layout
) -> int | None:
    """Which row is the header, given the heading rows and the first row of numbers; None for none."""

    def has_corner(index: int) -> bool:
        return is_identifier(rows[index][0]) or bare(rows[index][0]) in _NO_NAME[:2]

    def variety(index: int) -> int:
        return len(set(rows[index][1:]) - {""}) + (len(rows[index]) < width)

    if len(above) > 1 and (
        bare(rows[above[-2]][0]) == "hybridizationref" or _repeats_measures(rows[above[-1]])
    ):
        return above[-2]
    best = max(
        above, key=lambda index: (variety(index), has_corner(index), any(rows[index + 1])), default=None
    )
    if best is not None and (has_corner(best) or not has_corner(first) or variety(best) >= variety(first)):
        return best
    # HTSeq's first row is nameless where the annotation has a gene with no ID.
    if has_corner(first) and not (rows[first] == ["", "0"] and layout.separator == "\t"):
        return first
    commented = next((index for index in reversed(range(first)) if any(rows[index])), None)
    if commented is not None and len(filled(rows[commented])) == width and layout.separator != " ":
        return commented
    if layout.format is formats.STAR:
        return None
    if n_numeric == 1:
        layout.format = formats.HTSEQ
        return None
    if all(map(is_number, filled(rows[first])[1:])) and len(rows[first]) >= width:
        raise InputError(
            f"{layout.path} seems to have no header: line {first + 1} holds {listing(rows[first], 4)}. Add a "
            "line of sample IDs above it; or, if those are the IDs, make its first cell 'gene' or 'sample'."
        )
    return first


def _repeats_measures(row: list[str]) -> bool:
    names = [bare(cell) for cell in row[1:13] if cell]
    return len(set(names)) < len(names) and any(name in SCALE_OF_MEASURE for name in names)


def _widened(row: list[str], width: int, n_fields: int, at: int, layout: Layout) -> list[str]:
    """A header with a heading for each column. R leaves out the one over the row names."""
    header = filled(row)
    header[0] = header[0].lstrip("# ") if is_comment(header[0]) else header[0]
    cornered = not header[0] or is_identifier(header[0])
    if len(row) == n_fields - 1 and not (cornered and len(header) >= width):
        shifted = not cornered or (len(row) == width - 1 and bare(header[0]) in ("genename", "symbol"))
        if shifted and (len(header) == width - 1 or n_fields == width or layout.separator == " "):
            return _fitted(["", *header], max(width, len(header) + 1))
    if len(row) < width or len(header) > n_fields:
        raise InputError(
            f"The header of {layout.path} (line {at + 1}) has {counted(len(row), 'cell')}, but its rows have "
            f"{n_fields:,}. Give each column one heading, and quote any name that holds the separator."
        )
    return _fitted(header, max(width, len(header)))


def _no_values(layout: Layout) -> InputError:
    if layout.format is formats.GEO:
        return InputError(
            f"{layout.path} holds no values, as is usual for a sequencing series. Give the series' "
            "supplementary table as the data, and this file as --samples."
        )
    return InputError(
        f"{layout.path} has no rows of numbers. A matrix needs a header, and rows that each hold a name and "
        "numbers, set apart by tabs, commas, semicolons or spaces. A sample sheet goes in --samples."
    )


def _sort_columns(
    body: list[list[str]], kinds: np.ndarray, n_annotations: int, layout: Layout, options: ReadOptions
) -> None:
    """Tell the row names and the annotations from the values."""
    header = layout.header
    is_text = (kinds == _TEXT).sum(axis=0) > 2 * (kinds == _NUMBER).sum(axis=0)
    if layout.format in (formats.GCT, formats.GEO):
        is_note = np.arange(len(header)) <= n_annotations
    else:
        is_note = is_text | np.array([is_annotation(name, options) for name in header])
        layout.id_column = _id_column(body, is_text, is_note, layout)
    is_note[0] |= bare(header[0]) in _NO_NAME and layout.id_column not in (0, None) and _counts_rows(body, 0)
    is_value = ~is_note & ((kinds != _BLANK).any(axis=0) | texts(header).astype(bool))
    if layout.id_column is not None:
        is_value[layout.id_column] = is_note[layout.id_column] = False
    layout.value_columns = np.flatnonzero(is_value)
    notes = np.flatnonzero(is_note).tolist()
    if layout.format.one_sample:
        notes = [column for column in notes if heads_genes(header[column])]
    headings = distinct([header[column] or f"column {column + 1}" for column in notes])[0]
    layout.note_columns = dict(zip(headings, notes, strict=True))
    if asked := options.get("feature_column"):
        _keep_feature_column(asked, layout)
    if not len(layout.value_columns):
        raise _no_values(layout)


def _counts_rows(body: list[list[str]], column: int) -> bool:
    """Whether a column holds the row numbers that R and pandas write. Filtering leaves gaps in them."""
    return all(row[column].isdigit() for row in body)


def _id_column(body: list[list[str]], is_text: np.ndarray, is_note: np.ndarray, layout: Layout) -> int | None:
    header = layout.header

    def flaws(column: int) -> tuple[bool, bool, bool]:
        cells = [row[column] for row in body]
        counting = bare(header[column]) in _NO_NAME and _counts_rows(body, column)
        return 2 * len(set(cells)) <= len(cells), bare(header[column]) in ROLE_NAMES, counting

    found = [at for at in np.flatnonzero(is_note).tolist() if is_text[at] or is_identifier(header[at])]
    if bare(header[0]) in _NO_NAME and any(row[0] for row in body):
        found.insert(0, 0)
    best = min(found, key=flaws, default=None)
    if best is not None and not all(flaws(best)[:2]):
        return best
    # A first heading that is numbered like the next ones stands over values, as they do.
    first, *others = (re.sub(r"\d+", "0", heading) for heading in header[:20])
    if first not in others and _counts_rows(body, 0) and len({row[0] for row in body}) == len(body) > 1:
        layout.notices.append(f"The numbers in the first column, {header[0]!r}, were taken as names.")
        return 0
    layout.notices.append("No column holds names, so the rows are numbered.")
    return None


def _keep_feature_column(asked: str, layout: Layout) -> None:
    """Make the column that was asked for the first annotation, which is read in every format."""
    heading = named(filter(None, layout.header), asked, "--feature-column", f"column of {layout.path}")
    column = layout.header.index(heading)
    layout.note_columns = {heading: column, **layout.note_columns}
    layout.value_columns = layout.value_columns[layout.value_columns != column]


def _cut_off_measures(header: np.ndarray, layout: Layout) -> np.ndarray | None:
    """Where the headings name both samples and measures, the measures; the header keeps the samples."""
    columns = layout.value_columns
    parts = samples_and_measures(header[columns].tolist(), is_known=layout.format is formats.MAXQUANT)
    if parts is None:
        return None
    measures = header.copy()
    header[columns], measures[columns] = parts
    is_measure = measures[columns] != ""
    if others := [layout.header[column] for column in columns[~is_measure]]:
        layout.notices.append(annotations_notice(others))
    layout.value_columns = columns[is_measure]
    if layout.format is formats.PLAIN:
        layout.format = formats.MEASURED
    return measures


def _scale_of(measure: str, body: list[list[str]], layout: Layout) -> str | None:
    if bare(measure) not in formats.INTENSITIES:
        return SCALE_OF_MEASURE.get(bare(measure))
    # No log has three digits before its point.
    cells = (row[column] for row in body for column in layout.value_columns)
    is_unlogged = bare(measure) != "value" and any(re.match(r"\d{3}", cell) for cell in cells)
    return "linear" if is_unlogged else None


def file_aliases(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The names that a file of one sample gives it: the file's own, and its folder's."""
    path = path.absolute()
    return texts([sample_of_path(legible(str(path)))]), texts([legible(path.parent.name)])


def _name_columns(rows: list[list[str]], body: list[list[str]], layout: Layout, options: ReadOptions) -> None:
    """Choose the measure, name the columns of values, and keep what the file says about them."""
    header = texts(layout.header)
    path = layout.path
    below = [texts(_fitted(row, len(header))) for row in layout.below]
    measures = header if layout.format.one_sample else None
    if below and (bare(header[0]) == "hybridizationref" or _repeats_measures(layout.below[0])):
        layout.format = formats.FIREHOSE
        measures = below.pop(0)
        samples = set(header[layout.value_columns])
        layout.note_columns = {
            name: at for name, at in layout.note_columns.items() if header[at] not in samples
        }
    if len(layout.value_columns) == 1 and bare(header[layout.value_columns[0]]) in _NO_SAMPLE:
        measures = header
    elif measures is None and are_measures(header[layout.value_columns]):
        layout.format = formats.ONE_SAMPLE
        measures = header
    elif measures is None:
        measures = _cut_off_measures(header, layout)
    if measures is not None:
        held = measures[layout.value_columns]
        layout.measure = formats.choose_measure(held.tolist(), options.get("measure"), path)
        samples = set(header[layout.value_columns])
        layout.value_columns = layout.value_columns[held == layout.measure]
        if measures is not header and (lacking := sorted(samples - set(header[layout.value_columns]))):
            layout.notices.append(f"Left out the samples with no {layout.measure!r}: {listing(lacking)}.")
        if layout.format in (formats.MEASURED, formats.MAXQUANT) and len(set(held)) > 1:
            layout.notices.append(
                f"Read the measure {layout.measure!r}; --measure picks from {listing(dict.fromkeys(held))}."
            )
        if layout.format is not formats.HTSEQ and layout.format is not formats.PLAIN:
            layout.scale = _scale_of(layout.measure, body, layout)
    elif options.get("measure"):
        raise InputError(f"{path} holds one measure. Leave out --measure.")
    if layout.format.counts is not None and re.search(layout.format.counts, path.name):
        layout.scale = "counts"
    names = header[layout.value_columns]
    of_file, of_folder = file_aliases(path)
    aliases: tuple[np.ndarray, ...] = ()
    if len(names) == 1:
        aliases = of_file, of_folder
    if measures is header:
        # Legacy TCGA files repeat their sample's barcode down the first column.
        barcodes = {row[0] for row in body} if bare(header[0]) == "barcode" else set()
        names = (texts(barcodes) if len(barcodes) == 1 and layout.id_column else of_file).repeat(len(names))
    elif layout.format in (formats.MEASURED, formats.MAXQUANT):
        # A sheet may list the whole headings.
        aliases = (texts(layout.header)[layout.value_columns], *aliases)
    elif all(name.lower().endswith((".bam", ".sam", ".cram")) for name in names):
        short = texts(map(sample_of_path, names))
        if len(set(short)) == len(short):
            layout.notices.append(f"Samples are named after their alignment files: {listing(short)}.")
            aliases = (names, *aliases)
            names = short
    notes = {row[0] or f"row {at + 2}": row[layout.value_columns] for at, row in enumerate(below)}
    if layout.format is formats.GEO:
        notes = geo_columns(rows)
        position = {name: at for at, name in enumerate(notes.pop("geo_accession", []))}
        order = [position.get(name, -1) for name in names]
        notes = {name: np.append(column, "")[order] for name, column in notes.items()}
    elif notes and layout.format is not formats.GCT:
        layout.notices.append(
            f"{counted(len(notes), 'row')} below the header held no values: {listing(notes)}."
        )
    layout.columns = Axis(names, notes, aliases)
