"""A method's result with each large batch held out, set against its cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.design import Design
from omicsgpu.evaluation.experiment import Experiment
from omicsgpu.evaluation.large_batches import large_batches, splits_of
from omicsgpu.evaluation.metrics import weighted_balanced_accuracy
from omicsgpu.evaluation.results import Validation
from omicsgpu.messages import InputError

ALL = "(all)"
_COLUMNS = (
    *("batch", "n_samples", "n_classes", "cross_validated"),
    *("balanced_accuracy", "balanced_accuracy_low", "balanced_accuracy_high"),
    *("auc", "auc_low", "auc_high", "much_worse", "note"),
)


@dataclass(frozen=True)
class _MuchWorse:
    """A fall in balanced accuracy of at least this size, and of so many of its standard errors."""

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
            the balanced accuracy of the same samples in cross-validation, and `note` says why a batch has no result.
    """

    method: str
    table: pd.DataFrame

    def __repr__(self) -> str:
        return self.table.round(3).to_string(index=False)

    @property
    def overall(self) -> pd.Series:
        return self.table.iloc[0]

    @property
    def batches(self) -> pd.DataFrame:
        return self.table.iloc[1:]

    @property
    def balanced_accuracy(self) -> tuple[float, float, float]:
        """Overall: the estimate, low and high."""
        row = self.overall
        return row["balanced_accuracy"], row["balanced_accuracy_low"], row["balanced_accuracy_high"]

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
            row = worse.loc[worse["balanced_accuracy"].idxmin()]
            held = f"batch {row['batch']!r}"
        auc = "" if np.isnan(row["auc"]) else f", with an AUC of {row['auc']:.2f}"
        return (
            f"With {held} held out, {self.method} does much worse: balanced accuracy on those samples falls from "
            f"{row['cross_validated']:.1%} to {row['balanced_accuracy']:.1%}{auc}."
        )

    def record(self) -> dict[str, Any]:
        overall, *batches = self.table.to_dict("records")
        return {"method": self.method, "much_worse": self.much_worse, "overall": overall, "batches": batches}


def _row(title: str, held_out: Validation, crossed: Validation, rule: _MuchWorse) -> dict[str, Any]:
    """The scores of `held_out`'s test samples, beside those of the same samples and resamples in `crossed`."""
    tested = np.concatenate([split.test for split in held_out.splits])
    weights = np.zeros_like(crossed.weights)
    weights[tested] = crossed.weights[tested]
    before = weighted_balanced_accuracy(crossed.labels, crossed.splits, crossed.predictions[title], weights)
    after = held_out.resampled[title]["balanced_accuracy"]
    row = {"cross_validated": before[0], "much_worse": rule.holds(before - after), "note": ""}
    scores = held_out.metrics_table()
    for metric in ("balanced_accuracy", "auc"):
        row[metric], row[f"{metric}_low"], row[f"{metric}_high"] = scores.loc[title, metric]
    return row


def _sizes(name: str, labels: np.ndarray) -> dict[str, Any]:
    return {"batch": name, "n_samples": len(labels), "n_classes": len(np.unique(labels))}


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
    overall = _sizes(ALL, design.labels[splits.test.any(axis=0)]) | _row(title, held_out, crossed, _OVERALL)
    rows = [overall]
    for batch in batches:
        if batch.obstacle:
            scores = {"much_worse": False, "note": f"Not held out: {batch.obstacle}."}
        else:
            scores = _row(title, held_out.of_split(usable.index(batch)), crossed, _ONE_BATCH)
        rows.append(_sizes(batch.name, design.labels[batch.test]) | scores)
    return HeldOutBatches(title, pd.DataFrame(rows, columns=list(_COLUMNS)))
