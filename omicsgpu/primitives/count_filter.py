"""The tests that a feature's counts must pass in each of many training sets."""

import math
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import Array, device_of


def count_filter(counts: Array, thresholds: Array, needed: Array, least_total: float) -> Array:
    """Which features (rows of `counts`) are expressed in each problem, and which vary in it.

    A feature is expressed if `needed[problem]` samples reach their `thresholds[problem]`, and its total
    reaches `least_total`. A sample whose threshold is infinite is held out, and plays no part.

    The result is 2 × bytes × features, on the same device. Problem p is bit p % 8 of byte p // 8.

    >>> thresholds = np.array([[5, 5, np.inf], [5, 5, 5]])
    >>> count_filter(np.array([[9, 9, 0], [0, 0, 9]]), thresholds, np.array([1, 1]), 9).tolist()
    [[[3, 2]], [[2, 2]]]
    """
    device = device_of(counts)
    bits = device.xp.zeros((2, math.ceil(len(thresholds) / 8), len(counts)), np.uint8)
    if bits.size:
        import_module(f"{__name__}_{device.name}").mark(counts, thresholds, needed, float(least_total), bits)
    return bits
