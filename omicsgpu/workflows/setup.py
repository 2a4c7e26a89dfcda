"""The steps with which the commands begin."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.options import ReadOptions
from omicsgpu.device.arrays import choose_device
from omicsgpu.device.memory import LIBRARY_BYTES, Budget, size_text, within
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, notice, require_choice, require_whole
from omicsgpu.methods.base import Study
from omicsgpu.options import NORMALIZATIONS
from omicsgpu.transforms.dca import DCASettings
from omicsgpu.transforms.scaling import FITTED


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


def sorted_options(options: Options) -> tuple[Any, Any, DCASettings]:
    """The keywords of `read`, those of `running`, and DCA's settings."""
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    given: Mapping[str, Any] = options
    reading, engine, dca = (
        {name: value for name, value in given.items() if name in kind.__annotations__}
        for kind in (ReadOptions, EngineOptions, DCAOptions)
    )
    return reading, engine, DCASettings(**dca)


@contextmanager
def running(
    *,
    device: str = "auto",
    memory: str | int | None = None,
    scheduler: Any = None,
    workers: int | None = None,
) -> Iterator[Engine]:
    """An engine, with the memory budget in force, and with a cluster if one is asked for."""
    if workers is not None:
        require_whole("workers", workers, 1)
    if workers is not None and scheduler is not None:
        raise InputError("--workers starts a cluster, and --scheduler joins one. Give only one of them.")
    limits = Budget.of(memory, 1 + (workers or 0))
    if limits.given and limits.limit < LIBRARY_BYTES * limits.processes:
        libraries = size_text(LIBRARY_BYTES * limits.processes)
        notice(f"--memory bounds the arrays, but Python and its libraries take up to {libraries} themselves.")
    # The machine that talks to a cluster of GPUs need not have one.
    local = choose_device("auto" if scheduler is not None and device == "cuda" else device)
    with within(limits):
        if scheduler is None and workers is None:
            yield Engine(local)
        else:
            from omicsgpu.engine.cluster import connected

            with connected(scheduler, workers, device, local) as cluster:
                yield Engine(local, cluster)


def normalisation_for(scale: str, normalize: str | None) -> str:
    """The normalisation in force: `none` where values other than counts are used as they come."""
    if normalize is not None:
        require_choice("normalize", normalize, NORMALIZATIONS)
    if normalize in FITTED and scale != "counts":
        raise InputError(
            f"--normalize {normalize} needs counts, and these values are on the {scale} scale. "
            "Leave it out, or use --normalize rank."
        )
    return "none" if scale != "counts" and normalize != "rank" else normalize or "cpm"


def study_of(cohort: Cohort, engine: Engine, normalize: str) -> Study:
    engine.require_squares(cohort.n_samples)
    study = Study(engine.shared(Source.of(cohort)), engine)
    return study.ranked() if normalize == "rank" else study
