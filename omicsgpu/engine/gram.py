"""The Gram matrix of the samples, from which the linear methods fit every fold."""

from dataclasses import dataclass, replace

from omicsgpu.device.arrays import Array, Device
from omicsgpu.device.blas import column_products
from omicsgpu.engine.source import Chunk


@dataclass(eq=False)
class Gram:
    """Inner products of the samples' log values before any transform, in float64.

    Attributes:
        products: samples × samples.
        sums: each sample's sum over the features, which lets a transform take offsets off.
        centred: whether each feature's mean was taken off first. That only keeps the sums small: no method that
            uses a centred Gram matrix depends on where the origin lies.
    """

    products: Array
    sums: Array
    n_features: int
    centred: bool

    def on(self, device: Device) -> "Gram":
        return replace(self, products=device.put(self.products), sums=device.put(self.sums))


@dataclass(frozen=True)
class GramSummary:
    centred: bool = True

    def of(self, chunk: Chunk) -> Gram:
        values = chunk.logs()
        if self.centred:
            values -= values.mean(axis=1, keepdims=True)
        return Gram(column_products(values), values.sum(axis=0), len(values), self.centred)

    def merge(self, total: Gram, part: Gram) -> Gram:
        total.products += part.products
        total.sums += part.sums
        total.n_features += part.n_features
        return total
