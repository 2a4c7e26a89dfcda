"""Notices and progress on stderr, and results on stdout.

Each view imports what it needs when it is called, so that no command loads another's libraries.
"""

import logging
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from omicsgpu.cli.progress import showing_progress
from omicsgpu.messages import counted, listing, logger

if TYPE_CHECKING:
    import pandas as pd

    from omicsgpu.data.cohort import Cohort
    from omicsgpu.evaluation.held_out_batches import HeldOutBatches
    from omicsgpu.model.explanation import Explanation
    from omicsgpu.model.model import Model
    from omicsgpu.workflows.audit import Audit
    from omicsgpu.workflows.check import CheckResult
    from omicsgpu.workflows.doctor import Diagnosis
    from omicsgpu.workflows.evaluate import Evaluation
    from omicsgpu.workflows.markers import Markers


def _printable(text: object) -> str:
    """Users' names must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(text))


def _console(**settings: Any) -> Console:
    return Console(markup=False, emoji=False, highlight=False, **settings)


def _say(*lines: str) -> None:
    for line in lines:
        _console().print(_printable(line), soft_wrap=True)


def _width() -> int:
    """Tables fit a terminal; in a file they need not."""
    return _console().width if sys.stdout.isatty() else 200


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    _say("")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(_printable(name), overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    _console(width=_width()).print(table)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"notice: {_printable(record.getMessage())}\n")


@contextmanager
def reporting(command: str) -> Iterator[None]:
    """Show a command's notices, and the progress of its long steps."""
    handler = _Notices(logging.WARNING)
    logger.addHandler(handler)
    try:
        with showing_progress(command, _console(stderr=True)):
            yield
    finally:
        logger.removeHandler(handler)


def _figure(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None or math.isnan(value) else format(value, form)


def _interval(mean: float, low: float, high: float, form: str = ".3f", bounds: str = ".2f") -> str:
    if _figure(mean) == "-":
        return "-"
    return f"{mean:{form}} ({low:{bounds}}{' to ' if low < 0 else '-'}{high:{bounds}})"


def _outcome(record: dict[str, Any]) -> str:
    """`record` is the outcome's own."""
    from omicsgpu.report.outcome_words import outcome_summary

    if "classes" not in record:
        return outcome_summary(record)
    classes = ", ".join(f"{name} ({size:,})" for name, size in record["classes"].items())
    return f"{classes}. {_positive(record)}"


def _positive(record: dict[str, Any]) -> str:
    return f"Positive class: {record['positive'] or 'none; metrics are macro averages'}"


def _heading(about: dict[str, Any]) -> None:
    from omicsgpu.report.wording import Wording

    words = Wording(about)
    cohort = about["cohort"]
    fallback = f" ({about['device_fallback']})" if about["device_fallback"] else ""
    _say(
        f"{counted(cohort['n_samples'], 'sample')} x {counted(cohort['n_features'], 'feature')}, "
        f"{cohort['scale']} scale, in {counted(cohort['n_groups'], 'independent group')}",
        *(
            f"Layer {name}: {counted(layer['n_features'], 'feature')}, {layer['scale']} scale"
            for name, layer in words.layers.items()
        ),
        f"{words.outcome.title}: {_outcome(cohort)}",
        *([f"Clinical columns: {', '.join(words.covariates)}"] if words.covariates else []),
        *([f"Test samples: {words.test_samples}"] if "test" in about and not words.are_classes else []),
        f"Device: {about['device']}{fallback}",
    )
    if cohort["confounded"]:
        held = "class" if words.are_classes else "outcome"
        _say(f"Each batch holds one {held}, so {held} and batch cannot be told apart.")


def _metrics(about: dict[str, Any], metrics: dict[str, Any], by_class: dict[str, Any]) -> None:
    """`about` may have the `horizon`."""
    _heading(about)
    folds = about["settings"]["folds"]
    repeats = about["settings"]["repeats"]
    protocols = {
        "halves": counted(repeats, "half-and-half split"),
        "batch": "Each batch held out in turn",
        "test": "The test cohort",
        "own": "Your own folds",
    }
    _say(protocols.get(folds, f"{counted(repeats, 'repeat')} of {folds} folds") + "; mean (95% interval)")
    _metric_tables(metrics, by_class, about["cohort"], about.get("horizon"))


def _metric_tables(
    metrics: dict[str, Any], by_class: dict[str, Any], record: dict[str, Any], horizon: float | None
) -> None:
    """`record` is the outcome's own."""
    from omicsgpu.evaluation.metric_names import bounds, forms
    from omicsgpu.report.outcome_words import scoring_for

    baseline = scoring_for(record).baseline_title
    methods = [name for name in metrics if name != baseline]
    own_forms = {name: forms(name, bounds(score)[0]) for name, score in metrics[methods[0]].items()}
    columns = {
        method: [_interval(*bounds(score), *own_forms[name]) for name, score in metrics[method].items()]
        for method in methods
    }
    if baseline in metrics:
        columns[baseline] = [
            _figure(own["mean"], own_forms[name][0]) for name, own in metrics[baseline].items()
        ]
    widest = max(len(cell) for column in columns.values() for cell in column)
    per_table = max(1, (_width() - 30) // (widest + 2))
    for start in range(0, len(methods), per_table):
        shown = methods[start : start + per_table] + ([baseline] if baseline in metrics else [])
        _table(["", *shown], zip(metrics[methods[0]], *(columns[name] for name in shown), strict=True))
    if horizon is not None:
        _say("", f"uno_concordance and brier go up to time {horizon:g}.")
    if by_class:
        classes = by_class[methods[0]]
        rows = (
            [name, *(_interval(**score) for score in scores.values())] for name, scores in classes.items()
        )
        _table([f"{methods[0]}, by class", "sensitivity", "specificity", "auc"], rows)


def _added(about: dict[str, Any], metrics: dict[str, Any], differences: list[dict[str, Any]]) -> None:
    if about["cohort"]["covariates"]:
        from omicsgpu.report.parts import Parts
        from omicsgpu.report.wording import Wording

        _say("", Parts(Wording(about), metrics, differences).answer())


def _held_out_batches(result: "HeldOutBatches | None") -> None:
    if result is None:
        return
    from omicsgpu.evaluation.metric_names import metric_name, metric_title
    from omicsgpu.report.batch_table import held_out_rows

    rows = held_out_rows(result, _figure, _interval)
    metrics = f"{metric_title(result.metric)} and {metric_name(result.secondary)}"
    _say("", f"{metrics} of {result.method} with each batch held out")
    _table(["batch", "samples", "cross-validated", "held out", f"{result.secondary}, held out", ""], rows)


def _evaluation(result: "Evaluation") -> None:
    from omicsgpu.evaluation.results import nested
    from omicsgpu.report.shift_wording import assumptions
    from omicsgpu.report.wording import Wording

    words = Wording(result.about)
    metrics = nested(result.metrics)
    _metrics(result.about | result.exhibits.validation.scoring.record(), metrics, nested(result.by_class))
    _added(result.about, metrics, result.differences.to_dict("records"))
    for sentence in assumptions(result.about):
        _say("", sentence)
    if result.permutations:
        rows = (
            [name, f"{t.observed:.3f}", f"{t.permuted.mean():.3f}", f"{t.p:.3g}"]
            for name, t in result.permutations.items()
        )
        _table(
            ["", words.scoring.headline.replace("_", " "), f"on permuted {words.outcome.labels}", "p"], rows
        )
    _held_out_batches(result.held_out_batches)
    if result.held_out_batches is not None and result.held_out_batches.much_worse:
        _say("", result.held_out_batches.warning)


def _audit(result: "Audit") -> None:
    _heading(result.about)
    rows = (
        [row["title"], _interval(row[result.metric], row["low"], row["high"]), row["meaning"]]
        for row in result.checks.to_dict("records")
    )
    _table(["", result.metric.replace("_", " "), ""], rows)
    _held_out_batches(result.held_out_batches)
    pairs = [f"{row.sample} = {row.twin}" for row in result.duplicates.itertuples()]
    _say("", f"Duplicate samples: {listing(pairs) or 'none'}.", result.verdict)


def _predictions(table: "pd.DataFrame") -> None:
    from omicsgpu.report.outcome_words import outcome_summary, words_for
    from omicsgpu.report.readouts import readout_of

    known = table.attrs
    readout = readout_of(table, known["priors"])
    forms = readout.forms()
    rows = (
        [format(cell, forms.get(name, "")) for name, cell in row.items()]
        for row in table.head(20).to_dict("records")
    )
    _table(list(table), rows)
    _say(
        f"{counted(len(table), 'sample')}, {(table['flags'] != '').sum():,} flagged. {readout.meaning()}",
        f"{readout.noun.capitalize()}s: {readout.summary()}",
    )
    if "metrics" in known:
        positive = f" {_positive(known)}" if "classes" in known else ""
        _say(
            "",
            f"{words_for(known).labels.capitalize()} in {known['label']!r}: {outcome_summary(known)}.{positive}",
            "Mean (95% interval). These estimate accuracy only if none of the samples trained the model.",
        )
        _metric_tables(known["metrics"], known["by_class"], known, known.get("horizon"))


_MARKER_NUMBERS = {
    "gra": "gra",
    "log2_fold_change": "log2 FC",
    "auc": "auc",
    "slope": "slope",
    "correlation": "correlation",
    "hazard_ratio": "HR per unit",
    "hazard_ratio_per_sd": "HR per SD",
    "fdr": "fdr",
    "selected": "selected",
}


def _panel_score(row: dict[str, Any], metric: str) -> str:
    from omicsgpu.evaluation.metric_names import forms, interval_in

    return _interval(*interval_in(row, metric), *forms(metric, row[metric]))


def _markers(result: "Markers") -> None:
    from omicsgpu.evaluation.scoring import SCORINGS

    _heading(result.about)
    if others := result.about["settings"]["model"][1:]:
        _say(f"The tests allow for: {', '.join(others)}")
    markers = result.markers.head(20)
    names = [name for name in ("rank", "feature", "symbol", "class") if name in markers]
    numbers = [name for name in _MARKER_NUMBERS if name in markers]
    if "gra" in numbers and result.about["settings"]["criterion"] is None:
        numbers.remove("gra")
    texts = markers[numbers].map(lambda value: "-" if math.isnan(value) else f"{value:.3g}")
    if "hazard_ratio" in numbers:
        ends = zip(markers["hazard_ratio_per_sd_low"], markers["hazard_ratio_per_sd_high"], strict=True)
        texts["hazard_ratio_per_sd"] += [f" ({low:.3g}-{high:.3g})" for low, high in ends]
    header = [*names, *(_MARKER_NUMBERS[name] for name in numbers)]
    _table(header, markers[names].join(texts).itertuples(index=False))
    if len(result.panels):
        metrics = SCORINGS[result.about["cohort"]["outcome"]].compared
        rows = [
            [row["size"], *(_panel_score(row, name) for name in metrics)]
            for row in result.panels.to_dict("records")
        ]
        _table(["panel size", *(name.replace("_", " ") for name in metrics)], rows)
        smallest = result.panels.loc[result.panels["smallest"], "size"].item()
        _say("", f"The smallest size within one standard error of the best is {smallest:,}.")


def _formula(formula: "pd.DataFrame", outcome: str) -> None:
    from omicsgpu.report.outcome_words import words_for
    from omicsgpu.report.wording import formula_meaning

    rows = (
        [f"{cell:+.6f}" if isinstance(cell, float) else cell for cell in row]
        for row in formula.itertuples(index=False)
    )
    _table(list(formula), rows)
    _say("", formula_meaning(words_for({"outcome": outcome}).score))


def _model(model: "Model") -> None:
    from omicsgpu.report.wording import formula_call

    _metrics(model.about, model.about["metrics"], model.about["by_class"])
    _added(model.about, model.about["metrics"], model.about["differences"])
    if (formula := model.formula()) is not None:
        _formula(formula, model.outcome)
        _say(*filter(None, [formula_call(model.formula_threshold())]))


def _explanation(result: "Explanation") -> None:
    if result.formula is not None:
        scored = tuple(result.weights["class"].unique())
        _formula(result.formula, {("value",): "value", ("risk",): "survival"}.get(scored, "classes"))
        return
    rows = result.weights.head(20).itertuples(index=False)
    _table(
        list(result.weights),
        ([f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row] for row in rows),
    )
    _say("", f"The model uses {counted(result.weights['feature'].nunique(), 'feature')}.")


def _findings(result: "CheckResult | Diagnosis") -> None:
    _say(*(f"{name}: {fact}" for name, fact in result.facts.items()))
    for problem in result.problems:
        sys.stderr.write(f"problem: {_printable(problem)}\n")
    if not result.problems:
        _say("No problems found.")


def _cohort(cohort: "Cohort") -> None:
    _say(
        f"{counted(cohort.n_samples, 'sample')} x {counted(cohort.n_features, 'feature')}, {cohort.scale} scale"
    )


_VIEWS: dict[str, Callable[[Any], None]] = {
    "demo": _evaluation,
    "evaluate": _evaluation,
    "markers": _markers,
    "audit": _audit,
    "train": _model,
    "explain": _explanation,
    "predict": _predictions,
    "check": _findings,
    "doctor": _findings,
    "convert": _cohort,
    "simulate": _cohort,
}


def _page_note(command: str, out: str) -> str:
    if command not in ("train", "predict"):
        return ""
    from omicsgpu.report.beside import page_beside

    page = page_beside(out, command)
    return "" if page is None else f", with a report in {page}"


def show(command: str, result: Any, options: dict[str, Any]) -> int:
    """Print a command's result, and return its exit code."""
    if command in _VIEWS:
        _VIEWS[command](result)
    if "out" in options:
        _say(f"Written to {options['out']}{_page_note(command, options['out'])}")
    return 2 if _VIEWS.get(command) is _findings and result.problems else 0
