"""The CUDA body of TMM's sifting: the launch of `sift.cu`."""

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.kernels import Kernel
from omicsgpu.primitives.selection_cuda import block_size

_SIFT: dict[np.dtype, Kernel] = {
    dtype: Kernel("sift.cu", "sift", (dtype,)) for dtype in (np.dtype(np.float32), np.dtype(np.float64))
}
_ENTRIES_PER_PAIR = 64
"""The room that is tried first, beside that for one pair whose features are all doubtful."""


def all_kernels() -> list[Kernel]:
    return list(_SIFT.values())


def sift(
    counts: Array,
    logs: Array,
    others: Array,
    other_logs: Array,
    margins: Array,
    inverse_sizes: Array,
    sums: Array,
) -> Array:
    """Fill `sums`, and return the doubtful entries × (pair, feature, repeats)."""
    xp = CUDA.xp
    n_pairs = len(sums)
    n_features = counts.shape[1]
    inputs = counts, logs, others, other_logs, margins, inverse_sizes, *counts.shape
    capacity = _ENTRIES_PER_PAIR * n_pairs + n_features
    while True:
        entries = xp.empty((capacity, 3), np.int64)
        counter = xp.zeros((), np.uint64)
        outputs = sums, entries, counter
        _SIFT[counts.dtype].launch((n_pairs,), (block_size(n_features),), *inputs, capacity, *outputs)
        n_entries = int(counter)
        if n_entries <= capacity:
            return _merged(entries[:n_entries], counts, others)
        # The number varies a little with the order in which threads reach the hash table.
        capacity = n_entries + n_entries // 4


def _merged(entries: Array, counts: Array, others: Array) -> Array:
    """One entry for each pair of counts, in a fixed order, so that no sum depends on the order of the threads."""
    if not len(entries):
        return entries
    xp = CUDA.xp
    pair = entries[:, 0]
    feature = entries[:, 1]
    own = counts[pair % len(counts), feature]
    other = others[pair // len(counts), feature]
    keys = xp.stack([key.astype(np.float64) for key in (other, own, pair)])
    order = xp.lexsort(keys)
    keys = keys[:, order]
    entries = entries[order]
    is_last = xp.ones(len(entries), bool)
    is_last[:-1] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    entries[:, 2] = xp.cumsum(entries[:, 2])
    merged = entries[xp.flatnonzero(is_last)]
    merged[1:, 2] = xp.diff(merged[:, 2])
    return merged
