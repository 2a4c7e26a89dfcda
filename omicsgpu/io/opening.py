"""Choosing the reader for some data, and turning its table so that the samples are columns."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from omicsgpu.data.names import bare
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.orientation import orientation_of
from omicsgpu.io.readers.annotated import read_anndata, read_hdf5
from omicsgpu.io.readers.folder import files_in, read_files
from omicsgpu.io.readers.lines import WORKBOOKS
from omicsgpu.io.readers.text import read_text
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import (
    MAX_FEATURES,
    MAX_SAMPLES,
    Findings,
    Table,
    annotations_notice,
    too_large,
)
from omicsgpu.messages import InputError, counted


def table_of(data: Any, sheet: Sheet | None, options: ReadOptions, findings: Findings) -> Table:
    if all(hasattr(data, name) for name in ("obs", "var", "layers")):
        return read_anndata(data, options)
    if hasattr(data, "iloc"):
        from omicsgpu.io.readers.frames import read_frame

        return read_frame(data if data.ndim == 2 else data.to_frame().T, options)
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(item, str | os.PathLike) for item in given):
        raise InputError(
            "The data must be a path, a list of paths, a Cohort, a DataFrame or an AnnData, "
            f"not {'an empty list' if not given else type(given[0]).__name__}."
        )
    if "" in given:
        raise InputError("The path of the data is empty. Name a file or a folder.")
    paths = [
        file
        for path in map(Path, given)
        for file in (files_in(path, options.get("samples"), findings.notices) if path.is_dir() else [path])
    ]
    if len(paths) == 1:
        return _read_file(paths[0], options)

    def load(path: Path) -> Table:
        table = _read_file(path, options, quiet=True)
        own = Findings()
        if table.values.shape[1] == 1:
            return table
        return replace(upright(table, sheet, options, own), notices=tuple(own.notices))

    source = str(given[0]) if len(given) == 1 else f"the list of {counted(len(paths), 'file')}"
    return read_files(paths, source, load)


def _read_file(path: Path, options: ReadOptions, *, quiet: bool = False) -> Table:
    suffix = path.suffix.lower()
    if path.is_file() and (suffix in (".h5", ".hdf5", ".h5ad", ".loom") or h5py.is_hdf5(path)):
        table = read_hdf5(path, options)
    elif options.get("dataset") and path.exists() and suffix not in WORKBOOKS:
        raise InputError(f"{path} is no HDF5 file or workbook. Leave out --dataset.")
    elif suffix in (".parquet", ".pq"):
        from omicsgpu.io.readers.frames import read_parquet

        table = read_parquet(path, options)
    else:
        table = read_text(path, options, quiet=quiet)
    return table


def upright(table: Table, sheet: Sheet | None, options: ReadOptions, findings: Findings) -> Table:
    """The table with its samples in columns."""
    findings.notices += table.notices
    findings.facts["format"] = table.format
    if not len(table.rows.names) or not len(table.columns.names):
        raise InputError(f"There are no values in {table.source}. Export it again.")
    side, reason = orientation_of(table, sheet, options)
    shown = side if not table.turned else "rows" if side == "columns" else "columns"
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
    table = table.transposed() if side == "rows" else table
    if table.rows.notes and not table.fixed:
        findings.notices.append(annotations_notice(list(table.rows.notes)))
    return table
