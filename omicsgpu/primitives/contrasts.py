"""Which samples each contrast compares. A contrast is one class against the rest, in one problem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from omicsgpu.device.arrays import Array, Device
from omicsgpu.messages import InputError

HELD_OUT = 0
REST = 1
CLASS = 2


class Contrasts:
    """The contrasts of a run, to be shared by all its chunks and threads.

    `membership` is a host array, (n_contrasts, n_samples): 0 for a held-out sample, 1 for the rest, 2 for
    the class. `sizes` is (n_contrasts, 2), the rest before the class. Each row of `members` lists the samples
    of the rest, then those of the class, then the held-out ones.
    """

    def __init__(self, membership: ArrayLike) -> None:
        given = np.asarray(membership)
        if given.ndim != 2 or not given.shape[1] or not np.isin(given, (HELD_OUT, REST, CLASS)).all():
            raise InputError(
                "membership must have shape (n_contrasts, n_samples), with at least one sample, and hold "
                "only 0 (held out), 1 (the rest) and 2 (the class)."
            )
        self.membership = given.astype(np.int8, order="C")
        self.n_contrasts, self.n_samples = given.shape
        self.sizes = np.stack([(self.membership == side).sum(axis=1) for side in (REST, CLASS)], axis=1)
        self.members = np.argsort((self.membership - REST) % 3, axis=1, kind="stable").astype(np.uint32)
        self._by_sample: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Contrasts, (self.membership,)

    def by_sample(self, device: Device) -> Array:
        """`membership` as a C-ordered (n_samples, n_contrasts) array on the device."""
        if device.name not in self._by_sample:
            self._by_sample[device.name] = device.put(np.ascontiguousarray(self.membership.T))
        return self._by_sample[device.name]
