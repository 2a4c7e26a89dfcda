"""The conditions that a solution must meet, whichever solver found it."""

from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of

TOLERANCE = 1e-8
"""In units of the margin."""
MOST_ROUNDING = 1e-3
"""A margin is a sum of terms that can be far larger than it. With more rounding error than this, it proves nothing."""


class Box(NamedTuple):
    """What a problem's limits say: each sample's sign (0 if it takes no part), and its dual's range."""

    signs: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, limits: Array) -> "Box":
        xp = device_of(limits).xp
        return cls(xp.sign(limits), xp.minimum(limits, 0.0), xp.maximum(limits, 0.0))

    def inside(self, duals: Array) -> Array:
        """Which duals are on neither bound. Their samples are *free*, and at the optimum lie on the margin."""
        return (duals > self.low) & (duals < self.high)

    def take(self, problems: Array) -> "Box":
        return Box(self.signs[problems], self.low[problems], self.high[problems])


class Optimality(NamedTuple):
    """How near some duals are to the optimum.

    Attributes:
        rising, falling: the intercept that each sample wants, if its dual can rise, or can fall; otherwise ∓∞.
            Each is given the benefit of its rounding error.
            At the optimum, an intercept lies between all of the first and all of the second.
        intercepts: the middle of that range.
        precise: whether float64 can tell at all.
    """

    optimal: Array
    intercepts: Array
    rising: Array
    falling: Array
    precise: Array


def judge(box: Box, duals: Array, wanted: Array, lengths: Array) -> Optimality:
    """`wanted` is signs − K duals, and `lengths` are the square roots of K's diagonal. `duals` lie in the box."""
    xp = device_of(duals).xp
    sizes = abs(duals)
    largest = sizes.max(axis=1, keepdims=True)
    longest = lengths.max(axis=1, keepdims=True)
    # A dual counts as on its bound if moving it there would change neither a margin nor the largest dual by the
    # tolerance, or if it is off by its own rounding. Otherwise rounding would choose the intercept.
    # By Cauchy and Schwarz, a unit of a sample's dual moves no margin by more than its length times the longest.
    near = TOLERANCE * largest / xp.maximum(largest * longest * lengths, 1.0) + 1e-12 * sizes
    # The same inequality bounds the terms of each margin's sum, and so its rounding error.
    rounding = lengths * (4 * np.finfo(float).eps * (lengths * sizes).sum(axis=1, keepdims=True))
    precise = rounding.max(axis=1) <= MOST_ROUNDING
    rising = xp.where(duals < box.high - near, wanted - rounding, -np.inf)
    falling = xp.where(duals > box.low + near, wanted + rounding, np.inf)
    most = rising.max(axis=1)
    least = falling.min(axis=1)
    balanced = abs(duals.sum(axis=1)) <= near.min(axis=1) + 1e-12 * largest[:, 0]
    optimal = (most - least <= TOLERANCE) & balanced & precise
    return Optimality(optimal, (most + least) / 2, rising, falling, precise)
