"""The CPU body of the criteria: NumPy's sort between Numba loops, on pieces that fit the cache.

A piece is held twice: as `rows`, (n_features, n_samples), for the ranks, and as `columns`, the transpose,
for the moments.
"""

import math

import numpy as np
from numpy import ndarray

from omicsgpu.device.jit import aligned, compiled
from omicsgpu.primitives.contrasts import Contrasts
from omicsgpu.primitives.criteria_ranks import ranker, sort_samples

_PIECE_FEATURES = 64
_PIECE_VALUES = 2**20


def score(
    values: ndarray, contrasts: Contrasts, floor: float, rounding: float, signed: bool, scores: ndarray
) -> None:
    n_features, n_samples = values.shape
    width = min(n_features, _PIECE_FEATURES, math.ceil(_PIECE_VALUES / n_samples))
    rows = np.empty((width, n_samples))
    columns = aligned((n_samples, width), np.float64)
    order = np.empty(rows.shape, np.uint32)
    ends_run = np.empty(rows.shape, np.bool_)
    moments = aligned((contrasts.n_contrasts, 2, 3, width), np.float64)
    ranks = np.empty((width, 2, contrasts.n_contrasts))
    rank = ranker(contrasts)
    for start in range(0, n_features, width):
        # The last piece overlaps the one before, so that all have one shape.
        start = min(start, n_features - width)
        _load(values[start : start + width], rows, columns)
        _moments(columns, contrasts.members, contrasts.sizes, moments)
        sort_samples(rows, columns, order, ends_run)
        rank(order, ends_run, ranks)
        _finish(moments, ranks, contrasts.sizes, floor, rounding, signed, start, scores)


def _load(piece: ndarray, rows: ndarray, columns: ndarray) -> None:
    """Read main memory once, in its own order, and transpose within the cache."""
    if abs(piece.strides[0]) < abs(piece.strides[1]):
        columns[...] = piece.T
        rows[...] = columns.T
    else:
        rows[...] = piece
        columns[...] = rows.T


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
            own = members[contrast, side * sizes[contrast, 0] :]
            size = sizes[contrast, side]
            centre = moments[contrast, side, 0]
            shift = moments[contrast, side, 1]
            squares = moments[contrast, side, 2]
            for f in range(width):
                centre[f] = columns[own[0], f] if size else 0.0
                shift[f] = 0.0
            for count in ((size + 7) // 8, size):
                for f in range(width):
                    centre[f] += shift[f]
                    shift[f] = squares[f] = 0.0
                # Four samples at a time, to load and store the sums less often.
                for k in range(count // 4):
                    i0 = own[4 * k]
                    i1 = own[4 * k + 1]
                    i2 = own[4 * k + 2]
                    i3 = own[4 * k + 3]
                    for f in range(width):
                        a = columns[i0, f] - centre[f]
                        b = columns[i1, f] - centre[f]
                        c = columns[i2, f] - centre[f]
                        d = columns[i3, f] - centre[f]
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
            n0 = float(sizes[contrast, 0])
            n1 = float(sizes[contrast, 1])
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
    centre0 = moments[0, 0]
    centre1 = moments[1, 0]
    squares0 = moments[0, 2]
    squares1 = moments[1, 2]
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
