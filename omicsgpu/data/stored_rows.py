"""Reading an HDF5 dataset's rows straight from its file.

h5py lets one thread read at a time. A store's chunks are whole rows, uncompressed, so once their places in
the file are known any number of threads can read them at once, into any buffer.
"""

from bisect import bisect_right
from typing import Any

import h5py
import numpy as np

from omicsgpu.data.checksums import CheckedFile, PlainFile, damaged
from omicsgpu.data.versioned import open_hdf5


class RowReader:
    """Reads runs of a matrix's rows, and needs the dataset no longer once it is made.

    A store of format 1 that another program has compressed or rechunked goes through h5py.
    """

    def __init__(self, dataset: h5py.Dataset, file: CheckedFile | PlainFile) -> None:
        self._file = file
        self._row_bytes = dataset.shape[1] * dataset.dtype.itemsize
        extents = {0: file.values.start} if isinstance(file, CheckedFile) else _extents(dataset)
        self._first_rows = [*extents, dataset.shape[0]]
        self._offsets = list(extents.values())
        self._repacked = None if extents else open_hdf5(dataset.file.filename)[dataset.name]

    def read(self, start: int, out: np.ndarray) -> None:
        """Fill a C-contiguous array of the dataset's dtype with the rows from `start` on."""
        stop = start + len(out)
        if self._repacked is not None:
            try:
                out[...] = self._repacked[start:stop]
            except OSError as error:
                raise damaged(self._repacked.file.filename, error) from error
            return
        row = start
        while row < stop:
            extent = bisect_right(self._first_rows, row) - 1
            end = min(stop, self._first_rows[extent + 1])
            offset = self._offsets[extent] + (row - self._first_rows[extent]) * self._row_bytes
            self._file.read_into(offset, out[row - start : end - start].view(np.uint8).data.cast("B"))
            row = end


def _extents(dataset: h5py.Dataset) -> dict[int, int]:
    """The runs of rows that lie end to end in the file: each one's first row, and its offset."""
    extents = {}
    end = None
    for chunk in _plain_chunks(dataset):
        if chunk.byte_offset != end:
            extents[chunk.chunk_offset[0]] = chunk.byte_offset
        end = chunk.byte_offset + chunk.size
    return extents


def _plain_chunks(dataset: h5py.Dataset) -> list[Any]:
    """All the chunks in order, or none unless they hold the rows just as memory does."""
    is_plain = (
        hasattr(dataset.id, "chunk_iter")
        and dataset.file.userblock_size == 0
        and dataset.chunks is not None
        and dataset.chunks[1] == dataset.shape[1]
        and dataset.id.get_create_plist().get_nfilters() == 0
    )
    if not is_plain:
        return []
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    chunks.sort(key=lambda chunk: chunk.chunk_offset)
    is_complete = len(chunks) * dataset.chunks[0] >= dataset.shape[0]
    return chunks if is_complete else []
