"""Panels of features, weighted by the rank of their moderated t, for many training sets in one pass.

Unlike a GRA grade, a t statistic needs no sort and no other feature, so it is cheap enough to be
worked out anew in every inner fold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.select.base import NO_FEATURE, contrast_classes, pieces
from omicsgpu.methods.select.low_counts import Candidates, Mask
from omicsgpu.methods.targets import targets_of
from omicsgpu.primitives.batches import scattered
from omicsgpu.primitives.moments import Subsets, moments
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform

_LISTED = 2000
LIST_BYTES = 100_000
"""What choosing one panel takes."""
_SHORTEST_LIST = 100
_RANK_OFFSET = 4
_ROW_BITS = 32

ClassMoments = Callable[[Array], tuple[Array, Array]]
"""From log values: the class means (sets × classes × features), and the mean of the classes' mean squares."""


def _of_shared_values(
    transform: Transform, classes: Subsets, n_sets: int, logs: Array
) -> tuple[Array, Array]:
    means, squares = moments(transform.apply(logs), classes).reshape(2, n_sets, -1, len(logs))
    return means, squares.mean(axis=1, keepdims=True)


def _of_own_values(transform: Transform, shares: Array, logs: Array) -> tuple[Array, Array]:
    shares = device_of(logs).put(shares)
    return transform.sums(logs, shares), transform.square_sums(logs, shares.mean(axis=1, keepdims=True))


def _class_moments(sets: Folds, parents: np.ndarray) -> ClassMoments:
    """Where the sets' values differ, it would cost more to make each one's than to have the transform sum them."""
    if sets.measured is not None:
        sides = targets_of(sets).members
        return partial(_of_own_values, sets.transform, sides / sides.sum(axis=2, keepdims=True))
    members = sets.labels[:, None] == np.arange(sets.n_classes)[:, None]
    if len(sets.transform.runs(len(sets))) > 1:
        shares = sets.device.put(members) / sets.device.put(sets.class_sizes[:, :, None])
        return partial(_of_own_values, sets.transform, shares)
    classes = Subsets(members.reshape(-1, sets.n_samples), parents.repeat(sets.n_classes))
    return partial(_of_shared_values, sets.transform.take(slice(1)), classes, len(sets))


def _statistics(means: Array, squares: Array, floors: Array) -> Array:
    """Sets × lists × features: a class mean's distance from the mean of them all, in pooled SDs.

    They are given as their float32 bits, which are in the same order. `means` and `squares` are `ClassMoments`'.
    """
    xp = device_of(means).xp
    variances = xp.maximum(squares - (means * means).mean(axis=1, keepdims=True), 0)
    variances += floors[:, None, None]
    first = contrast_classes(means.shape[1])[0]
    distances = abs(means[:, first:] - means.mean(axis=1, keepdims=True))
    distances /= xp.sqrt(variances)
    # The 1 hides the rounding error in a statistic of 0, so that such features tie.
    distances += 1
    return distances.astype(np.float32).view(np.int32).astype(np.int64)


def _list_length(n_classes: int, listed: int = _LISTED) -> int:
    return max(_SHORTEST_LIST, listed // n_classes)


@dataclass(frozen=True, eq=False)
class _BestKeys:
    """Blocks of sets × lists × keys, among which are each list's `length` best.

    A key is a statistic's float32 bits, above its feature's row. A feature that is not allowed has the key 0.
    `allowed` is sets × features, or None for all.
    """

    class_moments: ClassMoments
    n_classes: int
    floors: Array
    allowed: Mask | None
    length: int

    def _keys(self, piece: Chunk) -> Array:
        device = device_of(piece.raw)
        keys = _statistics(*self.class_moments(piece.logs()), device.put(self.floors))
        keys <<= _ROW_BITS
        keys |= device.xp.arange(piece.span.start, piece.span.stop)
        if self.allowed is not None:
            keys *= self.allowed.unpacked(piece.span, device)[:, None]
        return keys

    def of(self, chunk: Chunk) -> list[Array]:
        blocks = ([self._keys(piece)] for piece in pieces(chunk, len(self.floors) * self.n_classes))
        return reduce(self.merge, blocks)

    def merge(self, total: list[Array], part: list[Array]) -> list[Array]:
        blocks = total + part
        if sum(block.shape[2] for block in blocks) < 2 * self.length:
            return blocks
        device = device_of(blocks[0])
        keys = device.xp.concatenate(blocks, axis=2)
        # CuPy's `partition` is no faster than its sort, and launches kernels row by row.
        if device.is_cuda:
            keys.sort(axis=2)
        else:
            keys.partition(-self.length, axis=2)
        return [keys[:, :, -self.length :].copy()]


def rank_weights(rising: Array, length: int | None = None) -> Array:
    """About 1 / rank, down to 0 at rank `length`, or at the end of the list. Ties share their worst rank.

    This is the sum of the panels of every size, each scaled by about 1 / size², so the first ten features
    count about as much as the next hundred, or the next thousand.

    `rising` has lists along its last axis, of whole numbers below 2³², none negative.

    >>> rank_weights(np.array([1, 1, 5, 7])).round(3).tolist()
    [0.0, 0.0, 0.042, 0.075]
    """
    xp = device_of(rising).xp
    width = rising.shape[-1]
    lists = xp.arange(rising.size // width)[:, None]
    # Set above one another, all the lists can be searched as one.
    stacked = ((lists << 32) + rising.reshape(-1, width)).ravel()
    ranks = (lists + 1) * width - xp.searchsorted(stacked, stacked).reshape(-1, width)
    weights = 1 / (ranks + _RANK_OFFSET) - 1 / ((length or width) + _RANK_OFFSET)
    return weights.reshape(rising.shape)


def _summed_over_lists(rows: Array, weights: Array) -> tuple[Array, Array]:
    """From sets × lists × entries to sets × entries, where a row's first entry has all its weight."""
    xp = device_of(rows).xp
    n_sets, n_lists, _ = rows.shape
    rows = rows.reshape(n_sets, -1)
    weights = weights.reshape(n_sets, -1)
    if n_lists == 1:
        return rows, weights
    rows = xp.where(weights > 0, rows, NO_FEATURE)
    order = xp.argsort(rows, axis=1)
    rows = xp.take_along_axis(rows, order, axis=1)
    weights = xp.take_along_axis(weights, order, axis=1)
    sums = weights.copy()
    # A row is in each list at most once, and its entries are now neighbours.
    for step in range(1, n_lists):
        sums[:, :-step] += weights[:, step:] * (rows[:, step:] == rows[:, :-step])
    sums[:, 1:] *= rows[:, 1:] != rows[:, :-1]
    return rows, sums


def _without_gaps(features: Array, weights: Array) -> tuple[Array, Array]:
    """Each set's entries with a weight, and then padding."""
    xp = device_of(features).xp
    weighted = weights > 0
    sizes = weighted.sum(axis=1, keepdims=True)
    filled = xp.arange(int(sizes.max())) < sizes
    panels = xp.full(filled.shape, NO_FEATURE, np.int64)
    panels[filled] = features[weighted]
    panel_weights = xp.zeros(filled.shape)
    panel_weights[filled] = weights[weighted]
    return panels, panel_weights


def weighted_panels(
    sets: Folds, parents: np.ndarray, floors: np.ndarray, allowed: Candidates, listed: int = _LISTED
) -> tuple[Array, Array]:
    """Each training set's features and their weights. With more than two classes it sums a list per class.

    Both are sets × the longest panel, on the device, padded at the end with `NO_FEATURE` and with 0.

    Args:
        parents: each set's problem in `allowed`, where a feature must be ranked and varying.
        floors: what each set adds to a variance, so that a nearly constant feature cannot lead. Above 0.
        listed: a list's length, times the number of classes.
    """
    device = sets.device
    xp = device.xp
    allowed = allowed.only_varying()
    features = allowed.of_any(sets.study.source.n_features)
    if not len(features):
        return xp.empty((len(sets), 0), np.int64), xp.empty((len(sets), 0))

    mask = None if allowed.ranked is None else Mask.of(allowed.ranked, parents).among(features)
    length = _list_length(sets.n_classes, listed)
    summary = _BestKeys(_class_moments(sets, parents), sets.n_classes, device.put(floors), mask, length)
    blocks = sets.study.scan(summary, features, "Choosing panels")
    keys = xp.concatenate([device.put(block) for block in blocks], axis=2)
    del blocks
    keys.sort(axis=2)
    keys = keys[:, :, -length:]
    weights = rank_weights(keys >> _ROW_BITS, length)
    weights *= keys > 0
    rows, weights = _summed_over_lists(keys & ((1 << _ROW_BITS) - 1), weights)
    return _without_gaps(device.put(features)[rows], weights)


def reweighted(trained: Array, members: Array, used: Array, floor: float) -> Array:
    """The panels' weights anew, from other values of their features: sets × features × training samples.

    `members` are as in `Targets`, and `used` is sets × features, false for padding.
    """
    xp = device_of(trained).xp
    shares = members / members.sum(axis=2, keepdims=True)
    means = shares @ trained.transpose(0, 2, 1)
    squares = shares.mean(axis=1, keepdims=True) @ (trained * trained).transpose(0, 2, 1)
    keys = _statistics(means, squares, xp.full(len(trained), floor)) * used[:, None, :]
    lists = keys.reshape(-1, keys.shape[2])
    order = xp.argsort(lists, axis=1)
    weights = rank_weights(xp.take_along_axis(lists, order, axis=1), _list_length(members.shape[1]))
    return scattered(xp.maximum(weights, 0), order, keys.shape[2]).reshape(keys.shape).sum(axis=1) * used
