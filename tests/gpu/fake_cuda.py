"""The stand-in's `cupy.cuda`: one device, and streams on which copies run as late as they may.

Kernels run at once, but a copy from pinned memory waits until something depends on it. So reading an array
without waiting for its copy gives NaN, and refilling a pinned buffer too early gives the wrong values.
"""

import itertools
import threading
import weakref
from contextlib import contextmanager
from functools import partial

import numpy as np

from tests.gpu.fake_ledger import counted, memory, off_host_clock, on_device_clock

SHARED_MEMORY_OPT_IN = 64 * 1024
"""That of sm_75, the least of any supported GPU."""

_ticks = itertools.count(1)
_lock = threading.RLock()
_local = threading.local()
_pinned = weakref.WeakSet()
_streams = weakref.WeakSet()
_blocking = partial(counted, synchronisations=1)


class StreamRaceError(Exception):
    """Two streams may use the same memory at once."""


class _Runtime:
    """`cuda.runtime`, and the card that it describes: an H100 with less memory. Tests set the attributes."""

    name = "Stand-in"
    n_devices = 1
    compute_capability = "90"
    float64_ratio = 2
    n_multiprocessors = 132
    total_memory = 16 * 10**9

    @property
    def free(self):
        return memory.free

    @free.setter
    def free(self, n_bytes):
        memory.free = n_bytes

    def memGetInfo(self):
        return max(0, memory.free - memory.used_bytes()), self.total_memory

    def getDeviceCount(self):
        return self.n_devices

    def getDeviceProperties(self, device):
        if not 0 <= device < self.n_devices:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        return {
            "name": self.name.encode(),
            "major": int(self.compute_capability[:-1]),
            "minor": int(self.compute_capability[-1]),
            "multiProcessorCount": self.n_multiprocessors,
            "totalGlobalMem": self.total_memory,
        }


runtime = _Runtime()
_allocators = [memory.malloc]


def get_allocator():
    return getattr(_local, "allocator", None) or _allocators[0]


def set_allocator(allocator=None):
    if getattr(_local, "allocator", None):
        raise ValueError("Can't change the global allocator inside `using_allocator` context manager")
    _allocators[0] = allocator


@contextmanager
def using_allocator(allocator=None):
    earlier = getattr(_local, "allocator", None)
    _local.allocator = allocator
    try:
        yield
    finally:
        _local.allocator = earlier


class Device:
    def __init__(self, device=None):
        self.id = device or 0
        self.compute_capability = runtime.compute_capability
        self.attributes = {
            "MaxSharedMemoryPerBlockOptin": SHARED_MEMORY_OPT_IN,
            "MultiProcessorCount": runtime.n_multiprocessors,
            "SingleToDoublePrecisionPerfRatio": runtime.float64_ratio,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def use(self):
        return self

    @_blocking
    def synchronize(self):
        for stream in list(_streams):
            stream.catch_up()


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

    @_blocking
    def synchronize(self):
        self.catch_up()

    def catch_up(self):
        """Run what is queued, as a kernel on this stream would find it done."""
        if self._queue:
            with off_host_clock, on_device_clock:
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

    @_blocking
    def synchronize(self):
        if self.mark:
            self.mark[0].finish(self.mark[1])


class _PinnedMemory(bytearray):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def get_current_stream():
    return (getattr(_local, "streams", None) or [Stream.null])[-1]


def alloc_pinned_memory(size):
    pinned = _PinnedMemory(size)
    with _lock:
        _pinned.add(pinned)
    return pinned


def is_pinned(array):
    with _lock:
        return any(np.may_share_memory(array, np.frombuffer(pinned, np.uint8)) for pinned in _pinned)
