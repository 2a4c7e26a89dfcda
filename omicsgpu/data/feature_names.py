"""What tables and figures call a feature."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.names import texts


@dataclass(frozen=True, eq=False)
class FeatureNames:
    """As in `Cohort`."""

    ids: np.ndarray
    genes: np.ndarray | None = None
    symbols: np.ndarray | None = None

    @classmethod
    def of(cls, cohort: Cohort) -> "FeatureNames":
        return cls(cohort.feature_ids, cohort.genes, cohort.symbols)

    def take(self, features: np.ndarray) -> "FeatureNames":
        genes = None if self.genes is None else self.genes[features]
        symbols = None if self.symbols is None else self.symbols[features]
        return FeatureNames(self.ids[features], genes, symbols)

    def is_known(self) -> bool:
        return self.genes is not None or self.symbols is not None

    def rows_of(self, cohort: Cohort) -> np.ndarray:
        """Which of these features a cohort has."""
        kept = set(cohort.feature_ids.tolist())
        return np.fromiter(map(kept.__contains__, self.ids.tolist()), bool, len(self.ids))

    def given_to(self, cohort: Cohort) -> Cohort:
        """A cohort that has some of these features, in this order, with their genes and symbols."""
        if not self.is_known():
            return cohort
        own = self if len(self.ids) == cohort.n_features else self.take(self.rows_of(cohort))
        return replace(cohort, genes=own.genes, symbols=own.symbols)

    def columns(self) -> dict[str, np.ndarray]:
        """`gene` and `symbol`, as every table of features has them; nothing where neither is known."""
        if not self.is_known():
            return {}
        blank = np.full(len(self.ids), "", object)
        named = {"gene": self.genes, "symbol": self.symbols}
        return {title: blank if own is None else own.astype(object) for title, own in named.items()}

    def titles(self) -> np.ndarray:
        """For figures and headlines: the symbol, with the ID beside it for a part of a gene or a repeated symbol.

        >>> FeatureNames(texts(["G1", "G2:E3", "G4"]), texts(["G1", "G2", ""]), texts(["A", "B", ""])).titles().tolist()
        ['A', 'B (G2:E3)', 'G4']
        """
        columns = self.columns()
        if not columns:
            return self.ids.astype(object)
        symbols = columns["symbol"].tolist()
        uses = Counter(symbols)
        titles = []
        for name, gene, symbol in zip(self.ids.tolist(), columns["gene"], symbols, strict=True):
            is_whole_gene = gene.partition(".")[0] in ("", name.partition(".")[0]) or name == symbol
            if is_whole_gene and uses[symbol] == 1:
                titles.append(symbol or name)
            else:
                known = symbol or gene
                is_shown = not known or (
                    known in name and re.search(rf"\b{re.escape(known)}(?![^\W_])", name)
                )
                titles.append(name if is_shown else f"{known} ({name})")
        return texts(titles)
