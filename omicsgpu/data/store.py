"""The versioned HDF5 store. docs/formats.md describes the format."""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, replacing
from omicsgpu.data.matrix import spans
from omicsgpu.data.stored_rows import RowReader
from omicsgpu.device.memory import size_text
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import InputError, track
from omicsgpu.version import __version__

STORE, MODEL = "store", "model"
FORMAT_VERSION = 1
_NAMES = ("feature_ids", "sample_ids", "zero_features")
_CHUNK_VALUES = 1 << 18


def write_store(cohort: Cohort, path: PathLike, values: Iterable[np.ndarray] | None = None) -> None:
    """Write a cohort. `values` are float64 blocks of features, in order, to store in place of its own."""
    shape = cohort.values.shape
    dtype = cohort.values.dtype if values is None else np.dtype(np.float64)
    stored = values
    if stored is None:
        cuts = spans(shape)
        stored = track(ordered_map(cohort.values.__getitem__, cuts), "Writing the store", len(cuts))
    chunks = (spans(shape, _CHUNK_VALUES)[0].stop, shape[1])
    about = {
        "scale": cohort.scale,
        "sheet": {name: list(column) for name, column in cohort.sheet.items()},
        "roles": dict(cohort.roles),
        "denoised": cohort.denoised,
        "notices": cohort.notices,
    }
    texts = {"about": json.dumps(about)} | {name: getattr(cohort, name) for name in _NAMES}
    text_bytes = sum(len("".join(text).encode()) + 64 * np.size(text) for text in texts.values())
    n_bytes = (shape[0] + chunks[0]) * shape[1] * dtype.itemsize + text_bytes
    with replacing(path) as temporary, _created(temporary, n_bytes + n_bytes // 500 + (1 << 17)) as file:
        stamp(file, STORE, FORMAT_VERSION)
        dataset = file.create_dataset("values", shape, dtype, chunks=chunks, fill_time="never")
        start = 0
        library_size = cohort.library_size * (values is None)
        for block in stored:
            dataset[start : start + len(block)] = block
            if values is not None:
                library_size += block.sum(axis=0)
            start += len(block)
        file["library_size"] = library_size
        for name, text in texts.items():
            file.create_dataset(name, data=text, dtype=h5py.string_dtype())


@contextmanager
def _created(path: Path, n_bytes: int) -> Iterator[h5py.File]:
    """A new HDF5 file with its disk space claimed in advance, since HDF5 does not survive a failed write."""
    # No other process knows this name, and some network file systems have no locks.
    with h5py.File(path, "w", rdcc_nbytes=0, locking=False) as file:
        if shutil.disk_usage(path).free < n_bytes:
            raise OSError(errno.ENOSPC, f"The store needs {size_text(n_bytes)} of free disk space")
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.id.get_vfd_handle(), 0, n_bytes)
        yield file
        file.flush()
        end = file.id.get_filesize()
    os.truncate(path, end)


def open_hdf5(path: PathLike) -> h5py.File:
    """Open any HDF5 file for streaming. Reads bypass HDF5's chunk cache, which would only add a copy."""
    try:
        try:
            # HDF5 refuses to open one file both with and without a lock, and the caller may open it too.
            return h5py.File(path, "r", rdcc_nbytes=0)
        except BlockingIOError:
            raise  # A writer holds the lock.
        except OSError:
            # Some network file systems have no locks, and a reader needs none.
            return h5py.File(path, "r", rdcc_nbytes=0, locking=False)
    except OSError as error:
        raise InputError(
            f"{path} is truncated, damaged or in use ({error}). Copy or make it again."
        ) from error


def stamp(file: h5py.File, kind: str, version: int) -> None:
    file.attrs.update(kind=f"omicsgpu-{kind}", format_version=version, written_by=__version__)


def _kind_of(path: PathLike) -> str | None:
    """`store` or `model`, for this package's own files."""
    if not Path(path).is_file() or not h5py.is_hdf5(path):
        return None
    with open_hdf5(path) as file:
        return {f"omicsgpu-{kind}": kind for kind in (STORE, MODEL)}.get(str(file.attrs.get("kind")))


def is_store(path: PathLike) -> bool:
    """Whether `open_store` is what should open this file, if only to say that it is a model."""
    return _kind_of(path) is not None


def open_versioned(path: PathLike, kind: str, newest: int) -> h5py.File:
    found = _kind_of(path)
    if found != kind:
        if found:
            what = f"is a {found}, not a {kind}"
        else:
            what = f"is not a {kind}" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {what}. A model is written by train, and a store by convert.")
    file = open_hdf5(path)
    version = file.attrs.get("format_version")
    if version not in range(1, newest + 1):
        file.close()
        raise InputError(
            f"{path} is a {kind} of format {version}, and omicsgpu {__version__} reads formats up to {newest}. "
            "Upgrade omicsgpu."
        )
    return file


class StoredMatrix:
    """A store's values. It is pickled as its path, so that a worker opens the store for itself."""

    def __init__(self, file: h5py.File) -> None:
        dataset = file["values"]
        self.path = str(Path(file.filename).resolve())
        self.shape = dataset.shape
        self.dtype = dataset.dtype
        self._library_size = file["library_size"][:]
        self._reader: RowReader | None = RowReader(dataset)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None}

    def __getitem__(self, features: slice, /) -> np.ndarray:
        start, stop, _ = features.indices(self.shape[0])
        out = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        self.read_into(start, out)
        return out

    def read_into(self, start: int, out: np.ndarray) -> None:
        """Fill a C-contiguous array of this dtype with the features from `start` on. Threads may call it at once."""
        # Two threads may each open the file, and each must keep its own reader alive while it reads.
        reader = self._reader or self._reopened()
        self._reader = reader
        reader.read(start, out)

    def _reopened(self) -> RowReader:
        """A worker may have its own copy of the store, which must hold the same cohort."""
        if _kind_of(self.path) == STORE:
            file = open_hdf5(self.path)
            dataset = file["values"]
            same_layout = (dataset.shape, dataset.dtype) == (self.shape, self.dtype)
            if same_layout and np.array_equal(file["library_size"][:], self._library_size):
                return RowReader(dataset)
        raise InputError(
            f"A worker cannot see {self.path}, or finds another file there. Convert the data to a store, "
            "and put it where every worker has it under the same path."
        )


def _packed(names: h5py.Dataset) -> np.ndarray:
    """Millions of names take a quarter of the memory as NumPy's strings that they would as Python's."""
    packed = np.empty(len(names), np.dtypes.StringDType())
    for span in spans((len(names), 1), _CHUNK_VALUES // 4):
        packed[span] = names.astype("T")[span]
    return packed


def open_store(path: PathLike) -> Cohort:
    """Open a store. Its values stay on disk, and the file stays open while the cohort lives."""
    file = open_versioned(path, STORE, FORMAT_VERSION)
    try:
        about = json.loads(file["about"][()])
        return Cohort(
            values=StoredMatrix(file),
            scale=about["scale"],
            library_size=file["library_size"][:],
            sheet={name: np.array(column, object) for name, column in about["sheet"].items()},
            roles=about["roles"],
            denoised=about["denoised"],
            notices=tuple(about["notices"]),
            feature_ids=_packed(file["feature_ids"]),
            sample_ids=file["sample_ids"].asstr()[:],
            zero_features=file["zero_features"].asstr()[:],
        )
    except (KeyError, OSError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is a damaged store ({error}). Make it again with convert.") from error
