"""Figures of how well the outcome was predicted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from omicsgpu.evaluation.metric_names import metric_title
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.report.canvas import (
    COLOURS,
    FULL,
    GUIDE,
    HALF,
    INK,
    PALE,
    THIRD,
    dot_style,
    label_columns,
    line_style,
    panels,
    point_style,
    shortened,
    width_of,
)
from omicsgpu.report.curves import GRID
from omicsgpu.report.page import number

_PERMUTED: dict[str, Any] = {"color": PALE, "linewidth": 7}
_LEAST = -1.0
"""R² has no floor. What lies below this is drawn here."""
_QUARTERS = (0, 0.25, 0.5, 0.75, 1), ("0", "0.25", "0.5", "0.75", "1")


def intervals(
    names: Sequence[str],
    scores: np.ndarray,
    label: str,
    guide: tuple[str, float],
    *,
    kinds: Mapping[str, Sequence[int]] | None = None,
    most: float = 1,
) -> Figure:
    """A row for each name's mean, low and high, on an axis that ends at `most`.

    `kinds` names sets of rows, which get styles of their own.
    """
    drawn = np.maximum(scores, _LEAST)
    guide = guide[0], max(guide[1], _LEAST)
    width = HALF if kinds is None else 0.66 * FULL
    names = shortened(names, (0.34 if kinds is None else 0.4) * width)
    n_styles = len(kinds) if kinds else 1
    styles = [dot_style(place) for place in range(n_styles)]
    key = [*zip(kinds or (), styles, strict=False), (guide[0], GUIDE)]
    height = len(names) * (0.3 if len(names) < 12 else 0.22) + 0.1
    figure, (axes,) = panels(width, height, left=width_of(names) + 0.25, right=0.6, key=key)
    axes.axvline(guide[1], **GUIDE)
    for rows, style in zip([range(len(names))] if kinds is None else kinds.values(), styles, strict=True):
        mean, low, high = drawn[list(rows)].T
        axes.hlines(rows, low, high, color=style["color"], clip_on=False)
        axes.plot(mean, rows, clip_on=False, **style)
    for row, mean in enumerate(scores[:, 0]):
        axes.text(1.03, row, number(mean), va="center", transform=axes.get_yaxis_transform())
    lowest = np.nanmin([*drawn[:, 1], guide[1], 0.5])
    start = max(0 if lowest >= 0 and guide[1] > 0 else _LEAST, np.floor(10 * lowest - 0.5) / 10)
    axes.set(xlim=(start, most), ylim=(len(names) - 0.4, -0.6), xlabel=label)
    axes.set_yticks(range(len(names)), names)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 10] if start >= 0 else [1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure


def _unit_square(
    styles: Mapping[str, dict[str, Any]], labels: tuple[str, str], guide: ArrayLike, notes: Sequence[str] = ()
) -> tuple[Figure, Axes]:
    """`notes` follow the names in the key."""
    notes = notes or [""] * len(styles)
    names = shortened(styles, THIRD - 0.8 - width_of(notes))
    key = [(name + note, style) for name, note, style in zip(names, notes, styles.values(), strict=True)]
    figure, (axes,) = panels(THIRD, 2.5, left=0.66, right=0.14, key=key)
    axes.plot([0, 1], guide, **GUIDE)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=labels[0], ylabel=labels[1])
    axes.set_xticks(*_QUARTERS)
    axes.set_yticks(*_QUARTERS)
    return figure, axes


def roc(curves: Mapping[str, np.ndarray], areas: Sequence[float]) -> Figure:
    styles = {name: line_style(place) for place, name in enumerate(curves)}
    notes = [f" (AUC {number(area)})" for area in areas]
    figure, axes = _unit_square(styles, ("1 − specificity", "Sensitivity"), [0, 1], notes)
    for name, (sensitivity, _, _) in curves.items():
        axes.plot(np.r_[0, GRID], np.r_[0, sensitivity], **styles[name])
    return figure


def precision_recall(curves: Mapping[str, np.ndarray]) -> Figure:
    styles = {name: line_style(place) for place, name in enumerate(curves)}
    figure, axes = _unit_square(styles, ("Recall", "Precision"), next(iter(curves.values()))[2, :2])
    for name, (_, precision, _) in curves.items():
        axes.plot(GRID, precision, **styles[name])
    return figure


def calibration(bins: Mapping[str, np.ndarray], order: Sequence[str]) -> Figure:
    """`order` gives each method the style that it has in the other curves."""
    styles = {name: line_style(order.index(name)) | point_style(order.index(name)) for name in bins}
    figure, axes = _unit_square(styles, ("Predicted probability", "Observed share"), [0, 1])
    for name, (stated, observed, share) in bins.items():
        style = styles[name]
        axes.plot(stated, observed, linewidth=1, **line_style(order.index(name)))
        axes.scatter(stated, observed, 5 + 110 * share, style["color"], marker=style["marker"], clip_on=False)
    return figure


def _count_text(count: float) -> str:
    """A mean count, with no more decimals than it needs."""
    if count >= 100:
        return f"{count:.0f}"
    text = f"{count:.2f}" if count < 0.05 else f"{count:.1f}"
    return text.removesuffix(".00").removesuffix(".0")


def confusions(counts: Mapping[str, np.ndarray], classes: Sequence[str]) -> Figure:
    """A matrix for each method, shaded by the share of the true class."""
    names = shortened(classes, 1.7)
    side = max(1.7, len(classes) * (0.42 if len(classes) <= 8 else 0.33))
    side = min(side, FULL - 2.4)
    left = width_of(names) + 0.45
    columns = max(1, min(len(counts), int((FULL - left + 0.2) / (side + 0.3))))
    upright = width_of(names) < side / len(classes) - 0.05
    figure, grid = panels(
        left + columns * (side + 0.3) - 0.2,
        side,
        len(counts),
        columns=columns,
        left=left,
        right=0.1,
        top=0.3,
        bottom=0.5 if upright else left,
        gap=(0.3, 0.4),
    )
    for place, (axes, title, table) in enumerate(
        zip(grid, shortened(counts, side), counts.values(), strict=True)
    ):
        share = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-9)
        axes.pcolormesh(share, cmap="Blues", vmin=-0.04, vmax=1.1, edgecolors="white", linewidth=1)
        # Among many classes, empty cells stay blank.
        is_written = (table > 0) | (len(classes) <= 4)
        for row, column in np.argwhere(is_written):
            value = table[row, column]
            colour = "white" if share[row, column] > 0.6 else INK
            size = 9 if len(classes) <= 8 else 7.5
            axes.text(
                column + 0.5, row + 0.5, _count_text(value), ha="center", va="center", color=colour, size=size
            )
        axes.set(title=title, xticks=[], yticks=[], ylim=(len(classes), 0), frame_on=False)
        axes.tick_params(length=0)
        middles = np.arange(len(classes)) + 0.5
        if place % columns == 0:
            axes.set_yticks(middles, names)
            axes.set_ylabel("True class")
        if place + columns >= len(counts):
            label_columns(axes, middles, names, upright=upright)
            axes.set_xlabel("Predicted class")
    return figure


def _edges(tests: Sequence[PermutationTest]) -> np.ndarray:
    """Of the histograms' bins. Permuted values of R² crowd just below 0, so its axis follows the data."""
    values = np.maximum(np.concatenate([[test.observed, *test.permuted] for test in tests]), _LEAST)
    lowest = np.nanmin(values)
    if tests[0].statistic == "r2":
        return np.linspace(lowest - 0.01, np.nanmax(values) + 0.01, 51)
    return np.arange(np.floor(10 * min(lowest, 0.5)) * 5, 52) / 50 - 0.01


def permutations(tests: Mapping[str, PermutationTest], labels: str) -> Figure:
    """`labels` is the word for what was permuted."""
    columns = len(tests) if len(tests) <= 4 else 3
    key = [(f"permuted {labels}", _PERMUTED), (f"real {labels}", {"color": COLOURS[4]})]
    width = HALF if columns == 1 else FULL
    figure, grid = panels(width, 1.7, len(tests), columns=columns, top=0.3, gap=(0.5, 0.85), key=key)
    edges = _edges(list(tests.values()))
    titles = shortened(tests, width / columns - 1.6)
    for place, (axes, title, test) in enumerate(zip(grid, titles, tests.values(), strict=True)):
        counts = np.histogram(np.maximum(test.permuted, _LEAST), edges)[0]
        axes.stairs(counts, edges, fill=True, color=_PERMUTED["color"])
        axes.axvline(max(test.observed, _LEAST), color=COLOURS[4])
        axes.set(
            title=f"{title}, p = {test.p:.3g}",
            xlabel=metric_title(test.statistic),
            xlim=(edges[0], edges[-1] + 0.01),
        )
        axes.set_ylabel("" if place % columns else "Permutations")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure
