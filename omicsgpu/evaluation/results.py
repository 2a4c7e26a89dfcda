"""Held-out predictions, as tables and metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.evaluation.metrics import (
    intervals,
    patient_weights,
    percentile_interval,
    weighted_metrics,
)
from omicsgpu.methods.base import Prediction
from omicsgpu.options import BASELINE
from omicsgpu.study.splits import Split

_COMPARED = ("accuracy", "balanced_accuracy", "auc")


def nested(metrics: pd.DataFrame) -> dict[str, dict[str, dict[str, float]]]:
    """A table of metrics as method, then metric, then `mean`, `low` and `high`."""
    result: dict[str, dict[str, dict[str, float]]] = {}
    for (method, metric), interval in metrics.to_dict("index").items():
        result.setdefault(method, {})[metric] = interval
    return result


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
    def resampled(self) -> dict[str, dict[str, np.ndarray]]:
        """Method, then metric: the estimate, then its value in each resample, the same ones for all methods."""
        weights = patient_weights(self.groups, self.seed)
        constant = np.eye(len(self.classes))[self.majority]
        baseline = [Prediction(np.tile(constant, (len(split.test), 1))) for split in self.splits]
        return {
            name: weighted_metrics(self.labels, self.splits, predictions, self.positive, weights)
            for name, predictions in {**self.predictions, BASELINE: baseline}.items()
        }

    def metrics_table(self) -> pd.DataFrame:
        """`mean`, `low` and `high`, indexed by method and metric."""
        tested = np.unique(np.concatenate([split.test for split in self.splits]))
        rows = {
            (name, metric): interval
            for name, resampled in self.resampled.items()
            for metric, interval in intervals(
                resampled, self.labels[tested], self.groups[tested], self.positive
            ).items()
        }
        index = pd.MultiIndex.from_tuples(rows, names=["method", "metric"])
        return pd.DataFrame(list(rows.values()), index=index, columns=["mean", "low", "high"])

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
            columns = {
                "method": name,
                "repeat": np.repeat([split.repeat for split in self.splits], sizes),
                "fold": np.repeat([split.fold for split in self.splits], sizes),
                "sample": self.sample_ids[samples],
                "label": classes[self.labels[samples]],
                "predicted": classes[joined.predicted],
                "score": np.nan if self.positive is None else joined.scores[:, self.positive],
            }
            tables.append(
                pd.DataFrame(columns | {f"p_{c}": p for c, p in zip(classes, probabilities.T, strict=True)})
            )
        return pd.concat(tables, ignore_index=True)
