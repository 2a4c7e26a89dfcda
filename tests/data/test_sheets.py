"""Reading sample sheets, and joining them by ID."""

import pandas as pd
import pytest

from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, LABELS, SAMPLES, SHEET, assert_holds, frame, lines_of, noticed

BODY = SHEET[:0:-1]
SHEETS = {
    "reversed": lines_of([SHEET[0], *BODY]),
    "Excel": "\ufeff"
    + lines_of([[" Sample ID ", "CLASS", ""], *([*row, ""] for row in BODY), [""] * 3], ";"),
    "spaces": lines_of(SHEET, "   "),
    "R's short header": lines_of([['"label"'], *BODY], " "),
    "R's empty corner": lines_of([['""', '"x"'], *BODY], ","),
    "R's row numbers": lines_of([[at or "", *row] for at, row in enumerate(SHEET)], ","),
    "IDs last, under any heading": lines_of([["arm", "library"], *(row[::-1] for row in BODY)]),
    "title": "Our samples\nExported,today\n\n" + lines_of(SHEET, ","),
    "comments": "#Sample Identifier\tKind\n#STRING\tSTRING\n" + lines_of([["SAMPLE_ID", "KIND"], *BODY]),
    "commented header": "#" + lines_of(SHEET),
    "no header": lines_of(BODY),
    "notes": lines_of([[*SHEET[0], "notes"], [*BODY[0], '"two\nlines, here"'], *BODY[1:]], ","),
}


@pytest.mark.parametrize("layout", SHEETS)
def test_layout_gives_the_same_labels(write, layout):
    cohort = read(frame(), samples=write("sheet.txt", SHEETS[layout]))
    assert_holds(cohort)
    assert list(labels_of(cohort)) == LABELS


def test_pandas_sheets_and_workbooks(tmp_path):
    table = pd.DataFrame(BODY, columns=SHEET[0])
    table.to_excel(tmp_path / "s.xlsx", index=False)
    indexed = table.set_index("sample")
    for sheet in (table, indexed, indexed["label"], indexed["label"].rename(None), tmp_path / "s.xlsx"):
        assert list(labels_of(read(frame(), samples=sheet))) == LABELS


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("X{}A", "{}A"),
        ("P.0{}", "P-0{}"),
        ("s{}", "S{}"),
        ("lib{}", "lib{}.bam"),
        ("TCGA.AB.000{}.01A.11R.A00Z.07", "TCGA-AB-000{}-01"),
        ("GSM12{}_liver", "GSM12{}"),
    ],
)
def test_other_spellings_match_and_the_sheet_s_is_kept(ours, theirs):
    ours, theirs = ([pattern.format(at) for at in range(6)] for pattern in (ours, theirs))
    cohort = read(frame().set_axis(ours), samples=pd.Series(LABELS, theirs)[::-1])
    assert_holds(cohort, samples=theirs)
    assert list(labels_of(cohort)) == LABELS
    assert noticed(cohort, "Matched 6 samples")


def test_exact_matches_come_first_and_loose_ones_must_be_one_to_one():
    table = frame().set_axis(["s1", "S1", "P.1", "001", "1", "Q.1"])
    cohort = read(table, samples=pd.Series(list("abcdefg"), ["S1", "s1", "P-1", "P 1", "1", "001", "q-1"]))
    assert dict(zip(cohort.sample_ids, cohort.sheet["label"], strict=True)) == {
        "s1": "b", "S1": "a", "001": "f", "1": "e", "q-1": "g",
    }  # fmt: skip


def test_text_stays_text(write):
    ids, labels = ["001", "1E3", "1", "NA", "1.0", "TRUE"], ["None", "01", "NA", "", "1", "None"]
    cohort = read(
        frame().set_axis(ids), samples=write("s.csv", [SHEET[0], *zip(ids, labels, strict=True)], ",")
    )
    assert list(cohort.sample_ids) == ids
    assert list(labels_of(cohort)) == ["None", "01", "", "", "1", "None"]


def test_row_numbers_are_not_taken_for_numeric_ids(write):
    table, animals = frame().set_axis(list("123456")), [6, 5, 4, 3, 2, 1]
    sheet = pd.DataFrame({"animal": animals, "label": LABELS[::-1]})
    assert list(labels_of(read(table, samples=sheet))) == LABELS
    path = write("s.csv", sheet.set_axis(range(1, 7)).to_csv())
    with pytest.raises(InputError, match="--id-column"):
        read(table, samples=path)
    assert list(labels_of(read(table, samples=path, id_column="animal"))) == LABELS


def test_samples_on_one_side_only(write):
    cohort = read(frame(), samples=write("s.tsv", [*SHEET[:-1], ["c9", "tumor"]]))
    assert_holds(cohort, COUNTS[:, :5], samples=SAMPLES[:5])
    assert noticed(cohort, "not in the sheet: 'b3'")
    assert noticed(cohort, "matrix lacks: 'c9'")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("sample,label\n", "no samples"),
        ("sample,label\nx,normal\ny,tumor\n", "No sample IDs match.*'a1'.*'x'"),
        (lines_of([*SHEET, ["a2", "tumor"]], ","), "repeats 1 sample ID in 'sample': 'a2'"),
        (lines_of(SHEET, ",").replace("b1,tumor", "b1,tumor, late"), "line 5 has 3"),
        (lines_of(SHEET, ",").replace("a2,", 'a2,"'), "never closed"),
    ],
    ids=range(6),
)
def test_bad_sheet_is_named_with_its_cause(write, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(frame(), samples=write("s.csv", content))
    assert "s.csv" in str(caught.value)
