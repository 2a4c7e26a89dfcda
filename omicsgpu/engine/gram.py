"""The Gram matrix of the samples, from which DCA and the SVM fit every fold."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.device.arrays import Array, Device
from omicsgpu.engine.source import Chunk


@dataclass(eq=False)
class Gram:
    """Inner products of the samples' unshifted log values, in float64.

    Attributes:
        products: samples × samples.
        sums: each sample's sum over the features, which lets a fold apply its own shifts.
        centred: whether each feature's mean was taken off first.
    """

    products: Array
    sums: Array
    n_features: int
    centred: bool

    def on(self, device: Device) -> "Gram":
        return replace(self, products=device.put(self.products), sums=device.put(self.sums))

    def block(self, rows: np.ndarray, training: np.ndarray, shift: np.ndarray | None) -> np.ndarray:
        """The inner products of the samples at `rows` with the training samples, after `shift`.

        A centred Gram matrix is centred anew on the training samples. That cancels the cohort's mean,
        which served only to keep the sums small, so no other sample has any effect.
        """
        block = self.products.take(rows, axis=0).take(training, axis=1)
        share = np.bincount(training, minlength=len(self.sums)) / len(training)
        if self.centred:
            block -= (share @ self.products)[training]
        if shift is not None:
            # Taking an offset off each sample's values changes the products by a matrix of rank two.
            offset = shift - shift.mean() if self.centred else shift
            terms = np.stack([self.sums - 0.5 * self.n_features * offset, offset], axis=1)
            block -= (terms[rows] - self.centred * (share @ terms)) @ terms[training, ::-1].T
        if self.centred:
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
