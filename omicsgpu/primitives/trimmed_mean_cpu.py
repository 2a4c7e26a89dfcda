"""The CPU body of TMM's sifting. `kernels/sift.cu` describes the arguments."""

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
) -> ndarray:
    """Fill `sums`, and return the doubtful entries × (pair, feature, repeats)."""
    n_samples, n_features = counts.shape
    doubtful = new_marks(n_features)
    room = np.empty(n_features, np.uint32)
    entries = np.empty((0, 3), np.int64)
    n_entries = 0
    for reference in range(len(others)):
        for sample in range(n_samples):
            pair = reference * n_samples + sample
            own = counts[sample]
            other = others[reference]
            limits = margins[reference, sample]
            inverse_size = inverse_sizes[reference, sample]
            sums[pair] = _sift_pair(
                own, logs[sample], other, other_logs[reference], limits, inverse_size, doubtful
            )
            features = marked(doubtful, room)
            if n_entries + len(features) > len(entries):
                entries = np.concatenate((entries, np.empty((len(entries) + len(features), 3), np.int64)))
            n_entries += _enter(pair, own, other, features, entries[n_entries:])
    return entries[:n_entries]


@compiled(fastmath={"reassoc", "contract"})
def _sift_pair(
    counts: ndarray,
    logs: ndarray,
    others: ndarray,
    other_logs: ndarray,
    margins: ndarray,
    inverse_size: float,
    doubtful: ndarray,
) -> tuple[float, float]:
    """Mark the doubtful features, and return the sums of the kept ones. Free of branches, to run in vectors."""
    m_outer_low, m_inner_low, m_inner_high, m_outer_high = margins[0]
    a_outer_low, a_inner_low, a_inner_high, a_outer_high = margins[1]
    total_weight = total = 0.0
    for feature in range(len(counts)):
        ratio = counts[feature] / others[feature]
        product = counts[feature] * others[feature]
        within_m = (ratio > m_inner_low) & (ratio < m_inner_high)
        within_a = (product > a_inner_low) & (product < a_inner_high)
        near_m = within_m ^ ((ratio >= m_outer_low) & (ratio <= m_outer_high))
        near_a = within_a ^ ((product >= a_outer_low) & (product <= a_outer_high))
        doubtful[feature] = (near_m | near_a) & (product > 0)

        own = np.float64(counts[feature])
        other = np.float64(others[feature])
        weight = own * other / (own + other - own * other * inverse_size)
        weight = weight if within_m & within_a else np.float64(0)
        total_weight += weight
        total += weight * (logs[feature] - other_logs[feature])
    return total_weight, total


@compiled()
def _enter(pair: int, counts: ndarray, others: ndarray, features: ndarray, entries: ndarray) -> int:
    """Write one pair's entries, and count them. A hash of a feature's counts finds the entry that it may repeat."""
    entry_in_slot = np.full(1 << _SLOT_BITS, -1, np.int32)
    n_entries = 0
    for feature in features:
        own = counts[feature]
        other = others[feature]
        mixed = np.float32(own).view(np.uint32) * 0x9E3779B1 + np.float32(other).view(np.uint32) * 0x85EBCA6B
        slot = np.uint32(mixed) >> (32 - _SLOT_BITS)
        entry = entry_in_slot[slot]
        if entry >= 0 and counts[entries[entry, 1]] == own and others[entries[entry, 1]] == other:
            entries[entry, 2] += 1
        else:
            entry_in_slot[slot] = n_entries
            entries[n_entries, 0] = pair
            entries[n_entries, 1] = feature
            entries[n_entries, 2] = 1
            n_entries += 1
    return n_entries
