"""The table and the sentence that `evaluate` and `audit` give to held-out batches."""

from collections.abc import Callable
from typing import Any

from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.report.page import Cell, Table, interval, number


def _remark(row: Any) -> str:
    if row.note:
        return row.note
    sentences = ["Much worse."] if row.much_worse else []
    if row.n_classes == 1:
        sentences.append("One class only.")
    return " ".join(sentences)


def held_out_rows(
    result: HeldOutBatches, alone: Callable[[float], str], bounded: Callable[[float, float, float], Cell]
) -> list[list[Cell]]:
    """For a page or the terminal, which have their own ways to write a number `alone` and `bounded`."""
    return [
        [
            row.batch,
            f"{row.n_samples:,}",
            alone(row.cross_validated),
            bounded(row.balanced_accuracy, row.balanced_accuracy_low, row.balanced_accuracy_high),
            bounded(row.auc, row.auc_low, row.auc_high),
            _remark(row),
        ]
        for row in result.table.itertuples()
    ]


def held_out_table(result: HeldOutBatches | None) -> Table | None:
    if result is None:
        return None
    return Table(
        f"{result.method} with each batch held out",
        "Cross-validation trains on other samples of each sample's own batch. Here nothing of a batch or its "
        "patients is trained on, and it is not centred. A good AUC with a poor balanced accuracy means that the "
        "samples keep their order, and only the threshold has moved, which --recentre can mend. "
        "The first row pools the batches' calls, and "
        "averages their AUCs. Approximate 95% intervals are for these batches, and another may differ by more.",
        [
            "Batch",
            "Samples",
            "Balanced accuracy, cross-validated",
            "Balanced accuracy, held out",
            "AUC, held out",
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
