"""What each feature does to a fitted model's scores. Every model that can be saved has its `Effects`.

For classes, scores are log odds or an SVM's margins, with a column for each class, and only their differences matter.
A value or survival has one column.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.methods.classify.affine import FeatureMap
from omicsgpu.methods.classify.auto import Blend
from omicsgpu.methods.classify.components import Logistic
from omicsgpu.methods.classify.panel import GPHead, Panel
from omicsgpu.methods.classify.panel_svm import SVMHead
from omicsgpu.methods.classify.plda import PoissonModel
from omicsgpu.methods.classify.poisson_sizes import powered, sizes_of
from omicsgpu.methods.classify.ridge_models import PanelModels, ScoredPanel
from omicsgpu.methods.classify.signature import LinearHead, Signature
from omicsgpu.methods.classify.sturdy import ClippedHead
from omicsgpu.methods.classify.svm import SupportVectorMachine, pair_sides
from omicsgpu.methods.thresholds import Shifted
from omicsgpu.study.study import Samples

_MOST_POINTS = 200
_STEP = 0.01


class Typical(NamedTuple):
    """Each feature's mean normalised value in training, and for counts its mean share of a library."""

    means: np.ndarray
    shares: np.ndarray | None = None


class Breakdown(NamedTuple):
    """Some samples' scores, taken apart.

    Attributes:
        terms: from weights on the classes, samples × features: what each feature adds by being off its typical value.
        baselines: samples × classes: the scores that are left. None where the terms do not add up.
    """

    terms: Callable[[np.ndarray], np.ndarray]
    baselines: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Effects:
    """How a classifier's scores depend on its features.

    Attributes:
        features: the positions of those that the classifier reads.
        weights: those features × classes: a score's change for one unit of the normalised value.
        breakdown: takes some samples apart.
        sizes: how far each feature moves the scores, where that is not its weight times its spread.
    """

    features: np.ndarray
    weights: np.ndarray
    breakdown: Callable[[Samples, Typical], Breakdown]
    sizes: np.ndarray | None = None

    def of_all(self, n_features: int) -> np.ndarray:
        """The weights as scikit-learn has them: one row for two classes, or a row for each, by all features."""
        weights = np.zeros((self.weights.shape[1], n_features))
        weights[:, self.features] = self.weights.T
        return class_contrasts(weights)


def class_contrasts(weights: np.ndarray) -> np.ndarray:
    """From a row for each class: the second less the first of two, or else each less their mean."""
    return weights[1:] - weights[:1] if len(weights) == 2 else weights - weights.mean(axis=0)


@singledispatch
def effects_of(classifier: object) -> Effects:
    raise NotImplementedError(type(classifier).__name__)


def _linear_parts(features: np.ndarray, model: FeatureMap, samples: Samples, typical: Typical) -> Breakdown:
    means = typical.means[features]
    deviations = samples.values(features) - means
    baselines = np.tile(model.intercept + means @ model.weights, (len(samples), 1))
    return Breakdown(lambda classes: deviations * (model.weights @ classes), baselines)


def _linear(model: FeatureMap, features: np.ndarray | None = None) -> Effects:
    features = np.arange(len(model.weights)) if features is None else features
    return Effects(features, model.weights, partial(_linear_parts, features, model))


def _summed_margins(weights: np.ndarray, intercepts: np.ndarray, n_classes: int) -> FeatureMap:
    """Each class's margins against the others, halved so that two classes' scores differ by their margin."""
    return FeatureMap(weights @ pair_sides(n_classes) / 2, intercepts @ pair_sides(n_classes) / 2)


@effects_of.register
def _of_svm(svm: SupportVectorMachine) -> Effects:
    return _linear(_summed_margins(svm.margins.weights, svm.margins.intercept, svm.n_classes))


@effects_of.register
def _of_logistic(logistic: Logistic) -> Effects:
    return _linear(logistic.log_odds)


@effects_of.register
def _of_signature(signature: Signature) -> Effects:
    """Its samples are those that its assay has read."""
    head = signature.head
    return replace(_linear(FeatureMap(head.weights, head.intercepts)), features=signature.features)


@effects_of.register
def _of_shifted(shifted: Shifted) -> Effects:
    effects = effects_of(shifted.classifier)
    is_svm = isinstance(
        getattr(shifted.classifier, "head", shifted.classifier), SVMHead | SupportVectorMachine
    )
    offsets = shifted.offsets / 2 if is_svm else shifted.offsets

    def breakdown(samples: Samples, typical: Typical) -> Breakdown:
        terms, baselines = effects.breakdown(samples, typical)
        return Breakdown(terms, None if baselines is None else baselines + offsets)

    return replace(effects, breakdown=breakdown)


def _curved(features: np.ndarray, panel: PanelModels | ScoredPanel) -> Effects:
    """Each feature acts along a curve, and its weight is the mean slope of that."""

    def breakdown(samples: Samples, typical: Typical) -> Breakdown:
        usual = typical.means[features]
        deviations = panel.standardised(samples.values(features)) - panel.standardised(usual)
        baselines = np.tile(panel.scores(usual), (len(samples), 1))
        return Breakdown(lambda classes: deviations * (panel.weights @ classes), baselines)

    return Effects(features, panel.weights * panel.rises[:, None], breakdown)


@effects_of.register
def _of_blend(blend: Blend) -> Effects:
    panel = _curved(blend.panel.features, blend.panel)
    dense = _linear(blend.dense)
    weights = blend.dense.weights.copy()
    weights[panel.features] += panel.weights

    def breakdown(samples: Samples, typical: Typical) -> Breakdown:
        of_dense = dense.breakdown(samples, typical)
        of_panel = panel.breakdown(samples, typical)
        assert of_dense.baselines is not None and of_panel.baselines is not None

        def terms(classes: np.ndarray) -> np.ndarray:
            result = of_dense.terms(classes)
            result[:, panel.features] += of_panel.terms(classes)
            return result

        return Breakdown(terms, of_dense.baselines + of_panel.baselines)

    return Effects(dense.features, weights, breakdown)


@effects_of.register
def _of_poisson(model: PoissonModel) -> Effects:
    """Its weights are on the counts raised to its power, and a typical count follows the sample's depth."""
    features = np.flatnonzero(model.log_ratios.any(axis=1))
    weights = model.slope * model.log_ratios[features]

    def breakdown(samples: Samples, typical: Typical) -> Breakdown:
        source = samples.study.source
        assert typical.shares is not None and source.library_size is not None
        usual = np.outer(source.library_size, typical.shares[features]) ** model.sizing.power
        deviations = powered(to_host(source.values[:])[features], model.sizing.power).T - usual
        expected = model.slope * np.outer(sizes_of(samples.study, [model.sizing]), model.expected)
        return Breakdown(lambda classes: deviations * (weights @ classes), usual @ weights - expected)

    return Effects(features, weights, breakdown)


def _log_probabilities(head: GPHead, values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(head.process.probabilities(values), 1e-300))


def _changes(head: GPHead, values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Samples × features × classes: the scores, less those with each feature in turn taken from `others`."""
    n_samples, n_features = values.shape
    changed = np.where(
        np.eye(n_features, dtype=bool), np.broadcast_to(others, values.shape)[:, None], values[:, None]
    )
    after = _log_probabilities(head, changed.reshape(-1, n_features)).reshape(n_samples, n_features, -1)
    changes = _log_probabilities(head, values)[:, None] - after
    return changes - changes.mean(axis=2, keepdims=True)


def _of_process(features: np.ndarray, head: GPHead) -> Effects:
    """It is not additive. A weight is the mean slope at the training samples, and a term the effect of one feature."""
    process = head.process
    units = np.where(np.isfinite(process.scale), process.scale, 1.0)
    stride = math.ceil(len(process.points) / _MOST_POINTS)
    points = process.centre + units * process.points[::stride]
    slopes = _changes(head, points, points - _STEP * units).mean(axis=0) / (_STEP * units[:, None])
    sizes = np.sqrt((_changes(head, points, process.centre) ** 2).sum(axis=2).mean(axis=0))

    def breakdown(samples: Samples, typical: Typical) -> Breakdown:
        changes = _changes(head, samples.values(features), typical.means[features])
        return Breakdown(lambda classes: changes @ classes, None)

    return Effects(features, slopes, breakdown, sizes)


@effects_of.register
def _of_panel(panel: Panel) -> Effects:
    head = panel.head
    if isinstance(head, GPHead):
        return _of_process(panel.features, head)
    if isinstance(head, SVMHead):
        return _linear(_summed_margins(head.weights, head.intercepts, head.n_classes), panel.features)
    if isinstance(head, ClippedHead):
        return _curved(panel.features, head.model)
    assert isinstance(head, LinearHead)
    return _linear(FeatureMap(head.weights, head.intercepts), panel.features)
