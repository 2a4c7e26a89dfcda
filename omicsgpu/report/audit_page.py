"""The page of `audit`."""

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import Signals
from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.verdicts import REFERENCE_METHODS
from omicsgpu.messages import counted
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.report import common, feature_figures, score_figures, shared_charts
from omicsgpu.report.batch_table import held_out_sentence, held_out_table
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import Block, Chart, Page, Prose, Table, cut_short, interval, number
from omicsgpu.report.wording import About, Wording

_CONTROLS = {
    "permuted": "permuted labels",
    "batch_only": "the batch alone",
    "depth_only": "sequencing depth alone",
}
_LEAKS = [
    ("GRA-GP, selected before the folds", "All samples, with labels: a deliberate leak"),
    ("Published DCA", "All samples, in the file's order or shuffled: a deliberate leak"),
]


def _chart(run: pd.DataFrame, methods: list[str], n_classes: int) -> Chart:
    honest = run["check"].isin([*methods, "batches_held_out"])
    controls = run["check"].isin(_CONTROLS)
    kinds = {"leak-free": honest, "controls": controls, "leaks on purpose": ~honest & ~controls}
    return Chart(
        "checks",
        "The checks side by side",
        "Only the leak-free rows estimate accuracy on new samples. A control well right of the dashed line means "
        "that something technical, such as the batch, predicts the class. The leaking rows show what those "
        "protocols would report. Bars are approximate 95% intervals, or for permuted labels the middle 95% of "
        "the permutations.",
        score_figures.intervals(
            run["title"].tolist(),
            run[["balanced_accuracy", "low", "high"]].to_numpy(),
            "Balanced accuracy",
            ("guessing", 1 / n_classes),
            kinds={kind: np.flatnonzero(rows).tolist() for kind, rows in kinds.items() if rows.any()},
        ),
    )


def _duplicates(pairs: pd.DataFrame) -> Block:
    if not len(pairs):
        return Prose("No two samples are equal or nearly so.")
    rows = [
        [
            row.sample,
            row.label,
            row.twin,
            row.twin_label,
            number(row.relative_distance),
            "yes" if row.kept_together else "no",
        ]
        for row in pairs.head(MOST_ROWS).itertuples()
    ]
    return Table(
        "Samples that are equal or nearly so",
        "Distance is relative to that of a typical nearest neighbour. A pair that is not kept in one fold inflates "
        "accuracy: leave out --group, or give both the same entry in its column."
        + cut_short(len(rows), len(pairs), "duplicates.tsv"),
        ["Sample", "Label", "Twin", "Twin's label", "Distance", "In one fold"],
        rows,
        [4],
    )


def _signals_chart(signals: Signals, words: Wording) -> Chart:
    cohort = words.about["cohort"]
    before, after = signals.series()
    which = "all" if len(after) == cohort["n_samples"] else f"{len(after):,} of the"
    return Chart(
        "dca-signals",
        "Signals before and after DCA",
        f"Points are measured values of {counted(len(before.names), 'variable feature')}, and the line is what DCA "
        f"keeps of them. For this figure alone, {which} samples were ordered by "
        "their first principal component and denoised together, without labels. No result comes from these "
        f"values: dca-svm fits DCA on {words.training}.",
        feature_figures.signals(before, after, list(cohort["classes"]), words.unit),
    )


def audit_page(
    verdict: str,
    checks: pd.DataFrame,
    duplicates: pd.DataFrame,
    test: PermutationTest | None,
    about: About,
    signals: Signals,
    held_out: HeldOutBatches | None,
) -> Page:
    words = Wording(about)
    method = words.settings["method"]
    names = {title: title if title in CATALOGUE else "" for title in (method, *REFERENCE_METHODS)}
    run = checks.dropna(subset="balanced_accuracy")
    controls = [_CONTROLS[name] for name in run["check"] if name in _CONTROLS and name != "permuted"]
    paragraph = [
        words.cohort(),
        words.preprocessing(names),
        f"We evaluated {'; '.join(f'{title}, {words.method(name)}' for title, name in names.items())}.",
        words.validation(),
        held_out_sentence(held_out),
        words.filtering(names.values()),
        words.thresholds(names),
        f"As controls, the SVM was trained on {joined(controls)}." if controls else "",
        f"For {method}: {words.permutation(len(test.permuted))}" if test else "",
        "To measure leakage, we also departed from this design on purpose: features were selected before the folds, "
        "and DCA was applied to the whole cohort before the folds, in file order, in shuffled order, and to "
        "Gaussian noise of the same shape and labels.",
    ]
    meanings = Table(
        "What each check means",
        "",
        ["Check", "Balanced accuracy", "Meaning"],
        [
            [row.title, interval(row.balanced_accuracy, row.low, row.high), row.meaning]
            for row in checks.itertuples()
        ],
        [1],
    )
    sections: dict[str, list[Block]] = {
        "Checks": [
            _chart(run, list(names), len(words.about["cohort"]["classes"])),
            meanings,
            shared_charts.permutation_chart({method: test} if test else {}),
        ],
        "Batches": [held_out_table(held_out)],
        "Duplicates": [_duplicates(duplicates)],
        "Denoising": [_signals_chart(signals, words)],
        **common.closing(words, paragraph, words.steps(names) + _LEAKS),
    }
    return Page("Audit", verdict, common.facts(words), about["notices"], sections)
