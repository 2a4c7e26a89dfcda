"""The columns of a model: groups of rows, covariates, and which of them add anything."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from omicsgpu.data.covariate_shapes import logs_if_skewed
from omicsgpu.data.covariates import Covariates


def summing(codes: np.ndarray) -> sparse.csr_array:
    """Multiplying by this sums the rows that share a code."""
    rows = np.unique(codes, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(codes)), (rows, np.arange(len(codes)))))


def averaging(codes: np.ndarray) -> sparse.csr_array:
    """Multiplying by this averages the rows that share a code."""
    sums = summing(codes)
    return sparse.diags_array(1 / sums.sum(axis=1)) @ sums


def indicators(codes: np.ndarray) -> np.ndarray:
    """Rows × every code but the first."""
    return summing(codes).T.toarray()[:, 1:]


def within_blocks(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Rows × columns, less their block's mean."""
    return values - (averaging(blocks) @ values)[np.unique(blocks, return_inverse=True)[1]]


def independent(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Which columns add something to the blocks and to the columns before them."""
    basis = np.empty((len(columns), 0))
    kept = np.zeros(columns.shape[1], bool)
    for index, column in enumerate(within_blocks(columns, blocks).T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-7:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept[index] = True
    return kept


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Covariates as a model takes them.

    Attributes:
        columns: samples × terms, standardised. A category's first level has no term. A skewed number has
            a second one for its log, since it may act through either.
        sources: each term's column of the sheet.
        is_level: whether each term is a level of a category.
    """

    columns: np.ndarray
    sources: np.ndarray
    is_level: np.ndarray

    @classmethod
    def of(cls, covariates: Covariates | None, n_samples: int) -> "Adjustment":
        """From covariates with no blanks."""
        if covariates is None:
            return cls(np.empty((n_samples, 0)), np.empty(0, object), np.empty(0, bool))
        coding = covariates.coding
        is_first = np.isin(np.arange(len(coding.columns)), np.unique(coding.columns, return_index=True)[1])
        terms = np.flatnonzero((coding.levels == "") | ~is_first).tolist()
        logs = {term: own for term in terms if (own := logs_if_skewed(covariates.values[term])) is not None}
        values = np.column_stack([*covariates.values[terms], *logs.values()])
        terms += logs
        # Taking the least value off first leaves a constant exactly nothing.
        values = values - values.min(axis=0)
        spreads = values.std(axis=0)
        standardised = (values - values.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
        return cls(standardised, coding.columns[terms], coding.levels[terms] != "")

    def names(self, kept: np.ndarray) -> list[str]:
        """The covariates that have a term among those `kept`."""
        return list(dict.fromkeys(self.sources[kept].tolist()))

    def notices(self, kept: np.ndarray, others: list[str]) -> list[str]:
        """One for each covariate that lost a term. `others` are the model's other terms, such as `batch`."""
        known_from = " and ".join(["the other covariates", *(f"the {term}" for term in others)])
        return [
            f"The tests leave out {'part of ' if name in self.names(kept) else ''}the covariate {name!r}, "
            f"which adds nothing to {known_from}."
            for name in self.names(~kept)
        ]
