"""One pass over a matrix: a function of each chunk, or summaries merged over all chunks."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import CPU, Array, Device, device_of, to_host
from omicsgpu.device.memory import batch_size, budget, pass_bytes
from omicsgpu.device.threads import free_cores, ordered_map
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
_LEAST_THREAD_BYTES = 1 << 22
"""Smaller batches spend their time in Python, where threads only get in each other's way."""
_LAPACK_BYTES = 1 << 15
_CHUNKS_PER_TASK = 4


class Summary(Protocol[T]):
    """Something small that is made from a chunk and merges with what the earlier chunks gave.

    Summaries are hashable; equal ones are computed once. A result may stay on the device, unless it comes
    from a cluster.
    """

    def of(self, chunk: Chunk) -> T: ...

    def merge(self, total: T, part: T) -> T:
        """Combine two results. `total` may be changed in place."""


def _summaries_of(summaries: Sequence[Summary[Any]], chunk: Chunk) -> list[Any]:
    return [summary.of(chunk) for summary in summaries]


def _on_host(result: Any) -> Any:
    """A result with its device arrays brought to the host, so that it can leave a worker."""
    if device_of(result).is_cuda:
        return to_host(result)
    if is_dataclass(result) and not isinstance(result, type):
        return replace(result, **{each.name: _on_host(getattr(result, each.name)) for each in fields(result)})
    if isinstance(result, list | tuple):
        make = getattr(result, "_make", type(result))  # A named tuple has `_make`.
        return make(map(_on_host, result))
    return result


def _merged(summaries: Sequence[Summary[Any]], parts: Iterable[list[Any]]) -> list[Any]:
    def merge(totals: list[Any], part: list[Any]) -> list[Any]:
        return [summary.merge(a, b) for summary, a, b in zip(summaries, totals, part, strict=True)]

    return reduce(merge, parts)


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
            lambda span: function(source.chunk(span, CPU.put(source.values[span]))),
            cuts,
            workers=(budget().host - 2 * square) // each,
        )

    def chunks(self, source: Source, function: Callable[[Chunk], R], description: str) -> Iterable[R]:
        """`function` of every chunk. Its results must be on the host."""
        cuts = self.spans(source)
        if self.cluster is None:
            return track(self._here(source, function, cuts), description, len(cuts))
        task = partial(Engine(self.cluster.device)._here, replace(source, feature_ids=None), function)
        return track(self.cluster.map(task, cuts, self._run_length(cuts)), description, len(cuts))

    def _run_length(self, cuts: Sequence[slice]) -> int:
        """GPU workers get the runs of a summary's pass, which they have kept. Others get short ones, to save memory."""
        assert self.cluster is not None
        return self.cluster.run_length(len(cuts)) if self.cluster.device.is_cuda else _CHUNKS_PER_TASK

    def _summary_task(
        self, source: Source, summaries: Sequence[Summary[Any]], cuts: Sequence[slice]
    ) -> list[Any]:
        return [_on_host(_merged(summaries, self._here(source, partial(_summaries_of, summaries), cuts)))]

    def summarise(
        self, source: Source, summaries: Sequence[Summary[Any]], description: str = "Reading the matrix"
    ) -> list[Any]:
        """Compute all the summaries in one pass. A worker merges its own run of chunks before it answers."""
        if self.cluster is None:
            return _merged(summaries, self.chunks(source, partial(_summaries_of, summaries), description))
        cuts = self.spans(source)
        task = partial(
            Engine(self.cluster.device)._summary_task, replace(source, feature_ids=None), summaries
        )
        run = self.cluster.run_length(len(cuts))
        n_tasks = math.ceil(len(cuts) / run)
        return _merged(summaries, track(self.cluster.map(task, cuts, run), description, n_tasks))

    def fill(self, source: Source, function: Callable[[Chunk], Array], dtype: type = np.float64) -> Array:
        """Samples × features, where the source lies, from a function that gives a chunk's features × samples."""
        home = device_of(source.values)
        result = home.xp.empty((source.n_samples, source.n_features), dtype)

        def place(chunk: Chunk) -> None:
            result[:, chunk.span] = home.put(function(chunk)).T

        deque(self.locally().chunks(source, place, "Transforming"), maxlen=0)
        return result

    def _batch_spans(self, problems: range, bytes_each: int, fewest: int) -> list[slice]:
        """Batches of even size. On the CPU there are enough for all threads, unless that would make them tiny."""
        size = batch_size(bytes_each, self.device)
        n_threads = 1 if self.device.is_cuda else free_cores()
        size = min(size, max(math.ceil(len(problems) / n_threads), _LEAST_THREAD_BYTES // bytes_each))
        size = max(size, min(fewest, pass_bytes(self.device) // bytes_each), 1)
        n_batches = math.ceil(len(problems) / size)
        if n_batches > n_threads:
            n_batches = min(math.ceil(n_batches / n_threads) * n_threads, len(problems))
        edges = [problems.start + len(problems) * number // n_batches for number in range(n_batches + 1)]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def _run_batches(
        self, function: Callable[[slice], R], cuts: Sequence[slice], bytes_each: int
    ) -> Iterator[R]:
        largest = bytes_each * max(cut.stop - cut.start for cut in cuts)
        if bytes_each >= _LAPACK_BYTES and not self.device.is_cuda:
            # SciPy brings a BLAS of its own, which must be loaded by now for its threads to be limited.
            import scipy.linalg  # noqa: F401
        workers = 1 if self.device.is_cuda else budget().host // (2 * largest)
        return ordered_map(function, cuts, workers=workers, ahead=len(cuts))

    def _batches_task(
        self, function: Callable[[slice], R], bytes_each: int, fewest: int, problems: range
    ) -> Iterator[R]:
        cuts = self._batch_spans(problems, bytes_each, fewest)
        return map(_on_host, self._run_batches(function, cuts, bytes_each))

    def batches(
        self,
        function: Callable[[slice], R],
        n_problems: int,
        description: str,
        *,
        bytes_each: int,
        fewest: int = 1,
    ) -> list[R]:
        """`function` of consecutive spans of some problems, as many at a time as the memory budget allows.

        A cluster's workers each get runs of problems, and size the batches for their own device. Their results
        come back on the host.

        Args:
            bytes_each: the memory that one problem's work takes.
            fewest: how many problems it takes to repay the work that a batch does once.
        """
        if self.cluster is None:
            cuts = self._batch_spans(range(n_problems), bytes_each, fewest)
            return list(track(self._run_batches(function, cuts, bytes_each), description, len(cuts)))
        task = partial(Engine(self.cluster.device)._batches_task, function, bytes_each, fewest)
        run = max(self.cluster.run_length(n_problems), fewest)
        return list(track(self.cluster.map(task, range(n_problems), run), description))
