"""The CPU body of the order statistics: a histogram finds the bin that holds a place, and only that is searched.

A bin is the leading 16 bits of a product as a float32, so there are 256 to each doubling.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from omicsgpu.device.jit import compiled

_N_BINS = 1 << 16
_ZERO_BINS = 256
"""Zeros are spread over the first bins: additions to a single one would each wait for the last."""


@compiled()
def fill(
    counts: ndarray,
    multipliers: ndarray,
    places: ndarray,
    trim: float,
    values: ndarray,
    ties: ndarray,
    n_positive: ndarray,
) -> None:
    n_samples, n_features = counts.shape
    n_places = places.shape[1]
    bins = np.empty(n_features, np.uint16)
    histogram = np.zeros(_N_BINS, np.int32)
    marks = new_marks(n_features)
    features = np.empty(n_features, np.uint32)
    members = np.empty(n_features, counts.dtype)
    for sample in range(n_samples):
        for row in range(len(multipliers)):
            own = counts[sample]
            multiplier = multipliers[row]
            lowest, highest = _assign_bins(own, multiplier, bins)
            for feature in range(n_features):
                histogram[bins[feature]] += 1
            n_zeros = histogram[:_ZERO_BINS].sum()
            n_positive[row, sample] = n_features - n_zeros
            n_trimmed = int(trim * (n_features - n_zeros))
            ends = (min(n_zeros + n_trimmed, n_features - 1), n_features - 1 - n_trimmed)
            gathered = -1
            for k in range(values.shape[2]):
                place = places[row, k] if k < n_places else ends[k - n_places]
                if place < n_zeros:
                    values[row, sample, k] = 0
                    ties[row, sample, k] = 0
                    continue
                wanted, n_before = _locate(histogram, lowest, place - n_zeros)
                if wanted != gathered:
                    _mark(bins, np.uint16(wanted), marks)
                    for index, feature in enumerate(marked(marks, features)):
                        members[index] = own[feature] * multiplier[feature]
                    gathered = wanted
                start, stop = _tie_at(members[: histogram[wanted]], place - n_zeros - n_before)
                values[row, sample, k] = members[start]
                ties[row, sample, k] = n_before + start, n_before + stop
            histogram[:_ZERO_BINS] = 0
            histogram[lowest : highest + 1] = 0


@compiled()
def new_marks(n_features: int) -> ndarray:
    """A byte for each feature, to be 0 or 1, and padding to a multiple of eight."""
    return np.zeros((n_features + 7) // 8 * 8, np.uint8)


@compiled()
def marked(marks: ndarray, room: ndarray) -> ndarray:
    """The features that are marked, at the start of `room`. Few are, so the marks are read eight at a time."""
    n_found = 0
    eights = marks.view(np.uint64)
    for index in range(len(eights)):
        eight = eights[index]
        while eight:
            room[n_found] = 8 * index + np.int64(trailing_zeros(eight)) // 8  # type: ignore[call-arg]
            n_found += 1
            eight &= eight - np.uint64(1)
    return room[:n_found]


@compiled()
def _assign_bins(counts: ndarray, multipliers: ndarray, bins: ndarray) -> tuple[int, int]:
    """Fill in each feature's bin. Returns the lowest and the highest that hold a positive product."""
    lowest = np.int32(_N_BINS - 1)
    highest = np.int32(0)
    for feature in range(len(counts)):
        product = counts[feature] * multipliers[feature]
        own = max(np.int32(np.float32(product).view(np.int32) >> 15), np.int32(_ZERO_BINS))
        bins[feature] = np.uint16(own) if product > 0 else np.uint16(feature & (_ZERO_BINS - 1))
        lowest = min(lowest, own if product > 0 else np.int32(_N_BINS - 1))
        highest = max(highest, own)
    return int(lowest), int(highest)


@compiled()
def _locate(histogram: ndarray, start: int, place: int) -> tuple[int, int]:
    """The bin that holds a place, counted from the bin `start`, and how many values come before that bin."""
    index = start
    n_before = 0
    while n_before + histogram[index] <= place:
        n_before += histogram[index]
        index += 1
    return index, n_before


@compiled()
def _mark(bins: ndarray, wanted: np.uint16, marks: ndarray) -> None:
    for feature in range(len(bins)):
        marks[feature] = bins[feature] == wanted


@compiled()
def _tie_at(values: ndarray, place: int) -> tuple[int, int]:
    """Quickselect: move the value at a place of the rising order, and its equals, to where they belong.

    Returns where they start and stop.
    """
    low = 0
    high = len(values)
    while True:
        pivot = values[(low + high) // 2]
        start = low + _move_to_front(values[low:high], pivot, False)
        if place < start:
            high = start
            continue
        stop = start + _move_to_front(values[start:high], pivot, True)
        if place < stop:
            return start, stop
        low = stop


@compiled()
def _move_to_front(values: ndarray, pivot: float, or_equal: bool) -> int:
    """Put the values under the pivot first, and count them. Every value is swapped, so no branch is mispredicted."""
    n_moved = 0
    for index in range(len(values)):
        value = values[index]
        values[index] = values[n_moved]
        values[n_moved] = value
        n_moved += (value < pivot) | (or_equal & (value == pivot))
    return n_moved
