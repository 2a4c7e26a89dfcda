"""The numbers and words of a result say what was done."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from statsmodels.stats.proportion import proportion_confint

import omicsgpu as og
from omicsgpu.report.page import Prose
from tests import cohorts


def paragraph(result):
    [text] = [block.text for block in result._page().sections["Methods"] if isinstance(block, Prose)]
    return text


def test_print_shows_each_methods_own_metrics():
    result = og.evaluate(cohorts.cohort(effect=0.4), repeats=1)
    header, *rows = (line.split() for line in repr(result).splitlines())
    assert header == ["auto", "svm", "dca-svm", "gra-gp", "majority"]
    for metric, *shown in rows:
        assert_allclose(
            np.array(shown, float), [cohorts.mean(result, name, metric) for name in header], atol=6e-4
        )


class Timid(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 50).astype(int)


def test_predictive_values_have_the_intervals_of_their_numbers_of_calls():
    values, sheet = cohorts.frames(100)
    values.iloc[-5:, 0] = 99
    metrics = og.evaluate(cohorts.read(values, sheet), methods={"timid": Timid()}).metrics.loc["timid"]
    assert_allclose(metrics.loc["ppv"], [1, *proportion_confint(5, 5, method="wilson")])
    low, high = proportion_confint(50, 95, method="wilson")
    assert metrics.loc["npv", "low"] <= low + 1e-12 < high <= metrics.loc["npv", "high"] + 1e-12


def test_tiny_probabilities_keep_their_order():
    values, sheet = cohorts.frames(100, 2000, effect=0.5)
    result = og.evaluate(cohorts.read(values[:58], sheet), methods={"bayes": GaussianNB()}, repeats=1)
    assert result.predictions["score"].max() < 1e-10
    areas = [roc_auc_score(own["label"], own["score"]) for _, own in result.predictions.groupby("fold")]
    assert cohorts.mean(result, "bayes", "auc") == pytest.approx(np.mean(areas))


def test_each_of_several_classes_has_its_metrics(tmp_path):
    result = og.evaluate(cohorts.cohort(45, effect=0.5, n_classes=3), methods="auto", repeats=2, out=tmp_path)
    rows = result.predictions
    for name in ("normal", "tumor", "x"):
        is_class, called = rows["label"] == name, rows["predicted"] == name
        areas = [
            roc_auc_score(own["label"] == name, own[f"p_{name}"])
            for _, own in rows.groupby(["repeat", "fold"])
        ]
        expected = [recall_score(is_class, called), recall_score(~is_class, ~called), np.mean(areas)]
        assert_allclose(result.by_class.xs(name, level="class")["mean"], expected)
    assert "Each class against the rest" in (tmp_path / "report.html").read_text("utf-8")


def test_the_headline_and_the_audit_are_of_the_first_method():
    values, sheet = cohorts.frames(60, effect=1)
    training, test = cohorts.read(values[::2], sheet), cohorts.read(values[1::2], sheet)
    assert og.evaluate(training, test=test)._page().answer.startswith("On the test cohort, auto had")
    audit = og.audit(training, repeats=1, permutations=3)
    evaluated = cohorts.mean(og.evaluate(training, repeats=1), "auto")
    assert f"auto has a balanced accuracy of {evaluated:.1%}" in audit.verdict
    assert audit.permutation.observed == pytest.approx(evaluated)
    assert og.audit(training, method="PLS_LR", repeats=1, permutations=3).checks["check"][0] == "pls-lr"


def test_an_option_that_a_method_ignores_is_said_to_be():
    cohort = cohorts.cohort(counts=True)
    result = og.evaluate(cohort, methods=["plda", "gra-gp"], normalize="tmm", top=3, repeats=1)
    assert result.about["notices"] == ["Ignored by 'plda': --top.", "Ignored by 'plda': --normalize tmm."]
    assert "The raw counts, instead, were given to plda." in paragraph(result)
    alone = paragraph(og.evaluate(cohort, methods="plda", normalize="tmm", repeats=1))
    assert "TMM" not in alone and "per million" not in alone
    assert not og.evaluate(cohort, repeats=1).about["notices"]


def test_missing_values_never_reach_a_method():
    values, sheet = cohorts.frames()
    expected = og.evaluate(cohorts.read(values.iloc[:, 1:], sheet), repeats=1).predictions
    values.iloc[3, 0] = np.nan
    options = {"samples": sheet, "scale": "log", "keep_missing": True}
    for result in (
        og.evaluate(values, repeats=1, **options),
        og.evaluate(og.read(values, **options), repeats=1),
    ):
        cohorts.assert_same_predictions(result.predictions, expected)


def test_our_estimators_get_counts_and_groups_where_they_take_them():
    counts, sheet = cohorts.frames(effect=0.5, counts=True)
    cohort = cohorts.read(counts, sheet.assign(patient=np.arange(40) // 2))
    pairs = {
        "plda": og.PoissonLDA(),
        "gra-gp": make_pipeline(og.Voom(), og.GRASelector(), og.GPClassifier()),
        "svm": GridSearchCV(make_pipeline(og.Voom(filter="none"), og.LinearSVM()), {}, cv=2),
        "auto": og.AutoClassifier(),
    }
    for name, estimator in pairs.items():
        filter = "expressed" if name == "gra-gp" else "none"
        rows = og.evaluate(cohort, methods={"a": name, "b": estimator}, repeats=1, filter=filter).predictions
        assert_allclose(
            *np.split(rows["score"].to_numpy(), 2), atol=2e-2 if name == "gra-gp" else 1e-6, err_msg=name
        )


def test_an_estimators_own_threshold_decides_its_calls():
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
    rows = og.evaluate(cohorts.cohort(effect=0.3), methods=eager, repeats=1).predictions
    assert rows["score"].between(0.2, 0.5).any()
    pd.testing.assert_series_equal(rows["predicted"] == "tumor", rows["score"] >= 0.2, check_names=False)
