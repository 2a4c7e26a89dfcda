"""Clinical columns of the sheet, as numbers that a model can take."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.cohort import Cohort


@dataclass(frozen=True, eq=False)
class Coding:
    """Which *terms* the columns become: one for a column of numbers, and one for each level of a column of categories.

    Attributes:
        columns: each term's column of the sheet.
        levels: each term's level, or "" for a number.
    """

    columns: np.ndarray
    levels: np.ndarray

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(self.columns.tolist()))

    @property
    def names(self) -> list[str]:
        """Such as `age` and `stage=III`."""
        return [
            f"{column}={level}" if level else column
            for column, level in zip(self.columns, self.levels, strict=True)
        ]

    def read(self, cohort: Cohort) -> tuple[np.ndarray, list[str]]:
        """A cohort's terms × samples, as in `Covariates`, and notices. It may be one that training never saw."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Covariates:
    """`values` are terms × samples: a number, or 1 and 0 for a level. A blank entry is NaN in all its terms."""

    coding: Coding
    values: np.ndarray

    def take(self, samples: np.ndarray) -> "Covariates":
        return replace(self, values=self.values[:, samples])
