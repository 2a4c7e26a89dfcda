"""A matrix a sample at a time, for the steps that need all of one sample's features."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from omicsgpu.data.matrix import Matrix, Spool, spans
from omicsgpu.device.arrays import to_host
from omicsgpu.device.memory import allowance
from omicsgpu.device.threads import ordered_map
from omicsgpu.engine.source import Source
from omicsgpu.messages import track

R = TypeVar("R")

_BLOCK_BYTES = 1 << 27


def _transposed_blocks(matrix: Matrix) -> Iterator[np.ndarray]:
    """Blocks of whole columns, as rows. Each block costs one pass over the matrix."""
    n_rows, n_columns = matrix.shape
    for columns in spans((n_columns, n_rows), allowance(_BLOCK_BYTES) // matrix.dtype.itemsize):
        block = np.empty((columns.stop - columns.start, n_rows), matrix.dtype)
        for rows in spans(matrix.shape, 1 << 18):
            block[:, rows] = to_host(matrix[rows][:, columns]).T
        yield block


def each_profile(source: Source, function: Callable[[int, np.ndarray], R], description: str) -> Iterable[R]:
    """`function(position, values)` of every sample, on its input scale, on the host."""

    def results() -> Iterator[R]:
        start = 0
        for block in _transposed_blocks(source.values):
            yield from ordered_map(lambda item: function(*item), list(enumerate(block, start)))
            start += len(block)

    return track(results(), description, source.n_samples)


def _doubled_ranks(position: int, values: np.ndarray) -> np.ndarray:
    """Twice the mid-ranks, which makes them whole numbers."""
    if values.dtype.kind == "u" and values.max() < 16 * len(values):
        place, ties = values, np.bincount(values)
    else:
        _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (2 * np.cumsum(ties) - ties + 1).astype(np.uint32)[place]


class _Shares:
    """Doubled ranks, read as ranks over the number of features."""

    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, doubled: Matrix) -> None:
        self._doubled, self.shape = doubled, doubled.shape

    def __getitem__(self, features: slice, /) -> np.ndarray:
        return self._doubled[features] / (2 * self.shape[0])


def ranked(source: Source) -> Source:
    """Each value's mid-rank within its own sample, over the number of features."""
    by_sample, by_feature = Spool(source.n_features), Spool(source.n_samples)
    for ranks in each_profile(source, _doubled_ranks, "Ranking each sample"):
        by_sample.append(ranks[None])
    for block in _transposed_blocks(by_sample):
        by_feature.append(block)
    return replace(source, values=_Shares(by_feature), scale="log", library_size=None)
