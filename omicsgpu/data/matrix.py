"""Features × samples matrices that are read a block of features at a time."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from io import BufferedRandom
from tempfile import TemporaryFile
from typing import Any, Protocol

import numpy as np

BLOCK_VALUES = 1 << 21
_SPOOL_IN_MEMORY = 1 << 26
_TILE_ROWS = 256
"""Rows that are turned together: few enough for a cache line of each to stay in the cache."""
_TILE_VALUES = 1 << 14


class Matrix(Protocol):
    """One row per feature. NumPy and CuPy arrays and h5py datasets all qualify."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, features: slice, /) -> Any: ...


def spans(shape: tuple[int, ...], n_values: int = BLOCK_VALUES) -> list[slice]:
    """Cut the rows into runs of about `n_values` values."""
    step = max(1, n_values // max(1, shape[1]))
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def narrowest(block: np.ndarray) -> np.dtype[Any]:
    """The smallest dtype that holds these values exactly."""
    if block.size == 0:
        return np.dtype(np.uint8)
    high = block.max()
    low = 0 if block.dtype.kind == "u" else block.min()
    candidates = [np.min_scalar_type(int(high))] if 0 <= low <= high < 2**32 else []
    if candidates and block.dtype.kind in "iu":
        return candidates[0]
    for dtype in [*candidates, np.dtype(np.float32)]:
        with np.errstate(over="ignore"):
            small = block.astype(dtype, copy=False)
        if np.array_equal(small, block, equal_nan=bool(np.isnan(low))):
            return dtype
    return np.dtype(np.float64)


def narrowed(block: np.ndarray) -> np.ndarray:
    """The same values in the smallest dtype that holds them exactly."""
    return block.astype(narrowest(block), copy=False)


def copy_turned(rows: np.ndarray, target: np.ndarray) -> None:
    """Write the transpose of `rows` into `target`, in tiles that stay in the cache."""
    step = max(_TILE_ROWS, _TILE_VALUES // max(1, rows.shape[1]))
    for start in range(0, len(rows), step):
        target[:, start : start + step] = rows[start : start + step].T


class Spool:
    """A matrix that grows by blocks of features. The first stay in memory; the rest go to a nameless file.

    Each block is kept in its own smallest dtype, since the whole matrix's is known only at the end.
    """

    def __init__(self, n_samples: int) -> None:
        self.shape: tuple[int, ...] = (0, n_samples)
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        self._file: BufferedRandom | None = None
        self._lock = threading.Lock()
        self._n_bytes = 0
        self._starts = [0]
        self._held: list[np.ndarray] = []
        self._written: list[tuple[int, np.dtype[Any]]] = []

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def append(self, block: np.ndarray) -> None:
        """Add a copy of some features."""
        if not len(block):
            return
        kept = np.empty(block.shape, narrowest(block))
        if abs(block.strides[0]) < abs(block.strides[1]):
            copy_turned(block.T, kept)
        else:
            kept[...] = block
        with self._lock:
            self._n_bytes += kept.nbytes
            if self._n_bytes <= _SPOOL_IN_MEMORY:
                self._held.append(kept)
            else:
                self._file = self._file or TemporaryFile()  # noqa: SIM115
                self._written.append((self._file.seek(0, 2), kept.dtype))
                self._file.write(kept.data)
            self.shape = (self.shape[0] + len(kept), self.shape[1])
            self._starts.append(self.shape[0])
            self.dtype = np.promote_types(self.dtype, kept.dtype)

    def __getitem__(self, features: slice, /) -> np.ndarray:
        start, stop, _ = features.indices(self.shape[0])
        out = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        row = start
        while row < stop:
            index = bisect_right(self._starts, row) - 1
            end = min(stop, self._starts[index + 1])
            out[row - start : end - start] = self._rows_of(index, row - self._starts[index], end - row)
            row = end
        return out

    def _rows_of(self, index: int, first: int, n_rows: int) -> np.ndarray:
        """Some rows of one block."""
        if self._file is None or index < len(self._held):
            return self._held[index][first : first + n_rows]
        offset, dtype = self._written[index - len(self._held)]
        rows = np.empty((n_rows, self.shape[1]), dtype)
        with self._lock:
            self._file.seek(offset + first * rows[0].nbytes)
            self._file.readinto(rows.data)
        return rows


class Densified:
    """A SciPy sparse matrix, which stays sparse and is made dense a block at a time."""

    def __init__(self, sparse: Any) -> None:
        from scipy.sparse import csr_array

        rows = csr_array(sparse, copy=True)
        rows.sum_duplicates()
        rows.data = narrowed(rows.data)
        self._rows = rows
        self.shape: tuple[int, ...] = rows.shape
        self.dtype: np.dtype[Any] = rows.dtype

    def __getitem__(self, features: slice, /) -> np.ndarray:
        return self._rows[features].toarray()


class Subset:
    """Some features (in rising order) and some samples (in any order) of another matrix."""

    def __init__(
        self, matrix: Matrix, *, features: np.ndarray | None = None, samples: np.ndarray | None = None
    ) -> None:
        self.matrix = matrix
        self.features, self.samples = (
            None if chosen is None or np.array_equal(chosen, np.arange(size)) else chosen
            for chosen, size in zip((features, samples), matrix.shape, strict=True)
        )
        self.dtype = matrix.dtype
        self.shape: tuple[int, ...] = (
            matrix.shape[0] if features is None else len(features),
            matrix.shape[1] if samples is None else len(samples),
        )

    def __getitem__(self, features: slice, /) -> np.ndarray:
        wanted = self.features
        block = self.matrix[features] if wanted is None else take_features(self.matrix, wanted[features])
        return block if self.samples is None else block.take(self.samples, axis=1)


def take_features(matrix: Matrix, features: np.ndarray) -> np.ndarray:
    """The rows at some rising positions. Rows that lie close together are read in one piece."""
    out = np.empty((len(features), matrix.shape[1]), matrix.dtype)
    block_of = features // max(1, BLOCK_VALUES // max(1, matrix.shape[1]))
    apart = (np.diff(features) * matrix.shape[1] > BLOCK_VALUES // 64) | (np.diff(block_of) > 0)
    done = 0
    for run in np.split(features, np.flatnonzero(apart) + 1) if len(features) else []:
        out[done : done + len(run)] = matrix[int(run[0]) : int(run[-1]) + 1][run - run[0]]
        done += len(run)
    return out


def blocks(matrix: Matrix) -> Iterator[np.ndarray]:
    """The whole matrix, in order."""
    return (matrix[span] for span in spans(matrix.shape))
