"""Operations on stacks of float64 matrices that NumPy and CuPy do not share, or do slowly."""

import math
from importlib import import_module

import numpy as np

from omicsgpu.device import linalg_cpu
from omicsgpu.device.arrays import CUDA, Array, device_of
from omicsgpu.device.kernels import Kernel

KERNEL = Kernel("cholesky.cu", "inverse_cholesky")
# The largest order that the kernel takes.
_BLOCK = 64


def log_ndtr(values: Array) -> Array:
    """The logarithm of the standard normal distribution function."""
    module = "cupyx.scipy.special" if device_of(values).is_cuda else "scipy.special"
    return import_module(module).log_ndtr(values)


def column_dots(first: Array, second: Array) -> Array:
    """The inner products of matching columns: n_matrices × 1 × n_columns."""
    if device_of(first).is_cuda:
        # CuPy's einsum would transpose both, and make each inner product a matrix product of its own.
        return (first * second).sum(axis=1, keepdims=True)
    return np.einsum("bij,bij->bj", first, second)[:, None]


def inverse_cholesky(matrices: Array, diagonals: Array, *, often: bool = True) -> Array:
    """The inverse of the lower Cholesky factor of each `matrices[i] + diag(diagonals[i])`.

    The shapes are n_matrices × n × n and n_matrices × n. So that a GPU need not be waited for, a sum that
    is not positive definite raises no error: its result has entries that are not finite. `often` says that
    enough calls will follow to repay loading Numba.

    A large matrix is halved, which leaves mostly matrix products. With B its lower left block, C its lower right
    one, and P the result for the upper left block, the factor's lower left block is L = B Pᵀ. The lower right
    block of the result is Q, the result for C − L Lᵀ, and the lower left one is −Q L P.
    """
    if device_of(matrices).is_cuda:
        return _inverse_cholesky_on_cuda(matrices, diagonals)
    return linalg_cpu.inverse_cholesky(matrices, diagonals, often=often)


def inverse(matrices: Array, diagonals: Array, out: Array) -> Array:
    """The inverse of each of the same sums, written to `out`, which is C-contiguous."""
    if device_of(matrices).is_cuda:
        factors = _inverse_cholesky_on_cuda(matrices, diagonals)
        return CUDA.xp.matmul(factors.transpose(0, 2, 1), factors, out=out)
    return linalg_cpu.inverse(matrices, diagonals, out)


def _inverse_cholesky_on_cuda(matrices: Array, diagonals: Array) -> Array:
    xp = CUDA.xp
    n_matrices, n = diagonals.shape
    if n <= _BLOCK:
        result = xp.empty(matrices.shape)
        operands = (xp.ascontiguousarray(matrices), xp.ascontiguousarray(diagonals))
        KERNEL.launch((n_matrices,), (n,), *operands, n, result, shared_bytes=8 * n * n)
        return result
    # A cut between whole blocks leaves the fewest of them.
    half = _BLOCK * (math.ceil(n / _BLOCK) // 2)
    first = _inverse_cholesky_on_cuda(matrices[:, :half, :half], diagonals[:, :half])
    # CuPy's product copies each operand that is a slice or a transpose, so L is kept both ways round.
    right = first @ matrices[:, :half, half:]
    below = xp.ascontiguousarray(right.transpose(0, 2, 1))
    second = _inverse_cholesky_on_cuda(matrices[:, half:, half:] - below @ right, diagonals[:, half:])
    result = xp.zeros(matrices.shape)
    result[:, :half, :half] = first
    result[:, half:, half:] = second
    xp.negative(second @ (below @ first), out=result[:, half:, :half])
    return result
