"""Any scikit-learn classifier, fitted on a panel or on a whole training fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError, checkpoint, track
from omicsgpu.methods.base import Prediction
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples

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


def _groups_keywords(estimator: Any) -> list[str]:
    """The keywords of `fit` by which an estimator, its steps or the estimator that it searches over take groups."""
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        return [f"{name}__{keyword}" for name, step in steps for keyword in _groups_keywords(step)]
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        # A search keeps `groups` for its own splitter, and hands the other keywords on.
        own = ["groups"] if "Group" in type(estimator.cv).__name__ else []
        return own + [keyword for keyword in _groups_keywords(estimator.estimator) if keyword != "groups"]
    return ["groups"] if has_fit_parameter(estimator, "groups") else []


def takes_counts(estimator: Any) -> bool:
    """Whether the first step that sees the data is one of this package's that takes counts."""
    if hasattr(estimator, "steps"):
        return takes_counts(next(step for _, step in estimator.steps if hasattr(step, "fit")))
    inner = getattr(estimator, "estimator", None)
    return getattr(estimator, "_takes_counts", False) or (inner is not None and takes_counts(inner))


@dataclass(frozen=True, eq=False)
class LibraryHead:
    estimator: Any
    n_classes: int

    def predict(self, values: np.ndarray) -> Prediction:
        return replace(self._scores(values), calls=np.asarray(self.estimator.predict(values), int))

    def _scores(self, values: np.ndarray) -> Prediction:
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

    def fit_one(self, values: np.ndarray, folds: Folds, problem: int) -> LibraryHead:
        """From the problem's training samples × features."""
        train = folds.train[problem]
        labels = folds.labels[problem, train]
        estimator = seeded_clone(self.build(labels), self.seed)
        try:
            estimator.fit(
                values, labels.astype(int), **dict.fromkeys(_groups_keywords(estimator), folds.groups[train])
            )
        except ValueError as error:
            raise InputError(
                f"{self.name} cannot be fitted on a training fold of {len(values):,} samples and "
                f"{values.shape[1]:,} features: {error}"
            ) from error
        return LibraryHead(estimator, folds.n_classes)

    def bytes_per_problem(self, folds: Folds) -> int:
        return 8 * folds.n_samples**2

    def fit(self, folds: Folds, values: np.ndarray) -> LibraryHead:
        return self.fit_one(values, folds, 0)

    def held_out(self, folds: Folds, values: Array, used: np.ndarray) -> Prediction:
        predictions = []
        for problem, (own, features, train) in enumerate(
            zip(to_host(values), used, folds.train, strict=True)
        ):
            checkpoint()
            head = self.fit_one(own[np.ix_(train, features)], folds, problem)
            predictions.append(head.predict(own[np.ix_(~train, features)]))
        return Prediction.joined(predictions)


def _id_order(folds: Folds) -> np.ndarray:
    """The features in the order of their IDs, so that the file's order cannot steer a seeded estimator."""
    source = folds.study.source
    return np.argsort(source.id_order(np.arange(source.n_features)))


def _input_values(samples: Samples, features: np.ndarray, counts: bool) -> np.ndarray:
    if not counts:
        return samples.values(features)
    return to_host(samples.study.source.values[:])[features].T.astype(np.float64)


@dataclass(frozen=True, eq=False)
class WideClassifier:
    """`order` lists the training cohort's features in the order of their IDs."""

    head: LibraryHead
    order: np.ndarray
    counts: bool

    def predict(self, samples: Samples) -> Prediction:
        return self.head.predict(_input_values(samples, self.order, self.counts))


@dataclass(frozen=True)
class WideMethod:
    """A classifier on all features, one fold in memory at a time. With `counts` it gets those, and not log values."""

    classifier: LibraryClassifier
    counts: bool = False

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        n_bytes = _COPIES * 8 * folds.n_samples * folds.study.source.n_features
        folds.study.engine.require(n_bytes, f"{self.classifier.name}'s copy of the matrix")
        return []

    def held_out(self, folds: Folds) -> Prediction:
        order = _id_order(folds)
        predictions = []
        for problem in track(range(len(folds)), f"Fitting {self.classifier.name}", len(folds)):
            values = _input_values(folds.samples(problem), order, self.counts)
            train = folds.train[problem]
            held_out = values[~train]
            values = values[train]
            predictions.append(self.classifier.fit_one(values, folds, problem).predict(held_out))
        return Prediction.joined(predictions)

    def fit(self, folds: Folds) -> WideClassifier:
        order = _id_order(folds)
        values = _input_values(folds.samples(), order, self.counts)
        return WideClassifier(self.classifier.fit(folds, values[folds.train[0]]), order, self.counts)
