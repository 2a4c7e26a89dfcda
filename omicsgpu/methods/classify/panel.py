"""Methods that select a panel of features in the training fold, and classify on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np

from omicsgpu.device.arrays import Device
from omicsgpu.device.threads import core_count
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.classify.gp import BATCH_ENTRIES, GaussianProcess, fit_gps

Problem = tuple[np.ndarray, np.ndarray]
"""Samples × features, and labels."""


class Selector(Protocol):
    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]: ...

    def select(self, trainings: Sequence[Training], top: int) -> list[np.ndarray]:
        """Each fold's best features, best first."""


class Head(Protocol):
    """A classifier fitted on a panel."""

    def predict(self, values: np.ndarray) -> Prediction: ...


class Classifier(Protocol):
    def fit(self, problems: Sequence[Problem], n_classes: int, device: Device) -> Sequence[Head]: ...


@dataclass(frozen=True, eq=False)
class GPHead:
    process: GaussianProcess

    def predict(self, values: np.ndarray) -> Prediction:
        return Prediction(self.process.probabilities(values), probabilistic=True)


@dataclass(frozen=True)
class GP:
    length_scale: float | None = None
    signal_sd: float | None = None

    def fit(self, problems: Sequence[Problem], n_classes: int, device: Device) -> list[GPHead]:
        fitted = fit_gps(
            problems, n_classes, device, length_scale=self.length_scale, signal_sd=self.signal_sd
        )
        return [GPHead(process) for process in fitted]


@dataclass(frozen=True, eq=False)
class Panel:
    features: np.ndarray
    head: Head

    def predict(self, samples: Samples) -> Prediction:
        return self.head.predict(samples.values(self.features))

    def portable(self, training: Training) -> "Panel":
        return self


def _fit_batch(
    classifier: Classifier, n_classes: int, device: Device, problems: Sequence[Problem]
) -> Sequence[Head]:
    return classifier.fit(problems, n_classes, device)


def fit_panels(
    classifier: Classifier, trainings: Sequence[Training], panels: Sequence[np.ndarray]
) -> list[Panel]:
    """Fit a classifier on each fold's panel. Small folds go in batches."""
    problems = [
        (training.values(panel), training.labels) for training, panel in zip(trainings, panels, strict=True)
    ]
    engine, n_samples = trainings[0].study.engine, max(map(len, trainings))
    device = engine.working_device
    size = max(1, BATCH_ENTRIES[device.name] // n_samples**2)
    size = size if device.is_cuda else min(size, -(-len(problems) // core_count()))
    batches = engine.each(
        partial(_fit_batch, classifier, trainings[0].n_classes, device),
        [problems[start : start + size] for start in range(0, len(problems), size)],
        "Fitting on panels",
        n_samples=int(n_samples * (2 * size) ** 0.5),
    )
    return [Panel(panel, head) for panel, head in zip(panels, chain(*batches), strict=True)]


@dataclass(frozen=True)
class PanelMethod:
    selector: Selector
    classifier: Classifier
    top: int

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return self.selector.summaries(trainings)

    def fit(self, trainings: Sequence[Training]) -> list[Panel]:
        return fit_panels(self.classifier, trainings, self.selector.select(trainings, self.top))
