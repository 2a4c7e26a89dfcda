"""Figures in which each point is a sample."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.report.canvas import HALF, class_key, panels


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
