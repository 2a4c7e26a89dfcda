"""Turning a matrix, so that its columns can be read as rows."""

import threading
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from omicsgpu.data.matrix import Matrix, copy_turned, spans
from omicsgpu.device.arrays import to_host
from omicsgpu.device.memory import allowance
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import checkpoint, track

_IN_MEMORY_BYTES = 1 << 26
_BAND_BYTES = 1 << 24
_THREADS = 3
"""Each holds a band, and one more band is being written."""
_MISFITS_BYTES = 1 << 25
_BYTES_PER_MISFIT = 48
"""Its place and its value, and their copies while they are put in order."""


def turned(matrix: Matrix, description: str = "Turning the matrix") -> Matrix:
    """The transpose, on the host. The matrix is read once, and a large one goes through a temporary file."""
    n_rows, n_columns = matrix.shape
    # Asking for the budget takes longer than turning one sample's file.
    if n_columns == 1 or n_rows * n_columns * matrix.dtype.itemsize <= allowance(_IN_MEMORY_BYTES):
        return _turned_band(matrix, slice(0, n_rows))
    return _TurnedBands(matrix, description)


def _turned_band(matrix: Matrix, band: slice) -> np.ndarray:
    n_columns = matrix.shape[1]
    result = np.empty((n_columns, band.stop - band.start), matrix.dtype)
    for piece in spans(result.shape[::-1]):
        checkpoint()
        rows = to_host(matrix[band.start + piece.start : band.start + piece.stop])
        copy_turned(rows, result[:, piece])
    return result


class _Packed(NamedTuple):
    """A turned band as it is written, and its misfits: their places in the whole transpose, and their values."""

    written: np.ndarray
    places: np.ndarray
    misfits: np.ndarray


def _packed_band(matrix: Matrix, most_misfits: int, band: slice) -> _Packed:
    """Nearly all counts fit 16 bits. Writing the file is the slowest step, so the few others are kept aside."""
    values = _turned_band(matrix, band)
    if values.dtype.kind in "iu" and values.itemsize > 2:
        narrow = values.astype(np.uint16)
        is_misfit = narrow != values
        if np.count_nonzero(is_misfit) <= most_misfits:
            rows, columns = np.divmod(np.flatnonzero(is_misfit), values.shape[1])
            return _Packed(narrow, rows * matrix.shape[0] + band.start + columns, values[rows, columns])
    return _Packed(values, np.empty(0, np.int64), np.empty(0, values.dtype))


class _TurnedBands:
    """Bands of a matrix's rows, each turned, one after another in a nameless file.

    A run of the matrix's columns is then one unbroken piece of each band.
    """

    def __init__(self, matrix: Matrix, description: str) -> None:
        self.shape = matrix.shape[::-1]
        self.dtype = matrix.dtype
        self._lock = threading.Lock()
        self._file = TemporaryFile()  # noqa: SIM115
        self._bands: list[tuple[slice, int, np.dtype]] = []

        band_bytes = allowance(_THREADS * _BAND_BYTES) // _THREADS
        bands = spans(matrix.shape, band_bytes // self.dtype.itemsize)
        most_misfits = allowance(_MISFITS_BYTES) // (_BYTES_PER_MISFIT * len(bands))
        packed_bands = ordered_map(partial(_packed_band, matrix, most_misfits), bands, workers=_THREADS)
        places = []
        misfits = []
        for band, packed in zip(bands, track(packed_bands, description, len(bands)), strict=True):
            self._bands.append((band, self._file.tell(), packed.written.dtype))
            self._file.write(packed.written.data)
            places.append(packed.places)
            misfits.append(packed.misfits)
        order = np.argsort(np.concatenate(places))
        self._places = np.concatenate(places)[order]
        self._misfits = np.concatenate(misfits)[order]

    def __del__(self) -> None:
        self._file.close()

    def __getitem__(self, rows: slice, /) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        result = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        for band, offset, dtype in self._bands:
            width = band.stop - band.start
            piece = np.empty((len(result), width), dtype)
            with self._lock:
                self._file.seek(offset + start * width * dtype.itemsize)
                self._file.readinto(piece.data)
            result[:, band] = piece
        first_place = start * self.shape[1]
        own = slice(*np.searchsorted(self._places, [first_place, first_place + result.size]))
        result.ravel()[self._places[own] - first_place] = self._misfits[own]
        return result
