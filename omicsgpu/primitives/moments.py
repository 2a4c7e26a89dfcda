"""The mean and variance of each feature over each of many subsets of the samples."""

from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of


class Subsets:
    """`members` is subsets × samples, on the host, and true for a subset's own. None may be empty."""

    def __init__(self, members: np.ndarray) -> None:
        self.members = members
        self._shares: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Subsets, (self.members,)

    def shares(self, device: Device) -> Array:
        """Each sample's weight in each subset's mean."""
        if device.name not in self._shares:
            members = device.put(self.members).astype(np.float64)
            self._shares[device.name] = members / members.sum(axis=1, keepdims=True)
        return self._shares[device.name]


def moments(values: Array, subsets: Subsets) -> Array:
    """2 × subsets × features: the means less that of all samples, and the mean squares about that too.

    `values` are features × samples, in float64, and may be overwritten.

    >>> moments(np.array([[1.0, 3.0, 8.0]]), Subsets(np.array([[True, True, False]]))).ravel().tolist()
    [-2.0, 5.0]
    """
    device = device_of(values)
    shares = subsets.shares(device)
    result = device.xp.empty((2, len(shares), len(values)))
    values -= values.mean(axis=1, keepdims=True)
    device.xp.matmul(shares, values.T, out=result[0])
    values *= values
    device.xp.matmul(shares, values.T, out=result[1])
    return result
