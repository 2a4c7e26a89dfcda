"""Held-out predictions, as tables and metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.evaluation.metrics import (
    class_metrics,
    intervals,
    patient_weights,
    percentile_interval,
    weighted_metrics,
)
from omicsgpu.methods.base import Prediction
from omicsgpu.options import BASELINE
from omicsgpu.study.splits import Split

_COMPARED = ("accuracy", "balanced_accuracy", "auc")


def nested(metrics: pd.DataFrame) -> dict[str, Any]:
    """A table of metrics as a dict for each level of its index, and then `mean`, `low` and `high`."""
    result: dict[str, Any] = {}
    for (*outer, metric), interval in metrics.to_dict("index").items():
        level = result
        for key in outer:
            level = level.setdefault(key, {})
        level[metric] = interval
    return result


def _table(rows: Mapping[Any, tuple[float, float, float]], names: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=names)
    return pd.DataFrame(list(rows.values()), index=index, columns=["mean", "low", "high"], dtype=float)


@dataclass(frozen=True, eq=False)
class Validation:
    """What some methods said of the samples that were held out from them.

    Attributes:
        sample_ids, labels, groups: of the samples that `splits` point to.
        majority: the class that the baseline always predicts.
    """

    classes: tuple[str, ...]
    positive: int | None
    sample_ids: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    splits: Sequence[Split]
    predictions: Mapping[str, Sequence[Prediction]]
    majority: int
    seed: int

    @classmethod
    def of(
        cls,
        design: Design,
        splits: Sequence[Split],
        predictions: Mapping[str, Sequence[Prediction]],
        seed: int,
    ) -> "Validation":
        samples = design.cohort.sample_ids, design.labels, design.groups
        majority = int(np.bincount(design.labels).argmax())
        return cls(design.classes, design.positive, *samples, splits, predictions, majority, seed)

    @cached_property
    def weights(self) -> np.ndarray:
        """See `patient_weights`."""
        return patient_weights(self.groups, self.seed)

    @cached_property
    def _tested(self) -> np.ndarray:
        return np.unique(np.concatenate([split.test for split in self.splits]))

    @cached_property
    def _with_baseline(self) -> dict[str, Sequence[Prediction]]:
        constant = np.eye(len(self.classes))[self.majority]
        baseline = [Prediction(np.tile(constant, (len(split.test), 1))) for split in self.splits]
        return {**self.predictions, BASELINE: baseline}

    @cached_property
    def resampled(self) -> dict[str, dict[str, np.ndarray]]:
        """Method, then metric: the estimate, then its value in each resample, the same ones for all methods."""
        return {
            name: weighted_metrics(self.labels, self.splits, predictions, self.positive, self.weights)
            for name, predictions in self._with_baseline.items()
        }

    def metrics_table(self) -> pd.DataFrame:
        """`mean`, `low` and `high`, indexed by method and metric."""
        labels = self.labels[self._tested]
        groups = self.groups[self._tested]
        rows = {}
        for name, predictions in self._with_baseline.items():
            predicted = np.concatenate([prediction.predicted for prediction in predictions])
            called = np.bincount(predicted, minlength=len(self.classes)) / len(predicted)
            for metric, interval in intervals(
                self.resampled[name], labels, groups, self.positive, called
            ).items():
                rows[name, metric] = interval
        return _table(rows, ["method", "metric"])

    def by_class_table(self) -> pd.DataFrame:
        """With more than two classes, each one against the rest, indexed by method, class and metric."""
        rows = {}
        groups = self.groups[self._tested]
        for name, predictions in self.predictions.items():
            for label, title in enumerate(self.classes if self.positive is None else ()):
                resampled = class_metrics(self.labels, self.splits, predictions, self.weights, label)
                is_class = (self.labels[self._tested] == label).astype(int)
                for metric, interval in intervals(resampled, is_class, groups, 1).items():
                    rows[name, title, metric] = interval
        return _table(rows, ["method", "class", "metric"])

    def differences_table(self) -> pd.DataFrame:
        """`method` minus `versus`, for each pair of methods, with the interval from their common resamples."""
        rows = [
            (
                first,
                second,
                metric,
                *percentile_interval(self.resampled[first][metric] - self.resampled[second][metric]),
            )
            for second, first in combinations(self.predictions, 2)
            for metric in _COMPARED
        ]
        return pd.DataFrame(rows, columns=["method", "versus", "metric", "mean", "low", "high"])

    def predictions_table(self) -> pd.DataFrame:
        """One row per method, repeat and held-out sample."""
        classes = np.array(self.classes, object)
        sizes = [len(split.test) for split in self.splits]
        samples = np.concatenate([split.test for split in self.splits])
        tables = []
        for name, predictions in self.predictions.items():
            joined = Prediction.joined(predictions)
            probabilities = joined.scores if joined.probabilistic else np.full(joined.scores.shape, np.nan)
            scores = joined.scores if joined.margins is None else joined.margins
            columns = {
                "method": name,
                "repeat": np.repeat([split.repeat for split in self.splits], sizes),
                "fold": np.repeat([split.fold for split in self.splits], sizes),
                "sample": self.sample_ids[samples],
                "label": classes[self.labels[samples]],
                "predicted": classes[joined.predicted],
                "score": np.nan if self.positive is None else scores[:, self.positive],
            }
            tables.append(
                pd.DataFrame(columns | {f"p_{c}": p for c, p in zip(classes, probabilities.T, strict=True)})
            )
        return pd.concat(tables, ignore_index=True)
