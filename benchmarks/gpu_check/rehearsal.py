"""What differs when the checks run on the stand-in for CuPy."""

import os
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module


def is_rehearsal() -> bool:
    return os.environ.get("OMICSGPU_REAL_GPU") != "1"


def gpu_in_use(*, emulate_kernels: bool = False) -> AbstractContextManager[object]:
    """The real card needs no preparation."""
    if not is_rehearsal():
        return nullcontext()
    return import_module("tests.gpu.usage").stand_in_installed(emulate_kernels=emulate_kernels)
