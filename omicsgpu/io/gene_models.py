"""What an annotation says, whichever format it came in."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

PLACE = ("chromosome", "start", "end", "strand")


@dataclass(frozen=True, eq=False)
class GeneModels:
    """Genes, with the names and places of their parts. Millions of those stay in Arrow's tables.

    Attributes:
        symbols: every gene's symbol or "", by its ID.
        names: for each other kind of ID, such as transcripts', a table of `name` and `gene`.
        places: a table of the `PLACE` columns and `gene`, which may be empty.
        has_exons: whether those are exons, as opposed to whole genes.
    """

    source: str
    symbols: dict[str, str]
    names: list[pa.Table]
    places: pa.Table
    has_exons: bool


def distinct_rows(table: pa.Table) -> pa.Table:
    return table.group_by(table.column_names, use_threads=False).aggregate([])


def links(table: pa.Table, column: str) -> pa.Table:
    """The names in one column, each with its gene."""
    return pa.table({"name": table[column], "gene": table["gene"]}).filter(pc.field("name") != "")


def symbols_by_gene(genes: Iterable[str], symbols: Iterable[str]) -> dict[str, str]:
    """Of a gene's several symbols the first in sorted order counts, so that the order of the lines does not.

    >>> symbols_by_gene(["G1", "G1", "G1", "G2"], ["", "B", "A", ""])
    {'G1': 'A', 'G2': ''}
    """
    chosen: dict[str, str] = {}
    for gene, symbol in zip(genes, symbols, strict=True):
        if not chosen.get(gene) or "" < symbol < chosen[gene]:
            chosen[gene] = symbol
    return chosen
