"""Loading the `.cu` files and launching their kernels.

CuPy passes whatever it is given: a Python int goes as `long long`, and strides are ignored. So the
launcher reads each kernel's parameters from its source, and checks and converts every argument. A
parameter may be a scalar, a pointer (a C-contiguous device array, or None for null), or `Values<X, N>`
of either (a sequence of at most N).
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from omicsgpu.device.arrays import CUDA, device_of
from omicsgpu.messages import DeviceError

COMPILER_OPTIONS = ("--std=c++17",)

_BLOCK_LIMITS = (1024, 1024, 64)
_GRID_LIMITS = (2**31 - 1, 65535, 65535)
_MAX_THREADS = 1024
_DTYPES = {
    "bool": np.dtype(np.bool_),
    "signed char": np.dtype(np.int8),
    "unsigned char": np.dtype(np.uint8),
    "short": np.dtype(np.int16),
    "unsigned short": np.dtype(np.uint16),
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_C_TYPES = {dtype: name for name, dtype in _DTYPES.items()}


class LaunchError(RuntimeError):
    """A launch does not match its kernel or the device's limits. This is a fault in the calling code."""


@dataclass(frozen=True)
class Kernel:
    """A `__global__` function in a file of `kernels/`, with its template arguments.

    >>> Kernel("wavedec.cu", "decompose_tile", (np.dtype("float32"), 16, 7, True)).expression
    'decompose_tile<float, 16, 7, true>'
    """

    file: str
    name: str
    template: tuple[np.dtype | int | bool, ...] = ()

    @property
    def expression(self) -> str:
        return f"{self.name}<{', '.join(map(_spelled, self.template))}>" if self.template else self.name

    def launch(
        self, grid: tuple[int, ...], block: tuple[int, ...], *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Queue the kernel on the current stream of the current device, compiling it on first use."""
        _require_within("grid", grid, _GRID_LIMITS)
        _require_within("block", block, _BLOCK_LIMITS)
        if prod(block) > _MAX_THREADS:
            raise LaunchError(f"A block of {block} has more than {_MAX_THREADS} threads.")
        parameters = _parameters(self)
        if len(arguments) != len(parameters):
            raise LaunchError(f"{self.name} takes {len(parameters)} arguments, not {len(arguments)}.")
        device_id = CUDA.xp.cuda.Device().id
        packed = tuple(p.packed(value, device_id) for p, value in zip(parameters, arguments, strict=True))
        function, most_threads, most_bytes = _compiled(self, device_id)
        if prod(block) > most_threads or not 0 <= shared_bytes <= most_bytes:
            raise LaunchError(
                f"{self.name} can have {most_threads} threads and {most_bytes} bytes of shared memory, "
                f"not {prod(block)} and {shared_bytes}."
            )
        function(grid, block, packed, shared_mem=shared_bytes)


def kernel_folder() -> Path:
    """Inside the package when it comes from a wheel, and next to it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def kernel_source(file: str) -> str:
    """A kernel file with its headers inlined, once each: CuPy's compile cache cannot see included files."""
    included: set[str] = set()

    def inlined(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        path = kernel_folder() / name
        if not path.is_file():
            raise DeviceError(f"The kernel file {path} is missing. Install omicsgpu again.")
        return re.sub(r'(?m)^#include "(.+)"$', lambda match: inlined(match[1]), path.read_text("utf-8"))

    return inlined(file)


def shared_memory_limit() -> int:
    """The most shared memory, in bytes, that a block can have on the current device."""
    return _shared_memory_limit(CUDA.xp.cuda.Device().id)


@cache
def _shared_memory_limit(device_id: int) -> int:
    return CUDA.xp.cuda.Device(device_id).attributes["MaxSharedMemoryPerBlockOptin"]


@cache
def _compiled(kernel: Kernel, device_id: int) -> tuple[Any, int, int]:
    """The function, with the threads and the bytes of dynamic shared memory that a block may have."""
    module = CUDA.xp.RawModule(
        code=kernel_source(kernel.file), options=COMPILER_OPTIONS, name_expressions=[kernel.expression]
    )
    function = module.get_function(kernel.expression)
    most_bytes = _shared_memory_limit(device_id) - function.shared_size_bytes
    # More than 48 KB needs this opt-in. It is made once, so launches from several threads cannot race.
    function.max_dynamic_shared_size_bytes = most_bytes
    return function, function.max_threads_per_block, most_bytes


@dataclass(frozen=True)
class _Parameter:
    label: str
    dtype: np.dtype
    is_pointer: bool
    capacity: int | None

    def packed(self, value: Any, device_id: int) -> Any:
        """The argument as CuPy must be given it."""
        if self.capacity is None:
            return self._pointer(value, device_id) if self.is_pointer else self._scalar(value)
        if not isinstance(value, Sequence | np.ndarray) or len(value) > self.capacity:
            raise LaunchError(f"{self.label} takes a host sequence of at most {self.capacity} items.")
        if self.is_pointer:
            value = [0 if item is None else self._pointer(item, device_id).data.ptr for item in value]
        elif not (isinstance(value, np.ndarray) and value.dtype == self.dtype):
            value = [self._scalar(item) for item in value]
        # CuPy passes a host array of one item by value.
        record = np.zeros(1, [("items", np.uint64 if self.is_pointer else self.dtype, (self.capacity,))])
        record["items"][0, : len(value)] = value
        return record

    def _pointer(self, array: Any, device_id: int) -> Any:
        if array is None:
            return np.uint64(0)
        if not device_of(array).is_cuda or array.device.id != device_id:
            raise LaunchError(f"{self.label} takes an array on GPU {device_id}.")
        if array.dtype != self.dtype:
            raise LaunchError(f"{self.label} takes {self.dtype}, not {array.dtype}.")
        if not array.flags.c_contiguous:
            raise LaunchError(f"{self.label} takes a C-contiguous array.")
        return array

    def _scalar(self, value: Any) -> np.generic:
        try:
            if self.dtype.kind in "iu":
                return self.dtype.type(index(value))
            if isinstance(value, (bool, np.bool_) if self.dtype.kind == "b" else (int, float, np.floating)):
                return self.dtype.type(value)
        except (TypeError, OverflowError):
            pass
        raise LaunchError(f"{self.label} takes {self.dtype}, which {value!r} is not.")


@cache
def _parameters(kernel: Kernel) -> list[_Parameter]:
    source = re.sub(r"//.*|__launch_bounds__\(.*?\)", "", kernel_source(kernel.file))
    found = re.search(
        rf"(?:template\s*<([^<>]*)>\s*)?__global__\s+void\s+{kernel.name}\s*\((.*?)\)", source, re.S
    )
    names = re.findall(r"(\w+)\s*(?:,|$)", found[1] or "") if found else []
    if not found or len(names) != len(kernel.template):
        raise LaunchError(f"{kernel.file} has no kernel {kernel.expression}.")
    known = dict(re.findall(r"(?m)^constexpr int (\w+) = (\d+);", source))
    known |= dict(zip(names, map(_spelled, kernel.template), strict=True))
    declarations = re.findall(r"(?:<.*?>|[^,])+", found[2])
    return [_parsed(kernel, declaration, known) for declaration in declarations]


def _parsed(kernel: Kernel, declaration: str, known: dict[str, str]) -> _Parameter:
    *words, name = re.findall(r"\w+|\S", declaration)
    ignored = ("const", "__restrict__", "__grid_constant__")
    spelled = " ".join(known.get(word, word) for word in words if word not in ignored)
    values = re.fullmatch(r"Values < (.+) , (\d+) >", spelled)
    item = values[1] if values else spelled
    if item.removesuffix(" *") not in _DTYPES:
        raise LaunchError(f"The launcher cannot pass {name} of {kernel.name}, which has type {spelled}.")
    dtype = _DTYPES[item.removesuffix(" *")]
    capacity = int(values[2]) if values else None
    return _Parameter(f"{name} of {kernel.name}", dtype, item.endswith("*"), capacity)


def _spelled(argument: np.dtype | int | bool) -> str:
    return _C_TYPES[argument] if isinstance(argument, np.dtype) else str(argument).lower()


def _require_within(what: str, extents: tuple[int, ...], limits: tuple[int, ...]) -> None:
    if not 1 <= len(extents) <= 3 or not all(
        1 <= n <= most for n, most in zip(extents, limits, strict=False)
    ):
        raise LaunchError(f"A {what} of {extents} is outside the limits, 1 to {limits}.")
