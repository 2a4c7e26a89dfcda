"""The memory budget: how much there is, and how much of it one step may take."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from omicsgpu.device.arrays import CUDA, Device
from omicsgpu.messages import InputError

LIBRARY_BYTES = 350_000_000
"""What Python and the libraries take in each process, before any work."""

_CPU_BATCH_BYTES = 1 << 24
_CPU_PASS_BYTES = 1 << 27
_GPU_BATCH_BYTES = 1 << 33
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def size_text(n_bytes: float) -> str:
    """
    >>> size_text(3_670_000_000), size_text(52_000_000), size_text(900)
    ('3.67 GB', '52 MB', '0.0009 MB')
    """
    return f"{n_bytes / 1e9:.3g} GB" if n_bytes >= 999.5e6 else f"{n_bytes / 1e6:.3g} MB"


def parse_size(size: str | int) -> int:
    """
    >>> parse_size("1.5GB"), parse_size("512 MiB"), parse_size("2g")
    (1500000000, 536870912, 2000000000)
    """
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?)b?", str(size).strip().lower())
    n_bytes = int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]]) if match else 0
    if n_bytes < 1000:
        raise InputError(
            f"--memory {size!r} is not a usable size. Give a number and a unit, such as 2GB or 500MB."
        )
    return n_bytes


def _group_headroom() -> Iterator[int]:
    """What each enclosing control group (a container, a cluster job) still allows. Cached files do not count."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, limit_file = (
            (_GROUPS / "memory", "memory.limit_in_bytes") if controllers else (_GROUPS, "memory.max")
        )
        for group in (Path(name), *Path(name).parents):
            try:
                folder = root / group.relative_to("/")
                used = re.search(r"(?m)^(?:anon|total_rss) (\d+)", (folder / "memory.stat").read_text())
                yield int((folder / limit_file).read_text()) - (int(used[1]) if used else 0)
            except (OSError, ValueError):
                continue  # This level is hidden from us, or has no limit.


def free_host_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().available, *_group_headroom()])


@dataclass(frozen=True)
class Budget:
    """A limit in bytes, on all of `processes` together on the host, and on each GPU. `given` if the user set it."""

    limit: int
    given: bool = False
    processes: int = 1

    @classmethod
    def of(cls, memory: str | int | None, processes: int = 1) -> "Budget":
        return cls(
            free_host_memory() if memory is None else parse_size(memory), memory is not None, processes
        )

    @property
    def host(self) -> int:
        """What one process may spend on arrays. A limit too small to hold the libraries still bounds the arrays."""
        return max(self.limit // self.processes - LIBRARY_BYTES, self.limit // self.processes // 4)

    @property
    def device(self) -> int:
        """What arrays on the current GPU may still take."""
        pool = CUDA.xp.get_default_memory_pool()
        free = int(0.9 * (CUDA.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()))
        return min(free, self.limit - pool.used_bytes()) if self.given else free

    def require(self, n_bytes: int, purpose: str, *, on_device: bool = False) -> None:
        """Refuse work that cannot fit, with the need and the limit."""
        if on_device and n_bytes > self.device:
            raise InputError(
                f"Too little GPU memory for {purpose}: it needs {size_text(n_bytes)}, and the limit is "
                f"{size_text(self.device)}. Use --device cpu, a larger --memory, or fewer samples."
            )
        if n_bytes > self.host:
            need = min(n_bytes + LIBRARY_BYTES, 4 * n_bytes) * self.processes
            limit = (
                f"--memory is {size_text(self.limit)}" if self.given else f"{size_text(self.limit)} is free"
            )
            raise InputError(
                f"Too little memory for {purpose}: it needs {size_text(1.01 * need)}, and {limit}. "
                f"{'Raise --memory' if self.given else 'Use a larger machine'}, or use fewer samples."
            )


_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


def budget() -> Budget:
    """The budget in force; outside a command, what is free now."""
    return _budget.get() or Budget.of(None)


def allowance(most: int) -> int:
    """The bytes that one buffer may take: `most`, or less under a tight budget."""
    return min(most, budget().host // 6)


def pass_bytes(device: Device) -> int:
    """What may be kept for the problems that share one pass over the matrix."""
    return min(_GPU_BATCH_BYTES, budget().device // 3) if device.is_cuda else allowance(_CPU_PASS_BYTES)


def batch_size(bytes_each: int, device: Device) -> int:
    """How many problems to work on at once: what fills a GPU, or fits a CPU's cache, within the budget."""
    room = pass_bytes(device) if device.is_cuda else allowance(_CPU_BATCH_BYTES)
    return max(1, room // bytes_each)


def reuse_freed_memory() -> None:
    """Make glibc keep scratch arrays of up to 30 MB in its heap, which it does once it has freed one that large.

    Until then it maps each anew, and the page faults can cost as much as the work on it.
    """
    np.empty(30 << 20, np.uint8)


def pooled() -> AbstractContextManager[object]:
    """Take this thread's device arrays from CuPy's pool, which the budget counts.

    Importing cuDF, as dask-cuda's workers do, gives CuPy an allocator that has no pool.
    """
    return CUDA.xp.cuda.using_allocator(CUDA.xp.get_default_memory_pool().malloc)


@contextmanager
def within(limits: Budget) -> Iterator[None]:
    token = _budget.set(limits)
    try:
        yield
    finally:
        _budget.reset(token)
