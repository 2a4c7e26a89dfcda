"""What the commands that learn from labels have in common."""

import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from omicsgpu.data.design import Design, design_of
from omicsgpu.engine.running import Options, Resources, running, sorted_options
from omicsgpu.engine.source import Source
from omicsgpu.io.read import read
from omicsgpu.methods.base import Method
from omicsgpu.methods.spec import Cost, MethodSettings, MethodSpec
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.normalisation import fit_on_all, normalisation_for, prepared_study, transform_named
from omicsgpu.transforms.scaling import FITTED
from omicsgpu.version import __version__

_FITTED_NORMALISATION = Cost(passes=5)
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
        return cls(data, reading, resources, MethodSettings(top, filter, DCASettings(**dca), seed), normalize)

    @property
    def inputs(self) -> list[Any]:
        return [self.data, self.reading.get("samples")]

    def built(self, specs: Mapping[str, MethodSpec]) -> dict[str, Method]:
        return {title: spec.build(self.methods) for title, spec in specs.items()}

    @contextmanager
    def opened(self) -> Iterator[tuple[Design, Resources]]:
        with running(**self.resources) as resources:
            yield design_of(read(self.data, **self.reading)), resources


@dataclass(frozen=True, eq=False)
class Run:
    """A labelled cohort on an engine. `normalize` is the normalisation in force."""

    request: Request
    design: Design
    study: Study
    normalize: str

    @classmethod
    def of(
        cls, request: Request, design: Design, resources: Resources, specs: Iterable[MethodSpec], n_folds: int
    ) -> "Run":
        """Start on the device that suits `n_folds` fits of each of these methods."""
        cohort = design.cohort
        normalize = normalisation_for(cohort.scale, request.normalize)
        costs = [_FITTED_NORMALISATION] if normalize in FITTED else []
        for spec in specs:
            spec.require_input(cohort.scale, normalize)
            costs.append(spec.cost)
        engine = resources.engine(Cost.total(costs).work(cohort.n_samples, cohort.n_features, n_folds))
        engine.require_squares(cohort.n_samples)
        run = cls(request, design, prepared_study(Source.of(cohort), engine, normalize), normalize)
        if design.cohort.scale == "counts":
            run._note_depth()
        return run

    def _note_depth(self) -> None:
        """Give notice if the classes differ in sequencing depth by a fifth or more, and beyond chance."""
        from scipy.special import fdtrc

        labels, classes = self.design.labels, self.design.classes
        logs = np.log(self.design.cohort.library_size)
        sizes = np.bincount(labels)
        means = np.bincount(labels, logs) / sizes
        between = sizes @ (means - logs.mean()) ** 2
        within = np.square(logs - means[labels]).sum()
        degrees = (len(sizes) - 1, max(1, len(logs) - len(sizes)))
        ratio = np.exp(np.ptp(means))
        if ratio >= 1.2 and fdtrc(*degrees, between * degrees[1] / max(within * degrees[0], 1e-300)) < 0.01:
            self.study.notify(
                f"Sequencing depth differs by class: {classes[means.argmax()]!r} is {ratio:.1f} times as deep as "
                f"{classes[means.argmin()]!r}. A classifier on all features can learn that from low counts."
            )

    @property
    def transform(self) -> Transform:
        return transform_named(self.normalize)

    def folds(self, splits: Splits) -> Folds:
        return Folds.of(self.study, self.transform, self.design.labels, self.design.groups, splits.train)

    def whole(self) -> Folds:
        """The cohort as one training set."""
        return Folds.whole(fit_on_all(self.study, self.normalize)[1], self.design.labels, self.design.groups)

    def describe(self, **settings: Any) -> dict[str, Any]:
        """What every result records of its cohort and of how it was computed."""
        design = self.design
        cohort = self.design.cohort
        device = self.study.engine.working_device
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
