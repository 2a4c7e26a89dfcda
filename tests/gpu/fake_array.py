"""The stand-in's `cupy.ndarray`: NumPy's arithmetic, behind the rules of device memory."""

import ast
import inspect
import operator
import re
import sys
from functools import cache
from types import SimpleNamespace

import cupy as real_cupy
import numpy as np

from tests.gpu import fake_cuda

_DEVICE_TYPES = "?bhilqBHILQefdFD"
_METADATA = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides")
_OPERANDS = {"a", "b", "x", "y", "x1", "x2", "v", "m", "A", "ary", "arr", "array", "condition", "weights"}
_HOST_INTEGERS = {"shape", "newshape", "axis", "axes", "n", "N", "M", "k", "kth", "num", "minlength"}


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, values):
        if values.dtype.char not in _DEVICE_TYPES or not values.dtype.isnative:
            raise ValueError(f"Unsupported dtype {values.dtype}")
        self._values = values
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
        attribute = getattr(operand(self), name)
        if not callable(attribute):
            return on_device(attribute)
        return strict(attribute, method_signature(real_cupy.ndarray, name))

    def __getitem__(self, key):
        return on_device(operand(self)[_index(key)])

    def __setitem__(self, key, value):
        operand(self)[_index(key)] = operand(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self._values!r}"

    def __format__(self, specification):
        return format(operand(self), specification)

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

    def argsort(self, axis=-1, kind=None):
        return on_device(stable_argsort(operand(self), axis, kind))

    def get(self, stream=None, order="C"):
        return np.array(operand(self), order=order)

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set takes a NumPy array of the same dtype and shape.")
        if not self._values.flags.forc:
            raise RuntimeError("set needs a contiguous device array.")
        stream = stream or fake_cuda.get_current_stream()
        stream.require_after(self._allocation)
        source = np.asarray(arr, order="C" if self.flags.c_contiguous else "F")
        source = source if fake_cuda.is_pinned(source) else source.copy()
        stream.defer(lambda: np.copyto(self._values, source))


def operand(value):
    """The values of a device array, or a scalar. Host arrays and lists are refused."""
    if isinstance(value, ndarray):
        fake_cuda.get_current_stream().synchronize()
        return value._values
    if isinstance(value, int | float | complex | np.generic):
        return value
    raise TypeError(f"Unsupported type {type(value)}: an operand must be a device array or a scalar.")


def on_device(result):
    """A NumPy result as CuPy gives it: even a scalar is an array, and tuples have no field names."""
    if isinstance(result, np.ndarray | np.generic):
        return ndarray(np.asarray(result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(on_device, result))
    return result


def unwrapped(value):
    """An argument with each device array replaced by its values. Host arrays are refused."""
    if isinstance(value, ndarray | np.ndarray):
        return operand(value)
    return type(value)(map(unwrapped, value)) if type(value) in (tuple, list) else value


def strict(function, signature):
    """`function` of NumPy, taking device arrays and only the arguments of CuPy's `signature`."""

    def call(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            if name in _OPERANDS and value is not None:
                operand(value)
            parts = value if isinstance(value, tuple | list) else [value]
            if name in _HOST_INTEGERS and any(isinstance(part, ndarray) for part in parts):
                raise TypeError(f"{name} must be given as host integers, not as a device array.")
        with np.errstate(all="ignore"):
            result = function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in options.items()})
        return options["out"] if options.get("out") is not None else on_device(result)

    return call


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


def _index(key):
    """Indices, unlike operands, may come from the host."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    return operand(key) if isinstance(key, ndarray) else key


def _operator(function, reflected=False, in_place=False):
    def method(*operands):
        with np.errstate(all="ignore"):
            result = function(*map(operand, operands[::-1] if reflected else operands))
        return operands[0] if in_place else on_device(result)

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
    setattr(ndarray, f"__{_type.__name__}__", _operator(_type))
