"""TMM: the trimmed, weighted mean of a sample's log ratios to a reference (Robinson and Oshlack 2010).

A *pair* is a reference and a sample, and only features that are positive in both take part. They are trimmed
by M, the log of the ratio of their two counts, and by A, the log of the product. An *edge* is the last value
that is kept at one end of M or of A.

In edgeR, ties at an edge are made and broken by rounding, down to the last bit of a logarithm, which differs
between devices. So a device only *sifts* the features: it sums those that are well within the edges, drops
those well beyond, and leaves the few *doubtful* ones to the host, which ranks them with edgeR's arithmetic.
"""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.primitives.selection import as_floats, select

_TRIMS = (0.3, 0.05)
"""The share that is cut off each end of M, and of A."""

_NO_DIFFERENCE = 1e-6
"""A pair with no M as large as this has a factor of exactly 1."""

_MARGIN = 2e-6
"""A ratio or a product within this share of an edge is doubtful.

It exceeds the error of float32, and takes in all the features of a pair with no difference.
"""

_UNSIFTED_VALUES = 1 << 18
"""Up to this many pairs × features, ranking them all takes less time than importing Numba."""


@dataclass(frozen=True, eq=False)
class Sifted:
    """On the host. Pairs are numbered by reference, then by sample.

    Attributes:
        n_features: how many features take part in each pair.
        sums: pairs × 2, over the features well within the edges: of the weights, and of the weighted log
            ratios of the counts.
        beyond: pairs × (M, A) × (low, high): how many features lie beyond each edge and are not doubtful.
        pair, own, other: each doubtful entry's pair, and its counts in the sample and in the reference.
        repeats: how many features with those counts the entry stands for.
    """

    n_features: np.ndarray
    sums: np.ndarray
    beyond: np.ndarray
    pair: np.ndarray
    own: np.ndarray
    other: np.ndarray
    repeats: np.ndarray


class References:
    """Reference samples, made ready on a device to scale `n_samples` samples in all.

    `counts` are references × features and `sizes` their totals, on the host.
    """

    def __init__(self, counts: np.ndarray, sizes: np.ndarray, device: Device, n_samples: int) -> None:
        self.sizes = sizes
        self.is_worth_sifting = device.is_cuda or counts.size * n_samples > _UNSIFTED_VALUES
        exact = device.put(counts).astype(np.float64)
        is_whole = bool(((exact == device.xp.rint(exact)) & (exact <= 1 << 24)).all())
        self.counts = exact.astype(np.float32) if is_whole else exact
        self.logs = _logs(exact)
        self.inverses = (1 / device.xp.where(exact > 0, exact, np.inf)).astype(self.counts.dtype)


def trimmed_mean_factors(counts: Array, sizes: np.ndarray, references: References) -> np.ndarray:
    """References × samples, on the host: edgeR's factors. `counts` are samples × features; `sizes` their totals.

    >>> from omicsgpu.device.arrays import CPU
    >>> references = References(np.array([[10, 10, 10, 10]]), np.array([40.0]), CPU, 1)
    >>> trimmed_mean_factors(np.array([[10, 10, 10, 50]]), np.array([80.0]), references)
    array([[0.5]])
    """
    counts = as_floats(counts)
    if references.is_worth_sifting:
        sifted = _sifted(counts, sizes, references)
    else:
        sifted = _all_doubtful(counts, references.counts)
    own_sizes, other_sizes = np.meshgrid(sizes, references.sizes)
    return _factors(sifted, own_sizes.ravel(), other_sizes.ravel()).reshape(own_sizes.shape)


def _logs(counts: Array) -> Array:
    """In float64. A zero gets a finite stand-in, which is never used."""
    xp = device_of(counts).xp
    logs = xp.maximum(counts, np.finfo(counts.dtype).smallest_normal, dtype=np.float64)
    return xp.log2(logs, out=logs)


def _sifted(counts: Array, sizes: np.ndarray, references: References) -> Sifted:
    device = device_of(counts)
    xp = device.xp
    precision = np.promote_types(counts.dtype, references.counts.dtype)
    counts = counts.astype(precision, copy=False)
    others = references.counts.astype(precision, copy=False)
    inverses = references.inverses.astype(precision, copy=False)
    ratios = select(counts, inverses, trim=_TRIMS[0], may_sort=False)
    products = select(counts, others, trim=_TRIMS[1], may_sort=False)
    edges = xp.stack([ratios.ends, products.ends], axis=2)
    margins = xp.stack([edges * (1 - _MARGIN), edges * (1 + _MARGIN)], axis=4).reshape(*edges.shape[:3], 4)

    inverse_sizes = device.put(1 / references.sizes[:, None] + 1 / sizes)
    sums = xp.empty((inverse_sizes.size, 2))
    sift = import_module(f"{__name__}_{device.name}").sift
    entries = sift(counts, _logs(counts), others, references.logs, margins, inverse_sizes, sums)
    pair, feature, repeats = entries.T
    reference = pair // len(counts)
    own = counts[pair % len(counts), feature]
    other = others[reference, feature]

    # The selections counted the doubtful features too. These are the very values that they compared.
    compared = xp.stack([own * inverses[reference, feature], own * other], axis=1)
    own_edges = edges.reshape(-1, 2, 2)[pair]
    is_counted = xp.stack([compared < own_edges[..., 0], compared > own_edges[..., 1]], axis=2)
    beyond = to_host(xp.stack([ratios.n_beyond, products.n_beyond], axis=2)).reshape(-1, 2, 2)
    pair = to_host(pair)
    repeats = to_host(repeats)
    entry, axis, end = np.nonzero(to_host(is_counted))
    np.subtract.at(beyond, (pair[entry], axis, end), repeats[entry])
    n_features = to_host(products.n_positive).ravel()
    return Sifted(n_features, to_host(sums), beyond, pair, to_host(own), to_host(other), repeats)


def _all_doubtful(counts: np.ndarray, others: np.ndarray) -> Sifted:
    reference, sample, feature = np.nonzero((others[:, None] > 0) & (counts > 0))
    pair = reference * len(counts) + sample
    n_pairs = len(others) * len(counts)
    return Sifted(
        n_features=np.bincount(pair, minlength=n_pairs),
        sums=np.zeros((n_pairs, 2)),
        beyond=np.zeros((n_pairs, 2, 2), np.int64),
        pair=pair,
        own=counts[sample, feature],
        other=others[reference, feature],
        repeats=np.ones(len(feature), np.int64),
    )


def _factors(sifted: Sifted, own_sizes: np.ndarray, other_sizes: np.ndarray) -> np.ndarray:
    """Each pair's factor, after settling its doubtful features. The order of operations is edgeR's."""
    pair = sifted.pair
    n_pairs = len(own_sizes)
    own = sifted.own.astype(np.float64)
    own_size = own_sizes[pair]
    other = sifted.other.astype(np.float64)
    other_size = other_sizes[pair]
    own_share = own / own_size
    other_share = other / other_size
    m = np.log2(own_share / other_share)
    a = (np.log2(own_share) + np.log2(other_share)) / 2

    is_large = np.abs(m) >= _NO_DIFFERENCE
    differs = np.bincount(pair, sifted.repeats * ~is_large, n_pairs) < sifted.n_features
    kept = differs[pair]
    for axis, values in enumerate((m, a)):
        n_trimmed = (_TRIMS[axis] * sifted.n_features).astype(np.int64)
        kept &= _within_edges(sifted, values, sifted.beyond[:, axis], n_trimmed)

    variances = (own_size - own) / own_size / own + (other_size - other) / other_size / other
    weights = sifted.repeats[kept] / variances[kept]
    sure_weights, sure_logs = sifted.sums.T
    total_weights = sure_weights + np.bincount(pair[kept], weights, n_pairs)
    totals = sure_logs - sure_weights * np.log2(own_sizes / other_sizes)
    totals += np.bincount(pair[kept], weights * m[kept], n_pairs)
    return 2 ** np.divide(totals, total_weights, out=np.zeros(n_pairs), where=total_weights > 0)


def _within_edges(
    sifted: Sifted, values: np.ndarray, beyond: np.ndarray, n_trimmed: np.ndarray
) -> np.ndarray:
    """Which doubtful entries have a mid-rank that survives the trimming of both ends.

    A rank is taken among the doubtful features and those beyond the edge. That is exact near the edge, and on
    the right side of it elsewhere.
    """
    order = np.lexsort((values, sifted.pair))
    pair = sifted.pair[order]
    starts_tie = (np.diff(pair, prepend=-1) != 0) | (np.diff(values[order], prepend=np.nan) != 0)
    tie = np.cumsum(starts_tie) - 1
    tie_sizes = np.bincount(tie, sifted.repeats[order])
    pair_sizes = np.bincount(sifted.pair, sifted.repeats, len(n_trimmed))
    before_pair = np.cumsum(pair_sizes) - pair_sizes
    from_low = (np.cumsum(tie_sizes) - (tie_sizes - 1) / 2)[tie] - before_pair[pair]
    from_high = pair_sizes[pair] + 1 - from_low
    first_kept = n_trimmed[pair] + 1
    within = np.empty(len(order), bool)
    within[order] = (beyond[pair, 0] + from_low >= first_kept) & (beyond[pair, 1] + from_high >= first_kept)
    return within
