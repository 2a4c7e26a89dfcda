"""A design's test of association, behind one face for all three outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.covariate_shapes import wild_entries
from omicsgpu.data.design import Design
from omicsgpu.data.outcome import Classes, Survival, Values
from omicsgpu.differential.cox_model import CoxModel, cox_model
from omicsgpu.differential.cox_tests import cox_tests
from omicsgpu.differential.linear_model import LinearModel, linear_model, value_model
from omicsgpu.differential.voom import moderated_tests
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, counted
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.normalisation import new_samples

_FEWEST_COMPLETE = 10


def is_ranked_by_test(design: Design) -> bool:
    """The criteria of GRA need classes, and cannot allow for covariates."""
    return not isinstance(design.outcome, Classes) or design.covariates is not None


def tested_values(whole: Folds) -> Samples:
    """The log values, or the exons' usage. Ranks have no effect size, and a model has its own terms for batches."""
    study = whole.study
    if study.unranked is None or study.holds_usage:
        return uncentred(whole.samples())
    return new_samples(study.unranked)


def _are_complete(design: Design, samples: np.ndarray, notify: Callable[[str], None]) -> np.ndarray:
    """Which of some samples have no blank or wild covariate.

    Any number put in its place would be wrong, and features that only mirror the covariate would make up for that.
    """
    if design.covariates is None:
        return np.ones(len(samples), bool)
    covariates = design.covariates.take(samples)
    is_lacking = np.isnan(covariates.values) | wild_entries(covariates)
    is_complete = ~is_lacking.any(axis=0)
    if is_complete.all():
        return is_complete
    sizes = dict(zip(covariates.coding.columns.tolist(), is_lacking.sum(axis=1).tolist(), strict=True))
    causes = ", ".join(f"{name!r} ({size:,})" for name, size in sizes.items() if size)
    lost = f"{(~is_complete).sum():,} of the {counted(len(samples), 'sample')}, for a blank or wild entry in {causes}"
    fix = "Fill those in, or name fewer --covariates."
    if is_complete.sum() < _FEWEST_COMPLETE:
        raise InputError(f"Too few samples are left to test without {lost}. {fix}")
    outcome = design.outcome.take(samples[is_complete])
    n_needed = len(design.classes) if isinstance(outcome, Classes) else 2
    if len(np.unique(outcome.codes)) < n_needed or (
        isinstance(outcome, Survival) and not outcome.event.any()
    ):
        needed = {"classes": "sample of some class", "value": "second value", "survival": "event"}
        raise InputError(f"No {needed[outcome.kind]} is left to test without {lost}. {fix}")
    notify(f"The tests leave out {lost}. To test them too, {fix.lower()}")
    return is_complete


@dataclass(frozen=True, eq=False)
class Association:
    """`chosen` are the positions of the contrasts to report: some classes, or else just 0."""

    model: LinearModel | CoxModel
    chosen: np.ndarray

    @classmethod
    def of(cls, design: Design, samples: np.ndarray, notify: Callable[[str], None]) -> "Association":
        """Among the samples at some positions."""
        is_complete = _are_complete(design, samples, notify)
        association = cls._of_complete(design, samples[is_complete], notify)
        return cls(association.model.among(is_complete), association.chosen)

    @classmethod
    def _of_complete(
        cls, design: Design, samples: np.ndarray, notify: Callable[[str], None]
    ) -> "Association":
        outcome = design.outcome.take(samples)
        patients = np.unique(design.groups[samples], return_inverse=True)[1]
        batches = None if design.batches is None else design.batches[samples]
        covariates = None if design.covariates is None else design.covariates.take(samples)
        if isinstance(outcome, Survival):
            return cls(cox_model(outcome, patients, batches, notify, covariates), np.array([0]))
        if isinstance(outcome, Values):
            return cls(value_model(outcome.values, patients, batches, notify, covariates), np.array([0]))
        classes = contrast_classes(len(design.classes)) if design.positive is None else [design.positive]
        return cls(linear_model(outcome.strata, patients, batches, notify, covariates), np.array(classes))

    @cached_property
    def linear(self) -> LinearModel:
        """The model, or for survival its linear approximation."""
        return self.model.linearised() if isinstance(self.model, CoxModel) else self.model

    def sample_weights(self) -> np.ndarray:
        """Samples × the chosen contrasts. See `LinearModel.sample_weights`."""
        return self.linear.sample_weights(self.linear.contrasts[self.chosen])

    def strengths(self, source: Source, engine: Engine, shift: np.ndarray | None) -> np.ndarray:
        """Features × the chosen contrasts: the size of the test's statistic."""
        if isinstance(self.model, CoxModel):
            return cox_tests(source, engine, shift, self.model).strength[:, None]
        return abs(moderated_tests(source, engine, shift, self.model, self.chosen).t)
