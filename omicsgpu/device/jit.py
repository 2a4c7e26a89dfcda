"""Numba's compiler. It is slow to import, so only the CPU bodies of primitives import this module."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, free of the GIL, and keep the code on disk if some folder can be written."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:
            return numba.njit(function, **options)

    return decorate
