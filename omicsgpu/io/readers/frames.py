"""Reading DataFrames and Parquet files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import DENOISED_MARK
from omicsgpu.data.columns import ROLE_NAMES, is_annotation, is_identifier
from omicsgpu.data.matrix import BLOCK_VALUES, Spool, spans
from omicsgpu.data.names import bare, distinct, text_of, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.readers.lines import reading
from omicsgpu.io.readers.numbers import NO_VALUE
from omicsgpu.io.table import Axis, Fault, Table, require_within_limits
from omicsgpu.messages import InputError


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Table:
    return frame_table(frame, "the DataFrame", "DataFrame", "rows", options)


def frame_table(frame: pd.DataFrame, source: str, kind: str, samples_in: str, options: ReadOptions) -> Table:
    require_within_limits(source, *frame.shape)
    parts = (frame.iloc[span] for span in spans(frame.shape, 4 * BLOCK_VALUES))
    return _table(parts, source, kind, samples_in, options)


def text_columns(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each column as text, under a heading of its own."""
    headings, _ = distinct([text_of(heading) for heading in frame.columns])
    return {heading: texts(map(text_of, frame.iloc[:, at].tolist())) for at, heading in enumerate(headings)}


def read_parquet(path: Path, options: ReadOptions) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with reading(path, pa.ArrowException), pq.ParquetFile(path) as file:
        require_within_limits(str(path), file.metadata.num_rows, file.metadata.num_columns)
        batches = file.iter_batches(max(1024, 4 * BLOCK_VALUES // max(1, file.metadata.num_columns)))
        return _table((batch.to_pandas() for batch in batches), str(path), "Parquet", "columns", options)


def _table(
    parts: Iterable[pd.DataFrame], source: str, kind: str, samples_in: str, options: ReadOptions
) -> Table:
    """A table from successive rows of one frame. The first part settles what each column is."""
    values: Spool | None = None
    words: list[list[np.ndarray]] = []
    faults: list[Fault] = []
    for part in parts:
        if values is None:
            headings = _names(part.columns)
            is_note, is_object = _sort_columns(part, headings, options)
            chosen = np.flatnonzero(~is_note)
            corner = text_of(part.index.name)
            values = Spool(len(chosen))
            is_range = isinstance(part.index, pd.RangeIndex)
            unnamed = part.index.name is None and part.index.dtype.kind in "iu"
        block = part.iloc[:, chosen] if is_note.any() else part
        plain = ~is_object[chosen]
        dtypes = set(block.dtypes)
        if plain.all() and len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
            numbers = block.to_numpy()
        else:
            numbers = np.empty(block.shape)
            numbers[:, plain] = block.iloc[:, plain].to_numpy(np.float64, na_value=np.nan)
        for column in np.flatnonzero(~plain).tolist():
            numbers[:, column], bad = _numbers(block.iloc[:, column])
            faults += [Fault(values.shape[0] + row, column, str(block.iat[row, column])[:40]) for row in bad]
        # Each batch of a Parquet file counts its rows from zero again.
        index = part.index + values.shape[0] if is_range and kind == "Parquet" else part.index
        cells = [part.iloc[:, column] for column in np.flatnonzero(is_note)]
        words.append([_names(entries) for entries in (index, *cells)])
        values.append(numbers)
    if values is None or not len(chosen):
        raise InputError(f"There are no rows, or no columns of numbers, in {source}.")
    names, *cells = (np.concatenate(column) for column in zip(*words, strict=True))
    notes = dict(zip(distinct(headings[is_note].tolist())[0], cells, strict=True))
    aliases = (names, *notes.values())
    if unnamed:
        found = [
            heading
            for heading, entries in notes.items()
            if is_identifier(heading)
            or (bare(heading) not in ROLE_NAMES and 2 * len(set(entries)) > len(entries))
        ]
        if found and (is_range or is_identifier(found[0])):
            corner = found[0]
            names = notes.pop(found[0])
    denoised = DENOISED_MARK in (corner, part.columns.name)
    rows = Axis(names, notes, aliases)
    columns = Axis(headings[chosen])
    scale = "log" if denoised else None
    return Table(
        source,
        kind,
        values,
        rows,
        columns,
        samples_in,
        corner=corner,
        scale=scale,
        denoised=denoised,
        faults=tuple(faults),
    )


def _names(labels: pd.Index | pd.Series) -> np.ndarray:
    entries = labels.tolist()
    return texts(map(str.strip if set(map(type, entries)) == {str} else _name, entries))


def _name(label: object) -> str:
    return "|".join(map(text_of, label)) if isinstance(label, tuple) else text_of(label)


def _sort_columns(
    part: pd.DataFrame, headings: np.ndarray, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Which columns are annotations, and which are not of a numeric dtype."""
    is_object = np.array([dtype.kind not in "iuf" for dtype in part.dtypes], bool)
    is_note = np.array([is_annotation(heading, options) for heading in headings], bool)
    for column in np.flatnonzero(is_object & ~is_note):
        entries = part.iloc[:200, column]
        if entries.dtype.kind != "O" or isinstance(entries.dtype, pd.CategoricalDtype):
            is_note[column] = True
        else:
            numbers, bad = _numbers(entries)
            is_note[column] = len(bad) > 2 * np.isfinite(numbers).sum()
    return is_note, is_object


def _numbers(column: pd.Series) -> tuple[np.ndarray, list[int]]:
    """A column of objects as numbers, and the positions of the entries that are words."""
    entries = column.to_numpy(object)
    try:
        return entries.astype(np.float64), []
    except (TypeError, ValueError):
        cells = texts(map(text_of, entries))
    absent = pd.isna(pd.to_numeric(cells, errors="coerce"))
    bad = [row for row in np.flatnonzero(absent).tolist() if cells[row].lower() not in NO_VALUE]
    return np.where(absent, "nan", cells).astype(np.float64), bad
