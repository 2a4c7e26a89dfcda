"""Choosing the reader for some data, and turning its table so that the samples are columns."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from omicsgpu.data.names import bare
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.orientation import orientation_of
from omicsgpu.io.readers.annotated import read_anndata, read_hdf5
from omicsgpu.io.readers.archives import is_archive
from omicsgpu.io.readers.folder import read_files
from omicsgpu.io.readers.gathering import gathered
from omicsgpu.io.readers.lines import R_ENDINGS, ending, first_bytes
from omicsgpu.io.readers.sparse import read_market, read_sparse
from omicsgpu.io.readers.text import read_text
from omicsgpu.io.readers.unsupported import refuse_long_table, refuse_other_format
from omicsgpu.io.readers.workbooks import is_workbook, read_workbook
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import (
    MAX_FEATURES,
    MAX_SAMPLES,
    OTHER_SIDE,
    Findings,
    Table,
    annotations_notice,
    too_large,
)
from omicsgpu.messages import InputError, counted

if TYPE_CHECKING:
    from omicsgpu.io.readers.alike import Example


def table_of(
    data: Any, sheet: Sheet | None, options: ReadOptions, findings: Findings, example: "Example | None" = None
) -> Table:
    """`example` is that of a list's first file, if it has been read already."""
    if all(hasattr(data, name) for name in ("obs", "var", "layers")):
        return read_anndata(data, options)
    if hasattr(data, "iloc"):
        from omicsgpu.io.readers.frames import read_frame

        table = read_frame(data if data.ndim == 2 else data.to_frame().T, options)
        refuse_long_table(table)
        return table
    if hasattr(data, "tocsr"):
        return read_sparse(data)
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(item, str | os.PathLike) for item in given):
        raise InputError(
            "The data must be a path, a list of paths, a Cohort, a DataFrame, an AnnData or a sparse matrix, "
            f"not {'an empty list' if not given else type(given[0]).__name__}."
        )
    if "" in given:
        raise InputError("The path of the data is empty. Name a file or a folder.")
    with gathered(map(Path, given), options.get("samples")) as files:
        if len(files.paths) == 1:
            table = _reader_of(files.paths[0], options)(files.paths[0], options)
            refuse_long_table(table)
        else:
            source = str(given[0]) if len(given) == 1 else f"the list of {counted(len(files.paths), 'file')}"
            table = _read_several(
                files.paths, source, sheet, options, example or example_in(files.paths[0], options)
            )
    notices = tuple(map(files.as_given, (*files.notices, *table.notices)))
    return replace(table, source=files.as_given(table.source), notices=notices)


def _reader_of(path: Path, options: ReadOptions) -> Callable[[Path, ReadOptions], Table]:
    suffix = path.suffix.lower()
    if path.is_file() and (suffix in (".h5", ".hdf5", ".h5ad", ".loom") or h5py.is_hdf5(path)):
        return read_hdf5
    if is_workbook(path):
        return read_workbook
    if ending(path) in R_ENDINGS:
        from omicsgpu.io.readers.r_data import read_r_data

        return read_r_data
    if options.get("dataset") and path.exists():
        raise InputError(f"{path} is no HDF5 file, R data or workbook. Leave out --dataset.")
    if ending(path) == ".mtx":
        return read_market
    if suffix in (".parquet", ".pq"):
        from omicsgpu.io.readers.frames import read_parquet

        return read_parquet
    refuse_other_format(path, first_bytes(path))
    return read_text


def example_in(path: Path, options: ReadOptions) -> "Example | None":
    """The example that a text file of one sample sets for others. Its faults are told when it is read with them."""
    from omicsgpu.io.readers.alike import example_of

    with suppress(InputError):
        if path.is_file() and not is_archive(path) and _reader_of(path, options) is read_text:
            return example_of(path, options)
    return None


def _read_several(
    paths: list[Path], source: str, sheet: Sheet | None, options: ReadOptions, example: "Example | None"
) -> Table:
    def load(path: Path) -> Table:
        if example is not None and (table := example.read(path, options)):
            return table
        reader = _reader_of(path, options)
        table = read_text(path, options, quiet=True) if reader is read_text else reader(path, options)
        if table.values.shape[1] == 1:
            return table
        own = Findings()
        return replace(upright(table, sheet, options, own), notices=tuple(own.notices))

    return read_files(paths, source, load)


def upright(table: Table, sheet: Sheet | None, options: ReadOptions, findings: Findings) -> Table:
    """The table with its samples in columns."""
    findings.notices += table.notices
    findings.facts["format"] = table.format
    if not len(table.rows.names) or not len(table.columns.names):
        raise InputError(f"There are no values in {table.source}. Export it again.")
    side, reason = orientation_of(table, sheet, options)
    shown = OTHER_SIDE[side] if table.turned else side
    findings.facts["orientation"] = (
        "a file at a time" if table.fixed and side == "rows" else f"samples in {shown}, {reason}"
    )
    doubtful = reason == "as is usual" and bare(table.corner) == "sample" and side == "columns"
    if (side != table.samples_in and not options.get("samples_in")) or doubtful:
        findings.notices.append(
            f"Read {table.source} with {findings.facts['orientation']}; --samples-in overrides."
        )
    n_samples, n_features = table.values.shape if side == "rows" else table.values.shape[::-1]
    if n_samples > MAX_SAMPLES or n_features > MAX_FEATURES:
        raise too_large(
            table.source,
            f"{counted(n_samples, 'sample')} (see --samples-in) and {counted(n_features, 'feature')}",
        )
    findings.facts["read"] = f"{counted(n_samples, 'sample')} × {counted(n_features, 'row')}"
    if side == "rows":
        table = replace(table.transposed(), had_features_across=not table.fixed)
    if table.rows.notes and not table.fixed:
        findings.notices.append(annotations_notice(list(table.rows.notes)))
    return table
