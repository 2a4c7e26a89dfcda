"""The text and tables that the pages of several commands share. Nothing here loads matplotlib."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.report.outcome_words import joined, kind_of, outcome_summary
from omicsgpu.report.page import Block, Cell, Prose, Table
from omicsgpu.report.wording import About, Step, Wording

MOST_ROWS = 50
CONFOUNDED = (
    " Each batch holds one class, so class and batch cannot be told apart: this may reflect the batch alone."
)


def caveat(about: About) -> str:
    """A further sentence for a page's answer, if the batch gives the outcome away."""
    if not about["cohort"]["confounded"]:
        return ""
    return CONFOUNDED if kind_of(about["cohort"]) == "classes" else CONFOUNDED.replace("class", "outcome")


def facts(words: Wording) -> dict[str, str]:
    cohort = words.about["cohort"]
    groups = f", in {cohort['n_groups']:,} groups" if cohort["n_groups"] < cohort["n_samples"] else ""
    known = {
        "Training samples" if words.external else "Samples": f"{cohort['n_samples']:,}{groups}",
        "Features": f"{cohort['n_features']:,}, {cohort['scale']} scale",
        **{
            f"Layer {name}": f"{layer['n_features']:,} features, {layer['scale']} scale"
            for name, layer in words.layers.items()
        },
        words.outcome.title: outcome_summary(cohort),
        "Positive class": cohort.get("positive"),
        "Clinical columns": words.covariates and joined(words.covariates),
        "Validation": words.protocol,
        "Test samples": words.external and words.test_samples,
    }
    return {name: fact for name, fact in known.items() if fact}


def names_in(table: pd.DataFrame) -> FeatureNames:
    """Of a table with a row for each feature, and their genes and symbols where those are known."""
    ids = table["feature"].to_numpy(object)
    genes = table["gene"].to_numpy(object) if "gene" in table else None
    symbols = table["symbol"].to_numpy(object) if "symbol" in table else None
    return FeatureNames(ids, genes, symbols)


def feature_cells(table: pd.DataFrame) -> list[Cell]:
    """Each feature's title, over its ID if the title lacks that."""
    names = names_in(table)
    return [
        title if name in title else (title, name)
        for title, name in zip(names.titles(), names.ids, strict=True)
    ]


def percent(mean: float, low: float, high: float) -> str:
    return f"{mean:.1%} (95% interval {low:.1%} to {high:.1%})"


def methods_section(paragraph: Sequence[str], steps: Sequence[Step]) -> list[Block]:
    return [
        Table(
            "What each step was fitted on",
            "Accuracy is inflated when a step behind it learns from the samples to be predicted, above all "
            "from their labels.",
            ["Step", "Fitted on"],
            steps,
        ),
        Prose(" ".join(filter(None, paragraph)), quotable=True, title="A paragraph for your paper"),
    ]


def run_table(title: str, about: About) -> Table:
    columns = [f"{role} from {name!r}" for role, name in about["cohort"]["columns"].items() if name]
    run = {
        "Seed": str(about["settings"]["seed"]),
        "Device": about["device"],
        "Sheet columns": ", ".join(columns),
        "Versions": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
    }
    return Table(title, "", [], list(run.items()))


def inputs_table(records: Sequence[About]) -> Table:
    """`records` are those of `InputHashes`."""
    rows = [
        (
            item["role"].replace("_", " "),
            item["file"] or "none: the values, names and sheet as read",
            f"{item['bytes']:,}",
            item["sha256"] or "not computed: the input is large, and the run wrote no report",
        )
        for item in records
    ]
    caption = "A file's hash is the one that sha256sum prints."
    return Table("Inputs", caption, ["Input", "File", "Bytes", "SHA-256"], rows, [2])


def closing(words: Wording, paragraph: Sequence[str], steps: Sequence[Step]) -> dict[str, list[Block]]:
    """The sections with which the page of every run that learns ends."""
    return {
        "Methods": methods_section(paragraph, steps),
        "Provenance": [run_table("Run", words.about), inputs_table(words.about["inputs"])],
    }


def by_falling(values: np.ndarray) -> np.ndarray:
    """Positions from the largest value down, with NaN last."""
    return np.argsort(-np.asarray(values, float), kind="stable")
