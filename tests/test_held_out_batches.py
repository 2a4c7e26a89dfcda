"""A few large batches are each held out, and the headline says when that is much worse."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import omicsgpu as og
from omicsgpu.cli.display import show
from omicsgpu.data.design import design_of
from omicsgpu.evaluation.large_batches import large_batches
from tests import cohorts


def studies(sizes, *, shared=0.0, own=0.0, seed=0):
    """Batches of so many normals and tumors. Tumors gain `shared` in all, and `own` in other genes in each."""
    rng = np.random.default_rng(seed)
    batches = np.repeat(np.arange(len(sizes)), np.sum(sizes, axis=1))
    tumor = np.concatenate([np.repeat([False, True], pair) for pair in sizes])
    values = rng.normal(size=(len(tumor), 300))
    values[:, :20] += shared * tumor[:, None]
    values += own * tumor[:, None] * (np.arange(300) // 20 == batches[:, None] + 1)
    values = cohorts.named(values - own / 2 * (np.arange(300) // 20 == batches[:, None] + 1))
    sheet = cohorts.sheet_of(values, np.where(tumor, "tumor", "normal"))
    return values, sheet.assign(batch=[f"b{batch}" for batch in batches])


def evaluated(values, sheet, methods="auto", **options):
    return og.evaluate(values, samples=sheet, scale="log", methods=methods, repeats=2, **options)


def obstacles(values, sheet):
    return {batch.name: batch.obstacle for batch in large_batches(design_of(cohorts.read(values, sheet)))}


@pytest.mark.parametrize("options", [{}, {"batch": "none"}])
def test_an_effect_that_each_batch_has_to_itself_is_in_every_output(options, tmp_path, capsys):
    result = evaluated(*studies([(15, 15)] * 3, own=2), ["svm", "auto"], out=tmp_path, **options)
    held_out = result.held_out_batches
    assert held_out.method == "svm"
    assert held_out.overall["cross_validated"] == pytest.approx(cohorts.mean(result, "svm"))
    assert held_out.overall["balanced_accuracy"] < 0.65 < 0.9 < cohorts.mean(result, "svm")
    assert held_out.warning.startswith("With each batch held out, svm does much worse")
    show("evaluate", result, {})
    for text in (capsys.readouterr().out, result._page().answer, repr(result)):
        assert held_out.warning in text
    assert "svm with each batch held out" in (tmp_path / "report.html").read_text()
    written = pd.read_csv(tmp_path / "held_out_batches.tsv", sep="\t", keep_default_na=False)
    pd.testing.assert_frame_equal(written, held_out.table, check_dtype=False)
    record = json.loads((tmp_path / "metrics.json").read_text())["held_out_batches"]
    assert record["much_worse"]
    assert [record["overall"], *record["batches"]] == held_out.table.to_dict("records")


def test_audit_gives_what_evaluate_does(tmp_path):
    values, sheet = studies([(15, 15)] * 3, own=2)
    result = og.audit(cohorts.read(values, sheet), repeats=2, permutations=1, out=tmp_path)
    expected = evaluated(values, sheet).held_out_batches
    pd.testing.assert_frame_equal(result.held_out_batches.table, expected.table)
    assert expected.much_worse
    assert result.verdict.endswith(expected.warning)
    check = result.checks.set_index("check").loc["batches_held_out"]
    assert check["balanced_accuracy"] == pytest.approx(expected.overall["balanced_accuracy"])
    assert (tmp_path / "audit_batches.tsv").is_file()
    assert "auto with each batch held out" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("options", [{}, {"batch": "none"}])
def test_a_batch_is_scored_as_if_it_were_not_in_the_cohort(options):
    values, sheet = studies([(12, 12), (8, 16), (14, 10)], shared=0.4)
    values += np.random.default_rng(1).normal(size=(3, 300)).repeat(24, axis=0) / 2
    # Four patients of b0 also gave a sample to b1.
    sheet["patient"] = np.r_[np.arange(24), np.arange(4), np.arange(28, 72)]
    table = evaluated(values, sheet, **options).held_out_batches.table.set_index("batch")
    for name in ("b0", "b1", "b2"):
        test = (sheet["batch"] == name).to_numpy()
        train = ~sheet["patient"].isin(sheet["patient"][test]).to_numpy()
        # With the batch as the only test fold, what stays out of training can be taken out of the file.
        kept = test | train
        fold = [(np.flatnonzero(train[kept]), np.flatnonzero(test[kept]))]
        rows = evaluated(values[kept], sheet[kept], folds=fold, **options).predictions
        accuracy = balanced_accuracy_score(rows["label"], rows["predicted"])
        auc = roc_auc_score(rows["label"] == "tumor", rows["score"])
        assert_allclose(table.loc[name, ["balanced_accuracy", "auc"]].tolist(), [accuracy, auc])


def test_a_batch_is_not_centred_so_its_threshold_moves_and_its_auc_stays():
    values, sheet = studies([(10, 10)] * 10, shared=2)
    values.iloc[:20] += 3
    result = evaluated(values, sheet).held_out_batches
    moved = result.batches.iloc[0]
    assert moved[["balanced_accuracy", "auc"]].tolist() == [0.5, 1]
    assert result.batches["much_worse"].tolist() == [True] + [False] * 9
    assert result.warning.startswith("With batch 'b0' held out")


@pytest.mark.slow
def test_batches_that_mean_nothing_seldom_raise_the_alarm():
    cases = [studies([(12, 12)] * (2 + seed % 3), shared=0.5, seed=seed) for seed in range(20)]
    assert sum(evaluated(*case).held_out_batches.much_worse for case in cases) <= 1


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(20, 20)], []),
        ([(20, 20), (4, 5)], []),
        ([(20, 20), (5, 5), (4, 5)], ["b0", "b1"]),
        ([(5, 5)] * 2 + [(2, 2)] * 5, []),
        ([(5, 5)] * 10, [f"b{number}" for number in range(10)]),
        ([(5, 5)] * 11, []),
    ],
)
def test_few_and_large(sizes, expected):
    assert list(obstacles(*studies(sizes))) == expected


def test_samples_without_a_batch_are_only_trained_on():
    values, sheet = studies([(8, 8)] * 3)
    sheet["batch"] = sheet["batch"].replace("b2", "")
    batches = large_batches(design_of(cohorts.read(values, sheet)))
    assert [(batch.name, batch.train.sum()) for batch in batches] == [("b0", 32), ("b1", 32)]


@pytest.mark.parametrize(
    ("sizes", "obstacle"),
    [
        ([(10, 10), (10, 0), (10, 0)], "0 of the 10 patients of tumor"),
        ([(10, 10), (10, 2), (10, 2)], "4 of the 14 patients of tumor"),
        ([(40, 40), (6, 10), (6, 10)], "12 of the 52 patients of normal"),
        ([(10, 10), (10, 0), (0, 10)], "each other batch holds one class"),
    ],
)
def test_a_batch_that_training_needs_is_listed_and_left_in(sizes, obstacle, tmp_path):
    result = evaluated(*studies(sizes, shared=2), out=tmp_path).held_out_batches
    assert obstacle in result.batches.iloc[0]["note"]
    assert result.batches["balanced_accuracy"].isna().tolist() == [True, False, False]
    assert result.batches["auc"].isna().tolist() == [True, 0 in sizes[1], 0 in sizes[2]]
    assert result.overall["n_samples"] == np.sum(sizes[1:])
    assert not result.much_worse


def test_batches_of_one_class_each_are_held_out_too():
    values, sheet = studies([(12, 0), (12, 0), (0, 12), (0, 12)])
    values += np.random.default_rng(1).normal(size=(4, 300)).repeat(12, axis=0)
    result = evaluated(values, sheet, group="none").held_out_batches
    assert result.overall["cross_validated"] == 1
    assert result.warning.startswith("With each batch held out")
    assert "AUC" not in result.warning


class NeedsForty(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        if len(X) < 40:
            raise ValueError("too few")
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return np.zeros(len(X), int)


def test_a_method_that_needs_more_samples_keeps_its_cross_validation():
    result = evaluated(*studies([(15, 15)] * 2), [NeedsForty()])
    assert result.held_out_batches is None
    assert any("batches were not held out" in notice for notice in result.about["notices"])


def test_only_our_own_outdated_table_is_removed(tmp_path):
    values, sheet = studies([(10, 10)] * 2, shared=1)
    table = tmp_path / "held_out_batches.tsv"
    evaluated(values, sheet, out=tmp_path, report=False)
    assert table.exists()
    evaluated(values, sheet, out=tmp_path, report=False, folds="batch")
    assert not table.exists()
    table.write_text("mine")
    evaluated(values, sheet.drop(columns="batch"), out=tmp_path, report=False)
    assert table.read_text() == "mine"


@pytest.mark.parametrize("options", [{}, {"batch": "none"}])
def test_stem_cells_of_another_study_are_much_worse(shared, options):
    cohort = cohorts.real(shared, "stemcells_4studies", scale="log", where=["label=hESC,hiPSC"], **options)
    assert "With each batch held out" in og.evaluate(cohort, methods="auto")._page().answer
