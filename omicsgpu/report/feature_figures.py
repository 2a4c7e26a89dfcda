"""Figures of features and their values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.differential.voom import Trend
from omicsgpu.evaluation.exhibits import Profiles, class_members
from omicsgpu.report.canvas import (
    COLOURS,
    FULL,
    GREY,
    GUIDE,
    HALF,
    INK,
    RING,
    class_key,
    label_columns,
    panels,
    point_style,
    shortened,
    width_of,
)

HEAT_MAP_SAMPLES = 800
SCATTER_SAMPLES = 1500
_Z_LIMIT = 2.5
_CLASS_GAP = 0.06
_LEAST_SLOT = 0.18
_DENOISED: dict[str, Any] = {"color": INK, "linewidth": 1.1}


def _class_widths(sizes: np.ndarray, room: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's width in inches, in proportion to its size, and that of its slot, which has room for a name."""
    widths = room * sizes / sizes.sum()
    slots = np.maximum(widths + _CLASS_GAP, _LEAST_SLOT)
    fit = room / slots.sum()
    return widths * fit, slots * fit


def heat_map(profiles: Profiles, classes: Sequence[str]) -> Figure:
    values = profiles.values
    names = shortened(profiles.names, 3.2)
    standard = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)
    left = width_of(names) + 0.2
    height = max(1.3, 0.2 * len(names))
    room = FULL - left - 0.95
    widths, slots = _class_widths(np.bincount(profiles.labels), room)
    middles = np.cumsum(slots) - slots / 2
    upright = all(min(width_of([name]), 1.1) < slot for name, slot in zip(classes, slots, strict=True))
    titles = shortened(classes, 1.7)
    if upright:
        titles = [shortened([name], slot)[0] for name, slot in zip(classes, slots, strict=True)]
    figure, (axes,) = panels(
        FULL, height, left=left, right=0.95, bottom=0.35 if upright else width_of(titles) + 0.2
    )
    members = class_members(profiles.labels, len(classes), HEAT_MAP_SAMPLES)
    for own, middle, width in zip(members, middles, widths, strict=True):
        image = axes.imshow(
            standard[own].T,
            "RdBu_r",
            vmin=-_Z_LIMIT,
            vmax=_Z_LIMIT,
            extent=(middle - width / 2, middle + width / 2, len(names), 0),
            aspect="auto",
            interpolation="nearest",
        )
    axes.set(xlim=(0, room), frame_on=False)
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    label_columns(axes, middles, titles, upright=upright)
    axes.tick_params(length=0)
    bar = axes.inset_axes((1.015, 1 - 1.3 / height, 0.015, 1.3 / height))
    figure.colorbar(image, bar, ticks=[-2, 0, 2], label="z score")
    return figure


def panel_sizes(table: pd.DataFrame, metric: str, title: str, chance: float) -> Figure:
    figure, (axes,) = panels(
        HALF, 3.3, left=0.75, key=[("guessing", GUIDE), ("smallest within one SE", RING)]
    )
    sizes = table["size"].to_numpy()
    mean, low, high = (table[metric + end].to_numpy() for end in ("", "_low", "_high"))
    axes.axhline(chance, **GUIDE)
    axes.vlines(np.log(sizes), low, high, color=COLOURS[0], linewidth=1)
    axes.plot(np.log(sizes), mean, **point_style(0))
    smallest = table["smallest"].to_numpy()
    axes.plot(np.log(sizes[smallest]), mean[smallest], clip_on=False, **RING)
    places = np.log(sizes)
    labelled = np.unique(np.floor(10 * places / max(places[-1], 1)), return_index=True)[1]
    axes.set_xticks(places[labelled], map(str, sizes[labelled]))
    axes.set(xlabel="Features in the panel (log scale)", ylabel=title)
    axes.set_ylim(np.nanmin([*low, chance]) - 0.05, min(np.nanmax([*high, chance]) + 0.1, 1.01))
    axes.grid(axis="y")
    return figure


def top_three(profiles: Profiles, classes: Sequence[str]) -> Figure:
    key = class_key(classes, 1.7)
    figure, grid = panels(HALF, 3.65, left=0.1, right=0.5, top=0, bottom=0.27, key=key, projection="3d")
    axes: Any = grid[0]
    members = class_members(profiles.labels, len(classes), SCATTER_SAMPLES)
    size = 4.5 if len(profiles.labels) <= 300 else 2.5
    for own, (_, style) in zip(members, key, strict=True):
        axes.plot(*profiles.values[own, :3].T, markersize=size, alpha=0.8, markeredgewidth=0, **style)
    names = shortened(profiles.names[:3], 1.7)
    for axis, name in zip((axes.xaxis, axes.yaxis, axes.zaxis), names, strict=True):
        axis.set_label_text(name)
        axis.set_rotate_label(True)
        axis.set_major_locator(MaxNLocator(4))
        axis.set_pane_color("#f7f8fa")
    axes.tick_params(pad=0)
    axes.view_init(20, -55)
    return figure


def mean_variance(trend: Trend) -> Figure:
    figure, (axes,) = panels(HALF, 3.3)
    size, alpha = (3, 0.6) if len(trend.means) < 2000 else (1.6, 0.3)
    axes.plot(trend.means, trend.spreads, "o", color=GREY, ms=size, mew=0, alpha=alpha, rasterized=True)
    axes.plot(trend.knots, trend.fitted, color=COLOURS[4], linewidth=2)
    axes.set(xlabel="Mean log2 count", ylabel="√ residual standard deviation")
    return figure


def signals(before: Profiles, after: np.ndarray, classes: Sequence[str], unit: str) -> Figure:
    """Each feature along the series of samples: points before DCA, and a line after."""
    key = class_key(classes)
    n_features = len(before.names)
    places = np.arange(1, len(after) + 1)
    figure, grid = panels(
        FULL, 2, n_features, columns=n_features, top=0.3, gap=(0.55, 0), key=[*key, ("after DCA", _DENOISED)]
    )
    for column, (axes, name) in enumerate(zip(grid, shortened(before.names, 2.7), strict=True)):
        for label, (_, style) in enumerate(key):
            own = before.labels == label
            axes.plot(places[own], before.values[own, column], ms=4, mew=0, alpha=0.8, **style)
        axes.plot(places, after[:, column], **_DENOISED)
        axes.set(title=name, xlabel="Samples, along the first component", ylabel="" if column else unit)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure
