"""Running methods on a batch of training sets, from one pass over the matrix. `Experiment` builds on this."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from omicsgpu.messages import InputError, track
from omicsgpu.methods.base import Prediction
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits
from omicsgpu.study.study import Study
from omicsgpu.transforms.preprocessing import TrainingSets


def tested(prediction: Prediction, splits: Splits) -> Prediction:
    """The rows of the test samples. A split may leave some samples out of both its parts."""
    return prediction.take(splits.test[~splits.train])


def by_split(prediction: Prediction, splits: Splits) -> list[Prediction]:
    """What `Method.held_out` gives, as a prediction for each split's test samples."""
    prediction = tested(prediction, splits)
    edges = [0, *splits.test.sum(axis=1).cumsum()]
    return [prediction.take(slice(start, stop)) for start, stop in pairwise(edges)]


def bytes_per_fold(study: Study, n_classes: int, n_terms: int) -> int:
    """A fold's labels, masks, scores and terms, and the bits that say which features it may rank, with their copies."""
    return (100 * n_classes + 40 * n_terms) * study.source.n_samples + study.source.n_features


def _in_passes(folds: Folds) -> Iterator[Folds]:
    """As many folds at a time as may share a pass. Later ones start from the summaries that the first left."""
    cuts = folds.passes(bytes_per_fold(folds.study, folds.n_classes, folds.transform.n_terms))
    if len(cuts) <= 1:
        yield folds
        return
    for span in track(cuts, "Cross-validating", len(cuts)):
        some = folds.take(span)
        yield some.apart() if span.start else some


def in_order(sets: TrainingSets, predictions: Sequence[Prediction]) -> Prediction:
    """From what `Method.held_out` gave for each part, what it would give for all the training sets."""
    joined = Prediction.joined(predictions)
    return joined if len(sets.parts) == 1 else joined.take(sets.held_out_order())


def of_part(methods: Mapping[str, Any], folds: Folds) -> dict[str, Prediction]:
    """Each method's `held_out` for one of the parts of `TrainingSets`."""
    passes: dict[str, list[Prediction]] = {name: [] for name in methods}
    for some in _in_passes(folds):
        some.study.prepare(summary for method in methods.values() for summary in method.summaries(some))
        for name, method in track(methods.items(), "Fitting the methods", len(methods)):
            passes[name].append(method.held_out(some))
            if not np.isfinite(passes[name][-1].scores).all():
                raise InputError(
                    f"{name} gave scores that are not finite. Check the values and their --scale."
                )
    return {name: Prediction.joined(own) for name, own in passes.items()}
