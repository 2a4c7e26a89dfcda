"""The stand-in's `cupy.ndarray`: NumPy's arithmetic, behind the rules of device memory."""

import ast
import inspect
import operator
import re
import sys
from functools import cache, partial
from types import SimpleNamespace

import cupy as real_cupy
import cupyx as real_cupyx
import numpy as np

from tests.gpu import fake_cuda
from tests.gpu.fake_ledger import counted, memory, totals

_DEVICE_TYPES = "?bhilqBHILQefdFD"
_METADATA = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides")
_OPERANDS = {"a", "b", "x", "y", "x1", "x2", "v", "m", "A", "ary", "arr", "array", "condition", "weights"}
_HOST_INTEGERS = {"shape", "newshape", "axis", "axes", "n", "N", "M", "k", "kth", "num", "minlength"}
# fmt: off
_BLOCKING = {
    "argwhere", "average", "bincount", "compress", "delete", "extract", "flatnonzero", "histogram", "in1d",
    "intersect1d", "isin", "nanmax", "nanmin", "nonzero", "place", "setdiff1d", "trim_zeros", "union1d", "unique",
}
# fmt: on
"""CuPy's routines that wait for the device, most of them to learn the size of their result."""
_DOWNLOADING = {"item", "tolist", "tobytes"}
_CHECKED = {"cholesky", "eigh", "eigvalsh", "inv", "lstsq", "pinv", "qr", "solve", "svd"}
"""These wait for cuSOLVER's status, within `cupyx.errstate(linalg="raise")` only."""
_NOT_WRITING = {"empty", "empty_like"}


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, values):
        if values.dtype.char not in _DEVICE_TYPES or not values.dtype.isnative:
            raise ValueError(f"Unsupported dtype {values.dtype}")
        self._values = values
        self._is_new = memory.claim(values)
        self._allocation = fake_cuda.get_current_stream().mark()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        # NumPy's scalars reach here as arrays with no dimensions.
        inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function, _, arguments, options):
        module = sys.modules[function.__module__.replace("numpy", "cupy")]
        return getattr(module, function.__name__)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(real_cupy.ndarray, name):
            raise AttributeError(f"A CuPy array has no attribute {name!r}.")
        if name in _METADATA:
            return getattr(self._values, name)
        if not callable(getattr(np.ndarray, name)):
            return _view(self, name)
        if name in ("sort", "partition") and not self._values.flags.c_contiguous:
            raise ValueError("CuPy sorts in place only what is C-contiguous.")
        method = getattr(operand(self), name)
        return strict(method, method_signature(real_cupy.ndarray, name), name)

    @counted
    def __getitem__(self, key):
        key = _index(key)
        # With an ellipsis NumPy, like CuPy, gives even a single element as a view.
        return launched(on_device(operand(self)[key if any(part is ... for part in key) else (*key, ...)]))

    @partial(counted, launches=1)
    def __setitem__(self, key, value):
        key = _index(key)
        values = operand(self)
        values[key] = operand(value)
        if isinstance(value, ndarray) and any(np.ndim(part) for part in key):
            _require_one_value_each(values[key], operand(value))

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self._values!r}"

    def __format__(self, specification):
        return format(self.get(), specification)

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def device(self):
        return fake_cuda.Device()

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    @partial(counted, launches=1)
    def argsort(self, axis=-1, kind=None):
        return on_device(stable_argsort(operand(self), axis, kind))

    @partial(counted, synchronisations=1)
    def get(self, stream=None, order="C"):
        totals.bytes_down += self.nbytes
        return np.array(operand(self), order=order)

    @partial(counted, launches=1)
    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set takes a NumPy array of the same dtype and shape.")
        if not self._values.flags.forc:
            raise RuntimeError("set needs a contiguous device array.")
        stream = stream or fake_cuda.get_current_stream()
        stream.require_after(self._allocation)
        totals.bytes_up += arr.nbytes
        source = np.asarray(arr, order="C" if self.flags.c_contiguous else "F")
        source = source if fake_cuda.is_pinned(source) else source.copy()
        stream.defer(lambda: np.copyto(self._values, source))


def operand(value):
    """The values of a device array, or a scalar. Host arrays and lists are refused."""
    if isinstance(value, ndarray):
        fake_cuda.get_current_stream().catch_up()
        return value._values
    if isinstance(value, int | float | complex | np.generic):
        return value
    raise TypeError(f"Unsupported type {type(value)}: an operand must be a device array or a scalar.")


def _require_one_value_each(written, given):
    """Where an index repeats, NumPy keeps the last value, and a GPU any of them."""
    expected = np.empty_like(written)
    expected[...] = given
    if not np.array_equal(written, expected, equal_nan=True):
        raise ValueError("An assignment gives one place several values.")


def on_device(result):
    """A NumPy result as CuPy gives it: even a scalar is an array, and tuples have no field names."""
    if isinstance(result, np.ndarray | np.generic):
        return ndarray(np.asarray(result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(on_device, result))
    return result


def launched(result):
    """Count a launch if some new memory had to be filled for this result, which is passed on."""
    parts = result if isinstance(result, tuple | list) else [result]
    totals.launches += any(isinstance(part, ndarray) and part._is_new for part in parts)
    return result


def matmul(a, b, **options):
    """CuPy first copies the operands that cuBLAS cannot take. For stacks, that is all but the C-contiguous."""
    dtype = np.result_type(a, b)
    stacked = max(np.ndim(a), np.ndim(b)) > 2

    def usable(x):
        if x.dtype == dtype and (x.flags.c_contiguous if stacked else x.flags.forc):
            return x
        return launched(ndarray(np.array(x, dtype, order="C")))._values

    a, b = usable(a), usable(b)
    result = np.asarray(np.matmul(a, b, **options))
    # The copies are still held when the result is allocated.
    memory.claim(result)
    return result


def unwrapped(value):
    """An argument with each device array replaced by its values. Host arrays are refused."""
    if isinstance(value, ndarray | np.ndarray):
        return operand(value)
    return type(value)(map(unwrapped, value)) if type(value) in (tuple, list) else value


def strict(function, signature, routine):
    """`function` of NumPy as CuPy's `routine`, taking device arrays and only the arguments of its `signature`."""

    @counted
    def call(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            if name in _OPERANDS and value is not None:
                operand(value)
            parts = value if isinstance(value, tuple | list) else [value]
            if name in _HOST_INTEGERS and any(isinstance(part, ndarray) for part in parts):
                raise TypeError(f"{name} must be given as host integers, not as a device array.")
        with np.errstate(all="ignore"):
            result = function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in options.items()})
        totals.synchronisations += _blocks(routine, arguments)
        if routine in _DOWNLOADING:
            totals.bytes_down += function.__self__.nbytes
        if result is None or options.get("out") is not None:
            totals.launches += 1
            return options.get("out")
        return on_device(result) if routine in _NOT_WRITING else launched(on_device(result))

    return call


def _blocks(routine, arguments):
    if routine in _CHECKED:
        return real_cupyx.geterr()["linalg"] == "raise"
    return routine in _BLOCKING or routine in _DOWNLOADING or (routine == "where" and len(arguments) == 1)


def stable_argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("CuPy's only kind of sort is 'stable'.")
    return np.argsort(a, axis, "stable")


def signature_from(parameters):
    """The signature of a parameter list given as text. Defaults are None: only their presence counts."""
    arguments = ast.parse(f"lambda {parameters}: 0", mode="eval").body.args
    arguments.defaults = [ast.Constant(None) for _ in arguments.defaults]
    return inspect.signature(eval(f"lambda {ast.unparse(arguments)}: 0"))


@cache
def method_signature(owner, name):
    """Most of CuPy's methods are compiled, and give their signature only in their docstring."""
    method = getattr(owner, name)
    if found := re.match(rf"\w+\.{name}\(self,? ?(.*)\)", method.__doc__):
        # Cython writes C types before some of the names.
        return signature_from(re.sub(r"\w+ (?=\w)", "", found[1]))
    return inspect.signature(method.__get__(object()))


@counted
def _view(array, name):
    return on_device(getattr(operand(array), name))


def _index(key):
    """Indices, unlike operands, may come from the host. A mask blocks, since its count gives the shape."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, ndarray):
            part = operand(part)
            totals.synchronisations += part.dtype == bool
        elif isinstance(part, np.ndarray | list):
            totals.launches += 1
            totals.bytes_up += np.asarray(part).nbytes
        parts.append(part)
    return tuple(parts)


def _operator(function, reflected=False, in_place=False):
    function = matmul if function is operator.matmul else function

    @partial(counted, launches=1)
    def method(*operands):
        with np.errstate(all="ignore"):
            result = function(*map(operand, operands[::-1] if reflected else operands))
        return operands[0] if in_place else on_device(result)

    return method


def _conversion(kind):
    @partial(counted, synchronisations=1)
    def method(array):
        totals.bytes_down += array.nbytes
        return kind(operand(array))

    return method


_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in _BINARY.split():
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(ndarray, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
    if hasattr(real_cupy.ndarray, f"__i{_name}__"):
        setattr(ndarray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__"), in_place=True))
for _name in ("lt", "le", "eq", "ne", "ge", "gt", "neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, _name)))
for _type in (bool, int, float, complex):
    setattr(ndarray, f"__{_type.__name__}__", _conversion(_type))
