"""Log counts whose mean does not depend on the depth of sequencing.

The logarithm of a low count is biased, by an amount that depends on the depth, and a classifier can learn that.
Thinning every sample to one depth would remove the bias, but add noise. So a count becomes the *mean* over all such
thinnings of the digamma function, which stands in for the logarithm and has that mean in closed form.

If a read is kept with probability 1 − exp(−r), the result is ln(x + 0.5) + E₁(r (x + 0.5)) and a constant that
scaling for depth removes. E₁ is the exponential integral. It lifts a zero to the same level in every sample,
and vanishes for a high count, which keeps voom's value.
"""

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of

_AT_ZERO = float(np.exp(-np.euler_gamma))
_REACH = 10.25
"""u × exp(E₁(u)) is u + `_AT_ZERO` × (1 − u / `_REACH`)⁸ to within 0.003, and u itself beyond."""
_CACHED_VALUES = 1 << 16
_SHALLOW_QUANTILE = 0.05
_MARGIN = 1.5
_MOST_BELOW_MEDIAN = 16
_STEP = 4


def common_depths(library_size: np.ndarray, train: np.ndarray) -> np.ndarray:
    """For each row of `train`, a depth below nearly all its samples', unless a few of them have all but failed.

    It is a power of four, so that nearly always all the folds of a cohort agree, and share one Gram matrix.

    >>> common_depths(np.array([2000.0, 3000.0, 9000.0]), np.array([[True, True, True], [False, False, True]]))
    array([1024., 4096.])
    """
    rising = np.sort(np.where(train, library_size, np.inf), axis=1)
    places = (train.sum(axis=1, keepdims=True) - 1) * np.array([_SHALLOW_QUANTILE, 0.5])
    shallow, median = np.take_along_axis(rising, places.astype(int), axis=1).T
    depths = np.maximum(shallow / _MARGIN, median / _MOST_BELOW_MEDIAN)
    return float(_STEP) ** np.floor(np.log(depths) / np.log(_STEP))


def thinning_rates(library_size: np.ndarray, depth: float) -> np.ndarray:
    """Each sample's r. A sample that is no deeper than `depth` gets one so high that no count is lifted."""
    return -np.log1p(-np.minimum(depth / library_size, 1 - 1e-9))


def lift(shifted: Array, rates: np.ndarray) -> None:
    """Raise x + 0.5 (features × samples) in place, so that its logarithm is the thinned value."""
    device = device_of(shifted)
    reach = _REACH / rates
    reach, height = device.put(np.array([reach, _AT_ZERO / rates / reach**8]))
    for piece in [slice(None)] if device.is_cuda else spans(shifted.shape, _CACHED_VALUES):
        part = shifted[piece]
        bump = reach - part
        device.xp.maximum(bump, 0.0, out=bump)
        for _ in range(3):
            bump *= bump
        bump *= height
        part += bump


def unlifted(lifted: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The reverse of `lift`, on the host."""
    before = np.linspace(0, _REACH, 4000)[:, None]
    after = before.copy()
    lift(after, np.ones(1))
    return lifted - np.interp(lifted * rates, after[:, 0], (after - before)[:, 0]) / rates
