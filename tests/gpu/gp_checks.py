"""The Gaussian process's kernels against the CPU, for the emulator and for a real GPU."""

import numpy as np
from numpy.testing import assert_allclose

from omicsgpu.device.arrays import CUDA
from omicsgpu.device.linalg import inverse_cholesky
from omicsgpu.primitives.probit import match_sites
from tests.gpu.checks import assert_matches


def check_inverse_cholesky():
    for n in (1, 33, 64, 70):
        roots = np.random.default_rng(n).normal(size=(2, n, n))
        matrices = roots @ roots.mT
        diagonals = 1 + np.abs(roots[:, 0])
        expected = np.linalg.inv(np.linalg.cholesky(matrices + diagonals[:, None] * np.eye(n)))
        result = inverse_cholesky(CUDA.put(matrices), CUDA.put(diagonals))
        assert_matches(result, expected)


def check_sites():
    random = np.random.default_rng(0)
    cavities = random.normal([[2], [1]], [[4], [1]], size=(3, 2, 50))
    cavities[0, :, :3] = [-150, -40, 40], [0.1, 0.5, 1000]
    operands = (cavities, random.uniform(0.1, 9, (3, 1, 1)), random.choice([-1.0, 0.0, 1.0], (3, 1, 50)))
    for result, expected in zip(match_sites(*map(CUDA.put, operands)), match_sites(*operands), strict=True):
        assert_allclose(result.get(), expected, rtol=1e-9, atol=1e-8)
