"""The CPU body of the criteria: NumPy's sort between Numba loops, on pieces that fit the cache.

A piece is held twice: as `rows`, (n_features, n_samples), for the ranks, and as `columns`, the transpose,
for the moments. Indices are unsigned where that spares Numba's test for a negative one.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from omicsgpu.device.arrays import CPU
from omicsgpu.primitives.contrasts import CLASS, HELD_OUT, Contrasts
from omicsgpu.primitives.cpu_loops import aligned, compiled

_PIECE_FEATURES = 64
_PIECE_VALUES = 2**20

_FEW_CONTRASTS = 8
"""Up to this many contrasts are walked one at a time; more are walked together, as vector lanes."""

_VECTOR_LANES = 32
"""Those are padded to a multiple of this, so that no contrast is left to a scalar loop."""

_NARROW_SAMPLES = 46_340
"""Up to this many samples, twice a rank sum fits 32 bits."""


def score(
    values: ndarray, contrasts: Contrasts, floor: float, rounding: float, signed: bool, scores: ndarray
) -> None:
    n_features, n_samples = values.shape
    width = min(n_features, _PIECE_FEATURES, -(-_PIECE_VALUES // n_samples))
    rows, columns = np.empty((width, n_samples)), aligned((n_samples, width), np.float64)
    order, ends_run = np.empty(rows.shape, np.uint32), np.empty(rows.shape, np.bool_)
    moments = aligned((contrasts.n_contrasts, 2, 3, width), np.float64)
    ranks = np.empty((width, 2, contrasts.n_contrasts))
    rank = _ranker(contrasts)
    for start in range(0, n_features, width):
        # The last piece overlaps the one before, so that all have one shape.
        start = min(start, n_features - width)
        _load(values[start : start + width], rows, columns)
        _moments(columns, contrasts.members, contrasts.sizes, moments)
        _sort(rows, columns, order, ends_run)
        rank(order, ends_run, ranks)
        _finish(moments, ranks, contrasts.sizes, floor, rounding, signed, start, scores)


def _ranker(contrasts: Contrasts) -> Callable[[ndarray, ndarray, ndarray], None]:
    """The faster of the two walks for these contrasts, given all but `order`, `ends_run` and `ranks`."""
    if contrasts.n_contrasts <= _FEW_CONTRASTS:
        return partial(_rank_each_contrast, contrasts.membership)
    by_sample = np.pad(contrasts.by_sample(CPU), [(0, 0), (0, -contrasts.n_contrasts % _VECTOR_LANES)])
    n_samples, n_contrasts = by_sample.shape
    counters = aligned((4, n_contrasts), np.int32 if n_samples <= _NARROW_SAMPLES else np.int64)
    return partial(_rank_all_contrasts, by_sample, counters, aligned((n_contrasts,), np.float64))


def _load(piece: ndarray, rows: ndarray, columns: ndarray) -> None:
    """Read main memory once, in its own order, and transpose within the cache."""
    if abs(piece.strides[0]) < abs(piece.strides[1]):
        piece, rows, columns = piece.T, columns, rows
    rows[...] = piece
    columns[...] = rows.T


def _sort(rows: ndarray, columns: ndarray, order: ndarray, ends_run: ndarray) -> None:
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
    low, high = np.empty(n_features), np.empty(n_features)
    for f in range(n_features):
        low[f] = high[f] = columns[0, f]
    for i in range(n_samples):
        for f in range(n_features):
            low[f], high[f] = min(low[f], columns[i, f]), max(high[f], columns[i, f])
    top = float((1 << (32 - index_bits)) - 1)
    for f in range(n_features):
        origin, scale = low[f], top / (high[f] - low[f])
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
        moves, largest = 0, -np.inf
        for p in range(n_samples):
            i = np.uint32(order[f, p] & mask)
            value = rows[f, i]
            if value >= largest:
                order[f, p], ordered[p], largest = i, value, value
                continue
            if math.isnan(value):
                value = np.inf
            q = p
            while q and ordered[q - 1] > value:
                order[f, q], ordered[q] = order[f, q - 1], ordered[q - 1]
                q -= 1
            order[f, q], ordered[q] = i, value
            moves, largest = moves + p - q, ordered[p]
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
    tallies, running = np.empty(n_samples, np.int64), np.empty(n_samples + 1, np.int64)
    running[0] = 0
    for contrast in range(len(membership)):
        for i in range(n_samples):
            tallies[i] = (membership[contrast, i] != HELD_OUT) + ((membership[contrast, i] == CLASS) << 32)
        for f in range(n_features):
            total, n_runs = 0, 0
            for p in range(n_samples):
                total += tallies[order[f, p]]
                running[np.uint64(n_runs + 1)] = total
                n_runs += ends_run[f, p]
            rank_sum, ties = 0, 0.0
            for r in range(n_runs):
                run = running[r + 1] - running[r]
                run_ranks, run_ties = _run_terms(running[r] & 0xFFFFFFFF, run & 0xFFFFFFFF, run >> 32)
                rank_sum += run_ranks
                ties += run_ties
            ranks[f, 0, contrast], ranks[f, 1, contrast] = rank_sum, ties


@compiled()
def _rank_all_contrasts(
    by_sample: ndarray, counters: ndarray, ties: ndarray, order: ndarray, ends_run: ndarray, ranks: ndarray
) -> None:
    """The result of `_rank_each_contrast` from one walk for all contrasts, with `counters` and `ties` as scratch."""
    n_contrasts = by_sample.shape[1]
    below, rank_sums, sizes, in_class = counters[0], counters[1], counters[2], counters[3]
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
            ranks[f, 0, contrast], ranks[f, 1, contrast] = rank_sums[contrast], ties[contrast]


@compiled()
def _moments(columns: ndarray, members: ndarray, sizes: ndarray, moments: ndarray) -> None:
    """Fill `moments[contrast, side, :, feature]`: a centre, the mean less the centre, and the sum of squares.

    The centre is the mean of an eighth of the side's samples. Squares about it add up to at most eight
    times those about the mean, so cancellation costs three bits whatever the data. Held-out samples are
    never read.
    """
    width = columns.shape[1]
    for contrast in range(len(sizes)):
        for side in range(2):
            own, size = members[contrast, side * sizes[contrast, 0] :], sizes[contrast, side]
            centre, shift, squares = (
                moments[contrast, side, 0],
                moments[contrast, side, 1],
                moments[contrast, side, 2],
            )
            for f in range(width):
                centre[f], shift[f] = columns[own[0], f] if size else 0.0, 0.0
            for count in ((size + 7) // 8, size):
                for f in range(width):
                    centre[f] += shift[f]
                    shift[f] = squares[f] = 0.0
                # Four samples at a time, to load and store the sums less often.
                for k in range(count // 4):
                    i0, i1, i2, i3 = own[4 * k], own[4 * k + 1], own[4 * k + 2], own[4 * k + 3]
                    for f in range(width):
                        a, b = columns[i0, f] - centre[f], columns[i1, f] - centre[f]
                        c, d = columns[i2, f] - centre[f], columns[i3, f] - centre[f]
                        shift[f] += (a + b) + (c + d)
                        squares[f] += (a * a + b * b) + (c * c + d * d)
                for i in own[count - count % 4 : count]:
                    for f in range(width):
                        a = columns[i, f] - centre[f]
                        shift[f] += a
                        squares[f] += a * a
                for f in range(width):
                    shift[f] /= count
            for f in range(width):
                squares[f] -= size * shift[f] * shift[f]


@compiled()
def _finish(
    moments: ndarray,
    ranks: ndarray,
    sizes: ndarray,
    floor: float,
    rounding: float,
    signed: bool,
    start: int,
    scores: ndarray,
) -> None:
    """Write the criteria of the piece whose first feature is `start`."""
    for f in range(len(ranks)):
        for contrast in range(len(sizes)):
            n0, n1 = float(sizes[contrast, 0]), float(sizes[contrast, 1])
            ttest = entropy = bhattacharyya = wilcoxon = roc = 0.0
            if n0 and n1:
                ttest, entropy, bhattacharyya = _from_moments(
                    moments[contrast, :, :, f], n0, n1, floor, rounding
                )
                wilcoxon, roc = _from_ranks(ranks[f, 0, contrast], ranks[f, 1, contrast], n0, n1)
            for c, value in enumerate((ttest, entropy, bhattacharyya, wilcoxon, roc if signed else abs(roc))):
                scores[c, start + f, contrast] = value


@compiled(forceinline=True)
def _from_moments(
    moments: ndarray, n0: float, n1: float, floor: float, rounding: float
) -> tuple[float, float, float]:
    centre0, centre1, squares0, squares1 = moments[0, 0], moments[1, 0], moments[0, 2], moments[1, 2]
    d = (centre1 - centre0) + (moments[1, 1] - moments[0, 1])
    n = n0 + n1
    variance = (squares0 + squares1 + d * d * (n0 * n1 / n)) / (n - 1)
    negligible = rounding * rounding * max(centre0 * centre0, centre1 * centre1, variance)
    if variance <= negligible:
        return 0.0, 0.0, 0.0
    v0 = squares0 / (n0 - 1) if squares0 > negligible * (n0 - 1) else floor * variance
    v1 = squares1 / (n1 - 1) if squares1 > negligible * (n1 - 1) else floor * variance
    # v1/v0 + v0/v1 − 2, in a form that keeps its digits when the variances are close.
    unequal = (v1 - v0) / v1 * ((v1 - v0) / v0)
    return (
        abs(d) / math.sqrt(v1 / n1 + v0 / n0),
        (unequal + d * d / v1 + d * d / v0) / 2,
        (d * d / (v1 + v0) + math.log1p(unequal / 4)) / 4,
    )


@compiled(forceinline=True)
def _from_ranks(twice_rank_sum: float, ties: float, n0: float, n1: float) -> tuple[float, float]:
    n = n0 + n1
    excess = twice_rank_sum - n1 * (n + 1)  # 2 U − n1 n0
    if not excess:
        return 0.0, 0.0
    variance = n0 * n1 * ((n * n - 1) * n - ties) / (3 * n * (n - 1))
    return abs(excess) / math.sqrt(variance), excess / (2 * n0 * n1)


@compiled()
def grade(
    criteria: ndarray, low: ndarray, high: ndarray, weights: ndarray, coefficient: float, grades: ndarray
) -> None:
    n_features, n_contrasts = grades.shape
    for f in range(n_features):
        for contrast in range(n_contrasts):
            total = 0.0
            for c in range(5):
                span = high[c, contrast] - low[c, contrast]
                z = (
                    min(max((criteria[c, f, contrast] - low[c, contrast]) / span, 0.0), 1.0)
                    if span > 0
                    else 0.0
                )
                total += weights[c] * coefficient / (1 - z + coefficient)
            grades[f, contrast] = total
