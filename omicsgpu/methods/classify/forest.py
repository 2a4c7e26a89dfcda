"""Method `random-forest`: scikit-learn's trees, with the number of features that a split may choose from tuned.

`RandomForestClassifier` grows the same trees, but resets the process's warning filters for each, so folds cannot
be fitted with it in several threads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.messages import checkpoint
from omicsgpu.methods.base import Prediction, hedged
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.screened import Calibrated, Training

N_TREES = 500
N_TRIAL_TREES = 50
_SPLIT_FEATURES = (1, 3)
"""In multiples of the square root of the number of features."""


@dataclass(frozen=True, eq=False)
class Votes:
    """A class's score is its share of the trees' votes."""

    trees: list[Any]

    def scores(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values, np.float32)
        return np.mean([tree.predict_proba(values, check_input=False) for tree in self.trees], axis=0)

    def classifier(self, features: np.ndarray, calibrated: Calibrated) -> Panel:
        return Panel(features, ForestHead(self, calibrated))


@dataclass(frozen=True, eq=False)
class ForestHead:
    votes: Votes
    calibrated: Calibrated

    def predict(self, values: np.ndarray) -> Prediction:
        slope, offsets, least = self.calibrated
        return hedged(slope * self.votes.scores(values) + offsets, least)


@dataclass(frozen=True)
class RandomForest:
    seed: int = 0
    n_settings = len(_SPLIT_FEATURES)

    def _grown(self, training: Training, setting: int, n_trees: int) -> Votes:
        """Each tree gets a bootstrap sample in which the classes are equally likely."""
        from sklearn.tree import DecisionTreeClassifier

        n_samples, n_features = training.values.shape
        per_split = min(n_features, round(_SPLIT_FEATURES[setting] * n_features**0.5))
        values = np.asfortranarray(training.values, np.float32)
        rng = np.random.default_rng(self.seed)
        trees = []
        for _ in range(n_trees):
            checkpoint()
            draws = np.bincount(rng.choice(n_samples, n_samples, p=training.weights), minlength=n_samples)
            tree = DecisionTreeClassifier(max_features=per_split, random_state=rng.integers(2**32))
            trees.append(tree.fit(values, training.labels, draws, check_input=False))
        return Votes(trees)

    def trials(self, training: Training) -> Iterator[Votes]:
        for setting in range(self.n_settings):
            yield self._grown(training, setting, N_TRIAL_TREES)

    def losses(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The Brier score."""
        return np.square(scores - np.eye(scores.shape[2])[labels]).sum(axis=2)

    def fit(self, training: Training, setting: int) -> Votes:
        return self._grown(training, setting, N_TREES)
