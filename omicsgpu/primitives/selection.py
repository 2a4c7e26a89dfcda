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
        n_beyond: in the shape of `ends`: how many positive products are less than the one, and greater than the other.
    """

    at_places: Array
    ends: Array
    n_beyond: Array
    n_positive: Array


def as_floats(counts: Array) -> Array:
    """The counts as float32 if they are whole numbers that it holds exactly, and otherwise as float64."""
    is_small = counts.dtype.kind in "iu" and int(counts.max()) <= 1 << 24
    return counts.astype(np.float32 if is_small else np.float64, copy=False)


def select(
    counts: Array,
    multipliers: Array,
    *,
    places: Array | None = None,
    trim: float | None = None,
    may_sort: bool = True,
) -> Selection:
    """Values from the rising order of `multipliers[m] * counts[s]`, for every m and s.

    Args:
        counts: samples × features, contiguous and not negative.
        multipliers: multipliers × features, the same, and of the same dtype: float32 or float64. A multiplier
            of zero sends a feature to the start of the order.
        places: multipliers × places, counted from 0 among all the products.
        trim: the share of the positive products that is cut off each end, rounded down to whole features.
        may_sort: false where the caller needs Numba anyway.

    >>> counts, multipliers = np.array([[5.0, 1.0, 3.0, 2.0]]), np.array([[0.0, 8.0, 2.0, 2.0]])
    >>> found = select(counts, multipliers, places=np.array([[0, 3]]), trim=0.4)
    >>> found.at_places, found.ends, found.n_beyond, found.n_positive
    (array([[[0., 8.]]]), array([[[6., 6.]]]), array([[[1, 1]]]), array([[3]]))
    """
    device = device_of(counts)
    xp = device.xp
    if places is None:
        places = xp.empty((len(multipliers), 0), np.int64)
    n_places = places.shape[1]
    values = xp.empty((len(multipliers), len(counts), n_places + (0 if trim is None else 2)), counts.dtype)
    ties = xp.empty((*values.shape, 2), np.int64)
    n_positive = xp.empty(values.shape[:2], np.int64)
    if device.is_cuda or not may_sort or len(multipliers) * counts.size > _SORTED_PRODUCTS:
        fill = import_module(f"{__name__}_{device.name}").fill
    else:
        fill = _fill_by_sorting
    fill(
        counts,
        multipliers,
        xp.ascontiguousarray(places, dtype=np.int64),
        trim or 0.0,
        values,
        ties,
        n_positive,
    )
    n_less = ties[..., n_places : n_places + 1, 0]
    n_greater = n_positive[..., None] - ties[..., n_places + 1 :, 1]
    n_beyond = xp.concatenate([n_less, n_greater], axis=2)
    return Selection(values[..., :n_places], values[..., n_places:], n_beyond, n_positive)


def _fill_by_sorting(
    counts: np.ndarray,
    multipliers: np.ndarray,
    places: np.ndarray,
    trim: float,
    values: np.ndarray,
    ties: np.ndarray,
    n_positive: np.ndarray,
) -> None:
    """Fill `values` with the products at the places and, if it has room for them, the two ends.

    For each end, `ties` gets how many positive products are less than it, and how many are no greater.
    """
    rising = np.sort(multipliers[:, None] * counts)
    n_positive[...] = np.count_nonzero(rising, axis=2)
    n_trimmed = (trim * n_positive).astype(np.int64)
    last = counts.shape[1] - 1
    ends = np.dstack([np.minimum(last + 1 - n_positive + n_trimmed, last), last - n_trimmed])
    wanted = np.dstack([np.repeat(places[:, None], len(counts), axis=1), ends])
    values[...] = np.take_along_axis(rising, wanted[..., : values.shape[2]], axis=2)
    for end in range(places.shape[1], values.shape[2]):
        value = values[..., end, None]
        ties[..., end, 0] = np.count_nonzero((rising > 0) & (rising < value), axis=2)
        ties[..., end, 1] = np.count_nonzero((rising > 0) & (rising <= value), axis=2)
