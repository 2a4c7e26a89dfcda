"""Finding the genes of features that are named by their place in the genome."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicsgpu.io.gene_models import GeneModels

_PLACE = (
    r"^(?:[^:|]+[:|])??(?P<chromosome>[\w.]+?)(?:[:|_](?P<early_strand>[-+]))?[-:|_. ]"
    r"(?P<start>\d[\d,]{0,11})(?:\.\.|[-:|_. ])(?P<end>\d[\d,]{0,11})"
    r"(?:[:|_. ]?[(\[]?(?P<strand>[-+*.]|-?1)[)\]]?)?(?:#\d+)?$"
)
_SIGNS = {"+": 1, "1": 1, "-": -1, "-1": -1}
_REFSEQ = {
    **{f"nc_{number:06}": name for number, name in enumerate([*map(str, range(1, 23)), "x", "y"], 1)},
    **{f"nc_{number:06}": name for number, name in enumerate([*map(str, range(1, 20)), "x", "y"], 67)},
}
"""RefSeq's accessions for the chromosomes of human and mouse."""
_CHROMOSOME_BITS = 41
_LEAST_FIT = 0.5


class _Intervals(NamedTuple):
    """Closed intervals on one line, along which the chromosomes lie far apart. A strand of 0 is unknown."""

    start: np.ndarray
    end: np.ndarray
    strand: np.ndarray


class Located(NamedTuple):
    """`genes` has "" for no gene, and nothing else if `doubt` says why the places cannot be trusted."""

    genes: np.ndarray
    doubt: str = ""


def places_table(names: list[str]) -> pa.Table:
    """The names that are places, in the columns of `GeneModels.places`, each with its `row`.

    >>> places_table(["A1BG", "chr11:1,000-1,200(-)"]).to_pylist()
    [{'row': 1, 'chromosome': 'chr11', 'start': 1000, 'end': 1200, 'strand': '-'}]
    """
    found = pc.extract_regex(pa.array(names, pa.string()), _PLACE)
    rows = pc.indices_nonzero(found.is_valid())
    found = found.take(rows)
    ends = [pc.replace_substring(found.field(name), ",", "").cast(pa.int64()) for name in ("start", "end")]
    columns = {
        "row": rows,
        "chromosome": found.field("chromosome"),
        "start": pc.min_element_wise(*ends),
        "end": pc.max_element_wise(*ends),
        "strand": pc.binary_join_element_wise(found.field("early_strand"), found.field("strand"), ""),
    }
    return pa.table(columns)


def plain_chromosome(name: str) -> str:
    """What UCSC's, Ensembl's and RefSeq's names for a chromosome share, even after R has put an X before one.

    >>> [plain_chromosome(name) for name in ("chr11", "NC_000011.10", "X11", "chrM", "MT")]
    ['11', '11', '11', 'm', 'm']
    """
    key = re.sub(r"^(?:chr|x(?=\d))", "", name.lower())
    return "m" if key == "mt" else _REFSEQ.get(key.partition(".")[0], key)


def _coded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """A column's distinct entries in sorted order, and each row's position among them."""
    entries = pc.unique(column).sort()
    return entries.to_pylist(), pc.index_in(column, entries).to_numpy()


def _intervals(places: pa.Table, chromosomes: dict[str, int]) -> _Intervals:
    """`chromosomes` numbers their plain names, and gains those that are new."""
    names, of_rows = _coded(places["chromosome"])
    numbers = [chromosomes.setdefault(plain_chromosome(name), len(chromosomes)) for name in names]
    offsets = np.array(numbers, np.int64)[of_rows] << _CHROMOSOME_BITS
    strands, of_rows = _coded(places["strand"])
    signs = np.array([_SIGNS.get(strand, 0) for strand in strands], np.int8)[of_rows]
    return _Intervals(offsets + places["start"].to_numpy(), offsets + places["end"].to_numpy(), signs)


def _candidates(ours: _Intervals, theirs: _Intervals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their order by start; and in that order, where those that may overlap each of ours begin, and how many."""
    order = np.argsort(theirs.start)
    firsts = np.searchsorted(np.maximum.accumulate(theirs.end[order]), ours.start)
    stops = np.searchsorted(theirs.start[order], ours.end, side="right")
    return order, firsts, np.maximum(stops - firsts, 0)


def _overlapping(ours: _Intervals, theirs: _Intervals) -> tuple[np.ndarray, np.ndarray]:
    """The positions of every pair that overlaps, but not on opposite strands."""
    order, firsts, sizes = _candidates(ours, theirs)
    own = np.repeat(np.arange(len(sizes)), sizes)
    steps = np.arange(len(own)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    other = order[firsts[own] + steps]
    is_pair = (theirs.end[other] >= ours.start[own]) & (theirs.strand[other] * ours.strand[own] >= 0)
    return own[is_pair], other[is_pair]


def _extents(exons: _Intervals, genes: np.ndarray) -> tuple[_Intervals, np.ndarray]:
    """The extent of each gene on each chromosome, and the position of each exon's."""
    keys = (exons.start >> _CHROMOSOME_BITS) * len(genes) + genes
    _, firsts, of_exons = np.unique(keys, return_index=True, return_inverse=True)
    extents = _Intervals(exons.start[firsts], exons.end[firsts], exons.strand[firsts])
    np.minimum.at(extents.start, of_exons, exons.start)
    np.maximum.at(extents.end, of_exons, exons.end)
    return extents, of_exons


def locate(names: list[str], models: GeneModels) -> Located:
    """Each place's gene: that of the exon which shares the most ends with it, and then the most bases.

    In a tie the shorter gene wins, as a gene should over a read-through transcript that has its exons.
    """
    genes = np.full(len(names), "", object)
    places = places_table(names)
    if not len(places) or not len(models.places):
        return Located(genes)
    chromosomes: dict[str, int] = {}
    ours = _intervals(places, chromosomes)
    exons = _intervals(models.places, chromosomes)
    gene_ids, gene_of = _coded(models.places["gene"])
    extents, extent_of = _extents(exons, gene_of)
    own, exon = _overlapping(ours, exons)

    # BED counts a start from 0, and GTF from 1.
    past_start = ours.start[own] - exons.start[exon]
    before_end = exons.end[exon] - ours.end[own]
    shared_ends = (np.abs(past_start) <= 1).astype(int) + (np.abs(before_end) <= 1)
    if models.has_exons:
        # Exons of another build often fall within some gene, but seldom on or within an exon.
        fits = (shared_ends > 0) | ((past_start >= 0) & (before_end >= 0))
        n_fitting = len(np.unique(own[fits]))
        n_tried = int(np.count_nonzero(_candidates(ours, extents)[2]))
        tried = "features within its genes fit the boundaries of an exon"
    else:
        n_fitting = len(np.unique(extent_of[exon[shared_ends > 0]]))
        n_tried = len(np.unique(extent_of[exon]))
        tried = "genes that hold features start or end where one does"
    if n_fitting < _LEAST_FIT * n_tried:
        return Located(genes, f"Only {n_fitting:,} of the {n_tried:,} {tried}, as with another genome build.")

    missed_bases = np.maximum(-past_start, 0) + np.maximum(-before_end, 0)
    gene_lengths = (extents.end - extents.start)[extent_of[exon]]
    order = np.lexsort((gene_of[exon], gene_lengths, missed_bases, -shared_ends, own))
    matched, best = np.unique(own[order], return_index=True)
    genes[places["row"].to_numpy()[matched]] = np.array(gene_ids, object)[gene_of[exon[order[best]]]]
    return Located(genes)
