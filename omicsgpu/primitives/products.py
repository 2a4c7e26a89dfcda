"""The samples' inner products in each problem of a batch, held once for all of them."""

from dataclasses import dataclass

from omicsgpu.device.arrays import Array, device_of


@dataclass(frozen=True, eq=False)
class InnerProducts:
    """Problem p has the samples × samples matrix `shared + left[p].T @ right[p]`, which is symmetric.

    Attributes:
        left, right: problems × terms × samples; None where all problems have `shared` alone.
    """

    shared: Array
    left: Array | None = None
    right: Array | None = None

    def take(self, problems: Array | slice) -> "InnerProducts":
        if self.left is None or self.right is None:
            return self
        return InnerProducts(self.shared, self.left[problems], self.right[problems])

    def times(self, weights: Array) -> Array:
        """Each problem's matrix times its `weights`. Both they and the result are problems × any × samples."""
        result = (weights.reshape(-1, len(self.shared)) @ self.shared).reshape(weights.shape)
        if self.left is not None and self.right is not None:
            result += (weights @ self.left.transpose(0, 2, 1)) @ self.right
        return result

    def diagonal(self) -> Array:
        """Problems × samples, or one row where the problems share it."""
        squares = self.shared.diagonal()[None]
        if self.left is None or self.right is None:
            return squares
        return squares + (self.left * self.right).sum(axis=1)

    def among(self, samples: Array) -> Array:
        """Problems × m × m, for the m samples that each row of `samples` lists."""
        xp = device_of(samples).xp
        blocks = self.shared.take(samples[:, :, None] * len(self.shared) + samples[:, None, :])
        if self.left is not None and self.right is not None:
            left = xp.take_along_axis(self.left, samples[:, None, :], axis=2)
            right = xp.take_along_axis(self.right, samples[:, None, :], axis=2)
            blocks += left.transpose(0, 2, 1) @ right
        return blocks
