"""What a model carries for samples from another laboratory, or in other units. docs/laboratories.md has the method."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from omicsgpu.methods.base import Prediction
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.operating_point import Cut
from omicsgpu.model.landmarks import Landmarks, Verdict, matched, trimmed
from omicsgpu.study.study import Samples

FEWEST_FEATURES = 20
"""The ranks of fewer say too little."""
_MOST_DEVIATIONS = 2.0
_LEAST_LEVELS = 0.25
"""Features have levels of their own if those vary by this share of a typical feature's variance."""
_DOUBT = 0.1
"""The share of a shifted sample's probability that follows the priors, whatever the sample holds."""
_DOUBT_IF_FAR = 0.25


class Deviations(NamedTuple):
    """Samples × the features that were asked for, and samples × landmarks."""

    of_features: np.ndarray
    of_landmarks: np.ndarray


@dataclass(frozen=True, eq=False)
class Fallback:
    """A classifier that was trained on the training samples as they come over the bridge.

    Attributes:
        means: its features × classes: see `Bridge.crossed_means`.
        cut: its own threshold, where the model has an operating point.
    """

    classifier: Panel
    means: np.ndarray
    cut: Cut | None


@dataclass(frozen=True, eq=False)
class Bridge:
    """Brings a shifted sample onto training's scale, by the ranks of its landmarks.

    Attributes:
        means: features × strata, as the classifier saw them. The strata are the classes, or two halves of the outcome.
        variances: each feature's in training, with a floor.
        spread: the landmarks' root mean square deviation in training.
        fallback: for shifted samples, where the model's own classifier does not serve them.
        depth: the usual library size, for a classifier that takes counts.
    """

    landmarks: Landmarks
    means: np.ndarray
    variances: np.ndarray
    spread: float
    fallback: Fallback | None = None
    depth: float | None = None

    @classmethod
    def fit(cls, landmarks: Landmarks, samples: Samples, means: np.ndarray, within: np.ndarray) -> "Bridge":
        """`within` are the features' variances within the classes."""
        bridge = cls(landmarks, means, within + means.var(axis=1), 0.0)
        own = bridge.deviations(samples, np.ones(len(means), bool), np.empty(0, int)).of_landmarks
        return replace(bridge, spread=float(np.sqrt(own.var(axis=0).mean())))

    @cached_property
    def middle(self) -> np.ndarray:
        """Each feature's value midway between the classes."""
        return self.means.mean(axis=1)

    @cached_property
    def _has_levels(self) -> bool:
        """Centred features, such as z-scores, have none: their `middle` holds only the classes' difference."""
        features = self.landmarks.features
        return bool(self.middle[features].var() > _LEAST_LEVELS * np.median(self.variances[features]))

    def n_known(self, present: np.ndarray) -> int:
        """How many of the landmarks are among these features."""
        return int(present[self.landmarks.features].sum())

    def deviations(self, samples: Samples, present: np.ndarray, features: np.ndarray) -> Deviations:
        """How far each sample lies from the classes' middle, in a way that no units affect.

        A feature that the samples lack does not deviate.
        """
        known = present[self.landmarks.features]
        both = np.r_[self.landmarks.features, features]
        anchors = np.flatnonzero(known)
        values = samples.values(both)
        values = matched(values, values[:, anchors], trimmed(self.landmarks.reference)[known])
        # A platform may keep all, some or none of the features' usual levels, as a two-colour array keeps none.
        levels = np.column_stack([np.ones(len(both)), self.middle[both]])
        if not self._has_levels:
            values -= self.middle[both]
            levels = levels[:, :1]
        values -= (levels @ np.linalg.lstsq(levels[anchors], values[:, anchors].T, rcond=1e-9)[0]).T
        values *= present[both]
        return Deviations(values[:, len(known) :], values[:, : len(known)])

    def alone(self, samples: Samples, present: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The deviations, shrunk to the size of training's if they are larger, since the excess is not biology."""
        of_features, of_landmarks = self.deviations(samples, present, features)
        sizes = np.sqrt((of_landmarks**2).sum(axis=1, keepdims=True) / self.n_known(present))
        return self._bounded(of_features / np.maximum(sizes / (self.spread or 1), 1), features)

    def crossed(self, samples: Samples, features: np.ndarray) -> np.ndarray:
        """The values of training samples, had each come alone from another laboratory."""
        return self.middle[features] + self.alone(samples, np.ones(len(self.means), bool), features)

    def crossed_means(self, samples: Samples, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Features × classes, of the training samples as recentring takes them: neither shrunk nor bounded."""
        deviations = self.deviations(samples, np.ones(len(self.means), bool), features).of_features
        means = [deviations[labels == label].mean(axis=0) for label in range(self.means.shape[1])]
        return self.middle[features, None] + np.column_stack(means)

    def _bounded(self, deviations: np.ndarray, features: np.ndarray) -> np.ndarray:
        """So that no feature which a platform measures in its own way decides a sample."""
        limits = _MOST_DEVIATIONS * np.sqrt(self.variances[features])
        return deviations.clip(-limits, limits)


def tempered(prediction: Prediction, priors: np.ndarray, verdict: Verdict) -> Prediction:
    """With less certainty, since a laboratory moves the threshold by an unknown amount."""
    if not prediction.probabilistic:
        return prediction
    doubts = np.select([verdict.far, verdict.other_laboratory], [_DOUBT_IF_FAR, _DOUBT], 0.0)[:, None]
    return replace(prediction, scores=(1 - doubts) * prediction.scores + doubts * priors)
