"""The genes and symbols that a table has already, in its columns or within its IDs."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import MISSING, bare, texts, unnumbered

Names = np.ndarray | None

_GENE_HEADINGS = (
    *("geneid", "geneids", "ensemblgeneid", "genestableid", "ensemblgeneidversion", "genestableidversion"),
    *("ensemblgene", "groupid", "parentgene", "entrezgeneid", "entrezid", "entrezgene", "entrez"),
    "ncbigeneid",
)
_SYMBOL_HEADINGS = (
    *("symbol", "symbols", "genesymbol", "genesymbols", "hgncsymbol", "hugosymbol", "mgisymbol", "genename"),
    *("genenames", "externalgenename", "associatedgenename", "geneshortname", "approvedsymbol", "hugo"),
)
_EITHER_HEADINGS = ("gene", "genes")
_VAGUE_HEADINGS = ("featurename", "name", "description", "column2")
"""These stand over symbols only beside genes' IDs: GTEx has its symbols under `Description`."""
_PLACE_HEADINGS = (
    ("chr", "chrom", "chromosome", "seqnames", "seqname", "chromosomename", "chromosomescaffoldname"),
    (
        "exonstart",
        "exonchromstart",
        "exonregionstartbp",
        "start",
        "chromstart",
        "startposition",
        "genestartbp",
    ),
    ("exonend", "exonchromend", "exonregionendbp", "end", "stop", "chromend", "endposition", "geneendbp"),
    ("strand",),
)
_NO_ENTRY = (MISSING | {"-", "--", "---", "?", "0", "."}) - {"na", "nan"} | {
    "NA",
    "NaN",
    "N/A",
    "#N/A",
    "NULL",
}
"""`na` and `nan` are genes of the fly."""
_SAMPLED = 200
_PARTS_PER_GENE = 1.2

_ENSEMBL_GENE = r"ENS[A-Z]*G\d{11}(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?"
_is_ensembl_gene = re.compile(_ENSEMBL_GENE).fullmatch
_has_thousands = re.compile(r"\d{1,3}(?:[.,'\s]\d{3})+").fullmatch
_is_real_number = re.compile(r"\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?").fullmatch
_is_like_symbol = re.compile(r"(?!ENS[A-Z]*\d{6})(?=.*[A-Za-z])[\w.@/()-]+").fullmatch
_ID_FORMS = tuple(
    re.compile(form).fullmatch
    for form in (
        # DEXSeq's bins, which some versions of HTSeq put in quotes; and exons that are numbered likewise.
        r'"?(?P<gene>[^":]+)"?:"?(?:E\d+|\d{3})"?',
        r"(?P<gene>.+?)[-:_.|](?i:exon[_.]?\d+|E\d{3})",
        # The headers of GENCODE's transcripts, as salmon and kallisto keep them.
        rf"ENS[^|]+\|(?P<gene>{_ENSEMBL_GENE})(?:(?:\|[^|]*){{3}}\|(?P<symbol>[^|]*))?(?:\|.*)?",
        rf"(?P<gene>{_ENSEMBL_GENE})(?:\||_| \(?)(?P<symbol>(?!PAR_Y)[^|() ]+)(?:\)|\|.*)?",
        rf"(?P<symbol>[^| ]+)(?:\||_| ?\()(?P<gene>{_ENSEMBL_GENE})\)?",
        # Firehose's and DepMap's symbols, with Entrez's IDs.
        r"(?P<symbol>[^| ]+)(?:\|| \()(?P<gene>\d+)\)?",
    )
)


def heads_genes(heading: str) -> bool:
    """Whether a heading stands over genes' IDs or symbols."""
    return bare(heading) in (*_GENE_HEADINGS, *_SYMBOL_HEADINGS, *_EITHER_HEADINGS)


def heads_places(heading: str) -> bool:
    return any(bare(heading) in headings for headings in _PLACE_HEADINGS)


def entries_of(column: np.ndarray) -> np.ndarray:
    """A column with "" for each missing entry."""
    return texts("" if entry in _NO_ENTRY else entry for entry in column.tolist())


def _mostly(test: Callable[[str], object], column: np.ndarray) -> bool:
    """Whether most of an even sample of a column's entries pass, so that a column of no use costs no pass."""
    entries = [entry for entry in entries_of(column[:: len(column) // _SAMPLED + 1]) if entry]
    return 2 * sum(bool(test(entry)) for entry in entries) > len(entries)


def is_ensembl_gene(column: np.ndarray) -> bool:
    return _mostly(_is_ensembl_gene, column)


def _repeats_often(column: np.ndarray) -> bool:
    """Whether a column has several rows for each entry, as genes have exons."""
    entries = [entry for entry in entries_of(column) if entry]
    return len(entries) > _PARTS_PER_GENE * len(set(entries))


def _headed(columns: Mapping[str, np.ndarray], headings: tuple[str, ...]) -> list[np.ndarray]:
    """The columns with any of these headings, in the order of those."""
    return [column for wanted in headings for heading, column in columns.items() if bare(heading) == wanted]


def _position(text: str) -> str:
    """A whole number in plain digits, however R or a spreadsheet wrote it. Other text stays as it is.

    >>> _position("1e+05"), _position("1200.0"), _position("1.200"), _position("1 200"), _position("1;200")
    ('100000', '1200', '1200', '1200', '1;200')
    """
    if _has_thousands(text):
        return re.sub(r"\D", "", text)
    return f"{float(text):.0f}" if _is_real_number(text) else text


def places_in(columns: Mapping[str, np.ndarray]) -> Names:
    """Each row's place, as in `chr1:100-200:+`, if there are columns for it."""
    chromosomes, starts, ends, strands = (_headed(columns, headings) for headings in _PLACE_HEADINGS)
    if not (chromosomes and starts and ends):
        return None
    strand = strands[0] if strands else [""] * len(starts[0])
    rows = zip(chromosomes[0], map(_position, starts[0]), map(_position, ends[0]), strand, strict=True)
    return texts(f"{chromosome}:{start}-{end}:{sign or '.'}" for chromosome, start, end, sign in rows)


def genes_and_symbols(names: np.ndarray, columns: Mapping[str, np.ndarray]) -> tuple[Names, Names]:
    """What some columns, which may include the rows' `names`, say of each row. With symbols there are genes."""
    columns = {heading: column for heading, column in columns.items() if _mostly(bool, column)}
    of_ensembl = [column for column in (names, *columns.values()) if is_ensembl_gene(column)]
    of_genes = [*of_ensembl, *_headed(columns, _GENE_HEADINGS + _EITHER_HEADINGS)]
    genes = of_genes[0] if of_genes else None
    of_symbols = _headed(columns, _SYMBOL_HEADINGS)
    if genes is not None:
        of_symbols += [column for column in _headed(columns, _EITHER_HEADINGS) if column is not genes]
        if not of_symbols:
            vague = [*_headed(columns, _VAGUE_HEADINGS), names]
            of_symbols = [column for column in vague if column is not genes and _names_genes(column, genes)]
    # R's annotation packages have a gene's full name under GENENAME.
    symbols = next((column for column in of_symbols if _mostly(_may_be_symbol, column)), None)
    if genes is None and symbols is not None:
        are_parts = _repeats_often(symbols) or _mostly(re.compile(":|^ENS").search, names)
        genes = symbols if are_parts else names
    return None if genes is None else entries_of(genes), None if symbols is None else entries_of(symbols)


def _may_be_symbol(entry: str) -> bool:
    return " " not in entry and not _is_ensembl_gene(entry)


def _names_genes(column: np.ndarray, genes: np.ndarray) -> bool:
    """Whether a column has one short name for each gene, unlike one of exons or of gene types."""
    if not _mostly(lambda entry: _is_like_symbol(entry) and "_" not in entry, column):
        return False
    sizes = len(set(column.tolist())), len(set(genes.tolist()))
    return max(sizes) <= _PARTS_PER_GENE * min(sizes)


def in_ids(ids: np.ndarray) -> FeatureNames:
    """The genes and symbols that most of the IDs spell out.

    >>> in_ids(texts(["G1:001", "G1:002", "G2+G3:E001"])).genes.tolist()
    ['G1', 'G1', 'G2+G3']
    """
    form = next((form for form in _ID_FORMS if _mostly(form, ids)), None)
    if form is None:
        return FeatureNames(ids)
    parts = [found.groupdict("") if (found := form(unnumbered(name))) else {} for name in ids.tolist()]
    genes, symbols = (entries_of(texts(part.get(kind, "") for part in parts)) for kind in ("gene", "symbol"))
    return FeatureNames(ids, genes, symbols if any(symbols) else None)


def own_genes(ids: np.ndarray, heading: str, columns: Mapping[str, np.ndarray]) -> FeatureNames:
    """What a matrix says of its features.

    Args:
        ids: their distinct names.
        heading: that of the column which gave the names.
        columns: all of its columns of names and annotations, that one included.
    """
    spelled = in_ids(ids)
    names = columns[heading]
    # featureCounts names each exon after its gene, and so do tables that are made from its files.
    if spelled.genes is None and heads_genes(heading) and not np.array_equal(names, ids):
        has_places = any(map(heads_places, columns))
        if has_places or _repeats_often(names):
            spelled = FeatureNames(ids, entries_of(names))
    if len(columns) == 1:
        return spelled
    genes, symbols = genes_and_symbols(names, columns)
    if genes is None or np.array_equal(genes, entries_of(names)):
        is_news = symbols is not None and not np.array_equal(symbols, entries_of(names))
        genes = genes if spelled.genes is None and is_news else spelled.genes
        symbols = symbols if is_news else None
    return FeatureNames(ids, genes, spelled.symbols if symbols is None else symbols)
