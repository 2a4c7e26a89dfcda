"""Sharing work among the CPU's cores."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_in_worker = ContextVar("in_worker", default=False)


def core_count() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_cores() -> int:
    """The threads that `ordered_map` can use from here."""
    return 1 if _in_worker.get() else core_count()


@lru_cache(maxsize=1)
def _blas(n_modules: int) -> ThreadpoolController:
    """The BLAS libraries that are loaded. Finding them takes milliseconds, and only an import adds one."""
    return ThreadpoolController().select(user_api="blas")


def lapack_has_the_cores() -> AbstractContextManager[object]:
    """Keep NumPy's BLAS to one thread while it takes turns with SciPy's LAPACK.

    Their wheels each bring a pool of threads that spin while they wait, which makes the other three times slower.
    """
    import scipy.linalg  # noqa: F401

    libraries = _blas(len(sys.modules))
    own = [library.filepath for library in libraries.lib_controllers if "numpy" in library.filepath]
    return libraries.select(filepath=own).limit(limits=1)


def as_worker(function: Callable[[T], R], item: T) -> R:
    """Call a function that has this one thread to itself, so that `ordered_map` starts no more within it."""
    token = _in_worker.set(True)
    try:
        return function(item)
    finally:
        _in_worker.reset(token)


def ordered_map(function: Callable[[T], R], items: Sequence[T], *, workers: int | None = None) -> Iterator[R]:
    """Yield `function(item)` in the items' order, from at most `workers` threads.

    Few results are held at a time. BLAS gets the cores that the threads leave over, and a call from
    within a worker, ours or Dask's, runs in that worker, so the cores are never oversubscribed.
    """
    cores = core_count()
    workers = min(cores if workers is None else workers, cores, len(items))
    if workers <= 1 or _in_worker.get():
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with (
        _blas(len(sys.modules)).limit(limits=cores // workers),
        ThreadPoolExecutor(workers, "omicsgpu-worker") as pool,
    ):
        for item in items:
            pending.append(pool.submit(copy_context().run, as_worker, function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
