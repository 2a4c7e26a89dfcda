"""Figures of how single features differ between the classes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.evaluation.exhibits import GeneProfile, Profiles, class_members, spaced
from omicsgpu.report.canvas import (
    COLOURS,
    FULL,
    GREY,
    INK,
    PALE,
    label_columns,
    line_style,
    panels,
    point_style,
    shortened,
    strips,
    width_of,
)

VOLCANO_POINTS = 20_000
STRIP_SAMPLES = 600
_VOLCANO_EDGE = 3000
"""This many of the smallest p-values, and of the largest fold changes, are never thinned."""
_SMALLEST_P = 1e-300
_STRIP_COLUMNS = 5
_DOT: dict[str, Any] = {"marker": "o", "linestyle": "none", "markeredgewidth": 0}


def _volcano_rows(changes: np.ndarray, heights: np.ndarray) -> np.ndarray:
    if len(changes) <= VOLCANO_POINTS:
        return np.arange(len(changes))
    edges = [np.argpartition(-own, _VOLCANO_EDGE)[:_VOLCANO_EDGE] for own in (heights, np.abs(changes))]
    return np.unique(np.concatenate([*edges, spaced(len(changes), VOLCANO_POINTS - 2 * _VOLCANO_EDGE)]))


def _name_in_margin(axes: Axes, names: Sequence[str], points: np.ndarray, *, on_left: bool) -> None:
    """Names down one side of the axes, in the order of their points' heights, each with a line to its point."""
    for row, place in enumerate(np.argsort(-points[:, 1], kind="stable")):
        axes.annotate(
            names[place],
            tuple(points[place]),
            (0.0 if on_left else 1.0, 0.96 - 0.085 * row),
            textcoords="axes fraction",
            ha="right" if on_left else "left",
            va="center",
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.5, "relpos": (float(on_left), 0.5)},
        )


def volcano(
    features: pd.DataFrame, changes: np.ndarray, effect: str, titles: np.ndarray, level: float
) -> Figure:
    """`changes` are the features' effects, which `effect` names. `titles` name the first rows of `features`."""
    heights = -np.log10(np.maximum(features["p"].to_numpy(), _SMALLEST_P))
    found = features["fdr"].to_numpy() < level
    names = np.array(shortened(titles, 3.2), object)
    points = np.column_stack([changes[: len(names)], heights[: len(names)]])
    is_lower = points[:, 0] < 0
    left, right = (width_of(["", *names[side]]) for side in (is_lower, ~is_lower))
    styles: dict[str, dict[str, Any]] = {
        f"FDR of {level:.0%} or more": _DOT | {"color": PALE},
        f"FDR below {level:.0%}": _DOT | {"color": COLOURS[0]},
        "top markers": _DOT | {"color": COLOURS[4], "marker": "D"},
    }
    figure, (axes,) = panels(FULL, 3.2, left=left + 0.75, right=right + 0.15, key=list(styles.items()))
    rows = _volcano_rows(changes, heights)
    size = 3.5 if len(rows) < 2000 else 2.2
    other, significant, marked = styles.values()
    for own, style in ((rows[~found[rows]], other), (rows[found[rows]], significant)):
        axes.plot(changes[own], heights[own], ms=size, alpha=0.6, rasterized=True, **style)
    axes.plot(*points.T, **marked)
    _name_in_margin(axes, list(names[is_lower]), points[is_lower], on_left=True)
    _name_in_margin(axes, list(names[~is_lower]), points[~is_lower], on_left=False)
    axes.spines["left"].set_position(("outward", 72 * (left + 0.05)))
    axes.set(xlabel=effect, ylabel="−log10 p")
    return figure


def feature_grid(
    titles: np.ndarray, height: float, *, left: float, gap: float
) -> tuple[Figure, list[Axes], int]:
    """A titled panel for each feature, and how many make a row."""
    n_rows = math.ceil(len(titles) / _STRIP_COLUMNS)
    columns = math.ceil(len(titles) / n_rows)
    room = (FULL - left - 0.2) / columns - 0.15
    lines = [_on_two_lines(title, room) for title in titles]
    top = 0.45 if any("\n" in title for title in lines) else 0.3
    figure, grid = panels(
        FULL, height, len(titles), columns=columns, left=left, top=top, gap=(gap, top + 0.35)
    )
    for axes, title in zip(grid, lines, strict=True):
        axes.set_title(title)
    return figure, grid, columns


def values_by_class(profiles: Profiles, n_features: int, classes: Sequence[str], unit: str) -> Figure:
    """A panel for each of the first features, with a row for each class."""
    names = shortened(classes, 1.7)
    height = len(classes) * (0.42 if len(classes) <= 4 else 0.2)
    figure, grid, columns = feature_grid(
        profiles.names[:n_features], height, left=width_of(names) + 0.2, gap=0.25
    )
    members = class_members(profiles.labels, len(classes), STRIP_SAMPLES)
    for place, axes in enumerate(grid):
        values = profiles.values[:, place]
        strips(axes, [values[own] for own in members], [] if place % columns else names)
        _boxes(axes, [values[profiles.labels == label] for label in range(len(classes))])
        axes.set_xlabel(unit if place + columns >= n_features else "")
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure


def _on_two_lines(title: str, inches: float) -> str:
    """A title that fits a width, with any ID in brackets below the symbol."""
    if width_of([title]) <= inches:
        return shortened([title], inches)[0]
    return "\n".join(shortened([line], inches)[0] for line in title.replace(" (", "\n(", 1).split("\n", 1))


def _boxes(axes: Axes, rows: Sequence[np.ndarray]) -> None:
    """Each row's quartiles, all as one line with breaks, which is far quicker to draw than `boxplot`."""
    xs = []
    ys = []
    for row, values in enumerate(rows):
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        xs += [median, low, low, high, high, median, median, np.nan]
        ys += [row + 0.36 * side for side in (1, 1, -1, -1, 1, 1, -1, np.nan)]
    axes.plot(xs, ys, color=INK, linewidth=0.7)


def exon_profile(gene: GeneProfile, classes: Sequence[str], unit: str) -> Figure:
    exons = gene.exons
    places = np.arange(len(exons.names))
    names = shortened(exons.names, 2.1)
    upright = width_of(names) < (FULL - 1) / len(names) - 0.1
    styles = [line_style(label) | point_style(label) for label in range(len(classes))]
    key = list(zip(shortened(classes, 2.2), styles, strict=True))
    figure, (axes,) = panels(FULL, 2.4, left=0.7, bottom=0.35 if upright else width_of(names) + 0.2, key=key)
    axes.axvspan(gene.marker - 0.5, gene.marker + 0.5, color="#eceff2", linewidth=0, zorder=0)
    for label, style in enumerate(styles):
        values = exons.values[exons.labels == label]
        low, high = np.quantile(values, [0.25, 0.75], axis=0)
        axes.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(places, values.mean(axis=0), markersize=4, **style)
    label_columns(axes, places, names, upright=upright)
    axes.get_xticklabels()[gene.marker].set_color(COLOURS[4])
    axes.set(xlim=(-0.5, len(places) - 0.5), ylabel=unit)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure
