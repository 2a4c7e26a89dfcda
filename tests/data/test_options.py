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


SITES = FAMILIES.assign(site=["Breast, NOS", "Breast", "Lung", "lung ", "Skin", "Breast, NOS"])


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("label=Tumor", [3, 4, 5]),
        ("label!=Tumor", [0, 1, 2]),
        (["site != lung,Skin", "family!=q"], [0, 5]),
        ("site=lung,Skin", [2, 3, 4]),
        ("site=Breast, NOS,Skin", [0, 4, 5]),
        (["family=p,q", "Plate=x,y"], [0, 1, 3]),
        ({"site": ["Breast", "Skin"], "family": "q"}, [1, 4]),
    ],
)
def test_where_equals_a_shorter_sheet(where, kept, tmp_path):
    table = frame()
    table.loc[table.index[kept], "g2"] = 0
    stored = convert(table, samples=SITES, out=tmp_path / "m.h5")
    expected = read(table, samples=SITES.iloc[kept])
    for data, sheet in ((table, SITES), (table.join(SITES), None), (stored, None), (tmp_path / "m.h5", None)):
        cohort = read(data, samples=sheet, where=where)
        assert_holds(cohort, expected.values[:], expected.feature_ids, expected.sample_ids)
        assert list(cohort.sheet["label"]) == [LABELS[at] for at in kept]
        assert noticed(cohort, "by --where")


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        *(
            (where, "COLUMN=A,B")
            for where in ("label", "=tumor", "label=", 3, ["label=tumor", "label=normal"])
        ),
        *(
            (where, "no other operator")
            for where in (
                "label>=tumor",
                "label<=tumor",
                "label==tumor",
                "label~=tumor",
                "!label=tumor",
                "label>1",
            )
        ),
        ({"label!": "tumor"}, "no other operator"),
        ("stage=1", "'stage' is no column"),
        ("label=tumor,nromal", "'nromal' in 'label'. Choose from 'normal', 'tumor'"),
    ],
)
def test_a_mistaken_where_is_refused(where, cause):
    for data, sheet in ((frame(), SITES), (read(frame(), samples=SITES), None)):
        with pytest.raises(InputError, match=cause):
            read(data, samples=sheet, where=where)


def test_features_equals_a_shorter_matrix(write, tmp_path):
    wanted = ["g7", "g2", "absent", "g3"]
    other = pd.DataFrame(np.arange(1, 161).reshape(40, 4), [f"s{at}" for at in range(40)], wanted)
    table = frame().assign(g3=0, g4=0)
    stored = convert(table, out=tmp_path / "m.h5")
    other.T.to_parquet(tmp_path / "other.parquet")
    convert(other, out=tmp_path / "other.h5")
    lists = [
        *(
            wanted,
            set(wanted),
            pd.Series(wanted),
            other,
            read(other),
            tmp_path / "other.h5",
            tmp_path / "other.parquet",
        ),
        write("plain.txt", "\r\n".join(wanted)),
        write("headed.csv", "# a panel\ngene\n" + "\n".join(wanted)),
        write("line.txt", ", ".join(wanted)),
        write(
            "markers.tsv", [["rank", "feature", "fdr"], *([at, name, 0.1] for at, name in enumerate(wanted))]
        ),
        write("wide.csv", other.T.to_csv()),
        write("turned.csv", other.to_csv()),
    ]
    for features in lists:
        for data in (table, stored):
            cohort = read(data, features=features)
            assert_holds(cohort, COUNTS[[2, 7]], ["g2", "g7"])
            assert list(cohort.zero_features) == ["g3"]
            assert noticed(cohort, "lacks 1 name of --features: 'absent'")


def test_features_match_whatever_their_versions_and_repeats():
    genes = ["ENSG00000000001.4", "A", "A", *GENES[3:]]
    cohort = read(frame().set_axis(genes, axis=1), features=["ENSG00000000001", "A"])
    assert_holds(cohort, COUNTS[:3], [*genes[:2], "A#2"])


def test_a_useless_list_of_features_is_refused(write, tmp_path):
    for features, cause in (
        (["x"], "names no feature"),
        ([], "names no feature"),
        (3, "must be a file"),
        (write("empty.txt", "\n"), "is empty"),
        (tmp_path / "absent.txt", "Cannot read"),
    ):
        with pytest.raises(InputError, match=cause):
            read(frame(), features=features)
