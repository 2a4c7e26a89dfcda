"""Method `auto`: ridge models on a weighted panel and on all features, blended by inner folds.

The panel is chosen anew in each inner fold, so the scores that weight and calibrate the models are honest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from omicsgpu.data.outcome import Survival
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import require_whole, track
from omicsgpu.methods.base import Prediction, final, hedged, least_probabilities
from omicsgpu.methods.classify.affine import FeatureMap
from omicsgpu.methods.classify.ridge_models import PanelModels, Ridges, RidgeWeights, ScoredPanel
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.select.base import NO_FEATURE
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.methods.select.weighted_panels import LIST_BYTES, reweighted, weighted_panels
from omicsgpu.methods.tuning import (
    INNER_FOLDS,
    InnerFolds,
    cross_fitted,
    inner_folds,
    tuned_blend,
)
from omicsgpu.primitives.batches import joined
from omicsgpu.primitives.normal_scores import knots_of, slopes_of, to_scores
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples

R = TypeVar("R")

_GRAM = GramSummary()
_MOST_MODELS = 6
_FLOOR_SHARE = 0.1
"""The share of the features' mean variance that is added to each one's."""


class _Penalties(NamedTuple):
    """Of the models: one on the panel, some on the refined panel, and some on all features. See `Ridges.penalties`."""

    first: float
    refined: tuple[float, ...]
    on_all: tuple[float, ...]
    per_sample: float | None


_PENALTIES = _Penalties(1.0, (0.03, 1.0), (0.03, 0.3), 1 / 150)
_SURVIVAL_PENALTIES = _Penalties(1.0, (3.0,), (1.0,), None)
"""Times of events are mostly luck, which a light penalty would fit, and too few to choose a penalty by."""


@dataclass(frozen=True, eq=False)
class Blend:
    """Scores that are the sum of a model on a panel and one on all features. Format 1 has `PanelModels`."""

    panel: ScoredPanel | PanelModels
    dense: FeatureMap
    least: float = 0.0

    def scores(self, samples: Samples) -> np.ndarray:
        return self.panel.scores(samples.values(self.panel.features)) + self.dense.apply(samples)

    def predict(self, samples: Samples) -> Prediction:
        return hedged(self.scores(samples), self.least)


class _Models(NamedTuple):
    """A batch's models. `scores` are problems × models × outputs × samples, those on the panel first."""

    scores: Array
    knots: Array
    slopes: Array
    on_panel: RidgeWeights
    on_all: RidgeWeights


@dataclass(frozen=True, eq=False)
class PanelSets:
    """Training sets with their panels (`features`, `importance`) and the `floors` of their variances."""

    folds: Folds
    features: Array
    importance: Array
    floors: np.ndarray

    def first_panel(self) -> tuple[np.ndarray, np.ndarray]:
        """The first set's features, rising, and their places in its panel."""
        features = to_host(self.features[0])
        places = np.argsort(features)[np.count_nonzero(features == NO_FEATURE) :]
        return features[places], places

    def fit(self, keep: Callable[[_Models], R]) -> list[R]:
        """What `keep` takes from each batch's models."""
        n_samples = self.folds.n_samples
        bytes_each = 8 * 2 * n_samples * (n_samples + 4 * self.features.shape[1])
        fitter = _Fitter(self.features != NO_FEATURE, self.floors, self.folds.products(_GRAM), keep)
        return each_on_panels(self.folds, self.features, fitter, "Fitting auto", bytes_each=bytes_each)


@dataclass(frozen=True, eq=False)
class _Fitter(Generic[R]):
    """Fits a batch of `PanelSets`. It holds no study, so that none of its summaries travels to a worker."""

    used: Array
    floors: np.ndarray
    products: InnerProducts
    keep: Callable[[_Models], R]

    def __call__(self, batch: Folds, span: slice, values: Array) -> R:
        device = batch.device
        used = device.put(self.used[span])
        ridges = Ridges(batch)
        penalties = _SURVIVAL_PENALTIES if isinstance(batch.measured, Survival) else _PENALTIES
        knots = knots_of(ridges.trained(values), ridges.is_real)
        slopes = slopes_of(knots, used, device.put(1e-9 * self.floors[span]))
        to_scores(*(each.reshape(-1, each.shape[2]) for each in (values, knots, slopes)))
        on_panel = _on_panel(ridges, ridges.trained(batch.transform.levelled(values)), used, penalties)

        products = self.products.take(span).on(device)
        on_all = ridges.on_products(
            products, ridges.penalties(*penalties.on_all, per_sample=penalties.per_sample)
        )
        scores = [on_panel.scores(on_panel.rows @ values), on_all.scores(products.times(on_all.rows))]
        return self.keep(_Models(device.xp.concatenate(scores, axis=1), knots, slopes, on_panel, on_all))


def _on_panel(ridges: Ridges, trained: Array, used: Array, penalties: _Penalties) -> RidgeWeights:
    """A model under weights that follow the features' t statistics, and some under weights that it refines.

    A t statistic judges each feature alone. The refinement multiplies a feature's weight by the size of its
    dual coefficient, which moves weight from the features that repeat others to those that add something.
    """
    xp = device_of(trained).xp
    importance = xp.sqrt(reweighted(trained, ridges.members, used, _FLOOR_SHARE))
    first = ridges.on_panel(trained, importance, ridges.penalties(penalties.first))
    importance = xp.sqrt((first.weights[:, 0] ** 2).sum(axis=1))
    refined = ridges.on_panel(trained, importance, ridges.penalties(*penalties.refined))
    return RidgeWeights(*(xp.concatenate(parts, axis=1) for parts in zip(first, refined, strict=True)))


@dataclass(frozen=True)
class Auto:
    """`filter` limits the panel; the model on all features keeps them all, as the SVM does."""

    filter: str = "expressed"
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return [_GRAM, *eligibility_summaries(folds)]

    def plan(self, folds: Folds, span: slice) -> tuple[InnerFolds, PanelSets]:
        """The inner folds of some problems; and those problems, then the inner folds, with their panels."""
        outer = folds.take(span)
        squares = to_host(outer.products(_GRAM).squared_distances(outer.shares()))
        inner = inner_folds(outer, squares, self.seed)
        variances = squares.mean(axis=1, where=outer.train) / folds.study.source.n_features
        sets, parents = inner.after(outer)
        floors = _FLOOR_SHARE * np.maximum(variances[parents], 0) + 1e-12
        panels = weighted_panels(sets, span.start + parents, floors, candidates(folds, self.filter))
        return inner, PanelSets(sets, *panels, floors)

    def _cross_fitted(self, folds: Folds, span: slice) -> np.ndarray:
        outer = folds.take(span)
        inner, sets = self.plan(folds, span)
        scores = folds.device.put(joined(sets.fit(lambda models: models.scores)))
        coefficients, offsets = tuned_blend(outer, inner, scores[len(outer) :])
        return to_host(cross_fitted(outer, inner, scores, coefficients, offsets))

    def cross_fitted(self, folds: Folds) -> np.ndarray:
        folds.study.prepare(self.summaries(folds))
        set_bytes = (
            LIST_BYTES
            + 8 * (3 * _MOST_MODELS * folds.n_classes + 4 * folds.transform.n_terms) * folds.n_samples
        )
        cuts = folds.passes((1 + INNER_FOLDS) * set_bytes)
        return joined([self._cross_fitted(folds, span) for span in track(cuts, "Tuning auto", len(cuts))])

    def held_out(self, folds: Folds) -> Prediction:
        return final(folds, self.cross_fitted(folds))

    def fit(self, folds: Folds) -> Blend:
        folds.study.prepare(self.summaries(folds))
        inner, sets = self.plan(folds, slice(0, 1))
        batches = sets.fit(lambda models: models)
        scores = folds.device.put(joined([models.scores for models in batches]))
        coefficients, offsets = map(to_host, tuned_blend(folds, inner, scores[1:]))
        own = batches[0]
        n_on_panel = own.on_panel.weights.shape[1]

        def blend(models: RidgeWeights, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.tensordot(shares, to_host(models.weights[0]), 1), shares @ to_host(models.intercepts[0])

        weights, intercept = blend(own.on_panel, coefficients[0, :n_on_panel])
        features, used = sets.first_panel()
        knots = to_host(own.knots[0])[used]
        slopes = to_host(own.slopes[0])[used]
        panel = ScoredPanel(features, knots, slopes, weights.T[used], intercept)
        duals, intercept = blend(own.on_all, coefficients[0, n_on_panel:])
        dense = FeatureMap.of(folds.samples(), _GRAM, duals, intercept + offsets[0])
        return Blend(panel, dense, least_probabilities(folds).item())
