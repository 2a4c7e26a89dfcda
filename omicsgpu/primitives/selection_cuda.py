"""The CUDA body of the order statistics: the launch of `select.cu`."""

import math

import numpy as np

from omicsgpu.device.arrays import Array
from omicsgpu.device.kernels import Kernel

_SELECT: dict[np.dtype, Kernel] = {
    np.dtype(floats): Kernel("select.cu", "select_value", (np.dtype(floats), np.dtype(bits)))
    for floats, bits in [(np.float32, np.uint32), (np.float64, np.uint64)]
}


def all_kernels() -> list[Kernel]:
    return list(_SELECT.values())


def block_size(n_features: int) -> int:
    """The threads that share one sample's features: whole warps, with about 32 features to a thread.

    >>> block_size(700), block_size(5000), block_size(240_000)
    (32, 160, 512)
    """
    return 32 * min(math.ceil(n_features / 1024), 16)


def fill(
    counts: Array,
    multipliers: Array,
    places: Array,
    trim: float,
    values: Array,
    ties: Array,
    n_positive: Array,
) -> None:
    n_samples, n_features = counts.shape
    layout = n_samples, n_features, places.shape[1], values.shape[2]
    inputs = counts, multipliers, places if places.size else None, trim
    _SELECT[counts.dtype].launch(
        (values.size,), (block_size(n_features),), *inputs, *layout, values, ties, n_positive
    )
