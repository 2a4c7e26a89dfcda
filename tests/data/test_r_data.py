"""R's objects, as tests/r/objects/make.R saved them."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import GENES, LABELS, SAMPLES, assert_holds, noticed, rows_of

OBJECTS = Path(__file__).parents[1] / "r" / "objects"
ROW, COLUMN = np.ogrid[1:13, 1:7]
COUNTS = (ROW * ROW * 37 + COLUMN * COLUMN * 101 + ROW * COLUMN * 53) % 500
COUNTS[1, 2] = 0
ABOUT = {
    "condition": LABELS,
    "age": ["31", "", "45", "52", "60", "28"],
    "city": ["Zürich", "Besançon", "", "Oslo", "Oslo", "Oslo"],
    "smoker": ["TRUE", "FALSE", "", "TRUE", "TRUE", "FALSE"],
    "seen": ["2020-01-30", "2020-01-31", "2020-02-01", "2020-02-02", "2020-02-03", "2020-02-04"],
}


def sheet_of(cohort):
    return {name: list(column) for name, column in cohort.sheet.items() if name != "sample"}


@pytest.mark.parametrize(
    "name",
    [
        "matrix",
        "matrix-turned",
        "frame",
        "tibble",
        "data-table",
        "frame-filtered",
        "sparse",
        "sparse-triplets",
    ],
)
def test_matrices_and_frames(name):
    assert_holds(read(OBJECTS / f"{name}.rds", samples=pd.Series(LABELS, SAMPLES)), COUNTS)


@pytest.mark.parametrize(
    "name",
    [
        *("dgelist.rds", "experiment.rds", "ranged.rds", "deseq.rds"),
        *("expression-set.rds", "workspace.RData"),
    ],
)
def test_the_sample_table_comes_with_the_counts(name):
    cohort = read(OBJECTS / name)
    assert_holds(cohort, COUNTS)
    assert cohort.scale == "counts"
    assert sheet_of(cohort) == ABOUT


@pytest.mark.parametrize("name", ["samples.rds", "experiment.rds", "workspace.RData"])
def test_as_the_sheet(write, name):
    matrix = write("m.tsv", rows_of(COUNTS[:, ::-1], samples=SAMPLES[::-1]))
    cohort = read(matrix, samples=OBJECTS / name)
    assert sheet_of(cohort) == {heading: column[::-1] for heading, column in ABOUT.items()}


def test_frame_with_samples_in_rows():
    cohort = read(OBJECTS / "frame-labelled.rds")
    assert_holds(cohort, COUNTS)
    assert list(labels_of(cohort)) == LABELS


def test_an_experiment_has_the_last_word_on_names():
    cohort = read(OBJECTS / "renamed.rds")
    assert_holds(cohort, COUNTS, map(str.upper, GENES), map(str.upper, SAMPLES))


def test_assays_and_their_scales():
    path = OBJECTS / "experiment.rds"
    assert noticed(read(path), "--dataset picks from 'logcounts', 'counts', 'tpm'")
    for options in ({"dataset": "tpm"}, {"measure": "TPM"}, {"scale": "linear"}):
        cohort = read(path, **options)
        assert_holds(cohort, COUNTS / 8)
        assert cohort.scale == "linear"
    np.testing.assert_allclose(read(path, scale="log").values[:], np.log2(COUNTS + 1), rtol=1e-14)
    assert read(OBJECTS / "elist.rds").scale == "log"
    estimated = read(OBJECTS / "tximport.rds")
    assert_holds(estimated, COUNTS + 0.5)
    assert estimated.scale == "counts"


def test_several_objects_need_a_choice():
    path = OBJECTS / "several.rda"
    with pytest.raises(InputError, match="--dataset one of 'doubled', 'dge/counts'"):
        read(path)
    assert_holds(read(path, dataset="doubled"), 2 * COUNTS)
    assert sheet_of(read(path, dataset="dge")) == ABOUT


def test_missing_values_and_names():
    assert_holds(read(OBJECTS / "matrix-missing.rds"), np.delete(COUNTS, 3, 0), np.delete(GENES, 3))
    nameless = read(OBJECTS / "matrix-nameless.rds")
    assert_holds(nameless, COUNTS, map(str, range(1, 13)), "123456")
    assert noticed(nameless, "numbered")


def test_gzipped_again_as_geo_does(tmp_path):
    (path := tmp_path / "GSE1_dge.RDS.gz").write_bytes(gzip.compress((OBJECTS / "dgelist.rds").read_bytes()))
    assert_holds(read(path), COUNTS)


def test_no_matrix():
    with pytest.raises(InputError, match="R data with no matrix in it, only 'vector'"):
        read(OBJECTS / "vector.rds")


@pytest.mark.parametrize("name", ["ranged", "dgelist", "tibble"])
def test_damage_is_never_a_traceback(tmp_path, name):
    content = gzip.decompress((OBJECTS / f"{name}.rds").read_bytes())
    path = tmp_path / "damaged.rds"
    random = np.random.default_rng(0)
    n_refused = 0
    for place in random.integers(len(content), size=60):
        damaged = bytearray(content)
        damaged[place] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            read(path)
        except InputError as error:
            n_refused += "damaged.rds" in str(error)
    assert n_refused > 10
    path.write_bytes(content[:-200])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize("name", ["dgelist", "experiment", "ranged"])
def test_the_feature_table_can_name_the_features(name):
    assert read(OBJECTS / f"{name}.rds").symbols.tolist() == [f"SYM{at}" for at in range(12)]
    cohort = read(OBJECTS / f"{name}.rds", feature_column="symbol")
    assert_holds(cohort, COUNTS, [f"SYM{at}" for at in range(12)])
