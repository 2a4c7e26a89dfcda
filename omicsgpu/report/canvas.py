"""The figures' common style, and layouts that are worked out in inches before anything is drawn."""

import io
import math
import threading
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

THIRD = 3.3
HALF = 5.05
FULL = 10.4
"""Widths in inches, of which the page has room for three, two and one."""
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000")
"""The Okabe-Ito palette, less its yellow. Shapes or dashes repeat what a colour says."""
PALE = "#aab3bd"
GREY = "#6b7480"
INK = "#1c2430"
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": (0, (4, 3)), "linewidth": 0.9}
RING: dict[str, Any] = {"marker": "o", "linestyle": "none", "ms": 9, "mfc": "none", "mec": INK, "mew": 0.7}
_SHAPES = "os^DvPX<>*h"
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_FONT_SIZE = 9
_ROW = 0.2
_STYLE = {
    "font.size": _FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "text.color": INK,
    "axes.titlesize": _FONT_SIZE,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "#e6eaee",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    # Text stays text, so the reader's own fonts supply any script, and the file can be edited.
    "svg.fonttype": "none",
    "svg.hashsalt": "omicsgpu",
}
_styling = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style whatever the caller's is, and put the caller's back afterwards."""
    defaults = {name: value for name, value in dict.items(mpl.rcParamsDefault) if name != "backend"}
    settings: Any = defaults | _STYLE
    with _styling, warnings.catch_warnings(), mpl.rc_context(settings):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return text.getvalue()


def point_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _SHAPES[index % len(_SHAPES)]}


def dot_style(index: int) -> dict[str, Any]:
    return point_style(index) | {"linestyle": "none"}


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def _ems(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%…":
        return 1.0
    if character in "fijlrt .,:;-()":
        return 0.38
    return 0.64 if character.islower() else 0.72


def width_of(texts: Iterable[str]) -> float:
    """About how many inches the widest of some texts takes."""
    return max(sum(map(_ems, text)) for text in texts) * _FONT_SIZE / 72


def _shortened(name: object, inches: float) -> str:
    text = whole = "".join(character if character.isprintable() else " " for character in str(name))
    kept = min(len(whole), 80) // 2
    while kept and width_of([text]) > inches:
        text = f"{whole[:kept]}…{whole[-kept:]}"
        kept -= 1
    return text


def shortened(names: Collection[object], inches: float) -> list[str]:
    """Names that fit a width by losing their middles, numbered if that makes two alike.

    >>> shortened(["tumor", "a very long name indeed"], 0.85)
    ['tumor', 'a ve…deed']
    """
    result = [_shortened(name, inches) for name in names]
    if len(set(result)) == len(result):
        return result
    return [f"{place}. {_shortened(name, inches - 0.25)}" for place, name in enumerate(names, 1)]


def panels(
    width: float,
    height: float,
    n_panels: int = 1,
    *,
    columns: int = 1,
    left: float = 0.62,
    right: float = 0.2,
    top: float = 0.12,
    bottom: float = 0.5,
    gap: tuple[float, float] = (0.3, 0.3),
    key: Sequence[tuple[str, dict[str, Any]]] = (),
    **settings: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure `width` wide with a grid of axes, each `height` high, over a `key` of names and their styles."""
    entry_width = width_of([" ", *(name for name, _ in key)]) + 0.62
    key_columns = max(1, min(len(key), int((width - 0.3) / entry_width)))
    key_height = math.ceil(len(key) / key_columns) * _ROW + 0.08 if key else 0.0
    rows = math.ceil(n_panels / columns)
    total = top + rows * (height + gap[1]) - gap[1] + bottom + key_height
    each = (width - left - right - (columns - 1) * gap[0]) / columns
    figure = Figure((width, total))
    axes = []
    for row, column in (divmod(place, columns) for place in range(n_panels)):
        x = left + column * (each + gap[0])
        y = total - top - height - row * (height + gap[1])
        axes.append(figure.add_axes((x / width, y / total, each / width, height / total), **settings))
    if key:
        figure.legend(
            [Line2D([], [], **style) for _, style in key],
            [name for name, _ in key],
            loc="lower center",
            ncols=key_columns,
            borderaxespad=0.1,
            columnspacing=1.4,
            handlelength=2.4,
        )
    return figure, axes


def class_key(classes: Collection[str], inches: float = 2.2) -> list[tuple[str, dict[str, Any]]]:
    names = shortened(classes, inches)
    return [(name, dot_style(place)) for place, name in enumerate(names)]


def label_columns(axes: Axes, places: Iterable[float], names: Sequence[str], *, upright: bool) -> None:
    turned: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    axes.set_xticks(list(places), names, **({} if upright else turned))


def jitter(n_points: int) -> np.ndarray:
    """Offsets from -0.3 to 0.3 that spread any run of points evenly. The first is zero."""
    golden_ratio = (1 + 5**0.5) / 2
    return 0.6 * ((0.5 + golden_ratio * np.arange(n_points)) % 1 - 0.5)


def strips(axes: Axes, rows: Sequence[np.ndarray], names: Sequence[str]) -> None:
    """Each class's values as points along a row of its own. `names` are the rows', or none."""
    size = 4 if max(map(len, rows)) <= 100 else 2.6
    for row, values in enumerate(rows):
        axes.plot(values, row + jitter(len(values)), ms=size, mew=0, alpha=0.7, **dot_style(row))
    axes.set_ylim(len(rows) - 0.45, -0.55)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
