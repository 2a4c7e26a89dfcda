"""Streaming blocks to the GPU: one is read while the next is copied and the one before is computed on."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np

from omicsgpu.device.arrays import CUDA, Array


def uploaded(blocks: Iterable[np.ndarray]) -> Generator[Array, None, None]:
    """Yield each host block as a CuPy array of the same shape, values and memory order.

    `blocks` is iterated in one other thread, at most two blocks ahead, and may reuse its memory. Each
    array is the caller's to keep, and is ready for work on the current stream. An error in `blocks` is
    raised after the blocks before it. Closing the generator waits for the read in progress, and no more.
    """
    cuda = CUDA.xp.cuda
    copy_stream = cuda.Stream(non_blocking=True)
    filling, spare = _PinnedBuffer(), _PinnedBuffer()
    source, context = iter(blocks), copy_context()
    sent: list[tuple[Array, Any]] = []

    def oldest() -> Array:
        array, copied = sent.pop(0)
        cuda.get_current_stream().wait_event(copied)
        return array

    with ThreadPoolExecutor(1, "omicsgpu-prefetch", cuda.Device().use) as reader:
        try:
            reading = reader.submit(context.run, filling.fill, source)
            while reading.exception() is None and (staged := reading.result()) is not None:
                filled, filling, spare = filling, spare, filling
                reading = reader.submit(context.run, filling.fill, source)
                # Queued before the work on the previous block, or the copy would wait for that work.
                sent.append(filled.send(staged, copy_stream))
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

    def __init__(self) -> None:
        self._memory: Any = None
        self._n_bytes = 0
        self._copied = CUDA.xp.cuda.Event(block=True, disable_timing=True)

    def fill(self, source: Iterator[np.ndarray]) -> np.ndarray | None:
        """The next block in this buffer, or None at the end."""
        try:
            block = next(source)
        except StopIteration:
            return None
        self._copied.synchronize()
        if self._memory is None or block.nbytes > self._n_bytes:
            self._n_bytes = max(block.nbytes, 1)
            self._memory = CUDA.xp.cuda.alloc_pinned_memory(self._n_bytes)
        by_columns = block.ndim > 1 and abs(block.strides[0]) < abs(block.strides[-1])
        staged: np.ndarray = np.ndarray(
            block.shape, block.dtype.newbyteorder("="), self._memory, order="F" if by_columns else "C"
        )
        staged[...] = block
        return staged

    def send(self, staged: np.ndarray, copy_stream: Any) -> tuple[Array, Any]:
        """Start the copy to a new device array. Returns it, and the event that ends the copy."""
        cupy = CUDA.xp
        # The pool hands a stream's freed memory straight back to that stream. So the array is allocated
        # on the stream that will use it, and the copy waits for the work that may still read that memory.
        array = cupy.empty(staged.shape, staged.dtype, "C" if staged.flags.c_contiguous else "F")
        copy_stream.wait_event(cupy.cuda.get_current_stream().record())
        array.set(staged, copy_stream)
        self._copied.record(copy_stream)
        return array, self._copied
