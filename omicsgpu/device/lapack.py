"""SciPy's LAPACK and BLAS, called without the interpreter's lock."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def routine(name: str, n_arguments: int) -> Callable[..., None]:
    """A routine of SciPy's LAPACK that releases the GIL, which `scipy.linalg.lapack` holds."""
    return _exported("scipy.linalg.cython_lapack", name, n_arguments)


@cache
def blas_routine(name: str, n_arguments: int) -> Callable[..., None]:
    """The same, for a routine of SciPy's BLAS."""
    return _exported("scipy.linalg.cython_blas", name, n_arguments)


def _exported(module: str, name: str, n_arguments: int) -> Callable[..., None]:
    capsule = import_module(module).__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(get_pointer(capsule, get_name(capsule)))


def integer(value: int) -> Any:
    """An integer argument, which Fortran takes by reference."""
    return ctypes.pointer(ctypes.c_int64(value))
