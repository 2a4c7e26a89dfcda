"""Genes and symbols: from the input itself, and from --annotation."""

import gzip
import pickle
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import texts
from omicsgpu.io.annotation import annotated
from omicsgpu.io.gene_columns import in_ids
from omicsgpu.io.readers import gff
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, SAMPLES, SHEET, lines_of, noticed, rows_of

# Four genes of three exons. The second lies on the first, on the other strand.
EXONS = [
    (f"chr{1 + gene // 2}", start, start + 100, "+-"[gene % 2])
    for gene, first in enumerate((1000, 1000, 1000, 9000))
    for start in (first, first + 500, first + 1200)
]
GENES = [f"ENSG{at // 3:011}.4" for at in range(12)]
SYMBOLS = [f"SYM{at // 3}" for at in range(12)]
PLACES = ["{}:{}-{}:{}".format(*exon) for exon in EXONS]
EXON_IDS = [f"ENSE{at:011}" for at in range(12)]
TRANSCRIPTS = [f"ENST{at:011}" for at in range(12)]
DISTINCT_GENES = [f"ENSG{at:011}" for at in range(12)]
DISTINCT_SYMBOLS = [f"SYM{at}" for at in range(12)]
STYLES = {
    "gtf": {
        "exon": 'gene_id "{gene}"; transcript_id "{tx}.2"; gene_name "{symbol}"; exon_id "{exon}.1";',
        "CDS": 'gene_id "{gene}"; transcript_id "{tx}.2";',
    },
    "gencode.gff3": {
        "exon": "ID=exon:{tx}:1;Parent={tx};gene_id={gene};transcript_id={tx};gene_name={symbol};exon_id={exon}"
    },
    "ensembl.gff3": {
        "gene": "ID=gene:{gene};Name={symbol};description=a gene [Source:HGNC];gene_id={gene}",
        "mRNA": "ID=transcript:{tx};Parent=gene:{gene};Name={symbol}-201;transcript_id={tx}",
        "exon": "Parent=transcript:{tx};Name={exon};exon_id={exon}",
    },
}


def lines(style="gtf", shift=0):
    return [
        f"{chromosome}\tx\t{kind}\t{start + shift}\t{end + shift}\t.\t{strand}\t.\t"
        + form.format(gene=GENES[at], symbol=SYMBOLS[at], tx=TRANSCRIPTS[at], exon=EXON_IDS[at])
        + "\n"
        for at, (chromosome, start, end, strand) in enumerate(EXONS)
        for kind, form in STYLES[style].items()
    ]


@pytest.fixture
def gtf(write):
    return write("a.gtf", "##description: a test\n" + "".join(lines()))


def names_of(ids, annotation):
    return (
        in_ids(texts(ids)) if annotation is None else annotated(FeatureNames(texts(ids)), annotation, print)
    )


def assert_named(named, genes=GENES, symbols=SYMBOLS):
    assert (None if named.genes is None else named.genes.tolist()) == genes
    assert (None if named.symbols is None else named.symbols.tolist()) == symbols


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "ids",
    [
        PLACES,
        [f"{name}.9" for name in TRANSCRIPTS],
        EXON_IDS,
        [f"{gene[:-2]}:{at:03}" for at, gene in enumerate(GENES)],
        [gene[:-1] + "7" for gene in GENES],
        SYMBOLS,
    ],
)
def test_every_kind_of_id_in_every_format_and_order(tmp_path, monkeypatch, style, ids):
    monkeypatch.setattr(gff, "PIECE_BYTES", 300)
    shuffled = np.random.default_rng(0).permutation(lines(style))
    text = "###\r\n".join(line.replace("\n", "\r\n") for line in shuffled) + "##FASTA\n>chr1\nACGT\n"
    path = tmp_path / "genes.txt.gz"
    path.write_bytes(gzip.compress(text.encode()))
    assert_named(names_of(ids, path))


@pytest.mark.parametrize(
    "form",
    [
        *(
            "{n}:{s}-{e}:{d}",
            "chr{n}:{s}-{e}({d})",
            "chr{n}_{s}_{e}_{d}",
            "chr{n}|{s}|{e}|{d}",
            "{n}:{s}:{e}:{i}",
        ),
        *(
            "chr{n}:{d}:{s}-{e}",
            "chr{n}:{s:,}-{e:,}{d}",
            "NC_00000{n}.11:{s}..{e}:{d}",
            "x:chr{n}:{s}-{e}:{d}",
        ),
    ],
)
def test_spellings_of_places(gtf, form):
    ids = [form.format(n=name[3:], s=s - 1, e=e, d=d, i=int(d + "1")) for name, s, e, d in EXONS]
    assert_named(names_of(ids, gtf))


def test_shared_ends_count_first_and_a_read_through_loses(write):
    others = [("READ", 1000, 1100), ("READ", 50_000, 50_100), ("COVER", 1400, 1700)]
    more = [f'chr1\tx\texon\t{start}\t{end}\t.\t+\t.\tgene_id "A{name}";\n' for name, start, end in others]
    assert_named(names_of(PLACES, write("a.gtf", "".join(more + lines()))))


@pytest.mark.parametrize("shift", [30, 100_000])
def test_another_build_is_refused_though_it_overlaps(write, shift):
    with pytest.raises(InputError, match=rf"0 of 12.*chr1:1000-1100:\+.*chr1:{1000 + shift}-"):
        names_of(PLACES, write("a.gtf", "".join(lines(shift=shift))))


def test_few_matches_are_an_error_and_some_a_notice(write, gtf):
    with pytest.raises(InputError, match=r"matches 1 of 12 features.*'g0'.*'ENSG00000000000\.4', 'SYM0'"):
        names_of(["SYM1", *(f"g{at}" for at in range(11))], gtf)
    result = og.check(write("m.tsv", rows_of(genes=[*PLACES[:11], "chr9:1-50:+"])), annotation=gtf)
    assert result.facts["annotation"] == "matches 11 of 12 features"
    assert result.facts["genes"] == "4, for 11 features"
    assert noticed(result, "but not 'chr9:1-50:+'")


def test_joined_genes_and_shared_symbols(write):
    path = write("a.gtf", "".join(lines()).replace("SYM3", "SYM2"))
    joined = f"{GENES[0]}+{GENES[3]}"
    assert_named(names_of([f"{joined}:001"], path), [joined], ["SYM0+SYM1"])
    assert_named(names_of(["SYM0", "SYM2"], path), [GENES[0], ""], ["SYM0", "SYM2"])


@pytest.mark.parametrize("geneids", [[gene[:-2] for gene in GENES], [f"x{at}" for at in range(12)]])
def test_the_exon_rows_of_featurecounts(write, gtf, geneids):
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *SAMPLES]
    path = write("fc.txt", [header, *([geneids[at], *EXONS[at], 101, *COUNTS[at]] for at in range(12))])
    assert_named(og.read(path), geneids if geneids[0] == geneids[1] else None, None)
    assert_named(og.read(path, annotation=gtf))


def test_tables(write):
    frame = pd.DataFrame({"exon": PLACES, "gene": GENES, "symbol": SYMBOLS})
    located = pd.DataFrame(EXONS, columns=["chr", "start", "end", "strand"]).assign(
        gene_id=GENES, gene=SYMBOLS
    )
    texts_of_tables = [frame.to_csv(), "Genes,,\n" + frame.to_csv(index=False), lines_of(frame.to_numpy())]
    for annotation in (frame, frame.set_index("exon"), frame.iloc[::-1, ::-1], located):
        assert_named(names_of(PLACES, annotation))
    for text in texts_of_tables:
        assert_named(names_of(PLACES, write("a.txt", text)))
    assert_named(names_of(PLACES, frame[["exon", "symbol"]]), SYMBOLS)
    assert_named(names_of(PLACES, dict(zip(PLACES, GENES, strict=True))), symbols=None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gtf", "", "is empty"),
        ("a.gtf", "#only\n", "names no genes"),
        ("a.gtf", "".join(lines()) + "chr1\tx\texon\t5", "nine tab-separated"),
        ("a.gtf", "".join(lines()).replace("1500", "many"), "Cannot read"),
        ("a.gtf.gz", "plain", "Cannot read"),
        ("a.tsv", "", "is empty"),
        ("a.tsv", "exon\tgene\n", "needs a GTF"),
        ("a.tsv", lines_of(rows_of()), "needs a GTF"),
    ],
    ids=range(8),
)
def test_bad_annotations(write, name, text, message):
    with pytest.raises(InputError, match=message):
        names_of(PLACES, write(name, text))


@pytest.mark.parametrize(
    ("columns", "genes", "symbols"),
    [
        ({"gene_id": DISTINCT_GENES, "gene_name": SYMBOLS}, DISTINCT_GENES, SYMBOLS),
        ({"gene_name": SYMBOLS, "gene_id": DISTINCT_GENES}, DISTINCT_GENES, SYMBOLS),
        ({"Name": DISTINCT_GENES, "Description": DISTINCT_SYMBOLS}, DISTINCT_GENES, DISTINCT_SYMBOLS),
        ({"Name": DISTINCT_GENES, "Description": [f"protein {at}" for at in range(12)]}, None, None),
        ({"exon": PLACES, "gene": SYMBOLS}, SYMBOLS, None),
        ({"gene_id": GENES, "exon_id": EXON_IDS}, GENES, None),
        ({"id": [f"{gene}:E{at:03}" for at, gene in enumerate(GENES)]}, GENES, None),
        ({"id": [f"SYM{at}|{at + 1}" for at in range(12)]}, list(map(str, range(1, 13))), DISTINCT_SYMBOLS),
        ({"gene": DISTINCT_GENES}, None, None),
        ({"exon": PLACES}, None, None),
    ],
)
def test_what_a_table_has_already(write, columns, genes, symbols):
    table = pd.DataFrame(columns).join(pd.DataFrame(COUNTS, columns=SAMPLES))
    assert_named(og.read(write("m.csv", table.to_csv(index=False))), genes, symbols)


def test_files_of_one_sample_keep_their_symbols(write):
    header = ["gene_id", "gene_name", "gene_type", "unstranded", "stranded_first"]
    for at, name in enumerate(SAMPLES):
        rows = zip(DISTINCT_GENES, SYMBOLS, ["lncRNA"] * 12, COUNTS[:, at], COUNTS[:, at], strict=True)
        path = write(f"gdc/{name}.tsv", [header, *rows])
    assert_named(og.read(path.parent), DISTINCT_GENES)


def test_anndata(tmp_path):
    var = pd.DataFrame({"gene_ids": DISTINCT_GENES, "n_cells": range(12)}, DISTINCT_SYMBOLS)
    data = SimpleNamespace(X=COUNTS.T, obs=pd.DataFrame(index=SAMPLES), var=var, layers={})
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["X"] = COUNTS.T
        for side, frame in (("obs", data.obs), ("var", var)):
            group = file.create_group(side)
            group.attrs.update({"_index": "_index", "column-order": list(frame)})
            for heading, column in {"_index": frame.index, **frame}.items():
                group[heading] = column.tolist()
    for source in (data, tmp_path / "a.h5ad"):
        assert_named(og.read(source), DISTINCT_GENES, DISTINCT_SYMBOLS)
        assert og.read(source, feature_column="gene_ids").feature_ids.tolist() == DISTINCT_GENES


def test_genes_follow_their_features_everywhere(write, gtf, tmp_path):
    counts = COUNTS.copy()
    counts[0] = 0
    counts[4, 1:] = 0
    matrix = write("m.tsv", rows_of(counts, PLACES))
    sheet = write("s.tsv", SHEET)
    store = tmp_path / "a.h5"
    cohort = og.convert(matrix, samples=sheet, annotation=gtf, out=store)
    plain = og.convert(matrix, out=tmp_path / "b.h5")
    assert_named(plain, None, None)
    results = {
        (0,): [cohort, pickle.loads(pickle.dumps(cohort)), og.read(store, samples=sheet)],
        (0, 4): [
            og.read(store, where="label=tumor"),
            og.read(plain, samples=sheet, where="label=tumor", annotation=gtf),
        ],
        (0, 1, 2, 3): [
            og.read(cohort, features=PLACES[4:]),
            og.read(tmp_path / "b.h5", features=PLACES[4:], annotation=gtf),
        ],
    }
    for gone, cohorts in results.items():
        for each in cohorts:
            assert_named(each, np.delete(GENES, gone).tolist(), np.delete(SYMBOLS, gone).tolist())


def test_a_symbol_that_is_only_letters_of_the_id_is_shown():
    names = FeatureNames(texts(["ENST1", "T:001"]), texts(["G", "T"]), texts(["T", "T"]))
    assert names.titles().tolist() == ["T (ENST1)", "T:001"]


@pytest.mark.parametrize("command", [og.convert, og.denoise])
def test_the_annotation_is_not_written_over(write, command):
    annotation = write("a.h5" if command is og.convert else "a.tsv", "".join(lines()))
    with pytest.raises(InputError, match="is an input"):
        command(write("m.tsv", rows_of(genes=PLACES)), annotation=annotation, out=annotation)


def test_explain_names_the_features_of_a_model_that_was_trained_without_an_annotation(gtf, tmp_path):
    labels = np.arange(20) % 2
    counts = pd.DataFrame(np.random.default_rng(0).poisson(200 + 100 * np.outer(labels, np.arange(12) < 3)))
    counts = counts.set_axis(PLACES, axis=1).rename(index="s{}".format)
    model = og.train(
        counts, samples=pd.DataFrame({"sample": counts.index, "label": np.array(["a", "b"])[labels]})
    )
    symbol_of = dict(zip(PLACES, SYMBOLS, strict=True))
    assert "symbol" not in model.explain().weights
    weights = og.explain(model, annotation=gtf, out=tmp_path / "out").weights
    assert weights["symbol"].tolist() == weights["feature"].map(symbol_of).tolist()
    moved = model.explain(counts, annotation=gtf).contributions
    assert moved["symbol"].tolist() == moved["feature"].map(symbol_of).fillna("").tolist()
