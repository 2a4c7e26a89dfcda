"""Expectation propagation's sites for the probit likelihood. kernels/probit.cu does the same in one launch."""

import math
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.kernels import Kernel

KERNEL = Kernel("probit.cu", "probit_sites")
_THREADS = 128

# A site that says nothing, such as padding, still needs a finite variance.
_LEAST_CURVATURE = 1e-30
# No real cavity is wider, but a blend of several might overflow.
_WIDEST = 40.0


class Sites(NamedTuple):
    """The Gaussian observation that stands in for each label, with variance `noise`: problems × 1 × samples."""

    noise: Array
    means: Array
    cavity_variance: Array


def match_sites(cavities: Array, units: Array, signs: Array) -> Sites:
    """The sites that, times their cavities, have the mean and variance of the likelihood times the cavity.

    `cavities` is problems × 2 × samples. Its rows are sign × mean / √(1 + variance) and
    log √(1 + variance / `units`). `signs`, problems × 1 × samples, is +1, −1, or 0 for padding.
    """
    device = device_of(cavities)
    if device.is_cuda:
        sites = device.xp.empty((len(Sites._fields), *signs.shape))
        arguments = (cavities, units, signs, _LEAST_CURVATURE, _WIDEST, signs.size, signs.shape[2])
        KERNEL.launch((math.ceil(signs.size / _THREADS),), (_THREADS,), *arguments, sites)
        return Sites(*sites)

    from scipy.special import erfcx

    margin = cavities[:, :1]
    variance = np.expm1(2 * np.clip(cavities[:, 1:], 0.0, _WIDEST)) * units
    # The slope of log Φ at the margin, and minus its second derivative.
    hazard = math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * margin)
    curvature = np.clip(np.abs(signs) * hazard * (margin + hazard), _LEAST_CURVATURE, 1.0)
    return Sites(
        noise=(1 + variance) / curvature - variance,
        means=signs * np.sqrt(1 + variance) * (margin + 1 / (margin + hazard)),
        cavity_variance=variance,
    )
