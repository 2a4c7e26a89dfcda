"""The page of `predict`. For a few samples it has tables alone, and so loads no matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from omicsgpu.evaluation.scored_calls import ScoredCalls
from omicsgpu.messages import counted
from omicsgpu.model.explanation import BASELINE, OTHERS
from omicsgpu.model.model import Model
from omicsgpu.report import common, model_tables
from omicsgpu.report.common import CONFOUNDED
from omicsgpu.report.metric_tables import all_metrics, balanced_accuracy, each_class
from omicsgpu.report.page import UNDEFINED, Bar, Block, Cell, Page, Prose, Table, cut_short, number
from omicsgpu.report.wording import About, Wording, assumed, class_sizes, joined

EXPLAINED = 20
"""How many of a sample's largest contributions the page chooses from."""
_MOST_SAMPLES = 200
_LEAST_SAMPLES = 20
_MOST_VALUES = 1 << 23
"""Explaining a sample costs more than calling it, so a model of many features has fewer explained."""
_FIGURES_FROM = 10
_MOST_NAMED = 4
_REASONS = 3
_FLAGS = {
    "far_from_training": "unlike anything in training",
    "other_laboratory": "from another laboratory, or in other units",
    "missing_features": "some features were filled in",
    "other_scale": "on another scale than training",
    "denoised": "denoised with other samples",
}


def _sureness(calls: pd.DataFrame) -> np.ndarray:
    """The probability of each sample's called class."""
    return np.array([row[f"p_{row['predicted']}"] for row in calls.to_dict("records")])


def listed_samples(model: Model, calls: pd.DataFrame) -> np.ndarray:
    """The rows that the page explains: flagged samples first, and then the least sure."""
    by_id = np.argsort(np.argsort(calls["sample"].to_numpy()))
    is_clean = calls["flags"].to_numpy() == ""
    limit = min(_MOST_SAMPLES, max(_LEAST_SAMPLES, _MOST_VALUES // len(model.features)))
    return np.lexsort((by_id, _sureness(calls).round(6), is_clean))[:limit]


def _flags(flags: str) -> str:
    return "; ".join(_FLAGS.get(flag, flag.replace("_", " ")) for flag in flags.split(";"))


def _terms(titles: np.ndarray, moves: np.ndarray, sign: int) -> str:
    """The largest moves of one sign."""
    largest = [place for place in common.by_falling(sign * moves)[:_REASONS] if sign * moves[place] > 0]
    terms = [f"{titles[place]}\N{NO-BREAK SPACE}{number(moves[place], '+.2g')}" for place in largest]
    return ", ".join(terms) or UNDEFINED


@dataclass(frozen=True, eq=False)
class PredictionPage:
    """
    Attributes:
        contributions: of the `listed_samples`.
        priors: the shares of the classes that the probabilities assume.
        inputs: the records of `InputHashes`.
    """

    model: Model
    calls: pd.DataFrame
    scored: ScoredCalls | None
    contributions: pd.DataFrame
    priors: Mapping[str, float]
    notices: Sequence[str]
    inputs: Sequence[About]

    @property
    def _method(self) -> str:
        return self.model.about["settings"]["method"]

    @cached_property
    def _counts(self) -> dict[str, int]:
        return {name: int((self.calls["predicted"] == name).sum()) for name in self.model.classes}

    def _one_call(self) -> str:
        [(sample, call, flags)] = self.calls[["sample", "predicted", "flags"]].to_numpy()
        sentences = [
            f"{sample} is called {call}, with a probability of {_sureness(self.calls)[0]:.1%}",
            f"under {assumed(self.priors)}.",
            Wording(self.model.about).operating_point(),
            f"It is flagged: {_flags(flags)}." if flags else "",
        ]
        return " ".join(filter(None, sentences))

    def _many_calls(self) -> str:
        counts = [f"{size:,} as {name}" for name, size in self._counts.items() if size]
        called = joined(counts) if len(counts) <= _MOST_NAMED else f"{len(counts)} different classes"
        n_flagged = (self.calls["flags"] != "").sum()
        flagged = f" It flagged {n_flagged:,}, whose calls need care." if n_flagged else ""
        return f"In {len(self.calls):,} samples, the model called {called}.{flagged}"

    def _answer(self) -> str:
        answer = self._one_call() if len(self.calls) == 1 else self._many_calls()
        if self.scored is not None and all(self.scored.record["classes"].values()):
            accuracy = balanced_accuracy(self.scored.record["metrics"], self._method)
            answer += f" Against the labels it had {accuracy}."
        return answer + (CONFOUNDED if self.model.about["cohort"]["confounded"] else "")

    @cached_property
    def _reasons(self) -> dict[str, tuple[str, str]]:
        """For each listed sample, the features that spoke most for its call, and most against it."""
        positive = self.model.about["cohort"]["positive"]
        called = dict(zip(self.calls["sample"], self.calls["predicted"], strict=True))
        table = self.contributions[~self.contributions["feature"].isin([OTHERS, BASELINE])]
        reasons = {}
        for (sample, name), own in table.groupby(["sample", "class"], sort=False):
            if name in (called[sample], positive):
                moves = own["contribution"].to_numpy() * (1 if name == called[sample] else -1)
                titles = common.names_in(own).titles()
                reasons[sample] = _terms(titles, moves, 1), _terms(titles, moves, -1)
        return reasons

    def _samples(self) -> Table:
        rows = listed_samples(self.model, self.calls)
        shown = self.calls.iloc[rows]
        columns: dict[str, Sequence[Cell]] = {"Sample": shown["sample"].tolist()}
        if self.scored is not None:
            columns["Label"] = [label or UNDEFINED for label in self.scored.labels[rows]]
        reasons = [self._reasons.get(sample, (UNDEFINED, UNDEFINED)) for sample in shown["sample"]]
        columns["Call"] = shown["predicted"].tolist()
        columns["Its probability"] = [Bar(number(share, ".1%"), share) for share in _sureness(shown)]
        columns["For the call"] = [own[0] for own in reasons]
        columns["Against it"] = [own[1] for own in reasons]
        if (shown["flags"] != "").any():
            columns["Flags"] = [_flags(flags) for flags in shown["flags"]]
        return Table(
            "Each sample's call, and why",
            f"{'Flagged samples come first, and then the least sure. ' if len(rows) > 1 else ''}Probabilities "
            f"assume {assumed(self.priors)}. Beside a feature is how far it moved the score, by differing from "
            "its mean in training. These are the largest moves: omicsgpu explain gives the rest. "
            + Wording(self.model.about).operating_point()
            + cut_short(len(rows), len(self.calls), "the table of predictions"),
            list(columns),
            list(zip(*columns.values(), strict=True)),
        )

    def _against_labels(self) -> list[Block]:
        if self.scored is None:
            return []
        record = self.scored.record
        return [
            Prose(
                f"The labels in {record['label']!r} are {class_sizes(record['classes'])}. These figures estimate "
                "accuracy only if none of these samples, or their patients, trained the model."
            ),
            all_metrics("Metrics on these samples", record["metrics"], record["positive"]),
            each_class(record["by_class"], "the result's attrs"),
        ]

    def _page(self, of_calls: Sequence[Block], of_labels: Sequence[Block]) -> Page:
        about = self.model.about
        facts = {
            "Samples": f"{len(self.calls):,}",
            "Calls": class_sizes(self._counts),
            "Model": f"{self._method}, on {counted(len(self.model.features), 'feature')}",
            "Trained on": class_sizes(about["cohort"]["classes"]),
            "In its validation": model_tables.validated(self.model),
        }
        sections: dict[str, Sequence[Block]] = {
            "Calls": [*of_calls, self._samples()],
            "Against the labels": [*self._against_labels(), *of_labels],
            "The model": model_tables.model_blocks(self.model),
            "Its validation": [
                *model_tables.validation_blocks(self.model),
                Prose(" ".join(about["notices"]), title="Notices from training")
                if about["notices"]
                else None,
            ],
            "Provenance": [common.run_table("Training", about), common.inputs_table(self.inputs)],
        }
        return Page("Predictions", self._answer(), facts, self.notices, sections)

    def html(self) -> str:
        if len(self.calls) < _FIGURES_FROM:
            return self._page([], []).html({})
        from omicsgpu.report import prediction_charts
        from omicsgpu.report.canvas import styled

        with styled():
            of_calls = [prediction_charts.probabilities(self.model, self.calls, _sureness(self.calls))]
            page = self._page(of_calls, prediction_charts.against_labels(self.scored))
            return page.html(page.images())
