"""Each value as about the normal score of its place among a feature's training values.

The score runs straight between seven quantiles, and is flat beyond them. Unlike a rank it is continuous, so
rounding error cannot change it, and it keeps seven numbers of a feature and not the training samples.
"""

from statistics import NormalDist

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of

_SCORES = np.array([-2.2, -1.4, -0.7, 0.0, 0.7, 1.4, 2.2])
_LEVELS = np.array([NormalDist().cdf(score) for score in _SCORES])
_RESOLUTION = 0.05
"""Differences below this share of the features' usual spread count for little, however many samples they part."""
_CACHED_VALUES = 1 << 13


def knots_of(trained: Array, is_real: Array) -> Array:
    """Problems × features × 7 quantiles, from problems × features × samples, which are overwritten.

    `is_real` is problems × samples, and false for padding.
    """
    xp = device_of(trained).xp
    trained += xp.where(is_real, 0.0, np.inf)[:, None, :]
    trained.sort(axis=2)
    places = (is_real.sum(axis=1) - 1)[:, None, None] * device_of(trained).put(_LEVELS)
    below = xp.take_along_axis(trained, xp.floor(places).astype(np.int64), axis=2)
    above = xp.take_along_axis(trained, xp.ceil(places).astype(np.int64), axis=2)
    return below + (above - below) * (places % 1)


def slopes_of(knots: Array, used: Array, floors: Array) -> Array:
    """Problems × features × 6: how fast the score rises between the knots.

    Args:
        used: problems × features, false for padding.
        floors: each problem's least variance, for when nearly all its features are constant.
    """
    xp = device_of(knots).xp
    spreads = (knots[:, :, -2] - knots[:, :, 1]) / (_SCORES[-2] - _SCORES[1])
    usual = (spreads * used).sum(axis=1) / xp.maximum(used.sum(axis=1), 1)
    runs = (knots[:, :, 1:] - knots[:, :, :-1]) / device_of(knots).put(np.diff(_SCORES))
    return 1 / xp.sqrt(runs**2 + ((_RESOLUTION * usual) ** 2 + floors)[:, None, None])


def to_scores(values: Array, knots: Array, slopes: Array) -> None:
    """Turn features × samples into scores, in place. The median scores 0.

    >>> values, knots = np.array([[-9.0, 3.0, 4.5, 99.0]]), np.arange(7.0)[None]
    >>> to_scores(values, knots, np.ones((1, 6)))
    >>> values.tolist()
    [[-3.0, 0.0, 1.5, 3.0]]
    """
    device = device_of(values)
    xp = device.xp
    # The curve is a sum of hinges, one where its slope changes at each knot.
    bends = xp.diff(slopes, axis=1, prepend=0)[:, None, :]
    lows = knots[:, :-1, None]
    at_median = (bends @ xp.maximum(knots[:, 3:4, None], lows))[:, 0]
    for piece in [slice(None)] if device.is_cuda else spans(values.shape, _CACHED_VALUES):
        own = xp.minimum(values[piece], knots[piece, -1:], out=values[piece])
        xp.subtract(
            (bends[piece] @ xp.maximum(own[:, None, :], lows[piece]))[:, 0], at_median[piece], out=own
        )
