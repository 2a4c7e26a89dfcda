"""Joining further matrices to a cohort."""

import pickle

import numpy as np
import pandas as pd
import pytest

from omicsgpu import InputError, convert, denoise, read
from omicsgpu.data.design import design_of
from omicsgpu.data.layer_options import layer_files, layers_in
from omicsgpu.data.store import StoredMatrix
from omicsgpu.io.layers import with_layers

IDS = [f"P-{at}" for at in range(8)]
SHEET = pd.DataFrame({"sample": IDS, "label": [*"ab"] * 4, "site": [*"xxxxyyyy"]})


def matrix(ids, numbers=None):
    """Samples × features, in which each sample's first value is its number and a half."""
    numbers = np.arange(len(ids)) if numbers is None else np.array(numbers)
    return pd.DataFrame({"f1": numbers + 0.5, "f2": numbers % 3 + 0.25}, index=ids)


def layered(layer, **options):
    return read(matrix(IDS), samples=SHEET, scale="log", layer=layer, **options)


def assert_aligned(cohort, numbers):
    for each in (cohort, *cohort.layers.values()):
        assert (each.values[:][0] - 0.5).tolist() == numbers
        assert each.sample_ids.tolist() == cohort.sample_ids.tolist()
    assert cohort.layers


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_layer_is_joined_by_id_whatever_its_layout(write, is_turned):
    table = matrix([name.replace("-", ".") for name in [*IDS, "other"]])[:0:-1].assign(label=7)
    table.loc["other", "f2"] = np.nan
    path = write("a,b=c/p,1.tsv", (table.T if is_turned else table).to_csv(sep="\t"))
    cohort = layered(f"protein={path},linear")
    assert_aligned(cohort, [1, 2, 3, 4, 5, 6, 7])
    assert cohort.layers["protein"].scale == "linear"
    assert cohort.layers["protein"].feature_ids.tolist() == ["f1", "f2"]
    assert any("lacks: 'P-0'" in notice for notice in cohort.notices)
    assert layer_files([f"protein={path}"]) == [str(path)]
    with pytest.raises(InputError, match="lacks 1 sample: 'P-0'"):
        layered(f"protein={path},linear", keep_missing=True)
    with pytest.raises(InputError, match="--layer protein=FILE,log"):
        layered(f"protein={path}")


def test_layers_stay_aligned(tmp_path):
    convert(matrix(IDS)[::-1], scale="log", out=tmp_path / "p.h5")
    cohort = layered({"p": tmp_path / "p.h5", "q": (matrix(IDS)[:7], "log")})
    assert isinstance(cohort.layers["p"].values.matrix, StoredMatrix)
    assert_aligned(pickle.loads(pickle.dumps(cohort)), [*range(7)])
    assert_aligned(read(cohort, where="site=y"), [4, 5, 6])
    assert_aligned(read(cohort, samples=SHEET[2:].replace("P", "p", regex=True)), [2, 3, 4, 5, 6])
    assert_aligned(design_of(cohort.select(np.array([5, 0, 2, 1]))).cohort, [0, 1, 2, 5])
    assert_aligned(read(cohort, layer={"r": (matrix(IDS)[3:], "log")}), [3, 4, 5, 6])


def test_tcga_barcodes_join_by_patient_and_tissue():
    main = matrix(["TCGA-AA-0001-01A-11R", "TCGA-AA-0001-11A-11R", "TCGA-AA-0002-01A-11R"])
    aliquots = ["TCGA.AA.0002.01B.21", "TCGA.AA.0002.01A.21", "TCGA.AA.0001.11A.21", "TCGA.AA.0001.01A.21"]
    assert_aligned(read(main, scale="log", layer={"p": (matrix(aliquots, [9, 2, 1, 0]), "log")}), [0, 1, 2])
    patients = matrix(["TCGA-AA-0002", "TCGA-AA-0001"], [2, 0])
    assert_aligned(read(main, scale="log", layer={"p": (patients, "log")}), [0, 2])


def test_a_layer_may_go_by_another_column_of_the_sheet():
    runs = [f"ms{7 - at}" for at in range(8)]
    layer = {"p": (matrix(runs).sort_index(), "log")}
    assert_aligned(
        read(matrix(IDS), samples=SHEET.assign(ms_run=runs), scale="log", layer=layer), [*range(8)]
    )


def test_each_layer_can_have_options_of_its_own():
    gapped = matrix(IDS)
    gapped.loc["P-1", "f2"] = np.nan
    cohort = with_layers(layered(None), {"p": (gapped, {"default_scale": "log", "keep_missing": True})})
    assert (cohort.layers["p"].n_features, cohort.layers["p"].has_missing) == (2, True)
    again = read(cohort).layers["p"]
    assert (again.n_features, again.has_missing) == (1, False)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"p": (matrix(["x", "y"]), "log")}, "shares no samples.*'P-0'.*'x', 'y'"),
        ({"p": (matrix(IDS[:4]), "log"), "q": (matrix(IDS[4:]), "log")}, "No sample is in all"),
        ({"p": (matrix(IDS), "logs")}, "Unknown scale"),
        ("Main=a.tsv", "main matrix"),
        ("a:b=a.tsv", "cannot name"),
        ("a+b=a.tsv", "cannot name"),
        (["p=a.tsv", "P=b.tsv"], "Several layers"),
        ("a.tsv", "NAME=FILE"),
        (3, "NAME=FILE"),
    ],
)
def test_a_bad_layer_is_refused(layer, message):
    with pytest.raises(InputError, match=message):
        layered(layer)


def test_a_windows_path_is_a_path():
    assert layers_in(r"p=C:\runs\a,b.tsv")["p"] == (r"C:\runs\a,b.tsv", None)


@pytest.mark.parametrize("command", [convert, denoise])
def test_commands_of_one_matrix_refuse_layers(command, tmp_path):
    layer = {"p": (matrix(IDS), "log")}
    for data, options in ((matrix(IDS), {"layer": layer}), (layered(layer), {})):
        with pytest.raises(InputError, match="takes one matrix"):
            command(data, out=tmp_path / "out.h5", **options)
