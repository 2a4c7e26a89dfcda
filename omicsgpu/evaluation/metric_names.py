"""How metrics are named, read back and written, on pages and in messages."""

import math
from collections.abc import Mapping
from typing import Any

_NAMES = {
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "r2": "R²",
    "mae": "mean absolute error",
    "uno_concordance": "Uno's concordance",
    "brier": "Brier score",
}


def metric_name(metric: str) -> str:
    """For running text."""
    return _NAMES.get(metric, metric.replace("_", " "))


def metric_title(metric: str) -> str:
    name = metric_name(metric)
    return name[0].upper() + name[1:]


def a_metric(metric: str) -> str:
    """
    >>> a_metric("r2"), a_metric("concordance")
    ('an R²', 'a concordance')
    """
    return f"{'an' if metric in ('auc', 'r2') else 'a'} {metric_name(metric)}"


def amount(metric: str, value: float) -> str:
    """A metric's value in a sentence.

    >>> amount("balanced_accuracy", 0.8), amount("r2", -0.0123)
    ('80.0%', '−0.012')
    """
    return f"{value:.1%}" if metric == "balanced_accuracy" else f"{value:z.3f}".replace("-", "−")


def form_for(size: float) -> str:
    """The format that gives three digits of a number of this size, for what is in the user's own units.

    >>> form_for(1234.5), form_for(7.5), form_for(0.02), form_for(1e-12)
    ('.0f', '.2f', '.4f', '.3g')
    """
    if not 1e-6 < abs(size) < 1e12:
        return ".3g"
    return f".{max(0, 2 - math.floor(math.log10(abs(size))))}f"


def forms(metric: str, size: float) -> tuple[str, str]:
    """The formats of an estimate of about this size, and of its interval."""
    return (form_for(size), form_for(size)) if metric == "mae" else (".3f", ".2f")


def interval_in(row: Any, metric: str) -> tuple[float, float, float]:
    """From a table's row that has the columns `metric`, `metric_low` and `metric_high`."""
    return row[metric], row[f"{metric}_low"], row[f"{metric}_high"]


def bounds(score: Mapping[str, Any]) -> tuple[float, float, float]:
    """The mean, low and high. JSON has null for NaN."""
    mean, low, high = (math.nan if score[part] is None else score[part] for part in ("mean", "low", "high"))
    return mean, low, high
