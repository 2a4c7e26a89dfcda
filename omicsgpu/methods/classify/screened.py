"""A library's classifier with one setting to tune, on the features that pass a screen.

The screen keeps the work and the memory of a fit the same at any width. Inner folds repeat it, and their held-out
scores choose the setting, the threshold for equal priors and the scale of the log odds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Classifier, Prediction, hedged, least_probabilities
from omicsgpu.methods.evidence import balancing_weights
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.select.base import NO_FEATURE
from omicsgpu.methods.select.scoring import SNR
from omicsgpu.methods.tuning import INNER_FOLDS, InnerFolds, tuned_blend, with_inner_folds
from omicsgpu.study.folds import Folds

SCREENED = 1000
_LIST_BYTES = 64 * SCREENED
"""What it takes to find one class's best features."""
_COPIES = 6


class Training(NamedTuple):
    """`values` are samples × features. With `weights`, the classes weigh the same and all weigh 1."""

    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int


class Calibrated(NamedTuple):
    """Log odds are `slope * scores + offsets`, and no probability falls below `least`."""

    slope: float
    offsets: np.ndarray
    least: float


class Learned(Protocol):
    """What a `Learner` makes of one training set under one setting."""

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Samples × classes, from samples × features."""

    def classifier(self, features: np.ndarray, calibrated: Calibrated) -> Classifier: ...


class Learner(Protocol):
    @property
    def n_settings(self) -> int: ...

    def trials(self, training: Training) -> Iterator[Learned]:
        """A fit for each setting."""

    def losses(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Settings × samples, from settings × samples × classes."""

    def fit(self, training: Training, setting: int) -> Learned: ...


def _problems(used: np.ndarray, batch: Folds, values: Array) -> Iterator[tuple[Training, np.ndarray]]:
    """Each problem's training set, and all the samples' values on its panel."""
    weights = to_host(balancing_weights(batch.members()))
    for problem, panel in enumerate(to_host(values)):
        own = panel[used[problem]].T
        train = batch.train[problem]
        training = Training(
            own[train], batch.labels[problem, train], weights[problem, train], batch.n_classes
        )
        yield training, own


def _trial_scores(learner: Learner, used: np.ndarray, batch: Folds, span: slice, values: Array) -> np.ndarray:
    """Problems × settings × samples × classes."""
    problems = _problems(used[span], batch, values)
    return np.array([[fit.scores(own) for fit in learner.trials(training)] for training, own in problems])


def _final_scores(
    learner: Learner, used: np.ndarray, settings: np.ndarray, batch: Folds, span: slice, values: Array
) -> np.ndarray:
    """Problems × samples × classes."""
    problems = zip(_problems(used[span], batch, values), settings[span], strict=True)
    return np.array([learner.fit(training, setting).scores(own) for (training, own), setting in problems])


def _on_panels(
    folds: Folds, panels: np.ndarray, function: Callable[[Folds, slice, Array], np.ndarray], description: str
) -> np.ndarray:
    bytes_each = 8 * _COPIES * folds.n_samples * panels.shape[1]
    return np.concatenate(each_on_panels(folds, panels, function, description, bytes_each=bytes_each))


class _Tuning(NamedTuple):
    """Each has a row for each problem."""

    panels: np.ndarray
    settings: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Screened:
    learner: Learner
    filter: str = "expressed"
    seed: int = 0

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        """None: the screen's passes are for the folds and their inner folds together."""
        return []

    def _best_settings(self, folds: Folds, inner: InnerFolds, scores: np.ndarray) -> np.ndarray:
        """Those of least balanced loss. A problem with no inner folds gets the middle one."""
        weights = to_host(balancing_weights(folds.members()))
        totals = np.zeros((len(folds), self.learner.n_settings))
        for parent, test, own in zip(inner.parents, inner.test, scores, strict=True):
            totals[parent] += (
                self.learner.losses(own[:, test], folds.labels[parent, test]) @ weights[parent, test]
            )
        is_tuned = np.isin(np.arange(len(folds)), inner.parents)
        # Rounding settles a tie in the same way on every device.
        return np.where(is_tuned, totals.round(10).argmin(axis=1), (self.learner.n_settings - 1) // 2)

    def _tune(self, folds: Folds) -> _Tuning:
        inner, both = with_inner_folds(folds, np.arange(len(folds)), self.seed)
        panels, inner_panels = np.split(SNR(self.filter).select(both, SCREENED), [len(folds)])
        scores = np.zeros((0, self.learner.n_settings, folds.n_samples, folds.n_classes))
        if len(inner_panels):
            function = partial(_trial_scores, self.learner, inner_panels != NO_FEATURE)
            scores = _on_panels(inner.folds, inner_panels, function, "Tuning in inner folds")
        settings = self._best_settings(folds, inner, scores)
        best = scores[np.arange(len(scores)), settings[inner.parents]].transpose(0, 2, 1)
        slopes, offsets = tuned_blend(folds, inner, folds.device.put(np.ascontiguousarray(best[:, None])))
        return _Tuning(panels, settings, to_host(slopes)[:, 0], to_host(offsets))

    def _held_out_log_odds(self, folds: Folds) -> np.ndarray:
        tuning = self._tune(folds)
        function = partial(_final_scores, self.learner, tuning.panels != NO_FEATURE, tuning.settings)
        scores = _on_panels(folds, tuning.panels, function, "Fitting on screened features")
        return (tuning.slopes[:, None, None] * scores + tuning.offsets[:, None])[~folds.train]

    def held_out(self, folds: Folds) -> Prediction:
        set_bytes = folds.n_classes * (_LIST_BYTES + 16 * self.learner.n_settings * folds.n_samples)
        cuts = folds.passes((1 + INNER_FOLDS) * set_bytes)
        log_odds = np.vstack([self._held_out_log_odds(folds.take(span)) for span in cuts])
        return hedged(log_odds, folds.for_held_out(least_probabilities(folds)))

    def fit(self, folds: Folds) -> Classifier:
        tuning = self._tune(folds)
        features = tuning.panels[tuning.panels != NO_FEATURE]
        values = folds.samples().values(features).T[None]
        [(training, _)] = _problems(np.ones((1, len(features)), bool), folds, values)
        calibrated = Calibrated(tuning.slopes.item(), tuning.offsets[0], least_probabilities(folds).item())
        return self.learner.fit(training, tuning.settings.item()).classifier(features, calibrated)
