"""The steps with which the commands begin."""

import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.design import Design
from omicsgpu.data.options import ReadOptions
from omicsgpu.device.arrays import choose_device
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, require_choice
from omicsgpu.methods.base import Study
from omicsgpu.methods.dca import DCASettings
from omicsgpu.methods.normalise import FITTED
from omicsgpu.options import NORMALIZATIONS
from omicsgpu.version import __version__

_LIBRARIES = (
    "numpy",
    "scipy",
    "sklearn",
    "pywt",
    "h5py",
    "numba",
    "statsmodels",
    "cupy",
    "cuml",
    "distributed",
)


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


def note_depth(study: Study, design: Design) -> None:
    """Give notice if the classes differ in sequencing depth by a fifth or more, and beyond chance."""
    from scipy.special import fdtrc

    if design.cohort.scale != "counts":
        return
    logs, sizes = np.log(design.cohort.library_size), np.bincount(design.labels)
    means = np.bincount(design.labels, logs) / sizes
    between, within = sizes @ (means - logs.mean()) ** 2, np.square(logs - means[design.labels]).sum()
    degrees = len(sizes) - 1, max(1, len(logs) - len(sizes))
    ratio = np.exp(np.ptp(means))
    if ratio >= 1.2 and fdtrc(*degrees, between * degrees[1] / max(within * degrees[0], 1e-300)) < 0.01:
        study.notify(
            f"Sequencing depth differs by class: {design.classes[means.argmax()]!r} is {ratio:.1f} times as deep "
            f"as {design.classes[means.argmin()]!r}. A classifier on all features can learn that from low counts."
        )


def describe(design: Design, study: Study) -> dict[str, Any]:
    """What every result records of its cohort and of how it was computed."""
    cohort, device = design.cohort, study.engine.device
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    return {
        "cohort": {
            "n_samples": cohort.n_samples,
            "n_features": cohort.n_features,
            "n_groups": len(np.unique(design.groups)),
            "scale": cohort.scale,
            "classes": dict(zip(design.classes, np.bincount(design.labels).tolist(), strict=True)),
            "positive": None if design.positive is None else design.classes[design.positive],
            "columns": design.columns,
            "confounded": design.confounded,
        },
        "device": device.name,
        "device_fallback": device.fallback or None,
        "versions": {
            "omicsgpu": __version__,
            "python": platform.python_version(),
            **{name: version for name, version in loaded.items() if version},
        },
        "notices": [*design.notices, *study.notices],
    }
