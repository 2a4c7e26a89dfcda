"""Thresholds for equal priors.

With many features, a classifier fits a small class's few samples so closely that new ones lean toward the large
class, however the fit was weighted. The lean shows only in held-out scores, so it is measured in inner folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Classifier, Method, Prediction
from omicsgpu.methods.evidence import Truth
from omicsgpu.methods.tuning import InnerFolds, fit_offsets, with_inner_folds
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.batch_centring import BatchCentring

_MOST_UNEQUAL = 1.1
_LARGE_CLASS = 50
_LEAST_PROBABILITY = 1e-3
"""A few very sure samples must not decide where the threshold lies."""


def are_unequal(folds: Folds) -> np.ndarray:
    """For each problem, whether its classes differ by more than the dealing of folds makes them."""
    return folds.class_sizes.max(axis=1) > _MOST_UNEQUAL * folds.class_sizes.min(axis=1) + 1


def have_a_small_class(folds: Folds) -> np.ndarray:
    return are_unequal(folds) & (folds.class_sizes.min(axis=1) < _LARGE_CLASS)


def are_centred(folds: Folds) -> np.ndarray:
    return np.full(len(folds), isinstance(folds.transform, BatchCentring))


def shifted(prediction: Prediction, offsets: np.ndarray) -> Prediction:
    """With offsets, for each class or each score, added to the margins or to the log odds."""
    if not prediction.probabilistic:
        return Prediction(prediction.scores + offsets)
    odds = prediction.scores * np.exp(offsets)
    return Prediction(odds / odds.sum(axis=1, keepdims=True), probabilistic=True)


def _offsets(folds: Folds, inner: InnerFolds, prediction: Prediction) -> np.ndarray:
    """Problems × classes, from the inner folds' held-out scores."""
    offsets = np.zeros((len(folds), folds.n_classes))
    tuned, rows = np.unique(inner.parents, return_inverse=True)
    if not len(tuned):
        return offsets
    evidence = prediction.scores[inner.test[~inner.folds.train]]
    if prediction.probabilistic:
        evidence = np.log(np.maximum(evidence, _LEAST_PROBABILITY))
    scores = np.zeros((len(tuned), 1, folds.n_classes, folds.n_samples))
    sets, samples = np.nonzero(inner.test)
    scores[rows[sets], 0, :, samples] = evidence
    members = folds.labels[tuned, None, :] == np.arange(folds.n_classes)[:, None]
    offsets[tuned] = fit_offsets(scores, Truth(members.astype(np.float64)))[:, 0]
    return offsets


@dataclass(frozen=True, eq=False)
class Shifted:
    classifier: Classifier
    offsets: np.ndarray

    def predict(self, samples: Samples) -> Prediction:
        return shifted(self.classifier.predict(samples), self.offsets)


@dataclass(frozen=True)
class Thresholded:
    """A method whose scores are centred between the classes by inner folds, in the problems that `need` it.

    `otherwise` is what is fitted where none does.
    """

    method: Method
    otherwise: Method
    need: Callable[[Folds], np.ndarray]
    seed: int

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return self.method.summaries(folds)

    def _plan(self, folds: Folds) -> tuple[InnerFolds, Folds]:
        """Methods that select alike get the same batch, and so share their panels."""
        needy = np.flatnonzero(self.need(folds))
        return folds.once(
            (InnerFolds, needy.tobytes(), self.seed), partial(with_inner_folds, folds, needy, self.seed)
        )

    def held_out(self, folds: Folds) -> Prediction:
        if not self.need(folds).any():
            return self.otherwise.held_out(folds)
        inner, both = self._plan(folds)
        together = self.method.held_out(both)
        n_outer = np.count_nonzero(~folds.train)
        offsets = _offsets(folds, inner, together.take(slice(n_outer, None)))
        return shifted(together.take(slice(n_outer)), folds.for_held_out(offsets))

    def fit(self, folds: Folds) -> Classifier:
        if not self.need(folds).any():
            return self.otherwise.fit(folds)
        classifier = self.method.fit(folds)
        inner, _ = self._plan(folds)
        if not len(inner.folds):
            return classifier
        return Shifted(classifier, _offsets(folds, inner, self.method.held_out(inner.folds.apart()))[0])
