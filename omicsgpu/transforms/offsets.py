"""Transforms that take one number off all of a sample's log values, as every scaling for depth does."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.gram import Gram
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.transform import Transform


@dataclass(frozen=True, eq=False)
class Offsets(Transform):
    """`offsets` are problems × samples on the host, or one row that serves every problem."""

    offsets: np.ndarray

    @property
    def _is_shared(self) -> bool:
        return len(self.offsets) == 1

    def take(self, problems: np.ndarray | slice) -> Transform:
        return self if self._is_shared else replace(self, offsets=self.offsets[problems])

    def among(self, samples: np.ndarray) -> Transform:
        return replace(self, offsets=self.offsets[:, samples])

    def runs(self, n_problems: int) -> list[slice]:
        changes = 1 + np.flatnonzero((self.offsets[1:] != self.offsets[:-1]).any(axis=1))
        return [slice(start, stop) for start, stop in pairwise([0, *changes.tolist(), n_problems])]

    def apply(self, logs: Array) -> Array:
        offsets = self.offsets[0] if logs.ndim == 2 else self.offsets[:, None, :]
        logs -= device_of(logs).put(offsets)
        return logs

    def sums(self, logs: Array, weights: Array) -> Array:
        offsets = device_of(logs).put(self.offsets[:, None, :])
        sums = super().sums(logs, weights)
        sums -= (weights * offsets).sum(axis=2, keepdims=True)
        return sums

    def square_sums(self, logs: Array, weights: Array) -> Array:
        offsets = device_of(logs).put(self.offsets[:, None, :])
        sums = super().sums(logs * logs, weights)
        sums -= super().sums(logs, 2 * weights * offsets)
        sums += (weights * offsets**2).sum(axis=2, keepdims=True)
        return sums

    def products(self, gram: Gram) -> InnerProducts:
        """Offsets move the samples along one axis, the diagonal of all features, and along no other."""
        offsets = self.offsets - self.offsets.mean(axis=1, keepdims=True) if gram.centred else self.offsets
        root = gram.n_features**0.5
        before = gram.sums / root
        after = before - root * device_of(before).put(offsets)
        on_other_axes = gram.products - before[:, None] * before
        if self._is_shared:
            on_other_axes += after.T * after
            return InnerProducts(on_other_axes)
        return InnerProducts(on_other_axes, after[:, None, :], after[:, None, :])
