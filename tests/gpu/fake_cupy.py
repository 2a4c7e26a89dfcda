"""Level 4: a strict stand-in for CuPy and cupyx, over NumPy, SciPy and the emulator.

A function exists here if the installed CuPy has it, and takes the arguments that it takes there.
"""

import ast
import inspect
from functools import cache, partial
from importlib import import_module
from math import prod
from pathlib import Path
from types import ModuleType

import cupy as real_cupy
import cupyx as real_cupyx
import cupyx.scipy.special as real_special
import numpy as np

from tests.gpu import fake_cuda
from tests.gpu.emulator import EmulatedKernel
from tests.gpu.fake_array import (
    launched,
    matmul,
    method_signature,
    ndarray,
    on_device,
    operand,
    signature_from,
    stable_argsort,
    strict,
    unwrapped,
)
from tests.gpu.fake_ledger import OutOfMemoryError, counted, memory, totals

_UFUNC_METHODS = {
    "reduce": ("add", "multiply"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
    "at": ("add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"),
}


class _Ufunc:
    def __init__(self, function):
        self._function = function

    @partial(counted, launches=1)
    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        options = {} if out is None else {"out": unwrapped(out)}
        if isinstance(self._function, np.ufunc) or self._function is matmul:
            options |= {"dtype": dtype, "casting": casting}
        with np.errstate(all="ignore"):
            result = self._function(*map(operand, operands), **options)
        return on_device(result) if out is None else out

    def __getattr__(self, method):
        if method != "outer" and self._function.__name__ not in _UFUNC_METHODS.get(method, ()):
            raise AttributeError(f"CuPy does not implement {self._function.__name__}.{method}.")
        return strict(getattr(self._function, method), method_signature(real_cupy.ufunc, method), method)


class RawModule:
    def __init__(self, code=None, *, options=(), name_expressions=None):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple.")
        self._code, self._expressions = code, name_expressions or ()

    @counted
    def get_function(self, name):
        if name not in self._expressions and f'extern "C" __global__ void {name}' not in self._code:
            raise ValueError(f'{name} is neither extern "C" nor among the name expressions.')
        return _RawKernel(EmulatedKernel(self._code, name))


class _RawKernel:
    """Refuses the arguments that CuPy would pass on unchecked, and the launches that the driver would."""

    max_threads_per_block = 1024
    max_dynamic_shared_size_bytes = 48 * 1024
    shared_size_bytes = 0

    def __init__(self, emulated):
        self._emulated = emulated

    @partial(counted, launches=1)
    def __call__(self, grid, block, args, *, shared_mem=0):
        if not all(isinstance(part, tuple) for part in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples.")
        if min(*grid, *block) < 1 or prod(block) > 1024 or max(grid[1:], default=1) > 65535:
            raise ValueError(f"CUDA_ERROR_INVALID_VALUE: grid {grid}, block {block}")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= fake_cuda.SHARED_MEMORY_OPT_IN:
            raise ValueError(f"CUDA_ERROR_INVALID_VALUE: {shared_mem} bytes of shared memory")
        values = [_bytes_of(x, *wanted) for x, wanted in zip(args, self._emulated.parameters, strict=True)]
        self._emulated.run(grid, block, values, shared_mem)


def _bytes_of(argument, is_pointer, wanted):
    if is_pointer and isinstance(argument, np.uint64) and argument == 0:
        return np.array(argument)
    value = np.asarray(operand(argument) if isinstance(argument, ndarray) else argument)
    given = f"{value.dtype.kind}{value.itemsize}"
    if isinstance(argument, ndarray) != is_pointer or given != wanted:
        raise TypeError(f"The kernel takes {wanted}{'*' * is_pointer}, not {type(argument)} of {given}.")
    if not (value.flags.c_contiguous if is_pointer else value.size == 1):
        raise TypeError("A kernel ignores strides, and takes host arrays of one item only.")
    return np.array(value.ctypes.data, np.uint64) if is_pointer else value


def _uploading(name):
    """The few functions that accept host data. They always copy it."""
    signature = inspect.signature(getattr(real_cupy, name))

    @counted
    def upload(source, *arguments, **options):
        signature.bind(source, *arguments, **options)
        options.pop("blocking", None)
        if isinstance(source, tuple | list) and any(isinstance(item, ndarray) for item in source):
            values = unwrapped(source)
        else:
            values = operand(source) if isinstance(source, ndarray) else np.array(source)
        result = getattr(np, name)(values, *arguments, **options)
        if result is values and isinstance(source, ndarray):
            return source
        if isinstance(values, np.ndarray) and not isinstance(source, ndarray):
            totals.bytes_up += result.nbytes
        return launched(ndarray(result))

    return upload


def _poisoned(allocate):
    def empty(*arguments, **options):
        values = allocate(*arguments, **options)
        memory.claim(values)
        values.fill({"f": np.nan, "c": np.nan, "b": True}.get(values.dtype.kind, 111))
        return values

    return empty


def _as_scalar_array(function):
    return lambda *arguments, **options: np.asarray(function(*arguments, **options))


def _like_cusolver(function):
    """A failure gives NaN, unless this thread is within `cupyx.errstate(linalg="raise")`."""

    def solve(a, *arguments, **options):
        try:
            return function(a, *arguments, **options)
        except np.linalg.LinAlgError:
            if real_cupyx.geterr()["linalg"] == "raise":
                raise
        result = function(
            np.broadcast_to(np.eye(*a.shape[-2:], dtype=a.dtype), a.shape), *arguments, **options
        )
        return tuple(part * np.nan for part in result) if isinstance(result, tuple) else result * np.nan

    return solve


def _eigh(a, UPLO="L"):
    """Each eigenvector's sign is arbitrary, so give others than LAPACK's, in cuSOLVER's memory order."""
    values, vectors = np.linalg.eigh(a, UPLO)
    vectors[..., ::-2] *= -1
    return values, vectors.mT.copy().mT


def _solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("CuPy's solve does not broadcast a stack of matrices.")
    return np.linalg.solve(a, b)


def _solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False, overwrite_b=False, check_finite=False):
    if a.ndim > 2:
        return np.stack(
            [_solve_triangular(*pair, trans, lower, unit_diagonal) for pair in zip(a, b, strict=True)]
        )
    solve = import_module("scipy.linalg").solve_triangular
    return solve(a, b, trans, lower, unit_diagonal, check_finite=check_finite)


def _syrk(trans, a, out=None, alpha=1.0, beta=0.0, lower=False):
    """One triangle of `alpha a aᵀ + beta out`, or with "T" of `alpha aᵀ a + beta out`. The other is left alone."""
    if a.ndim != 2 or a.dtype.char not in "fd" or trans not in ("N", "T"):
        raise TypeError("syrk takes 'N' or 'T', and a matrix of float32 or float64.")
    rows = a if trans == "N" else a.T
    if out is None:
        out, beta = np.zeros((len(rows), len(rows)), a.dtype, order="F"), 0.0
    if (out.shape, out.dtype) != ((len(rows), len(rows)), a.dtype):
        raise ValueError("out must be square, and of the dtype of a.")
    if not (a.flags.forc and out.flags.forc):
        raise ValueError("CuPy's syrk mistakes the layout of a matrix that is not contiguous.")
    if not (a.flags.c_contiguous if out.flags.c_contiguous else a.flags.f_contiguous):
        # CuPy copies `a` into the memory order of `out`.
        copy = launched(ndarray(a.copy()))  # noqa: F841
    product = alpha * (rows @ rows.T)
    if beta:
        product += beta * out
    triangle = np.tri(len(rows), dtype=bool)
    np.copyto(out, product, where=triangle if lower else triangle.T)
    return out


def _signature_in_source(path, name):
    """For a module that cannot be imported without cuBLAS."""
    tree = ast.parse((Path(real_cupyx.__file__).parents[1] / path).read_text())
    return signature_from(next(ast.unparse(f.args) for f in tree.body if getattr(f, "name", "") == name))


def _mirrored(real, reference, bodies, wrap, name):
    """CuPy's attribute `name`, computed by its namesake in the module `reference`."""
    if name.startswith("_") or not hasattr(real, name):
        raise AttributeError(f"{real.__name__} has no attribute {name!r}.")
    original, body = getattr(real, name), bodies.get(name) or getattr(import_module(reference), name)
    if original is body:
        return body
    if isinstance(original, real_cupy.ufunc) or name == "matmul":
        return _Ufunc(body)
    if not inspect.isfunction(original):
        raise AttributeError(f"The stand-in does not model {real.__name__}.{name}.")
    return strict(wrap(body), inspect.signature(original), name)


def _module(name, mirror=None, **attributes):
    module = ModuleType(name)
    vars(module).update(attributes, __path__=[])
    if mirror:
        module.__getattr__ = cache(mirror)
    return module


@cache
def modules():
    """What to put in `sys.modules`."""
    bodies = {"argsort": stable_argsort, "matmul": matmul}
    bodies |= {name: _poisoned(getattr(np, name)) for name in ("empty", "empty_like")}
    bodies |= {
        name: _as_scalar_array(getattr(np, name)) for name in ("allclose", "array_equal", "count_nonzero")
    }
    solvers = {"eigh": _eigh, "solve": _solve}
    cuda_names = ("Device", "Event", "Stream", "alloc_pinned_memory", "get_current_stream", "runtime")
    cuda_names += ("get_allocator", "set_allocator", "using_allocator")
    triangular = _signature_in_source("cupyx/scipy/linalg/_solve_triangular.py", "solve_triangular")
    found = [
        _module(
            "cupy",
            partial(_mirrored, real_cupy, "numpy", bodies, lambda body: body),
            __version__=real_cupy.__version__,
            ndarray=ndarray,
            RawModule=RawModule,
            get_default_memory_pool=lambda: memory,
            asnumpy=lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a),
            **{name: _uploading(name) for name in ("array", "asarray", "asanyarray")},
        ),
        _module("cupy.cuda", **{name: getattr(fake_cuda, name) for name in cuda_names}),
        _module("cupy.cuda.memory", OutOfMemoryError=OutOfMemoryError),
        _module("cupy.cublas", syrk=strict(_syrk, _signature_in_source("cupy/cublas.py", "syrk"), "syrk")),
        _module(
            "cupy.linalg",
            partial(_mirrored, real_cupy.linalg, "numpy.linalg", solvers, _like_cusolver),
        ),
        _module("cupyx", errstate=real_cupyx.errstate),
        _module("cupyx.scipy"),
        _module(
            "cupyx.scipy.special", partial(_mirrored, real_special, "scipy.special", {}, lambda body: body)
        ),
        _module(
            "cupyx.scipy.linalg", solve_triangular=strict(_solve_triangular, triangular, "solve_triangular")
        ),
    ]
    by_name = {module.__name__: module for module in found}
    for name, module in by_name.items():
        parent, _, child = name.rpartition(".")
        # As in CuPy, cuBLAS's module must be imported by name.
        if parent and child != "cublas":
            setattr(by_name[parent], child, module)
    return by_name
