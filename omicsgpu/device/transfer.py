"""Streaming blocks to the GPU: one is read while the next is copied and the one before is computed on."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.threads import core_count

_MOST_READERS = 8
"""One thread copies a few GB a second, so this many fill the link to the GPU."""
_BYTES_PER_READER = 1 << 21
"""A smaller piece is not worth handing to another thread."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that have yet to be read, so that they can be read straight into pinned memory.

    Attributes:
        read: `read(start, out)` fills `out` with the rows from `start` on. Several threads call it at once.
        order: the memory order in which they are quickest to read.
        home: a C-contiguous device array to copy them to; None for a new one.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, np.ndarray], None]
    order: Literal["C", "F"] = "C"
    home: Array | None = None

    @classmethod
    def of(cls, array: np.ndarray, home: Array | None = None) -> "Block":
        def read(start: int, out: np.ndarray) -> None:
            out[...] = array[start : start + len(out)]

        by_columns = array.ndim > 1 and abs(array.strides[0]) < abs(array.strides[-1])
        return cls(array.shape, array.dtype, read, "F" if by_columns else "C", home)

    def __len__(self) -> int:
        return self.shape[0]


def uploaded(blocks: Iterable[np.ndarray | Block]) -> Generator[Array, None, None]:
    """Yield each host block as a CuPy array of the same shape, values and memory order, or in its `home`.

    `blocks` is iterated in one other thread, at most two blocks ahead, and may reuse its memory. Each
    array is the caller's to keep, and is ready for work on the current stream. An error in `blocks` is
    raised after the blocks before it. Closing the generator waits for the read in progress, and no more.
    """
    cuda = CUDA.xp.cuda
    copy_stream = cuda.Stream(non_blocking=True)
    source = iter(blocks)
    context = copy_context()
    sent: list[tuple[Array, Array | None, Any]] = []

    def oldest() -> Array:
        array, home, copied = sent.pop(0)
        cuda.get_current_stream().wait_event(copied)
        if home is None or home is array:
            return array
        home[...] = array
        return home

    with (
        ThreadPoolExecutor(_MOST_READERS, "omicsgpu-prefetch-piece") as readers,
        ThreadPoolExecutor(1, "omicsgpu-prefetch", cuda.Device().use) as prefetcher,
    ):
        filling = _PinnedBuffer(readers)
        spare = _PinnedBuffer(readers)
        try:
            reading = prefetcher.submit(context.run, filling.fill, source)
            while reading.exception() is None and (staged := reading.result()) is not None:
                filled = filling
                filling, spare = spare, filling
                reading = prefetcher.submit(context.run, filling.fill, source)
                # Queued before the work on the previous block, or the copy would wait for that work.
                sent.append(filled.send(*staged, copy_stream))
                if len(sent) > 1:
                    yield oldest()
            if sent:
                yield oldest()
            reading.result()
        finally:
            # No memory may go back to its pool under a copy.
            copy_stream.synchronize()


class _PinnedBuffer:
    """Page-locked host memory, from which a copy does not block. It grows to the largest block."""

    def __init__(self, readers: Executor) -> None:
        self._readers = readers
        self._memory: Any = None
        self._n_bytes = 0
        self._copied = CUDA.xp.cuda.Event(block=True, disable_timing=True)

    def fill(self, source: Iterator[np.ndarray | Block]) -> tuple[np.ndarray, Array | None] | None:
        """The next block's values in this buffer, and its home. None at the end."""
        block = next(source, None)
        if block is None:
            return None
        if not isinstance(block, Block):
            block = Block.of(block)
        n_bytes = prod(block.shape) * block.dtype.itemsize
        self._copied.synchronize()
        if self._memory is None or n_bytes > self._n_bytes:
            self._n_bytes = max(n_bytes, 1)
            self._memory = CUDA.xp.cuda.alloc_pinned_memory(self._n_bytes)
        native = block.dtype.newbyteorder("=")
        staged: np.ndarray = np.ndarray(block.shape, native, self._memory, order=block.order)
        self._read(block, staged)
        return staged, block.home

    def _read(self, block: Block, staged: np.ndarray) -> None:
        n_readers = min(staged.nbytes // _BYTES_PER_READER, core_count(), _MOST_READERS)
        if n_readers <= 1:
            block.read(0, staged)
            return
        n_rows = math.ceil(len(block) / n_readers)
        starts = range(0, len(block), n_rows)
        list(self._readers.map(block.read, starts, [staged[start : start + n_rows] for start in starts]))

    def send(
        self, staged: np.ndarray, home: Array | None, copy_stream: Any
    ) -> tuple[Array, Array | None, Any]:
        """Start the copy to the device. Returns the array that it fills, the home, and the event that ends it."""
        cupy = CUDA.xp
        if home is not None and staged.flags.c_contiguous:
            array = home
        else:
            array = cupy.empty(staged.shape, staged.dtype, "C" if staged.flags.c_contiguous else "F")
        # The pool hands a stream's freed memory straight back to that stream. So the array is allocated
        # on the stream that will use it, and the copy waits for the work that may still read that memory.
        copy_stream.wait_event(cupy.cuda.get_current_stream().record())
        array.set(staged, copy_stream)
        self._copied.record(copy_stream)
        return array, home, self._copied
