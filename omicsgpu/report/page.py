"""What a page is made of, and its HTML."""

from __future__ import annotations

import math
from base64 import b64encode
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNDEFINED = "–"


@dataclass(frozen=True)
class Bar:
    """Text over a bar, which fills this share of its cell."""

    text: str
    share: float


Cell = str | tuple[str, str] | Bar
"""A tuple is text with a smaller line below it."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Table:
    """`numeric` holds the positions of the columns that are set to the right. A `half` table shares a row."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Container[int] = ()
    half: bool = False


@dataclass(frozen=True)
class Prose:
    """A paragraph; a `quotable` one is boxed, and one click selects it."""

    text: str
    quotable: bool = False
    title: str = ""


Block = Chart | Table | Prose | None
"""None stands for something that does not apply to the run."""


@dataclass(frozen=True)
class Page:
    """`sections` go by their headings. One with nothing in it is left out."""

    title: str
    answer: str
    facts: Mapping[str, str]
    notices: Sequence[str]
    sections: Mapping[str, Sequence[Block]]

    @property
    def charts(self) -> list[Chart]:
        return [block for blocks in self.sections.values() for block in blocks if isinstance(block, Chart)]

    def images(self) -> dict[str, str]:
        """Each chart's SVG."""
        if not self.charts:
            return {}
        from omicsgpu.report.canvas import svg

        return {chart.name: svg(chart.figure) for chart in self.charts}

    def html(self, images: Mapping[str, str]) -> str:
        """The whole page, given each chart's SVG."""
        from jinja2 import StrictUndefined, Template

        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = Template(
            source, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        return template.render(
            page=self,
            sections={title: list(filter(None, own)) for title, own in self.sections.items() if any(own)},
            images={name: b64encode(image.encode()).decode() for name, image in images.items()},
        )


def number(value: float, form: str = ".3f") -> str:
    """A number as text, with a true minus sign.

    >>> number(-0.5), number(-1e-9), number(0.25, ".1%"), number(math.nan)
    ('−0.500', '0.000', '25.0%', '–')
    """
    form = f"+z{form[1:]}" if form.startswith("+") else f"z{form}"
    return UNDEFINED if math.isnan(value) else format(value, form).replace("-", "−")


def interval(mean: float, low: float, high: float, form: str = ".3f", bounds: str = ".2f") -> Cell:
    if math.isnan(mean):
        return UNDEFINED
    return number(mean, form), f"{number(low, bounds)} to {number(high, bounds)}"


def cut_short(shown: int, total: int, where: str) -> str:
    """A sentence for a caption, if some rows or panels were left out."""
    return f" The first {shown:,} of {total:,} are shown; see {where} for all." if shown < total else ""
