"""Sharing work among the CPU's cores."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from threading import Event
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from omicsgpu.messages import checkpoint, interruption

T = TypeVar("T")
R = TypeVar("R")

_in_worker = ContextVar("in_worker", default=False)
_PATIENCE = 0.5
"""Seconds within which a worker should reach a checkpoint."""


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


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep NumPy's and SciPy's BLAS to one thread, for work on small matrices.

    Their threads spin while they wait for each other. On matrices of some hundred rows that gains little, and
    on a busy machine, where the other thread may not be running, it costs several times the work itself.
    """
    return _blas(len(sys.modules)).limit(limits=1)


def as_worker(function: Callable[[T], R], item: T) -> R:
    """Call a function that has this one thread to itself, so that `ordered_map` starts no more within it."""
    token = _in_worker.set(True)
    try:
        return function(item)
    finally:
        _in_worker.reset(token)


def ordered_map(
    function: Callable[[T], R], items: Sequence[T], *, workers: int | None = None, ahead: int | None = None
) -> Iterator[R]:
    """Yield `function(item)` in the items' order, from at most `workers` threads.

    BLAS gets the cores that the threads leave over, and a call from within a worker, ours or Dask's, runs in
    that worker, so the cores are never oversubscribed.

    While an item is awaited, the threads go on with at most `ahead` later ones, by default two for each
    thread. A caller that keeps every result can give `len(items)`, so that no slow item idles the others.

    After an error or Ctrl-C, or if the caller stops early, the items not yet begun are dropped, and the
    others stop at their next `checkpoint`. One that is deep in a library call is not waited for.
    """
    cores = core_count()
    workers = min(cores if workers is None else workers, cores, len(items))
    if workers <= 1 or _in_worker.get():
        for item in items:
            checkpoint()
            yield function(item)
        return
    ahead = 2 * workers if ahead is None else ahead
    abandoned = Event()
    pending: deque[Future[R]] = deque()

    def work(item: T) -> R:
        interruption.set(abandoned)
        return as_worker(function, item)

    def oldest() -> R:
        checkpoint()
        while not wait([pending[0]], _PATIENCE).done:
            checkpoint()
        return pending.popleft().result()

    pool = ThreadPoolExecutor(workers, "omicsgpu-worker")
    with _blas(len(sys.modules)).limit(limits=cores // workers):
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, work, item))
                if len(pending) > ahead:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            abandoned.set()
            running = [future for future in pending if not future.cancel()]
            pool.shutdown(wait=not wait(running, _PATIENCE).not_done)
