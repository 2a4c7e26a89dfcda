"""Cross-validation of any methods, from one pass over the matrix."""

from collections.abc import Mapping, Sequence

import numpy as np

from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.methods.base import Fit, Method, Study, Training
from omicsgpu.study.splits import Split
from omicsgpu.transforms.scaling import FITTED, fit_scalings, shift_of


def training_folds(
    study: Study, labels: Sequence[np.ndarray], groups: np.ndarray, splits: Sequence[Split], normalize: str
) -> list[Training]:
    """Each split's training fold, normalised on its own samples. `labels` has all samples' labels for each split.

    A method is given the labels of its training samples, and no others.
    """
    source, folds = study.source, [split.train for split in splits]
    shifts = [source.shift] * len(folds)
    if normalize in FITTED:
        shifts = [
            shift_of(source, factors) for _, factors in fit_scalings(normalize, source, study.engine, folds)
        ]
    return [
        Training(study, fold, shift, known[fold], groups[fold], int(known.max()) + 1)
        for fold, shift, known in zip(folds, shifts, labels, strict=True)
    ]


def held_out(fits: Sequence[Fit], trainings: Sequence[Training], splits: Sequence[Split]) -> list[Prediction]:
    return [
        fit.predict(training.others(split.test))
        for fit, training, split in zip(fits, trainings, splits, strict=True)
    ]


def cross_validate(
    methods: Mapping[str, Method], trainings: Sequence[Training], splits: Sequence[Split]
) -> dict[str, list[Prediction]]:
    """Each method's prediction for each split's held-out samples."""
    trainings[0].study.prepare(
        summary for method in methods.values() for summary in method.summaries(trainings)
    )
    return {name: held_out(method.fit(trainings), trainings, splits) for name, method in methods.items()}
