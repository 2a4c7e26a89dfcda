"""Turning a matrix, so that its columns can be read as rows."""

import threading
from tempfile import TemporaryFile

import numpy as np

from omicsgpu.data.matrix import Matrix, spans
from omicsgpu.device.arrays import to_host
from omicsgpu.device.memory import allowance
from omicsgpu.device.threads import ordered_map
from omicsgpu.messages import checkpoint, track

_IN_MEMORY_BYTES = 1 << 26
_BAND_BYTES = 1 << 24
_THREADS = 3
"""Each holds a band, and one more band is being written."""
_TILE_ROWS = 256
"""Rows that are turned together: few enough for a cache line of each to stay in the cache."""


def turned(matrix: Matrix, description: str = "Turning the matrix") -> Matrix:
    """The transpose, on the host. The matrix is read once, and a large one goes through a temporary file."""
    n_rows, n_columns = matrix.shape
    if n_rows * n_columns * matrix.dtype.itemsize <= allowance(_IN_MEMORY_BYTES):
        return _turned_band(matrix, slice(0, n_rows))
    return _TurnedBands(matrix, description)


def _turned_band(matrix: Matrix, band: slice) -> np.ndarray:
    n_columns = matrix.shape[1]
    result = np.empty((n_columns, band.stop - band.start), matrix.dtype)
    for piece in spans(result.shape[::-1]):
        checkpoint()
        rows = to_host(matrix[band.start + piece.start : band.start + piece.stop])
        target = result[:, piece]
        for start in range(0, len(rows), _TILE_ROWS):
            target[:, start : start + _TILE_ROWS] = rows[start : start + _TILE_ROWS].T
    return result


class _TurnedBands:
    """Bands of a matrix's rows, each turned, one after another in a nameless file.

    A run of the matrix's columns is then one unbroken piece of each band.
    """

    def __init__(self, matrix: Matrix, description: str) -> None:
        self.shape = matrix.shape[::-1]
        self.dtype = matrix.dtype
        band_bytes = allowance(_THREADS * _BAND_BYTES) // _THREADS
        self._bands = spans(matrix.shape, band_bytes // self.dtype.itemsize)
        self._lock = threading.Lock()
        self._file = TemporaryFile()  # noqa: SIM115
        bands = ordered_map(lambda band: _turned_band(matrix, band), self._bands, workers=_THREADS)
        for band in track(bands, description, len(self._bands)):
            self._file.write(band.data)

    def __del__(self) -> None:
        self._file.close()

    def __getitem__(self, rows: slice, /) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        result = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        for band in self._bands:
            width = band.stop - band.start
            piece = np.empty((len(result), width), self.dtype)
            with self._lock:
                self._file.seek((band.start * self.shape[0] + start * width) * self.dtype.itemsize)
                self._file.readinto(piece.data)
            result[:, band] = piece
        return result
