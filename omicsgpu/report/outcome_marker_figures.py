"""Figures of how single features go with a value, or with survival."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.evaluation.exhibits import Profiles, spaced
from omicsgpu.report.canvas import COLOURS, FULL, GUIDE, INK, dot_style, panels, shortened, width_of
from omicsgpu.report.marker_figures import STRIP_SAMPLES, feature_grid

FOREST_LIMIT = 32
"""The axis ends at this hazard ratio, and at its reciprocal."""


def against_value(profiles: Profiles, n_features: int, values: np.ndarray, name: str, unit: str) -> Figure:
    """A panel for each of the first features, with the least-squares line through all its samples."""
    figure, grid, columns = feature_grid(profiles.names[:n_features], 1.5, left=0.75, gap=0.5)
    shown = np.argsort(values, kind="stable")[spaced(len(values), STRIP_SAMPLES)]
    size = 4 if len(shown) <= 100 else 2.6
    ends = np.array([values.min(), values.max()])
    for place, axes in enumerate(grid):
        own = profiles.values[:, place]
        axes.plot(values[shown], own[shown], ms=size, mew=0, alpha=0.7, **dot_style(0))
        axes.plot(ends, np.polynomial.Polynomial.fit(values, own, 1)(ends), color=INK, linewidth=1)
        axes.set_xlabel(shortened([name], 1.5)[0] if place + columns >= n_features else "")
        axes.set_ylabel("" if place % columns else unit)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure


def forest(markers: pd.DataFrame, titles: np.ndarray) -> Figure:
    """The hazard ratios per standard deviation of the first rows, which `titles` name."""
    names = shortened(titles, 3.2)
    ratios = markers[[f"hazard_ratio_per_sd{end}" for end in ("", "_low", "_high")]].to_numpy()[: len(names)]
    logs, low, high = np.log2(ratios.clip(1 / FOREST_LIMIT, FOREST_LIMIT)).T
    rows = np.arange(len(names))
    styles = {"higher values, earlier events": dot_style(1), "higher values, later events": dot_style(0)}
    figure, (axes,) = panels(
        FULL, max(1.0, 0.22 * len(names)), left=width_of(names) + 0.2, key=list(styles.items())
    )
    axes.axvline(0, **GUIDE)
    axes.hlines(rows, low, high, colors=np.where(logs > 0, COLOURS[1], COLOURS[0]).tolist(), linewidth=1.2)
    for own, style in zip((logs > 0, logs <= 0), styles.values(), strict=True):
        axes.plot(logs[own], rows[own], **style)
    reach = 1.05 * max(-low.min(), high.max(), 0.6)
    above = np.array([1.5, 2, 3, 4] if reach < 2.3 else [2, 4, 8, 16, 32])
    ticks = np.r_[1 / above, 1, above]
    axes.set_xticks(np.log2(ticks), [f"{tick:.2g}" for tick in ticks])
    axes.set_yticks(rows, names)
    axes.tick_params(axis="y", length=0)
    axes.set(xlim=(-reach, reach), ylim=(len(names) - 0.4, -0.6))
    axes.set_xlabel("Hazard ratio per standard deviation (log scale)")
    axes.grid(axis="x")
    return figure
