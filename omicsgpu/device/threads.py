"""Sharing work among the CPU's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

_WORKER = "omicsgpu-worker"


def core_count() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(function: Callable[[T], R], items: Sequence[T], *, workers: int | None = None) -> Iterator[R]:
    """Yield `function(item)` in the items' order, from at most `workers` threads.

    Few results are held at a time. BLAS gets the cores that the threads leave over, and a call from
    within a worker, ours or Dask's, runs in that worker, so the cores are never oversubscribed.
    """
    cores = core_count()
    workers = min(cores if workers is None else workers, cores, len(items))
    if workers <= 1 or threading.current_thread().name.startswith((_WORKER, "Dask-")):
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with threadpool_limits(cores // workers, "blas"), ThreadPoolExecutor(workers, _WORKER) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
