"""The parts that the pages of several commands share."""

from collections.abc import Mapping, Sequence

import numpy as np

from omicsgpu.evaluation.exhibits import Signals
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.messages import counted
from omicsgpu.report import feature_figures, score_figures
from omicsgpu.report.page import Block, Chart, Prose, Table, cut_short
from omicsgpu.report.wording import Step, Wording, class_sizes

MOST_ROWS = 50
CONFOUNDED = (
    " Each batch holds one class, so class and batch cannot be told apart: this may reflect the batch alone."
)
_MOST_HISTOGRAMS = 9


def facts(words: Wording) -> dict[str, str]:
    cohort = words.about["cohort"]
    groups = f", in {cohort['n_groups']:,} groups" if cohort["n_groups"] < cohort["n_samples"] else ""
    known = {
        "Training samples" if words.external else "Samples": f"{cohort['n_samples']:,}{groups}",
        "Features": f"{cohort['n_features']:,}, {cohort['scale']} scale",
        "Classes": class_sizes(cohort["classes"]),
        "Positive class": cohort["positive"],
        "Validation": words.protocol,
        "Test samples": words.external and class_sizes(words.about["test"]["classes"]),
    }
    return {name: fact for name, fact in known.items() if fact}


def percent(mean: float, low: float, high: float) -> str:
    return f"{mean:.1%} (95% interval {low:.1%} to {high:.1%})"


def permutation_chart(tests: Mapping[str, PermutationTest]) -> Chart | None:
    if not tests:
        return None
    shown = dict(list(tests.items())[:_MOST_HISTOGRAMS])
    size = len(next(iter(tests.values())).permuted)
    return Chart(
        "permutations",
        "Permutation test",
        f"The whole procedure was run again on {counted(size, 'permutation')} of the labels. A result is above "
        "chance when the real labels lie to the right of nearly all of them. The smallest possible p is "
        f"{1 / (1 + size):.3g}."
        + (" The p-values are not adjusted for the number of methods." if len(tests) > 1 else "")
        + cut_short(len(shown), len(tests), "the table of metrics"),
        score_figures.permutations(shown),
    )


def signals_chart(signals: Signals | None, words: Wording) -> Chart | None:
    if signals is None:
        return None
    cohort = words.about["cohort"]
    before, after = signals.series()
    which = "all" if len(after) == cohort["n_samples"] else f"{len(after):,} of the"
    return Chart(
        "dca-signals",
        "Signals before and after DCA",
        f"Points are measured values of {counted(len(before.names), 'variable feature')}, and the line is what DCA "
        f"keeps of them. For this figure alone, {which} {'training ' if words.external else ''}samples were ordered by "
        "their first principal component and denoised together, without labels. No result comes from these "
        f"values: dca-svm fits DCA on {words.training}.",
        feature_figures.signals(before, after, list(cohort["classes"]), words.unit),
    )


def closing(words: Wording, paragraph: Sequence[str], steps: Sequence[Step]) -> dict[str, list[Block]]:
    """The sections with which every page ends."""
    about = words.about
    columns = [f"{role} from {name!r}" for role, name in about["cohort"]["columns"].items() if name]
    run = {
        "Seed": str(words.settings["seed"]),
        "Device": about["device"],
        "Sheet columns": ", ".join(columns),
        "Versions": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
    }
    inputs = [
        (
            item["role"].replace("_", " "),
            item["file"] or "none: the values, names and sheet as read",
            f"{item['bytes']:,}",
            item["sha256"] or "not computed: the input is large, and the run wrote no report",
        )
        for item in about["inputs"]
    ]
    return {
        "Methods": [
            Table(
                "What each step was fitted on",
                "Accuracy is inflated when a step behind it learns from the samples to be predicted, above all "
                "from their labels.",
                ["Step", "Fitted on"],
                steps,
            ),
            Prose(" ".join(filter(None, paragraph)), quotable=True, title="A paragraph for your paper"),
        ],
        "Provenance": [
            Table("Run", "", [], list(run.items())),
            Table(
                "Inputs",
                "A file's hash is the one that sha256sum prints.",
                ["Input", "File", "Bytes", "SHA-256"],
                inputs,
                [2],
            ),
        ],
    }


def by_falling(values: np.ndarray) -> np.ndarray:
    """Positions from the largest value down, with NaN last."""
    return np.argsort(-np.asarray(values, float), kind="stable")
