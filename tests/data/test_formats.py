"""The tools' formats, on files that the tests write."""

import csv
import gzip
import io
import os
import pickle
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from omicsgpu import convert, train
from omicsgpu.data import matrix, turning
from omicsgpu.data.design import design_of
from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.io.readers import alike, text
from omicsgpu.messages import InputError
from tests import cohorts
from tests.data.tables import (
    COUNTS,
    GENES,
    LABELS,
    SAMPLES,
    SHEET,
    assert_holds,
    frame,
    noticed,
    rows_of,
    turned,
)

# For each tool: a file's name, the lines above its rows, a row from a gene and its count, the lines below.
TOOLS = {
    "HTSeq": ("{}.htseq.counts", "", "{}\t{}", "__no_feature\t900000\n__ambiguous\t5\n"),
    "HTSeq with symbols": ("{}.txt", "", "{}\tABC\t{}", "__no_feature\t\t900000\n"),
    "HTSeq with a header": ("{}_counts.tsv", "gene\tcount\n", "{}\t{}", "no_feature\t900000\n"),
    "DEXSeq": ("{}.txt", "", '"{}"\t{}', "_ambiguous\t4\n_empty\t9\n"),
    "STAR": ("{}_ReadsPerGene.out.tab", "N_unmapped\t9\t9\t9\nN_noFeature\t1\t2\t3\n", "{}\t{}\t1\t2", ""),
    "GDC": (
        "uuid/{}.rna_seq.augmented_star_gene_counts.tsv",
        "# gene-model: v36\ngene_id\tgene_name\tunstranded\tstranded_first\ttpm_unstranded\nN_ambiguous\t\t4\t4\t\n",
        "{}\tABC\t{}\t1\t0.5",
        "",
    ),
    "salmon": (
        "{}/quant.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{}\t90\t80.5\t0.5\t{}.000",
        "",
    ),
    "kallisto": (
        "{}/abundance.tsv",
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{}\t9\t8\t{}\t0.5",
        "",
    ),
    "RSEM": (
        "{}.genes.results",
        "gene_id\ttranscript_id(s)\tlength\texpected_count\tTPM\n",
        "{}\tt,u\t9\t{}\t.5",
        "",
    ),
}
BARCODES = [f"TCGA-AB-000{patient}-{kind}A-11R-A00Z-07" for kind in ("11", "01") for patient in range(3)]


def write_tool(write, tool):
    name, above, row, below = TOOLS[tool]
    bodies = (
        "".join(row.format(*pair) + "\n" for pair in zip(GENES, counts, strict=True)) for counts in COUNTS.T
    )
    return [
        write("run/" + name.format(x), above + body + below) for x, body in zip(SAMPLES, bodies, strict=True)
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_per_sample_files(write, tmp_path, tool):
    paths = write_tool(write, tool)
    write("run/logs/run.log", "done\n")
    sheet = write("run/groups.tsv", SHEET)
    for data in (tmp_path / "run", paths):
        cohort = read(data, samples=sheet)
        assert_holds(cohort)
        assert cohort.scale == "counts"
    assert_holds(read(paths[2]), COUNTS[:, 2:3], samples=["a3"])


@pytest.mark.parametrize(
    ("tool", "measure", "value", "scale"),
    [
        ("STAR", "stranded_second", 2, "counts"),
        ("GDC", "tpm", 0.5, "linear"),
        ("salmon", "tpm", 0.5, "linear"),
    ],
)
def test_measure(write, tool, measure, value, scale):
    paths = write_tool(write, tool)
    cohort = read(paths, measure=measure)
    assert_holds(cohort, np.full(COUNTS.shape, value))
    assert cohort.scale == scale
    with pytest.raises(InputError, match="Give --measure one of"):
        read(paths, measure="weight")


def test_files_are_aligned_by_feature_or_refused(write):
    paths = write_tool(write, "HTSeq")
    rows = paths[1].read_text().splitlines(keepends=True)
    paths[1].write_text("".join(reversed(rows)))
    assert_holds(read(paths))
    paths[1].write_text("".join(rows[:5]))
    paths[4].write_text("")
    with pytest.raises(InputError, match=r"(?s)b2.htseq.counts is empty.*a2.htseq.counts \(.*5 rows"):
        read(paths)
    with pytest.raises(InputError, match="repeats 1 sample ID: 'a1'"):
        read([paths[0], paths[0], paths[2]])


def test_file_names_that_are_not_utf_8(write, tmp_path):
    stray = os.fsdecode(b"\xe9")
    for name, counts in zip(SAMPLES, COUNTS.T, strict=True):
        write(f"run{stray}/{name}{stray}.txt", zip(GENES, counts, strict=True))
    write(f"run{stray}/run.log", "done")
    cohort = convert(tmp_path / f"run{stray}", out=tmp_path / "store.h5")
    assert_holds(cohort, samples=[f"{name}é" for name in SAMPLES])
    assert noticed(cohort, "runé")


def test_list_of_matrices(write):
    halves = [rows_of(COUNTS[:, part], samples=SAMPLES[part]) for part in (slice(3), slice(3, 6))]
    paths = [write("normal.tsv", halves[0]), write("tumor.tsv", turned(halves[1]))]
    assert_holds(read(paths, samples=write("s.tsv", SHEET)))


def test_gdc_sheet_maps_files_to_samples(write):
    paths = write_tool(write, "GDC")
    kinds = ["Solid Tissue Normal"] * 3 + ["Primary Tumor"] * 3
    rows = [
        [f"id{at}", paths[at].name, f"C{at % 3}", f"C{at % 3}-{at}", kinds[at]] for at in reversed(range(6))
    ]
    sheet = write("gdc.tsv", [["File ID", "File Name", "Case ID", "Sample ID", "Sample Type"], *rows])
    cohort = read(paths, samples=sheet)
    assert_holds(cohort, samples=[f"C{at % 3}-{at}" for at in range(6)])
    design = design_of(cohort)
    assert design.classes[design.positive] == "Primary Tumor"
    assert design.groups.tolist() == [0, 0, 1, 1, 2, 2]


def test_featurecounts(write):
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *(f"/bam/{x}.sorted.bam" for x in SAMPLES)]
    rows = [[row[0], 1, "5;9", 70, "+", 66, *row[1:]] for row in rows_of(COUNTS / 2)[1:]]
    path = write("counts.txt", [['# Program:featureCounts; Command:"featureCounts" "-T" "4"'], header, *rows])
    assert_holds(read(path), COUNTS / 2)
    assert_holds(read(path, samples=pd.Series(LABELS, header[6:])), COUNTS / 2, samples=header[6:])
    with pytest.raises(InputError, match="summary"):
        read(write("counts.txt.summary", "Status\ta.bam\nAssigned\t5\nUnassigned_Unmapped\t2\n"))


def test_two_id_columns(write):
    rows = [[row[0], 100 + at, *row[1:]] for at, row in enumerate(rows_of(COUNTS / 2))]
    rows[0][:2] = "gene_id", "gene_name"
    assert read(write("salmon.merged.gene_counts.tsv", rows)).scale == "counts"
    with pytest.raises(InputError, match="--scale"):
        read(write("salmon.merged.gene_tpm.tsv", rows))
    rows[0][:2], rows[1][0] = ("Hugo_Symbol", "Entrez_Gene_Id"), ""
    assert_holds(read(write("data_mrna.txt", rows), scale="linear"), COUNTS / 2, ["101", *GENES[1:]])


@pytest.mark.parametrize("n_samples", [1, 6])
def test_firehose(write, n_samples):
    counts, barcodes = COUNTS[:, :n_samples], BARCODES[:n_samples]
    rows = [
        ["Hybridization REF", *np.repeat(barcodes, 3)],
        ["exon", *["RPKM", "raw_counts", "cross"] * n_samples],
    ]
    rows += [
        [row[0], *(x for count in row[1:] for x in (count / 4, count, "N"))] for row in rows_of(counts)[1:]
    ]
    path = write("exons.txt", rows)
    assert_holds(read(path), counts, samples=barcodes)
    assert_holds(read(path, measure="rpkm"), counts / 4, samples=barcodes)


def test_gct_and_cls(write):
    rows = [[row[0], 7, *row[1:]] for row in rows_of()]
    rows[0][:2] = "NAME", "Description"
    path = write("old.gct", [["#1.2"], [12, 6], *rows])
    for labels in ("0 0 0 1 1 1", " ".join(LABELS), "N N N T T T"):
        cohort = read(path, samples=write("l.cls", f"6 2 1\n# normal tumor\n{labels}\n"))
        assert_holds(cohort)
        assert list(labels_of(cohort)) == LABELS
    with pytest.raises(InputError, match="go by position"):
        read(path, samples=write("l.cls", "2 2 1\n# normal tumor\n0 1\n"))
    with pytest.raises(InputError, match="declares 13 rows"):
        read(write("short.gct", [["#1.2"], [13, 6], *rows]))
    notes = [["dose", -666, *range(6)], ["class", -666, *LABELS[:5], -666]]
    cohort = read(write("new.gct", [["#1.3"], [12, 6, 1, 2], rows[0], *notes, *rows[1:]]))
    assert_holds(cohort)
    assert list(labels_of(cohort)) == [*LABELS[:5], ""]


def test_geo_series_matrix_as_data_and_as_sheet(write):
    accessions = [f"GSM100{at}" for at in range(6)]
    facts = [
        [f'"tissue: {label}"', f'"patient id: {at % 3}"'][:: 1 if at else -1]
        for at, label in enumerate(LABELS)
    ]
    above = [
        ["!Series_title", '"A, B"'],
        [],
        ["!Sample_title", *SAMPLES],
        ["!Sample_geo_accession", *accessions],
    ]
    above += [["!Sample_characteristics_ch1", *row] for row in turned(facts)] + [
        ["!series_matrix_table_begin"]
    ]
    rows = [*rows_of(samples=accessions, corner='"ID_REF"'), ["!series_matrix_table_end"]]
    cohort = read(write("GSE1_series_matrix.txt", above + rows))
    assert_holds(cohort, samples=accessions)
    assert list(labels_of(cohort)) == LABELS
    assert design_of(cohort).groups.tolist() == [0, 1, 2] * 2
    bare = write("GSE2_series_matrix.txt", [*above, rows[0], rows[-1]])
    assert list(labels_of(read(write("m.tsv", rows_of()), samples=bare))) == LABELS
    with pytest.raises(InputError, match="this file as --samples"):
        read(bare)


def put_matrix(file, name, values, encoding):
    if encoding == "dense":
        file[name] = values
        return
    packed, group = getattr(sparse, f"{encoding}_matrix")(values), file.create_group(name)
    group.attrs.update({"encoding-type": f"{encoding}_matrix", "shape": values.shape})
    group.update(data=packed.data, indices=packed.indices, indptr=packed.indptr)


@pytest.mark.parametrize("encoding", ["dense", "csr", "csc"])
def test_h5ad(tmp_path, encoding):
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        put_matrix(file, "X", np.log(COUNTS.T) / 3, encoding)
        put_matrix(file, "layers/counts", COUNTS.T.astype(np.float32), encoding)
        file.update({"obs/_index": SAMPLES, "var/_index": GENES, "obsm/pca": np.ones((6, 2))})
        file.update({"obs/label/categories": ["normal", "tumor"], "obs/label/codes": [0, 0, 0, 1, 1, -1]})
        file.update({"obs/batch/values": [1, 2] * 3, "obs/batch/mask": [True] + [False] * 5})
        file["obs"].attrs.update({"_index": "_index", "column-order": ["label", "batch"]})
        file["var"].attrs["_index"] = "_index"
    cohort = read(path, samples_in="rows")
    assert_holds(cohort)
    assert list(labels_of(cohort)) == [*LABELS[:5], ""]
    assert list(cohort.sheet["batch"]) == ["", "2", "1", "2", "1", "2"]
    assert_holds(read(path, scale="log"), np.log(COUNTS) / 3)
    assert_holds(read(path, samples=pd.Series("x", GENES)), COUNTS.T, SAMPLES, GENES)


def test_loom(tmp_path):
    with h5py.File(path := tmp_path / "a.loom", "w") as file:
        file.update(
            {
                "matrix": COUNTS,
                "row_attrs/Gene": GENES,
                "col_attrs/CellID": SAMPLES,
                "col_attrs/Class": LABELS,
            }
        )
    assert_holds(read(path))
    assert list(labels_of(read(path))) == LABELS


@pytest.mark.parametrize("values", [COUNTS, COUNTS.T])
def test_named_dataset(tmp_path, values):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update({"data/a": values, "data/b": 2 * values, "meta/genes": GENES, "meta/samples": SAMPLES})
    with pytest.raises(InputError, match="--dataset one of 'data/a', 'data/b'"):
        read(path)
    assert_holds(read(path, dataset="/data/b"), 2 * COUNTS)


def test_parquet(tmp_path):
    path = tmp_path / "m.parquet"
    for table in (frame().T, frame().T.reset_index(names="symbol"), frame().assign(label=LABELS)):
        table.to_parquet(path, row_group_size=4)
        assert_holds(read(path))


def test_data_frames():
    labels = pd.Series(LABELS, SAMPLES)
    for table in (frame(), frame().T, frame().reset_index(), frame().astype("Int64"), frame().astype(str)):
        assert_holds(read(table, samples=labels))
    assert_holds(read(frame()))
    assert_holds(read(frame().iloc[0]), COUNTS[:, :1], samples=["a1"])
    unnamed = read(pd.DataFrame(COUNTS.T), samples=pd.Series(LABELS), samples_in="rows")
    assert_holds(unnamed, genes=map(str, range(12)), samples="012345")
    dirty = frame().astype(object)
    dirty.loc["a2", "g3"] = "low"
    with pytest.raises(InputError, match="'low' for 'g3' in 'a2'"):
        read(dirty)
    with pytest.raises(InputError, match="not ndarray"):
        read(COUNTS)


@pytest.mark.parametrize(("column", "options"), [("label", {}), ("validation", {}), ("y", {"label": "y"})])
def test_numeric_labels_among_the_values_are_never_features(write, column, options):
    table = frame().assign(**{column: [0, 0, 0, 1, 1, 1]})
    for data in (table, write("m.csv", table.to_csv()), write("t.csv", table.T.to_csv())):
        cohort = read(data, samples=None, known_features=GENES, **options)
        assert_holds(cohort)
        assert list(labels_of(cohort)) == list("000111")


def test_anndata_by_its_attributes():
    obs, var = pd.DataFrame({"condition": pd.Categorical(LABELS)}, SAMPLES), pd.DataFrame(index=GENES)
    data = SimpleNamespace(
        X=sparse.csr_matrix(COUNTS.T), obs=obs, var=var, layers={"half": COUNTS.T / 2}, raw=None
    )
    cohort = read(data)
    assert_holds(cohort)
    assert list(labels_of(cohort)) == LABELS
    assert noticed(cohort, "--dataset")
    assert_holds(read(data, dataset="half", scale="linear"), COUNTS / 2)


def test_statistics_and_positions_are_no_samples(write):
    extra = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj", "FDR", "gene_chr", "gene_start"]
    header, *rows = rows_of()
    assert_holds(read(write("m.tsv", [header + extra, *(row + [1.5] * len(extra) for row in rows)])))


def test_measures_in_the_samples_names(write):
    names = [f"{sample}_{measure}" for measure in ("FPKM", "count") for sample in SAMPLES]
    path = write("m.tsv", rows_of(np.hstack([COUNTS / 4, COUNTS]), samples=names))
    assert_holds(read(path))
    assert_holds(read(path, measure="fpkm"), COUNTS / 4)
    assert_holds(read(write("one.tsv", rows_of(samples=names[6:]))), samples=names[6:])


def test_legacy_files_are_named_by_their_barcodes(write):
    paths = [
        write(
            f"f{at}.txt",
            [["barcode", "gene", "raw_counts", "RPKM"]]
            + [[barcode, row[0], row[1 + at], 0.5] for row in rows_of()[1:]],
        )
        for at, barcode in enumerate(BARCODES)
    ]
    by_barcode = read(paths)
    assert_holds(by_barcode, samples=BARCODES)
    by_file = read(paths, samples=pd.Series(LABELS, [path.name for path in paths]))
    assert list(by_file.sheet["patient"]) == [barcode[:12] for barcode in BARCODES]


def test_one_sample_with_no_name(write):
    vector = write("s7.csv", rows_of(COUNTS[:, :1], samples=['"x"'], corner='""'), ",")
    assert_holds(read(vector), COUNTS[:, :1], samples=["s7"])
    for size in (1, 6):
        path = write("row.tsv", [GENES, *COUNTS.T[:size].tolist()])
        assert_holds(read(path, known_features=GENES), COUNTS[:, :size], samples="123456"[:size])


def test_sheet_with_a_column_for_each_sample(write):
    sheet = write("s.csv", [["sample", *SAMPLES], ["condition", *LABELS]], ",")
    assert list(labels_of(read(write("m.tsv", rows_of()), samples=sheet))) == LABELS


def test_per_sample_files_are_predicted_as_the_matrix_is(write):
    values, sheet = cohorts.frames()
    values = np.rint(2 ** (values + 8)).astype(int)
    model = train(values, samples=sheet, method="svm")
    expected = model.predict(values[:2]).filter(like="p_")
    gdc, firehose = [], []
    for at, barcode in enumerate(BARCODES[:2]):
        rows = [[gene, count, 1] for gene, count in values.iloc[at].items()]
        gdc.append(write(f"gdc/{at}/u{at}.tsv", [["gene_id", "unstranded", "stranded_first"], *rows]))
        headers = [["Hybridization REF", barcode, barcode], ["gene", "raw_counts", "RPKM"]]
        firehose.append(write(f"firehose/{at}.txt", headers + rows))
    listed = pd.DataFrame({"File Name": [path.name for path in gdc], "Sample ID": BARCODES[:2]})
    for paths, options in ((gdc, {"samples": listed}), (firehose, {})):
        for size in (1, 2):
            table = model.predict(paths[:size], **options)
            assert list(table["sample"]) == list(BARCODES[:size])
            np.testing.assert_allclose(table.filter(like="p_"), expected[:size], rtol=1e-12)


@pytest.mark.parametrize("tool", ["HTSeq", "HTSeq with a header", "DEXSeq", "STAR", "GDC", "salmon", "RSEM"])
def test_files_like_the_first_are_read_the_quick_way(write, tool):
    paths = write_tool(write, tool)
    quick = alike.example_of(paths[0], {}).read(paths[3], {})
    careful = text.read_text(paths[3], {})
    np.testing.assert_array_equal(quick.values[:], careful.values[:])
    assert list(quick.columns.names) == list(careful.columns.names) == ["b1"]
    assert (quick.scale, quick.format, quick.notices) == (careful.scale, careful.format, careful.notices)


@pytest.mark.parametrize("cell", ["7.5", "5000000000", '"7"', " 7", "7e0", "-7"])
@pytest.mark.parametrize("odd", [0, 3])
def test_a_file_unlike_the_others_is_read_with_care(write, cell, odd):
    paths = write_tool(write, "HTSeq")
    paths[odd].write_text(paths[odd].read_text().replace(f"g11\t{COUNTS[11, odd]}", f"g11\t{cell}"))
    expected = COUNTS.astype(float)
    expected[11, odd] = float(cell.strip('"'))
    assert_holds(read(paths, scale="log"), expected)


@pytest.mark.parametrize("dtype", ["Int64", "UInt16", "Float32", "int64[pyarrow]", "double[pyarrow]"])
def test_nullable_numbers(tmp_path, dtype):
    table = frame().astype(dtype)
    table.iloc[2, 11] = pd.NA
    table.T.astype(dtype).to_parquet(tmp_path / "m.parquet")
    for data in (table, table.astype(object), table.astype({"g0": int}), tmp_path / "m.parquet"):
        cohort = read(data)
        assert_holds(cohort, COUNTS[:11], GENES[:11])
        assert cohort.scale == "counts"


@pytest.mark.parametrize("source", ["columns", "rows", "store"])
def test_a_pickled_cohort_carries_its_values(write, tmp_path, monkeypatch, source):
    monkeypatch.setattr(matrix, "_SPOOL_IN_MEMORY", 0)
    monkeypatch.setattr(turning, "_IN_MEMORY_BYTES", 0)
    path = write("m.tsv", turned(rows_of()) if source == "rows" else rows_of())
    if source == "store":
        convert(path, out=(path := tmp_path / "store.h5"))
    pickled = pickle.dumps(read(path, samples=pd.Series(LABELS, SAMPLES)))
    path.unlink()
    cohort = pickle.loads(pickled)
    assert_holds(cohort)
    assert list(labels_of(cohort)) == LABELS


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sets(st.integers(0, 299), max_size=9),
    st.sampled_from(["\n", "\n\n", ' "x",\ny ', " 1\n"]),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
)
def test_quoted_line_breaks_in_names(tmp_path_factory, broken, middle, separator, quoting):
    genes = [f"g{at}{middle}z" if at in broken else f"g{at}" for at in range(300)]
    samples = [f"s{at}{middle}z" if at in broken else f"s{at}" for at in range(6)]
    values = np.tile(COUNTS, (25, 1))
    rows = rows_of(values, genes, samples)
    path = tmp_path_factory.mktemp("breaks") / "m.csv"

    def save():
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator, quoting=quoting).writerows(rows)
        path.write_bytes(stream.getvalue().encode())
        return stream.getvalue()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "PIECE_CHARACTERS", 50)
        save()
        assert_holds(read(path), values, genes, samples)
        rows[-1][-1] = "oops"
        last_line = save().count("\n") - genes[-1].count("\n")
        with pytest.raises(InputError, match=rf"\(line {last_line}\)"):
            read(path)


def test_stray_quotes_swallow_no_rows(write):
    rows = [[row[0], "about", *row[1:]] for row in rows_of()]
    rows[0][1], rows[2][1], rows[5][1] = "description", '"5 prime', '3 inch"'
    with pytest.raises(InputError, match="line 3 has"):
        read(write("m.tsv", rows))


@pytest.mark.parametrize("line", ["\n", "\t" * 6 + "\n", "# a comment\n", " " * 100_000 + "\n"], ids=range(4))
def test_blank_lines_have_a_limit(write, tmp_path, monkeypatch, line):
    monkeypatch.setattr(text, "MAX_SKIPPED_LINES", 50_000)
    monkeypatch.setattr(text, "MAX_SKIPPED_CHARACTERS", 1 << 20)
    table = write("m.tsv", rows_of(np.tile(COUNTS, (25, 1)), [f"g{at}" for at in range(300)])).read_text()
    assert read(write("few.tsv", table + line * 5)).n_features == 300
    # The end is damaged, so that a reader that went on to it would give another message.
    filler = gzip.compress(line.encode() * ((1 << 20) // len(line))) * 50 + b"damage"
    for start in (gzip.compress(table.encode()), b"")[: 2 if line[0] != "\t" else 1]:
        (tmp_path / "m.tsv.gz").write_bytes(start + filler)
        with pytest.raises(InputError, match="limit"):
            read(tmp_path / "m.tsv.gz")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"<Header>\r\nFileVersion,1.7\r\n</Header>\r\n<Code_Summary>\r\nA,B,1\r\n", "NanoString RCC"),
        (b"@\0\0\0\x04\0\0\0\xff", "Affymetrix CEL"),
        (b"@read1\nACGTACGTACGTAC\n+\nIIIIIIIIIIIIII\n", "FASTQ"),
        (b'#!genome\nchr1\tHAVANA\tgene\t11\t99\t.\t+\t.\tgene_id "g";\n', "GTF"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (pickle.dumps([1]), "pickle"),
        (b"RDX3\nX\n", "R data"),
    ],
    ids=range(7),
)
def test_other_formats_are_named(tmp_path, content, name):
    for file, packed in (("data.txt", content), ("data.gz", gzip.compress(content))):
        (tmp_path / file).write_bytes(packed)
        with pytest.raises(InputError, match=name):
            read(tmp_path / file)


@pytest.mark.parametrize("measures", [["count"], ["NPX", "LOD"], ["tpm", "fpkm"], ["anything"]])
@pytest.mark.parametrize("n_genes", [12, 300])
@pytest.mark.parametrize("order", ["sample", "gene"])
def test_a_long_table_is_named(write, measures, n_genes, order):
    rows = [[sample, f"g{at}", *[at + 1] * len(measures)] for sample in SAMPLES for at in range(n_genes)]
    long = pd.DataFrame(rows, columns=["sample", "gene", *measures]).sort_values(order, ignore_index=True)
    for data in (long, write("a.csv", long.to_csv(index=False)), write("b.csv", long.to_csv())):
        with pytest.raises(InputError, match="is a long table"):
            read(data, scale="linear")


def test_one_feature_with_its_labels_is_no_long_table():
    table = pd.DataFrame(
        {"TP53": COUNTS[0], "label": LABELS, "batch": list("xyxyxy"), "patient": list("pqrpqr")}
    )
    assert_holds(read(table), COUNTS[:1], ["TP53"], "012345")


def test_a_header_that_names_the_sample_is_read_in_every_file(write):
    paths = [
        write(f"{sample if at == 0 else at}.tsv", rows_of(COUNTS[:, at : at + 1], samples=[sample]))
        for at, sample in enumerate(SAMPLES)
    ]
    assert_holds(read(paths))


def test_a_file_with_its_measures_in_another_order(write):
    paths = write_tool(write, "kallisto")
    table = pd.read_csv(paths[3], sep="\t").iloc[:, [0, 1, 3, 2, 4]]
    table.to_csv(paths[3], sep="\t", index=False)
    assert_holds(read(paths))
