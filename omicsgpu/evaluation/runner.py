"""Cross-validation of any methods, from one pass over the matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.memory import pass_bytes
from omicsgpu.messages import track
from omicsgpu.methods.base import Method, Prediction
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study


def tested(prediction: Prediction, splits: Splits) -> Prediction:
    """The rows of the test samples. A split may leave some samples out of both its parts."""
    return Prediction(prediction.scores[splits.test[~splits.train]], prediction.probabilistic)


def by_split(prediction: Prediction, splits: Splits) -> list[Prediction]:
    """What `Method.held_out` gives, as a prediction for each split's test samples."""
    ends = splits.test.sum(axis=1).cumsum()
    parts = np.split(tested(prediction, splits).scores, ends[:-1])
    return [Prediction(scores, prediction.probabilistic) for scores in parts]


def bytes_per_fold(study: Study, n_classes: int) -> int:
    """A fold's labels, masks and scores, and the bits that say which features it may rank, with their copies."""
    return 100 * n_classes * study.source.n_samples + study.source.n_features


def _in_passes(folds: Folds) -> Iterator[Folds]:
    """As many folds at a time as may share a pass. Later ones start from the summaries that the first left."""
    step = max(1, pass_bytes(folds.device) // bytes_per_fold(folds.study, folds.n_classes))
    if step >= len(folds):
        yield folds
        return
    cuts = spans((len(folds), 1), step)
    for span in track(cuts, "Cross-validating", len(cuts)):
        some = folds.take(span)
        yield replace(some, study=folds.study.fork()) if span.start else some


def held_out(methods: Mapping[str, Method], folds: Folds) -> dict[str, Prediction]:
    parts: dict[str, list[Prediction]] = {name: [] for name in methods}
    for some in _in_passes(folds):
        some.study.prepare(summary for method in methods.values() for summary in method.summaries(some))
        for name, method in track(methods.items(), "Fitting the methods", len(methods)):
            parts[name].append(method.held_out(some))
    return {name: Prediction.joined(own) for name, own in parts.items()}


def cross_validate(
    methods: Mapping[str, Method], folds: Folds, splits: Splits
) -> dict[str, list[Prediction]]:
    """Each method's prediction for each split's test samples."""
    return {name: by_split(prediction, splits) for name, prediction in held_out(methods, folds).items()}
