"""A matrix in blocks of samples, for the steps that need all of one sample's features."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from omicsgpu.data.matrix import spans, take_features
from omicsgpu.data.turning import turned
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.memory import budget
from omicsgpu.device.threads import ordered_map
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import checkpoint, track

R = TypeVar("R")

_BLOCK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 26}
_BYTES_PER_VALUE = 64
"""A block, and the temporaries of the work on it."""


class BySample:
    """A source's values as samples × features, on the engine's device.

    A matrix that lies on the GPU is turned there, a block at a time. Any other is turned once, on the host.
    """

    def __init__(self, source: Source, engine: Engine) -> None:
        self.source = source
        self.device = engine.device
        if self.device.is_cuda and not device_of(source.nearest_values).is_cuda:
            # A pass leaves the matrix on the GPU, if it fits.
            deque(engine.locally().chunks(source, lambda chunk: None, "Reading the matrix"), maxlen=0)
        values: Array = source.nearest_values
        self.is_resident = self.device.is_cuda and device_of(values).is_cuda
        self._rows = values.T if self.is_resident else turned(values)

    def block(self, samples: slice) -> Array:
        """These samples × features, contiguous and on the device. It must not be changed."""
        return self.device.xp.ascontiguousarray(self.device.put(self._rows[samples]))

    def take(self, samples: np.ndarray) -> np.ndarray:
        """The samples at some rising positions × features, on the host."""
        if self.is_resident:
            values: Array = self.source.nearest_values
            return to_host(values[:, self.device.put(samples)].T)
        return take_features(self._rows, samples)

    def map(self, function: Callable[[slice, Array], R], description: str) -> Iterable[R]:
        """`function(samples, block)` of every block, in order."""
        room = budget().device if self.is_resident else budget().host
        if self.device.is_cuda:
            room = min(room, budget().device)
        n_values = min(_BLOCK_VALUES[self.device.name], room // (2 * _BYTES_PER_VALUE))
        cuts = spans(self._rows.shape, n_values)
        block_bytes = _BYTES_PER_VALUE * cuts[0].stop * self.source.n_features

        def of_block(samples: slice) -> R:
            checkpoint()
            return function(samples, self.block(samples))

        workers = 1 if self.device.is_cuda else room // (2 * block_bytes)
        return track(ordered_map(of_block, cuts, workers=workers), description, len(cuts))
