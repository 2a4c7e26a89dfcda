"""Numba's compiler. It is slow to import, so only the CPU bodies of primitives import this module."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, free of the GIL, and keep the code on disk if some folder can be written."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:
            return numba.njit(function, **options)

    return decorate


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line: vectors that straddle two lines slow the loops by a third."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:n_bytes].view(dtype).reshape(shape)
