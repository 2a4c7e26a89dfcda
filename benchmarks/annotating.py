"""Reading an annotation of GENCODE's size, and finding the genes of 240,000 exons in it."""

import gzip
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.alone import timed_alone
from benchmarks.harness import EXONS, Data, Row, require, timed
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import texts
from omicsgpu.io.annotation import annotated

_N_GENES = 63_000
_N_EXONS = 12
_N_TRANSCRIPTS = 4
_TAGS = (
    'level 2; protein_id "ENSP{0:011}.1"; transcript_support_level "1"; hgnc_id "HGNC:{0}"; tag "basic"; '
    'tag "CCDS"; havana_gene "OTTHUMG{0:011}.2"; havana_transcript "OTTHUMT{0:011}.1";'
)


def _exon(gene: int, number: int) -> tuple[str, int, int, str]:
    start = 10_000 + (gene // 22) * 40_000 + number * 3_000 + (gene * 7919 + number * 104_729) % 2_000
    return f"chr{gene % 22 + 1}", start, start + 80 + (gene + number) % 300, "+-"[gene % 2]


def _gene_lines(gene: int, random: np.random.Generator) -> Iterator[str]:
    """As GENCODE's: each transcript has about half of the gene's exons, and a coding line for most of those."""
    chromosome, start, _, strand = _exon(gene, 0)
    end = _exon(gene, _N_EXONS - 1)[2]

    def line(kind: str, first: int, last: int, attributes: str) -> str:
        return f"{chromosome}\tHAVANA\t{kind}\t{first}\t{last}\t.\t{strand}\t.\t{attributes}\n"

    own_id = f'gene_id "ENSG{gene:011}.7";'
    about = f'gene_type "protein_coding"; gene_name "SYM{gene}";'
    yield line("gene", start, end, f"{own_id} {about} level 2;")
    for at in range(_N_TRANSCRIPTS):
        transcript = gene * _N_TRANSCRIPTS + at
        names = (
            f'{own_id} transcript_id "ENST{transcript:011}.3"; {about} transcript_type "protein_coding"; '
            f'transcript_name "SYM{gene}-20{at}";'
        )
        tags = _TAGS.format(transcript)
        yield line("transcript", start, end, f"{names} {tags}")
        for number in range(_N_EXONS):
            if number % _N_TRANSCRIPTS == at or random.random() < 0.39:
                exon = f'exon_number {number + 1}; exon_id "ENSE{gene * _N_EXONS + number:011}.1";'
                for kind in ("exon", "CDS")[: 1 + (random.random() < 0.89)]:
                    yield line(kind, *_exon(gene, number)[1:3], f"{names} {exon} {tags}")


def write_gtf(path: Path) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as stream:
        stream.write("##description: a synthetic annotation\n")
        for gene in range(_N_GENES):
            stream.writelines(_gene_lines(gene, random))


def _compress(plain: Path, path: Path) -> None:
    with plain.open("rb") as source, gzip.open(path, "wb", 6) as stream:
        shutil.copyfileobj(source, stream)


def exon_ids() -> tuple[np.ndarray, np.ndarray]:
    """Exons by their places, and their symbols."""
    exons = [divmod(3 * row, _N_EXONS) for row in range(EXONS[1])]
    return texts("{}:{}-{}:{}".format(*_exon(*exon)) for exon in exons), texts(
        f"SYM{gene}" for gene, _ in exons
    )


def gencode(data: Data) -> Iterator[Row]:
    plain = data.path(".gtf", write_gtf)
    ids, symbols = exon_ids()
    for name, path in (("GTF", plain), ("gzipped GTF", data.path(".gtf.gz", partial(_compress, plain)))):
        ours = timed_alone(partial(annotated, FeatureNames(ids), path, print))
        require(
            np.array_equal(ours.result.symbols, symbols), "The exons have other symbols than their genes."
        )
        peer = timed(lambda path=path: len(pd.read_csv(path, sep="\t", header=None, skiprows=1)))  # type: ignore[misc]
        yield Row(
            f"annotate {len(ids):,} exons from a {name}", ours, "pandas.read_csv alone", peer, seconds=10
        )
