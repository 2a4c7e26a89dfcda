"""Running the engine's tasks on Dask workers. This module is imported only when a cluster is asked for."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module, util
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import temporary_folder
from omicsgpu.data.store import StoredMatrix, open_store, write_store
from omicsgpu.device.arrays import CPU, CUDA, Array, Device, cuda_problem
from omicsgpu.device.memory import Budget, budget, pooled, within
from omicsgpu.device.threads import as_worker
from omicsgpu.engine.resident import Selection, kept_parts
from omicsgpu.engine.source import Source
from omicsgpu.messages import DeviceError, InputError, OmicsgpuError, checkpoint, counted, notice
from omicsgpu.version import __version__

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 5
"""Seconds to wait for a scheduler to answer. A cluster may be without workers for twice as long."""
_TASKS_PER_THREAD = 3
_POLL = 0.5
"""Seconds between looks at the cluster while a result is awaited."""
_CLOSING = 0.25
"""Seconds that a local worker has to close before it is killed. It holds nothing worth saving."""


class ClusterError(OmicsgpuError, RuntimeError):
    """The cluster cannot be reached, or cannot do the work."""


@dataclass(frozen=True)
class _Job:
    """What the tasks of one `Cluster.map` share."""

    task: Callable[[Sequence[Any]], Iterable[Any]]
    items: Sequence[Any]
    limits: Budget
    device: Device
    connection_id: str


@lru_cache(maxsize=1)
def _parts_kept_for(connection_id: str) -> dict[Hashable, Array]:
    """What this worker keeps on its GPU. A new connection drops what an earlier one failed to clear."""
    return {}


def _forget(connection_id: str) -> None:
    parts = _parts_kept_for(connection_id)
    if parts:
        parts.clear()
        CUDA.xp.get_default_memory_pool().free_all_blocks()


def _run(job: _Job, start: int, stop: int) -> list[Any]:
    token = kept_parts.set(_parts_kept_for(job.connection_id))
    try:
        with within(job.limits), pooled() if job.device.is_cuda else nullcontext():
            return as_worker(lambda run: list(job.task(run)), job.items[start:stop])
    finally:
        kept_parts.reset(token)


async def _fetched(future: Any) -> Any:
    return await future


@dataclass(frozen=True, eq=False)
class Cluster:
    """`device` is the workers'. `folder` holds temporary stores of data that came in another form."""

    client: Any
    device: Device
    n_threads: int
    folder: Path
    connection_id: str = field(default_factory=lambda: uuid4().hex)

    def shared(self, source: Source) -> Source:
        """The source with its values in a store, which a worker can open."""
        if isinstance(Selection.of(source.values).matrix, StoredMatrix):
            return source
        # Only the values are read back, and no other file can have this name.
        path = self.folder / f"{uuid4().hex}.h5"
        nameless = Cohort(
            values=source.values,
            feature_ids=np.full(source.n_features, "", object),
            sample_ids=np.full(source.n_samples, "", object),
            scale=source.scale,
            library_size=np.zeros(source.n_samples),
        )
        write_store(nameless, path)
        return replace(source, values=open_store(path).values)

    def run_length(self, n_items: int) -> int:
        """How many items make a task, so that every thread gets a few tasks."""
        return math.ceil(n_items / (_TASKS_PER_THREAD * self.n_threads))

    def map(self, task: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], run: int) -> Iterator[R]:
        """The results of `task` on each run of items, in order. Few are held at a time.

        Runs are dealt to the workers in turn, so passes with the same `run` give each worker the same part of
        the matrix, which it may still have on its GPU.
        """
        import cloudpickle

        # As a task of its own, the job reaches each worker once, and is made again if its worker dies.
        pickled = cloudpickle.dumps(_Job(task, items, budget(), self.device, self.connection_id))
        job = self.client.submit(cloudpickle.loads, pickled, pure=False)
        pending: deque[Any] = deque()
        # Left to itself, the scheduler keeps every task on the worker that holds the job.
        workers = sorted(self.client.nthreads().items())
        seats = [worker for worker, n_threads in workers for _ in range(n_threads)]
        try:
            for start, seat in zip(range(0, len(items), run), cycle(seats or [None]), strict=False):
                placing = {"workers": [seat], "allow_other_workers": True} if seat else {}
                pending.append(self.client.submit(_run, job, start, start + run, pure=False, **placing))
                if len(pending) > 2 * self.n_threads:
                    yield from self._result(pending.popleft())
            while pending:
                yield from self._result(pending.popleft())
        finally:
            for future in pending:
                future.release()

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        # A timeout of Dask's own would cover the transfer too, and each new try would start that again.
        fetching = asyncio.run_coroutine_threadsafe(_fetched(future), self.client.loop.asyncio_loop)
        staffed = time.monotonic()
        try:
            while not wait([fetching], _POLL).done:
                checkpoint()
                if self._has_workers():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > 2 * PATIENCE:
                    raise ClusterError("The cluster has lost all its workers. Start some, and run again.")
            return fetching.result()
        except KilledWorker as error:
            raise ClusterError(
                "Workers keep dying on one task, most likely out of memory. Lower --memory."
            ) from error
        except CancelledError as error:
            raise ClusterError("The scheduler has gone, or has cancelled the work. Run again.") from error
        finally:
            fetching.cancel()

    def _has_workers(self) -> bool:
        try:
            return bool(self.client.nthreads())
        except OSError as error:
            raise ClusterError("The scheduler has gone. Run again.") from error

    def release_gpus(self) -> None:
        """Have the workers give back the memory in which they kept the matrix."""
        if self.device.is_cuda:
            with suppress(OSError):
                self.client.run(_forget, self.connection_id, on_error="ignore")


def _cluster_class(n_workers: int, device: Device) -> Any:
    if not device.is_cuda:
        return import_module("distributed").LocalCluster
    n_gpus = CUDA.xp.cuda.runtime.getDeviceCount()
    if n_workers > n_gpus:
        raise InputError(
            f"--workers {n_workers} needs a GPU for each worker, and this machine has {counted(n_gpus, 'GPU')}. "
            f"Give --workers {n_gpus}, or --device cpu."
        )
    if util.find_spec("dask_cuda"):
        return import_module("dask_cuda").LocalCUDACluster
    if n_workers > 1:
        notice("The workers all use the first GPU. Install dask-cuda to give each its own.")
    return import_module("distributed").LocalCluster


@contextmanager
def _local_cluster(n_workers: int, device: Device, folder: Path) -> Iterator[Any]:
    with _cluster_class(n_workers, device)(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        local_directory=str(folder),
        dashboard_address=None,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        # The scheduler serves HTTP even with no dashboard; keep that on loopback, and off the usual port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        try:
            yield cluster
        except BaseException:
            # Dask would wait seconds for the tasks that are running.
            cluster.sync(_stop, list(cluster.workers.values()))
            raise


async def _stop(nannies: list[Any]) -> None:
    await asyncio.gather(*(nanny.close(timeout=_CLOSING) for nanny in nannies), return_exceptions=True)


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
        folder = stack.enter_context(temporary_folder())
        settings = {
            "distributed.admin.large-graph-warning-threshold": "1TB",
            "temporary-directory": str(folder),
        }
        stack.enter_context(dask.config.set(settings))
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
        cluster = Cluster(client, chosen, max(1, sum(client.nthreads().values())), folder)
        yield cluster
        cluster.release_gpus()
