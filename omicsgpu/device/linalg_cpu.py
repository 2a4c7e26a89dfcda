"""The CPU bodies of `omicsgpu.device.linalg`: LAPACK and BLAS for large matrices, and Numba for many small ones."""

import ctypes

import numpy as np

from omicsgpu.device.lapack import blas_routine, integer, routine

# LAPACK factorises a matrix up to this order whole. Halving a larger one, for BLAS, is twice as fast.
_BLOCK = 64
# Up to this order, calling LAPACK for each matrix, and taking the GIL back each time, costs more than the work.
_SMALL = 128


def inverse_cholesky(matrices: np.ndarray, diagonals: np.ndarray, *, often: bool = True) -> np.ndarray:
    n_matrices, n = diagonals.shape
    # A saved model has one matrix at a time, and should not wait for Numba to load.
    if n <= _SMALL and n_matrices > 1 and often:
        from omicsgpu.device.linalg_small import eliminate

        factors = np.empty(matrices.shape)
        eliminate(np.ascontiguousarray(matrices), np.ascontiguousarray(diagonals), factors)
        return factors
    factors = np.multiply(matrices, np.tri(n, dtype=bool), dtype=np.float64, order="C")
    np.einsum("bii->bi", factors)[...] += diagonals
    _invert_in_place(factors)
    return factors


def inverse(matrices: np.ndarray, diagonals: np.ndarray, out: np.ndarray) -> np.ndarray:
    n = diagonals.shape[1]
    if n <= _SMALL:
        factors = inverse_cholesky(matrices, diagonals)
        return np.matmul(factors.mT, factors, out=out)
    out[...] = matrices
    np.einsum("bii->bi", out)[...] += diagonals
    _invert_in_place(out)
    order = integer(n)
    for address in _addresses(out):
        routine("dlauum", 5)(b"U", order, address, order, integer(0))
    mirror_lower_triangle(out)
    return out


def _invert_in_place(blocks: np.ndarray) -> None:
    """`inverse_cholesky` on lower triangles, which may be slices. LAPACK reads by columns, and sees upper ones."""
    n = blocks.shape[1]
    stride = integer(blocks.strides[1] // blocks.itemsize)
    if n <= _BLOCK:
        potrf = routine("dpotrf", 5)
        trtri = routine("dtrtri", 6)
        order = integer(n)
        failure = integer(0)
        for index, address in enumerate(_addresses(blocks)):
            potrf(b"U", order, address, stride, failure)
            if failure[0]:
                blocks[index] = np.nan
            else:
                trtri(b"U", b"N", order, address, stride, failure)
        return

    half = n // 2
    first = blocks[:, :half, :half]
    below = blocks[:, half:, :half]
    second = blocks[:, half:, half:]
    trmm = blas_routine("dtrmm", 11)
    syrk = blas_routine("dsyrk", 10)
    sizes = (integer(half), integer(n - half))
    plus = ctypes.pointer(ctypes.c_double(1.0))
    minus = ctypes.pointer(ctypes.c_double(-1.0))
    addresses = list(zip(_addresses(first), _addresses(below), _addresses(second), strict=True))
    _invert_in_place(first)
    for at_first, at_below, at_second in addresses:
        trmm(b"L", b"U", b"T", b"N", *sizes, plus, at_first, stride, at_below, stride)
        syrk(b"U", b"T", *reversed(sizes), minus, at_below, stride, plus, at_second, stride)
    _invert_in_place(second)
    for at_first, at_below, at_second in addresses:
        trmm(b"L", b"U", b"N", b"N", *sizes, plus, at_first, stride, at_below, stride)
        trmm(b"R", b"U", b"N", b"N", *sizes, minus, at_second, stride, at_below, stride)


def mirror_lower_triangle(matrices: np.ndarray) -> None:
    """A block at a time, which stays in the cache and needs no copy of the whole."""
    for start in range(0, matrices.shape[1], _BLOCK):
        end = start + _BLOCK
        block = matrices[:, start:end, start:end]
        block[...] = np.where(np.tri(block.shape[1], dtype=bool), block, block.mT)
        matrices[:, start:end, end:] = matrices[:, end:, start:end].mT


def _addresses(matrices: np.ndarray) -> list[int]:
    start = matrices.ctypes.data
    return [start + index * matrices.strides[0] for index in range(len(matrices))]
