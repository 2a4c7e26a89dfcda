"""The stand-in's accounts: what it has been asked to do, the memory that is in use, and the time that it took."""

import threading
import weakref
from dataclasses import dataclass
from functools import partial, wraps
from time import perf_counter

import numpy as np

_POOL_UNIT = 512
"""CuPy's pool rounds every allocation up to this many bytes."""


@dataclass
class Usage:
    """What a piece of work asked of the device.

    Attributes:
        calls: every function, method, operator and index of the stand-in that was used.
        launches: the calls that queue work on the device; views and `empty` do not. A routine that is
            several kernels in CuPy (`std`, `eigh`) counts once.
        synchronisations: the times that the host would wait for the device.
        peak_bytes: the most device memory held at once, without the workspaces of cuBLAS and cuSOLVER.
        device_seconds: wall time within the stand-in, which says nothing of a GPU's speed.
        reading_seconds: wall time spent reading the matrix, or waiting for the threads that read it.
        host_seconds: the rest of the wall time, which no GPU would shorten.
    """

    calls: int = 0
    launches: int = 0
    synchronisations: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    allocations: int = 0
    peak_bytes: int = 0
    device_seconds: float = 0.0
    reading_seconds: float = 0.0
    host_seconds: float = 0.0


class OutOfMemoryError(MemoryError):
    """As CuPy's, whose name and module the command line knows it by."""

    __module__ = "cupy.cuda.memory"

    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes).")


class Stopwatch:
    """Runs while at least one thread is within it."""

    def __init__(self):
        self.seconds = 0.0
        self._n_within = 0
        self._lock = threading.Lock()

    def __enter__(self):
        with self._lock:
            if not self._n_within:
                self._started = perf_counter()
            self._n_within += 1

    def __exit__(self, *_):
        with self._lock:
            self._n_within -= 1
            if not self._n_within:
                self.seconds += perf_counter() - self._started


class Memory:
    """The card's memory, and CuPy's pool. Tests set `free`: the bytes on offer before anything is allocated."""

    free = 8 * 10**9

    def __init__(self):
        self._live = {}
        self._used = 0
        # Reentrant, since the garbage collector may release an array in the middle of a claim.
        self._lock = threading.RLock()

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass

    def malloc(self, size):
        raise NotImplementedError("The stand-in has no raw memory. This only names the pool's allocator.")

    def claim(self, values):
        """Account for the memory behind some values until it is freed. Returns False if it is a view's."""
        owner = values
        while (base := getattr(values, "base", None)) is not None:
            values = base
            owner = base if isinstance(base, np.ndarray) else owner
        # A sparse file is how a test gets an array larger than this machine's memory.
        if id(owner) in self._live or isinstance(owner, np.memmap):
            return False
        n_bytes = -(-owner.nbytes // _POOL_UNIT) * _POOL_UNIT
        with self._lock:
            if self._used + n_bytes > self.free:
                raise OutOfMemoryError(n_bytes, self._used)
            self._live[id(owner)] = weakref.ref(owner, partial(self._release, id(owner), n_bytes))
            self._used += n_bytes
            totals.allocations += 1
            totals.peak_bytes = max(totals.peak_bytes, self._used)
        return True

    def forget(self):
        """Start with an empty card, whatever earlier tests still hold."""
        with self._lock:
            self._live.clear()
            self._used = 0

    def _release(self, key, n_bytes, _):
        with self._lock:
            del self._live[key]
            self._used -= n_bytes


totals = Usage()
"""The counts since the process began."""
memory = Memory()
on_device_clock = Stopwatch()
off_host_clock = Stopwatch()
"""Runs with `on_device_clock`, and also while the matrix is being read."""


def counted(function, *, launches=0, synchronisations=0):
    """`function` as one call into the stand-in, whose time is the device's."""

    @wraps(function, updated=())
    def call(*arguments, **options):
        with off_host_clock, on_device_clock:
            totals.calls += 1
            totals.launches += launches
            totals.synchronisations += synchronisations
            return function(*arguments, **options)

    return call
