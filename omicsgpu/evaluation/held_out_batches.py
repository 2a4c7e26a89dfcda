"""A method's result with each large batch held out, set against its cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.data.outcome import Classes, Survival
from omicsgpu.evaluation.experiment import Experiment
from omicsgpu.evaluation.large_batches import large_batches, splits_of
from omicsgpu.evaluation.metric_names import a_metric, amount, interval_in, metric_name
from omicsgpu.evaluation.results import Validation
from omicsgpu.evaluation.scoring import Interval
from omicsgpu.messages import InputError

ALL = "(all)"


@dataclass(frozen=True)
class _MuchWorse:
    """A fall in the headline metric of at least this size, and of so many of its standard errors."""

    fall: float
    errors: float

    def holds(self, falls: np.ndarray) -> bool:
        """`falls` are the estimate, and then its value in each resample of the patients."""
        return bool(falls[0] >= self.fall and falls[0] >= self.errors * np.nanstd(falls))


_OVERALL = _MuchWorse(fall=0.10, errors=2.5)
_ONE_BATCH = _MuchWorse(fall=0.20, errors=3.5)
"""Stricter, because each batch is another chance of a false alarm."""


@dataclass(frozen=True, eq=False)
class HeldOutBatches:
    """What a method scored with each large batch held out.

    Attributes:
        table: a first row for all the held-out samples, and then a row for each large batch. `cross_validated` is
            `metric` of the same samples in cross-validation, and `note` says why a batch has no result.
        metric, secondary: the outcome's headline metric and the one beside it, which name columns of the table.
    """

    method: str
    table: pd.DataFrame
    metric: str
    secondary: str

    def __repr__(self) -> str:
        return self.table.round(3).to_string(index=False)

    @property
    def overall(self) -> pd.Series:
        return self.table.iloc[0]

    @property
    def batches(self) -> pd.DataFrame:
        return self.table.iloc[1:]

    @property
    def headline(self) -> Interval:
        """`metric` overall."""
        return interval_in(self.overall, self.metric)

    @property
    def much_worse(self) -> bool:
        """Than cross-validation: overall, or in some batch."""
        return bool(self.table["much_worse"].any())

    @property
    def warning(self) -> str:
        """A sentence for the headline; "" unless the result is much worse."""
        if not self.much_worse:
            return ""
        row = self.overall
        held = "each batch"
        if not row["much_worse"]:
            worse = self.batches[self.batches["much_worse"]]
            row = worse.loc[worse[self.metric].idxmin()]
            held = f"batch {row['batch']!r}"
        before, after = (amount(self.metric, row[column]) for column in ("cross_validated", self.metric))
        other = row[self.secondary]
        beside = (
            "" if np.isnan(other) else f", with {a_metric(self.secondary)} of {other:z.2f}".replace("-", "−")
        )
        return (
            f"With {held} held out, {self.method} does much worse: {metric_name(self.metric)} on those "
            f"samples falls from {before} to {after}{beside}."
        )

    def record(self) -> dict[str, Any]:
        overall, *batches = self.table.to_dict("records")
        return {"method": self.method, "much_worse": self.much_worse, "overall": overall, "batches": batches}


def _row(title: str, held_out: Validation, crossed: Validation, rule: _MuchWorse) -> dict[str, Any]:
    """The scores of `held_out`'s test samples, beside those of the same samples and resamples in `crossed`."""
    tested = np.concatenate([split.test for split in held_out.splits])
    weights = np.zeros_like(crossed.weights)
    weights[tested] = crossed.weights[tested]
    scoring = crossed.scoring
    before = scoring.resampled_headline(crossed.predictions[title], weights)
    after = held_out.resampled[title][scoring.headline]
    row = {"cross_validated": before[0]}
    scores = held_out.metrics_table()
    for metric in (scoring.headline, scoring.secondary):
        row[metric], row[f"{metric}_low"], row[f"{metric}_high"] = scores.loc[title, metric]
    # R² has no floor: it falls where batches differ in their mean, even if nothing was learned.
    has_result = scoring.headline != "r2" or scoring.widened(before)[1] > scoring.chance
    return row | {"much_worse": has_result and rule.holds(before - after), "note": ""}


def _sizes(name: str, design: Design, samples: np.ndarray) -> dict[str, Any]:
    outcome = design.outcome.take(samples)
    sizes = {"batch": name, "n_samples": len(samples)}
    if isinstance(outcome, Classes):
        sizes["n_classes"] = len(np.unique(outcome.labels))
    if isinstance(outcome, Survival):
        sizes["n_events"] = int(outcome.event.sum())
    return sizes


def hold_out_batches(experiment: Experiment, design: Design, crossed: Validation) -> HeldOutBatches | None:
    """For the first of the methods, whose cross-validation is in `crossed`.

    None unless the cohort has a few large batches, of which some can be held out.
    """
    batches = large_batches(design)
    usable = [batch for batch in batches if not batch.obstacle]
    if not usable:
        return None
    title = next(iter(experiment.entries))
    splits = splits_of(usable)
    try:
        predictions = experiment.only(title).cross_validate(splits)[title]
    except InputError as error:
        # These training sets can be smaller than any that the user asked for.
        experiment.study.notify(f"The batches were not held out. {error}")
        return None

    held_out = Validation.of(design, splits, {title: predictions}, crossed.seed)
    overall = _sizes(ALL, design, held_out.scoring.tested) | _row(title, held_out, crossed, _OVERALL)
    rows = [overall]
    for batch in batches:
        if batch.obstacle:
            scores = {"much_worse": False, "note": f"Not held out: {batch.obstacle}."}
        else:
            scores = _row(title, held_out.of_split(usable.index(batch)), crossed, _ONE_BATCH)
        rows.append(_sizes(batch.name, design, np.flatnonzero(batch.test)) | scores)
    return HeldOutBatches(title, pd.DataFrame(rows), crossed.scoring.headline, crossed.scoring.secondary)
