"""The CPU body of the criteria: NumPy's sort between Numba loops, on pieces that fit the cache."""

import math

import numba
import numpy as np

from omicsgpu.device.arrays import CPU
from omicsgpu.engine.contrasts import Contrasts

_WIDTH = 32
_FEW_LANES = 6

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


def score(
    values: np.ndarray, contrasts: Contrasts, floor: float, rounding: float, signed: bool, scores: np.ndarray
) -> None:
    n_features, n_samples = values.shape
    width = min(n_features, _WIDTH)
    rows, columns = np.empty((width, n_samples)), np.empty((n_samples, width))
    exact, keys = rows.view(np.int64), np.empty((width, n_samples), np.int64)
    moments = np.empty((contrasts.n_lanes, 2, 3, width))
    ranks = np.empty((width, 2, contrasts.n_lanes))
    mask = (1 << n_samples.bit_length()) - 1
    codes = contrasts.by_sample(CPU)
    for start in range(0, n_features, width):
        start = min(start, n_features - width)
        piece = values[start : start + width]
        if abs(piece.strides[0]) < abs(piece.strides[1]):
            columns[...] = piece.T
            rows[...] = columns.T
        else:
            rows[...] = piece
            columns[...] = rows.T
        _moments(columns, contrasts.members, contrasts.sizes, moments)
        _pack(exact, mask, keys)
        keys.sort(axis=1)
        pending = np.ones(width, np.bool_)
        while _ranks(keys, exact, mask, codes, pending, ranks):
            keys[pending] = exact[pending].argsort(axis=1)
        _finish(moments, ranks, contrasts.sizes, floor, rounding, bool(signed), scores, start)


@_compiled
def _pack(exact, mask, keys):
    for f in range(exact.shape[0]):
        for i in range(exact.shape[1]):
            bits = exact[f, i]
            key = -(bits & 0x7FFFFFFFFFFFFFFF) if bits < 0 else bits
            exact[f, i] = key
            keys[f, i] = key & ~mask | i


@_compiled
def _ranks(keys, exact, mask, codes, pending, ranks):
    left = 0
    for f in range(len(keys)):
        if not pending[f]:
            continue
        bad = False
        for lane in range(codes.shape[1]):
            seen1 = seen0 = below1 = below0 = excess = 0
            spread = 0.0
            previous = -(1 << 63)
            for p in range(keys.shape[1]):
                i = np.uint64(keys[f, p] & mask)
                key = exact[f, i]
                bad |= key < previous
                if key != previous:
                    below1, below0 = seen1, seen0
                previous = key
                a, b = codes[i, lane] >> 1, codes[i, lane] & 1
                excess += a * below0 - b * below1
                seen1 += a
                seen0 += b
                below = below0 + below1
                spread += (a + b) * below * (2 * (seen0 + seen1) - below - 1)
            ranks[f, 0, lane] = excess
            ranks[f, 1, lane] = spread
        pending[f] = bad
        left += bad
    return left


@_compiled
def _moments(columns, members, sizes, moments):
    width = columns.shape[1]
    for lane in range(len(sizes)):
        for side in range(2):
            first, n = side * sizes[lane, 0], sizes[lane, side]
            if n == 0:
                continue
            out = moments[lane, side]
            for f in range(width):
                out[0, f] = columns[members[lane, first], f]
                out[1, f] = 0.0
            for count in ((n + 7) // 8, n):
                for f in range(width):
                    out[0, f] += out[1, f]
                    out[1, f] = out[2, f] = 0.0
                for k in range(first, first + count):
                    i = members[lane, k]
                    for f in range(width):
                        d = columns[i, f] - out[0, f]
                        out[1, f] += d
                        out[2, f] += d * d
                for f in range(width):
                    out[1, f] /= count
                    out[2, f] -= count * out[1, f] ** 2


@_compiled
def _finish(moments, ranks, sizes, floor, rounding, signed, scores, start):
    for f in range(len(ranks)):
        for lane in range(len(sizes)):
            for c in range(5):
                scores[c, start + f, lane] = 0.0
            n0, n1 = float(sizes[lane, 0]), float(sizes[lane, 1])
            n = n0 + n1
            excess, spread = ranks[f, 0, lane], ranks[f, 1, lane]
            if n0 * n1 * spread == 0:
                continue
            scores[3, start + f, lane] = abs(excess) / math.sqrt(n0 * n1 * spread / (n * (n - 1)))
            scores[4, start + f, lane] = (excess if signed else abs(excess)) / (2 * n0 * n1)
            c0, c1 = moments[lane, 0, 0, f], moments[lane, 1, 0, f]
            d = (c1 - c0) + (moments[lane, 1, 1, f] - moments[lane, 0, 1, f])
            q0, q1 = moments[lane, 0, 2, f], moments[lane, 1, 2, f]
            total = (q0 + q1 + d * d * n0 * n1 / n) / (n - 1)
            none = max((rounding * max(abs(c0), abs(c1))) ** 2, rounding**2 * total)
            if total <= none:
                continue
            v0 = q0 / (n0 - 1) if q0 > none * (n0 - 1) else floor * total
            v1 = q1 / (n1 - 1) if q1 > none * (n1 - 1) else floor * total
            unequal = (v1 - v0) / v1 * ((v1 - v0) / v0)
            scores[0, start + f, lane] = abs(d) / math.sqrt(v1 / n1 + v0 / n0)
            scores[1, start + f, lane] = (unequal + d * d / v1 + d * d / v0) / 2
            scores[2, start + f, lane] = (d * d / (v1 + v0) + math.log1p(unequal / 4)) / 4


@_compiled
def grade(criteria, low, high, weights, coefficient, grades):
    for f in range(len(grades)):
        for lane in range(grades.shape[1]):
            total = 0.0
            for c in range(5):
                span = high[c, lane] - low[c, lane]
                z = min(max((criteria[c, f, lane] - low[c, lane]) / span, 0.0), 1.0) if span > 0 else 0.0
                total += weights[c] * coefficient / (1 - z + coefficient)
            grades[f, lane] = total
