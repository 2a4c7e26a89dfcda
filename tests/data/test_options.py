"""Options that name columns and classes, and what a store keeps of them."""

import numpy as np
import pandas as pd
import pytest

from omicsgpu import convert
from omicsgpu.data.design import design_of
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests.data.tables import COUNTS, GENES, LABELS, SAMPLES, assert_holds, frame, noticed, rows_of

FAMILIES = pd.DataFrame({"label": LABELS, "family": list("pqrpqr"), "plate": list("xxyyzz")}, SAMPLES)


@pytest.mark.parametrize("role", ["label", "group", "batch", "positive"])
def test_convert_refuses_a_mistyped_role(role, tmp_path):
    with pytest.raises(InputError, match=f"--{role} 'famly' is no .* Choose from"):
        convert(frame(), samples=FAMILIES, out=tmp_path / "m.h5", **{role: "famly"})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, " ") for name in ("samples", "label", "positive", "group", "measure", "dataset")),
        *(("label", ["a"]), ("group", False), ("batch", np.nan), ("known_features", "g1"), ("scale", 2)),
    ],
)
def test_empty_and_mistyped_options(name, value):
    with pytest.raises(InputError, match=name):
        read(frame(), **{name: value})


def test_an_empty_path_is_not_the_working_folder():
    with pytest.raises(InputError, match="path of the data is empty"):
        read("")


def test_numbers_name_columns_and_classes():
    sheet = pd.DataFrame({7: [0, 0, 0, 1, 1, 1]}, SAMPLES)
    assert design_of(read(frame(), samples=sheet, label=7, positive=0)).positive == 0


@pytest.mark.parametrize(
    ("columns", "options", "groups"),
    [
        ({}, {}, [0, 1, 2, 0, 1, 2]),
        ({"family": "NA", "patient": ""}, {}, [0, 1, 2, 0, 1, 2]),
        ({}, {"group": "plate"}, [0, 0, 1, 1, 2, 2]),
        ({}, {"group": "none"}, [0, 1, 2, 3, 4, 5]),
        ({"family": list("ppqqrr")}, {}, [0, 0, 1, 1, 2, 2]),
        ({"donor": list("pqqrrp")}, {}, [0, 1, 1, 2, 2, 0]),
    ],
)
def test_a_new_sheet_keeps_named_groups_and_batches(columns, options, groups, tmp_path):
    stored = convert(frame(), samples=FAMILIES, group="family", batch="plate", out=tmp_path / "m.h5")
    sheet = pd.DataFrame({"arm": list("uvuvuv"), **columns}, SAMPLES)[::-1]
    for data in (stored, tmp_path / "m.h5"):
        design = design_of(read(data, samples=sheet, label="arm", **options))
        assert design.groups.tolist() == groups
        assert design.batches.tolist() == [0, 0, 1, 1, 2, 2]


def test_a_store_keeps_its_names_and_roles_under_a_new_scale(write, tmp_path):
    path = write("m.tsv", rows_of(genes=["β", "β", *GENES[2:]]))
    convert(path, samples=FAMILIES, group="family", out=tmp_path / "m.h5")
    again = convert(tmp_path / "m.h5", scale="linear", out=tmp_path / "again.h5")
    assert_holds(again, COUNTS, ["β", "β#2", *GENES[2:]])
    assert (again.scale, again.roles) == ("linear", {"group": "family"})


def test_samples_with_no_patient_are_named():
    sheet = pd.DataFrame({"label": LABELS, "patient": ["p", "", "q", "q", "r", "r"]}, SAMPLES)
    assert noticed(design_of(read(frame(), samples=sheet)), "unrelated to all others: 'a2'")
