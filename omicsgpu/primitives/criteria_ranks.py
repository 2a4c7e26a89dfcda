"""Exact mid-ranks for the CPU body of the criteria: one sort of each feature, walked for every contrast.

Indices are unsigned where that spares Numba's test for a negative one.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from omicsgpu.device.arrays import CPU
from omicsgpu.device.jit import aligned, compiled
from omicsgpu.primitives.contrasts import CLASS, HELD_OUT, Contrasts

_FEW_CONTRASTS = 8
"""Up to this many contrasts are walked one at a time; more are walked together, as vector lanes."""

_VECTOR_LANES = 32
"""Those are padded to a multiple of this, so that no contrast is left to a scalar loop."""

_NARROW_SAMPLES = 46_340
"""Up to this many samples, twice a rank sum fits 32 bits."""


def ranker(contrasts: Contrasts) -> Callable[[ndarray, ndarray, ndarray], None]:
    """The faster of the two walks for these contrasts, given all but `order`, `ends_run` and `ranks`."""
    if contrasts.n_contrasts <= _FEW_CONTRASTS:
        return partial(_rank_each_contrast, contrasts.membership)
    by_sample = np.pad(contrasts.by_sample(CPU), [(0, 0), (0, -contrasts.n_contrasts % _VECTOR_LANES)])
    n_samples, n_contrasts = by_sample.shape
    counters = aligned((4, n_contrasts), np.int32 if n_samples <= _NARROW_SAMPLES else np.int64)
    return partial(_rank_all_contrasts, by_sample, counters, aligned((n_contrasts,), np.float64))


def sort_samples(rows: ndarray, columns: ndarray, order: ndarray, ends_run: ndarray) -> None:
    """Fill `order` with each feature's samples by rising value, and mark the end of each run of ties."""
    index_bits = rows.shape[1].bit_length()
    _pack(rows, columns, index_bits, order)
    order.sort(axis=1)
    feature = 0
    while (feature := _unpack(rows, index_bits, feature, order, ends_run)) < len(rows):
        order[feature] = rows[feature].argsort()


@compiled()
def _pack(rows: ndarray, columns: ndarray, index_bits: int, keys: ndarray) -> None:
    """Make 32-bit keys, which sort fastest: the value's place in its feature's range, then the sample."""
    n_features, n_samples = rows.shape
    low = np.empty(n_features)
    high = np.empty(n_features)
    for f in range(n_features):
        low[f] = high[f] = columns[0, f]
    for i in range(n_samples):
        for f in range(n_features):
            low[f] = min(low[f], columns[i, f])
            high[f] = max(high[f], columns[i, f])
    top = float((1 << (32 - index_bits)) - 1)
    for f in range(n_features):
        origin = low[f]
        scale = top / (high[f] - low[f])
        for i in range(n_samples):
            place = (rows[f, i] - origin) * scale
            # A range that is empty or not finite gives NaN, which this comparison sends to the top.
            keys[f, i] = np.uint32(place if place <= top else top) << index_bits | i


@compiled()
def _unpack(rows: ndarray, index_bits: int, first: int, order: ndarray, ends_run: ndarray) -> int:
    """Turn sorted keys into samples, putting right by insertion the values that the keys did not separate.

    Starts at feature `first`. Returns the first feature on which insertion would take more than linear
    time, or the number of features if there is none.
    """
    n_features, n_samples = rows.shape
    mask = (1 << index_bits) - 1
    ordered = np.empty(n_samples)
    for f in range(first, n_features):
        moves = 0
        largest = -np.inf
        for p in range(n_samples):
            i = np.uint32(order[f, p] & mask)
            value = rows[f, i]
            if value >= largest:
                order[f, p] = i
                ordered[p] = value
                largest = value
                continue
            if math.isnan(value):
                value = np.inf
            q = p
            while q and ordered[q - 1] > value:
                order[f, q] = order[f, q - 1]
                ordered[q] = ordered[q - 1]
                q -= 1
            order[f, q] = i
            ordered[q] = value
            moves = moves + p - q
            largest = ordered[p]
            if moves > 2 * n_samples:
                return f
        for p in range(n_samples - 1):
            ends_run[f, p] = ordered[p] != ordered[p + 1]
        ends_run[f, n_samples - 1] = True
    return n_features


@compiled(forceinline=True)
def _run_terms(below: int, size: int, in_class: int) -> tuple[int, float]:
    """What a run of `size` ties above `below` samples adds to twice the class's rank sum, and to Σ t³ − t."""
    return in_class * (2 * below + size + 1), (float(size) * size - 1) * size


# The one sum that is reassociated adds whole numbers, none negative.
@compiled(fastmath={"reassoc"})
def _rank_each_contrast(membership: ndarray, order: ndarray, ends_run: ndarray, ranks: ndarray) -> None:
    """Fill `ranks[feature, :, contrast]` with the sums of `_run_terms`, never branching on a tie."""
    n_features, n_samples = order.shape
    # A tally is two counts in one word: the contrast's samples, and from bit 32 those of its class.
    tallies = np.empty(n_samples, np.int64)
    running = np.empty(n_samples + 1, np.int64)
    running[0] = 0
    for contrast in range(len(membership)):
        for i in range(n_samples):
            tallies[i] = (membership[contrast, i] != HELD_OUT) + ((membership[contrast, i] == CLASS) << 32)
        for f in range(n_features):
            total = 0
            n_runs = 0
            for p in range(n_samples):
                total += tallies[order[f, p]]
                running[np.uint64(n_runs + 1)] = total
                n_runs += ends_run[f, p]
            rank_sum = 0
            ties = 0.0
            for r in range(n_runs):
                run = running[r + 1] - running[r]
                run_ranks, run_ties = _run_terms(running[r] & 0xFFFFFFFF, run & 0xFFFFFFFF, run >> 32)
                rank_sum += run_ranks
                ties += run_ties
            ranks[f, 0, contrast] = rank_sum
            ranks[f, 1, contrast] = ties


@compiled()
def _rank_all_contrasts(
    by_sample: ndarray, counters: ndarray, ties: ndarray, order: ndarray, ends_run: ndarray, ranks: ndarray
) -> None:
    """The result of `_rank_each_contrast` from one walk for them all. `counters` and `ties` are scratch."""
    n_contrasts = by_sample.shape[1]
    below = counters[0]
    rank_sums = counters[1]
    sizes = counters[2]
    in_class = counters[3]
    for f in range(len(order)):
        for contrast in range(n_contrasts):
            below[contrast] = rank_sums[contrast] = ties[contrast] = 0
        starts_run = True
        for p in range(order.shape[1]):
            i = order[f, p]
            if starts_run and ends_run[f, p]:
                for contrast in range(n_contrasts):
                    code = by_sample[i, contrast]
                    rank = below[contrast] + (code != HELD_OUT)
                    below[contrast] = rank
                    rank_sums[contrast] += 2 * rank if code == CLASS else 0
                continue
            for contrast in range(n_contrasts):
                code = by_sample[i, contrast]
                sizes[contrast] += code != HELD_OUT
                in_class[contrast] += code == CLASS
            starts_run = ends_run[f, p]
            if starts_run:
                for contrast in range(n_contrasts):
                    run_ranks, run_ties = _run_terms(below[contrast], sizes[contrast], in_class[contrast])
                    rank_sums[contrast] += run_ranks
                    ties[contrast] += run_ties
                    below[contrast] += sizes[contrast]
                    sizes[contrast] = in_class[contrast] = 0
        for contrast in range(ranks.shape[2]):
            ranks[f, 0, contrast] = rank_sums[contrast]
            ranks[f, 1, contrast] = ties[contrast]
