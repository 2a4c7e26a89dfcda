"""Tables of metrics, from the nested form that `metrics.json` and a model's `about` have."""

import math
from collections.abc import Mapping
from typing import Any

from omicsgpu.options import BASELINE
from omicsgpu.report.common import MOST_ROWS, percent
from omicsgpu.report.page import UNDEFINED, Cell, Table, cut_short, interval, number

Nested = Mapping[str, Any]

_TITLES = {"ppv": "PPV", "npv": "NPV", "f1": "F1", "mcc": "MCC", "auc": "AUC"}
_INTERVALS = "Estimates, with approximate 95% intervals below them."


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def bounds(score: Nested) -> tuple[float, float, float]:
    """The mean, low and high. JSON has null for NaN."""
    mean, low, high = (math.nan if score[part] is None else score[part] for part in ("mean", "low", "high"))
    return mean, low, high


def balanced_accuracy(metrics: Nested, method: str) -> str:
    return f"a balanced accuracy of {percent(*bounds(metrics[method]['balanced_accuracy']))}"


def all_metrics(
    title: str, metrics: Nested, positive: str | None, p_values: Mapping[str, float] | None = None
) -> Table:
    """`p_values` are the methods' permutation tests'."""
    header = ["Method", *map(metric_title, metrics[BASELINE]), *(["Perm. p"] if p_values else [])]
    rows = []
    for method, scores in metrics.items():
        row: list[Cell] = [method]
        for score in map(bounds, scores.values()):
            row.append(number(score[0]) if method == BASELINE else interval(*score))
        if p_values:
            row.append(f"{p_values[method]:.3g}" if method in p_values else UNDEFINED)
        rows.append(row)
    sentences = [
        _INTERVALS,
        f"The positive class is {positive}."
        if positive
        else "Metrics of one class against the rest are averaged over the classes.",
        "Mutual information is in bits.",
    ]
    if any(UNDEFINED in row[1 : 1 + len(metrics[BASELINE])] for row in rows):
        sentences.append("A dash marks what these samples leave undefined.")
    return Table(title, " ".join(sentences), header, rows, range(1, len(header)))


def each_class(by_class: Nested, where: str) -> Table | None:
    """`where` has the rows that do not fit."""
    rows: list[list[Cell]] = [
        [method, name, *(interval(*bounds(score)) for score in scores.values())]
        for method, classes in by_class.items()
        for name, scores in classes.items()
    ]
    if not rows:
        return None
    return Table(
        "Each class against the rest",
        _INTERVALS + cut_short(min(len(rows), MOST_ROWS), len(rows), where),
        ["Method", "Class", "Sensitivity", "Specificity", "AUC"],
        rows[:MOST_ROWS],
        range(2, 5),
        half=True,
    )
