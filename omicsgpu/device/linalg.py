"""The special function and the factorisation that NumPy and CuPy do not share."""

import ctypes
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import Array, checked_linalg, device_of
from omicsgpu.device.lapack import routine


def log_ndtr(values: Array) -> Array:
    """The logarithm of the standard normal distribution function."""
    module = "cupyx.scipy.special" if device_of(values).is_cuda else "scipy.special"
    return import_module(module).log_ndtr(values)


def inverse_cholesky(matrices: Array, diagonals: Array) -> Array:
    """The inverse of the lower Cholesky factor of each `matrices[i] + diag(diagonals[i])`.

    Both are float64, of shapes (n_matrices, n, n) and (n_matrices, n). A sum that is not positive
    definite raises `numpy.linalg.LinAlgError`.
    """
    device = device_of(matrices)
    xp = device.xp
    n = diagonals.shape[1]
    if device.is_cuda:
        identity = xp.eye(n)
        with checked_linalg(device):
            factors = xp.linalg.cholesky(matrices + diagonals[:, None] * identity)
        solve = import_module("cupyx.scipy.linalg").solve_triangular
        return solve(factors, xp.broadcast_to(identity, factors.shape), lower=True)

    factors = np.multiply(matrices, np.tri(n, dtype=bool), dtype=np.float64, order="C")
    np.einsum("bii->bi", factors)[...] += diagonals
    potrf, trtri = routine("dpotrf", 5), routine("dtrtri", 6)
    size, info = ctypes.pointer(ctypes.c_int64(n)), ctypes.pointer(ctypes.c_int64(0))
    start = factors.ctypes.data
    for address in range(start, start + factors.nbytes, n * n * factors.itemsize):
        # LAPACK reads by columns, so it sees the lower triangle as the upper one.
        potrf(b"U", size, address, size, info)
        if info[0]:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        trtri(b"U", b"N", size, address, size, info)
    return factors
