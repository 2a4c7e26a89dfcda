"""Each value as its rank within its own sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from omicsgpu.data.matrix import Matrix, spans
from omicsgpu.data.turning import turned
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.memory import budget
from omicsgpu.engine.profiles import BySample
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine

_DESCRIPTION = "Ranking each sample"
_DEVICE_BYTES_PER_VALUE = 32
"""The input, the doubled ranks and the shares, and room to work. A matrix that needs more is ranked on the host."""
_PIECE_VALUES = 1 << 16


def ranked(source: Source, engine: Engine) -> Source:
    """Each value's mid-rank within its own sample, over the number of features.

    >>> ranked(Source(np.array([[7], [0], [7], [9]])), Engine()).values[:].ravel()
    array([0.625, 0.25 , 0.625, 1.   ])
    """
    n_bytes = _DEVICE_BYTES_PER_VALUE * source.n_features * source.n_samples
    on_device = engine.device.is_cuda and n_bytes <= budget().device
    doubled: Array
    if on_device:
        doubled = _ranks_on_device(BySample(source, engine))
    else:
        doubled = turned(_DoubledRanks(turned(source.values)), _DESCRIPTION)
    result = replace(source, values=_Shares(doubled), scale="log", library_size=None)
    if on_device:
        result.on_device.append(doubled / np.float64(2 * source.n_features))
    return result


class _DoubledRanks:
    """A host matrix's rows, ranked as they are read."""

    dtype: np.dtype[Any]

    def __init__(self, rows: Matrix) -> None:
        self._rows = rows
        self.shape = rows.shape
        self.dtype = np.min_scalar_type(2 * rows.shape[1])

    def __getitem__(self, rows: slice, /) -> np.ndarray:
        values = self._rows[rows]
        doubled = np.empty(values.shape, self.dtype)
        for piece in spans(values.shape, _PIECE_VALUES):
            doubled[piece] = _doubled_ranks(values[piece])
        return doubled


class _Shares:
    """Doubled ranks, read on the host as ranks over the number of features."""

    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, doubled: Matrix) -> None:
        self._doubled = doubled
        self.shape = doubled.shape

    def __getitem__(self, features: slice, /) -> np.ndarray:
        return to_host(self._doubled[features]) / (2 * self.shape[0])


def _ranks_on_device(by_sample: BySample) -> Array:
    doubled = by_sample.device.xp.empty(by_sample.source.values.shape, np.uint32)
    for samples, ranks in by_sample.map(
        lambda samples, block: (samples, _doubled_ranks(block)), _DESCRIPTION
    ):
        doubled[:, samples] = ranks.T
    return doubled


def _doubled_ranks(values: Array) -> Array:
    """Twice the mid-ranks within each row, which makes them whole numbers."""
    if values.dtype.kind in "iu" and int(values.min()) >= 0 and int(values.max()) < 1 << 32:
        return _by_counting(values)
    return _by_sorting(values)


def _by_counting(counts: Array) -> Array:
    """Most counts are small, and are ranked by a histogram of each row. Only the large ones are sorted."""
    xp = device_of(counts).xp
    n_rows, n_columns = counts.shape
    large = min(n_columns // 8, np.iinfo(counts.dtype).max)
    bins = xp.minimum(counts, large, dtype=np.int64, casting="unsafe")
    bins += (large + 1) * xp.arange(n_rows)[:, None]
    # Not `bincount`, which in CuPy keeps a copy of all the bins for each block of threads.
    ties = xp.zeros((n_rows, large + 1), np.int32)
    xp.add.at(ties.ravel(), bins.ravel(), np.int32(1))
    doubled = (2 * xp.cumsum(ties, axis=1) - ties + 1).astype(np.uint32).take(bins)

    places = xp.flatnonzero(counts >= large)
    rows = places // n_columns
    keys = (rows << 32) + counts.ravel()[places].astype(np.int64)
    # In the order of the keys, a row's large counts end where those of all rows up to it do.
    offsets = n_columns - xp.cumsum(ties[:, large])
    doubled.ravel()[places] = _doubled_places(keys) + 2 * offsets[rows]
    return doubled


def _doubled_places(keys: Array) -> Array:
    """Twice the mid-ranks within a vector."""
    xp = device_of(keys).xp
    _, distinct, ties = xp.unique(keys, return_inverse=True, return_counts=True)
    return (2 * xp.cumsum(ties) - ties + 1)[distinct]


def _by_sorting(values: Array) -> Array:
    xp = device_of(values).xp
    n_rows, n_columns = values.shape
    order = (xp.argsort(values, axis=1) + n_columns * xp.arange(n_rows)[:, None]).ravel()
    rising = values.ravel()[order]
    # One place more, to start a tie after the last.
    starts_tie = xp.ones(values.size + 1, bool)
    starts_tie[1:-1] = rising[1:] != rising[:-1]
    starts_tie[::n_columns] = True
    starts = xp.flatnonzero(starts_tie)
    of_tie = 2 * (starts[:-1] % n_columns) + xp.diff(starts) + 1
    doubled = xp.empty(values.size, np.uint32)
    doubled[order] = of_tie[xp.cumsum(starts_tie[:-1]) - 1]
    return doubled.reshape(values.shape)
