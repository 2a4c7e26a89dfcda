"""Any scikit-learn classifier, fitted on a panel or on a whole training fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError, checkpoint, track
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.select.base import NO_FEATURE, Selector
from omicsgpu.study.folds import Folds

_COPIES = 3
"""A fold's matrix, and what reading it or a library makes of it."""


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every `random_state` that was None, its splitters' too, is the seed."""
    from sklearn.base import clone

    copy = clone(estimator)
    seed = seed % 2**32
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
            estimator.fit(values, labels.astype(int))
        except ValueError as error:
            raise InputError(
                f"{self.name} cannot be fitted on a training fold of {len(values):,} samples and "
                f"{values.shape[1]:,} features: {error}"
            ) from error
        return LibraryHead(estimator, n_classes)

    def bytes_per_problem(self, folds: Folds) -> int:
        return 8 * folds.n_samples**2

    def fit(self, folds: Folds, values: np.ndarray) -> LibraryHead:
        return self.fit_one(values, folds.labels[folds.train], folds.n_classes)

    def held_out(self, folds: Folds, values: Array, used: np.ndarray) -> Prediction:
        predictions = []
        for own, features, labels, train in zip(
            to_host(values), used, folds.labels, folds.train, strict=True
        ):
            checkpoint()
            head = self.fit_one(own[np.ix_(train, features)], labels[train], folds.n_classes)
            predictions.append(head.predict(own[np.ix_(~train, features)]))
        return Prediction.joined(predictions)


@dataclass(frozen=True)
class WideMethod:
    """A classifier on all features, or on the many that a selector keeps, one fold in memory at a time.

    All features come in the order of their IDs, so that the file's order cannot steer a seeded estimator.
    """

    classifier: LibraryClassifier
    selector: Selector | None = None
    top: int = 1

    def _require_room(self, folds: Folds, n_features: int) -> None:
        purpose = f"{self.classifier.name}'s copy of the matrix"
        folds.study.engine.require(_COPIES * 8 * folds.n_samples * n_features, purpose)

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        if self.selector is not None:
            return self.selector.summaries(folds)
        self._require_room(folds, folds.study.source.n_features)
        return []

    def _panels(self, folds: Folds) -> list[np.ndarray]:
        source = folds.study.source
        if self.selector is None:
            return [np.argsort(source.id_order(np.arange(source.n_features)))] * len(folds)
        panels = self.selector.select(folds, self.top)
        self._require_room(folds, panels.shape[1])
        return [panel[panel != NO_FEATURE] for panel in panels]

    def held_out(self, folds: Folds) -> Prediction:
        predictions = []
        panels = track(self._panels(folds), f"Fitting {self.classifier.name}", len(folds))
        for problem, features in enumerate(panels):
            values = folds.samples(problem).values(features)
            train = folds.train[problem]
            held_out = values[~train]
            values = values[train]
            head = self.classifier.fit_one(values, folds.labels[problem, train], folds.n_classes)
            predictions.append(head.predict(held_out))
        return Prediction.joined(predictions)

    def fit(self, folds: Folds) -> Panel:
        [features] = self._panels(folds)
        return Panel(features, self.classifier.fit(folds, folds.samples().values(features)[folds.train[0]]))
