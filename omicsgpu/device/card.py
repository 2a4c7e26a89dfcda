"""What kind of GPU is at hand, and whether it is ready for work."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from omicsgpu.device.arrays import CUDA, cuda_problem

_FLOAT32_OPERATIONS_PER_MULTIPROCESSOR = 2e11
"""Per second, on the slowest card that is supported: 64 cores, each of which multiplies and adds at 1.5 GHz."""
_WARM_CACHE_FILES = 200


@dataclass(frozen=True)
class Card:
    """`float64_ratio` is how many times more slowly it multiplies in float64 than in float32."""

    n_multiprocessors: int
    float64_ratio: int

    @property
    def fast_in_float64(self) -> bool:
        return self.float64_ratio <= 4

    @property
    def operations_per_second(self) -> float:
        """In float64."""
        return self.n_multiprocessors * _FLOAT32_OPERATIONS_PER_MULTIPROCESSOR / self.float64_ratio


@cache
def card() -> Card:
    attributes = CUDA.xp.cuda.Device().attributes
    return Card(attributes["MultiProcessorCount"], attributes["SingleToDoublePrecisionPerfRatio"])


def cuda_has_started() -> bool:
    """Whether this process has already paid for loading CuPy and its libraries."""
    return "cupy" in sys.modules and cuda_problem.cache_info().currsize > 0


def kernels_are_cached() -> bool:
    """Whether CuPy's cache on disk holds about as many compiled kernels as a run needs."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    return len(list(folder.glob("*.cubin"))) >= _WARM_CACHE_FILES
