"""The readers, beside pandas."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks.harness import Data, Row, command, require_close, timed
from omicsgpu.io.output import write_matrix


def _frame(data: Data) -> pd.DataFrame:
    return pd.DataFrame(data.counts.T, data.cohort.feature_ids, data.cohort.sample_ids).rename_axis("feature")


def _text(path: Path, separator: str = "\t") -> pd.DataFrame:
    return pd.read_csv(path, sep=separator, index_col=0)


def convert(data: Data) -> Iterator[Row]:
    table, out = data.table(".tsv"), data.path(".converted.h5")
    ours = command("convert", table, "--out", out, before=partial(out.unlink, missing_ok=True))
    peer = timed(lambda: _text(table))
    require_close(og.read(out).library_size, peer.result.sum(), 0)
    yield Row(
        "`convert` TSV",
        ours,
        "pandas.read_csv alone",
        peer,
        ratio=data.target(3),
        megabytes=data.target(1000),
    )
    yield Row("convert TSV", timed(lambda: og.convert(table, out=out)), "pandas.read_csv alone", peer)


def _write_folder(data: Data, folder: Path) -> None:
    for name, counts in zip(data.cohort.sample_ids, data.counts, strict=True):
        write_matrix(
            folder / f"{name}.tsv", "gene", data.cohort.feature_ids, np.array(["count"]), [counts[:, None]]
        )


def per_sample_files(data: Data) -> Iterator[Row]:
    files = sorted(data.path(".folder", partial(_write_folder, data)).iterdir())
    for some in (files[: len(files) // 4], files):
        ours = timed(partial(og.read, some))
        peer = timed(lambda some=some: pd.concat(map(_text, some), axis=1))  # type: ignore[misc]
        require_close(ours.result.library_size, peer.result.sum(), 0)
        yield Row(f"read {len(some)} per-sample files", ours, "pandas", peer)


def _write_loom(data: Data, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["matrix"] = data.counts.T
        file["row_attrs/Gene"], file["col_attrs/CellID"] = data.cohort.feature_ids, data.cohort.sample_ids


def _read_loom(path: Path) -> pd.DataFrame:
    with h5py.File(path) as file:
        return pd.DataFrame(
            file["matrix"][:], file["row_attrs/Gene"].asstr()[:], file["col_attrs/CellID"].asstr()[:]
        )


def formats(data: Data) -> Iterator[Row]:
    frame = _frame(data)
    forms: dict[str, tuple[Path, Callable[[Path], pd.DataFrame]]] = {
        "gzipped CSV": (data.table(".csv.gz"), partial(_text, separator=",")),
        "TSV of decimals": (data.path(".decimals.tsv", partial((frame / 8).to_csv, sep="\t")), _text),
        "TSV, samples in rows": (
            data.path(".rows.tsv", partial(frame.T.to_csv, sep="\t")),
            lambda path: _text(path).T,
        ),
        "Parquet": (data.path(".parquet", frame.to_parquet), pd.read_parquet),
        "HDF5 (loom)": (data.path(".loom", partial(_write_loom, data)), _read_loom),
    }
    if frame.size < 10**6:
        forms["xlsx"] = data.path(".xlsx", frame.to_excel), partial(pd.read_excel, index_col=0)
    for name, (path, read) in forms.items():
        side = {"samples_in": "rows"} if "rows" in name else {}
        ours, peer = timed(partial(og.read, path, scale="counts", **side)), timed(partial(read, path))
        require_close(ours.result.library_size, peer.result.sum(), 1e-12)
        yield Row(f"read {name}", ours, "pandas" if "HDF5" not in name else "h5py", peer)
