"""Classes, groups and batches; and `check`, which reports on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from omicsgpu.data import design as design_module
from omicsgpu.data.design import design_of
from omicsgpu.data.roles import labels_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from omicsgpu.workflows.check import check
from tests.data.tables import COUNTS, LABELS, SAMPLES, SHEET, frame, noticed, rows_of


def designed(columns, table=None, **options):
    table = frame() if table is None else table
    return design_of(read(table, samples=pd.DataFrame(columns, SAMPLES), **options))


def test_file_order_is_forgotten():
    columns = {"label": ["Tumor", "tumor ", "TUMOR", "normal", "Normal.", "NA"], "donor": list("zyxxyz")}
    for order in ([0, 1, 2, 3, 4, 5], [5, 2, 4, 0, 3, 1]):
        design = designed(columns, frame().iloc[order])
        assert list(design.cohort.sample_ids) == SAMPLES[:5]
        np.testing.assert_array_equal(design.cohort.values[:], COUNTS[:, :5])
        assert (design.classes, design.labels.tolist(), design.positive) == (
            ("normal", "tumor"),
            [1, 1, 1, 0, 0],
            1,
        )
        assert design.groups.tolist() == [0, 1, 2, 2, 1]
        assert noticed(design, "1 sample with no label: 'b3'")


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("Primary Tumor", "Solid Tissue Normal", "Primary Tumor"),
        ("tumor", "non-tumor", "tumor"),
        ("case", "healthy_control", "case"),
        ("abnormal", "normal", "abnormal"),
        ("LUAD", "LUSC", "LUSC"),
        ("ER-", "ER+", "ER+"),
        ("non-responder", "control", "non-responder"),
    ],
)
def test_positive_class(common, rare, positive):
    design = designed({"label": [common] * 4 + [rare] * 2})
    assert design.classes[design.positive] == positive


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "0/1",
            "0.0/1.0",
            "-1/1",
            "M0/M1",
            "no/yes",
            "N/Y",
            "FALSE/TRUE",
            "F/T",
            "negative/positive",
            "ERneg/ERpos",
        ),
        *(
            "-/+",
            "HPV-/HPV+",
            "WT/KO",
            "wild_type/mutant",
            "untreated/treated",
            "vehicle/drug",
            "benign/malignant",
        ),
        *(
            "not_active/active",
            "inactive/active",
            "NR/R",
            "asymptomatic/symptomatic",
            "alive/dead",
            "low/high",
            *("typical/atypical", "stable/unstable", "normotensive/pre-eclampsia", "pre/post", "npCR/pCR"),
            *("pre-treatment/resistant", "PBMC_pre/PBMC_post", "non-responder/CR", "healthy/Pre-diabetes"),
            "non-triple-negative/triple-negative",
        ),
    ],
)
@pytest.mark.parametrize("n_negative", [2, 3, 4])
def test_a_class_named_as_negative_is_never_the_positive_one(pair, n_negative):
    negative, positive = pair.split("/")
    design = designed({"label": [negative] * n_negative + [positive] * (6 - n_negative)})
    assert design.classes[design.positive] == positive
    assert not noticed(design, "--positive")


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "pre-eclampsia/term",
            "Pre-diabetes/NGT",
            "non-Hodgkin lymphoma/reactive",
            "NASH/ASH",
            "NSCLC/SCLC",
        ),
        *("AML/ML", "non-small cell/small cell", "Gram-negative sepsis/sterile", "normal-like/basal"),
    ],
)
def test_a_disease_whose_name_looks_like_a_denial_is_not_the_negative_class(pair):
    rare, common = pair.split("/")
    assert noticed(designed({"label": [common] * 4 + [rare] * 2}), f"{rare!r}, only for")


def test_a_positive_class_chosen_by_size_gets_a_notice():
    assert noticed(
        designed({"label": ["luminal"] * 4 + ["triple negative"] * 2}), "'triple negative', only for"
    )


@pytest.mark.parametrize(
    "code",
    [
        "'--",
        "-",
        "?",
        "[Not Available]",
        "[Discrepancy]",
        "not reported",
        "Not_Applicable",
        "Unknown",
        "N.A.",
        "-999",
    ],
)
def test_codes_for_missing_are_no_class_and_no_patient(code):
    design = designed(
        {"label": ["None", code, "None", "x", "x", "x"], "patient": ["p", "q", code, code, "p", "r"]}
    )
    assert design.classes == ("None", "x")
    assert design.groups.tolist() == [0, 1, 2, 0, 3]
    assert noticed(design, f"no label: {code!r}")


def test_positive_class_in_a_tie_when_asked_for_and_with_three():
    assert designed({"label": list("101010")}).positive == designed({"label": list("010101")}).positive == 1
    assert designed({"label": LABELS}, positive="Normal").positive == 0
    assert designed({"label": list("xyzxyz")}).positive is None
    with pytest.raises(InputError, match="Choose from 'normal', 'tumor'"):
        designed({"label": LABELS}, positive="cancer")


def test_label_column_is_found_only_where_it_is_clear():
    sex = list("FMFMFM")
    assert designed({"sex": sex, "Condition": LABELS}).columns["label"] == "Condition"
    assert designed({"arm": LABELS, "age": range(6), "site": "x", "batch": sex}).columns["label"] == "arm"
    with pytest.raises(InputError, match="--label one of 'arm', 'sex'"):
        designed({"arm": LABELS, "sex": sex})
    assert designed({"arm": LABELS, "sex": sex}, label="SEX").classes == ("F", "M")
    with pytest.raises(InputError, match="Choose from 'arm'"):
        designed({"arm": LABELS}, label="stage")


def test_cohorts_that_have_no_design():
    with pytest.raises(InputError, match="no labels"):
        design_of(read(frame()))
    cohort = read(frame(), samples=pd.Series("tumor", SAMPLES))
    assert list(labels_of(cohort)) == ["tumor"] * 6
    with pytest.raises(InputError, match="one class, 'tumor'"):
        design_of(cohort)
    with pytest.raises(InputError, match="dca-svm"):
        design_of(replace(cohort, denoised=True))


@pytest.mark.parametrize("heading", ["patient", "Subject ID", "donor_id", "individual", "_PATIENT"])
def test_patients_group_by_default(heading):
    columns = {"label": LABELS, heading: ["p", "q", "", "P", "q", ""]}
    assert designed(columns).groups.tolist() == [0, 1, 2, 0, 1, 3]
    ungrouped = designed(columns, group="none")
    assert ungrouped.groups.tolist() == list(range(6))


def test_tcga_barcodes_need_no_sheet():
    barcodes = [f"TCGA.AB.000{patient}.{kind}A" for patient in range(3) for kind in ("01", "11")]
    design = design_of(read(frame().set_axis(barcodes)))
    assert [design.classes[at] for at in design.labels] == ["tumor", "normal"] * 3
    assert design.groups.tolist() == [0, 0, 1, 1, 2, 2]


def test_samples_with_one_profile_share_a_group(monkeypatch):
    monkeypatch.setattr(design_module, "_TWIN_BLOCK_VALUES", 12)
    table = frame()
    table.loc["b1"] = table.loc["b3"] = table.loc["a1"]
    table.loc["b3", "g11"] += 1
    design = designed({"label": LABELS, "patient": list("pqrqst")}, table)
    assert design.groups.tolist() == [0, 0, 1, 0, 2, 3]
    assert noticed(design, "'a1 = b1'")


def test_batch_equal_to_class_is_confounded():
    columns = {"label": LABELS, "batch": list("xxxyyz")}
    design = designed(columns)
    assert design.confounded
    assert noticed(design, "x × normal: 3; y × tumor: 2; z × tumor: 1")
    assert designed(columns, batch="none").batches is None
    assert not designed({"label": LABELS, "batch": list("xxyyzz")}).confounded


def test_check_describes_what_was_read(write, caplog):
    rows = [*rows_of(), ["g12", *[0] * 6], ["__no_feature", *[9] * 6]]
    sheet = pd.DataFrame({"condition": LABELS, "patient": list("pqrpqr")}, SAMPLES)
    result = check(write("m.tsv", rows), samples=sheet)
    assert not result.problems
    assert caplog.messages == list(result.notices)
    assert result.facts["shape"] == "6 samples × 12 features"
    assert result.facts["classes"] == "normal (3), tumor (3), from 'condition'"
    assert (result.facts["groups"], result.facts["batches"]) == ("3, from 'patient'", "none")
    assert result.facts["dropped"] == "1 summary row; 1 feature with nothing but zeros"
    assert f"{np.median(COUNTS.sum(axis=0)):,.0f}" in result.facts["depth"]
    assert noticed(result, "taken from 'condition'")
    assert not check(frame()).problems


def test_check_tells_every_problem_at_once(write, tmp_path):
    rows = rows_of(COUNTS * [1, 1, 0, 1, 1, 1])
    rows[2][1], rows[3][2] = "oops", -4
    path, sheet = write("m.tsv", rows), write("s.tsv", [SHEET[0], *([name, "tumor"] for name in SAMPLES)])
    problems = check(path, samples=sheet, scale="counts", group="family").problems
    causes = ["'oops'", "negative", "nothing but zeros: 'a3'", "--group 'family'", "one class"]
    assert [cause in problem for cause, problem in zip(causes, problems, strict=True)] == [True] * 5
    assert len(check(tmp_path / "absent.tsv", samples=tmp_path / "absent.csv").problems) == 2
