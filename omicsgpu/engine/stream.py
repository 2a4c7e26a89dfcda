"""One pass over a matrix: a function of each chunk, or summaries merged over all chunks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import CPU, Array, Device, checked_linalg, device_of, to_host
from omicsgpu.device.memory import budget
from omicsgpu.device.threads import ordered_map
from omicsgpu.engine.resident import device_chunks
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.messages import track

if TYPE_CHECKING:
    from omicsgpu.engine.cluster import Cluster

T = TypeVar("T")
R = TypeVar("R")

_CHUNK_VALUES = {"cpu": 1 << 21, "cuda": 1 << 24}
_CHUNK_FEATURES = 2048
"""With many samples a chunk grows to this, so that adding up the Gram matrices costs less than making them."""
_BYTES_PER_VALUE = 48
"""A chunk's input, its float64 values and their temporaries."""
_BYTES_PER_FEATURE = 200
"""Names, and the scores that a pass collects."""
_FOLD_SQUARES = 5
"""How many samples × samples matrices fitting one fold takes, beside the Gram matrix."""
_THREADED_SAMPLES = 120
"""Smaller folds spend their time in Python, where threads only get in each other's way."""
_CHUNKS_PER_TASK = 4


class Summary(Protocol[T]):
    """Something small that is made from a chunk and merges with what the earlier chunks gave.

    Summaries are hashable; equal ones are computed once. A result is a host array or list, or a dataclass
    whose device arrays the engine brings to the host after the last merge.
    """

    def of(self, chunk: Chunk) -> T: ...

    def merge(self, total: T, part: T) -> T:
        """Combine two results. `total` may be changed in place."""


def _summaries_of(summaries: Sequence[Summary[Any]], chunk: Chunk) -> list[Any]:
    return [summary.of(chunk) for summary in summaries]


def _on_host(result: Any) -> Any:
    fields = vars(result) if is_dataclass(result) else {}
    moved = {name: to_host(value) for name, value in fields.items() if device_of(value).is_cuda}
    return replace(result, **moved) if moved else result


def _merged(summaries: Sequence[Summary[Any]], parts: Iterable[list[Any]]) -> list[Any]:
    def merge(totals: list[Any], part: list[Any]) -> list[Any]:
        return [summary.merge(a, b) for summary, a, b in zip(summaries, totals, part, strict=True)]

    return [_on_host(total) for total in reduce(merge, parts)]


@dataclass(frozen=True)
class Engine:
    """Runs work on chunks and on folds: in threads, on a GPU, or on a cluster's workers.

    Results always come in order, so no sum depends on timing.
    """

    device: Device = CPU
    cluster: Cluster | None = None

    def locally(self) -> Engine:
        """This engine without its cluster, for data that is in this process's memory."""
        return Engine(self.device)

    def on_cpu(self) -> Engine:
        return Engine(CPU, None if self.cluster is None else replace(self.cluster, device=CPU))

    @property
    def working_device(self) -> Device:
        return self.device if self.cluster is None else self.cluster.device

    def shared(self, source: Source) -> Source:
        """The source in a form that the workers, if there are any, can open."""
        return source if self.cluster is None else self.cluster.shared(source)

    def require(self, n_bytes: int, purpose: str) -> None:
        """Refuse work on the host that cannot fit the memory budget."""
        budget().require(n_bytes, purpose)

    def require_squares(self, n_samples: int) -> None:
        """Refuse a cohort whose samples × samples work cannot fit."""
        purpose = f"the {n_samples:,} × {n_samples:,} matrices of samples"
        budget().require(8 * (1 + _FOLD_SQUARES) * n_samples**2, purpose, on_device=self.device.is_cuda)

    def spans(self, source: Source) -> list[slice]:
        room = min(budget().host, budget().device) if self.device.is_cuda else budget().host
        room = max(room - _BYTES_PER_FEATURE * source.n_features, room // 4)
        best = max(_CHUNK_VALUES[self.working_device.name], _CHUNK_FEATURES * source.n_samples)
        return spans(source.values.shape, min(best, room // (4 * _BYTES_PER_VALUE)))

    def _working_bytes(self, source: Source, cuts: Sequence[slice]) -> int:
        """What the device needs beside the matrix: a chunk's work, and one fold's."""
        chunk = (cuts[0].stop - cuts[0].start) * source.n_samples
        return _BYTES_PER_VALUE * chunk + 8 * (1 + _FOLD_SQUARES) * source.n_samples**2

    def _here(self, source: Source, function: Callable[[Chunk], R], cuts: Sequence[slice]) -> Iterator[R]:
        if self.device.is_cuda:
            return map(function, device_chunks(source, cuts, self._working_bytes(source, cuts)))
        square = 8 * source.n_samples**2
        # A thread holds a chunk and up to two results; two more are the total and the part being merged.
        each = _BYTES_PER_VALUE * (cuts[0].stop - cuts[0].start) * source.n_samples + 2 * square
        return ordered_map(
            lambda span: function(Chunk(span, CPU.put(source.values[span]), source.scale)),
            cuts,
            workers=(budget().host - 2 * square) // each,
        )

    def chunks(self, source: Source, function: Callable[[Chunk], R], description: str) -> Iterable[R]:
        """`function` of every chunk. Its results must be on the host."""
        cuts = self.spans(source)
        if self.cluster is None:
            return track(self._here(source, function, cuts), description, len(cuts))
        task = partial(Engine(self.cluster.device)._here, replace(source, feature_ids=None), function)
        return track(self.cluster.map(task, cuts, _CHUNKS_PER_TASK), description, len(cuts))

    def _summary_task(
        self, source: Source, summaries: Sequence[Summary[Any]], cuts: Sequence[slice]
    ) -> list[Any]:
        return [_merged(summaries, self._here(source, partial(_summaries_of, summaries), cuts))]

    def summarise(
        self, source: Source, summaries: Sequence[Summary[Any]], description: str = "Reading the matrix"
    ) -> list[Any]:
        """Compute all the summaries in one pass. A worker merges its own run of chunks before it answers."""
        if self.cluster is None:
            return _merged(summaries, self.chunks(source, partial(_summaries_of, summaries), description))
        cuts, task = (
            self.spans(source),
            partial(Engine(self.cluster.device)._summary_task, replace(source, feature_ids=None), summaries),
        )
        run = self.cluster.run_length(len(cuts))
        return _merged(summaries, track(self.cluster.map(task, cuts, run), description, -(-len(cuts) // run)))

    def fill(self, source: Source, function: Callable[[Chunk], Array], dtype: type = np.float64) -> Array:
        """Samples × features, where the source lies, from a function that gives a chunk's features × samples."""
        home = device_of(source.values)
        result = home.xp.empty((source.n_samples, source.n_features), dtype)

        def place(chunk: Chunk) -> None:
            result[:, chunk.span] = home.put(function(chunk)).T

        deque(self.locally().chunks(source, place, "Transforming"), maxlen=0)
        return result

    def _each_here(self, function: Callable[[T], R], n_samples: int, items: Sequence[T]) -> Iterator[R]:
        # SciPy brings a BLAS of its own, which must be loaded by now for its threads to be limited.
        import scipy.linalg  # noqa: F401

        square = 8 * n_samples**2
        threaded = not self.device.is_cuda and n_samples >= _THREADED_SAMPLES
        workers = (budget().host - square) // (_FOLD_SQUARES * square) if threaded else 1
        with checked_linalg(self.device):
            yield from ordered_map(function, items, workers=workers)

    def each(
        self, function: Callable[[T], R], items: Sequence[T], description: str, *, n_samples: int
    ) -> list[R]:
        """`function` of every item, where each works on a few samples × samples matrices."""
        task = partial(Engine(self.working_device)._each_here, function, n_samples)
        results = (
            task(items)
            if self.cluster is None
            else self.cluster.map(task, items, self.cluster.run_length(len(items)))
        )
        return list(track(results, description, len(items)))
