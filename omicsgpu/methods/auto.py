"""Method `auto`: ridge classifiers on panels of several sizes and on all features, averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.gra import first_in_turn
from omicsgpu.methods.linear import FeatureMap, SampleMap, training_gram
from omicsgpu.methods.low_counts import candidates, eligibility_summaries
from omicsgpu.methods.screening import top_lists
from omicsgpu.methods.tuning import balancing_weights, fit_slope, inner_folds, softmax
from omicsgpu.metrics import Prediction

_SIZES = (10, 100, 1000)
_GRAM = GramSummary()


def _ridge(kernel: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
    n = len(training)
    system = np.ones((n + 1, n + 1))
    penalty = 0.1 * (np.trace(kernel) / n or 1) / (n * balancing_weights(training.labels))
    system[:n, :n], system[n, n] = kernel + np.diag(penalty), 0
    targets = np.vstack([np.eye(training.n_classes)[training.labels], np.zeros(training.n_classes)])
    solution = np.linalg.solve(system, targets)
    return solution[:n], solution[n]


@dataclass(frozen=True, eq=False)
class Ensemble:
    features: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    dense: SampleMap | FeatureMap
    slope: float = 4.0

    def scores(self, samples: Samples) -> np.ndarray:
        return self.dense.apply(samples) + samples.values(self.features) @ self.weights + self.intercept

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(softmax(self.slope * self.scores(samples) / (1 + len(_SIZES))), probabilistic=True)

    def portable(self, training: Training) -> "Ensemble":
        return replace(self, dense=self.dense.portable(training))


def _ensemble(training: Training, lists: np.ndarray) -> Ensemble:
    features = first_in_turn(list(lists), _SIZES[-1])
    values = training.values(features)
    centre, scale = values.mean(axis=0), np.sqrt(values.var(axis=0) + 1e-9)
    values = (values - centre) / scale
    weights, intercept = np.zeros((len(features), training.n_classes)), np.zeros(training.n_classes)
    for size in _SIZES:
        panel = values[:, :size]
        dual, offset = _ridge(panel @ panel.T, training)
        weights[:size] += panel.T @ dual / scale[:size, None]
        intercept += offset
    dense = SampleMap(_GRAM, training.positions, *_ridge(to_host(training_gram(training, _GRAM)), training))
    return Ensemble(features, weights, intercept - centre @ weights, dense)


@dataclass(frozen=True)
class Auto:
    filter: str = "expressed"
    seed: int = 0

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [_GRAM, *eligibility_summaries(trainings)]

    def fit(self, trainings: Sequence[Training]) -> list[Ensemble]:
        study = trainings[0].study
        study.prepare(self.summaries(trainings))
        norms = [to_host(training_gram(training, _GRAM)).diagonal().copy() for training in trainings]
        inner = [inner_folds(*fold, self.seed) for fold in zip(trainings, norms, strict=True)]
        sets = [[t, *(t.part(s.train) for s in splits)] for t, splits in zip(trainings, inner, strict=True)]
        folds = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        floors = np.array([0.1 * norm.mean() / study.source.n_features + 1e-12 for norm in norms])[folds]
        allowed = candidates(trainings, self.filter).ranked
        lists = iter(top_lists([s for own in sets for s in own], floors, allowed, folds, _SIZES[-1]))
        fits = []
        for training, splits, own in zip(trainings, inner, sets, strict=True):
            fit, *parts = (_ensemble(part, next(lists)) for part in own)
            if splits:
                scores = [p.scores(training.part(s.test)) for p, s in zip(parts, splits, strict=True)]
                labels = training.labels[np.concatenate([split.test for split in splits])]
                fit = replace(fit, slope=fit_slope(np.vstack(scores) / (1 + len(_SIZES)), labels))
            fits.append(fit)
        return fits
