"""Validation on another cohort."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.alignment import MISSING, locate, restricted
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import codes_of
from omicsgpu.data.design import Design, refuse_denoised
from omicsgpu.data.matrix import spans
from omicsgpu.data.names import folded
from omicsgpu.data.outcome import Classes, Outcome
from omicsgpu.data.outcome_columns import read_outcome
from omicsgpu.data.replicates import distinctive_samples
from omicsgpu.data.roles import entries_for, labels_of
from omicsgpu.engine.source import Source
from omicsgpu.evaluation.outcome_scales import other_scale
from omicsgpu.evaluation.results import Validation
from omicsgpu.messages import InputError, counted, listing
from omicsgpu.methods.base import Prediction
from omicsgpu.model.intake import naming_layer
from omicsgpu.model.model import Assessment, Model
from omicsgpu.model.preparation import require_counts
from omicsgpu.model.prevalence import Prevalence
from omicsgpu.study.study import Study

_DISTINCTIVE_FEATURES = 20
"""On fewer features, two samples can be equal by chance."""


def _weighted_sums(cohort: Cohort, weights: np.ndarray) -> np.ndarray:
    return np.sum([weights[span] @ cohort.values[span] for span in spans(cohort.values.shape)], axis=0)


def _copies(training: Cohort, test: Cohort, rows: np.ndarray) -> np.ndarray:
    """Which test samples equal a training sample on the shared features, going by a randomly weighted sum."""
    if len(rows) < _DISTINCTIVE_FEATURES:
        return np.zeros(test.n_samples, bool)
    weights = np.random.default_rng(0).random(len(rows))
    placed = np.zeros(test.n_features + len(test.zero_features))
    placed[rows] = weights
    ours = _weighted_sums(training, weights)
    theirs = _weighted_sums(test, placed)
    return np.array([np.isclose(ours, total, rtol=1e-13, atol=0).any() for total in theirs])


def _copies_in_layer(training: Cohort, test: Cohort, rows: np.ndarray) -> np.ndarray:
    """As `_copies`, of the training samples that no unrelated one would match in this layer."""
    distinctive = np.flatnonzero(distinctive_samples(training))
    if not len(distinctive):
        return np.zeros(test.n_samples, bool)
    return _copies(training.select(distinctive), test, rows)


def _with_outcome(design: Design, test: Cohort, notify: Callable[[str], None]) -> tuple[Cohort, Outcome]:
    """The test samples that can be scored, and their outcome."""
    if design.outcome.kind != "classes":
        notices: list[str] = []
        with in_test_cohort():
            places, outcome, _ = read_outcome(test, notices, design.outcome.kind)
        for message in notices:
            notify(f"In the test cohort: {message}")
        return test.select(places), outcome
    names = labels_of(test)
    codes = {folded(name): code for code, name in enumerate(design.classes)}
    labels = np.array([codes.get(folded(name), -1) for name in names])
    unknown, sizes = np.unique(names[labels < 0], return_counts=True)
    left = listing([f"{name or 'no label'} ({size})" for name, size in zip(unknown, sizes, strict=True)], 30)
    if (labels < 0).all():
        raise InputError(
            f"The test cohort's classes, {left}, are none of training's, {listing(design.classes)}. "
            "Spell them alike in both sheets."
        )
    if len(unknown):
        notify(f"Test samples of a class that training never saw are left unscored: {left}.")
    known = np.flatnonzero(labels >= 0)
    return test.select(known), Classes(labels[known], design.classes, design.positive)


def _on_shared_features(
    training: Cohort, test: Cohort, notify: Callable[[str], None]
) -> tuple[Cohort, np.ndarray]:
    """The training matrix cut down to the features that both have, and their rows in the test matrix."""
    rows = locate(training.feature_ids, test)
    shared = np.flatnonzero(rows != MISSING)
    if not len(shared):
        raise InputError(
            f"The cohorts share no feature. Training has {listing(training.feature_ids, 3)}; the test "
            f"cohort has {listing(test.feature_ids, 3)}. Give both the same kind of IDs."
        )
    if len(shared) < len(rows):
        notify(f"Trained on the {counted(len(shared), 'feature')}, of {len(rows):,}, that both cohorts have.")
    training = restricted(training, shared)
    require_counts(Source.of(training))
    return training, rows[shared]


@contextmanager
def in_test_cohort() -> Iterator[None]:
    """An error about the test cohort says so, and names the options that describe it."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"--(samples|scale|label|time|event|value|layer)(?![-\w])", r"--test-\1", str(error))
        if unreached := re.search(r"--(decimal|dataset|samples-in|feature-column|id-column)\b", message):
            message += (
                f" Here {unreached[0]} describes only the training cohort: "
                "`convert` the test cohort with it, and give that store to --test."
            )
        raise InputError(f"In the test cohort: {message}") from error


@dataclass(frozen=True, eq=False)
class External:
    """A test cohort's samples that have an outcome, or a class that training has, in the order of their IDs.

    Attributes:
        design: the training cohort's, cut down to the features that both cohorts have.
    """

    design: Design
    cohort: Cohort
    outcome: Outcome
    groups: np.ndarray

    @classmethod
    def of(cls, design: Design, test: Cohort, notify: Callable[[str], None]) -> "External":
        refuse_denoised(test)
        test = test.select(np.argsort(test.sample_ids))
        test, outcome = _with_outcome(design, test, notify)
        cohort, rows = _on_shared_features(design.cohort, test, notify)
        seen = _copies(cohort, test, rows)
        layers = {}
        for name, layer in cohort.layers.items():
            with naming_layer(name):
                layers[name], own_rows = _on_shared_features(layer, test.layers[name], notify)
            seen |= _copies_in_layer(layers[name], test.layers[name], own_rows)
        design = replace(design, cohort=replace(cohort, layers=layers))

        _, own = entries_for(design.cohort, "group")
        _, theirs = entries_for(test, "group")
        both = set() if own is None or theirs is None else (set(own) & set(theirs)) - {""}
        # A TCGA barcode names one person everywhere. Any other name may be shared by chance.
        if theirs is not None:
            seen |= np.array([name in both and name.upper().startswith("TCGA") for name in theirs])
        if seen.all():
            raise InputError(
                "Every test sample, or its patient, is in the training cohort too. Give --test another cohort."
            )
        if seen.any():
            notify(
                f"Left out test samples or patients that training has too: {listing(test.sample_ids[seen])}."
            )
        test = test.select(np.flatnonzero(~seen))
        outcome = outcome.take(np.flatnonzero(~seen))
        theirs = None if theirs is None else theirs[~seen]
        alike = set(design.cohort.sample_ids) & set(test.sample_ids)
        if theirs is not None:
            alike |= both & set(theirs)
        if alike:
            notify(
                f"Both cohorts have samples or patients named {listing(sorted(alike))}. "
                "If they are the same people, this is no external test."
            )
        if scale_notice := other_scale(design.outcome.record(), outcome):
            notify(scale_notice)
        sizes = outcome.record().get("classes", {})
        if absent := [name for name, size in sizes.items() if not size]:
            notify(
                f"The test cohort has no sample of {listing(absent)}, so the metrics say nothing of that class."
            )
        return cls(design, test, outcome, np.arange(test.n_samples) if theirs is None else codes_of(theirs))

    def assess(
        self,
        study: Study,
        title: str,
        model: Model,
        prevalence: Prevalence | None,
        *,
        recentre: bool,
        quiet: bool,
    ) -> Assessment:
        """Predict the test samples, as `predict` would."""
        rows = locate(model.features, self.cohort)
        mix = model.mix(prevalence) if recentre else None
        with in_test_cohort():
            runs = model.runs(self.cohort, rows, study.engine.locally(), mix=mix)
        assessment = model.assess(runs, prevalence)
        if quiet:
            return assessment
        if prevalence is not None and not (recentre or assessment.prediction.probabilistic):
            study.notify(f"Ignored by {title!r}, which gives no probabilities: --prevalence.")
        for message in runs.notices(assessment.verdict):
            study.notify(message)
        return assessment

    def validation(self, predicted: Mapping[str, Prediction], seed: int) -> Validation:
        return Validation.of_test(
            self.design, self.outcome, self.cohort.sample_ids, self.groups, predicted, seed
        )
