"""A run's methods on all its layers and covariates: what is cross-validated, and permuted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.data.outcome import Outcome
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.runner import by_split, bytes_per_fold, in_order, of_part
from omicsgpu.methods.base import Blendable, Method, Prediction, final
from omicsgpu.methods.clinical import Clinical
from omicsgpu.methods.lineup import Entry
from omicsgpu.methods.operating_point import Aim, AtOperatingPoint
from omicsgpu.methods.stacking import Reading, stacked
from omicsgpu.options import MAIN_LAYER
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.preprocessing import Preprocessing, TrainingSets


class LayerStudy(NamedTuple):
    """One matrix, and what each training set does to it before any method."""

    study: Study
    preprocessing: Preprocessing


@dataclass(frozen=True)
class _AllSamples:
    """A method whose `held_out` has a row for every sample of every problem, so that it shares the runner's passes."""

    method: Blendable

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return self.method.summaries(folds)

    def held_out(self, folds: Folds) -> Prediction:
        return Prediction(self.method.cross_fitted(folds).transpose(0, 2, 1).reshape(-1, folds.n_outputs))


class _Results(NamedTuple):
    """By title: what `Method.held_out` gives of the lone methods, and the stacked scores of the joint ones."""

    folds: Folds
    lone: dict[str, Prediction]
    joint: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Experiment:
    """Some methods on one cohort's layers and clinical columns, ready to be fitted to any training sets.

    Attributes:
        entries: the rows of the results, by title.
        methods: by the titles that the entries name as their `base`.
        aim: the operating point, if one was asked for.
    """

    layers: Mapping[str, LayerStudy]
    clinical: Clinical | None
    outcome: Outcome
    groups: np.ndarray
    entries: Mapping[str, Entry]
    methods: Mapping[str, Any]
    aim: Aim | None = None

    @property
    def study(self) -> Study:
        return self.layers[MAIN_LAYER].study

    @property
    def bytes_per_fold(self) -> int:
        n_scores = self.outcome.n_outputs * (1 + sum(entry.is_joint for entry in self.entries.values()))
        return sum(
            bytes_per_fold(study, n_scores, preprocessing.n_terms)
            for study, preprocessing in self.layers.values()
        )

    def only(self, *titles: str) -> "Experiment":
        return replace(self, entries={title: self.entries[title] for title in titles})

    def fork(self) -> "Experiment":
        """See `Study.fork`."""
        layers = {name: layer._replace(study=layer.study.fork()) for name, layer in self.layers.items()}
        return replace(self, layers=layers)

    def lone_method(self, title: str) -> Method:
        method = self.methods[self.entries[title].base]
        return method if self.aim is None else AtOperatingPoint(method, self.aim)

    def _on_layer(
        self, name: str, outcome: Outcome, train: np.ndarray, sets: TrainingSets | None
    ) -> tuple[dict[str, Prediction], dict[str, np.ndarray]]:
        """The lone methods' predictions by title, and the others' cross-fitted scores by their base."""
        entries = {title: entry for title, entry in self.entries.items() if name in entry.layers}
        if not entries:
            return {}, {}
        lone = {title: self.lone_method(title) for title, entry in entries.items() if not entry.is_joint}
        bases = {f"{entry.base} on {name}": entry.base for entry in entries.values() if entry.is_joint}
        study, preprocessing = self.layers[name]
        sets = sets or preprocessing.fit(study, outcome, self.groups, train)
        methods = lone | {key: _AllSamples(self.methods[base]) for key, base in bases.items()}
        parts = [of_part(methods, part) for part in sets.parts]
        scores = {base: np.empty((len(train), outcome.n_outputs, train.shape[1])) for base in bases.values()}
        for problems, part in zip(sets.problems, parts, strict=True):
            for key, base in bases.items():
                by_sample = part[key].scores.reshape(len(problems), train.shape[1], -1)
                scores[base][problems] = by_sample.swapaxes(1, 2)
        return {title: in_order(sets, [part[title] for part in parts]) for title in lone}, scores

    def _results(self, outcome: Outcome, train: np.ndarray, sets: TrainingSets | None = None) -> _Results:
        lone: dict[str, Prediction] = {}
        scores = {}
        for name in self.layers:
            predictions, scores[name] = self._on_layer(
                name, outcome, train, sets if name == MAIN_LAYER else None
            )
            lone |= predictions
        folds = Folds.of(self.study, Transform(), outcome, self.groups, train)
        clinical = []
        if self.clinical is not None and any(entry.clinical for entry in self.entries.values()):
            clinical = [self.clinical.cross_fitted(folds)]
        joint = {}
        for title, entry in self.entries.items():
            if entry.is_joint:
                parts = [scores[name][entry.base] for name in entry.layers]
                joint[title] = stacked(folds, parts + clinical if entry.clinical else parts).scores
        return _Results(folds, lone, joint)

    def _by_problem(self, folds: Folds, scores: np.ndarray) -> list[Prediction]:
        """Of each problem's held-out samples."""
        return [
            Reading.fit(folds.take(slice(problem, problem + 1)), own, self.aim).prediction(own.T[~train])
            for problem, (own, train) in enumerate(zip(scores, folds.train, strict=True))
        ]

    def held_out(self, outcome: Outcome, train: np.ndarray) -> dict[str, Prediction]:
        """Each entry's as `Method.held_out` gives it. The outcome may have a row for each row of `train`."""
        folds, predictions, joint = self._results(outcome, train)
        for title, scores in joint.items():
            if self.aim is None:
                predictions[title] = final(folds, scores)
            else:
                predictions[title] = Prediction.joined(self._by_problem(folds, scores))
        return {title: predictions[title] for title in self.entries}

    def cross_validate(self, splits: Splits, sets: TrainingSets | None = None) -> dict[str, list[Prediction]]:
        """Each entry's prediction for each split's test samples. `sets` are the main layer's, if they were made."""
        folds, lone, joint = self._results(self.outcome, splits.train, sets)
        predictions = {title: by_split(prediction, splits) for title, prediction in lone.items()}
        for title, scores in joint.items():
            rows = zip(self._by_problem(folds, scores), splits.train, splits.test, strict=True)
            predictions[title] = [prediction.take(test[~train]) for prediction, train, test in rows]
        return {title: predictions[title] for title in self.entries}
