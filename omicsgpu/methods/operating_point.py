"""A threshold that is set in training to reach a specificity or a sensitivity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Classifier, Method, Prediction
from omicsgpu.methods.tuning import InnerFolds, with_inner_folds
from omicsgpu.study.folds import Folds


@dataclass(frozen=True, eq=False)
class Cut:
    """A sample is called `kept` if its `Prediction.ranking` for that class reaches `threshold`, and else the other."""

    kept: int
    threshold: float

    def apply(self, prediction: Prediction) -> Prediction:
        return _called(prediction, self.kept, self.threshold)


def _called(prediction: Prediction, kept: int, thresholds: float | np.ndarray) -> Prediction:
    return replace(prediction, calls=np.where(prediction.ranking[:, kept] >= thresholds, kept, 1 - kept))


@dataclass(frozen=True)
class Aim:
    """That the calls get this `share` of class `kept` right. `seed` draws the inner folds."""

    kept: int
    share: float
    seed: int

    def threshold(self, rankings: np.ndarray) -> float:
        """From that class's own held-out samples."""
        # A new score falls below the k-th of n with probability k / (n + 1), which is Weibull's quantile.
        return float(
            np.quantile(np.nan_to_num(rankings, posinf=1e3, neginf=-1e3), 1 - self.share, method="weibull")
        )


@dataclass(frozen=True)
class AtOperatingPoint:
    """A method of two classes whose calls reach an aim. Its scores stay as they are."""

    method: Method
    aim: Aim

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return self.method.summaries(folds)

    def _plan(self, folds: Folds) -> tuple[InnerFolds, Folds]:
        inner, both = with_inner_folds(folds, np.arange(len(folds)), self.aim.seed)
        if len(np.unique(inner.parents)) < len(folds):
            raise InputError(
                "--specificity and --sensitivity need two or more patients of each class in every training set. "
                "Add samples, or use more --folds."
            )
        return inner, both

    def _thresholds(self, folds: Folds, inner: InnerFolds, prediction: Prediction) -> np.ndarray:
        """Each problem's, from the inner folds' held-out scores."""
        sets, samples = np.nonzero(inner.test)
        scores = prediction.ranking[inner.test[~inner.folds.train], self.aim.kept]
        parents = inner.parents[sets]
        is_kept = folds.labels[parents, samples] == self.aim.kept
        of_problems = np.split(scores[is_kept], np.flatnonzero(np.diff(parents[is_kept])) + 1)
        return np.array([self.aim.threshold(own) for own in of_problems])

    def held_out(self, folds: Folds) -> Prediction:
        inner, both = self._plan(folds)
        together = self.method.held_out(both)
        n_outer = np.count_nonzero(~folds.train)
        thresholds = self._thresholds(folds, inner, together.take(slice(n_outer, None)))
        return _called(together.take(slice(n_outer)), self.aim.kept, folds.for_held_out(thresholds))

    def fit(self, folds: Folds) -> Classifier:
        """The classifier alone. `cut` gives its calls."""
        return self.method.fit(folds)

    def cut(self, folds: Folds) -> Cut:
        inner, _ = self._plan(folds)
        return self.cut_from(folds, inner, self.method.held_out(inner.folds.apart()))

    def cut_from(self, folds: Folds, inner: InnerFolds, held_out: Prediction) -> Cut:
        """For one problem, from any classifier's prediction in its inner folds."""
        return Cut(self.aim.kept, self._thresholds(folds, inner, held_out).item())
