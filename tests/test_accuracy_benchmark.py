"""The accuracy benchmark measures every method alike, and keeps the rows of those that it does not run."""

import json
import logging
import sys

import pandas as pd
import pytest

from benchmarks import accuracy, glmnet
from tests import cohorts


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the command on two paired cohorts, in which only `easy` has a class effect. Gives the rows."""
    for name, other, effect in (("easy", "null", 2), ("null", "easy", 0)):
        folder = tmp_path / "hard-cohorts" / name
        folder.mkdir(parents=True)
        values, sheet = cohorts.frames(60, 40, effect=effect, seed=effect)
        values.T.to_csv(folder / "matrix.tsv.gz", sep="\t")
        sheet.to_csv(folder / "samples.tsv", sep="\t", index=False)
        (folder / "about.json").write_text(
            json.dumps({"kind": "class", "scale": "log", "pair_with": [other]})
        )
    path = tmp_path / "accuracy.tsv"
    path.write_text(accuracy.ROWS.read_text("utf-8").splitlines()[0])
    monkeypatch.setattr(accuracy, "ROWS", path)
    monkeypatch.setenv("OMICSGPU_TEST_DATA", str(tmp_path))
    monkeypatch.setattr(logging.getLogger("omicsgpu"), "setLevel", lambda level: None)

    def run(words):
        monkeypatch.setattr(sys, "argv", ["accuracy", *words.split()])
        accuracy.main()
        return pd.read_csv(path, sep="\t", keep_default_na=False)

    return run


def test_a_run_replaces_only_its_own_rows(run):
    first = run("--docs --method svm --protocol within --protocol alone")
    assert first[["protocol", "cohort", "test"]].to_numpy().tolist() == [
        ["alone", "easy", "null"],
        ["alone", "null", "easy"],
        ["within", "easy", ""],
        ["within", "null", ""],
    ]
    assert run("--method pls-lr --protocol within").equals(first)
    run("--docs --method pls-lr --protocol within")
    rows = run("--docs --method pls-lr --protocol within")
    assert (rows["method"] == "pls-lr").sum() == 2
    assert rows[rows["method"] == "svm"].reset_index(drop=True).equals(first)


@pytest.mark.slow
def test_glmnet_learns_the_effect_and_not_the_noise(run):
    if not glmnet.is_installed():
        pytest.skip(glmnet.ABSENT)
    rows = run("--docs --method cv.glmnet").set_index("cohort")[["balanced_accuracy", "auc"]]
    assert rows.loc["easy"].tolist() == [1, 1]
    assert rows.loc["null"].max() < 0.7


def test_without_glmnet_the_reason_is_given(run, monkeypatch, capsys):
    monkeypatch.setattr(glmnet, "is_installed", lambda: False)
    assert run("--docs --method cv.glmnet --method svm --protocol within")["method"].tolist() == [
        "svm",
        "svm",
    ]
    assert glmnet.ABSENT in capsys.readouterr().err


def test_a_mean_is_of_all_the_cohorts_or_is_left_out():
    rows = pd.DataFrame(
        [
            ["within", "whole", "a", "", 0.8, 0.9],
            ["within", "whole", "b", "", 0.7, 0.8],
            ["alone", "whole", "a", "b", 0.6, 0.9],
            ["within", "partial", "a", "", 1.0, 1.0],
        ],
        columns=["protocol", "method", "cohort", "test", "balanced_accuracy", "auc"],
    )
    assert accuracy.table_of_means(rows).splitlines()[2:] == [
        "| `partial` |  |  |  |  |",
        "| `whole` | 25.0% | 15.0% | 0.600 |  |",
    ]
