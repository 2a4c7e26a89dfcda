"""The CPU body of TMM's sifting. `kernels/sift.cu` describes the arguments.

The two loops over all features are free of branches, and so run in vectors.
"""

import numpy as np
from numpy import ndarray

from omicsgpu.device.jit import compiled
from omicsgpu.primitives.selection_cpu import marked, new_marks

_SLOT_BITS = 12


@compiled()
def sift(
    counts: ndarray,
    logs: ndarray,
    others: ndarray,
    other_logs: ndarray,
    margins: ndarray,
    inverse_sizes: ndarray,
    sums: ndarray,
    beyond: ndarray,
) -> ndarray:
    """Fill `sums` and `beyond`, and return the doubtful entries × (pair, feature, repeats)."""
    n_samples, n_features = counts.shape
    kept = new_marks(n_features)
    doubtful = new_marks(n_features)
    room = np.empty(n_features, np.uint32)
    entries = np.empty((0, 3), np.int64)
    n_entries = 0
    for reference in range(len(others)):
        for sample in range(n_samples):
            pair = reference * n_samples + sample
            own, other = counts[sample], others[reference]
            _classify(own, other, margins[reference, sample], beyond[pair], kept, doubtful)
            inverse_size = inverse_sizes[reference, sample]
            sums[pair] = _sum_kept(own, logs[sample], other, other_logs[reference], inverse_size, kept)
            features = marked(doubtful, room)
            if n_entries + len(features) > len(entries):
                entries = np.concatenate((entries, np.empty((len(entries) + len(features), 3), np.int64)))
            n_entries += _enter(pair, own, other, features, entries[n_entries:])
    return entries[:n_entries]


@compiled()
def _classify(
    counts: ndarray, others: ndarray, margins: ndarray, beyond: ndarray, kept: ndarray, doubtful: ndarray
) -> None:
    """Mark one pair's features that are surely kept and those that are doubtful, and count the others."""
    m_outer_low, m_inner_low, m_inner_high, m_outer_high = margins[0]
    a_outer_low, a_inner_low, a_inner_high, a_outer_high = margins[1]
    n_under_m = n_over_m = n_under_a = n_over_a = np.int32(0)
    for feature in range(len(counts)):
        own, other = counts[feature], others[feature]
        ratio = own / other
        product = own * other
        under_m, over_m = ratio < m_outer_low, ratio > m_outer_high
        under_a, over_a = product < a_outer_low, product > a_outer_high
        within_m = (ratio > m_inner_low) & (ratio < m_inner_high)
        within_a = (product > a_inner_low) & (product < a_inner_high)
        takes_part = product > 0
        sure = takes_part & (under_m | within_m | over_m) & (under_a | within_a | over_a)
        kept[feature] = within_m & within_a
        doubtful[feature] = takes_part ^ sure
        n_under_m = np.int32(n_under_m + (sure & under_m))
        n_over_m = np.int32(n_over_m + (sure & over_m))
        n_under_a = np.int32(n_under_a + (sure & under_a))
        n_over_a = np.int32(n_over_a + (sure & over_a))
    beyond[0, 0], beyond[0, 1] = n_under_m, n_over_m
    beyond[1, 0], beyond[1, 1] = n_under_a, n_over_a


@compiled(fastmath={"reassoc", "contract"})
def _sum_kept(
    counts: ndarray, logs: ndarray, others: ndarray, other_logs: ndarray, inverse_size: float, kept: ndarray
) -> tuple[float, float]:
    total_weight = total = 0.0
    for feature in range(len(counts)):
        own, other = np.float64(counts[feature]), np.float64(others[feature])
        weight = own * other / (own + other - own * other * inverse_size)
        weight = weight if kept[feature] else 0.0
        total_weight += weight
        total += weight * (logs[feature] - other_logs[feature])
    return total_weight, total


@compiled()
def _enter(pair: int, counts: ndarray, others: ndarray, features: ndarray, entries: ndarray) -> int:
    """Write one pair's entries, and count them. A hash of a feature's counts finds the entry that it may repeat."""
    entry_in_slot = np.full(1 << _SLOT_BITS, -1, np.int32)
    n_entries = 0
    for feature in features:
        own, other = counts[feature], others[feature]
        mixed = np.float32(own).view(np.uint32) * 0x9E3779B1 + np.float32(other).view(np.uint32) * 0x85EBCA6B
        slot = np.uint32(mixed) >> (32 - _SLOT_BITS)
        entry = entry_in_slot[slot]
        if entry >= 0 and counts[entries[entry, 1]] == own and others[entries[entry, 1]] == other:
            entries[entry, 2] += 1
        else:
            entry_in_slot[slot] = n_entries
            entries[n_entries, 0], entries[n_entries, 1], entries[n_entries, 2] = pair, feature, 1
            n_entries += 1
    return n_entries
