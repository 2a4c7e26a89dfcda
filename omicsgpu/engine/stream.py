"""One pass over a matrix: a function of each chunk, or summaries merged over all chunks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import CPU, Array, Device, checked_linalg, device_of
from omicsgpu.device.threads import ordered_map
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.messages import track

T = TypeVar("T")
R = TypeVar("R")

_CHUNK_VALUES = {"cpu": 1 << 21, "cuda": 1 << 24}
_WORKING_BYTES = 1 << 31


class Summary(Protocol[T]):
    """Something small that is made from a chunk and merges with what the earlier chunks gave.

    Summaries are hashable; equal ones are computed once.
    """

    def of(self, chunk: Chunk) -> T: ...

    def merge(self, total: T, part: T) -> T:
        """Combine two results. `total` may be changed in place."""


def _summaries_of(summaries: Sequence[Summary[Any]], chunk: Chunk) -> list[Any]:
    return [summary.of(chunk) for summary in summaries]


@dataclass(frozen=True)
class Engine:
    """Runs work on chunks and on folds. Results always come in order, so no sum depends on timing."""

    device: Device = CPU
    chunk_values: int | None = None

    def locally(self) -> "Engine":
        """This engine without its cluster, for data that is in this process's memory."""
        return self

    def spans(self, source: Source) -> list[slice]:
        return spans(source.values.shape, self.chunk_values or _CHUNK_VALUES[self.device.name])

    def chunks(
        self, source: Source, function: Callable[[Chunk], R], description: str, *, result_bytes: int = 0
    ) -> Iterable[R]:
        """`function` of every chunk. `result_bytes` is the size of one result, where that is large."""
        cuts = self.spans(source)
        if self.device.is_cuda:
            results: Iterable[R] = map(function, _device_chunks(source, cuts))
        else:
            results = ordered_map(
                lambda span: function(Chunk(span, CPU.put(source.values[span]), source.scale)),
                cuts,
                workers=_WORKING_BYTES // max(1, 4 * result_bytes),
            )
        return track(results, description, len(cuts))

    def summarise(
        self, source: Source, summaries: Sequence[Summary[Any]], description: str = "Reading the matrix"
    ) -> list[Any]:
        """Compute all the summaries in one pass."""
        function = partial(_summaries_of, summaries)
        parts = iter(self.chunks(source, function, description, result_bytes=8 * source.n_samples**2))
        totals = next(parts)
        for part in parts:
            totals = [summary.merge(a, b) for summary, a, b in zip(summaries, totals, part, strict=True)]
        return totals

    def fill(self, source: Source, function: Callable[[Chunk], Array], dtype: type = np.float64) -> Array:
        """Samples × features, where the source lies, from a function that gives a chunk's features × samples."""
        home = device_of(source.values)
        result = home.xp.empty((source.n_samples, source.n_features), dtype)

        def place(chunk: Chunk) -> None:
            result[:, chunk.span] = home.put(function(chunk)).T

        deque(self.chunks(source, place, "Transforming"), maxlen=0)
        return result

    def each(
        self, function: Callable[[T], R], items: Sequence[T], description: str, *, n_samples: int
    ) -> list[R]:
        """`function` of every item, where each works on a few samples × samples matrices."""
        workers = 1 if self.device.is_cuda else _WORKING_BYTES // (48 * n_samples**2)
        with checked_linalg(self.device):
            return list(track(ordered_map(function, items, workers=workers), description, len(items)))


def _device_chunks(source: Source, cuts: list[slice]) -> Iterator[Chunk]:
    from omicsgpu.device.transfer import uploaded

    blocks = (source.values[span] for span in cuts)
    arrived = blocks if device_of(source.values).is_cuda else uploaded(blocks)
    return (Chunk(span, raw, source.scale) for span, raw in zip(cuts, arrived, strict=True))
