"""The page of `evaluate` and `demo`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import EvaluationExhibits
from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.metric_names import amount, bounds, forms, metric_title
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.results import nested
from omicsgpu.messages import counted
from omicsgpu.report import common, score_figures, shared_charts
from omicsgpu.report.batch_table import held_out_sentence, held_out_table
from omicsgpu.report.class_sections import ClassSections
from omicsgpu.report.measured_charts import measured_chart
from omicsgpu.report.metric_tables import Nested, all_metrics, each_class, headline
from omicsgpu.report.outcome_words import MEANINGS, metric_notes
from omicsgpu.report.page import Block, Cell, Chart, Page, Prose, Table, cut_short, interval
from omicsgpu.report.parts import Parts
from omicsgpu.report.shared_charts import first_methods
from omicsgpu.report.shift_wording import assumptions, both_results
from omicsgpu.report.wording import About, Wording

_MOST_INTERVALS = 40
_MOST_PAIRS = 15
_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class EvaluationPage:
    metrics: pd.DataFrame
    by_class: pd.DataFrame
    differences: pd.DataFrame
    permutations: Mapping[str, PermutationTest]
    about: About
    exhibits: EvaluationExhibits
    held_out_batches: HeldOutBatches | None

    @cached_property
    def words(self) -> Wording:
        return Wording(self.about)

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.words, self._scores, self.differences.to_dict("records"))

    @property
    def _horizon(self) -> float | None:
        return self.exhibits.validation.scoring.record().get("horizon")

    @cached_property
    def _scores(self) -> Nested:
        return nested(self.metrics)

    @property
    def _methods(self) -> list[str]:
        return list(self.exhibits.names)

    @property
    def _asked_for(self) -> dict[str, str]:
        """The methods, without a second result of the first."""
        return {title: self.exhibits.names[title] for title in self.about["settings"]["methods"]}

    def _baseline(self, metric: str) -> float:
        return bounds(self._scores[self.words.scoring.baseline_title][metric])[0]

    def _headline(self, method: str) -> str:
        return headline(self._scores, method, self.about["cohort"])

    def _answer(self) -> str:
        """Of the first method. The best of several would be a choice made after the fact."""
        method = self._methods[0]
        where = "On the test cohort" if self.words.external else "On held-out samples"
        metric = self.words.scoring.headline
        is_defined = not np.isnan(self._baseline(metric))
        answer = f"{where}, {method} had {self._headline(method)}"
        if is_defined:
            answer += f", against {amount(metric, self._baseline(metric))} for {self.words.outcome.guessing}"
        if is_defined and self.permutations:
            p = self.permutations[method].p
            shown = "is" if p <= _LEVEL else "has not been shown to be"
            answer += f"; it {shown} above chance (permutation p = {p:.3g})"
        answer += "."
        if titles := both_results(self.about):
            alone, recentred = titles
            if method == alone:
                answer += " That is with each sample scored alone."
                answer += f" Centred on its own mean, it had {self._headline(recentred)}."
            else:
                answer += " That is with the cohort centred on its own mean."
                answer += f" With each sample alone, it had {self._headline(alone)}."
        if added := self._parts.answer():
            answer += f" {added}"
        if self.held_out_batches is not None and self.held_out_batches.much_worse:
            answer += f" {self.held_out_batches.warning}"
        return answer + common.caveat(self.about)

    def _intervals(self, name: str, metric: str) -> Chart | None:
        methods, note = first_methods(self._methods, _MOST_INTERVALS)
        scores = np.array([bounds(self._scores[method][metric]) for method in methods])
        if np.isnan(scores[:, 0]).all():
            return None
        guide = (f"{self.words.scoring.baseline_title} baseline", self._baseline(metric))
        most = np.ceil(11 * np.nanmax([*scores[:, 2], guide[1], 0.1])) / 10 if metric == "brier" else 1
        return Chart(
            name,
            f"{metric_title(metric)} against the baseline",
            f"{MEANINGS[metric]} Bars are approximate 95% intervals; the dashed line is for "
            f"{self.words.outcome.guessing}.{note}",
            score_figures.intervals(methods, scores, metric_title(metric), guide, most=most),
        )

    def _differences(self) -> Table | None:
        pairs: dict[tuple[str, str], list[Cell]] = {}
        for row in self.differences.itertuples():
            form = "+" + forms(row.metric, self._baseline(row.metric))[0]
            pairs.setdefault((row.method, row.versus), []).append(
                interval(row.mean, row.low, row.high, form, form)
            )
        if not pairs:
            return None
        shown = [pair for pair in pairs if len(pairs) <= _MOST_PAIRS or self._methods[0] in pair]
        return Table(
            "Paired differences",
            "One method minus another, on the same samples and resamples. Where an interval includes zero, the two "
            "have not been told apart. Intervals are not adjusted for the number of pairs."
            + cut_short(len(shown), len(pairs), "metrics.json"),
            ["Method", "minus", *map(metric_title, self.differences["metric"].unique())],
            [[*pair, *pairs[pair]] for pair in shown],
            range(2, 9),
            half=True,
        )

    def _paragraph(self) -> list[str]:
        words = self.words
        names = self._asked_for
        return [
            words.cohort(),
            words.preprocessing(names),
            f"We evaluated {counted(len(names), 'method')}: {words.results(names)}.",
            words.joining(),
            words.outcome.fitting,
            words.validation(),
            *assumptions(self.about),
            held_out_sentence(self.held_out_batches),
            words.filtering(names.values()),
            words.operating_point() or words.thresholds(names),
            "" if words.external else words.outcome.scoring,
            "" if self._horizon is None else metric_notes(self.about["cohort"], self._horizon),
            words.outcome.baseline,
            words.permutation(words.settings["permutations"]) if self.permutations else "",
        ]

    def _cautions(self) -> list[str]:
        cautions = []
        if len(self._asked_for) > 1:
            cautions.append(
                "The answer is that of the first method. The best of several, picked by these very results, would "
                "do worse on new samples."
            )
        if not (self.permutations or self.words.external or self.about["cohort"]["confounded"]):
            cautions.append(
                "No permutation test was run, so these results have not been tested against chance."
            )
        return cautions

    def page(self) -> Page:
        words = self.words
        cautions = self._cautions()
        p_values = {method: test.p for method, test in self.permutations.items()}
        sections: dict[str, list[Block]] = {
            "Performance": [
                *map(Prose, assumptions(self.about)),
                Prose(" ".join(cautions)) if cautions else None,
                self._intervals("methods", words.scoring.headline),
                self._intervals(words.scoring.secondary, words.scoring.secondary),
                *self._parts.tables(),
                None if words.are_classes else measured_chart(self.exhibits.validation, words.column),
                all_metrics("All metrics", self._scores, self.about["cohort"], p_values, self._horizon),
                each_class(nested(self.by_class), "metrics.json"),
                self._differences(),
                shared_charts.permutation_chart(self.permutations),
            ],
            "Batches": [held_out_table(self.held_out_batches)],
            **(ClassSections(self.exhibits, words).sections(self._scores) if words.are_classes else {}),
            "Samples": shared_charts.sample_charts(self.exhibits.sample_map, words),
        }
        closing = common.closing(words, self._paragraph(), words.steps(self._asked_for))
        return Page(
            "Evaluation", self._answer(), common.facts(words), self.about["notices"], sections | closing
        )
