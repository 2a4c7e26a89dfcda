"""Batches of positive definite systems. NumPy and CuPy each need their own routines to solve them quickly."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import Array, checked_linalg, device_of
from omicsgpu.device.lapack import integer, routine
from omicsgpu.device.linalg_cpu import mirror_lower_triangle

LEFT_OUT = 1e100
"""On the diagonal, this takes a row out of its system: its unknown comes out as zero, to a hundred digits."""

_SMALL = 72
"""Up to this size, one call of NumPy's LU for the whole batch beats a call of LAPACK's Cholesky for each matrix."""
_SMALL_INVERSE = 1500
"""NumPy inverts with more arithmetic than LAPACK need, but up to this size that beats waking SciPy's threads."""


def solver(matrices: Array, diagonals: Array) -> Callable[[Array], Array]:
    """Factorise each `matrices[i] + diag(diagonals[i])`, and return the function that solves with them.

    `diagonals` are problems × 1 × unknowns. The function's argument and result are
    problems × right-hand sides × unknowns.
    """
    device = device_of(matrices)
    n_problems, _, size = diagonals.shape
    systems = matrices.copy()
    on_diagonal = systems.reshape(n_problems, 1, -1)[:, :, :: size + 1]
    on_diagonal += diagonals
    if device.is_cuda:
        with checked_linalg(device):
            return partial(_solve_on_gpu, device.xp.linalg.cholesky(systems))
    if size <= _SMALL:
        return lambda sides: np.linalg.solve(systems, sides.mT).mT
    for system in systems:
        _factorise(system)
    return partial(_solve_with_lapack, systems)


def _solve_on_gpu(factors: Array, sides: Array) -> Array:
    solve = import_module("cupyx.scipy.linalg").solve_triangular
    half = solve(factors, sides.transpose(0, 2, 1), lower=True)
    return solve(factors, half, trans=1, lower=True).transpose(0, 2, 1)


def _factorise(matrix: np.ndarray) -> None:
    """Overwrite the upper triangle, which LAPACK reads by columns as the lower, with the Cholesky factor."""
    size = integer(len(matrix))
    failed = integer(0)
    routine("dpotrf", 5)(b"L", size, matrix.ctypes.data, size, failed)
    if failed[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def _solve_with_lapack(factors: np.ndarray, sides: np.ndarray) -> np.ndarray:
    solutions = np.array(sides, np.float64, order="C")
    n_sides = integer(sides.shape[1])
    size = integer(sides.shape[2])
    for factor, own in zip(factors, solutions, strict=True):
        routine("dpotrs", 8)(b"L", size, n_sides, factor.ctypes.data, size, own.ctypes.data, size, integer(0))
    return solutions


def inverse(matrix: Array, diagonal: Array) -> Array:
    """The inverse of one `matrix + diag(diagonal)`."""
    xp = device_of(matrix).xp
    size = len(matrix)
    system = matrix.copy()
    system.reshape(-1)[:: size + 1] += diagonal
    if device_of(matrix).is_cuda or size <= _SMALL_INVERSE:
        return xp.ascontiguousarray(xp.linalg.inv(system))
    _factorise(system)
    routine("dpotri", 5)(b"L", integer(size), system.ctypes.data, integer(size), integer(0))
    mirror_lower_triangle(system.T[None])
    return system
