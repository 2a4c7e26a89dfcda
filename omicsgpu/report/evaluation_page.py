"""The page of `evaluate` and `demo`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import EvaluationExhibits
from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.results import nested
from omicsgpu.messages import counted
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.options import BASELINE
from omicsgpu.report import common, score_figures, shared_charts
from omicsgpu.report.batch_table import held_out_sentence, held_out_table
from omicsgpu.report.common import CONFOUNDED, MOST_ROWS, by_falling
from omicsgpu.report.curves import N_BINS, HeldOut
from omicsgpu.report.metric_tables import (
    Nested,
    all_metrics,
    balanced_accuracy,
    bounds,
    each_class,
    metric_title,
)
from omicsgpu.report.page import (
    Block,
    Cell,
    Chart,
    Page,
    Prose,
    Table,
    cut_short,
    interval,
    number,
)
from omicsgpu.report.shared_charts import MOST_LINES, first_methods
from omicsgpu.report.shift_wording import assumptions, both_results
from omicsgpu.report.wording import About, Wording, joined

_BALANCED = "balanced_accuracy"
_MOST_INTERVALS = 40
_MOST_PAIRS = 15
_MOST_ERRORS = 20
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
    def _held_out(self) -> HeldOut:
        return HeldOut(self.exhibits.validation)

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
        return bounds(self._scores[BASELINE][metric])[0]

    def _answer(self) -> str:
        """Of the first method. The best of several would be a choice made after the fact."""
        method = self._methods[0]
        where = "On the test cohort" if self.words.external else "On held-out samples"
        answer = (
            f"{where}, {method} had {balanced_accuracy(self._scores, method)}, "
            f"against {self._baseline(_BALANCED):.1%} for always naming the commonest class"
        )
        if self.permutations:
            p = self.permutations[method].p
            shown = "is" if p <= _LEVEL else "has not been shown to be"
            answer += f"; it {shown} above chance (permutation p = {p:.3g})"
        answer += "."
        if titles := both_results(self.about):
            alone, recentred = titles
            other, way = (
                (recentred, "Centred on its own mean")
                if method == alone
                else (alone, "With each sample alone")
            )
            own = (
                "with each sample scored alone"
                if method == alone
                else "with the cohort centred on its own mean"
            )
            answer += f" That is {own}. {way}, it had {balanced_accuracy(self._scores, other)}."
        if self.held_out_batches is not None and self.held_out_batches.much_worse:
            answer += f" {self.held_out_batches.warning}"
        return answer + (CONFOUNDED if self.about["cohort"]["confounded"] else "")

    def _intervals(self, name: str, metric: str, meaning: str) -> Chart | None:
        methods, note = first_methods(self._methods, _MOST_INTERVALS)
        scores = np.array([bounds(self._scores[method][metric]) for method in methods])
        if np.isnan(scores[:, 0]).all():
            return None
        guide = ("majority baseline", self._baseline(metric))
        return Chart(
            name,
            f"{metric_title(metric)} against the baseline",
            f"{meaning} Bars are approximate 95% intervals; the dashed line always names the commonest class.{note}",
            score_figures.intervals(methods, scores, metric_title(metric), guide),
        )

    def _differences(self) -> Table | None:
        pairs: dict[tuple[str, str], list[Cell]] = {}
        for row in self.differences.itertuples():
            pairs.setdefault((row.method, row.versus), []).append(
                interval(row.mean, row.low, row.high, "+.3f", "+.3f")
            )
        if not pairs:
            return None
        shown = [pair for pair in pairs if len(pairs) <= _MOST_PAIRS or pair[1] == self._methods[0]]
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

    def _calibration(self) -> Chart | None:
        validation = self.exhibits.validation
        order, note = first_methods(self._methods, MOST_LINES)
        methods = [name for name in order if validation.predictions[name][0].probabilistic]
        if not methods:
            return None
        is_equal = self.words.settings["priors"] == "equal"
        names = self.exhibits.names
        even = [
            title for title in methods if names[title] and (is_equal or CATALOGUE[names[title]].calibrated)
        ]
        if self.words.settings.get("prevalence") is not None:
            even = []
        named = "predicted class" if validation.positive is None else "positive class"
        caption = (
            f"The probability given to the {named}, in {N_BINS} bins, against how often it was the true one. "
            "Well calibrated points lie on the diagonal; small ones rest on few samples."
        )
        if even:
            caption += f" The probabilities of {joined(even)} assume equal priors, so the classes are weighted equally."
        if len(methods) < len(order):
            caption += " Methods without probabilities are left out."
        bins = {name: self._held_out.calibration(name, equal_priors=name in even) for name in methods}
        return Chart("calibration", "Calibration", caption + note, score_figures.calibration(bins, order))

    def _batches(self) -> Table | None:
        if self.exhibits.batches is None:
            return None
        validation = self.exhibits.validation
        methods, note = first_methods(self._methods, MOST_LINES)
        names, codes = np.unique(self.exhibits.batches, return_inverse=True)
        accuracy = np.array([self._held_out.accuracy_by(method, codes) for method in methods]).T
        rows = []
        for code in by_falling(np.bincount(codes))[:MOST_ROWS]:
            sizes = Counter(validation.classes[label] for label in np.sort(validation.labels[codes == code]))
            held = ", ".join(f"{name} ({size:,})" for name, size in sizes.items())
            commonest = max(sizes.values()) / sizes.total()
            rows.append([names[code] or "(none)", held, *map(number, [*accuracy[code], commonest])])
        return Table(
            "Accuracy by batch",
            "The share of each batch's held-out samples that were right, largest batch first. A method that only "
            f"recognised the batch would reach the last column.{note}"
            + cut_short(len(rows), len(names), "predictions.tsv"),
            ["Batch", "Classes", *methods, "Commonest class"],
            rows,
            range(2, len(methods) + 3),
        )

    def _misclassified(self) -> Block:
        """Of the samples that were held out more than once: one try shows no habit."""
        held_out = self._held_out
        validation = self.exhibits.validation
        methods = self._methods
        everyone = np.arange(len(validation.labels))
        tried_again = np.bincount(held_out.samples, minlength=len(everyone)) > 1
        if not tried_again.any():
            return None
        always = np.array([held_out.accuracy_by(method, everyone) == 0 for method in methods]) & tried_again
        found = by_falling(always.sum(axis=0))[: always.any(axis=0).sum()]
        title = "Samples that are always misclassified"
        if not len(found):
            return Prose("No method was wrong about a sample every time that it was held out.", title=title)
        rows = []
        for sample in found[:_MOST_ERRORS]:
            places = np.flatnonzero(held_out.samples == sample)
            wrong = [
                method
                for method, always_wrong in zip(methods, always[:, sample], strict=True)
                if always_wrong
            ]
            calls = np.bincount(np.concatenate([held_out.predicted[method][places] for method in wrong]))
            by = f"{len(wrong)} of {len(methods)} methods" if len(", ".join(wrong)) > 40 else ", ".join(wrong)
            label = validation.classes[validation.labels[sample]]
            call = validation.classes[calls.argmax()]
            rows.append([validation.sample_ids[sample], label, call, by, str(len(places))])
        return Table(
            title,
            f"{counted(len(found), 'sample')} that some method got wrong every time. If accuracy is high otherwise, "
            "check the label and quality of any on which the methods agree. Dropping them for this reason alone "
            "would inflate the accuracy." + cut_short(len(rows), len(found), "predictions.tsv"),
            ["Sample", "Label", "Mostly called", "Always wrong in", "Times held out"],
            rows,
            [4],
        )

    def _paragraph(self) -> list[str]:
        words = self.words
        names = self._asked_for
        described = "; ".join(f"{title}, {words.method(name)}" for title, name in names.items())
        return [
            words.cohort(),
            words.preprocessing(names),
            f"We evaluated {counted(len(names), 'method')}: {described}.",
            words.validation(),
            *assumptions(self.about),
            held_out_sentence(self.held_out_batches),
            words.filtering(names.values()),
            words.operating_point() or words.thresholds(names),
            "" if words.external else "AUC was taken within each held-out set and averaged.",
            "The baseline always predicted the commonest class.",
            words.permutation(words.settings["permutations"]) if self.permutations else "",
        ]

    def page(self) -> Page:
        words = self.words
        cautions = [
            (
                "The answer is that of the first method. The best of several, picked by these very results, would "
                "do worse on new samples."
                if len(self._asked_for) > 1
                else ""
            ),
            (
                "No permutation test was run, so these results have not been tested against chance."
                if not (self.permutations or words.external or self.about["cohort"]["confounded"])
                else ""
            ),
        ]
        p_values = {method: test.p for method, test in self.permutations.items()}
        sections: dict[str, list[Block]] = {
            "Performance": [
                *map(Prose, assumptions(self.about)),
                Prose(" ".join(cautions).strip()) if any(cautions) else None,
                self._intervals(
                    "methods", _BALANCED, "The share of each class that was right, averaged over classes."
                ),
                self._intervals(
                    "auc", "auc", "How well the scores rank the samples, whatever the threshold."
                ),
                all_metrics("All metrics", self._scores, self.about["cohort"]["positive"], p_values),
                each_class(nested(self.by_class), "metrics.json"),
                self._differences(),
                shared_charts.permutation_chart(self.permutations),
            ],
            "Batches": [held_out_table(self.held_out_batches)],
            "Curves": [*shared_charts.curve_charts(self._held_out, self._scores), self._calibration()],
            "Errors": [shared_charts.confusion_chart(self._held_out), self._batches(), self._misclassified()],
            "Samples": shared_charts.sample_charts(self.exhibits.sample_map, words),
        }
        closing = common.closing(words, self._paragraph(), words.steps(self._asked_for))
        return Page(
            "Evaluation", self._answer(), common.facts(words), self.about["notices"], sections | closing
        )
