"""Fitting a method on a whole cohort. `train` saves the result, and `evaluate --test` tests it."""

from dataclasses import dataclass

from omicsgpu.data.design import Design
from omicsgpu.methods.base import Method
from omicsgpu.model.model import Model
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.normalisation import fit_on_all


@dataclass(frozen=True, eq=False)
class WholeCohort:
    """A cohort as one training set, with the parts of a model that no method affects."""

    folds: Folds
    preparation: Preparation
    novelty: Novelty | None

    @classmethod
    def of(cls, study: Study, design: Design, normalize: str) -> "WholeCohort":
        scaling, samples = fit_on_all(study, normalize)
        folds = Folds.whole(samples, design.labels, design.groups)
        novelty = Novelty.fit(samples, design.labels) if folds.class_sizes.min() > 1 else None
        return cls(folds, Preparation.fit(samples, design.cohort, normalize, scaling), novelty)


def fit_model(whole: WholeCohort, method: Method) -> Model:
    """The model, as yet with no calibration and nothing in `about`."""
    return Model({}, whole.preparation, method.fit(whole.folds), None, whole.novelty)
