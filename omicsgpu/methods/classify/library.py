"""Any scikit-learn classifier, fitted on a panel or on a whole training fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Device
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.messages import InputError, track
from omicsgpu.methods.base import Fit, Samples, Training
from omicsgpu.methods.classify.panel import Panel, Problem, Selector

_COPIES = 3
"""A fold's matrix, and what reading it or a library makes of it."""


def require_room(samples: Samples, n_features: int, name: str) -> None:
    """Refuse to hold these samples in memory if the budget does not allow it."""
    samples.study.engine.require(_COPIES * 8 * len(samples) * n_features, f"{name}'s copy of the matrix")


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every `random_state` that was None, its splitters' too, is the seed."""
    from sklearn.base import clone

    copy, seed = clone(estimator), seed % 2**32
    for name, value in copy.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            copy.set_params(**{name: seed})
        elif name.endswith("decision_function_shape"):
            # This changes no fit, and gives one score per class.
            copy.set_params(**{name: "ovr"})
        elif hasattr(value, "get_n_splits") and getattr(value, "random_state", seed) is None:
            value.random_state = seed
    return copy


@dataclass(frozen=True, eq=False)
class LibraryHead:
    estimator: Any
    n_classes: int

    def predict(self, values: np.ndarray) -> Prediction:
        """Its probabilities; failing those its decision function; failing that, 1 for the predicted class."""
        if hasattr(self.estimator, "predict_proba"):
            return Prediction(np.asarray(self.estimator.predict_proba(values), float), probabilistic=True)
        if not hasattr(self.estimator, "decision_function"):
            return Prediction(np.eye(self.n_classes)[self.estimator.predict(values)])
        margins = np.asarray(self.estimator.decision_function(values), float).reshape(len(values), -1)
        return Prediction(margins * [-1, 1] if margins.shape[1] == 1 else margins)


@dataclass(frozen=True)
class LibraryClassifier:
    """`build` gives the estimator for a fold's labels. Only clones of it are fitted, on the host."""

    name: str
    build: Callable[[np.ndarray], Any]
    seed: int = 0

    def fit_one(self, values: np.ndarray, labels: np.ndarray, n_classes: int) -> LibraryHead:
        estimator = seeded_clone(self.build(labels), self.seed)
        try:
            estimator.fit(values, labels)
        except ValueError as error:
            raise InputError(
                f"{self.name} cannot be fitted on a training fold of {len(values):,} samples and "
                f"{values.shape[1]:,} features: {error}"
            ) from error
        return LibraryHead(estimator, n_classes)

    def fit(self, problems: Sequence[Problem], n_classes: int, device: Device) -> list[LibraryHead]:
        return [self.fit_one(values, labels, n_classes) for values, labels in problems]


@dataclass(frozen=True, eq=False)
class _Scored:
    """A fit whose study keeps its scores. The estimator, which can be as large as the fold, is let go."""

    method: "WideMethod"
    probabilistic: bool

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(samples.study.scores[self][samples.positions], self.probabilistic)

    def portable(self, training: Training) -> Fit:
        return self.method.fit([training])[0]


@dataclass(frozen=True)
class WideMethod:
    """A classifier on all features, or on the many that a selector keeps, one fold in memory at a time.

    All features come in the order of their IDs, so that the file's order cannot steer a seeded estimator.
    """

    classifier: LibraryClassifier
    selector: Selector | None = None
    top: int = 1

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        if self.selector is not None:
            return self.selector.summaries(trainings)
        study = trainings[0].study
        require_room(study.everyone(), study.source.n_features, self.classifier.name)
        return []

    def fit(self, trainings: Sequence[Training]) -> list[Fit]:
        source = trainings[0].study.source
        if self.selector is None:
            panels = [np.argsort(source.id_order(np.arange(source.n_features)))] * len(trainings)
        else:
            panels = self.selector.select(trainings, self.top)
        if len(trainings) == 1:
            return [self._panel(trainings[0], panels[0])]
        tracked = track(trainings, f"Fitting {self.classifier.name}", len(trainings))
        return [self._scored(training, panel) for training, panel in zip(tracked, panels, strict=True)]

    def _panel(self, training: Training, features: np.ndarray) -> Panel:
        require_room(training.study.everyone(), len(features), self.classifier.name)
        head = self.classifier.fit_one(training.values(features), training.labels, training.n_classes)
        return Panel(features, head)

    def _scored(self, training: Training, features: np.ndarray) -> _Scored:
        everyone = training.others(np.arange(training.study.source.n_samples))
        prediction = self._panel(training, features).predict(everyone)
        fit = _Scored(self, prediction.probabilistic)
        training.study.scores[fit] = prediction.scores
        return fit
