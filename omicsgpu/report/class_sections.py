"""The sections of an evaluation's page that only classes have."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.evaluation.exhibits import EvaluationExhibits
from omicsgpu.messages import counted
from omicsgpu.report import score_figures, shared_charts
from omicsgpu.report.common import MOST_ROWS, by_falling
from omicsgpu.report.curves import N_BINS, HeldOut
from omicsgpu.report.metric_tables import Nested
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import Block, Chart, Prose, Table, cut_short, number
from omicsgpu.report.shared_charts import MOST_LINES, first_methods
from omicsgpu.report.wording import SPECS, Wording

_MOST_ERRORS = 20


@dataclass(frozen=True, eq=False)
class ClassSections:
    exhibits: EvaluationExhibits
    words: Wording

    @cached_property
    def _held_out(self) -> HeldOut:
        return HeldOut(self.exhibits.validation)

    @property
    def _methods(self) -> list[str]:
        return list(self.exhibits.names)

    def _calibration(self) -> Chart | None:
        validation = self.exhibits.validation
        order, note = first_methods(self._methods, MOST_LINES)
        methods = [name for name in order if validation.predictions[name][0].probabilistic]
        if not methods:
            return None
        is_equal = self.words.settings["priors"] == "equal"
        names = self.exhibits.names
        even = [title for title in methods if names[title] and (is_equal or SPECS[names[title]].calibrated)]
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

    def sections(self, metrics: Nested) -> dict[str, list[Block]]:
        return {
            "Curves": [*shared_charts.curve_charts(self._held_out, metrics), self._calibration()],
            "Errors": [shared_charts.confusion_chart(self._held_out), self._batches(), self._misclassified()],
        }
