"""Running the engine's tasks on Dask workers. This module is imported only when a cluster is asked for."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module, util
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Subset
from omicsgpu.data.store import StoredMatrix, open_store, write_store
from omicsgpu.device.arrays import CPU, CUDA, Device, cuda_problem
from omicsgpu.device.memory import Budget, budget, within
from omicsgpu.device.threads import as_worker
from omicsgpu.engine.source import Source
from omicsgpu.messages import DeviceError, InputError, OmicsgpuError
from omicsgpu.version import __version__

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 5
"""Seconds to wait for a scheduler to answer. A cluster may be without workers for twice as long."""
_TASKS_PER_THREAD = 3


class ClusterError(OmicsgpuError, RuntimeError):
    """The cluster cannot be reached, or cannot do the work."""


def _run(
    job: tuple[Callable[[Sequence[T]], Iterable[R]], Sequence[T], Budget], start: int, stop: int
) -> list[R]:
    task, items, limits = job
    with within(limits):
        return as_worker(lambda run: list(task(run)), items[start:stop])


@dataclass(frozen=True, eq=False)
class Cluster:
    """`device` is the workers'. `folder` holds temporary stores of data that came in another form."""

    client: Any
    device: Device
    n_threads: int
    folder: Path

    def shared(self, source: Source) -> Source:
        matrix = source.values
        while isinstance(matrix, Subset):
            matrix = matrix.matrix
        if isinstance(matrix, StoredMatrix):
            return source
        path, (features, samples) = (
            self.folder / f"{uuid4().hex}.h5",
            (np.full(n, "", object) for n in source.values.shape),
        )
        # Workers tell one store from another by its library sizes, which nothing else reads from this one.
        write_store(
            Cohort(
                source.values, features, samples, source.scale, np.random.default_rng().random(len(samples))
            ),
            path,
        )
        return replace(source, values=open_store(path).values)

    def run_length(self, n_items: int) -> int:
        """How many items make a task, so that every thread gets a few tasks."""
        return -(-n_items // (_TASKS_PER_THREAD * self.n_threads))

    def map(self, task: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], run: int) -> Iterator[R]:
        """The results of `task` on each run of items, in order. Few are held at a time."""
        import cloudpickle

        # As a task of its own, the job reaches each worker once, and is made again if its worker dies.
        job = self.client.submit(cloudpickle.loads, cloudpickle.dumps((task, items, budget())), pure=False)
        pending: deque[Any] = deque()
        # Left to itself, the scheduler keeps every task on the worker that holds the job.
        seats = [worker for worker, n_threads in self.client.nthreads().items() for _ in range(n_threads)]
        for start, seat in zip(range(0, len(items), run), cycle(seats or [None]), strict=False):
            placing = {"workers": [seat], "allow_other_workers": True} if seat else {}
            pending.append(self.client.submit(_run, job, start, start + run, pure=False, **placing))
            if len(pending) > 2 * self.n_threads:
                yield from self._result(pending.popleft())
        while pending:
            yield from self._result(pending.popleft())

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        staffed = time.monotonic()
        try:
            while True:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    staffed = time.monotonic() if self.client.nthreads() else staffed
                    if time.monotonic() - staffed > 2 * PATIENCE:
                        raise ClusterError(
                            "The cluster has lost all its workers. Start some, and run again."
                        ) from None
        except KilledWorker as error:
            raise ClusterError(
                "Workers keep dying on one task, most likely out of memory. Lower --memory."
            ) from error
        except CancelledError as error:
            raise ClusterError("The scheduler has gone, or has cancelled the work. Run again.") from error


def _local_cluster(n_workers: int, device: Device, folder: str) -> Any:
    settings = {
        "n_workers": n_workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "local_directory": folder,
    }
    settings |= {"dashboard_address": None, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    # The scheduler serves HTTP even with no dashboard; keep that on loopback, and off the usual port.
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    if device.is_cuda and util.find_spec("dask_cuda"):
        return import_module("dask_cuda").LocalCUDACluster(**settings)
    return import_module("distributed").LocalCluster(**settings)


def _workers_device(client: Any, device: str) -> Device:
    """Check that there are workers and that they run this release, and choose the device that all of them have."""
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise ClusterError("The scheduler has no workers. Start some with `dask worker ADDRESS`.") from None
    try:
        versions = set(client.run(lambda: import_module("omicsgpu").__version__).values())
    except ImportError:
        versions = {"none"}
    if versions != {__version__}:
        raise ClusterError(
            f"Install omicsgpu {__version__} on every worker. They have: {', '.join(sorted(versions))}."
        )
    problem = "" if device == "cpu" else max(client.run(cuda_problem).values())
    if problem and device == "cuda":
        raise DeviceError(f"Device 'cuda' is not available on every worker: {problem}. Use --device cpu.")
    return CUDA if device != "cpu" and not problem else replace(CPU, fallback=problem)


@contextmanager
def connected(scheduler: Any, n_workers: int | None, device: str, local: Device) -> Iterator[Cluster]:
    """Use a `Client`, connect to an address, or start workers on loopback. Only what is opened here is closed."""
    if not util.find_spec("distributed"):
        raise InputError("--scheduler and --workers need Dask. Install this package's 'dask' extra.")
    import dask
    from distributed import Client

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        folder = stack.enter_context(TemporaryDirectory(prefix="omicsgpu-", ignore_cleanup_errors=True))
        if n_workers is not None:
            scheduler = stack.enter_context(_local_cluster(n_workers, local, folder))
        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                client = stack.enter_context(Client(scheduler, timeout=PATIENCE, set_as_default=False))
            except (OSError, TypeError, ValueError) as error:
                raise ClusterError(
                    f"Cannot reach a Dask scheduler at {scheduler} ({error}). Give the address that "
                    "`dask scheduler` printed, such as tcp://HOST:8786, or use --workers N."
                ) from error
        chosen = _workers_device(client, device)
        yield Cluster(client, chosen, max(1, sum(client.nthreads().values())), Path(folder))
