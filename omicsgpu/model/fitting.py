"""Fitting a method on a whole cohort. `train` saves the result, and `evaluate --test` tests it."""

from dataclasses import dataclass

from omicsgpu.data.design import Design
from omicsgpu.methods.base import Method
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.model.batch_offsets import BatchOffsets
from omicsgpu.model.model import Model
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.preprocessing import Preprocessing


@dataclass(frozen=True, eq=False)
class WholeCohort:
    """A cohort as one training set, with the parts of a model that no method affects."""

    folds: Folds
    preparation: Preparation
    novelty: Novelty | None
    batches: BatchOffsets | None

    @classmethod
    def of(cls, study: Study, design: Design, preprocessing: Preprocessing) -> "WholeCohort":
        scaling, folds = preprocessing.fit_whole(study, design.labels, design.groups)
        samples = uncentred(folds.samples())
        novelty = Novelty.fit(samples, design.labels) if folds.class_sizes.min() > 1 else None
        preparation = Preparation.fit(samples, design.cohort, preprocessing.normalize, scaling)
        batches = None
        if design.centred_batches is not None:
            batches = BatchOffsets.of(folds.samples(), str(design.columns["batch"]), design.centred_batches)
        return cls(folds, preparation, novelty, batches)


def fit_model(whole: WholeCohort, spec: MethodSpec, method: Method) -> Model:
    """The model, as yet with no calibration and nothing in `about`."""
    batches = None if spec.needs_counts else whole.batches
    return Model({}, whole.preparation, method.fit(whole.folds), None, whole.novelty, batches)
