"""Which rows are features, what names them, and which columns hold their values."""

import numpy as np
import pandas as pd
import pytest

from omicsgpu.data.alignment import locate
from omicsgpu.io.read import read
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


def table_of(columns):
    """Rows of cells, from pairs of a heading and its column."""
    return turned([[heading, *np.broadcast_to(cells, 12).tolist()] for heading, cells in columns])


@pytest.mark.parametrize(
    "name",
    [
        *(
            "ERCC-00002",
            "ERCC.00130",
            "gSpikein_ERCC-00003",
            "SIRV101",
            "<class 'str'>",
            "REV__Q1",
            "CON__P02769",
        ),
        *("NEG_A", "POS_B(32)", "QC Deviation from median", "Inc Ctrl 1"),
    ],
)
def test_controls_enter_no_library(write, name):
    rows = [*rows_of(), [name, *[9000] * 6]]
    for layout in (rows, turned(rows)):
        cohort = read(write("m.tsv", layout), samples=write("s.tsv", SHEET))
        assert_holds(cohort)
        assert noticed(cohort, f"1 control or decoy row: {name!r}")
    assert read(write("m.tsv", rows), known_features=[*GENES, name]).feature_ids[-1] == name


def test_genes_named_like_controls_and_outcomes_are_kept():
    genes = [
        "ERCC1",
        "ERCC6L2",
        "REV1",
        "NEGR1",
        "POSTN",
        "OS9",
        "EFS",
        "BCR",
        "BMI1",
        "AGER",
        "TIMELESS",
        "SPIC",
    ]
    assert_holds(read(frame().set_axis(genes, axis=1)), genes=genes)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "OS",
            "os",
            "OS.time",
            "PFS_MONTHS",
            "days_to_death",
            "vital_status",
            "Tumor stage",
            "OS_yrs",
            "PFI.1",
        ),
        *(
            "PFI.time.1",
            "RFS_EVENT_IND",
            "survival_5yr",
            "time_to_event_yrs",
            "5yr_survival",
            "t.dmfs",
            "OS5yr",
        ),
    ],
)
def test_outcomes_among_the_features_become_the_sheet(name):
    cohort = read(frame().assign(label=LABELS, **{name: [1, 2, 3, 4, 5, 6]}))
    assert_holds(cohort)
    assert list(cohort.sheet[name]) == list("123456")


def test_genes_spelled_like_traits_are_kept_in_a_table_of_genes(write):
    genes = [
        "os",
        "QC",
        "Race",
        "pfs",
        "Dfs",
        "Plate",
        "Os01g0100100",
        "OS-9",
        "DSS1",
        "TTR",
        "DEAD_at",
        "Met1",
    ]
    sheet = write("s.tsv", SHEET)
    cohort = read(write("m.tsv", rows_of(genes=genes)), samples=sheet)
    assert_holds(cohort, genes=genes)
    assert_holds(read(cohort, where="label=normal,tumor"), genes=genes)


@pytest.mark.parametrize(
    "rows",
    [[["os", 0, 1, 0, 1, 1, 0]], [["OS", *range(6)]], [["os", *range(6)], ["os_status", *range(6)]]],
)
def test_outcomes_in_a_table_of_genes_are_no_features(write, rows):
    assert_holds(read(write("m.tsv", [*rows_of(), *rows]), samples=write("s.tsv", SHEET)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_copy_of_the_classes_is_never_used_in_silence(n_classes):
    values, sheet = cohorts.frames(24, 30, n_classes=n_classes)
    labels = sheet["label"].to_numpy()
    coded = values.assign(y5=pd.factorize(labels)[0], constant=1)
    merged = read(coded.assign(label=labels), scale="log")
    assert list(merged.feature_ids) == [*values, "constant"]
    assert noticed(merged, "copies of the outcome, 1 feature with one value in each class: 'y5'")
    assert noticed(
        read(coded, samples=sheet, scale="log"), "Kept 1 feature with one value in each class: 'y5'"
    )


def test_the_unique_column_names_the_features(write):
    about = [f"kinase {min(at, 9)}" for at in range(12)]
    columns = [
        ("Description", about),
        ("Length", range(12)),
        ("Accession", GENES),
        *zip(SAMPLES, COUNTS.T, strict=True),
    ]
    path = write("m.tsv", table_of(columns))
    for data in (path, pd.read_csv(path, sep="\t")):
        assert_holds(read(data, samples_in="columns"))
        for options in ({"feature_column": "description"}, {"known_features": about}):
            assert_holds(
                read(data, samples_in="columns", **options), genes=[*about[:10], "kinase 9#2", "kinase 9#3"]
            )
    with pytest.raises(InputError, match="--feature-column 'symbol' is no column"):
        read(path, feature_column="symbol")
    with pytest.raises(InputError, match="original files"):
        read(read(path), feature_column="Accession")


def test_feature_column_of_per_sample_files(write):
    header = ["gene_id", "gene_name", "unstranded", "stranded_first"]
    paths = [
        write(
            f"{sample}.tsv",
            [
                header,
                ["N_unmapped", "", 9, 9],
                *([f"E{gene}", gene, n, 1] for gene, n in zip(GENES, counts, strict=True)),
            ],
        )
        for sample, counts in zip(SAMPLES, COUNTS.T, strict=True)
    ]
    assert_holds(read(paths, feature_column="gene_name"))


@pytest.mark.parametrize(
    ("wanted", "others", "measure"),
    [
        ("{}", ["Detection Pval"], "detection"),
        ("{}", ["{}.Detection Pval"], "detection"),
        ("{}.AVG_Signal", ["{}.Detection Pval", "{}.Avg_NBEADS"], "avg_nbeads"),
        ("{}_FPKM", ["{}_conf_lo", "{}_conf_hi"], "conf_lo"),
        (
            "LFQ intensity {}",
            ["Intensity {}", "Razor + unique peptides {}", "Sequence coverage {} [%]"],
            "intensity",
        ),
        ("{} MaxLFQ Intensity", ["{} Spectral Count"], "spectral"),
    ],
)
def test_one_measure_is_read_for_each_sample(write, wanted, others, measure):
    columns = [("ID", GENES)] + ([] if wanted == "{}" else [("Mol. weight", 40)])
    for sample, values in zip(SAMPLES, COUNTS.T, strict=True):
        columns += [
            (wanted.format(sample), values),
            *((other.format(sample), values + 7) for other in others),
        ]
    path = write("m.txt", table_of(columns))
    assert_holds(read(path))
    assert read(path).scale == ("counts" if wanted == "{}" else "linear")
    assert_holds(read(path, measure=measure), COUNTS + 7)
    assert_holds(read(write("cut.txt", table_of(columns[:-1]))))


def test_cufflinks_bounds_are_no_samples(write, tmp_path):
    for sample, values in zip(SAMPLES, COUNTS.T / 8, strict=True):
        columns = [
            ("tracking_id", GENES),
            ("FPKM", values),
            ("FPKM_conf_lo", 0),
            ("FPKM_conf_hi", 999),
            ("FPKM_status", "OK"),
        ]
        write(f"{sample}/genes.fpkm_tracking", table_of(columns))
    assert_holds(read(tmp_path), COUNTS / 8)


def test_maxquant_s_flags_and_whole_headings(write):
    headings = [f"LFQ intensity {sample}" for sample in SAMPLES]
    columns = [
        ("Protein IDs", GENES),
        ("Score", 3),
        *zip(headings, COUNTS.T, strict=True),
        ("Reverse", ""),
        ("Only identified by site", [""] * 11 + ["+"]),
    ]
    path = write("proteinGroups.txt", table_of(columns))
    for ids in (SAMPLES, headings):
        assert_holds(read(path, samples=pd.Series(LABELS, ids)), COUNTS[:11], GENES[:11], ids)


def test_samples_named_like_measures_are_kept(write):
    samples = ["signal_1", "signal_2", "call_3", "a_count", "b", "c"]
    assert_holds(read(write("m.tsv", rows_of(samples=samples))), samples=samples)


@pytest.mark.parametrize(
    "spelling", ["{}.15_6", "{}.2|ENSG00000009999.5|GN|", "{}|GN", "GN|{}.1", "GN ({})", "{}.3_GN", "gene:{}"]
)
def test_ensembl_spellings_match_plain_ids(spelling):
    plain = np.array([f"ENST{at:011}" for at in range(12)], object)
    spelled = np.array([spelling.format(name) for name in plain], object)
    for ours, theirs in ((plain, spelled), (spelled, plain)):
        assert locate(ours[::-1], read(frame().set_axis(theirs, axis=1))).tolist() == list(range(12))[::-1]


@pytest.mark.parametrize("spelling", ["{}.1_PAR_Y", "{}.1:002", "{}_E2", "ENST00000000001|{}"])
def test_parts_and_copies_of_a_gene_are_not_the_gene(spelling):
    cohort = read(frame().rename(columns={"g0": spelling.format("ENSG00000000001")}))
    assert locate(np.array(["ENSG00000000001"], object), cohort).tolist() == [-1]
