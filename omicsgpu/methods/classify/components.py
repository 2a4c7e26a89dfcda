"""Classifiers on principal, independent or PLS components, all fitted from the Gram matrix."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Fit, Samples, Training
from omicsgpu.methods.classify.affine import FeatureMap, SampleMap, training_gram
from omicsgpu.methods.classify.svm import SupportVectorMachine, one_against_one
from omicsgpu.methods.tuning import softmax
from omicsgpu.primitives.eigen import falling_eigh

_RANK_THRESHOLD = 1e-10


class _OnComponents(ABC):
    """A linear classifier on the scores of a fold's principal components, which hold all that its features do."""

    @abstractmethod
    def affine(self, scores: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
        """Weights (components × outputs) and intercepts, from samples × components, largest first."""

    @abstractmethod
    def classifier(self, outputs: SampleMap, n_classes: int) -> Fit: ...

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [GramSummary()]

    def fit(self, trainings: Sequence[Training]) -> list[Fit]:
        study = trainings[0].study
        study.prepare(self.summaries(trainings))
        return study.engine.each(self._fit, trainings, "Fitting components", n_samples=study.source.n_samples)

    def _fit(self, training: Training) -> Fit:
        values, vectors = falling_eigh(training_gram(training, GramSummary()))
        if not values[0] > 0:
            raise InputError("The samples of a training fold are all equal, so it has no components.")
        values = values[values > _RANK_THRESHOLD * values[0]]
        scores = to_host(vectors)[:, : len(values)] * np.sqrt(values)
        weights, intercept = self.affine(scores, training)
        outputs = SampleMap(GramSummary(), training.positions, (scores / values) @ weights, intercept)
        return self.classifier(outputs, training.n_classes)


@dataclass(frozen=True)
class ComponentSVM(_OnComponents):
    """The linear SVM on the fewest principal components that explain `variance`: method `pca-svm`.

    With `whiten` it is `ica-svm`. Independent components are a rotation of the whitened principal ones, and
    no rotation changes a linear SVM, so this gives what FastICA would without its search for the rotation.
    """

    whiten: bool = False
    variance: float = 0.95

    def affine(self, scores: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
        variances = scores.var(axis=0)
        kept = np.cumsum(variances) - variances < self.variance * variances.sum()
        weighted = scores * kept / (variances if self.whiten else 1)
        dual, intercept = one_against_one(weighted @ scores.T, training.labels, training.n_classes, 1.0)
        return weighted.T @ dual, intercept

    def classifier(self, outputs: SampleMap, n_classes: int) -> SupportVectorMachine:
        return SupportVectorMachine(outputs, n_classes)


@dataclass(frozen=True, eq=False)
class Logistic:
    log_odds: SampleMap | FeatureMap

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(softmax(self.log_odds.apply(samples)), probabilistic=True)

    def portable(self, training: Training) -> "Logistic":
        return Logistic(self.log_odds.portable(training))


@dataclass(frozen=True)
class PLSLogistic(_OnComponents):
    """Logistic regression (ridge, C = 1, classes weighted to balance) on PLS components: method `pls-lr`."""

    n_components: int = 10

    def fit(self, trainings: Sequence[Training]) -> list[Fit]:
        with warnings.catch_warnings():
            # With very many features, fewer components than ten can explain the labels exactly.
            warnings.filterwarnings("ignore", "[yY] residual is constant")
            return super().fit(trainings)

    def affine(self, scores: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.cross_decomposition import PLSRegression
        from sklearn.linear_model import LogisticRegression

        labels, binary = training.labels, training.n_classes == 2
        pls = PLSRegression(min(self.n_components, scores.shape[1]), scale=False, max_iter=10_000)
        rotations = pls.fit(scores, labels if binary else np.eye(training.n_classes)[labels]).x_rotations_
        logistic = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8)
        logistic.fit(scores @ rotations, labels)
        sides = np.array([[-0.5, 0.5]]) if binary else np.eye(training.n_classes)
        return rotations @ logistic.coef_.T @ sides, logistic.intercept_ @ sides

    def classifier(self, outputs: SampleMap, n_classes: int) -> Logistic:
        return Logistic(outputs)
