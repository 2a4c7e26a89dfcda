"""The numbers behind the figures and tables of held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.base import Prediction

GRID = np.linspace(0, 1, 201)
N_BINS = 5
_MOST_CURVES = 200


def _curves(scores: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """On `GRID`: sensitivity by false positive rate, precision by recall, and the class's share."""
    order = np.argsort(-scores)
    last_of_tie = np.flatnonzero(np.r_[scores[order][1:] != scores[order][:-1], True])
    hits = np.cumsum(is_class[order])[last_of_tie]
    false = last_of_tie + 1 - hits
    recall = hits / hits[-1]
    sensitivity = np.interp(GRID, np.r_[0, false / false[-1]], np.r_[0, recall])
    precision = (hits / (last_of_tie + 1))[np.searchsorted(recall, np.maximum(GRID, 1e-9))]
    return np.stack([sensitivity, precision, np.full(len(GRID), is_class.mean())])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A validation with its folds laid end to end."""

    validation: Validation

    @cached_property
    def samples(self) -> np.ndarray:
        return np.concatenate([split.test for split in self.validation.splits])

    @cached_property
    def labels(self) -> np.ndarray:
        return self.validation.labels[self.samples]

    @cached_property
    def predicted(self) -> dict[str, np.ndarray]:
        predictions = self.validation.predictions
        return {name: np.concatenate([fold.predicted for fold in own]) for name, own in predictions.items()}

    @cached_property
    def _scored(self) -> Sequence[int]:
        positive = self.validation.positive
        return range(len(self.validation.classes)) if positive is None else [positive]

    @cached_property
    def curve_folds(self) -> list[int]:
        """The first folds that hold more than one class: enough for a steady average."""
        labels = self.validation.labels
        splits = self.validation.splits
        mixed = [fold for fold, split in enumerate(splits) if np.ptp(labels[split.test])]
        return mixed[: max(5, _MOST_CURVES // len(self._scored))]

    def mean_curves(self, method: str) -> np.ndarray:
        """`_curves`, averaged over classes and then folds as the AUC is: two folds' scores do not compare."""
        by_fold = []
        for fold in self.curve_folds:
            truth = self.validation.labels[self.validation.splits[fold].test]
            scores = self.validation.predictions[method][fold].ranking
            by_fold.append(
                np.mean([_curves(scores[:, c], truth == c) for c in self._scored if c in truth], 0)
            )
        return np.mean(by_fold, axis=0)

    def calibration(self, method: str, *, equal_priors: bool) -> np.ndarray:
        """For each occupied bin of probabilities: their mean, how often they came true, and the bin's share.

        The probability is the positive class's, or with more classes the predicted one's.
        """
        scores = Prediction.joined(self.validation.predictions[method]).scores
        positive = self.validation.positive
        named = self.predicted[method] if positive is None else np.full(len(scores), positive)
        stated = scores[np.arange(len(scores)), named]
        weights = 1 / np.bincount(self.labels)[self.labels] if equal_priors else np.ones(len(scores))
        bins = np.digitize(stated, np.arange(1, N_BINS) / N_BINS)
        sums = np.array([np.bincount(bins, weights * term) for term in (stated, named == self.labels, 1)])
        sums = sums[:, sums[2] > 0]
        return np.vstack([sums[:2] / sums[2], sums[2] / sums[2].sum()])

    def confusion(self, method: str) -> np.ndarray:
        """True class × predicted class, per repeat."""
        size = len(self.validation.classes)
        counts = np.bincount(self.labels * size + self.predicted[method], minlength=size**2)
        return counts.reshape(size, size) / self.validation.splits[-1].repeat

    def accuracy_by(self, method: str, codes: np.ndarray) -> np.ndarray:
        """The accuracy in each group of samples, given each one's code; NaN for a group never held out."""
        own = codes[self.samples]
        size = codes.max() + 1
        times = np.bincount(own, minlength=size)
        return np.bincount(own, self.predicted[method] == self.labels, size) / np.where(times, times, np.nan)
