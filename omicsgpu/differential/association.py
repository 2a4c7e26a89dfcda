"""A design's test of association, behind one face for all three outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.data.outcome import Classes, Survival, Values
from omicsgpu.differential.cox_model import CoxModel, cox_model
from omicsgpu.differential.cox_tests import cox_tests
from omicsgpu.differential.linear_model import LinearModel, linear_model, value_model
from omicsgpu.differential.voom import moderated_tests
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.methods.select.base import contrast_classes
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.normalisation import new_samples


def is_ranked_by_test(design: Design) -> bool:
    """The criteria of GRA need classes, and cannot allow for covariates."""
    return not isinstance(design.outcome, Classes) or design.covariates is not None


def tested_values(whole: Folds) -> Samples:
    """The log values, or the exons' usage. Ranks have no effect size, and a model has its own terms for batches."""
    study = whole.study
    if study.unranked is None or study.holds_usage:
        return uncentred(whole.samples())
    return new_samples(study.unranked)


@dataclass(frozen=True, eq=False)
class Association:
    """`chosen` are the positions of the contrasts to report: some classes, or else just 0."""

    model: LinearModel | CoxModel
    chosen: np.ndarray

    @classmethod
    def of(cls, design: Design, samples: np.ndarray, notify: Callable[[str], None]) -> "Association":
        """Among the samples at some positions."""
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
