"""What the commands that learn from labels have in common."""

import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from omicsgpu.data.batches import batch_codes, differ_beyond_chance
from omicsgpu.data.design import Design, design_of
from omicsgpu.data.layer_options import files_named
from omicsgpu.engine.running import Options, Resources, running, sorted_options
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation.experiment import Experiment, LayerStudy
from omicsgpu.io.read import read
from omicsgpu.messages import InputError, listing
from omicsgpu.methods.base import Method
from omicsgpu.methods.clinical import Clinical
from omicsgpu.methods.lineup import Lineup, lineup
from omicsgpu.methods.operating_point import Aim
from omicsgpu.methods.spec import Cost, MethodSettings, MethodSpec
from omicsgpu.options import MAIN_LAYER
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.normalisation import normalisation_for, prepared_study
from omicsgpu.transforms.preprocessing import Preprocessing, TrainingSets
from omicsgpu.transforms.scaling import FITTED
from omicsgpu.transforms.usage import usage_study
from omicsgpu.version import __version__
from omicsgpu.workflows.unused_options import unused_options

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


def depth_gap(design: Design) -> str | None:
    """In words, if the classes' counts differ in sequencing depth by a fifth or more, and beyond chance."""
    if design.cohort.scale != "counts":
        return None
    labels = design.labels
    classes = design.classes
    logs = np.log(design.cohort.library_size)
    means = np.bincount(labels, logs) / np.bincount(labels)
    ratio = np.exp(np.ptp(means))
    if ratio < 1.2 or not differ_beyond_chance(logs, labels):
        return None
    return f"{classes[means.argmax()]!r} is {ratio:.1f} times as deep as {classes[means.argmin()]!r}"


@dataclass(frozen=True, eq=False)
class Request:
    """A command's arguments, checked before any file is read."""

    data: Any
    reading: dict[str, Any]
    resources: dict[str, Any]
    settings: MethodSettings
    normalize: str | None

    @classmethod
    def of(cls, data: Any, options: Options, *, normalize: str | None, **settings: Any) -> "Request":
        """`settings` are those of `MethodSettings` but `dca`, which comes from the options."""
        reading, resources, dca = sorted_options(options)
        reading.pop("keep_missing", None)  # Only `predict` can fill in a missing value.
        return cls(data, reading, resources, MethodSettings(dca=DCASettings(**dca), **settings), normalize)

    @property
    def files(self) -> list[Any]:
        """All that is read, and must not be written over."""
        return [self.data, *files_named(self.reading)]

    def built(self, specs: Mapping[str, MethodSpec]) -> dict[str, Method]:
        return {title: spec.build(self.settings) for title, spec in specs.items()}

    def aim(self, design: Design) -> Aim | None:
        """The operating point that was asked for."""
        settings = self.settings
        share = settings.specificity or settings.sensitivity
        if share is None:
            return None
        if design.outcome.kind != "classes":
            raise InputError("--specificity and --sensitivity need two classes. Leave the option out.")
        if design.positive is None:
            raise InputError(
                f"--specificity and --sensitivity need two classes, and there are {len(design.classes)}. "
                "Keep two with --where, or leave the option out."
            )
        return Aim(design.positive if settings.sensitivity else 1 - design.positive, share, settings.seed)

    def lineup(self, specs: Mapping[str, MethodSpec], design: Design) -> Lineup:
        return lineup(specs, design, at_operating_point=self.aim(design) is not None)

    @contextmanager
    def opened(self) -> Iterator[tuple[Design, Resources]]:
        with running(**self.resources) as resources:
            yield design_of(read(self.data, **self.reading)), resources


@dataclass(frozen=True, eq=False)
class Run:
    """A labelled cohort on an engine. `layers` are the runs of its further matrices."""

    request: Request
    design: Design
    study: Study
    preprocessing: Preprocessing
    on_raw_counts: list[str] = field(default_factory=list)
    layers: dict[str, "Run"] = field(default_factory=dict)

    @classmethod
    def of(
        cls, request: Request, design: Design, resources: Resources, specs: Iterable[MethodSpec], n_folds: int
    ) -> "Run":
        """Start on the device that suits `n_folds` fits of each method.

        Under `usage` the run's own design has only the exons that have one.
        """
        cohort = design.cohort
        normalize = normalisation_for(cohort.scale, request.normalize)
        is_fitted = normalize in FITTED or design.centred_batches is not None
        costs = [_FITTED_NORMALISATION] if is_fitted else []
        for spec in specs:
            spec.require_input(cohort.scale, normalize)
            costs.append(spec.cost)
        n_features = sum(matrix.n_features for matrix in (cohort, *cohort.layers.values()))
        engine = resources.engine(
            Cost.total(costs).work(cohort.n_samples, n_features, n_folds), cohort.n_samples
        )
        engine.require_squares(cohort.n_samples)
        run = cls._on(engine, request, design, normalize)
        if cohort.scale == "counts":
            run._note_depth()
        # Ranks and usage are asked for the main matrix, and may not suit another.
        for_counts = normalize if normalize in FITTED else "cpm"
        for name, layer in cohort.layers.items():
            own = replace(
                design, cohort=replace(layer, sheet=cohort.sheet, roles=cohort.roles), covariates=None
            )
            run.layers[name] = cls._on(engine, request, own, normalisation_for(layer.scale, None, for_counts))
        return run

    @classmethod
    def _on(cls, engine: Engine, request: Request, design: Design, normalize: str) -> "Run":
        cohort = design.cohort
        if normalize == "usage":
            cohort, study = usage_study(cohort, engine, int(np.bincount(design.labels).min()))
            design = replace(design, cohort=cohort)
        else:
            study = prepared_study(Source.of(cohort), engine, normalize)
        thins = cohort.scale == "counts" and normalize != "rank" and request.settings.filter != "none"
        batches = None if design.centred_batches is None else batch_codes(design.centred_batches)
        return cls(request, design, study, Preprocessing(normalize, thins, batches))

    @property
    def matrices(self) -> dict[str, "Run"]:
        """This run and its layers', by the layers' names."""
        return {MAIN_LAYER: self, **self.layers}

    def experiment(self, lineup: Lineup) -> Experiment:
        design = self.design
        settings = self.request.settings
        return Experiment(
            {name: LayerStudy(run.study, run.preprocessing) for name, run in self.matrices.items()},
            None if design.covariates is None else Clinical(design.covariates, settings.seed),
            design.outcome,
            design.groups,
            lineup.entries,
            self.request.built(lineup.bases),
            self.request.aim(design),
        )

    def _note_depth(self) -> None:
        if (gap := depth_gap(self.design)) is None:
            return
        effect = "The handling of low counts allows for that."
        if self.study.holds_usage:
            effect = "Usage does not depend on depth, but is noisier in the shallower class."
        elif not self.preprocessing.thins:
            effect = "Under --filter none or --normalize rank, a classifier can learn that from low counts."
        elif self.preprocessing.normalize != "cpm":
            effect = "A classifier can learn a little of that from fitted size factors. The default, cpm, is safest."
        by = "class" if self.design.outcome.kind == "classes" else "outcome"
        self.study.notify(f"Sequencing depth differs by {by}: {gap}. {effect}")

    def note_unused_options(self, specs: Mapping[str, MethodSpec]) -> None:
        self.on_raw_counts.extend(title for title, spec in specs.items() if spec.needs_counts)
        for message in unused_options(specs, self.request.settings, self.request.normalize, self.design):
            self.study.notify(message)
        if self.on_raw_counts and depth_gap(self.design) is not None:
            self.study.notify(
                f"On raw counts, {listing(self.on_raw_counts)} may learn the difference in depth."
            )

    def folds(self, splits: Splits) -> TrainingSets:
        return self.preprocessing.fit(self.study, self.design.outcome, self.design.groups, splits.train)

    def whole(self) -> Folds:
        """The cohort as one training set."""
        return self.preprocessing.fit_whole(self.study, self.design.outcome, self.design.groups)[1]

    def describe(self, **settings: Any) -> dict[str, Any]:
        """What every result records of its cohort and of how it was computed."""
        design = self.design
        cohort = self.design.cohort
        device = self.study.engine.working_device
        loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
        return {
            "settings": {
                **settings,
                "normalize": self.preprocessing.normalize,
                **asdict(self.request.settings),
                "on_raw_counts": self.on_raw_counts,
            },
            "cohort": {
                "n_samples": cohort.n_samples,
                "n_features": cohort.n_features,
                "n_groups": len(np.unique(design.groups)),
                "scale": cohort.scale,
                "whole_counts": cohort.has_whole_counts,
                **design.outcome.record(),
                "covariates": [] if design.covariates is None else design.covariates.coding.column_names,
                "layers": {
                    name: {
                        "n_features": layer.n_features,
                        "scale": layer.scale,
                        "whole_counts": layer.has_whole_counts,
                    }
                    for name, layer in cohort.layers.items()
                },
                "columns": design.columns,
                "confounded": design.confounded,
                "batches_centred": design.centred_batches is not None,
            },
            "device": device.name,
            "device_fallback": device.fallback or None,
            "versions": {
                "omicsgpu": __version__,
                "python": platform.python_version(),
                **{name: version for name, version in loaded.items() if version},
            },
            "notices": [
                *design.notices,
                *(message for run in self.matrices.values() for message in run.study.notices),
            ],
        }
