"""What the commands that learn from labels have in common."""

import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from omicsgpu.data.design import Design, design_of
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation.runner import training_folds
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.io.read import read
from omicsgpu.methods.base import Study, Training
from omicsgpu.methods.catalogue import MethodSettings
from omicsgpu.study.splits import Split
from omicsgpu.version import __version__
from omicsgpu.workflows.setup import Options, normalisation_for, running, sorted_options, study_of

_LIBRARIES = (
    "numpy",
    "scipy",
    "sklearn",
    "pywt",
    "h5py",
    "numba",
    "statsmodels",
    "imblearn",
    "fast_select",
    "cupy",
    "cuml",
    "distributed",
)


@dataclass(frozen=True, eq=False)
class Request:
    """A command's arguments, checked before any file is read."""

    data: Any
    reading: dict[str, Any]
    resources: dict[str, Any]
    methods: MethodSettings
    normalize: str | None

    @classmethod
    def of(
        cls, data: Any, options: Options, *, top: int, normalize: str | None, filter: str, seed: int
    ) -> "Request":
        reading, resources, dca = sorted_options(options)
        return cls(data, reading, resources, MethodSettings(top, filter, dca, seed), normalize)

    @property
    def inputs(self) -> list[Any]:
        return [self.data, self.reading.get("samples")]

    @contextmanager
    def opened(self) -> Iterator[tuple[Design, Engine]]:
        with running(**self.resources) as engine:
            yield design_of(read(self.data, **self.reading)), engine

    @contextmanager
    def started(self) -> Iterator["Run"]:
        with self.opened() as (design, engine):
            yield Run.of(self, design, engine)


@dataclass(frozen=True, eq=False)
class Run:
    """A labelled cohort on an engine. `normalize` is the normalisation in force."""

    request: Request
    design: Design
    study: Study
    normalize: str

    @classmethod
    def of(cls, request: Request, design: Design, engine: Engine) -> "Run":
        normalize = normalisation_for(design.cohort.scale, request.normalize)
        run = cls(request, design, study_of(design.cohort, engine, normalize), normalize)
        if design.cohort.scale == "counts":
            run._note_depth()
        return run

    def _note_depth(self) -> None:
        """Give notice if the classes differ in sequencing depth by a fifth or more, and beyond chance."""
        from scipy.special import fdtrc

        labels, classes = self.design.labels, self.design.classes
        logs, sizes = np.log(self.design.cohort.library_size), np.bincount(labels)
        means = np.bincount(labels, logs) / sizes
        between, within = sizes @ (means - logs.mean()) ** 2, np.square(logs - means[labels]).sum()
        degrees, ratio = (len(sizes) - 1, max(1, len(logs) - len(sizes))), np.exp(np.ptp(means))
        if ratio >= 1.2 and fdtrc(*degrees, between * degrees[1] / max(within * degrees[0], 1e-300)) < 0.01:
            self.study.notify(
                f"Sequencing depth differs by class: {classes[means.argmax()]!r} is {ratio:.1f} times as deep as "
                f"{classes[means.argmin()]!r}. A classifier on all features can learn that from low counts."
            )

    def splits(self, folds: int | str, repeats: int) -> list[Split]:
        return Scheme(folds, repeats, self.request.methods.seed).splits(self.design)

    def trainings(self, splits: Sequence[Split]) -> list[Training]:
        labels = [self.design.labels] * len(splits)
        return training_folds(self.study, labels, self.design.groups, splits, self.normalize)

    def describe(self, **settings: Any) -> dict[str, Any]:
        """What every result records of its cohort and of how it was computed."""
        design, cohort, device = self.design, self.design.cohort, self.study.engine.working_device
        loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
        return {
            "settings": {**settings, "normalize": self.normalize, **asdict(self.request.methods)},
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
            "notices": [*design.notices, *self.study.notices],
        }
