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
from omicsgpu.report.metric_tables import all_metrics, each_class, headline
from omicsgpu.report.outcome_words import outcome_summary, with_outcome
from omicsgpu.report.page import UNDEFINED, Block, Cell, Page, Prose, Table, cut_short, number
from omicsgpu.report.readouts import Readout, readout_of
from omicsgpu.report.wording import About, Wording

EXPLAINED = 20
"""How many of a sample's largest contributions the page chooses from."""
_MOST_SAMPLES = 200
_LEAST_SAMPLES = 20
_MOST_VALUES = 1 << 23
"""Explaining a sample costs more than calling it, so a model of many features has fewer explained."""
_FIGURES_FROM = 10
_REASONS = 3
_FLAGS = {
    "far_from_training": "unlike anything in training",
    "other_laboratory": "from another laboratory, or in other units",
    "covariate_out_of_range": "a clinical number lies far outside its range in training",
    "missing_features": "some features were filled in",
    "other_scale": "on another scale than training",
    "denoised": "denoised with other samples",
}


def listed_samples(model: Model, calls: pd.DataFrame) -> np.ndarray:
    """The rows that the page explains: flagged samples first, and then as `Readout.keys` has them."""
    by_id = np.argsort(np.argsort(calls["sample"].to_numpy()))
    is_clean = calls["flags"].to_numpy() == ""
    limit = min(_MOST_SAMPLES, max(_LEAST_SAMPLES, _MOST_VALUES // model_tables.n_features(model)))
    return np.lexsort((by_id, readout_of(calls, {}).keys(), is_clean))[:limit]


def _flags(flags: str) -> str:
    return "; ".join(_FLAGS.get(flag, flag.replace("_", " ")) for flag in flags.split(";"))


def _move(size: float) -> str:
    return number(size, "+.2g" if abs(size) < 99 else "+,.0f")


def _terms(titles: np.ndarray, moves: np.ndarray, sign: int) -> str:
    """The largest moves of one sign."""
    largest = [place for place in common.by_falling(sign * moves)[:_REASONS] if sign * moves[place] > 0]
    terms = [f"{titles[place]}\N{NO-BREAK SPACE}{_move(moves[place])}" for place in largest]
    return ", ".join(terms) or UNDEFINED


@dataclass(frozen=True, eq=False)
class PredictionPage:
    """What the page shows, from which `html` makes it.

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

    @cached_property
    def _words(self) -> Wording:
        return Wording(self.model.about)

    @cached_property
    def _readout(self) -> Readout:
        return readout_of(self.calls, self.priors)

    def _one_call(self) -> str:
        [flags] = self.calls["flags"]
        sentences = [
            self._readout.of_one(),
            self._words.operating_point(),
            f"It is flagged: {_flags(flags)}." if flags else "",
        ]
        return " ".join(filter(None, sentences))

    def _many_calls(self) -> str:
        n_flagged = (self.calls["flags"] != "").sum()
        flagged = f" It flagged {n_flagged:,}, whose {self._readout.noun}s need care." if n_flagged else ""
        return f"In {len(self.calls):,} samples, the model {self._readout.of_many()}.{flagged}"

    def _against(self) -> str:
        """A further sentence for the answer, if the samples' outcomes give the headline metric in full."""
        if self.scored is None:
            return ""
        record = self.scored.record
        words = self._words
        is_undefined = np.isnan(record["metrics"][words.title][words.scoring.headline]["mean"])
        if is_undefined or not all(record.get("classes", {}).values()):
            return ""
        return (
            f" Against the {words.outcome.labels} it had {headline(record['metrics'], words.title, record)}."
        )

    def _answer(self) -> str:
        answer = self._one_call() if len(self.calls) == 1 else self._many_calls()
        return answer + self._against() + common.caveat(self.model.about)

    @cached_property
    def _reasons(self) -> dict[str, tuple[str, str]]:
        """For each listed sample, the features that spoke most for its call or raised its score, and the reverse."""
        positive = self.model.about["cohort"].get("positive")
        calls = self.calls["predicted"] if self.model.classes else self.model.outputs * len(self.calls)
        called = dict(zip(self.calls["sample"], calls, strict=True))
        table = self.contributions[~self.contributions["feature"].isin([OTHERS, BASELINE])]
        reasons = {}
        for (sample, name), own in table.groupby(["sample", "class"], sort=False):
            if name in (called[sample], positive):
                moves = own["contribution"].to_numpy() * (1 if name == called[sample] else -1)
                titles = common.names_in(own).titles()
                if self._words.layers:
                    titles = np.array(
                        [f"{title} ({part})" for title, part in zip(titles, own["layer"], strict=True)]
                    )
                reasons[sample] = _terms(titles, moves, 1), _terms(titles, moves, -1)
        return reasons

    def _samples(self) -> Table:
        readout = self._readout
        rows = listed_samples(self.model, self.calls)
        shown = self.calls.iloc[rows]
        columns: dict[str, Sequence[Cell]] = {"Sample": shown["sample"].tolist()}
        if self.scored is not None:
            columns[readout.observed] = [label or UNDEFINED for label in self.scored.labels[rows]]
        columns |= readout.columns(rows)
        reasons = [self._reasons.get(sample, (UNDEFINED, UNDEFINED)) for sample in shown["sample"]]
        for side, heading in enumerate(readout.sides):
            columns[heading] = [own[side] for own in reasons]
        if (shown["flags"] != "").any():
            columns["Flags"] = [_flags(flags) for flags in shown["flags"]]
        order = f"Flagged samples come first, and then {readout.order}. " if len(rows) > 1 else ""
        return Table(
            f"Each sample's {readout.noun}, and why",
            f"{order}{readout.meaning()} Beside a feature is how far it moved the score, by differing from "
            "its mean in training. These are the largest moves: omicsgpu explain gives the rest. "
            + self._words.operating_point()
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
                f"The {self._words.outcome.labels} in {record['label']!r} {self._words.outcome.verb} "
                f"{outcome_summary(record)}. These figures estimate accuracy only if none of these samples, or "
                "their patients, trained the model."
            ),
            all_metrics("Metrics on these samples", record["metrics"], record, horizon=record.get("horizon")),
            each_class(record["by_class"], "the result's attrs"),
        ]

    def _page(self, of_calls: Sequence[Block], of_labels: Sequence[Block]) -> Page:
        about = self.model.about
        cohort = about["cohort"]
        trained = f"{cohort['n_samples']:,} samples {with_outcome(cohort)}"
        heading = f"{self._readout.noun.capitalize()}s"
        facts = {
            "Samples": f"{len(self.calls):,}",
            heading: self._readout.summary(),
            "Model": f"{self._words.title}, on {counted(model_tables.n_features(self.model), 'feature')}",
            "Trained on": outcome_summary(cohort) if self.model.classes else trained,
            "In its validation": model_tables.validated(self.model),
        }
        sections: dict[str, Sequence[Block]] = {
            heading: [*of_calls, self._samples()],
            f"Against the {self._words.outcome.labels}": [*self._against_labels(), *of_labels],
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
            of_calls = [prediction_charts.of_calls(self.model, self._readout)]
            page = self._page(of_calls, prediction_charts.against_labels(self.scored))
            return page.html(page.images())
