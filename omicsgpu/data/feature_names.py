"""What tables and figures call a feature."""

from dataclasses import dataclass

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
        genes, symbols = (None if own is None else own[features] for own in (self.genes, self.symbols))
        return FeatureNames(self.ids[features], genes, symbols)

    def columns(self) -> dict[str, np.ndarray]:
        """`gene` and `symbol`, as every table of features has them; nothing where neither is known."""
        if self.genes is None and self.symbols is None:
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
        titles = []
        for name, gene, symbol in zip(self.ids.tolist(), columns["gene"], symbols, strict=True):
            is_whole_gene = gene.partition(".")[0] in ("", name.partition(".")[0]) or name == symbol
            if is_whole_gene and symbols.count(symbol) == 1:
                titles.append(symbol or name)
            else:
                known = symbol or gene
                titles.append(f"{known} ({name})" if known and known not in name else name)
        return texts(titles)
