"""Panels of features, weighted by the rank of their moderated t, for many training sets in one pass.

Unlike a GRA grade, a t statistic needs no sort and no other feature, so it is cheap enough to be
worked out anew in every inner fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.select.base import NO_FEATURE, Runs, contrast_classes, pieces
from omicsgpu.methods.select.leaders import EXCLUDED, Leaders, LeadersSummary, Race
from omicsgpu.methods.select.low_counts import Candidates, Mask
from omicsgpu.primitives.moments import Subsets, moments
from omicsgpu.study.folds import Folds

_LISTED = 2000
"""A list's length, times the number of classes."""
_SHORTEST_LIST = 100
_RANK_OFFSET = 4


@dataclass(frozen=True, eq=False)
class _ModeratedT:
    """A class mean's distance from the mean of them all, in pooled standard deviations.

    Attributes:
        runs: the classes of each set.
        allowed: sets × features, or None for all.
    """

    runs: Runs[Subsets]
    n_classes: int
    floors: Array
    allowed: Mask | None

    def __call__(self, chunk: Chunk) -> Iterator[tuple[slice, Array]]:
        """In pieces: a span, and contrasts × its features."""
        for piece in pieces(chunk, len(self.floors) * self.n_classes):
            yield piece.span, self._statistics(piece).reshape(-1, len(piece.raw))

    def _statistics(self, piece: Chunk) -> Array:
        device = device_of(piece.raw)
        xp = device.xp
        both = self.runs.map(moments, piece, axis=1)
        means, squares = both.reshape(2, len(self.floors), self.n_classes, -1)
        squares -= means * means
        variances = xp.maximum(squares.mean(axis=1, keepdims=True), 0)
        variances += device.put(self.floors)[:, None, None]
        first = contrast_classes(self.n_classes)[0]
        distances = abs(means[:, first:] - means.mean(axis=1, keepdims=True))
        distances /= xp.sqrt(variances)
        # The 1 hides the rounding error in a statistic of 0, so that such features tie.
        distances += 1
        statistics = distances.astype(np.float32)
        if self.allowed is None:
            return statistics
        return xp.where(self.allowed.unpacked(piece.span, device)[:, None], statistics, np.float32(EXCLUDED))


def _weight_of_rank(ranks: Array, length: int) -> Array:
    return 1 / (ranks + _RANK_OFFSET) - 1 / (length + _RANK_OFFSET)


def rank_weights(rising: np.ndarray) -> np.ndarray:
    """About 1 / rank, down to 0 at the end of the list. Ties share their worst rank.

    This is the sum of the panels of every size, each scaled by about 1 / size², so the first ten features
    count about as much as the next hundred, or the next thousand.

    >>> rank_weights(np.array([1, 1, 5, 7])).round(3).tolist()
    [0.0, 0.0, 0.042, 0.075]
    """
    return _weight_of_rank(len(rising) - np.searchsorted(rising, rising, "left"), len(rising))


def _weighted(leaders: Leaders, race: Race) -> Leaders:
    """The entries that `rank_weights` puts above 0, with their weights as scores."""
    xp = device_of(leaders.lists).xp
    leaders = race.pruned(leaders)
    # Positive floats sort as their bits do, so these keys rise through all the lists.
    keys = (leaders.lists << 32) - leaders.scores.view(np.int32)
    ranks = xp.searchsorted(keys, keys, side="right") - leaders.starts(race.n_lists)[leaders.lists]
    weighted = Leaders(leaders.lists, leaders.rows, _weight_of_rank(ranks, race.length))
    return weighted.take(xp.flatnonzero(ranks < race.length))


def _summed(weighted: Leaders, lists_per_set: int, n_rows: int) -> Leaders:
    """One list for each set, in which a feature has the sum of its weights."""
    if lists_per_set == 1 or not len(weighted.lists):
        return weighted
    xp = device_of(weighted.lists).xp
    pairs, pair_of = xp.unique(weighted.lists // lists_per_set * n_rows + weighted.rows, return_inverse=True)
    return Leaders(pairs // n_rows, pairs % n_rows, xp.bincount(pair_of, weights=weighted.scores))


def weighted_panels(
    sets: Folds, parents: np.ndarray, floors: np.ndarray, allowed: Candidates
) -> tuple[Array, Array]:
    """Each training set's features and their weights. With more than two classes it sums a list per class.

    Both are sets × the longest panel, on the device, padded with `NO_FEATURE` and with 0.

    Args:
        parents: each set's problem in `allowed`, where a feature must be ranked and varying.
        floors: what each set adds to a variance, so that a nearly constant feature cannot lead.
    """
    device, xp = sets.device, sets.device.xp
    allowed = allowed.only_varying()
    features = allowed.of_any(sets.study.source.n_features)
    if not len(features):
        return xp.empty((len(sets), 0), np.int64), xp.empty((len(sets), 0))

    classes = np.arange(sets.n_classes)[:, None]
    runs = Runs.of(sets, lambda labels: Subsets((labels[:, None] == classes).reshape(-1, sets.n_samples)))
    mask = None if allowed.ranked is None else Mask.of(allowed.ranked, parents).among(features)
    statistic = _ModeratedT(runs, sets.n_classes, device.put(floors), mask)
    lists_per_set = len(contrast_classes(sets.n_classes))
    race = Race(len(sets) * lists_per_set, max(_SHORTEST_LIST, _LISTED // sets.n_classes))
    leaders = sets.study.scan(LeadersSummary(race, statistic), features, "Weighting features").on(device)
    entries = _summed(_weighted(leaders, race), lists_per_set, len(features))

    sizes = xp.diff(entries.starts(len(sets)))
    filled = xp.arange(int(sizes.max())) < sizes[:, None]
    panels = xp.full(filled.shape, NO_FEATURE, np.int64)
    panels[filled] = device.put(features)[entries.rows]
    weights = xp.zeros(filled.shape)
    weights[filled] = entries.scores
    return panels, weights
