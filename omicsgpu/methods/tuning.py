"""Inner folds, and what the methods that tune learn from the scores that those give.

Scores are problems × models × outputs × samples, on either device.
"""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.outcome import HELD_OUT
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.methods.evidence import NO_SCORE, Evidence, Truth
from omicsgpu.primitives.batches import log_softmax, softmax
from omicsgpu.primitives.platt import platt
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import Splits, assign_folds, compositions, has_every_class

INNER_FOLDS = 5
_MEASURED_INNER_FOLDS = 3
"""For a value or survival, five take nearly twice as long and gain next to nothing."""
_TEMPERING = 1 / 3
_UNTUNED_SLOPE = 4.0
"""With no inner folds, a sample that fits one of two classes perfectly gets a probability of 0.98."""
_SLOPES = (float(np.exp(-5)), float(np.exp(7)))
"""The range of a slope, for scores whose mean size is 1."""


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """The inner folds of a batch.

    Attributes:
        folds: the inner training sets.
        parents: each one's problem in the outer batch, rising.
        test: inner folds × samples: the parent's training samples that each holds out.
    """

    folds: Folds
    parents: np.ndarray
    test: np.ndarray

    def after(self, outer: Folds) -> tuple[Folds, np.ndarray]:
        """The outer problems followed by these inner folds, as one batch; and the outer problem of each."""
        parents = np.r_[np.arange(len(outer)), self.parents]
        return outer.within(parents, np.vstack([outer.labels, self.folds.labels])), parents


def inner_folds(folds: Folds, marks: np.ndarray, seed: int) -> InnerFolds:
    """Five for each problem of classes, or else three: fewer if a stratum has few patients, and none if it has one.

    Patients are dealt in the order of their samples' `marks` (problems × samples), any numbers that the order of
    the samples does not affect, so that it does not affect the folds either.
    """
    rows = np.arange(len(folds))[:, None]
    largest = np.where(folds.train, marks, 0).max(axis=1, keepdims=True)
    keys = np.where(folds.train, marks / np.where(largest == 0, 1, largest), np.inf).round(9)
    places = np.argsort(np.lexsort((folds.labels, keys)), axis=1)
    first_places = np.full((len(folds), folds.groups.max() + 1), folds.n_samples)
    np.minimum.at(first_places.reshape(-1), rows * first_places.shape[1] + folds.groups, places)
    groups = first_places[:, folds.groups]
    most = INNER_FOLDS if folds.measured is None else _MEASURED_INNER_FOLDS
    n_folds = np.minimum(np.count_nonzero(compositions(folds.labels, groups), axis=1).min(axis=1), most)
    fold_of = assign_folds(folds.labels, groups, n_folds=n_folds, repeats=1, seeds=[seed] * len(folds))
    splits = Splits.of(fold_of[:, 0])
    parents = splits.repeats - 1
    lacking = ~has_every_class(folds.labels[parents], splits.train, folds.n_classes)
    kept = ~np.isin(parents, parents[lacking])
    labels = np.where(splits.train[kept], folds.labels[parents[kept]], HELD_OUT)
    return InnerFolds(folds.within(parents[kept], labels), parents[kept], splits.test[kept])


def with_inner_folds(folds: Folds, problems: np.ndarray, seed: int) -> tuple[InnerFolds, Folds]:
    """The inner folds of some problems; and all the problems, followed by those inner folds, as one batch.

    The commands put the samples in the order of their IDs, so their places do not depend on the file's order.
    """
    inner = inner_folds(folds.take(problems), np.arange(folds.n_samples)[None], seed)
    inner = replace(inner, parents=problems[inner.parents])
    both, _ = inner.after(folds)
    return inner, both.apart()


def fit_slopes(scores: Array, truth: Truth) -> Array:
    """Problems × models: the factors above 0 that turn held-out scores into the best log odds."""
    n_problems, n_models, n_classes, n_samples = scores.shape
    scores = scores - scores.mean(axis=2, keepdims=True)
    trains = (truth.weights > 0)[:, None, None, :]
    sizes = (abs(scores) * trains).sum(axis=(2, 3)) / (n_classes * trains.sum(axis=(2, 3)))
    units = sizes + NO_SCORE
    scores *= trains * ((sizes > NO_SCORE) / units)[:, :, None, None]
    slopes = platt(
        scores.reshape(-1, n_classes, n_samples),
        truth.targets.repeat(n_models, axis=0),
        truth.weights.repeat(n_models, axis=0),
        slopes=_SLOPES,
    )
    return device_of(units).put(slopes.reshape(n_problems, n_models)) / units


def fit_offsets(scores: Array, truth: Truth) -> Array:
    """Problems × models × classes: what centres each model's held-out scores between the classes.

    With many features, a small class's held-out scores lean toward the large class, however the fit was
    weighted. An offset is shrunk by its own sampling error, so a model with no such lean keeps about none.
    """
    xp = device_of(scores).xp
    n_problems, n_models, n_classes, n_samples = scores.shape
    rows = (scores - scores.mean(axis=2, keepdims=True)).reshape(n_problems, -1, n_samples)
    means = rows @ (truth.members / truth.members.sum(axis=2, keepdims=True)).transpose(0, 2, 1)
    leans = means.mean(axis=2).reshape(n_problems, n_models, n_classes)
    residuals = rows - means @ truth.members
    noise = (residuals**2 @ truth.weights[:, :, None] ** 2).reshape(leans.shape).sum(axis=2)
    kept = xp.maximum(1 - noise / ((leans**2).sum(axis=2) + NO_SCORE**2), 0.0)
    return -leans * kept[:, :, None]


def blended(coefficients: Array, models: Array) -> Array:
    """The sum over the second axis of `models`, with problems × models of coefficients."""
    flat = coefficients[:, None, :] @ models.reshape(*coefficients.shape, -1)
    return flat.reshape(len(models), *models.shape[2:])


def fit_blend(scores: Array, truth: Truth) -> Array:
    """Problems × models: each model's coefficient in a sum that gives log odds.

    The models are calibrated, and weighted by their tempered likelihood: nearly equally while there are
    few samples to tell them apart. Their average is calibrated again.
    """
    slopes = fit_slopes(scores, truth)
    logs = log_softmax(slopes[:, :, None, None] * scores, axis=2)
    likelihoods = (logs * (truth.targets * truth.weights[:, None])[:, None]).sum(axis=(2, 3))
    coefficients = slopes * softmax(_TEMPERING * truth.effective_size[:, None] * likelihoods, axis=1)
    return coefficients * fit_slopes(blended(coefficients, scores)[:, None], truth)


def _held_out_by_inner(folds: Folds, inner: InnerFolds, inner_scores: Array) -> Array:
    """Each training sample's scores from the one inner fold that held it out, and 0 where none did."""
    device = folds.device
    xp = device.xp
    if not len(inner.parents):
        return xp.zeros((len(folds), *inner_scores.shape[1:]))
    scorer = np.full((len(folds), folds.n_samples), -1)
    sets, samples = np.nonzero(inner.test)
    scorer[inner.parents[sets], samples] = sets
    scorer = device.put(scorer)
    scores = inner_scores.transpose(0, 3, 1, 2)[xp.maximum(scorer, 0), xp.arange(folds.n_samples)]
    return xp.ascontiguousarray(scores.transpose(0, 2, 3, 1)) * (scorer >= 0)[:, None, None, :]


def tuned_blend(folds: Folds, inner: InnerFolds, inner_scores: Array) -> tuple[Array, Array]:
    """Each problem's coefficients of its models, and the offsets of its outputs, from its inner folds' scores."""
    device = folds.device
    xp = device.xp
    scores = _held_out_by_inner(folds, inner, inner_scores)
    if folds.measured is not None:
        coefficients, offsets = Evidence.of(folds).blend(to_host(scores))
        return device.put(coefficients), device.put(offsets)
    n_models = inner_scores.shape[1]
    coefficients = xp.full((len(folds), n_models), _UNTUNED_SLOPE / n_models)
    offsets = xp.zeros((len(folds), folds.n_classes))
    tuned = np.unique(inner.parents)
    if not len(tuned):
        return coefficients, offsets
    places = device.put(tuned)
    scores = scores[places]
    truth = Truth(folds.take(tuned).members())
    model_offsets = fit_offsets(scores, truth)
    found = fit_blend(scores + model_offsets[..., None], truth)
    coefficients[places] = found
    offsets[places] = blended(found, model_offsets)
    return coefficients, offsets


def cross_fitted(
    folds: Folds, inner: InnerFolds, scores: Array, coefficients: Array, offsets: Array
) -> Array:
    """As `Blendable.cross_fitted`. `scores` are those of the problems, followed by those of their inner folds."""
    inner_scores = _held_out_by_inner(folds, inner, scores[len(folds) :])
    trains = (folds.device_labels != HELD_OUT)[:, None, None, :]
    unseen = folds.device.xp.where(trains, inner_scores, scores[: len(folds)])
    return blended(coefficients, unseen) + offsets[:, :, None]
