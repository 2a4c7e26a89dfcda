"""The table and the sentence that `evaluate` and `audit` give to held-out batches."""

from collections.abc import Callable
from typing import Any

from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.metric_names import interval_in, metric_title
from omicsgpu.report.page import Cell, Table, interval, number

_READINGS = {
    "balanced_accuracy": "A good AUC with a poor balanced accuracy means that the samples keep their order, and only "
    "the threshold has moved, which --recentre can mend. The first row pools the batches' calls, and averages their "
    "AUCs.",
    "r2": "A good correlation with a poor R² means that the samples keep their order, and the predictions are off "
    "as a whole. A batch's R² is against the mean of its own values. The first row pools the batches.",
    "concordance": "Held out, the pairs of the concordance are from one batch. The first row pools the batches.",
}


def _remark(row: Any) -> str:
    if row["note"]:
        return row["note"]
    sentences = ["Much worse."] if row["much_worse"] else []
    if row.get("n_classes") == 1:
        sentences.append("One class only.")
    if row.get("n_events") == 0:
        sentences.append("No events.")
    return " ".join(sentences)


def held_out_rows(
    result: HeldOutBatches, alone: Callable[[float], str], bounded: Callable[[float, float, float], Cell]
) -> list[list[Cell]]:
    """For a page or the terminal, which have their own ways to write a number `alone` and `bounded`."""
    return [
        [
            row["batch"],
            f"{row['n_samples']:,}",
            alone(row["cross_validated"]),
            bounded(*interval_in(row, result.metric)),
            bounded(*interval_in(row, result.secondary)),
            _remark(row),
        ]
        for row in result.table.to_dict("records")
    ]


def held_out_table(result: HeldOutBatches | None) -> Table | None:
    if result is None:
        return None
    metric = metric_title(result.metric)
    return Table(
        f"{result.method} with each batch held out",
        "Cross-validation trains on other samples of each sample's own batch. Here nothing of a batch or its "
        f"patients is trained on, and it is not centred. {_READINGS[result.metric]} Approximate 95% intervals are "
        "for these batches, and another may differ by more.",
        [
            "Batch",
            "Samples",
            f"{metric}, cross-validated",
            f"{metric}, held out",
            f"{metric_title(result.secondary)}, held out",
            "",
        ],
        held_out_rows(result, number, interval),
        range(1, 5),
    )


def held_out_sentence(result: HeldOutBatches | None) -> str:
    """For the methods paragraph."""
    if result is None:
        return ""
    n_held_out = int((result.batches["note"] == "").sum())
    batches = "One large batch was" if n_held_out == 1 else f"Each of {n_held_out} large batches was"
    return (
        f"{batches} also held out whole, and predicted by {result.method} as trained on the other patients."
    )
