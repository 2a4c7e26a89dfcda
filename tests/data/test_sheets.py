"""Reading sample sheets, and joining them by ID."""

import pandas as pd
import pytest

from omicsgpu.data.design import design_of
from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, GENES, LABELS, SAMPLES, SHEET, assert_holds, frame, lines_of, noticed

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


def test_rows_that_agree_are_one(write):
    rows = [["project", "cases.submitter_id", "label", "therapy"]]
    for sample, label in BODY:
        rows += [
            ["x", sample, entry, therapy] for entry, therapy in (("'--", "a"), (label, "b"), (label, "c"))
        ]
    cohort = read(frame(), samples=write("s.tsv", rows))
    assert_holds(cohort)
    assert {name: list(column) for name, column in cohort.sheet.items()} == {
        "project": ["x"] * 6,
        "label": LABELS,
    }
    with pytest.raises(InputError, match=r"'therapy' \(line 17 has 'a'; line 18 has 'b'"):
        read(frame(), samples=write("s.tsv", rows), label="therapy")
    assert list(read(frame(), samples=write("s.tsv", rows), where="therapy=b").sheet["therapy"]) == ["b"] * 6


@pytest.mark.parametrize("heading", ["label", "arm", "patient", "batch"])
def test_rows_that_disagree_in_a_column_in_use_are_named(write, heading):
    rows = [["sample", heading, "sex"], *([*row, sex] for row, sex in zip(BODY, "FMFMFM", strict=True))]
    with pytest.raises(InputError, match="line 2 has 'tumor'; line 8 has 'normal'"):
        read(frame(), samples=write("s.tsv", [*rows, ["b3", "normal", "F"]]))


@pytest.mark.parametrize(
    ("patient", "heading", "endings"),
    [
        ("TCGA-AB-000{}", "sample", ("-01A-11R", "-06", "-11A")),
        ("P{}", "Patient ID", ("-T", "_met", "-N")),
        ("P{}", "donor", ("T1", "T2", "_normal")),
        *(("P{}", "patient", ("_T", "_met", end)) for end in ("_NORM", "_Benign", "-adj_norm", "_blood")),
    ],
)
def test_a_sheet_of_patients_labels_all_but_their_normal_tissue(patient, heading, endings):
    patients = [patient.format(at) for at in (1, 2)]
    names = [name + ending for name in patients for ending in endings]
    cohort = read(frame().set_axis(names), samples=pd.DataFrame({heading: patients, "subtype": ["A", "B"]}))
    kept = [0, 1, 3, 4]
    assert_holds(cohort, COUNTS[:, kept], samples=[names[at] for at in kept])
    assert list(labels_of(cohort)) == list("AABB")
    assert design_of(cohort).groups.tolist() == [0, 0, 1, 1]
    assert noticed(cohort, "2 samples of normal tissue")


@pytest.mark.parametrize("endings", [("_Benign", "_Tumor"), ("_blood", "_csf")])
def test_samples_that_their_patient_s_row_does_describe_are_kept(endings):
    names = [f"P{at}{endings[at // 3]}" for at in range(6)]
    sheet = pd.DataFrame(
        {"patient": [f"P{at}" for at in range(6)], "label": ["benign"] * 3 + ["malignant"] * 3}
    )
    assert_holds(read(frame().set_axis(names), samples=sheet), samples=names)


def test_the_samples_of_a_control_person_are_kept():
    names = [f"{person}_{visit}" for person in ("Control1", "Case1", "Case10") for visit in "ab"]
    sheet = pd.DataFrame({"subject": ["Case10", "Case1", "Control1"], "label": list("zyx")})
    assert list(labels_of(read(frame().set_axis(names), samples=sheet))) == list("xxyyzz")


def test_a_longer_name_does_not_take_another_sample_s_row(write):
    cohort = read(frame().rename(index={"b3": "b2_redo"}), samples=write("s.tsv", SHEET))
    assert list(cohort.sample_ids) == SAMPLES[:5]


def test_aliquots_of_one_sample_are_kept_in_one_group():
    ids = [f"TCGA-AB-000{at}-01" for at in range(5)]
    names = [f"{ids[0]}A-11R", f"{ids[0]}A-21R", *(f"{name}A-11R" for name in ids[1:])]
    design = design_of(read(frame().set_axis(names), samples=pd.Series(list("xxyyy"), ids)))
    assert_holds(design.cohort, samples=[*names[:2], *ids[1:]])
    assert design.groups.tolist() == [0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize("order", [["ProfileID", "ModelID"], ["ModelID", "ProfileID"]])
def test_profiles_of_one_model_are_kept_in_one_group(write, order):
    models = ["m1", "m2", "m3", "m4", "m5", "m1"]
    table = frame().assign(ProfileID=SAMPLES, ModelID=models)[[*order, *GENES]]
    sheet = pd.DataFrame({"ModelID": models[:5], "label": list("xxyyy")})
    cohort = read(write("m.csv", table.to_csv(index=False)), samples=sheet)
    assert_holds(cohort, samples=["a1", *models[1:5], "b3"])
    assert list(labels_of(cohort)) == list("xxyyyx")
    assert design_of(cohort).groups.tolist() == [0, 0, 1, 2, 3, 4]


def test_geo_s_descriptions_and_second_channel_are_columns(write):
    lines = [
        ["!Sample_geo_accession", *(f"GSM{at}" for at in range(6))],
        ["!Sample_characteristics_ch1", *["disease: pool"] * 6],
        ["!Sample_label_ch1", *["Cy3"] * 6],
        ["!Sample_characteristics_ch2", *(f"disease: {label}" for label in LABELS)],
        ["!Sample_description", *"uvuvuv"],
        ["!Sample_description", *(f"Library name: {sample}" for sample in SAMPLES)],
    ]
    cohort = read(frame(), samples=write("series_matrix.txt", lines))
    assert_holds(cohort)
    assert list(labels_of(cohort)) == LABELS
    assert list(cohort.sheet["description"]) == list("uvuvuv")
    assert list(cohort.sheet["disease_ch1"]) == ["pool"] * 6
