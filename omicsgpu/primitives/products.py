"""The samples' inner products in each problem of a batch, held once for all of them."""

from dataclasses import dataclass

from omicsgpu.device.arrays import Array, Device
from omicsgpu.primitives.batches import blocks, gathered


@dataclass(frozen=True, eq=False)
class InnerProducts:
    """Problem p has the samples × samples matrix `shared + left[p].T @ right[p]`.

    Attributes:
        left, right: problems × terms × samples; None where all problems have `shared` alone.
    """

    shared: Array
    left: Array | None = None
    right: Array | None = None

    def on(self, device: Device) -> "InnerProducts":
        arrays = (self.shared, self.left, self.right)
        return InnerProducts(*(array if array is None else device.put(array) for array in arrays))

    def take(self, problems: Array | slice) -> "InnerProducts":
        if self.left is None or self.right is None:
            return self
        return InnerProducts(self.shared, self.left[problems], self.right[problems])

    def times(self, weights: Array) -> Array:
        """Each problem's `weights` times its matrix. Both are problems × samples, with any middle axis."""
        if weights.ndim == 2:
            result = weights @ self.shared
        else:
            result = (weights.reshape(-1, len(self.shared)) @ self.shared).reshape(weights.shape)
        if self.left is not None and self.right is not None:
            rows = weights.reshape(len(weights), -1, len(self.shared))
            result += ((rows @ self.left.transpose(0, 2, 1)) @ self.right).reshape(weights.shape)
        return result

    def diagonal(self) -> Array:
        """Problems × samples, or one row where the problems share it."""
        squares = self.shared.diagonal()[None]
        if self.left is None or self.right is None:
            return squares
        return squares + (self.left * self.right).sum(axis=1)

    def squared_distances(self, shares: Array) -> Array:
        """Problems × samples: from the mean that each row of `shares` gives, which sums to 1."""
        with_mean = self.times(shares)
        return self.diagonal() - 2 * with_mean + (with_mean * shares).sum(axis=1, keepdims=True)

    def among(self, samples: Array) -> Array:
        """Problems × m × m, for the m samples that each row of `samples` lists."""
        result = blocks(self.shared, samples, samples)
        if self.left is not None and self.right is not None:
            result += gathered(self.left, samples).transpose(0, 2, 1) @ gathered(self.right, samples)
        return result

    def centred_among(self, samples: Array, real: Array) -> Array:
        """As `among`, about the mean of the samples that are `real`. The others' rows and columns are zero."""
        shares = real / real.sum(axis=1, keepdims=True)
        result = self.among(samples)
        result -= shares[:, None, :] @ result
        result -= result @ shares[:, :, None]
        if not real.all():
            result *= real[:, :, None] & real[:, None, :]
        return result
