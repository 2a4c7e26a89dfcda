"""The page of `audit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import Signals
from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.metric_names import metric_title
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.messages import counted
from omicsgpu.report import common, feature_figures, score_figures, shared_charts
from omicsgpu.report.batch_table import held_out_sentence, held_out_table
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import Block, Chart, Page, Prose, Table, cut_short, interval, number
from omicsgpu.report.wording import About, Wording

_CONTROLS = {"batch_only": "the batch alone", "depth_only": "sequencing depth alone"}
_PUBLISHED = ("Published DCA", "All samples, in the file's order or shuffled: a deliberate leak")


def _chart(run: pd.DataFrame, words: Wording) -> Chart | None:
    if run.empty:
        return None
    metric = words.scoring.headline
    honest = run["check"].isin([*words.settings["methods"], "batches_held_out"])
    controls = run["check"].isin([*_CONTROLS, "permuted"])
    kinds = {"leak-free": honest, "controls": controls, "leaks on purpose": ~honest & ~controls}
    return Chart(
        "checks",
        "The checks side by side",
        "Only the leak-free rows estimate accuracy on new samples. A control well right of the dashed line means "
        f"that something technical, such as the batch, predicts the {'class' if words.are_classes else 'outcome'}. "
        "The leaking rows show what those protocols would report. Bars are approximate 95% intervals, or for "
        f"permuted {words.outcome.labels} the middle 95% of the permutations.",
        score_figures.intervals(
            run["title"].tolist(),
            run[[metric, "low", "high"]].to_numpy(),
            metric_title(metric),
            ("guessing", words.about["chance"]),
            kinds={kind: np.flatnonzero(rows).tolist() for kind, rows in kinds.items() if rows.any()},
        ),
    )


def _outcome_of(pair: Mapping[str, Any], prefix: str = "") -> str:
    if "time" in pair:
        return f"{'event' if pair[f'{prefix}event'] else 'censored'} at {pair[f'{prefix}time']:g}"
    label = pair[f"{prefix}label"]
    return label if isinstance(label, str) else f"{label:g}"


def _duplicates(pairs: pd.DataFrame, words: Wording) -> Block:
    if not len(pairs):
        return Prose("No two samples are equal or nearly so.")
    label = words.outcome.labels.removesuffix("s")
    rows = [
        [
            pair["sample"],
            _outcome_of(pair),
            pair["twin"],
            _outcome_of(pair, "twin_"),
            number(pair["relative_distance"]),
            "yes" if pair["kept_together"] else "no",
            *([pair["layer"]] if "layer" in pairs else []),
        ]
        for pair in pairs.head(MOST_ROWS).to_dict("records")
    ]
    return Table(
        "Samples that are equal or nearly so",
        "Distance is relative to that of a typical nearest neighbour. A pair that is not kept in one fold inflates "
        "accuracy: leave out --group, or give both the same entry in its column."
        + cut_short(len(rows), len(pairs), "duplicates.tsv"),
        [
            "Sample",
            label.capitalize(),
            "Twin",
            f"Twin's {label}",
            "Distance",
            "In one fold",
            *(["Layer"] if "layer" in pairs else []),
        ],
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


def _paragraph(
    words: Wording, checks: list[str], test: PermutationTest | None, held_out: HeldOutBatches | None
) -> list[str]:
    """`checks` are those that were run."""
    names = words.settings["methods"]
    controls = [_CONTROLS[name] for name in checks if name in _CONTROLS]
    control = "the SVM" if words.are_classes else "a regression with a light ridge penalty"
    published = (
        ", and DCA was applied to the whole cohort before the folds, in file order, in shuffled order, and to "
        "Gaussian noise of the same shape and labels"
    )
    return [
        words.cohort(),
        words.preprocessing(names),
        f"We evaluated {words.results(names)}.",
        words.joining(),
        words.outcome.fitting,
        words.validation(),
        held_out_sentence(held_out),
        words.filtering(names.values()),
        words.thresholds(names),
        f"As controls, {control} was trained on {joined(controls)}." if controls else "",
        f"For {words.settings['method']}: {words.permutation(len(test.permuted))}" if test else "",
        "To measure leakage, we also departed from this design on purpose: features were selected before the folds"
        f"{published if words.are_classes else ''}.",
    ]


def audit_page(
    verdict: str,
    checks: pd.DataFrame,
    duplicates: pd.DataFrame,
    test: PermutationTest | None,
    about: About,
    signals: Signals | None,
    held_out: HeldOutBatches | None,
) -> Page:
    words = Wording(about)
    metric = words.scoring.headline
    run = checks.dropna(subset=metric)
    meanings = Table(
        "What each check means",
        "",
        ["Check", metric_title(metric), "Meaning"],
        [
            [row["title"], interval(row[metric], row["low"], row["high"]), row["meaning"]]
            for row in checks.to_dict("records")
        ],
        [1],
    )
    selected_first = checks.loc[checks["check"] == "selected_first", "title"].item()
    leaks = [(selected_first, f"All samples, with {words.outcome.labels}: a deliberate leak")]
    if words.are_classes:
        leaks.append(_PUBLISHED)
    paragraph = _paragraph(words, run["check"].tolist(), test, held_out)
    sections: dict[str, list[Block]] = {
        "Checks": [
            _chart(run, words),
            meanings,
            shared_charts.permutation_chart({words.settings["method"]: test} if test else {}),
        ],
        "Batches": [held_out_table(held_out)],
        "Duplicates": [_duplicates(duplicates, words)],
        "Denoising": [None if signals is None else _signals_chart(signals, words)],
        **common.closing(words, paragraph, words.steps(words.settings["methods"]) + leaks),
    }
    return Page("Audit", verdict, common.facts(words), about["notices"], sections)
