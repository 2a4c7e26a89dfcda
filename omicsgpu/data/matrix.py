"""Features × samples matrices that are read a block of features at a time."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

import numpy as np

BLOCK_VALUES = 1 << 21
_SPOOL_IN_MEMORY = 1 << 26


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


def narrowed(block: np.ndarray) -> np.ndarray:
    """The same values in the smallest dtype that holds them exactly."""
    if block.size == 0:
        return block.astype(np.uint8)
    low, high = block.min(), block.max()
    candidates = [np.min_scalar_type(int(high))] if 0 <= low <= high < 2**32 else []
    if candidates and block.dtype.kind in "iu":
        return block.astype(candidates[0], copy=False)
    for dtype in [*candidates, np.dtype(np.float32)]:
        with np.errstate(over="ignore"):
            small = block.astype(dtype, copy=False)
        if np.array_equal(small, block, equal_nan=bool(np.isnan(low))):
            return small
    return block.astype(np.float64, copy=False)


class Spool:
    """A matrix that grows by blocks of features, held in a nameless temporary file once it is large.

    Each block is kept in its own smallest dtype, since the whole matrix's is known only at the end.
    """

    def __init__(self, n_samples: int) -> None:
        self.shape: tuple[int, ...] = (0, n_samples)
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        self._file = SpooledTemporaryFile(_SPOOL_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._starts = [0]
        self._blocks: list[tuple[int, np.dtype[Any]]] = []

    def __del__(self) -> None:
        self._file.close()

    def append(self, block: np.ndarray) -> None:
        if not len(block):
            return
        block = np.ascontiguousarray(narrowed(block))
        with self._lock:
            self._blocks.append((self._file.seek(0, 2), block.dtype))
            self._file.write(block.data)
            self.shape = (self.shape[0] + len(block), self.shape[1])
            self._starts.append(self.shape[0])
            self.dtype = np.promote_types(self.dtype, block.dtype)

    def __getitem__(self, features: slice, /) -> np.ndarray:
        start, stop, _ = features.indices(self.shape[0])
        out = np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        row = start
        while row < stop:
            index = bisect_right(self._starts, row) - 1
            offset, dtype = self._blocks[index]
            piece = np.empty((min(stop, self._starts[index + 1]) - row, self.shape[1]), dtype)
            with self._lock:
                self._file.seek(offset + (row - self._starts[index]) * piece[0].nbytes)
                self._file.readinto(piece.data)
            out[row - start : row - start + len(piece)] = piece
            row += len(piece)
        return out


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
