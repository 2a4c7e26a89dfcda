"""Tables of metrics, from the nested form that `metrics.json` and a model's `about` have."""

import math
from collections.abc import Mapping
from typing import Any

from omicsgpu.evaluation.metric_names import a_metric, amount, bounds, forms, metric_name, metric_title
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.outcome_words import metric_notes, scoring_for
from omicsgpu.report.page import UNDEFINED, Cell, Table, cut_short, interval, number

Nested = Mapping[str, Any]

_INTERVALS = "Estimates, with approximate 95% intervals below them."


def headline(metrics: Nested, method: str, record: Nested) -> str:
    """A method's headline metric, after "had". `record` is that of the outcome."""
    metric = scoring_for(record).headline
    score = bounds(metrics[method][metric])
    if math.isnan(score[0]):
        return f"no {metric_name(metric)}, which these held-out sets leave undefined"
    mean, low, high = (amount(metric, value) for value in score)
    return f"{a_metric(metric)} of {mean} (95% interval {low} to {high})"


def all_metrics(
    title: str,
    metrics: Nested,
    record: Nested,
    p_values: Mapping[str, float] | None = None,
    horizon: float | None = None,
) -> Table:
    """`record` is that of the outcome, and `p_values` are the methods' permutation tests'."""
    first = next(iter(metrics.values()))
    header = ["Method", *map(metric_title, first), *(["Perm. p"] if p_values else [])]
    baseline = scoring_for(record).baseline_title
    rows = []
    for method, scores in metrics.items():
        row: list[Cell] = [method]
        for metric, score in scores.items():
            own = forms(metric, bounds(first[metric])[0])
            row.append(
                number(bounds(score)[0], own[0]) if method == baseline else interval(*bounds(score), *own)
            )
        if p_values:
            row.append(f"{p_values[method]:.3g}" if method in p_values else UNDEFINED)
        rows.append(row)
    sentences = [_INTERVALS, metric_notes(record, horizon)]
    if any(UNDEFINED in row[1 : 1 + len(first)] for row in rows):
        sentences.append("A dash marks what these samples leave undefined.")
    return Table(title, " ".join(sentences), header, rows, range(1, len(header)), half=len(header) <= 6)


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
