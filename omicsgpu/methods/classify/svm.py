"""The linear SVM, on all features or on a subspace that DCA learns from the training fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.classify.affine import FeatureMap, SampleMap, training_gram
from omicsgpu.primitives.svm_dual import solve_dual
from omicsgpu.transforms.dca import DCASettings, fit_subspace


def one_against_one(
    kernel: Array, labels: np.ndarray, n_classes: int, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Duals (samples × pairs of classes) and intercepts. A pair's second class is its positive side."""
    bounds = cost * len(labels) / (n_classes * np.bincount(labels)[labels])
    pairs = list(combinations(range(n_classes), 2))
    dual, intercept = np.zeros((len(labels), len(pairs))), np.zeros(len(pairs))
    for column, pair in enumerate(pairs):
        members = np.flatnonzero(np.isin(labels, pair))
        index = device_of(kernel).put(members)
        block = kernel if n_classes == 2 else kernel.take(index, axis=0).take(index, axis=1)
        signs = np.where(labels[members] == pair[1], 1.0, -1.0)
        dual[members, column], intercept[column] = solve_dual(block, signs, bounds[members])
    return dual, intercept


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    margins: SampleMap | FeatureMap
    n_classes: int

    def predict(self, samples: Samples) -> Prediction:
        """Two classes score ∓ the margin. More score their votes, with ties settled by the summed margins."""
        margins = self.margins.apply(samples)
        unit = np.eye(self.n_classes)
        sides = np.array(
            [unit[second] - unit[first] for first, second in combinations(range(self.n_classes), 2)]
        )
        confidence = margins @ sides
        if self.n_classes == 2:
            return Prediction(confidence)
        votes = (np.where(margins.round(10) > 0, 1, -1) @ sides + self.n_classes - 1) / 2
        return Prediction(votes + confidence / (3 * (np.abs(confidence) + 1)))

    def portable(self, training: Training) -> "SupportVectorMachine":
        return SupportVectorMachine(self.margins.portable(training), self.n_classes)


@dataclass(frozen=True)
class SVM:
    """The C-SVM with a linear kernel and classes weighted to balance: methods `svm` and `dca-svm`."""

    cost: float = 1.0
    dca: DCASettings | None = None

    def __post_init__(self) -> None:
        if not 0 < self.cost < np.inf:
            raise InputError(f"The SVM's C must be above 0, not {self.cost!r}.")

    @property
    def _gram(self) -> GramSummary:
        return GramSummary() if self.dca is None else self.dca.gram

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        if self.dca is not None:
            self.dca.level_for(min(map(len, trainings)))
        return [self._gram]

    def fit(self, trainings: Sequence[Training]) -> list[SupportVectorMachine]:
        study = trainings[0].study
        study.prepare(self.summaries(trainings))
        description = "Fitting svm" if self.dca is None else "Fitting dca-svm"
        return study.engine.each(self._fit, trainings, description, n_samples=study.source.n_samples)

    def _fit(self, training: Training) -> SupportVectorMachine:
        gram = training_gram(training, self._gram)
        if self.dca is None:
            dual, intercept = one_against_one(gram, training.labels, training.n_classes, self.cost)
        else:
            axes = fit_subspace(gram, training.labels, self.dca)
            scores = gram @ axes
            centre = scores.mean(axis=0)
            scores -= centre
            dual, intercept = one_against_one(
                scores @ scores.T, training.labels, training.n_classes, self.cost
            )
            normal = scores.T @ device_of(gram).put(dual)
            dual, intercept = to_host(axes @ normal), intercept - to_host(centre @ normal)
        return SupportVectorMachine(
            SampleMap(self._gram, training.positions, dual, intercept), training.n_classes
        )
