"""The page of `evaluate` and `demo`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import EvaluationExhibits
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.results import nested
from omicsgpu.messages import counted
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.options import BASELINE
from omicsgpu.report import common, score_figures, shared_charts
from omicsgpu.report.common import CONFOUNDED, MOST_ROWS, by_falling, percent
from omicsgpu.report.curves import N_BINS, HeldOut
from omicsgpu.report.page import (
    UNDEFINED,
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
from omicsgpu.report.wording import About, Wording, joined

_BALANCED = "balanced_accuracy"
_TITLES = {"ppv": "PPV", "npv": "NPV", "f1": "F1", "mcc": "MCC", "auc": "AUC"}
_MOST_LINES = 7
_MOST_INTERVALS = 40
_MOST_CELLS = 800
_MOST_PAIRS = 15
_MOST_ERRORS = 20
_LEVEL = 0.05


def _title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


@dataclass(frozen=True, eq=False)
class EvaluationPage:
    metrics: pd.DataFrame
    by_class: pd.DataFrame
    differences: pd.DataFrame
    permutations: Mapping[str, PermutationTest]
    about: About
    exhibits: EvaluationExhibits

    @cached_property
    def words(self) -> Wording:
        return Wording(self.about)

    @cached_property
    def _held_out(self) -> HeldOut:
        return HeldOut(self.exhibits.validation)

    @cached_property
    def _scores(self) -> dict[str, dict[str, tuple[float, float, float]]]:
        """Method, then metric: mean, low and high."""
        scores: dict[str, dict[str, tuple[float, float, float]]] = {}
        for (method, metric), *own in self.metrics.itertuples():
            scores.setdefault(method, {})[metric] = tuple(own)
        return scores

    @property
    def _methods(self) -> list[str]:
        return list(self.exhibits.names)

    def _baseline(self, metric: str) -> float:
        return self._scores[BASELINE][metric][0]

    def _first(self, limit: int) -> tuple[list[str], str]:
        """As many methods as a figure has room for, in the run's order, and a sentence if that is not all."""
        methods = self._methods
        note = f" Of {len(methods)} methods, the first {limit} are shown." if len(methods) > limit else ""
        return methods[:limit], note

    def _answer(self) -> str:
        """Of the first method. The best of several would be a choice made after the fact."""
        method = self._methods[0]
        where = "On the test cohort" if self.words.external else "On held-out samples"
        answer = (
            f"{where}, {method} had a balanced accuracy of {percent(*self._scores[method][_BALANCED])}, "
            f"against {self._baseline(_BALANCED):.1%} for always naming the commonest class"
        )
        if self.permutations:
            p = self.permutations[method].p
            shown = "is" if p <= _LEVEL else "has not been shown to be"
            answer += f"; it {shown} above chance (permutation p = {p:.3g})"
        return answer + "." + (CONFOUNDED if self.about["cohort"]["confounded"] else "")

    def _intervals(self, name: str, metric: str, meaning: str) -> Chart | None:
        methods, note = self._first(_MOST_INTERVALS)
        scores = np.array([self._scores[method][metric] for method in methods])
        if np.isnan(scores[:, 0]).all():
            return None
        guide = ("majority baseline", self._baseline(metric))
        return Chart(
            name,
            f"{_title(metric)} against the baseline",
            f"{meaning} Bars are approximate 95% intervals; the dashed line always names the commonest class.{note}",
            score_figures.intervals(methods, scores, _title(metric), guide),
        )

    def _metrics(self) -> Table:
        positive = self.about["cohort"]["positive"]
        names = list(self._scores[self._methods[0]])
        rows: list[list[Cell]] = [
            [method, *(interval(*score) for score in self._scores[method].values())]
            for method in self._methods
        ]
        rows.append([BASELINE, *(number(self._baseline(name)) for name in names)])
        header = ["Method", *map(_title, names)]
        if self.permutations:
            header.append("Perm. p")
            for row, p in zip(
                rows, [*(f"{t.p:.3g}" for t in self.permutations.values()), UNDEFINED], strict=True
            ):
                row.append(p)
        return Table(
            "All metrics",
            "Estimates, with approximate 95% intervals below them. "
            + (
                f"The positive class is {positive}."
                if positive
                else "Metrics of one class against the rest are averaged over the classes."
            )
            + " Mutual information is in bits."
            + (
                " A dash marks what these samples leave undefined."
                if self.metrics["mean"].isna().any()
                else ""
            ),
            header,
            rows,
            range(1, len(header)),
        )

    def _by_class(self) -> Table | None:
        if not len(self.by_class):
            return None
        rows: list[list[Cell]] = [
            [method, name, *(interval(**score) for score in scores.values())]
            for method, classes in nested(self.by_class).items()
            for name, scores in classes.items()
        ]
        return Table(
            "Each class against the rest",
            "Estimates, with approximate 95% intervals below them."
            + cut_short(min(len(rows), MOST_ROWS), len(rows), "metrics.json"),
            ["Method", "Class", "Sensitivity", "Specificity", "AUC"],
            rows[:MOST_ROWS],
            range(2, 5),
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
            ["Method", "minus", *map(_title, self.differences["metric"].unique())],
            [[*pair, *pairs[pair]] for pair in shown],
            range(2, 9),
        )

    def _curves(self) -> list[Block]:
        held_out = self._held_out
        methods, note = self._first(_MOST_LINES)
        if not (n_folds := len(held_out.curve_folds)):
            return [Prose("No held-out set has more than one class, so AUC and its curves are undefined.")]
        curves = {name: held_out.mean_curves(name) for name in methods}
        averaged = f" Each line is the mean of {n_folds} folds' curves." if n_folds > 1 else ""
        if held_out.validation.positive is None:
            averaged += " Each class is set against the rest, and the classes are averaged."
        return [
            Chart(
                "roc",
                "ROC curves",
                f"Better methods bend to the top left; the dashed diagonal is guessing.{averaged}{note}",
                score_figures.roc(curves, [self._scores[name]["auc"][0] for name in methods]),
            ),
            Chart(
                "precision-recall",
                "Precision and recall",
                "Better methods stay high to the right; the dashed line is the class's share of the samples."
                f"{averaged}{note}",
                score_figures.precision_recall(curves),
            ),
        ]

    def _calibration(self) -> Chart | None:
        validation = self.exhibits.validation
        order, note = self._first(_MOST_LINES)
        methods = [name for name in order if validation.predictions[name][0].probabilistic]
        if not methods:
            return None
        is_equal = self.words.settings["priors"] == "equal"
        names = self.exhibits.names
        even = [
            title for title in methods if names[title] and (is_equal or CATALOGUE[names[title]].calibrated)
        ]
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

    def _confusions(self) -> Chart:
        classes = self.exhibits.validation.classes
        methods, note = self._first(max(1, min(8, _MOST_CELLS // len(classes) ** 2)))
        mean = ", as a mean over the repeats" if self.words.settings["repeats"] > 1 else ""
        return Chart(
            "confusion",
            "Confusion matrices",
            f"Numbers of held-out samples{mean}. The diagonal is correct; shading is the share of the row.{note}",
            score_figures.confusions({name: self._held_out.confusion(name) for name in methods}, classes),
        )

    def _batches(self) -> Table | None:
        if self.exhibits.batches is None:
            return None
        validation = self.exhibits.validation
        methods, note = self._first(_MOST_LINES)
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
        names = self.exhibits.names
        described = "; ".join(f"{title}, {words.method(name)}" for title, name in names.items())
        return [
            words.cohort(),
            words.preprocessing(names),
            f"We evaluated {counted(len(names), 'method')}: {described}.",
            words.validation(),
            words.filtering(names.values()),
            words.thresholds(names),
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
                if len(self._methods) > 1
                else ""
            ),
            (
                "No permutation test was run, so these results have not been tested against chance."
                if not (self.permutations or words.external or self.about["cohort"]["confounded"])
                else ""
            ),
        ]
        sections: dict[str, list[Block]] = {
            "Performance": [
                Prose(" ".join(cautions).strip()) if any(cautions) else None,
                self._intervals(
                    "methods", _BALANCED, "The share of each class that was right, averaged over classes."
                ),
                self._intervals(
                    "auc", "auc", "How well the scores rank the samples, whatever the threshold."
                ),
                self._metrics(),
                self._by_class(),
                self._differences(),
                shared_charts.permutation_chart(self.permutations),
            ],
            "Curves": [*self._curves(), self._calibration()],
            "Errors": [self._confusions(), self._batches(), self._misclassified()],
            "Samples": shared_charts.sample_charts(self.exhibits.sample_map, words),
        }
        closing = common.closing(words, self._paragraph(), words.steps(self.exhibits.names))
        return Page(
            "Evaluation", self._answer(), common.facts(words), self.about["notices"], sections | closing
        )
