"""Figures in which each point is a sample."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.evaluation.exhibits import class_members
from omicsgpu.report.canvas import FULL, HALF, RING, class_key, jitter, panels, shortened, strips, width_of

_STRIP_SAMPLES = 3000


def pca(
    scores: np.ndarray, shares: np.ndarray, first: int, codes: np.ndarray, names: Sequence[str]
) -> Figure:
    """Component `first` against the next. `codes` are the samples' places among `names`."""
    key = class_key(names, 1.7)
    figure, (axes,) = panels(HALF, 3.3, left=0.75, key=key)
    size = 5 if len(scores) <= 300 else 3
    # The smallest class is drawn last, so that no other hides it.
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        own = scores[codes == code]
        axes.plot(own[:, first], own[:, first + 1], ms=size, mew=0, alpha=0.8, **key[code][1])
    for axis, component in zip((axes.xaxis, axes.yaxis), (first, first + 1), strict=True):
        axis.set_label_text(f"PC{component + 1} ({shares[component]:.1%} of variance)")
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def scores_by_class(
    scores: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    *,
    axis: tuple[str, str],
    ringed: tuple[str, np.ndarray],
) -> Figure:
    """A row of points for each class.

    Args:
        axis: the words of the axis, and the name that ends them.
        ringed: what a ring means, and which samples get one.
    """
    meaning, has_ring = ringed
    names = shortened(classes, 2.2)
    height = len(classes) * (0.55 if len(classes) <= 4 else 0.28)
    key = [(meaning, RING)] if has_ring.any() else []
    figure, (axes,) = panels(FULL, height, left=width_of(names) + 0.2, key=key)
    members = class_members(labels, len(classes), _STRIP_SAMPLES)
    strips(axes, [scores[own] for own in members], names)
    for row, own in enumerate(members):
        axes.plot(scores[own][has_ring[own]], row + jitter(len(own))[has_ring[own]], **RING)
    axes.set_xlabel(f"{axis[0]} {shortened([axis[1]], 4)[0]}")
    axes.grid(axis="x")
    return figure
