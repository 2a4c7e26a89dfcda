"""The CPU body of `count_filter`."""

import numpy as np
from numpy import ndarray

from omicsgpu.data.matrix import spans
from omicsgpu.device.jit import compiled

_PIECE_VALUES = 1 << 16


def mark(counts: ndarray, thresholds: ndarray, needed: ndarray, least_total: float, bits: ndarray) -> None:
    trains = np.isfinite(thresholds)
    lowest = thresholds.min(axis=0)
    highest = thresholds.max(axis=0, where=trains, initial=0)
    # With this many samples at their highest thresholds a feature is expressed, whichever are held out.
    enough = max(needed.max(), least_total / lowest.min()) + (~trains).sum(axis=1).max()
    firsts = trains.argmax(axis=1)
    for piece in spans(counts.shape, _PIECE_VALUES):
        rows = np.ascontiguousarray(counts[piece], np.float64)
        _expressed(rows, thresholds, needed, least_total, lowest, highest, enough, piece.start, bits[0])
        _varying(rows, trains, firsts, piece.start, bits[1])


@compiled(forceinline=True)
def _n_reaching(row: ndarray, thresholds: ndarray) -> int:
    count = 0
    for i in range(len(row)):
        count += row[i] >= thresholds[i]
    return count


@compiled(forceinline=True)
def _total_reaches(row: ndarray, thresholds: ndarray, least_total: float) -> bool:
    total = 0.0
    for i in range(len(row)):
        if thresholds[i] < np.inf:
            total += row[i]
            if total >= least_total:
                return True
    return False


@compiled()
def _expressed(
    rows: ndarray,
    thresholds: ndarray,
    needed: ndarray,
    least_total: float,
    lowest: ndarray,
    highest: ndarray,
    enough: float,
    start: int,
    bits: ndarray,
) -> None:
    """Most features pass, or fail, in every problem. Only the rest are counted problem by problem."""
    fewest_needed = needed.min()
    for f in range(len(rows)):
        row = rows[f]
        passes_all = _n_reaching(row, highest) >= enough
        if not passes_all and _n_reaching(row, lowest) < fewest_needed:
            continue
        for problem in range(len(thresholds)):
            if passes_all or (
                _n_reaching(row, thresholds[problem]) >= needed[problem]
                and _total_reaches(row, thresholds[problem], least_total)
            ):
                bits[problem // 8, start + f] |= 1 << (problem % 8)


@compiled()
def _varying(rows: ndarray, trains: ndarray, firsts: ndarray, start: int, bits: ndarray) -> None:
    for f in range(len(rows)):
        for problem in range(len(trains)):
            first = rows[f, firsts[problem]]
            for i in range(rows.shape[1]):
                if trains[problem, i] and rows[f, i] != first:
                    bits[problem // 8, start + f] |= 1 << (problem % 8)
                    break
