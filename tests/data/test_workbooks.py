"""Workbooks, whose cells are read as they are."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pytest
import xlwt

from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, GENES, LABELS, SHEET, assert_holds, frame, noticed, rows_of


@pytest.fixture(params=["xlsx", "xls"])
def save(request, tmp_path):
    """Write worksheets, each given as its rows."""

    def save(**pages):
        path = tmp_path / f"book.{request.param}"
        book = openpyxl.Workbook(write_only=True) if request.param == "xlsx" else xlwt.Workbook()
        for title, rows in pages.items():
            page = book.create_sheet(title) if request.param == "xlsx" else book.add_sheet(title)
            for at, row in enumerate(rows):
                if request.param == "xlsx":
                    page.append(row)
                else:
                    for column, cell in enumerate(row):
                        page.write(at, column, cell)
        book.save(path)
        return path

    return save


def test_matrix_and_sheet(save):
    rows = [[], ["Table S1"], *rows_of(), [], ["Counts are raw"]]
    path = save(notes=[["Read me"]], table=[[None, *row] for row in rows], samples=[[], *SHEET])
    cohort = read(path, samples=path)
    assert_holds(cohort)
    assert list(labels_of(cohort)) == LABELS
    (packed := path.with_name(path.name + ".gz")).write_bytes(gzip.compress(path.read_bytes()))
    assert_holds(read(packed))


def test_numbers_and_separators_are_never_guessed(save):
    values = np.where(COUNTS % 2, COUNTS % 900 + 1, (2 * COUNTS + 1001) / 1000)
    genes = [f'{gene}; "a", b' for gene in GENES]
    assert_holds(read(save(m=rows_of(values, genes)), scale="linear"), values, genes)


def test_numbers_stored_as_text(save):
    rows = rows_of(COUNTS / 8)
    rows[2][1:] = [str(cell).replace(".", ",") for cell in rows[2][1:]]
    rows[12][3] = "NA"
    cohort = read(save(m=rows), scale="linear")
    assert_holds(cohort, COUNTS[:11] / 8, GENES[:11])
    assert noticed(cohort, "decimal")


@pytest.mark.parametrize(("cell", "shown"), [("low", "low"), (True, "True"), ("#DIV/0!", "#DIV/0!")])
def test_words_among_the_numbers_are_placed(save, cell, shown):
    rows = rows_of()
    rows[4][2] = cell
    with pytest.raises(InputError, match=rf"'{shown}' for 'g3' in 'a2' \(line 7\)"):
        read(save(m=[[], [], *rows]))


def test_points_in_text_may_set_thousands_apart(save):
    path = save(
        m=rows_of(
            np.array([[x if x < 1000 else f"{x / 1000:.3f}" for x in row] for row in COUNTS.tolist()], object)
        )
    )
    with pytest.raises(InputError, match="--decimal"):
        read(path, scale="counts")
    assert_holds(read(path, decimal="comma"))


def test_empty_worksheet(save, write):
    with pytest.raises(InputError, match="is empty"):
        read(save(m=[]))
    with pytest.raises(InputError, match="no samples"):
        read(write("m.tsv", rows_of()), samples=save(m=[]))


def test_text_that_is_called_xls(write):
    assert_holds(read(write("gene_count.xls", rows_of()), samples=write("samples.xls", SHEET)))


def test_damage_is_never_a_traceback(save):
    path = save(m=rows_of())
    whole = path.read_bytes()
    for cut in range(8, len(whole) // 2, 101):
        path.write_bytes(whole[:cut])
        with pytest.raises(InputError, match="damaged"):
            read(path)


def test_a_changed_digit_fails_the_checksum(tmp_path):
    frame().T.to_excel(packed := tmp_path / "packed.xlsx")
    with zipfile.ZipFile(packed) as parts, zipfile.ZipFile(path := tmp_path / "m.xlsx", "w") as stored:
        for name in parts.namelist():
            stored.writestr(name, parts.read(name))
    assert_holds(read(path))
    path.write_bytes(path.read_bytes().replace(b">%d<" % COUNTS[0, 0], b">%d<" % (COUNTS[0, 0] ^ 1)))
    with pytest.raises(InputError, match="checksum"):
        read(path)


def test_a_list_of_features(save, write):
    cohort = read(write("m.tsv", rows_of()), features=save(genes=[["gene"], ["g4"], [], ["g2"]]))
    assert_holds(cohort, COUNTS[[2, 4]], ["g2", "g4"])
