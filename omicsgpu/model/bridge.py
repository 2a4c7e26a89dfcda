"""What a model carries for samples from another laboratory, or in other units. docs/laboratories.md has the method."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.model.landmarks import Landmarks, matched
from omicsgpu.study.study import Samples

FEWEST_FEATURES = 20
"""The ranks of fewer say too little."""
_DOUBT = 0.1
"""The share of a shifted sample's probability that is spread evenly over the classes."""


@dataclass(frozen=True, eq=False)
class Bridge:
    """
    Attributes:
        means: features × classes, as the classifier saw them.
        spread: the landmarks' root mean square deviation in training.
        sturdy: the classifier of shifted samples, where that is not the model's own.
        depth: the usual library size, for a classifier that takes counts.
    """

    landmarks: Landmarks
    means: np.ndarray
    spread: float
    sturdy: Classifier | None = None
    depth: float | None = None

    @classmethod
    def fit(cls, landmarks: Landmarks, samples: Samples, means: np.ndarray) -> "Bridge":
        return cls(landmarks, means, float(np.sqrt(samples.values(landmarks.features).var(axis=0).mean())))

    def reaches(self, present: np.ndarray) -> bool:
        """Whether samples with these of the features have enough landmarks."""
        return int(present[self.landmarks.features].sum()) >= FEWEST_FEATURES

    def deviations(self, samples: Samples, present: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Samples × some features: how far each lies from the classes' middle, in a way that no units affect.

        A sample that deviates more than training's do is shrunk to their size, since the excess is not biology.
        A feature that the samples lack does not deviate.
        """
        known = present[self.landmarks.features]
        landmarks = self.landmarks.features[known]
        both = np.r_[landmarks, features]
        values = samples.values(both)
        values = matched(values, values[:, : len(landmarks)], self.landmarks.reference[known])
        # A platform may keep all, some or none of the features' usual levels, as a two-colour array keeps none.
        levels = np.column_stack([np.ones(len(both)), self.means[both].mean(axis=1)])
        fit = np.linalg.lstsq(levels[: len(landmarks)], values[:, : len(landmarks)].T, rcond=1e-9)[0]
        values -= (levels @ fit).T
        sizes = np.sqrt((values[:, : len(landmarks)] ** 2).mean(axis=1, keepdims=True))
        return values[:, len(landmarks) :] * present[features] / np.maximum(sizes / (self.spread or 1), 1)


def tempered(prediction: Prediction) -> Prediction:
    """The same calls, with less certainty: a laboratory moves the threshold by an unknown amount."""
    if not prediction.probabilistic:
        return prediction
    scores = (1 - _DOUBT) * prediction.scores + _DOUBT / prediction.scores.shape[1]
    return replace(prediction, scores=scores)
