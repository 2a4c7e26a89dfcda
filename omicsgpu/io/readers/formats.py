"""The text formats of the tools, as rows of one table, and the measures that they hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from omicsgpu.data.names import bare
from omicsgpu.messages import InputError, listing


class Format(NamedTuple):
    """One kind of text table.

    Attributes:
        marks: headings, as `names.bare` spells them, that all stand in its header.
        opening: a pattern for the start of the file, where the header does not tell.
        one_sample: whether a file is one sample, whose columns are measures.
        counts: a pattern for the names of its files that hold counts, whole or not.
        files: a pattern for the files to take from a folder that the tool wrote.
        fixed: whether its samples are always columns.
    """

    name: str
    marks: tuple[str, ...] = ()
    opening: str = ""
    one_sample: bool = False
    counts: str | None = None
    files: str | None = None
    fixed: bool = True


GCT = Format("GCT", opening=r'"?#1\.[23]\b')
GEO = Format("GEO series matrix", opening=r'\s*"?!(?:Series|Sample|series)_')
STAR = Format(
    "STAR ReadsPerGene", opening=r'"?N_unmapped\W', one_sample=True, files=r"ReadsPerGene\.out\.tab"
)
HTSEQ = Format("HTSeq or DEXSeq", one_sample=True, files=r"htseq[._]counts?(?:\.txt)?")
FIREHOSE = Format("Firehose or legacy TCGA")
MEASURED = Format("several measures for each sample", fixed=False)
MAXQUANT = Format("MaxQuant", ("proteinids",), fixed=False)
ONE_SAMPLE = Format("one sample's measures", ("tpm", "fpkm"), one_sample=True)
PLAIN = Format("delimited text", fixed=False)

FORMATS = (
    GCT,
    GEO,
    Format("featureCounts", ("geneid", "chr", "start", "end", "strand", "length"), counts=""),
    Format(
        "GDC STAR counts", ("unstranded", "strandedfirst"), one_sample=True, files=r"star_gene_counts\.tsv"
    ),
    Format("salmon", ("name", "numreads"), one_sample=True, files=r"quant\.sf"),
    Format("kallisto", ("targetid", "estcounts"), one_sample=True, files=r"abundance\.tsv"),
    Format("RSEM", ("expectedcount",), one_sample=True, files=r"genes\.results"),
    Format("RSEM", ("expectedcount", "isopct"), one_sample=True, files=r"isoforms\.results"),
    STAR,
    HTSEQ,
    Format("legacy TCGA", ("rawcount",), one_sample=True),
    Format("legacy TCGA", ("rawcounts",), one_sample=True),
    Format("TCGA miRNA", ("readcount",), one_sample=True, files=r"mirnas?\.quantification\.txt"),
    Format("Cufflinks", ("trackingid", "fpkm"), one_sample=True, files=r"genes\.fpkm_tracking"),
    MAXQUANT,
    ONE_SAMPLE,
    Format("nf-core", ("geneid", "genename"), counts=r"merged\.gene_counts", fixed=False),
    Format("nf-core", ("tx", "geneid"), counts=r"merged\.transcript_counts", fixed=False),
    Format("nf-core", ("geneid", "transcriptids"), counts=r"merged\.gene_counts", fixed=False),
    Format("cBioPortal", ("hugosymbol",), fixed=False),
    Format("cBioPortal", ("entrezgeneid",), fixed=False),
)

_FEW = 16
STAR_HEADER = ["gene_id", "unstranded", "stranded_first", "stranded_second"]

SCALE_OF_MEASURE = {
    **dict.fromkeys(
        ("unstranded", "numreads", "estcounts", "expectedcount", "rawcount", "rawcounts"), "counts"
    ),
    **dict.fromkeys(
        ("readcount", "readcounts", "count", "counts", "strandedfirst", "strandedsecond"), "counts"
    ),
    **dict.fromkeys(("tpm", "fpkm", "rpkm", "cpm", "normalizedcount", "scaledestimate"), "linear"),
    **dict.fromkeys(("tpmunstranded", "fpkmunstranded", "fpkmuqunstranded"), "linear"),
    **dict.fromkeys(("readspermillionmirnamapped", "medianlengthnormalized"), "linear"),
}
"""The measures that tools write, the default first."""

INTENSITIES = (
    *("lfqintensity", "maxlfqintensity", "reporterintensitycorrected", "reporterintensity", "intensity"),
    *("avgsignal", "signal", "abundance", "quantity", "ibaq", "value"),
)
"""Measures that are passed on both as they are and as logs, the default first."""


def format_of(first_line: str, header: Sequence[str]) -> Format:
    # Every mark stands within a few columns of either end, and a header can have millions.
    headings = {bare(name) for name in (*header[:_FEW], *header[-_FEW:])}
    for known in FORMATS:
        if known.opening and re.match(known.opening, first_line):
            return known
        if known.marks and headings.issuperset(known.marks) and not (known.one_sample and len(header) > _FEW):
            return known
    return PLAIN


def choose_measure(measures: Sequence[str], asked: str | None, source: object) -> str:
    """The measure that was asked for, by its name or the start of it; by default, the raw count."""
    names = {bare(name): name for name in measures}
    if asked is None:
        found = [key for key in (*SCALE_OF_MEASURE, *INTENSITIES) if key in names][:1] or list(names)
    else:
        found = (
            [bare(asked)] if bare(asked) in names else [key for key in names if key.startswith(bare(asked))]
        )
    if len(found) != 1:
        cause = "holds several measures" if asked is None else f"has no one measure {asked!r}"
        raise InputError(f"{source} {cause}. Give --measure one of {listing(names.values(), 12)}.")
    return names[found[0]]
