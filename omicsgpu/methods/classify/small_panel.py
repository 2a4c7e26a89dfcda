"""Method `panel`: a few features chosen against redundancy, with weights that sum to zero.

A t statistic draws up a shortlist, and forward selection picks from it. Inner folds repeat all of that, and their
held-out scores set the intercepts and the scale of the scores.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, to_host
from omicsgpu.engine.source import Source, depth_shift
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import require_whole, track
from omicsgpu.methods.base import Prediction, final, least_probabilities
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.signature import NO_FLOOR, Assay, LinearHead, Signature, relative_logs
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.select.base import NO_FEATURE
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.methods.select.weighted_panels import LIST_BYTES, weighted_panels
from omicsgpu.methods.targets import targets_of
from omicsgpu.methods.tuning import INNER_FOLDS, InnerFolds, cross_fitted, inner_folds, tuned_blend
from omicsgpu.primitives.batches import gathered, joined
from omicsgpu.primitives.forward_selection import centred_moments, forward_selection, ridge_weights
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.batch_centring import BatchCentring

_SHORTLISTED = 1000
"""As in `weighted_panels`: with two classes the shortlist has half as many."""
_SURVEYED = 300
_FLOOR_SHARE = 0.03
"""The share of a usual variance that is added to each feature's."""


class _Choice(NamedTuple):
    """Some problems followed by their inner folds, as `sets`. `features` and `typical` are sets × the longest panel."""

    inner: InnerFolds
    sets: Folds
    floors: np.ndarray
    features: np.ndarray
    typical: np.ndarray


class _Fit(NamedTuple):
    """`weights` are sets × outputs × features, and `scores` sets × outputs × samples."""

    weights: Array
    intercepts: Array
    scores: Array


def _spreads_of(batch: Folds, span: slice, values: Array) -> list[np.ndarray]:
    shares = batch.shares()[:, :, None]
    values -= values @ shares
    values *= values
    return [to_host(values.mean(axis=1)), to_host(values @ shares)[:, :, 0]]


def _spreads(folds: Folds) -> tuple[np.ndarray, np.ndarray]:
    """In an even sample of the features: each sample's mean square (problems × samples), and a usual variance."""
    source = folds.study.source
    places = np.linspace(0, source.n_features - 1, min(_SURVEYED, source.n_features)).astype(int)
    features = places if source.feature_ids is None else np.argsort(source.feature_ids, kind="stable")[places]
    panels = np.tile(features, (len(folds), 1))
    bytes_each = 8 * 3 * len(features) * folds.n_samples
    parts = each_on_panels(folds, panels, _spreads_of, "Measuring spread", bytes_each=bytes_each)
    squares, variances = map(np.vstack, zip(*parts, strict=True))
    # The upper quartile is safe both from many silent features and from a few wild ones.
    return squares, np.quantile(variances, 0.75, axis=1)


def _select(
    shortlists: Array, floors: np.ndarray, length: int, batch: Folds, span: slice, values: Array
) -> list[np.ndarray]:
    put = batch.device.put
    listed = put(shortlists[span])
    targets, shares, _ = targets_of(batch)
    moments = centred_moments(values, shares, targets, put(floors[span]))
    chosen = forward_selection(values, shares, moments, listed != NO_FEATURE, length)
    places = batch.device.xp.maximum(chosen, 0)
    features = batch.device.xp.where(chosen >= 0, gathered(listed, places), NO_FEATURE)
    return [to_host(features), to_host(gathered(moments.centres, places))]


def _lowest_logs(source: Source, train: np.ndarray) -> np.ndarray:
    """For each row of `train`, the normalised log value of a zero, at a usual depth."""
    if source.library_size is None:
        return np.full(len(train), NO_FLOOR if source.scale == "log" else 0.0)
    zeros = source.logs(np.zeros((1, source.n_samples)))[0] - depth_shift(source.library_size)
    return train @ zeros / train.sum(axis=1)


@dataclass(frozen=True, eq=False)
class _Fitter:
    """Fits a batch's weights. With a `scale` the values are raw ones on it, and `centring` is still to be applied."""

    used: np.ndarray
    typical: np.ndarray
    floors: np.ndarray
    scale: str | None
    lowest: np.ndarray
    centring: Transform

    def __call__(self, batch: Folds, span: slice, values: Array) -> _Fit:
        put = batch.device.put
        used = put(self.used[span])
        if self.scale is not None:
            typical = put(self.typical[span])
            values = self.centring.take(span).apply(
                relative_logs(values, self.scale, typical, put(self.lowest[span]), used)
            )
        targets, shares, _ = targets_of(batch)
        clipped = values.copy()
        moments = centred_moments(clipped, shares, targets, put(self.floors[span]))
        weights = ridge_weights(clipped, shares, moments, used, sum_to_zero=self.scale is not None)
        intercepts = -(weights @ moments.centres[:, :, None])
        return _Fit(weights, intercepts[:, :, 0], weights @ values + intercepts)


@dataclass(frozen=True)
class SmallPanel:
    """A ridge model on `top` features, for any outcome.

    Attributes:
        longest: the largest `top` in the run. Each panel is the start of the next, so they share one selection.
    """

    top: int = 10
    filter: str = "expressed"
    seed: int = 0
    longest: int = 0

    def __post_init__(self) -> None:
        require_whole("top", self.top, 1)
        require_whole("seed", self.seed, 0)

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return eligibility_summaries(folds)

    def _stands_alone(self, folds: Folds) -> bool:
        """A lone feature has nothing to be set against, and a rank or an exon's usage needs the other features."""
        return self.top > 1 and folds.study.unranked is None

    def _choose(self, folds: Folds, span: slice, length: int) -> _Choice:
        outer = folds.take(span)
        squares, variances = _spreads(outer)
        inner = inner_folds(outer, squares, self.seed)
        sets, parents = inner.after(outer)
        floors = _FLOOR_SHARE * variances[parents] + 1e-12
        listed = max(_SHORTLISTED, 4 * length)
        shortlists, _ = weighted_panels(
            sets, span.start + parents, floors, candidates(folds, self.filter), listed
        )
        if not shortlists.shape[1]:
            shortlists = folds.device.xp.full((len(sets), 1), NO_FEATURE)
        select = partial(_select, shortlists, floors, min(length, shortlists.shape[1]))
        bytes_each = 8 * shortlists.shape[1] * (2 * folds.n_samples + length)
        parts = each_on_panels(sets, shortlists, select, "Choosing panels", bytes_each=bytes_each)
        features, typical = map(np.vstack, zip(*parts, strict=True))
        return _Choice(inner, sets, floors, features, typical)

    def _choice(self, folds: Folds, span: slice) -> _Choice:
        length = max(self.top, self.longest)
        key = SmallPanel, self.filter, self.seed, length, span.start, span.stop
        choose = partial(self._choose, folds, span, length)
        return folds.once(key, choose) if self.longest else choose()

    def _fit(self, outer: Folds, choice: _Choice) -> _Fit:
        """The outer problems' calibrated models, with their cross-fitted scores."""
        sets = choice.sets
        source = sets.study.source
        panels = choice.features[:, : self.top]
        centring = (
            replace(sets.transform, first=Transform())
            if isinstance(sets.transform, BatchCentring)
            else Transform()
        )
        scale = source.scale if self._stands_alone(sets) else None
        lowest = _lowest_logs(source, sets.train)
        fitter = _Fitter(
            panels != NO_FEATURE, choice.typical[:, : self.top], choice.floors, scale, lowest, centring
        )
        if scale is not None:
            sets = replace(sets, study=sets.study.without_logs(), transform=Transform())
        bytes_each = 8 * 8 * panels.shape[1] * (sets.n_samples + panels.shape[1])
        fits = each_on_panels(sets, panels, fitter, "Fitting panels", bytes_each=bytes_each)
        weights, intercepts, scores = (outer.device.put(joined(parts)) for parts in zip(*fits, strict=True))
        n_outer = len(outer)
        slopes, offsets = tuned_blend(outer, choice.inner, scores[n_outer:, None])
        return _Fit(
            weights[:n_outer] * slopes[:, :, None],
            intercepts[:n_outer] * slopes + offsets,
            cross_fitted(outer, choice.inner, scores[:, None], slopes, offsets),
        )

    def cross_fitted(self, folds: Folds) -> np.ndarray:
        set_bytes = LIST_BYTES + 8 * (6 * folds.n_classes + 4 * folds.transform.n_terms) * folds.n_samples
        cuts = folds.passes((1 + INNER_FOLDS) * set_bytes)
        fits = (self._fit(folds.take(span), self._choice(folds, span)) for span in cuts)
        return joined([to_host(fit.scores) for fit in track(fits, "Tuning panel", len(cuts))])

    def held_out(self, folds: Folds) -> Prediction:
        return final(folds, self.cross_fitted(folds))

    def features(self, whole: Folds) -> np.ndarray:
        """One problem's panel, in the order of its choice."""
        panel = self._choice(whole, slice(0, 1)).features[0, : self.top]
        return panel[panel != NO_FEATURE]

    def fit(self, folds: Folds) -> Signature | Panel:
        choice = self._choice(folds, slice(0, 1))
        fit = self._fit(folds, choice)
        size = max(1, np.count_nonzero(choice.features[0, : self.top] != NO_FEATURE))
        features = np.maximum(choice.features[0, :size], 0)
        head = LinearHead(
            to_host(fit.weights[0]).T[:size], to_host(fit.intercepts[0]), least_probabilities(folds).item()
        )
        if not self._stands_alone(folds):
            return Panel(features, head)
        assay = Assay(choice.typical[0, :size], _lowest_logs(folds.study.source, folds.train).item())
        return Signature(features, assay, head)
