"""Files as the tools wrote them, against pandas with each file's layout spelled out."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from omicsgpu.data.design import design_of
from omicsgpu.io.read import read
from omicsgpu.workflows.check import check

NO_HEADER = {"header": None}
ALL = slice(None)
# A file: the scale to declare, pandas' options, and the rows and the columns (after the first) of values.
FILES = {
    "cbioportal/chol-rsem-count-tcga.txt.gz": ("counts", {}, ALL, slice(1, None)),
    "dexseq/treated1fb.txt": (None, NO_HEADER, slice(-4), ALL),
    "dexseq/untreated1fb.txt": (None, NO_HEADER, slice(-4), ALL),
    "featurecounts/gene_counts.txt": (None, {"skiprows": 1}, ALL, slice(5, None)),
    "firehose/KIRC-FFPE.mirnaseq.data.txt": (None, {"skiprows": 1}, ALL, slice(0, None, 3)),
    "firehose/bt.exon_quantification.txt": (None, {}, ALL, [0]),
    "gct/mini_gctoo_for_testing.gct": ("log", {"skiprows": 8, **NO_HEADER}, ALL, slice(5, None)),
    "gct/older_version_v1_2.gct": ("linear", {"skiprows": 2}, ALL, slice(1, None)),
    "gdc/test_set_1.final.tsv.gz": (None, {"skiprows": 1}, slice(4, None), [2]),
    "geo/GSE51280_series_matrix.txt.gz": ("log", {"comment": "!"}, ALL, ALL),
    "geo/GSM1228184_AMC_2.1_FPKM.txt": ("linear", {}, ALL, ALL),
    "htseq/01521666-f595-4074-aea1-f7ab78db062b.htseq.counts.gz": (None, NO_HEADER, slice(-5), ALL),
    "htseq/020fcc42-97ff-4959-b52f-f7f119c3f643.htseq.counts.gz": (None, NO_HEADER, slice(-5), ALL),
    "kallisto/ERR188021/abundance.tsv": (None, {}, ALL, [2]),
    "nfcore/salmon.merged.gene_counts.tsv": (None, {}, ALL, slice(1, None)),
    "r_write_csv/GSE183947_fpkm.csv.gz": ("linear", {"sep": ","}, ALL, ALL),
    "r_write_table/cervical.txt": (None, {}, ALL, ALL),
    "rsem/ERR188021.genes.results": (None, {}, ALL, [3]),
    "salmon/ERR188021/quant.sf": (None, {}, ALL, [3]),
    "star/SRR1039508.ReadsPerGene.out.tab.gz": (None, NO_HEADER, slice(4, None), [0]),
    "star/SRR1039509.ReadsPerGene.out.tab.gz": (None, NO_HEADER, slice(4, None), [0]),
    "xena/miRNA_HiSeq_gene.gz": ("log", {}, ALL, ALL),
}
COHORTS = {
    None: "cervical montpick tcga_kirc_mirna tcga_coad_exon_chr11 tcga_luad_vs_lusc",
    "counts": "tcga_kich_counts",
    "linear": "gse50760_colorectal gse183947_breast alon_colon",
    "log": "tcga_brca_paired tcga_kirc_paired tcga_prad_paired tcga_coad_paired stemcells_4studies",
}


def by_pandas(path, options=(), rows=ALL, columns=ALL):
    options = {"sep": "\t", "index_col": 0, **dict(options)}
    return pd.read_csv(path, **options).iloc[rows, columns].dropna().to_numpy(float)


def assert_values(cohort, expected):
    assert cohort.n_features + len(cohort.zero_features) == len(expected)
    # Before version 3, pandas parses floats a little less than exactly.
    np.testing.assert_allclose(cohort.values[:], expected[expected.any(axis=1)], rtol=1e-11)
    np.testing.assert_allclose(cohort.library_size, expected.sum(axis=0), rtol=1e-11)


@pytest.mark.parametrize("name", FILES)
def test_format(shared, name):
    scale, *layout = FILES[name]
    cohort = read(shared / "formats" / name, scale=scale)
    assert_values(cohort, by_pandas(shared / "formats" / name, *layout))
    assert cohort.scale == (scale or "counts")


@pytest.mark.parametrize("folder", ["dexseq", "htseq", "star", "salmon", "kallisto", "rsem", "featurecounts"])
def test_folder(shared, folder):
    parts = [
        by_pandas(shared / "formats" / name, *FILES[name][1:]) for name in FILES if name.startswith(folder)
    ]
    assert_values(read(shared / "formats" / folder), np.hstack(parts))


@pytest.mark.parametrize(
    ("name", "scale"), [(x, scale) for scale, names in COHORTS.items() for x in names.split()]
)
def test_cohort(shared, name, scale):
    folder = shared / "cohorts" / name
    cohort = read(folder / "matrix.tsv.gz", samples=folder / "samples.tsv", scale=scale)
    assert_values(cohort, by_pandas(folder / "matrix.tsv.gz"))
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t", dtype=str, index_col=0).sort_index()
    design = design_of(cohort)
    assert [design.classes[at] for at in design.labels] == list(sheet["label"])
    assert design.confounded == (name == "montpick")
    if "patient" in sheet:
        assert design.groups.tolist() == pd.factorize(sheet["patient"])[0].tolist()


def test_h5ad_and_loom(shared):
    path = shared / "formats/h5ad/v0.7.8.h5ad"
    with h5py.File(path) as file:
        expected = sparse.csr_matrix(
            tuple(file["X"][part][:] for part in ("data", "indices", "indptr")), (30, 20)
        )
    assert_values(read(path), expected.toarray().T)
    # The loom fixture holds only zeros, which no command can use.
    result = check(shared / "formats/loom/test.loom")
    assert result.facts["read"] == "200 samples × 20 rows"
    assert "200 samples with nothing but zeros" in result.problems[0]


def test_real_sheets(shared, write):
    formats = shared / "formats"
    xena = read(
        formats / "xena/miRNA_HiSeq_gene.gz", samples=formats / "xena/KIRC_clinicalMatrix.gz", scale="log"
    )
    assert design_of(xena).columns == {"label": "sample_type", "group": "_PATIENT", "batch": None}
    sheet = formats / "r_write_table/montpick_phenodata.txt"
    montpick = read(shared / "cohorts/montpick/matrix.tsv.gz", samples=sheet, label="population")
    assert np.bincount(design_of(montpick).labels).tolist() == [60, 69]
    sheet = formats / "gdc/gdc_sample_sheet.2020-02-13.tsv"
    rows = pd.read_csv(sheet, sep="\t").drop_duplicates("Sample ID")
    paths = [write(name.removesuffix(".gz"), f"g1\t{at + 1}\n") for at, name in enumerate(rows["File Name"])]
    cohort = read(paths, samples=sheet)
    assert list(cohort.sample_ids) == list(rows["Sample ID"])
    assert list(cohort.sheet["Sample Type"]) == list(rows["Sample Type"])
