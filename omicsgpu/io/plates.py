"""Telling the plates of one study from several studies, by a sample of their features. No label takes part."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from omicsgpu.data.matrix import Matrix, take_features
from omicsgpu.data.names import distinct
from omicsgpu.io.scales import LARGEST_LOG, SMALLEST_UNLOGGED
from omicsgpu.io.table import Table

_PROBED_FEATURES = 1000
_TOP_PERCENTILE = 99
_LEAST_VARIANCE = 0.1
"""Of the mean variance. Features that hardly vary are not measured anywhere, and say nothing."""
_FEWEST_FEATURES = 10
_MOST_BETWEEN = 0.25
"""Of a typical feature's variance. Tumour against normal tissue reaches 0.2, and two laboratories 0.4 or more."""


class Looks(NamedTuple):
    """`are_logs` is None where the range of the values does not tell."""

    is_whole: bool
    are_logs: bool | None
    total: float


def looks_of(table: Table) -> Looks:
    values = take_features(table.values, _spread_over(table.values.shape[0])).astype(np.float64)
    values = values[np.isfinite(values)]
    if not len(values):
        return Looks(False, None, 0.0)
    is_whole = bool((values == np.rint(values)).all() and values.min() >= 0)
    top = np.percentile(values, _TOP_PERCENTILE)
    are_logs = None
    if top > SMALLEST_UNLOGGED:
        are_logs = False
    elif top < LARGEST_LOG and not is_whole:
        are_logs = True
    return Looks(is_whole, are_logs, float(values.sum()))


def same_features(tables: Sequence[Table], zeros: Sequence[Collection[str]]) -> bool:
    """Whether all have the same rows in some order, counting the `zeros` that were left out of each."""
    first, *others = (sorted([*table.rows.names, *own]) for table, own in zip(tables, zeros, strict=True))
    return all(names == first for names in others)


def are_apart(tables: Sequence[Table], scale: str | None) -> bool:
    """Whether much of a typical feature's variance lies between the matrices, as it does between laboratories."""
    row_of = [
        {name: row for row, name in enumerate(distinct(table.rows.names.tolist())[0])} for table in tables
    ]
    shared = sorted(set(row_of[0]).intersection(*row_of[1:]))
    probed = [shared[at] for at in _spread_over(len(shared))]
    parts = [
        rows_in_order(table.values, np.array([rows[name] for name in probed], int)).astype(np.float64)
        for table, rows in zip(tables, row_of, strict=True)
    ]
    is_complete = np.all([np.isfinite(part).all(axis=1) for part in parts], axis=0)
    n_within = sum(part.shape[1] - 1 for part in parts)
    if is_complete.sum() < _FEWEST_FEATURES or not n_within:
        return False
    parts = [part[is_complete] if scale == "log" else _log_shares(part[is_complete]) for part in parts]
    total = np.hstack(parts).var(axis=1, ddof=1)
    within = np.sum([part.var(axis=1) * part.shape[1] for part in parts], axis=0) / n_within
    varies = total > _LEAST_VARIANCE * total.mean()
    return bool(varies.any() and np.median(1 - within[varies] / total[varies]) > _MOST_BETWEEN)


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Logs that depth does not move. A hundredth of the sample's mean stands in for a pseudocount."""
    values = np.maximum(values, 0)
    means = values.mean(axis=0)
    return np.log2(values / np.where(means > 0, means, 1) + 0.01)


def _spread_over(size: int) -> np.ndarray:
    return np.arange(0, size, max(1, size // _PROBED_FEATURES))


def rows_in_order(values: Matrix, rows: np.ndarray) -> np.ndarray:
    """As `take_features`, for positions in any order."""
    order = np.argsort(rows)
    return take_features(values, rows[order])[np.argsort(order)]
