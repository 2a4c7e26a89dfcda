"""What the matrix adds to the clinical columns, and what each layer gives alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from omicsgpu.evaluation.metric_names import bounds, metric_name, metric_title
from omicsgpu.options import CLINICAL
from omicsgpu.report.metric_tables import Nested
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import UNDEFINED, Block, Cell, Table, interval, number
from omicsgpu.report.wording import About, Wording

QUESTION = "Does expression add anything?"


@dataclass(frozen=True)
class Parts:
    """`metrics` and `differences` are as in metrics.json."""

    words: Wording
    metrics: Nested
    differences: Sequence[Mapping[str, Any]]

    @classmethod
    def of_model(cls, about: About) -> "Parts":
        return cls(Wording(about), about["metrics"], about.get("differences", ()))

    @property
    def _metric(self) -> str:
        return self.words.scoring.gain

    def _first(self, *, clinical: bool) -> str | None:
        """The title of the first result that has all the layers, with or without the clinical columns."""
        entries = self.words.joint.items()
        return next((title for title, own in entries if own["layers"] and own["clinical"] == clinical), None)

    def _score(self, title: str) -> tuple[float, float, float]:
        return bounds(self.metrics[title][self._metric])

    def _gain(self, whole: str, part: str) -> tuple[float, float, float]:
        rows = {
            (row["method"], row["versus"]): row for row in self.differences if row["metric"] == self._metric
        }
        if (whole, part) in rows:
            return bounds(rows[whole, part])
        mean, low, high = bounds(rows[part, whole])
        return -mean, -high, -low

    def answer(self) -> str:
        """The question with its answer; "" without covariates."""
        if (whole := self._first(clinical=True)) is None:
            return ""
        name = metric_name(self._metric)
        mean, low, high = self._gain(whole, CLINICAL)
        if math.isnan(mean):
            return f"{QUESTION} These held-out sets cannot tell: they leave the {name} undefined."
        if low > 0:
            verdict = "Yes"
        elif high < 0:
            verdict = "No, not with this method"
        else:
            verdict = "That has not been shown"
        added = "all the layers" if self.words.layers else "expression"
        return (
            f"{QUESTION} {verdict}: the {name} is {number(self._score(CLINICAL)[0])} with "
            f"{joined(self.words.covariates)} alone, and {number(self._score(whole)[0])} with {added} too, a "
            f"difference of {number(mean, '+.3f')} (95% interval {number(low, '+.3f')} to {number(high, '+.3f')})."
        )

    def _rows(self, whole: str, made_of: Mapping[str, str]) -> list[list[Cell]]:
        return [
            [
                title,
                words,
                interval(*self._score(title)),
                UNDEFINED if title == whole else interval(*self._gain(whole, title), "+.3f", "+.3f"),
            ]
            for title, words in made_of.items()
        ]

    def _table(self, title: str, caption: str, whole: str, made_of: Mapping[str, str]) -> Table:
        header = ["Method", "Uses", metric_title(self._metric), f"{whole} minus this"]
        caption += (
            " Differences are on the same samples and resamples, with approximate 95% intervals below them."
        )
        return Table(title, caption, header, self._rows(whole, made_of), [2, 3], half=True)

    def _clinical_table(self) -> Table | None:
        if (whole := self._first(clinical=True)) is None:
            return None
        made_of = {
            whole: "both",
            CLINICAL: joined(self.words.covariates),
            self.words.joint[whole]["without_clinical"]: "all the layers"
            if self.words.layers
            else "expression",
        }
        caption = f"It does if the interval of {whole} minus {CLINICAL} lies above zero."
        return self._table(QUESTION, caption, whole, made_of)

    def _layers_table(self) -> Table | None:
        if not self.words.layers or (whole := self._first(clinical=False)) is None:
            return None
        made_of = {whole: "all the layers"}
        for name, own in self.words.matrices.items():
            made_of[f"{whole}:{name}"] = f"{own['n_features']:,} features, {own['scale']} scale"
        caption = "The other layers add to one if the interval in its last column lies above zero."
        return self._table("Each layer alone, and all together", caption, whole, made_of)

    def tables(self) -> list[Block]:
        return [self._clinical_table(), self._layers_table()]
