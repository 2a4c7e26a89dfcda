"""Level 3: CUDA source compiled by g++ against `emulator.h`, and run through ctypes."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

ORDERS = ("forward", "reverse", "shuffled")
SANITIZE = "OMICSGPU_SANITIZE"

thread_order = "shuffled"

_HEADER = Path(__file__).with_name("emulator.h")
_LIBRARIES = Path(__file__).parents[2] / "build" / "emulator"
_FLAGS = (
    "-std=c++17 -shared -fPIC -fvisibility=hidden -fno-gnu-unique -fno-strict-aliasing -fno-extern-tls-init"
)
_SANITIZER_FLAGS = "-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
_ENTRY = """
#pragma GCC visibility push(default)
extern "C" int describe(int* out) { return emulator::describe(KERNEL, out); }
extern "C" const char* launch(void** values, const unsigned* extents, int shared_bytes, int order) {
    const auto body = [](void** arguments) { emulator::call(KERNEL, arguments); };
    return emulator::launch(body, values, extents, shared_bytes, order);
}
"""
_one_at_a_time = threading.RLock()


class EmulatorError(Exception):
    """The kernel did something that is undefined on a GPU."""


class EmulatedKernel:
    def __init__(self, source, expression):
        with _one_at_a_time:
            self._library = _library(source + _ENTRY.replace("KERNEL", expression))
        self._library.launch.restype = ctypes.c_char_p
        described = (ctypes.c_int * 384)()
        count = self._library.describe(described)
        triples = np.reshape(described[: 3 * count], (count, 3))
        self.parameters = [(bool(is_pointer), f"{chr(kind)}{size}") for is_pointer, kind, size in triples]
        """From the C++ signature: whether each is a pointer, and its value's kind and size, such as f8."""

    def run(self, grid, block, values, shared_bytes):
        """`values` are host arrays of one item, each holding the bytes of one argument."""
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        extents = (ctypes.c_uint * 6)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
        with _one_at_a_time:
            fault = self._library.launch(addresses, extents, shared_bytes, ORDERS.index(thread_order))
        if fault:
            raise EmulatorError(fault.decode())


def sanitized_environment():
    """The environment of a process whose kernels run under ASan and UBSan."""
    asked = subprocess.run(["g++", "-print-file-name=libasan.so"], capture_output=True, text=True, check=True)
    # ASan looks for the C++ runtime as it starts, and Python does not link one.
    preload = f"{asked.stdout.strip()} libstdc++.so.6"
    return os.environ | {SANITIZE: "1", "LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}


@cache
def _library(source):
    flags = f"{_FLAGS} {_SANITIZER_FLAGS if os.environ.get(SANITIZE) else ''}".split()
    text = f'{_HEADER.read_text()}\n#line 1 "kernel.cu"\n{source}'
    path = _LIBRARIES / f"{hashlib.sha256(f'{flags}{text}'.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        _LIBRARIES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_LIBRARIES) as folder:
            built = Path(folder, path.name)
            environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            command = ["g++", *flags, "-x", "c++", "-", "-o", built]
            result = subprocess.run(command, input=text, capture_output=True, text=True, env=environment)
            if result.returncode:
                raise EmulatorError(result.stderr)
            built.replace(path)
    return ctypes.CDLL(str(path))
