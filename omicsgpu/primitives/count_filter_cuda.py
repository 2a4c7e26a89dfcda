"""The CUDA body of `count_filter`."""

import math

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.kernels import Kernel
from omicsgpu.primitives.criteria_cuda import WARP, launch

_FILTER = Kernel("count_filter.cu", "count_filter")


def all_kernels() -> list[Kernel]:
    return [_FILTER]


def mark(counts: Array, thresholds: Array, needed: Array, least_total: float, bits: Array) -> None:
    counts = CUDA.xp.ascontiguousarray(counts, dtype=np.float64)
    by_sample = CUDA.xp.ascontiguousarray(thresholds.T)
    n_problems = len(thresholds)
    n_threads = len(counts) * math.ceil(n_problems / WARP) * WARP
    launch(_FILTER, n_threads, counts, by_sample, needed, least_total, *counts.shape, n_problems, bits)
