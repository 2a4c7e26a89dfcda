"""Comparing the order statistics and TMM with their definitions, on either device."""

import numpy as np
from scipy.stats import rankdata

from omicsgpu.device.arrays import CUDA, to_host
from omicsgpu.primitives import selection, trimmed_mean


def treat_as_large(monkeypatch):
    """Send even the smallest work on the CPU through the compiled loops."""
    monkeypatch.setattr(selection, "_SORTED_PRODUCTS", 0)
    monkeypatch.setattr(trimmed_mean, "_UNSIFTED_VALUES", 0)


def tied_counts(n_samples, n_features, level=1.0, seed=0):
    """Samples × features, full of zeros and ties at a low `level`."""
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.lognormal(level, 1.5, n_features) * rng.lognormal(0, 0.8, (n_samples, n_features)))


def plain_tmm(own, other):
    """The factor of one sample, from the ranks of all its features."""
    own_size, other_size = own.sum(dtype=float), other.sum(dtype=float)
    both = (own > 0) & (other > 0)
    own, other = own[both].astype(float), other[both].astype(float)
    m = np.log2((own / own_size) / (other / other_size))
    a = (np.log2(own / own_size) + np.log2(other / other_size)) / 2
    kept = np.ones(len(m), bool)
    for values, trim in ((m, 0.3), (a, 0.05)):
        first = int(len(m) * trim) + 1
        kept &= (rankdata(values) >= first) & (rankdata(values) <= len(m) + 1 - first)
    if not kept.any() or np.abs(m).max() < 1e-6:
        return 1.0
    variances = (own_size - own) / own_size / own + (other_size - other) / other_size / other
    return 2 ** np.average(m[kept], weights=1 / variances[kept])


def assert_near(actual, expected, limit):
    error = np.abs(to_host(actual) - np.asarray(expected)).max()
    assert error <= limit, f"an error of {error}, above {limit}"


def check_tmm(device, counts, others):
    references = trimmed_mean.References(others, others.sum(axis=1, dtype=float), device, len(counts))
    factors = trimmed_mean.trimmed_mean_factors(
        device.put(counts), counts.sum(axis=1, dtype=float), references
    )
    assert_near(factors / [[plain_tmm(own, other) for own in counts] for other in others], 1, 1e-12)


def check_select(device, counts, multipliers, places, trim):
    found = selection.select(
        device.put(counts), device.put(multipliers), places=device.put(places), trim=trim
    )
    for row, sample in np.ndindex(len(multipliers), len(counts)):
        rising = np.sort(multipliers[row] * counts[sample])
        positive = rising[rising > 0]
        cut = int(trim * len(positive))
        assert_near(found.at_places[row, sample], rising[places[row]], 0)
        low, high = positive[[cut, -1 - cut]] if len(positive) else (0, 0)
        assert_near(found.ends[row, sample], [low, high], 0)
        assert_near(found.n_beyond[row, sample], [(positive < low).sum(), (positive > high).sum()], 0)
        assert_near(found.n_positive[row, sample], len(positive), 0)


def check_selection():
    for dtype in (np.float32, np.float64):
        counts = tied_counts(3, 1100).astype(dtype)
        counts[2] = 0
        multipliers = np.random.default_rng(0).lognormal(size=(2, 1100)).round(1).astype(dtype)
        check_select(CUDA, counts, multipliers, np.array([[0, 700], [1099, 550]]), 0.3)


def check_sifting():
    counts = tied_counts(4, 1100)
    check_tmm(CUDA, counts[:3], counts[2:])
    # In these all features are doubtful and unlike, which overflows the hash table and the first room.
    fractions = np.random.default_rng(0).lognormal(size=1100) * np.array([[1.0], [3.0], [0.7]])
    check_tmm(CUDA, np.vstack([fractions, counts[0] / 2]), fractions[:1])
