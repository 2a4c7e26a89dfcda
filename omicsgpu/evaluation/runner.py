"""Cross-validation of any methods, from one pass over the matrix."""

from collections.abc import Iterator, Mapping

import numpy as np

from omicsgpu.methods.base import Method, Prediction
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits


def tested(prediction: Prediction, splits: Splits) -> Prediction:
    """The rows of the test samples. A split may leave some samples out of both its parts."""
    return Prediction(prediction.scores[splits.test[~splits.train]], prediction.probabilistic)


def by_split(prediction: Prediction, splits: Splits) -> list[Prediction]:
    """What `Method.held_out` gives, as a prediction for each split's test samples."""
    ends = splits.test.sum(axis=1).cumsum()
    parts = np.split(tested(prediction, splits).scores, ends[:-1])
    return [Prediction(scores, prediction.probabilistic) for scores in parts]


def held_out(methods: Mapping[str, Method], folds: Folds) -> Iterator[tuple[str, Prediction]]:
    folds.study.prepare(summary for method in methods.values() for summary in method.summaries(folds))
    for name, method in methods.items():
        yield name, method.held_out(folds)


def cross_validate(
    methods: Mapping[str, Method], folds: Folds, splits: Splits
) -> dict[str, list[Prediction]]:
    """Each method's prediction for each split's test samples."""
    return {name: by_split(prediction, splits) for name, prediction in held_out(methods, folds)}
