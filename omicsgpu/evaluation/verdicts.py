"""What the gaps between an audit's results mean, in plain words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.evaluation.metric_names import a_metric, amount, metric_name
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.scoring import Interval
from omicsgpu.methods.lineup import Entry

REFERENCE_METHODS = {"svm": "SVM", "dca-svm": "DCA-SVM", "gra-gp": "GRA-GP"}
"""The papers' methods, which the leaks are measured against where the outcome is classes."""
_PUBLISHED = {
    "published_file_order": "Published DCA, in file order",
    "published_shuffled": "Published DCA, shuffled",
    "published_noise": "Published DCA, on noise",
}
_GAP = 0.02
"""The smallest gap in the metric that is put into words."""
_LEVEL = 0.05


def _shown(title: str) -> str:
    return REFERENCE_METHODS.get(title, title)


@dataclass(frozen=True, eq=False)
class AuditFindings:
    """An audit's results.

    Attributes:
        metric, chance: the outcome's headline metric, and what guessing scores.
        entries: the leak-free results by title. The first is the one that is audited.
        selecting: the title of the one that is also run with its features selected before the folds.
        scores: of those, and of each other check that could be run.
        n_duplicates: the pairs of near-duplicates that can fall into different folds.
    """

    metric: str
    chance: float
    entries: Mapping[str, Entry]
    selecting: str
    scores: Mapping[str, Interval]
    test: PermutationTest | None
    held_out: HeldOutBatches | None
    confounded: bool
    n_duplicates: int

    @property
    def method(self) -> str:
        return next(iter(self.entries))

    @property
    def _are_classes(self) -> bool:
        return self.metric == "balanced_accuracy"

    @property
    def _outcome(self) -> str:
        return "class" if self._are_classes else "outcome"

    @property
    def _labels(self) -> str:
        return "labels" if self._are_classes else "outcomes"

    def _amount(self, check: str) -> str:
        return amount(self.metric, self.scores[check][0])

    def _gap(self, first: str, second: str) -> float:
        return self.scores[first][0] - self.scores[second][0]

    def _points(self, gap: float, sign: str = "") -> str:
        return f"{100 * gap:{sign}.1f} points" if self._are_classes else f"{gap:{sign}.3f}".replace("-", "−")

    def _beats_chance(self, check: str) -> bool:
        return check in self.scores and self.scores[check][1] > self.chance

    def titles(self) -> dict[str, str]:
        """Each check's title, in order."""
        titles = {title: f"Leak-free: {_shown(title)}" for title in self.entries}
        if self.held_out is not None:
            titles["batches_held_out"] = f"Leak-free: {_shown(self.method)}, each batch held out"
        titles |= {
            "permuted": f"{_shown(self.method)} on permuted {self._labels}",
            "batch_only": "Batch alone",
            "depth_only": "Sequencing depth alone",
            "selected_first": f"{_shown(self.selecting)}, selected before the folds",
        }
        return titles | _PUBLISHED if self._are_classes else titles

    def meanings(self) -> dict[str, str]:
        """A sentence for each check."""
        words = {title: self._part(title) for title in self.entries} | {
            self.selecting: "Features are selected anew in each training fold.",
            "permuted": self._permuted(),
            "batch_only": self._control("batch", "the sheet names no batches"),
            "depth_only": self._control("depth", "the values are not counts"),
            "selected_first": self._selected_first(),
        }
        if self._are_classes:
            words |= self._of_the_papers()
        words[self.method] = (
            "The result to report: learned from each training fold alone. "
            f"Guessing gives {amount(self.metric, self.chance)}."
        )
        if self.held_out is not None:
            words["batches_held_out"] = self._batches_held_out(self.held_out)
        if self.confounded:
            words["batch_only"] = (
                f"{self._outcome.capitalize()} and batch cannot be told apart: each batch holds one {self._outcome}."
            )
        return words | {check: f"{self._undefined}." for check in words if self._is_undefined(check)}

    @property
    def _undefined(self) -> str:
        return f"These held-out sets leave the {metric_name(self.metric)} undefined"

    def _is_undefined(self, check: str) -> bool:
        return check in self.scores and math.isnan(self.scores[check][0])

    def _part(self, title: str) -> str:
        entry = self.entries[title]
        if not entry.layers:
            return "The clinical columns alone, which expression must improve on."
        if entry.clinical:
            return "Expression and the clinical columns together."
        if title != entry.base:
            return f"Layer {entry.layers[0]} alone."
        return "Expression alone, without the clinical columns."

    def _permuted(self) -> str:
        test = self.test
        if test is None:
            return f"Not run: no {self._labels} can be exchanged within patients and batches."
        result = f"{amount(self.metric, test.observed)} against {self._amount('permuted')}"
        verdict = "is above chance" if test.p <= _LEVEL else "has not been shown to be above chance"
        return f"{self.method} {verdict}: {result} on {len(test.permuted):,} permutations, p = {test.p:.3g}."

    def _control(self, name: str, absent: str) -> str:
        check = f"{name}_only"
        if check not in self.scores:
            return f"Not run: {absent}."
        if self._beats_chance(check):
            return (
                f"The {name} alone predicts the {self._outcome} at {self._amount(check)}, so an analysis that "
                "ignored it would be misled."
            )
        return f"The {name} alone gives {self._amount(check)}, which is compatible with chance."

    def _batches_held_out(self, result: HeldOutBatches) -> str:
        change = self._points(result.overall[self.metric] - result.overall["cross_validated"], "+")
        advice = " Report this too." if result.much_worse else ""
        return f"Training on nothing of a sample's own batch changes the result by {change}.{advice}"

    def _selected_first(self) -> str:
        leak = f"Letting the test {self._labels} choose the features"
        gain = self._gap("selected_first", self.selecting)
        if gain >= _GAP:
            return f"{leak} inflates it by {self._points(gain)}."
        return f"{leak} is a leak, though it gains little here."

    def _of_the_papers(self) -> dict[str, str]:
        dca = self._points(self._gap("dca-svm", "svm"), "+")
        words = {
            "svm": "The plain SVM, which the next rows are set against.",
            "dca-svm": f"DCA fitted inside the folds changes the SVM's result by {dca}.",
            "published_file_order": "Denoising all samples together is a leak, though it gains little here.",
            "published_shuffled": "Shuffling the file costs that protocol little or nothing here.",
            "published_noise": "On noise that protocol is compatible with chance for this file's order of labels.",
        }
        if (gain := self._gap("published_file_order", "dca-svm")) >= _GAP:
            words["published_file_order"] = (
                f"Denoising all samples together inflates it by {self._points(gain)}."
            )
        if (cost := self._gap("published_file_order", "published_shuffled")) >= _GAP:
            words["published_shuffled"] = (
                f"Shuffling the file costs {self._points(cost)}: that protocol reads its order."
            )
        if self._beats_chance("published_noise"):
            words["published_noise"] = (
                f"With no signal at all, that protocol scores {self._amount('published_noise')} on this file's "
                "order of labels, so its result here is no evidence."
            )
        return words

    def _doubts(self) -> list[str]:
        """What takes away from a result that passed the permutation test."""
        doubts = [
            f"{name} alone also predicts the {self._outcome}"
            for name in ("batch", "depth")
            if self._beats_chance(f"{name}_only")
        ]
        if self.n_duplicates:
            doubts.append("near-duplicate samples can fall into different folds")
        # Permutations keep the differences between batches, and can score far below guessing.
        if self.scores[self.method][0] <= self.chance:
            doubts.append("it does no better than guessing")
        return doubts

    def verdict(self) -> str:
        """The answer to "is this result real?"."""
        if self._is_undefined(self.method):
            return f"{self._undefined}. Use fewer --folds."
        opening = f"Without leaks, {self.method} has {a_metric(self.metric)} of {self._amount(self.method)}"
        if self.confounded:
            return f"{opening}, but {self._outcome} and batch cannot be told apart, so it may reflect the batch alone."
        if self.test is None:
            return f"{opening}, but the patients and batches allow no permutation test of it."
        if self.test.p > _LEVEL:
            verdict = f"{opening}, which has not been shown to be above chance (p = {self.test.p:.3g})."
            is_batch = not self._are_classes and self._beats_chance("batch_only")
            return f"{verdict} The batch alone predicts the outcome." if is_batch else verdict
        verdict = f"{opening}, above chance (p = {self.test.p:.3g})"
        if doubts := self._doubts():
            verdict += f", but {' and '.join(doubts)}"
        if self.entries[self.method].clinical:
            verdict += ". The clinical columns can pass that test by themselves"
        return f"{verdict}."
