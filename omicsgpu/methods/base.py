"""What every method must give back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.heads import Head
from omicsgpu.primitives.batches import softmax
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import compositions
from omicsgpu.study.study import Samples


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model says of some samples.

    Attributes:
        scores: samples × outputs, on the host. A value or survival has one output. Classes have one each, and the
            largest in a row names the predicted class.
        probabilistic: whether the scores are probabilities.
        margins: the scores that those were calibrated from, where these were none.
        calls: the predicted classes, for a classifier whose largest score need not name them.
        head: for a value or survival, what the one column of scores means. Only one fit's prediction has it.
    """

    scores: np.ndarray
    probabilistic: bool = False
    margins: np.ndarray | None = None
    calls: np.ndarray | None = None
    head: Head | None = None

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        calls = None if parts[0].calls is None else np.concatenate([part.predicted for part in parts])
        margins = [part.margins for part in parts if part.margins is not None]
        scores = np.vstack([part.scores for part in parts])
        return cls(scores, parts[0].probabilistic, np.vstack(margins) if margins else None, calls)

    def take(self, rows: np.ndarray | slice) -> "Prediction":
        margins = None if self.margins is None else self.margins[rows]
        calls = None if self.calls is None else self.calls[rows]
        return Prediction(self.scores[rows], self.probabilistic, margins, calls, self.head)

    @classmethod
    def held_out(cls, folds: Folds, scores: Array, *, probabilistic: bool) -> "Prediction":
        """The held-out samples' rows, from problems × outputs × samples on either device."""
        problems, samples = device_of(scores).put(np.array(np.nonzero(~folds.train)))
        return cls(to_host(scores.transpose(0, 2, 1)[problems, samples]), probabilistic)

    @cached_property
    def ranking(self) -> np.ndarray:
        """Scores in the same order, in which those tie that differ only by rounding error.

        Probabilities become log odds first, since the smallest can differ by many powers of ten.
        """
        if not self.probabilistic:
            return self.scores.round(10)
        with np.errstate(divide="ignore"):
            return (np.log(self.scores) - np.log1p(-np.minimum(self.scores, 1))).round(10)

    @cached_property
    def predicted(self) -> np.ndarray:
        # Rounding settles a tie in the same way on every device.
        return self.scores.round(10).argmax(axis=1) if self.calls is None else self.calls


def least_probabilities(folds: Folds) -> np.ndarray:
    """Each problem's floor: however far out a score lies, n patients cannot rule a class out."""
    n_patients = np.count_nonzero(compositions(folds.labels, folds.groups).sum(axis=2), axis=1)
    return 1 / (n_patients + folds.n_classes)


def hedged(log_odds: np.ndarray, least: float | np.ndarray) -> Prediction:
    """Probabilities from samples × classes, none below `least`, which is one number or one for each sample."""
    floors = np.reshape(least, (-1, 1))
    return Prediction(
        floors + (1 - floors * log_odds.shape[1]) * softmax(log_odds, axis=1), probabilistic=True
    )


def final(folds: Folds, scores: Array) -> Prediction:
    """What `Method.held_out` gives, from problems × outputs × samples of calibrated scores."""
    held_out = Prediction.held_out(folds, scores, probabilistic=False)
    if folds.measured is not None:
        return held_out
    return hedged(held_out.scores, folds.for_held_out(least_probabilities(folds)))


class Classifier(Protocol):
    """What a method learned from one training set, of any outcome: a plain dataclass of host arrays."""

    def predict(self, samples: Samples) -> Prediction:
        """The samples may be those of any study with the same features."""


class Predictor(Classifier, Protocol):
    """What a `Blendable` method learned."""

    def scores(self, samples: Samples) -> np.ndarray:
        """Samples × outputs: log odds, predicted values or log hazard ratios."""


class Method(Protocol):
    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        """What it will ask the study for, so that all methods can share one pass."""

    def held_out(self, folds: Folds) -> Prediction:
        """Fit every problem and score its held-out samples. Rows are by problem, then by sample."""

    def fit(self, folds: Folds) -> Classifier:
        """The classifier behind those scores, for a batch of one problem."""


class Blendable(Method, Protocol):
    """A method that serves every outcome, and whose scores can be joined with others. Its fit is a `Predictor`."""

    def cross_fitted(self, folds: Folds) -> np.ndarray:
        """Problems × outputs × samples, on the host: log odds, predicted values or log hazard ratios.

        No score comes from a fit that saw its sample: a training sample's is from the inner fold that held it out.
        """
