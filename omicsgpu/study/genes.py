"""Which exons make up each gene."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.columns import codes_of


@dataclass(frozen=True, eq=False)
class Genes:
    """`codes` are each exon's gene, numbered from 0 by first appearance. Exons may come in any order.

    >>> genes = Genes.of(np.array(["b", "a", "b"]))
    >>> genes.sizes, genes.sums(np.array([[1], [2], [4]])).ravel()
    (array([2, 1]), array([5., 2.]))
    """

    codes: np.ndarray

    @classmethod
    def of(cls, names: np.ndarray) -> "Genes":
        """From each exon's gene, by name or number. An exon whose gene is "" is a gene of its own."""
        return cls(codes_of(names.tolist()))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many exons each gene has."""
        return np.bincount(self.codes)

    @cached_property
    def first_exons(self) -> np.ndarray:
        return np.unique(self.codes, return_index=True)[1]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Genes × columns in float64, from exons × columns."""
        from scipy.sparse import csr_array

        exons = np.arange(len(self.codes))
        return csr_array((np.ones(len(exons)), (self.codes, exons))) @ values
