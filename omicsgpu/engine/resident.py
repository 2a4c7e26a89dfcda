"""Chunks on the GPU, and the copy of the matrix that stays there between passes."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.matrix import Matrix, Subset
from omicsgpu.data.store import StoredMatrix
from omicsgpu.device import transfer
from omicsgpu.device.arrays import CUDA, Array, device_of
from omicsgpu.device.memory import budget
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.messages import checkpoint

kept_parts: ContextVar[dict[Hashable, Array] | None] = ContextVar("kept_parts", default=None)
"""On a cluster's worker, the runs of features that it keeps on its GPU. Its `Source` lasts for one pass only."""

_MOST_WASTE = 2
"""Rows are sent whole, and picked from on the GPU, unless they hold over this many times the values wanted."""


def device_chunks(source: Source, cuts: Sequence[slice], work: int) -> Iterator[Chunk]:
    """The chunks at some adjoining spans, on the GPU.

    They stay there if they and a subset of them fit with `work` bytes to spare: with the source after a whole
    pass, and with the worker on a cluster.
    """
    values = source.nearest_values
    if device_of(values).is_cuda:
        yield from _chunks_of(values, 0, cuts, source)
        return
    selection = Selection.of(values)
    part = slice(cuts[0].start, cuts[-1].stop)
    is_whole = part == slice(0, source.n_features)
    parts = kept_parts.get() if isinstance(selection.matrix, StoredMatrix) else None
    kept = None if parts is None else parts.get(selection.key(part))
    if kept is not None:
        yield from _chunks_of(kept, part.start, cuts, source)
    else:
        shape = (part.stop - part.start, source.n_samples)
        # With what it holds already counted again, a worker never fills more than half of its GPU.
        held = sum(array.nbytes for array in (parts or {}).values())
        need = held + 2 * shape[0] * shape[1] * values.dtype.itemsize + work
        if (is_whole or parts is not None) and need <= budget().device:
            kept = CUDA.xp.empty(shape, values.dtype.newbyteorder("="))
        for span, raw in zip(cuts, _sent(values, selection, cuts, kept), strict=True):
            checkpoint()
            yield source.chunk(span, raw)
    if kept is not None and parts is not None:
        parts[selection.key(part)] = kept
    if kept is not None and is_whole:
        source.on_device.append(kept)


def _chunks_of(rows: Array, first: int, cuts: Sequence[slice], source: Source) -> Iterator[Chunk]:
    for span in cuts:
        checkpoint()
        yield source.chunk(span, rows[span.start - first : span.stop - first])


@dataclass(frozen=True, eq=False)
class Selection:
    """A matrix and which of its features and samples are wanted, however many `Subset`s said so. None is all."""

    matrix: Matrix
    features: np.ndarray | None = None
    samples: np.ndarray | None = None

    @classmethod
    def of(cls, values: Matrix) -> "Selection":
        if not isinstance(values, Subset):
            return cls(values)
        inner = cls.of(values.matrix)
        return cls(
            inner.matrix, _within(inner.features, values.features), _within(inner.samples, values.samples)
        )

    def covering(self, span: slice) -> slice:
        """The run of the matrix's rows that holds a span of the wanted features."""
        if self.features is None:
            return span
        return slice(int(self.features[span.start]), int(self.features[span.stop - 1]) + 1)

    def key(self, span: slice) -> Hashable:
        """What tells a span of a store's wanted features from any other."""
        assert isinstance(self.matrix, StoredMatrix)
        features = None if self.features is None else self.features[span].tobytes()
        samples = None if self.samples is None else self.samples.tobytes()
        return self.matrix.path, span.start, span.stop, features, samples


def _within(inner: np.ndarray | None, outer: np.ndarray | None) -> np.ndarray | None:
    if inner is None:
        return outer
    return inner if outer is None else inner[outer]


def _sent(values: Matrix, selection: Selection, cuts: Sequence[slice], kept: Array | None) -> Iterator[Array]:
    """Each span's values on the GPU, as a view of `kept` if that is given."""
    if selection.features is None and selection.samples is None:
        values = selection.matrix
    first = cuts[0].start
    homes = [None if kept is None else kept[span.start - first : span.stop - first] for span in cuts]
    picking = [_picks_on_device(values, selection, span) for span in cuts]
    blocks = (
        _block(selection.matrix, selection.covering(span), None) if picks else _block(values, span, home)
        for span, home, picks in zip(cuts, homes, picking, strict=True)
    )
    samples = CUDA.put(selection.samples) if selection.samples is not None and any(picking) else None
    with closing(transfer.uploaded(blocks)) as arrays:
        for span, home, picks, raw in zip(cuts, homes, picking, arrays, strict=True):
            if picks and selection.features is not None:
                rows = CUDA.put(selection.features[span] - selection.covering(span).start)
                raw = raw.take(rows, axis=0, out=home if samples is None else None)
            if picks and samples is not None:
                raw = raw.take(samples, axis=1, out=home)
            yield raw


def _picks_on_device(values: Matrix, selection: Selection, span: slice) -> bool:
    if selection.features is None and selection.samples is None:
        return False
    rows = selection.covering(span)
    n_sent = (rows.stop - rows.start) * selection.matrix.shape[1]
    return n_sent <= _MOST_WASTE * (span.stop - span.start) * values.shape[1]


def _block(matrix: Matrix, span: slice, home: Array | None) -> transfer.Block:
    """A span of a matrix's rows, to be read when there is a pinned buffer for them."""
    if isinstance(matrix, np.ndarray):
        return transfer.Block.of(matrix[span], home)

    def read(start: int, out: np.ndarray) -> None:
        first = span.start + start
        if isinstance(matrix, StoredMatrix) and out.dtype == matrix.dtype:
            matrix.read_into(first, out)
        else:
            out[...] = matrix[first : first + len(out)]

    return transfer.Block((span.stop - span.start, matrix.shape[1]), matrix.dtype, read, home=home)
