"""The Gram matrix of the samples, from which DCA and the SVM fit every fold."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.source import Chunk


@dataclass(eq=False)
class Gram:
    """Inner products of the samples' unshifted log values, in float64, on the device.

    Attributes:
        products: samples × samples.
        sums: each sample's sum over the features, which lets a fold apply its own shifts.
        centred: whether each feature's mean was taken off first.
    """

    products: Array
    sums: Array
    n_features: int
    centred: bool

    def block(self, rows: np.ndarray, training: np.ndarray, shift: np.ndarray | None) -> Array:
        """The inner products of the samples at `rows` with the training samples, after `shift`.

        A centred Gram matrix is centred anew on the training samples. That cancels the cohort's mean,
        which served only to keep the sums small, so no other sample has any effect.
        """
        device = device_of(self.products)
        columns = device.put(training)
        products = self.products.take(columns, axis=1)
        if shift is not None:
            offset = device.put(shift - shift.mean() if self.centred else shift)
            half = self.sums - 0.5 * self.n_features * offset
            products -= device.xp.stack([half, offset], axis=1) @ device.xp.stack([offset, half])[:, columns]
        block = products.take(device.put(rows), axis=0)
        if self.centred:
            block -= (block if rows is training else products.take(columns, axis=0)).mean(axis=0)
            block -= block.mean(axis=1, keepdims=True)
        return block


@dataclass(frozen=True)
class GramSummary:
    centred: bool = True

    def of(self, chunk: Chunk) -> Gram:
        values = chunk.expression(None)
        if self.centred:
            values -= values.mean(axis=1, keepdims=True)
        return Gram(values.T @ values, values.sum(axis=0), len(values), self.centred)

    def merge(self, total: Gram, part: Gram) -> Gram:
        total.products += part.products
        total.sums += part.sums
        total.n_features += part.n_features
        return total
