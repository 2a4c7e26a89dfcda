"""The mean and the mean square of each feature over each of many subsets of the samples."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.device.arrays import CUDA, Array, device_of

if TYPE_CHECKING:
    from omicsgpu.primitives.moments_cpu import Cells


class Subsets:
    """Subsets of the samples, to be shared by all the chunks and threads of a pass.

    Args:
        members: subsets × samples, on the host, and true for a subset's own. None may be empty.
        families: a number for each subset. It changes only the speed, which is best where the subsets of a
            family are unions of a few parts, as the classes of a training fold and of its inner folds are.
    """

    def __init__(self, members: np.ndarray, families: np.ndarray) -> None:
        self.members = members
        self.families = families
        self.sizes = np.count_nonzero(members, axis=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subsets, (self.members, self.families)

    @cached_property
    def shares(self) -> Array:
        """Each sample's weight in each subset's mean, on the GPU."""
        return CUDA.put(self.members) / CUDA.put(self.sizes[:, None])

    @cached_property
    def cells(self) -> "Cells":
        from omicsgpu.primitives.moments_cpu import Cells  # Numba is slow to import.

        return Cells.of(self.members, self.families)


def moments(values: Array, subsets: Subsets) -> Array:
    """2 × subsets × features: the means of the values and of their squares, after centring on all samples.

    `values` are features × samples, in float64, and may be overwritten.

    >>> first_two = Subsets(np.array([[True, True, False]]), np.array([0]))
    >>> moments(np.array([[1.0, 3.0, 8.0]]), first_two).ravel().tolist()
    [-2.0, 5.0]
    """
    device = device_of(values)
    result = device.xp.empty((2, len(subsets.sizes), len(values)))
    centres = values.mean(axis=1, keepdims=True)
    if not device.is_cuda:
        subsets.cells.average(values, centres[:, 0], subsets.sizes, result)
        return result
    values -= centres
    device.xp.matmul(subsets.shares, values.T, out=result[0])
    values *= values
    device.xp.matmul(subsets.shares, values.T, out=result[1])
    return result
