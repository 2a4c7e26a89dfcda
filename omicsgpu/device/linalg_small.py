"""The inverse Cholesky factors of many small matrices on the CPU, in one call that is free of the GIL."""

import math

import numpy as np

from omicsgpu.device.jit import compiled


@compiled()
def eliminate(matrices: np.ndarray, diagonals: np.ndarray, factors: np.ndarray) -> None:
    """Gaussian elimination, a row at a time, applied to the matrix and the identity together.

    A finished row of `work` holds the inverse factor up to the diagonal, and the factor's transpose after it.
    Each entry of that is cleared when it has served as a multiplier. Rows are padded to whole vectors, and
    taken four at a time.
    """
    n = diagonals.shape[1]
    width = (n + 15) // 16 * 16
    work = np.empty((width, width))
    row = np.empty(width)
    multipliers = np.empty(width)
    for index in range(len(matrices)):
        work[:] = 0.0
        multipliers[:] = 0.0
        for i in range(n):
            pivot = matrices[index, i, i] + diagonals[index, i]
            for k in range(i):
                multipliers[k] = work[k, i]
                pivot -= multipliers[k] ** 2
                work[k, i] = 0.0
            row[:] = 0.0
            row[i] = 1.0
            for j in range(i + 1, n):
                row[j] = matrices[index, i, j]
            for k in range(0, i, 4):
                a = multipliers[k]
                b = multipliers[k + 1]
                c = multipliers[k + 2]
                d = multipliers[k + 3]
                for j in range(width):
                    row[j] -= a * work[k, j] + b * work[k + 1, j] + c * work[k + 2, j] + d * work[k + 3, j]
            scale = 1 / math.sqrt(pivot)
            for j in range(width):
                work[i, j] = scale * row[j]
        for i in range(n):
            for j in range(n):
                factors[index, i, j] = work[i, j]
