"""The stand-in's `cupy.cuda`: one device, and streams on which copies run as late as they may.

Kernels run at once, but a copy from pinned memory waits until something depends on it. So reading an array
without waiting for its copy gives NaN, and refilling a pinned buffer too early gives the wrong values.
"""

import itertools
import threading
import weakref

import numpy as np

SHARED_MEMORY_OPT_IN = 64 * 1024
"""That of sm_75, the least of any supported GPU."""

_ticks = itertools.count(1)
_lock = threading.RLock()
_local = threading.local()
_pinned = weakref.WeakSet()
_streams = weakref.WeakSet()


class StreamRaceError(Exception):
    """Two streams may use the same memory at once."""


class _Memory:
    """Both `cuda.runtime` and the default pool. It counts no allocations; tests set `free`."""

    free = 8 * 10**9

    def memGetInfo(self):
        return self.free, 16 * 10**9

    def free_bytes(self):
        return 0

    def used_bytes(self):
        return 0


runtime = _Memory()
_allocators = [object()]


def get_allocator():
    return _allocators[0]


def set_allocator(allocator=None):
    _allocators[0] = allocator


class Device:
    def __init__(self, device=None):
        self.id = device or 0
        self.attributes = {"MaxSharedMemoryPerBlockOptin": SHARED_MEMORY_OPT_IN}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def use(self):
        return self

    def synchronize(self):
        for stream in list(_streams):
            stream.synchronize()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self._queue = []
        self._waited_for = {}
        _streams.add(self)

    def __enter__(self):
        _local.streams = [*getattr(_local, "streams", []), self]
        return self

    def __exit__(self, *_):
        _local.streams.pop()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if event.mark:
            stream, tick = event.mark
            self._waited_for[stream] = max(tick, self._waited_for.get(stream, 0))
            self.defer(lambda: stream.finish(tick))

    def synchronize(self):
        self.finish(next(_ticks))

    def mark(self):
        return self, next(_ticks)

    def defer(self, work):
        with _lock:
            self._queue.append((next(_ticks), work))

    def finish(self, tick):
        with _lock:
            while self._queue and self._queue[0][0] < tick:
                self._queue.pop(0)[1]()

    def require_after(self, allocation):
        """The pool reuses memory within a stream, so that stream's earlier work may still be reading it."""
        stream, tick = allocation
        if stream is not self and self._waited_for.get(stream, 0) < tick:
            raise StreamRaceError("Memory from one stream's pool is written by another that has not waited.")


Stream.null = Stream()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.mark = None

    def record(self, stream=None):
        self.mark = (stream or get_current_stream()).mark()

    def synchronize(self):
        if self.mark:
            self.mark[0].finish(self.mark[1])


class _PinnedMemory(bytearray):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def get_current_stream():
    return (getattr(_local, "streams", None) or [Stream.null])[-1]


def alloc_pinned_memory(size):
    memory = _PinnedMemory(size)
    with _lock:
        _pinned.add(memory)
    return memory


def is_pinned(array):
    with _lock:
        return any(np.may_share_memory(array, np.frombuffer(memory, np.uint8)) for memory in _pinned)
