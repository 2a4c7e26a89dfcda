"""Figures of predicted values and of survival."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omicsgpu.data.outcome import Survival
from omicsgpu.evaluation.exhibits import spaced
from omicsgpu.evaluation.risk_groups import RiskGroups, curve_of
from omicsgpu.methods.heads import RISK_GROUPS
from omicsgpu.report.canvas import (
    COLOURS,
    FULL,
    GREY,
    GUIDE,
    HALF,
    PALE,
    RING,
    dot_style,
    panels,
    shortened,
)

MOST_POINTS = 1500
MOST_MARKS = 300
_BAND: dict[str, Any] = {"color": "#e1e7ed", "linewidth": 7}
_RISK_STYLES: tuple[dict[str, Any], ...] = (
    {"color": COLOURS[0], "linestyle": "-"},
    {"color": COLOURS[4], "linestyle": (0, (4, 1.2))},
)
_RISK_KEY = [(f"{name} risk", style) for name, style in zip(RISK_GROUPS, _RISK_STYLES, strict=True)]
_CENSORED: dict[str, Any] = {"marker": "|", "linestyle": "none", "ms": 5, "mew": 0.8}


def _row_of_panels(n_panels: int, **layout: Any) -> tuple[Figure, list[Axes], float]:
    """With the inches that a title may take."""
    width = HALF if n_panels == 1 else FULL
    figure, grid = panels(width, 2.8, n_panels, columns=n_panels, left=0.85, top=0.3, gap=(0.75, 0), **layout)
    return figure, grid, (width - 0.3) / n_panels - 0.75


def _name_axes(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 4, 5, 10]))


def against_observed(tables: Mapping[str, pd.DataFrame], name: str) -> Figure:
    """A panel for each method's rows of predictions.tsv. `name` is the value's."""
    key = [("exactly right", GUIDE), ("95% interval", _BAND), ("outside it", RING)]
    figure, grid, room = _row_of_panels(len(tables), key=key)
    name = shortened([name], 1.7)[0]
    numbers = pd.concat(tables.values())[["label", "predicted"]].to_numpy()
    padding = 0.05 * (np.ptp(numbers) or 1)
    ends = np.array([numbers.min() - padding, numbers.max() + padding])
    for place, (axes, title, table) in enumerate(
        zip(grid, shortened(tables, room), tables.values(), strict=True)
    ):
        margin = (table["high"] - table["predicted"]).mean()
        axes.fill_between(ends, ends - margin, ends + margin, color=_BAND["color"], linewidth=0)
        axes.plot(ends, ends, **GUIDE)
        shown = table.iloc[spaced(len(table), MOST_POINTS)]
        size = 4.5 if len(shown) <= 300 else 3
        axes.plot(shown["label"], shown["predicted"], ms=size, mew=0, alpha=0.7, **dot_style(0))
        missed = shown[~shown["label"].between(shown["low"], shown["high"])]
        axes.plot(missed["label"], missed["predicted"], **RING)
        axes.set(title=title, xlim=ends, ylim=ends)
        _name_axes(axes, f"Observed {name}", "" if place else f"Predicted {name}")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def _time_axes(axes: Axes, name: str, last: float, up: str) -> None:
    _name_axes(axes, shortened([name], 2.4)[0], up)
    axes.set(xlim=(0, 1.02 * last or 1), ylim=(-0.02, 1.03))


def _curve(axes: Axes, outcome: Survival, style: Mapping[str, Any]) -> None:
    times, chances, low, high = curve_of(outcome)
    axes.fill_between(times, low, high, step="post", color=style["color"], alpha=0.14, linewidth=0)
    axes.plot(times, chances, drawstyle="steps-post", **style)
    censored = np.unique(outcome.time[~outcome.event])
    censored = censored[spaced(len(censored), MOST_MARKS)]
    axes.plot(
        censored, chances[np.searchsorted(times, censored, "right") - 1], color=style["color"], **_CENSORED
    )


def _numbers_at_risk(axes: Axes, groups: Sequence[Survival], *, named: bool) -> None:
    def write(text: str, time: float, row: int, shift: float = 0, **style: Any) -> None:
        where: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        axes.annotate(text, (time, 0), (shift, -46 - 13 * row), size=8.5, **where, **style)

    if named:
        write("At risk", 0, 0, -16, ha="right", color=GREY)
    times = [time for time in axes.get_xticks() if 0 <= time <= axes.get_xlim()[1]]
    for row, (name, outcome, style) in enumerate(zip(RISK_GROUPS, groups, _RISK_STYLES, strict=True), 1):
        if named:
            write(name, 0, row, -16, ha="right", color=style["color"])
        for time in times:
            write(f"{np.count_nonzero(outcome.time >= time):,}", time, row, ha="center", color=style["color"])


def risk_groups(groups: Mapping[str, RiskGroups], name: str) -> Figure:
    """A panel of Kaplan-Meier curves for each method. `name` is that of the time."""
    key = [*_RISK_KEY, ("censored", {"color": GREY, **_CENSORED})]
    figure, grid, room = _row_of_panels(len(groups), bottom=1.15, key=key)
    titles = shortened(groups, room - 1.2)
    for place, (axes, title, own) in enumerate(zip(grid, titles, groups.values(), strict=True)):
        outcomes = (own.low, own.high)
        for outcome, style in zip(outcomes, _RISK_STYLES, strict=True):
            if len(outcome.time):
                _curve(axes, outcome, style)
        p = own.log_rank_p
        if not np.isnan(p):
            title += f", p = {p:.2g}" if p > 1e-99 else ", p < 1e-99"
        axes.set_title(title)
        last = np.r_[own.low.time, own.high.time].max()
        _time_axes(axes, name, last, "" if place else "Share with no event")
        _numbers_at_risk(axes, outcomes, named=not place)
    return figure


def survival_curves(times: np.ndarray, chances: np.ndarray, is_high: np.ndarray, name: str) -> Figure:
    """A curve for each row of `chances`, which are samples × times."""
    figure, (axes,) = panels(HALF, 2.8, key=_RISK_KEY)
    for own, side in zip(chances, is_high.astype(int), strict=True):
        axes.plot(times, own, drawstyle="steps-post", linewidth=0.9, alpha=0.7, **_RISK_STYLES[side])
    _time_axes(axes, name, times[-1], "Chance of no event")
    return figure


def ranked_values(calls: pd.DataFrame, name: str) -> Figure:
    """The table of `predict` in rising order of the prediction, with its intervals."""
    rising = calls.sort_values(["predicted", "sample"])
    places = spaced(len(rising), MOST_MARKS)
    shown = rising.iloc[places]
    is_flagged = (shown["flags"] != "").to_numpy()
    key = [("prediction", dot_style(0)), ("95% interval", {"color": PALE})]
    figure, (axes,) = panels(FULL, 2.4, left=0.85, key=[*key, ("flagged", RING)] if is_flagged.any() else key)
    axes.vlines(places + 1, shown["low"], shown["high"], color=PALE, linewidth=1)
    axes.plot(places + 1, shown["predicted"], ms=4, mew=0, **dot_style(0))
    axes.plot(places[is_flagged] + 1, shown["predicted"][is_flagged], **RING)
    axes.set(xlabel="Samples, in order of their prediction", ylabel=f"Predicted {shortened([name], 1.5)[0]}")
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True))
    return figure
