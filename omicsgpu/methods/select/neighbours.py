"""ReliefF and Simba, which weigh features by each sample's nearest neighbours, in a fold held in memory."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from omicsgpu.messages import checkpoint, track
from omicsgpu.methods.select.base import padded
from omicsgpu.methods.select.scoring import DECIMALS, ScoringSelector
from omicsgpu.study.folds import Folds

_NEIGHBOURS = 10
_COPIES = 3


class _InMemory(ScoringSelector):
    @abstractmethod
    def weights(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """One per feature, from samples × features."""

    def select(self, folds: Folds, top: int) -> np.ndarray:
        source = folds.study.source
        allowed = self._candidates(folds)
        name = type(self).__name__
        id_order = source.id_order(np.arange(source.n_features))
        panels = []
        for problem in track(range(len(folds)), f"Running {name}", len(folds)):
            # In the order of their IDs, so that ties and rounding do not depend on the file.
            features = allowed.of_fold(problem, source.n_features)
            features = features[np.argsort(id_order[features])]
            training = folds.train[problem]
            n_bytes = _COPIES * 8 * int(training.sum()) * len(features)
            folds.study.engine.require(n_bytes, f"{name}'s copy of the matrix")
            values = folds.samples(problem).values(features)[training]
            weights = self.weights(values, folds.labels[problem, training])
            panels.append(features[np.argsort(-weights.round(DECIMALS), kind="stable")[:top]])
        return padded(panels)


class ReliefF(_InMemory):
    """Manhattan distance over each feature's range, with 10 hits and 10 misses per class, or as many as there are."""

    def weights(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        import fast_select

        # Its sums are in float32, so more threads than one would make the ranking depend on the machine.
        relief = fast_select.ReliefF(
            1, discrete_limit=0, n_neighbors=min(_NEIGHBOURS, len(labels) - 1), backend="cpu", n_jobs=1
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "n_neighbors .* smallest class")
            return relief.fit(values, labels).feature_importances_.astype(np.float64)


@dataclass(frozen=True)
class Simba(_InMemory):
    """One step up the margin of each sample, in random order. A sample alone in its class makes none."""

    seed: int = 0

    def weights(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        values = values - values.mean(axis=0)
        squares = values**2
        weights = np.ones(values.shape[1])
        for sample in np.random.default_rng(self.seed).permutation(len(labels)):
            checkpoint()
            metric = weights**2
            same = labels == labels[sample]
            # Squared distances, less the sample's own squared length.
            distances = squares @ metric - 2 * (values @ (metric * values[sample]))
            distances[sample] = np.inf
            miss, hit = (np.flatnonzero(side)[distances[side].argmin()] for side in (~same, same))
            gaps = (values[[miss, hit]] - values[sample]) ** 2
            to_miss, to_hit = np.sqrt(gaps @ metric)
            if to_miss > 0 and to_hit > 0:
                weights += weights * (gaps[0] / to_miss - gaps[1] / to_hit) / 2
        return weights**2 / (weights**2).max()
