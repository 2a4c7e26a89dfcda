"""Reading an annotation that is a table: a row for each feature, with its gene or its symbol."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from omicsgpu.data.names import distinct, text_of, texts
from omicsgpu.io.exons import places_table
from omicsgpu.io.features import is_numeric
from omicsgpu.io.gene_columns import entries_of, genes_and_symbols, heads_genes, is_ensembl_gene, places_in
from omicsgpu.io.gene_models import GeneModels, links, symbols_by_gene
from omicsgpu.io.readers.frames import text_columns
from omicsgpu.io.readers.lines import (
    R_ENDINGS,
    commonest,
    ending,
    filled,
    is_comment,
    open_text,
    separator_of,
    split,
)
from omicsgpu.io.readers.workbooks import cell_text, is_workbook, worksheet_cells
from omicsgpu.messages import InputError, listing

_HEAD_ROWS = 200
_WIDEST = 200


def read_gene_table(path: Path) -> GeneModels:
    if ending(path) in R_ENDINGS:
        from omicsgpu.io.readers.r_data import sample_table_in

        return _models(_columns_of_frame(sample_table_in(path)), str(path))
    if is_workbook(path):
        rows = [list(map(cell_text, row)) for row in worksheet_cells(path, [], usual="annot|gene|feature")]
    else:
        with open_text(path) as stream:
            lines = [line for line in stream if line.strip()]
            separator = separator_of(lines[:_HEAD_ROWS])
            rows = [split(line, separator) for line in lines]
    return _models(_columns_of_rows([row for row in rows if any(row)], path), str(path))


def read_gene_frame(annotation: Any) -> GeneModels:
    if isinstance(annotation, Mapping):
        annotation = pd.Series(annotation, dtype=object)
    if not isinstance(annotation, pd.DataFrame | pd.Series):
        raise InputError(f"--annotation must be a file or a DataFrame, not {type(annotation).__name__}.")
    if isinstance(annotation, pd.Series) and not heads_genes(text_of(annotation.name)):
        columns = _by_position([texts(map(text_of, side)) for side in (annotation.index, annotation)])
    else:
        columns = _columns_of_frame(pd.DataFrame(annotation))
    return _models(columns, "the annotation")


def _columns_of_frame(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    is_numbered = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return text_columns(frame.reset_index(drop=is_numbered, allow_duplicates=True))


def _columns_of_rows(rows: list[list[str]], path: Path) -> dict[str, np.ndarray]:
    """The columns below the first row that has a heading of genes or symbols; or else all, by their positions."""
    head = rows[:_HEAD_ROWS]
    width = commonest([len(row) for row in head])
    if not 2 <= width <= _WIDEST:
        raise _no_genes(str(path), rows[0] if rows else [])
    headers = [at for at, row in enumerate(head) if len(row) >= width - 1 and any(map(heads_genes, row))]
    # Of a title and a header that both speak of genes, the header is the fuller.
    at = max(headers, key=lambda at: len(filled(head[at])), default=-1)
    body = [row for row in rows[at + 1 :] if not is_comment(row[0])]
    if ragged := [row for row in body if len(filled(row)) > width]:
        raise InputError(
            f"A row of {path} cannot fit its {width} columns: {listing(ragged[0])}. "
            "Put quotes around entries that hold the separator."
        )
    columns = [texts(column) for column in zip_longest(*body, fillvalue="")]
    if at >= 0:
        # R leaves out the heading of the row names.
        header = [""] * (width - len(head[at])) + head[at]
        pairs = zip(distinct(header)[0], columns, strict=False)
        return {heading: column for heading, column in pairs if any(column)}
    columns = [column for column in columns if any(column)]
    if len(columns) not in (2, 3) or is_numeric("", columns[-1][1:]):
        raise _no_genes(str(path), rows[0])
    return _by_position(columns)


def _by_position(columns: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Without headings: Ensembl genes and their symbols, or else features, their genes and any symbols."""
    headings = ("gene_id", "symbol", "") if is_ensembl_gene(columns[0]) else ("id", "gene_id", "symbol")
    return dict(zip(headings, columns, strict=False))


def _no_genes(source: str, first_row: list[str]) -> InputError:
    start = f"starts with {listing([cell[:30] for cell in first_row])}" if first_row else "is empty"
    return InputError(
        f"--annotation needs a GTF, a GFF3, or a table with a column of features and one headed 'gene' or "
        f"'symbol', but {source} {start}."
    )


def _models(columns: dict[str, np.ndarray], source: str) -> GeneModels:
    ids = {heading: column for heading, column in columns.items() if not is_numeric(heading, column)}
    places = places_in(columns)
    if len(ids) < 2 and (places is None or not ids):
        raise _no_genes(source, list(columns))
    genes, symbols = genes_and_symbols(next(iter(ids.values())), ids)
    if genes is None:
        raise _no_genes(source, list(columns))
    has_gene = genes != ""
    genes = genes[has_gene]
    symbols = np.full(len(genes), "") if symbols is None else symbols[has_gene]
    names = [
        links(pa.table({"name": _strings(entries_of(column[has_gene])), "gene": _strings(genes)}), "name")
        for column in ids.values()
    ]
    located = places_table([] if places is None else places[has_gene].tolist())
    located = located.append_column("gene", _strings(genes).take(located["row"])).drop_columns("row")
    has_exons = len(located) > 1.2 * len(set(genes))
    return GeneModels(source, symbols_by_gene(genes, symbols.tolist()), names, located, has_exons)


def _strings(column: np.ndarray) -> pa.Array:
    return pa.array(column, pa.string())
