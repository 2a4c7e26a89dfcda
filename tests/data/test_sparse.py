"""Matrix Market files and SciPy's sparse matrices."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, GENES, LABELS, SAMPLES, SHEET, assert_holds, lines_of, noticed

THINNED = COUNTS * (np.add.outer(range(12), range(6)) % 3 > 0)


def market(values):
    entries = [[row + 1, column + 1, values[row, column]] for row, column in np.argwhere(values)]
    head = "%%MatrixMarket matrix coordinate integer general\n%\n"
    return head + lines_of([[*values.shape, len(entries)], *entries], " ")


def one_to_a_line(names):
    return "\n".join(names) + "\n"


@pytest.mark.parametrize(
    ("matrix", "features", "samples"),
    [
        ("matrix.mtx", "genes.tsv", "barcodes.tsv"),
        ("GSE1_matrix.mtx", "GSE1_features.tsv", "GSE1_barcodes.tsv"),
        ("E-MTAB-1.counts.mtx", "E-MTAB-1.counts.mtx_rows", "E-MTAB-1.counts.mtx_cols"),
        ("counts.mtx", "rownames.txt", "colnames.txt"),
        ("counts.mtx", "genes.txt", "samples.txt"),
    ],
)
def test_names_beside_the_matrix(write, tmp_path, matrix, features, samples):
    path = write(matrix, market(THINNED))
    write(features, one_to_a_line(GENES))
    write(samples, one_to_a_line(SAMPLES))
    write("GSE2_barcodes.tsv", one_to_a_line(SAMPLES[::-1]))
    for data in (path, tmp_path):
        assert_holds(read(data), THINNED)


def test_cell_ranger_folder(tmp_path):
    features = lines_of([gene, gene.upper(), "Gene Expression"] for gene in GENES)
    files = {"matrix.mtx": market(THINNED), "features.tsv": features, "barcodes.tsv": one_to_a_line(SAMPLES)}
    for name, text in files.items():
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    assert_holds(read(tmp_path), THINNED)


def test_samples_in_rows_and_names_with_headers(write):
    path = write("m.mtx", market(THINNED.T))
    write("genes.csv", pd.Series(GENES, name="x").to_csv())
    write("barcodes.tsv", one_to_a_line(["barcode", *SAMPLES, "  "]))
    assert_holds(read(path), THINNED)


@pytest.mark.parametrize("end", ["\n", "", " ", "\r\n\r\n"])
def test_numbers_are_read_whole_whatever_the_heading_says(write, end):
    text = "%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 1e5\n2 2 2.5" + end
    assert read(write("m.mtx", text), scale="counts").values[:].tolist() == [[100_000, 0], [0, 2.5]]


def test_a_sheet_never_names_columns_by_position(write):
    write("samples.tsv", SHEET)
    cohort = read(write("matrix.mtx", market(THINNED)))
    assert_holds(cohort, THINNED, map(str, range(1, 13)), "123456")
    assert noticed(cohort, "barcodes.tsv")


def test_names_that_do_not_fit(write):
    write("features.tsv", one_to_a_line(GENES[:-1]))
    with pytest.raises(InputError, match=r"12 rows, but features\.tsv has 11 names"):
        read(write("matrix.mtx", market(THINNED)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "damaged"),
        (market(THINNED)[:-40], "damaged"),
        (market(THINNED).replace("12 6 ", "11 6 ", 1), "damaged"),
        (market(THINNED).replace("12 6 ", "900000 900000 ", 1), "limits are"),
        ("%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 2 3\n", "complex numbers"),
        (market(THINNED)[:-1] + ",5\n", "hold ','"),
    ],
    ids=range(6),
)
def test_bad_files(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write("matrix.mtx", text))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_scipy_matrices(kind):
    cohort = read(kind(THINNED.T), samples=pd.Series(LABELS))
    assert_holds(cohort, THINNED, map(str, range(12)), "012345")
    assert list(labels_of(cohort)) == LABELS
    assert_holds(read(kind(THINNED), samples_in="columns"), THINNED, map(str, range(12)), "012345")


def test_a_sparse_matrix_is_never_dense_as_a_whole():
    n_samples, n_features = 1000, 40_000
    places = np.arange(n_features)
    matrix = sparse.csr_array((np.full(n_features, 70_000), (places % n_samples, places)))
    tracemalloc.start()
    try:
        cohort = read(matrix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.75 * n_samples * n_features * cohort.values.dtype.itemsize
    assert set(cohort.library_size) == {40 * 70_000}
