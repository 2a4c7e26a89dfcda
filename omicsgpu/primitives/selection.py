"""Order statistics of each sample's counts, multiplied feature by feature with each of several vectors."""

from importlib import import_module
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of

_SORTED_PRODUCTS = 1 << 19
"""Up to this many products, sorting them on the host takes less time than importing Numba."""


class Selection(NamedTuple):
    """Multipliers × samples, on the device of the counts.

    Attributes:
        at_places: with a last axis for the places.
        ends: with a last axis of 2: the least and the greatest positive product that trimming leaves, or zeros
            if none is positive. It is empty if no trim was given.
    """

    at_places: Array
    ends: Array
    n_positive: Array


def as_floats(counts: Array) -> Array:
    """The counts as float32 if they are whole numbers that it holds exactly, and otherwise as float64."""
    is_small = counts.dtype.kind in "iu" and int(counts.max()) <= 1 << 24
    return counts.astype(np.float32 if is_small else np.float64, copy=False)


def select(
    counts: Array, multipliers: Array, *, places: Array | None = None, trim: float | None = None
) -> Selection:
    """Values from the rising order of `multipliers[m] * counts[s]`, for every m and s.

    Args:
        counts: samples × features, contiguous and not negative.
        multipliers: multipliers × features, the same, and of the same dtype: float32 or float64. A multiplier
            of zero sends a feature to the start of the order.
        places: multipliers × places, counted from 0 among all the products.
        trim: the share of the positive products that is cut off each end, rounded down to whole features.

    >>> counts, multipliers = np.array([[5.0, 1.0, 3.0, 2.0]]), np.array([[0.0, 8.0, 2.0, 2.0]])
    >>> select(counts, multipliers, places=np.array([[0, 3]]), trim=0.4)
    Selection(at_places=array([[[0., 8.]]]), ends=array([[[6., 6.]]]), n_positive=array([[3]]))
    """
    device, xp = device_of(counts), device_of(counts).xp
    if places is None:
        places = xp.empty((len(multipliers), 0), np.int64)
    n_places = places.shape[1]
    values = xp.empty((len(multipliers), len(counts), n_places + (0 if trim is None else 2)), counts.dtype)
    n_positive = xp.empty(values.shape[:2], np.int64)
    if device.is_cuda or len(multipliers) * counts.size > _SORTED_PRODUCTS:
        fill = import_module(f"{__name__}_{device.name}").fill
    else:
        fill = _fill_by_sorting
    fill(counts, multipliers, xp.ascontiguousarray(places, dtype=np.int64), trim or 0.0, values, n_positive)
    return Selection(values[..., :n_places], values[..., n_places:], n_positive)


def _fill_by_sorting(
    counts: np.ndarray,
    multipliers: np.ndarray,
    places: np.ndarray,
    trim: float,
    values: np.ndarray,
    n_positive: np.ndarray,
) -> None:
    """Fill `values` with the products at the places and, if it has room for them, the two ends."""
    rising = np.sort(multipliers[:, None] * counts)
    n_positive[...] = np.count_nonzero(rising, axis=2)
    n_trimmed = (trim * n_positive).astype(np.int64)
    last = counts.shape[1] - 1
    ends = np.dstack([np.minimum(last + 1 - n_positive + n_trimmed, last), last - n_trimmed])
    wanted = np.dstack([np.repeat(places[:, None], len(counts), axis=1), ends])
    values[...] = np.take_along_axis(rising, wanted[..., : values.shape[2]], axis=2)
