"""The steps with which the commands begin."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.options import ReadOptions
from omicsgpu.device.arrays import choose_device
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, require_choice
from omicsgpu.methods.base import Study
from omicsgpu.methods.dca import DCASettings
from omicsgpu.methods.normalise import FITTED
from omicsgpu.options import NORMALIZATIONS


class EngineOptions(TypedDict, total=False):
    device: str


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
def running(*, device: str = "auto") -> Iterator[Engine]:
    yield Engine(choose_device(device))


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
    study = Study(Source.of(cohort), engine)
    return study.ranked() if normalize == "rank" else study
