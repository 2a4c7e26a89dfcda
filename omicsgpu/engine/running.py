"""The options that the commands share, and the engine that they ask for."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from omicsgpu.data.read_options import ReadOptions
from omicsgpu.device.arrays import CPU
from omicsgpu.device.choice import Work, choose_device
from omicsgpu.device.memory import LIBRARY_BYTES, Budget, size_text, within
from omicsgpu.device.threads import one_blas_thread
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, notice, require_choice, require_whole
from omicsgpu.options import DEVICES

_MANY_SAMPLES = 1500
"""From here on, one product or factorisation of samples × samples is long enough to repay BLAS's own threads."""


class EngineOptions(TypedDict, total=False):
    device: str
    memory: str | int | None
    scheduler: Any
    workers: int | None


class DCAOptions(TypedDict, total=False):
    wavelet: str
    mode: str
    level: int | None
    cutoff: int
    variance: float


class Options(ReadOptions, EngineOptions, DCAOptions, total=False):
    """The keywords that the commands share."""


def sorted_options(options: Options) -> tuple[Any, Any, Any]:
    """The keywords of `read`, those of `running`, and those of `DCASettings`."""
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    given: Mapping[str, Any] = options
    reading, engine, dca = (
        {name: value for name, value in given.items() if name in kind.__annotations__}
        for kind in (ReadOptions, EngineOptions, DCAOptions)
    )
    return reading, engine, dca


@dataclass(frozen=True, eq=False)
class Resources:
    """What a command may use. Its engine is chosen once the input has been read, and the job's size is known."""

    device: str
    scheduler: Any
    workers: int | None
    _opened: ExitStack
    _one_blas_thread: ExitStack

    def engine(self, work: Work, n_samples: int) -> Engine:
        if n_samples >= _MANY_SAMPLES:
            self._one_blas_thread.close()
        if self.scheduler is None and self.workers is None:
            return Engine(choose_device(self.device, work))

        from omicsgpu.engine.cluster import connected

        # The machine that talks to a cluster of GPUs need not have one, and leaves it to the workers if it has.
        local = CPU if self.scheduler is not None else choose_device(self.device, work)
        device = self.device if self.scheduler is not None else local.name
        cluster = self._opened.enter_context(connected(self.scheduler, self.workers, device, local))
        return Engine(CPU, replace(cluster, device=local) if local.fallback else cluster)


@contextmanager
def running(
    *,
    device: str = "auto",
    memory: str | int | None = None,
    scheduler: Any = None,
    workers: int | None = None,
) -> Iterator[Resources]:
    """Check the options, and put the memory budget in force."""
    require_choice("device", device, DEVICES)
    if workers is not None:
        require_whole("workers", workers, 1)
    if workers is not None and scheduler is not None:
        raise InputError("--workers starts a cluster, and --scheduler joins one. Give only one of them.")
    limits = Budget.of(memory, 1 + (workers or 0))
    if limits.given and limits.limit < LIBRARY_BYTES * limits.processes:
        libraries = size_text(LIBRARY_BYTES * limits.processes)
        notice(f"--memory bounds the arrays, but Python and its libraries take up to {libraries} themselves.")
    if device == "cuda" and scheduler is None:
        choose_device(device)  # A GPU that is missing is an error before any file is read.
    with within(limits), ExitStack() as blas, ExitStack() as opened:
        # Chunks and batches have threads of their own. See `one_blas_thread` for the steps between them.
        blas.enter_context(one_blas_thread())
        yield Resources(device, scheduler, workers, opened, blas)
