"""Methods that select a panel of features in the training fold, and classify on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from omicsgpu.device.arrays import Device
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.gp import GaussianProcess, fit_gps
from omicsgpu.metrics import Prediction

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


def fit_panels(
    classifier: Classifier, trainings: Sequence[Training], panels: Sequence[np.ndarray]
) -> list[Panel]:
    problems = [
        (training.values(panel), training.labels) for training, panel in zip(trainings, panels, strict=True)
    ]
    heads = classifier.fit(problems, trainings[0].n_classes, trainings[0].study.engine.device)
    return [Panel(panel, head) for panel, head in zip(panels, heads, strict=True)]


@dataclass(frozen=True)
class PanelMethod:
    selector: Selector
    classifier: Classifier
    top: int

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return self.selector.summaries(trainings)

    def fit(self, trainings: Sequence[Training]) -> list[Panel]:
        return fit_panels(self.classifier, trainings, self.selector.select(trainings, self.top))
