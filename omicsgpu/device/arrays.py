"""Choosing a device, and moving arrays to and from it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

_NO_CUPY = "CuPy is not installed"
_OLDEST_CAPABILITY = 70
"""Volta. The kernels use `__grid_constant__`, which does not compile for earlier cards."""


@dataclass(frozen=True)
class Device:
    """Where the arithmetic runs. `fallback` says why `auto` did not choose a GPU."""

    name: str
    fallback: str = ""

    @property
    def is_cuda(self) -> bool:
        return self.name == "cuda"

    @property
    def xp(self) -> ModuleType:
        return import_module("cupy") if self.is_cuda else np

    def put(self, array: Array) -> Array:
        """The array on this device, copied only if it lies elsewhere."""
        if not self.is_cuda:
            return to_host(array)
        return array if device_of(array).is_cuda else self.xp.asarray(array)


CPU = Device("cpu")
CUDA = Device("cuda")


def device_of(array: Array) -> Device:
    cupy = sys.modules.get("cupy")
    return CUDA if cupy is not None and isinstance(array, cupy.ndarray) else CPU


def to_host(array: Array) -> np.ndarray:
    return array.get() if device_of(array).is_cuda else np.asarray(array)


@contextmanager
def checked_linalg(device: Device) -> Iterator[None]:
    """Make cuSOLVER raise on failure, as LAPACK does; by default it is silent."""
    if device.is_cuda:
        with import_module("cupyx").errstate(linalg="raise"):
            yield
    else:
        yield


@cache
def cuda_problem() -> str:
    """Why CUDA cannot be used, or "" if it can.

    CuPy imports without a driver, NVRTC, cuBLAS or cuSOLVER, so the probe uses all four.
    """
    try:
        cupy = import_module("cupy")
        capability = int(cupy.cuda.Device().compute_capability)
        if capability < _OLDEST_CAPABILITY:
            return (
                f"the GPU has compute capability {capability / 10}, and {_OLDEST_CAPABILITY / 10} is needed"
            )
        square = cupy.eye(2) + 1.0
        to_host(cupy.linalg.eigh(square @ square)[0])
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return _NO_CUPY
        return f"CuPy cannot use a GPU ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
    return ""
