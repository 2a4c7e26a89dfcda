"""Held-out predictions, as tables and metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.outcome import Classes, Outcome
from omicsgpu.device.threads import one_blas_thread
from omicsgpu.evaluation.metrics import patient_weights
from omicsgpu.evaluation.scoring import SCORINGS, ClassScoring, Resampled, Scoring
from omicsgpu.methods.base import Prediction
from omicsgpu.options import CLINICAL
from omicsgpu.study.splits import Split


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


def all_held_out(n_samples: int) -> list[Split]:
    """The one split of samples that come from another cohort than the training set."""
    return [Split(1, 1, np.empty(0, int), np.arange(n_samples))]


@dataclass(frozen=True, eq=False)
class Validation:
    """What some methods said of the samples that were held out from them.

    Attributes:
        outcome, sample_ids, groups: of the samples that `splits` point to.
        predictions: for each method, one for each split.
        baseline: likewise, of a method that does not look at the samples. It may be empty.
        longest_trained: for survival, the longest time in a training cohort other than this one.
    """

    outcome: Outcome
    sample_ids: np.ndarray
    groups: np.ndarray
    splits: Sequence[Split]
    predictions: Mapping[str, Sequence[Prediction]]
    baseline: Sequence[Prediction]
    seed: int
    longest_trained: float = np.inf

    @classmethod
    def of(
        cls,
        design: Design,
        splits: Sequence[Split],
        predictions: Mapping[str, Sequence[Prediction]],
        seed: int,
    ) -> "Validation":
        outcome = design.outcome
        baseline = [
            SCORINGS[outcome.kind].baseline(outcome, split.train, len(split.test)) for split in splits
        ]
        return cls(outcome, design.cohort.sample_ids, design.groups, splits, predictions, baseline, seed)

    @classmethod
    def of_test(
        cls,
        design: Design,
        outcome: Outcome,
        sample_ids: np.ndarray,
        groups: np.ndarray,
        predicted: Mapping[str, Prediction],
        seed: int,
    ) -> "Validation":
        """Of another cohort's samples, after training on all of `design`."""
        everyone = np.arange(len(design.groups))
        baseline = SCORINGS[outcome.kind].baseline(design.outcome, everyone, len(groups))
        predictions = {title: [prediction] for title, prediction in predicted.items()}
        splits = all_held_out(len(groups))
        longest = design.outcome.record().get("longest_time", np.inf)
        return cls(outcome, sample_ids, groups, splits, predictions, [baseline], seed, longest)

    def of_split(self, place: int) -> "Validation":
        """One split alone, with no baseline."""
        predictions = {title: [own[place]] for title, own in self.predictions.items()}
        return replace(self, splits=[self.splits[place]], predictions=predictions, baseline=[])

    @property
    def classes(self) -> tuple[str, ...]:
        """This, `labels` and `positive` are as in `Design`."""
        return self.outcome.strata_names

    @property
    def labels(self) -> np.ndarray:
        return self.outcome.strata

    @property
    def positive(self) -> int | None:
        return self.outcome.positive if isinstance(self.outcome, Classes) else None

    @cached_property
    def scoring(self) -> Scoring[Any]:
        return SCORINGS[self.outcome.kind](self.outcome, self.groups, list(self.splits), self.longest_trained)

    @cached_property
    def weights(self) -> np.ndarray:
        """See `patient_weights`."""
        return patient_weights(self.groups, self.seed)

    @cached_property
    def _with_baseline(self) -> Mapping[str, Sequence[Prediction]]:
        if not self.baseline:
            return self.predictions
        return {**self.predictions, self.scoring.baseline_title: self.baseline}

    @cached_property
    def resampled(self) -> dict[str, Resampled]:
        """Method, then metric: the estimate, then its value in each resample, the same ones for all methods."""
        with one_blas_thread():
            return {
                name: self.scoring.resampled(predictions, self.weights)
                for name, predictions in self._with_baseline.items()
            }

    def metrics_table(self) -> pd.DataFrame:
        """`mean`, `low` and `high`, indexed by method and metric."""
        rows = {
            (name, metric): interval
            for name, predictions in self._with_baseline.items()
            for metric, interval in self.scoring.intervals(self.resampled[name], predictions).items()
        }
        return _table(rows, ["method", "metric"])

    def by_class_table(self) -> pd.DataFrame:
        """With more than two classes, each one against the rest, indexed by method, class and metric."""
        rows = {}
        if isinstance(self.scoring, ClassScoring):
            for name, predictions in self.predictions.items():
                for key, interval in self.scoring.by_class(predictions, self.weights).items():
                    rows[(name, *key)] = interval
        return _table(rows, ["method", "class", "metric"])

    def differences_table(self) -> pd.DataFrame:
        """`method` minus `versus`, for each pair of methods, with the interval from their common resamples.

        That is the later minus the earlier, except that a method with clinical columns added comes first.
        """
        rows = []
        for earlier, later in combinations(self.predictions, 2):
            first, second = (earlier, later) if earlier.endswith(f"+{CLINICAL}") else (later, earlier)
            for metric in self.scoring.compared:
                differences = self.resampled[first][metric] - self.resampled[second][metric]
                rows.append((first, second, metric, *self.scoring.widened(differences)))
        return pd.DataFrame(rows, columns=["method", "versus", "metric", "mean", "low", "high"])

    def predictions_table(self) -> pd.DataFrame:
        """One row per method, repeat and held-out sample."""
        splits = self.scoring.splits
        sizes = [len(split.test) for split in splits]
        samples = np.concatenate([split.test for split in splits])
        known = {
            "repeat": np.repeat([split.repeat for split in splits], sizes),
            "fold": np.repeat([split.fold for split in splits], sizes),
            "sample": self.sample_ids[samples],
            **self.outcome.take(samples).columns(),
        }
        tables = []
        for name, predictions in self.predictions.items():
            parts = [self.scoring.columns(prediction) for prediction in predictions]
            said = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
            tables.append(pd.DataFrame({"method": name, **known, **said}))
        return pd.concat(tables, ignore_index=True)
