"""The readers, beside the libraries that users would call."""

import gzip
import io
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pandas as pd
import rdata
import xlwt
from scipy import sparse
from scipy.io import mmread, mmwrite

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


def _write_tar(folder: Path, path: Path) -> None:
    """As GEO's: a plain tar of gzipped files."""
    with tarfile.open(path, "w") as archive:
        for file in sorted(folder.iterdir()):
            content = gzip.compress(file.read_bytes(), 6)
            member = tarfile.TarInfo(f"{file.name}.gz")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _write_zip(folder: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


def _read_archive(path: Path) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        shutil.unpack_archive(path, folder)
        return pd.concat(map(_text, sorted(Path(folder).iterdir())), axis=1)


def _beside(name: str, path: Path, peer_name: str, read: Callable[[Path], Any]) -> Row:
    """`read` gives features × samples."""
    ours = timed(partial(og.read, path, scale="counts"))
    peer = timed(partial(read, path))
    require_close(ours.result.library_size, np.asarray(peer.result.sum(axis=0)).ravel(), 1e-12)
    return Row(f"read {name}", ours, peer_name, peer)


def archives(data: Data) -> Iterator[Row]:
    folder = data.path(".folder", partial(_write_folder, data))
    for name, write in (("tar", _write_tar), ("zip", _write_zip)):
        path = data.path(f".{name}", partial(write, folder))
        yield _beside(f"{name} of per-sample files", path, "shutil and pandas", _read_archive)


def _write_xls(frame: pd.DataFrame, path: Path) -> None:
    book = xlwt.Workbook()
    page = book.add_sheet("counts")
    for row, cells in enumerate([["feature", *frame.columns], *frame.itertuples()]):
        for column, cell in enumerate(cells):
            page.write(row, column, cell)
    book.save(path)


def workbooks(data: Data) -> Iterator[Row]:
    """Of at most 100 samples, since xls has only 256 columns."""
    frame = _frame(data).iloc[:, :100]
    read = partial(pd.read_excel, index_col=0, engine="calamine")
    for name, write in (("xlsx", frame.to_excel), ("xls", partial(_write_xls, frame))):
        path = data.path(f".100.{name}", write)
        yield _beside(f"{name} of {frame.shape[1]} samples", path, "pandas with calamine", read)


def r_data(data: Data) -> Iterator[Row]:
    frame = _frame(data).astype(np.int32).rename_axis(None)
    frame.index = frame.index.astype(object)
    path = data.path(".rds", lambda path: rdata.write_rds(path, frame))
    yield _beside("R data frame", path, "rdata", rdata.read_rds)


def _write_market(data: Data, folder: Path) -> None:
    folder.mkdir()
    mmwrite(folder / "matrix.mtx", sparse.coo_array(data.counts.T.astype(np.int64)))
    (folder / "features.tsv").write_text("\n".join(data.cohort.feature_ids))
    (folder / "barcodes.tsv").write_text("\n".join(data.cohort.sample_ids))


def _read_market(folder: Path) -> pd.DataFrame:
    features, samples = (
        pd.read_csv(folder / name, header=None)[0] for name in ("features.tsv", "barcodes.tsv")
    )
    return pd.DataFrame(mmread(folder / "matrix.mtx").toarray(), features, samples)


def sparse_matrices(data: Data) -> Iterator[Row]:
    folder = data.path(".market", partial(_write_market, data))
    yield _beside("Matrix Market", folder, "SciPy and pandas", _read_market)
    matrix = sparse.csr_array(data.counts)
    ours = timed(partial(og.read, matrix))
    peer = timed(matrix.toarray)
    require_close(ours.result.library_size, peer.result.sum(axis=1), 0)
    yield Row("read a SciPy sparse matrix", ours, "toarray alone", peer)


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
    for name, (path, read) in forms.items():
        side = {"samples_in": "rows"} if "rows" in name else {}
        ours, peer = timed(partial(og.read, path, scale="counts", **side)), timed(partial(read, path))
        require_close(ours.result.library_size, peer.result.sum(), 1e-12)
        yield Row(f"read {name}", ours, "pandas" if "HDF5" not in name else "h5py", peer)
