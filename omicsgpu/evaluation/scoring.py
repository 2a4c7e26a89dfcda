"""How each kind of outcome is scored: its metrics, their intervals, its baseline and its columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from omicsgpu.data.outcome import Classes, Outcome, Survival, Values
from omicsgpu.evaluation import metrics
from omicsgpu.evaluation.survival_metrics import (
    FollowUp,
    concordance_by_repeat,
    kaplan_meier,
    weighted_survival_metrics,
)
from omicsgpu.evaluation.value_metrics import r2_by_repeat, weighted_value_metrics
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.heads import SurvivalHead, ValueHead
from omicsgpu.options import BASELINE, BASELINES
from omicsgpu.study.splits import Split, Splits

Interval = tuple[float, float, float]
"""An estimate, and the ends of its 95% interval."""
Resampled = dict[str, np.ndarray]
"""For each metric the estimate, and then its value in each resample."""
Kind = TypeVar("Kind", bound=Outcome)


@dataclass(frozen=True, eq=False)
class Scoring(ABC, Generic[Kind]):
    """Scores any method's predictions, one for each of `splits`, which point into `outcome` and `groups`."""

    outcome: Kind
    groups: np.ndarray
    splits: Sequence[Split]
    longest_trained: float = math.inf
    """For survival, the longest time in a training cohort other than this one."""

    headline: ClassVar[str]
    """The metric that leads a report, and that permutations test."""
    secondary: ClassVar[str]
    """The one that stands beside it."""
    compared: ClassVar[tuple[str, ...]]
    """The metrics of which methods' differences are given."""
    gain: ClassVar[str]
    """The one of those that says whether a part of the data adds anything."""
    baseline_title: ClassVar[str]

    @cached_property
    def tested(self) -> np.ndarray:
        return np.unique(np.concatenate([split.test for split in self.splits]))

    @cached_property
    def widening(self) -> float:
        """By how much the resamples understate the error of a metric of association, or of a difference.

        Resampling takes the predictions as given. But where samples train each other's models, a chance likeness of
        two samples counts twice, once for each, and on noise that doubles the variance.
        """
        is_trained_on = np.zeros(len(self.groups), bool)
        for split in self.splits:
            is_trained_on[split.train] = True
        return math.sqrt(2) if is_trained_on[self.tested].any() else 1.0

    def widened(self, values: np.ndarray, least: float = -math.inf, most: float = math.inf) -> Interval:
        """From an estimate and its resampled values, for a metric in this range."""
        return metrics.widened_interval(values, self.widening, least, most)

    def record(self) -> dict[str, Any]:
        """What metrics.json must say of how the metrics were taken."""
        return {}

    @property
    @abstractmethod
    def chance(self) -> float:
        """The headline metric of a method that knows nothing."""

    @staticmethod
    @abstractmethod
    def baseline(cohort: Kind, train: np.ndarray, n_samples: int) -> Prediction:
        """What is said of so many samples without a look at them, after training on `train` of `cohort`."""

    @staticmethod
    @abstractmethod
    def by_repeat(outcome: Kind, splits: Splits, prediction: Prediction) -> np.ndarray:
        """See `headline_by_repeat`."""

    @abstractmethod
    def resampled(self, predictions: Sequence[Prediction], weights: np.ndarray) -> Resampled:
        """Every metric under each column of `weights`, which are samples × resamples."""

    def resampled_headline(self, predictions: Sequence[Prediction], weights: np.ndarray) -> np.ndarray:
        return self.resampled(predictions, weights)[self.headline]

    @abstractmethod
    def intervals(self, resampled: Resampled, predictions: Sequence[Prediction]) -> dict[str, Interval]: ...

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """What predictions.tsv says of one split's samples, after their outcome."""
        assert prediction.head is not None
        return prediction.head.columns(prediction.scores[:, 0])


class ClassScoring(Scoring[Classes]):
    headline = "balanced_accuracy"
    secondary = "auc"
    compared = ("accuracy", "balanced_accuracy", "auc")
    gain = "auc"
    baseline_title = BASELINE

    @property
    def chance(self) -> float:
        return 1 / len(np.unique(self.outcome.labels[self.tested]))

    @staticmethod
    def baseline(cohort: Classes, train: np.ndarray, n_samples: int) -> Prediction:
        """The whole cohort's largest class. Among even classes, a fold's own would be the rarest held out."""
        constant = np.eye(len(cohort.names))[np.bincount(cohort.labels).argmax()]
        return Prediction(np.tile(constant, (n_samples, 1)))

    @staticmethod
    def by_repeat(outcome: Classes, splits: Splits, prediction: Prediction) -> np.ndarray:
        return metrics.balanced_accuracies(outcome.labels, splits, prediction)

    def resampled(self, predictions: Sequence[Prediction], weights: np.ndarray) -> Resampled:
        outcome = self.outcome
        return metrics.weighted_metrics(outcome.labels, self.splits, predictions, outcome.positive, weights)

    def resampled_headline(self, predictions: Sequence[Prediction], weights: np.ndarray) -> np.ndarray:
        return metrics.weighted_balanced_accuracy(self.outcome.labels, self.splits, predictions, weights)

    def intervals(self, resampled: Resampled, predictions: Sequence[Prediction]) -> dict[str, Interval]:
        predicted = np.concatenate([prediction.predicted for prediction in predictions])
        called = np.bincount(predicted, minlength=len(self.outcome.names)) / len(predicted)
        labels = self.outcome.labels[self.tested]
        return metrics.intervals(
            resampled, labels, self.groups[self.tested], self.outcome.positive, called, self.widening
        )

    def by_class(self, predictions: Sequence[Prediction], weights: np.ndarray) -> dict[Any, Interval]:
        """With more than two classes, each one against the rest, by class and metric."""
        labels = self.outcome.labels
        rows: dict[Any, Interval] = {}
        for label, name in enumerate(self.outcome.names if self.outcome.positive is None else ()):
            resampled = metrics.class_metrics(labels, self.splits, predictions, weights, label)
            is_class = (labels[self.tested] == label).astype(int)
            own = metrics.intervals(resampled, is_class, self.groups[self.tested], 1, widening=self.widening)
            rows |= {(name, metric): interval for metric, interval in own.items()}
        return rows

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        names = np.array(self.outcome.names, object)
        positive = self.outcome.positive
        unknown = np.full(prediction.scores.shape, np.nan)
        probabilities = prediction.scores if prediction.probabilistic else unknown
        scores = prediction.scores if prediction.margins is None else prediction.margins
        return {
            "predicted": names[prediction.predicted],
            "score": unknown[:, 0] if positive is None else scores[:, positive],
            **{f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)},
        }


class ValueScoring(Scoring[Values]):
    headline = "r2"
    secondary = "correlation"
    compared = ("r2", "correlation", "mae")
    gain = "r2"
    baseline_title = BASELINES["value"]
    chance = 0.0
    by_repeat = staticmethod(r2_by_repeat)

    @staticmethod
    def baseline(cohort: Values, train: np.ndarray, n_samples: int) -> Prediction:
        trained = cohort.take(train)
        mean = trained.values.mean()
        return Prediction(np.full((n_samples, 1), mean), head=ValueHead.fit(trained, mean))

    def resampled(self, predictions: Sequence[Prediction], weights: np.ndarray) -> Resampled:
        return weighted_value_metrics(self.outcome, self.splits, predictions, weights)

    def intervals(self, resampled: Resampled, predictions: Sequence[Prediction]) -> dict[str, Interval]:
        n_patients = len(np.unique(self.groups[self.tested]))
        return {
            "r2": self.widened(resampled["r2"], most=1),
            "correlation": self.widened(resampled["correlation"], -1, 1),
            "mae": metrics.percentile_interval(resampled["mae"]),
            "coverage": metrics.with_wilson(metrics.percentile_interval(resampled["coverage"]), n_patients),
        }


class SurvivalScoring(Scoring[Survival]):
    headline = "concordance"
    secondary = "brier"
    compared = ("concordance", "uno_concordance", "brier")
    gain = "concordance"
    baseline_title = BASELINES["survival"]
    chance = 0.5
    by_repeat = staticmethod(concordance_by_repeat)

    @cached_property
    def follow_up(self) -> FollowUp:
        return FollowUp(self.outcome, self.longest_trained)

    @staticmethod
    def baseline(cohort: Survival, train: np.ndarray, n_samples: int) -> Prediction:
        times, chances = kaplan_meier(cohort.time[train], cohort.event[train])
        with np.errstate(divide="ignore"):
            head = SurvivalHead(times, -np.log(chances), 0.0)
        return Prediction(np.zeros((n_samples, 1)), head=head)

    def resampled(self, predictions: Sequence[Prediction], weights: np.ndarray) -> Resampled:
        return weighted_survival_metrics(self.follow_up, self.splits, predictions, weights)

    def intervals(self, resampled: Resampled, predictions: Sequence[Prediction]) -> dict[str, Interval]:
        with_event = self.tested[self.outcome.event[self.tested]]
        # By chance, an event's rank among those at risk has a variance of 1/12: that of the mean of three coins.
        n_trials = 3 * len(np.unique(self.groups[with_event]))
        concordances = {
            name: metrics.with_wilson(self.widened(resampled[name], 0, 1), n_trials)
            for name in ("concordance", "uno_concordance")
        }
        return concordances | {"brier": metrics.percentile_interval(resampled["brier"])}

    def record(self) -> dict[str, Any]:
        return {"horizon": self.follow_up.horizon}


SCORINGS: dict[str, type[Scoring[Any]]] = {
    Classes.kind: ClassScoring,
    Values.kind: ValueScoring,
    Survival.kind: SurvivalScoring,
}
"""By `Outcome.kind`."""


def headline_name(outcome: Outcome) -> str:
    return SCORINGS[outcome.kind].headline


def headline_by_repeat(outcome: Outcome, splits: Splits, prediction: Prediction) -> np.ndarray:
    """The headline metric of each repeat, without an interval.

    `outcome` has a row for each split, or none. `prediction` holds all the splits' test samples in turn.
    """
    return SCORINGS[outcome.kind].by_repeat(outcome, splits, prediction)
