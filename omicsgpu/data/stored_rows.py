"""Reading an HDF5 dataset's rows straight from its file.

h5py lets one thread read at a time. A store's chunks are whole rows, uncompressed, so once their places in
the file are known any number of threads can read them at once, into any buffer.
"""

import os
from bisect import bisect_right
from typing import Any

import h5py
import numpy as np

from omicsgpu.messages import InputError


class RowReader:
    """Reads runs of a matrix's rows. A file that another program has compressed or rechunked goes through h5py."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        self._descriptor = dataset.file.id.get_vfd_handle()
        self._row_bytes = dataset.shape[1] * dataset.dtype.itemsize
        # An extent is a run of rows that lie end to end in the file.
        self._first_rows: list[int] = []
        self._offsets: list[int] = []
        end = None
        for chunk in _plain_chunks(dataset):
            if chunk.byte_offset != end:
                self._first_rows.append(chunk.chunk_offset[0])
                self._offsets.append(chunk.byte_offset)
            end = chunk.byte_offset + chunk.size
        self._first_rows.append(dataset.shape[0])

    def read(self, start: int, out: np.ndarray) -> None:
        """Fill a C-contiguous array of the dataset's dtype with the rows from `start` on."""
        stop = start + len(out)
        if not self._offsets:
            out[...] = self._dataset[start:stop]
            return
        row = start
        while row < stop:
            extent = bisect_right(self._first_rows, row) - 1
            end = min(stop, self._first_rows[extent + 1])
            offset = self._offsets[extent] + (row - self._first_rows[extent]) * self._row_bytes
            self._read_bytes(offset, out[row - start : end - start].view(np.uint8).data.cast("B"))
            row = end

    def _read_bytes(self, offset: int, buffer: memoryview) -> None:
        done = 0
        while done < len(buffer):
            n_bytes = os.preadv(self._descriptor, [buffer[done:]], offset + done)
            if not n_bytes:
                raise InputError(
                    f"{self._dataset.file.filename} was cut short while it was being read. Copy or make it again."
                )
            done += n_bytes


def _plain_chunks(dataset: h5py.Dataset) -> list[Any]:
    """All the chunks in order, or none unless they hold the rows just as memory does."""
    is_plain = (
        hasattr(os, "preadv")
        and hasattr(dataset.id, "chunk_iter")
        and dataset.file.driver == "sec2"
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
