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

from omicsgpu.data.checksums import CheckedFile, append_checksums
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, replacing
from omicsgpu.data.matrix import Subset, spans
from omicsgpu.data.stored_rows import RowReader
from omicsgpu.data.versioned import STORE, is_versioned, open_versioned, stamp
from omicsgpu.device.memory import size_text
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import InputError, notice, track

FORMAT_VERSION = 2
_NAMES = ("feature_ids", "sample_ids", "zero_features")
_OPTIONAL_NAMES = ("genes", "symbols")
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
    names = {name: getattr(cohort, name) for name in (*_NAMES, *_OPTIONAL_NAMES)}
    texts = {"about": json.dumps(about)} | {name: own for name, own in names.items() if own is not None}
    text_bytes = sum(len("".join(text).encode()) + 64 * np.size(text) for text in texts.values())
    n_bytes = (shape[0] + chunks[0]) * shape[1] * dtype.itemsize + text_bytes
    with replacing(path) as temporary:
        with _created(temporary, n_bytes + n_bytes // 500 + (1 << 17)) as file:
            stamp(file, STORE, FORMAT_VERSION)
            dataset = _end_to_end(file, shape, dtype, chunks)
            start = 0
            library_size = cohort.library_size if values is None else np.zeros(shape[1])
            for block in stored:
                dataset[start : start + len(block)] = block
                if values is not None:
                    library_size += block.sum(axis=0)
                start += len(block)
            file["library_size"] = library_size
            for name, text in texts.items():
                file.create_dataset(name, data=text, dtype=h5py.string_dtype())
            offset = dataset.id.get_chunk_info(0).byte_offset
            value_bytes = range(offset, offset + dataset.nbytes)
        append_checksums(temporary, value_bytes)


def _end_to_end(
    file: h5py.File, shape: tuple[int, ...], dtype: np.dtype[Any], chunks: tuple[int, int]
) -> h5py.Dataset:
    """The dataset of values. Chunks that are all placed at once have no index, and lie in one run of bytes."""
    placing = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    placing.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset("values", shape, dtype, chunks=chunks, fill_time="never", dcpl=placing)


@contextmanager
def _created(path: Path, n_bytes: int) -> Iterator[h5py.File]:
    """A new HDF5 file with its disk space claimed in advance, since HDF5 does not survive a failed write."""
    # No other process knows this name, and some network file systems have no locks.
    with h5py.File(path, "w", libver=("v110", "v110"), rdcc_nbytes=0, locking=False) as file:
        if shutil.disk_usage(path).free < n_bytes:
            raise OSError(errno.ENOSPC, f"The store needs {size_text(n_bytes)} of free disk space")
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.id.get_vfd_handle(), 0, n_bytes)
        yield file
        file.flush()
        end = file.id.get_filesize()
    os.truncate(path, end)


def is_store(path: PathLike) -> bool:
    """Whether `open_store` is what should open this file, if only to say that it is a model."""
    return is_versioned(path)


class StoredMatrix:
    """A store's values. It is pickled as its path, so that a worker opens the store for itself."""

    def __init__(self, file: h5py.File, reader: RowReader) -> None:
        dataset = file["values"]
        self.path = str(Path(file.filename).resolve())
        self.shape = dataset.shape
        self.dtype = dataset.dtype
        self._library_size = file["library_size"][:]
        self._reader: RowReader | None = reader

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
        if is_store(self.path):
            with open_versioned(self.path, STORE, FORMAT_VERSION) as (file, content):
                dataset = file["values"]
                same_layout = (dataset.shape, dataset.dtype) == (self.shape, self.dtype)
                if same_layout and np.array_equal(file["library_size"][:], self._library_size):
                    return RowReader(dataset, content)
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
    with open_versioned(path, STORE, FORMAT_VERSION) as (file, content):
        about = json.loads(file["about"][()])
        return Cohort(
            values=StoredMatrix(file, RowReader(file["values"], content)),
            scale=about["scale"],
            library_size=file["library_size"][:],
            sheet={name: np.array(column, object) for name, column in about["sheet"].items()},
            roles=about["roles"],
            denoised=about["denoised"],
            notices=tuple(about["notices"]),
            feature_ids=_packed(file["feature_ids"]),
            sample_ids=file["sample_ids"].asstr()[:],
            zero_features=file["zero_features"].asstr()[:],
            genes=_packed(file["genes"]) if "genes" in file else None,
            symbols=_packed(file["symbols"]) if "symbols" in file else None,
        )


def verify_store(data: object) -> None:
    """Read every byte of the store that a path names, or that a cohort reads from. Other data is passed over."""
    if isinstance(data, list | tuple) and len(data) == 1:
        verify_store(data[0])
    elif isinstance(data, Cohort):
        verify_store(data.values)
    elif isinstance(data, Subset):
        verify_store(data.matrix)
    elif isinstance(data, StoredMatrix):
        verify_store(data.path)
    elif isinstance(data, str | os.PathLike) and is_store(data):
        with open_versioned(data, STORE, FORMAT_VERSION) as (_, content):
            if isinstance(content, CheckedFile):
                content.verify_all()
            else:
                notice(f"{data} is of format 1, which has no checksums to show damage. Convert it again.")
