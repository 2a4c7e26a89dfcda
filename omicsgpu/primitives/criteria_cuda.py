"""The CUDA body of the criteria: the launches of `sort.cu`, `criteria.cu` and `grade.cu`."""

import math
from typing import Any

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.kernels import Kernel
from omicsgpu.primitives.contrasts import Contrasts

# As in `blocks.cuh`.
WARP = 32
BLOCK = 128

_SORTS = {strip_bits: Kernel("sort.cu", "sort_tiles", (strip_bits,)) for strip_bits in range(1, 6)}
_MERGE = Kernel("sort.cu", "merge_sorted")
_SCORE = Kernel("criteria.cu", "score_contrasts")
_GRADE = Kernel("grade.cu", "grade")


def all_kernels() -> list[Kernel]:
    return [*_SORTS.values(), _MERGE, _SCORE, _GRADE]


def score(
    values: Array, contrasts: Contrasts, floor: float, rounding: float, signed: bool, scores: Array
) -> None:
    values = CUDA.xp.ascontiguousarray(values, dtype=np.float64)
    order, strip_bits = _sorted_order(values)
    team = team_size(contrasts.n_samples, contrasts.n_contrasts)
    arrays = values, order, contrasts.by_sample(CUDA)
    layout = *values.shape, contrasts.n_contrasts, order.shape[1], strip_bits, team
    n_threads = len(values) * contrasts.n_contrasts * team
    launch(_SCORE, n_threads, *arrays, *layout, floor, rounding, signed, scores)


def grade(
    criteria: Array, low: Array, high: Array, weights: np.ndarray, coefficient: float, grades: Array
) -> None:
    launch(_GRADE, grades.size, criteria, low, high, weights, coefficient, grades.size, low.shape[1], grades)


def team_size(n_samples: int, n_contrasts: int) -> int:
    """The threads that share one contrast of one feature: a power of two, up to a warp.

    About one thread for every 16 values lets a chunk of a few million values fill a large GPU. The number
    of features plays no part, so a score's last bits do not depend on the chunk.

    >>> team_size(875, 1), team_size(875, 25), team_size(875, 150)
    (32, 4, 1)
    """
    return min(1 << (n_samples // (16 * n_contrasts)).bit_length(), WARP)


def _sorted_order(values: Array) -> tuple[Array, int]:
    """Each feature's order in the layout of `order.cuh`, and that layout's `strip_bits`."""
    n_features, n_samples = values.shape
    strip_bits = next((bits for bits in _SORTS if WARP << bits >= n_samples), max(_SORTS))
    length = WARP << strip_bits
    pitch = math.ceil(n_samples / length) * length
    order = CUDA.xp.empty((n_features, pitch), np.uint32)
    launch(_SORTS[strip_bits], order.size >> strip_bits, values, n_features, n_samples, pitch, order)
    while length < n_samples:
        merged = CUDA.xp.empty_like(order)
        launch(_MERGE, values.size, values, n_features, n_samples, pitch, strip_bits, length, order, merged)
        order = merged
        length = 2 * length
    return order, strip_bits


def launch(kernel: Kernel, n_threads: int, *arguments: Any) -> None:
    kernel.launch((math.ceil(n_threads / BLOCK),), (BLOCK,), *arguments)
