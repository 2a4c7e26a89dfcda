"""`--annotation`: giving features their genes and symbols. docs/annotation.md describes the rules."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import plain_id, texts, unnumbered
from omicsgpu.io.exons import locate, places_table
from omicsgpu.io.gene_columns import in_ids
from omicsgpu.io.gene_models import GeneModels, links
from omicsgpu.io.readers.gff import is_gff, read_gff
from omicsgpu.messages import InputError, counted, listing

_LEAST_MATCHED = 0.2
_VERSION = r"^((?:ENS[A-Z]*|[NX][MR]_)\d+)\.\d+(?:_\d+)?"


def annotated(own: FeatureNames, annotation: Any, notify: Callable[[str], object]) -> FeatureNames:
    """Some features with the genes and symbols of an annotation: a path or a DataFrame."""
    return matched(own if own.is_known() else in_ids(own.ids), None, read_annotation(annotation), notify)[0]


def read_annotation(annotation: Any) -> GeneModels:
    is_path = isinstance(annotation, str | os.PathLike)
    if is_path and is_gff(Path(annotation)):
        return read_gff(Path(annotation))
    from omicsgpu.io.readers.gene_tables import read_gene_frame, read_gene_table

    return read_gene_table(Path(annotation)) if is_path else read_gene_frame(annotation)


def matched(
    own: FeatureNames, places: np.ndarray | None, models: GeneModels, notify: Callable[[str], object]
) -> tuple[FeatureNames, int]:
    """The features with the annotation's genes and symbols, or else their own; and how many it knows.

    Args:
        places: where the features lie, if the matrix has columns for that.
    """
    ids = own.ids.astype(object)
    index = _Index(models)
    genes = np.full(len(ids), "", object)
    doubts = []

    def by_place(names: list[str]) -> np.ndarray:
        located = locate(names, models)
        doubts.append(located.doubt)
        return located.genes

    clues = (
        (ids, index.genes_of),
        (ids, by_place),
        (own.genes, index.genes_of),
        (own.symbols, index.genes_of),
    )
    for names, find in clues:
        left = genes == ""
        if names is not None and left.any():
            genes[left] = find(names[left].tolist())
    if places is not None and "" in genes:
        # All places are judged, since those that are left may be just the genes that the annotation lacks.
        genes = np.where(genes == "", by_place(places.tolist()), genes)
    symbol_of = {gene: index.symbol_of(gene) for gene in set(genes)}
    symbols = texts(map(symbol_of.__getitem__, genes))
    # A symbol that several genes share is still a symbol.
    for row in np.flatnonzero(genes == "").tolist():
        if unnumbered(ids[row]) in index.symbols:
            symbols[row] = unnumbered(ids[row])

    unknown = ids[(genes == "") & (symbols == "")]
    n_matched = len(ids) - len(unknown)
    if n_matched < _LEAST_MATCHED * len(ids):
        raise _too_few(n_matched, unknown, models, max(doubts, default=""))
    if len(unknown):
        notify(
            f"The annotation matches {n_matched:,} of {counted(len(ids), 'feature')}, "
            f"but not {listing(np.sort(unknown))}."
        )
    return FeatureNames(own.ids, _filled(genes, own.genes), _filled(symbols, own.symbols)), n_matched


def _filled(found: np.ndarray, own: np.ndarray | None) -> np.ndarray | None:
    result = found if own is None else np.where(found == "", own.astype(object), found)
    return result if any(result) else None


def _versionless(names: Any) -> Any:
    return pc.replace_substring_regex(names, _VERSION, r"\1")


class _Index:
    """Finds genes by any of their names."""

    def __init__(self, models: GeneModels) -> None:
        self.models = models
        self.symbols = set(models.symbols.values()) - {""}
        ids = pa.array(models.symbols, pa.string())
        genes = pa.table({"gene": ids, "symbol": pa.array(models.symbols.values(), pa.string())})
        # A symbol means the gene on X, and not its copy on Y.
        originals = genes.filter(pc.invert(pc.ends_with(ids, "_PAR_Y")))
        self.kinds = [links(genes, "gene"), *models.names, links(originals, "symbol")]

    def symbol_of(self, gene: str) -> str:
        """DEXSeq joins genes that overlap with a plus, and their symbols are joined likewise."""
        symbols = self.models.symbols
        if gene in symbols or not any(symbols.get(part) for part in gene.split("+")):
            return symbols.get(gene, "")
        return "+".join(symbols.get(part) or part for part in gene.split("+"))

    def genes_of(self, names: list[str]) -> np.ndarray:
        """Each name's gene; "" if it has none, or several."""
        wanted = set(names)
        parts = {name: name.split("+") for name in wanted if "+" in name.rstrip("+)")}
        found = self._found(wanted.union(*parts.values()))
        for name, own in parts.items():
            if name not in found and all(part in found for part in own):
                found[name] = "+".join(found[part] for part in own)
        return texts(found.get(name, "") for name in names)

    def _found(self, wanted: set[str]) -> dict[str, str]:
        """By the names as they are; and then without versions, repeats' numbers and the names beside them."""
        found: dict[str, str] = {}
        for is_exact in (True, False):
            names = [name for name in wanted if name and name not in found]
            keys = pa.array(
                names if is_exact else [plain_id(unnumbered(name)) for name in names], pa.string()
            )
            keys = keys if is_exact else _versionless(keys)
            for kind in self.kinds:
                if len(found) >= len(wanted):
                    return found
                theirs = kind["name"] if is_exact else _versionless(kind["name"])
                for name, gene in _sole_genes(names, keys, theirs, kind["gene"]):
                    found.setdefault(name, gene)
        return found


def _sole_genes(names: list[str], keys: pa.Array, theirs: Any, genes: Any) -> Iterator[tuple[str, str]]:
    """The names whose keys stand among theirs for just one gene, each with that gene."""
    pairs = pa.table({"key": theirs, "gene": genes}).filter(pc.is_in(theirs, keys))
    ranges = pairs.group_by("key", use_threads=False).aggregate([("gene", "min"), ("gene", "max")])
    sole = ranges.filter(pc.field("gene_min") == pc.field("gene_max"))
    positions = pc.index_in(keys, sole["key"].combine_chunks())
    rows = pc.indices_nonzero(positions.is_valid()).to_pylist()
    return zip(
        (names[row] for row in rows), sole["gene_min"].take(positions.drop_null()).to_pylist(), strict=True
    )


def _too_few(n_matched: int, unknown: np.ndarray, models: GeneModels, doubt: str) -> InputError:
    ours = sorted(unknown)[:3]
    if len(models.places) and (doubt or len(places_table(ours))):
        rows = models.places.slice(0, 3).to_pylist()
        theirs = ["{chromosome}:{start}-{end}:{strand}".format(**row) for row in rows]
    else:
        examples = [kind["name"][0].as_py() for kind in models.names if len(kind)]
        first_gene = next(iter(models.symbols.items()), ())
        theirs = list(dict.fromkeys(filter(None, [*first_gene, *examples])))
    sentences = (
        f"--annotation matches {n_matched:,} of {counted(n_matched + len(unknown), 'feature')}: the matrix has "
        f"{listing(ours)}, and {models.source} has {listing(theirs) or 'no genes'}.",
        doubt,
        "Give the annotation that the reads were counted with: the same species, build and kind of IDs.",
    )
    return InputError(" ".join(filter(None, sentences)))
