"""Comparing the criteria with SciPy's tests and with the formulas in exact arithmetic, on either device."""

import math
from fractions import Fraction

import numpy as np
from scipy import stats

from omicsgpu.device.arrays import CUDA, device_of, to_host
from omicsgpu.primitives.count_filter import count_filter
from omicsgpu.primitives.criteria import VARIANCE_FLOOR, Contrasts, criteria, gra_grade


def scored(device, values, membership, **options):
    given = device.put(values)
    scores = criteria(given, Contrasts(membership), **options)
    assert device_of(scores) == device and scores.dtype == np.float64
    assert scores.shape == (5, len(values), len(membership))
    np.testing.assert_array_equal(to_host(given), values)
    return to_host(scores)


def exact_moments(values):
    """The size, the mean and the sum of squares, as fractions."""
    distinct, counts = np.unique(values, return_counts=True)
    terms = [
        (Fraction(value), count) for value, count in zip(distinct.tolist(), counts.tolist(), strict=True)
    ]
    mean = sum(value * count for value, count in terms) / len(values)
    return len(values), mean, sum(count * (value - mean) ** 2 for value, count in terms)


def by_definition(own, rest):
    """The five criteria, with `roc` signed."""
    if not len(own) or not len(rest) or np.ptp(np.concatenate([own, rest])) == 0:
        return [0.0] * 5
    (n1, m1, q1), (n0, m0, q0) = exact_moments(own), exact_moments(rest)
    n, d = n1 + n0, m1 - m0
    floor = Fraction(VARIANCE_FLOOR) * (q1 + q0 + d**2 * n1 * n0 / n) / (n - 1)
    v1, v0 = q1 / (n1 - 1) if q1 else floor, q0 / (n0 - 1) if q0 else floor
    ranks = stats.rankdata(np.concatenate([own, rest]))
    u = ranks[:n1].sum() - n1 * (n1 + 1) / 2
    return [
        abs(d) / math.sqrt(v1 / n1 + v0 / n0),
        float((v1 / v0 + v0 / v1 - 2) / 2 + d**2 * (1 / v1 + 1 / v0) / 2),
        d**2 / (4 * (v1 + v0)) + math.log((v1 + v0) ** 2 / (4 * v1 * v0)) / 4,
        abs(u - n1 * n0 / 2) / math.sqrt(n1 * n0 * (n + 1) / 12 * stats.tiecorrect(ranks)),
        u / (n1 * n0) - 0.5,
    ]


def check_criteria(device, values, membership):
    """1e-9 relative, with 1e-12 absolute for scores that are 0 only in exact arithmetic. NaN fails."""
    scores = scored(device, values, membership, signed=True)
    expected = [
        [by_definition(row[contrast == 2], row[contrast == 1]) for contrast in membership] for row in values
    ]
    np.testing.assert_allclose(scores, np.moveaxis(expected, 2, 0), rtol=1e-9, atol=1e-12, equal_nan=False)
    return scores


def check_grades(device, scores, low, high, weights=(0.2,) * 5, coefficient=0.5):
    arrays = (device.put(array) for array in (scores, low, high))
    grades = gra_grade(*arrays, weights=weights, coefficient=coefficient)
    assert device_of(grades) == device
    span = np.where(high > low, high - low, np.inf)
    z = np.clip((scores - low[:, None]) / span[:, None], 0, 1)
    expected = np.average(coefficient / (1 - z + coefficient), axis=0, weights=weights)
    np.testing.assert_allclose(to_host(grades), expected, rtol=1e-14, equal_nan=False, strict=True)


def mixed_features(n_samples):
    """No ties; short runs of ties; and mostly zeros of both signs, between other values."""
    normal = np.random.default_rng(n_samples).normal(size=(3, n_samples))
    return np.stack([normal[0], np.round(normal[1] * n_samples / 8), np.trunc(normal[2] / 1.5)])


def random_contrasts(n_contrasts, n_samples):
    return np.random.default_rng(n_contrasts).choice(
        np.int8([0, 1, 2]), (n_contrasts, n_samples), p=[0.2, 0.5, 0.3]
    )


def check_every_criteria_path():
    """Each size of tile, merges with and without a partner, teams of 1 to 32, and blocks that are not full."""
    for n_samples, n_contrasts in [(9, 50), (128, 3), (129, 1), (500, 2), (875, 1), (2100, 2)]:
        scores = check_criteria(CUDA, mixed_features(n_samples), random_contrasts(n_contrasts, n_samples))
        check_grades(CUDA, scores, scores.min(axis=1), scores.max(axis=1))


def check_count_filter(device, n_problems, n_samples):
    rng = np.random.default_rng(n_problems)
    counts = rng.poisson(np.geomspace(0.05, 20, 37)[:, None], (37, n_samples)).astype(np.uint16)
    trains = (rng.random((n_problems, n_samples)) < 0.8) | (np.arange(n_samples) == n_samples - 1)
    thresholds = np.where(trains, rng.integers(2, 9, trains.shape) / 2, np.inf)
    needed = rng.integers(1, 4, n_problems)
    bits = count_filter(device.put(counts), device.put(thresholds), device.put(needed), 15)
    expressed = ((counts >= thresholds[:, None]).sum(axis=2) >= needed[:, None]) & (trains @ counts.T >= 15)
    varying = [np.ptp(counts[:, own], axis=1) > 0 for own in trains]
    expected = np.packbits([expressed, varying], axis=1, bitorder="little")
    np.testing.assert_array_equal(to_host(bits), expected, strict=True)


def check_every_count_filter_path():
    """Bytes, warps and blocks that are full, and that are not."""
    for n_problems, n_samples in [(1, 9), (13, 30), (32, 5), (75, 12)]:
        check_count_filter(CUDA, n_problems, n_samples)
