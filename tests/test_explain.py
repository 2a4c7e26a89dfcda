"""Explanations, missing features, operating points and prevalence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.engine.stream import Engine
from omicsgpu.model.runs import Runs
from tests import cohorts

ADDITIVE = [name for name in cohorts.SAVED_METHODS if not name.endswith(("gp", "-svm"))] + [
    "dca-svm",
    "snr-svm",
]


def unequal(n_classes=2, **settings):
    values, sheet = cohorts.frames(
        96, 120, **{"effect": 1, "counts": True, "n_classes": n_classes, **settings}
    )
    sheet["batch"] = np.arange(96) // 2 % 3
    return cohorts.read(values[12::2], sheet), cohorts.read(values[1::2], sheet)


@pytest.mark.parametrize("method", ADDITIVE)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_sum_to_the_score(method, n_classes):
    training, new = unequal(n_classes)
    model = og.train(training, method=method)
    sums = (
        model.explain(new, top=7).contributions.groupby(["sample", "class"])["contribution"].sum().unstack()
    )
    raw = og.Model(model.about, model.preparation, model.classifier, None, None, model.batches, model.assay)
    rows = pd.Index(new.feature_ids).get_indexer(model.features)
    prediction = raw.assess(Runs(raw, new, rows, Engine())).prediction
    scores = prediction.scores / 2
    if prediction.probabilistic:
        least = 0 if method == "pls-lr" else 1 / (42 + n_classes)
        scores = np.log(prediction.scores - least)
    expected = np.diff(scores) if n_classes == 2 else scores - scores.mean(axis=1, keepdims=True)
    assert_allclose(sums, expected, atol=1e-4)


@pytest.mark.parametrize("method", cohorts.SAVED_METHODS)
def test_the_planted_features_lead(method):
    training, new = unequal()
    explanation = og.train(training, method=method, top=100 if method == "nfs-svm" else 6).explain(new)
    weights = explanation.weights
    assert list(weights) == ["feature", "class", "weight", "importance"]
    assert list(explanation.contributions) == ["sample", "feature", "class", "contribution"]
    assert weights["importance"].sum() == pytest.approx(1)
    assert weights["importance"].is_monotonic_decreasing
    numbers = weights["feature"][:3].str[1:].astype(int)
    assert (numbers < 10).all()
    assert list(weights["weight"][:3] > 0) == list(numbers % 2 == 1)


def test_a_process_term_is_the_effect_of_one_feature():
    values, sheet = cohorts.frames(effect=0.5)
    model = og.train(cohorts.read(values, sheet), method="gra-gp", top=3)
    [row, *_] = model.explain(values[:1]).contributions.itertuples()
    both = values.iloc[[0, 0]][model.features[model.classifier.features]]
    both.iloc[1, both.columns.get_loc(row.feature)] = values[row.feature].mean()
    odds = logit(model.classifier.head.predict(both.to_numpy()).scores[:, 1])
    assert row.contribution == pytest.approx(odds[0] - odds[1])


def test_the_command_writes_one_runs_tables(tmp_path):
    values, sheet = cohorts.frames(counts=True)
    inputs = cohorts.files(tmp_path, values, sheet)
    model, out = str(tmp_path / "m.h5"), tmp_path / "out"
    assert main(["train", *inputs, "--method", "panel", "--out", model]) == 0
    assert main(["explain", model, inputs[0], "--out", str(out)]) == 0
    assert {path.name for path in out.iterdir()} == {"weights.tsv", "contributions.tsv", "formula.tsv"}
    assert main(["explain", model, "--out", str(out)]) == 0
    assert {path.name for path in out.iterdir()} == {"weights.tsv", "formula.tsv"}


def test_estimators_show_their_features():
    counts, sheet = cohorts.frames(n_features=30, effect=1.5, counts=True)
    logs = og.Voom().fit_transform(counts)
    for sizes in (
        og.AutoClassifier().fit(logs, sheet["label"]).coef_[0],
        og.PoissonLDA(rho=0).fit(counts, sheet["label"]).coef_[0],
        og.GPClassifier().fit(logs, sheet["label"]).feature_importances_,
    ):
        assert set(np.argsort(-abs(sizes))[:5]) <= set(range(10))


@pytest.mark.parametrize("method", ["gra-gp", "auto", "svm", "plda"])
@pytest.mark.parametrize("allow_missing", [True, False])
def test_too_much_that_is_absent_is_refused(method, allow_missing):
    values, sheet = cohorts.frames(effect=1.5, counts=True)
    model = og.train(values, samples=sheet, method=method)
    for part, cause in ((values.iloc[:, :10], "library|weight"), (values.iloc[:, 10:], "weight")):
        with pytest.raises(og.InputError, match=f"({cause}).*--method panel.*--features"):
            model.predict(part, allow_missing=allow_missing)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "panel", "svm", "gra-gp"])
@pytest.mark.parametrize(("option", "share"), [("specificity", 0.9), ("sensitivity", 0.8)])
def test_an_operating_point_is_reached_on_held_out_samples(method, option, share):
    results = [
        og.evaluate(
            cohorts.cohort(120, 100, effect=0.25, seed=seed), methods=method, repeats=1, **{option: share}
        )
        for seed in range(4)
    ]
    assert np.mean([cohorts.mean(result, method, option) for result in results]) == pytest.approx(
        share, abs=0.05
    )


@pytest.mark.parametrize("method", ["auto", "panel", "svm"])
def test_the_model_keeps_its_operating_point(tmp_path, method):
    values, sheet = cohorts.frames(120, 100, effect=0.3)
    test = np.arange(120) % 2 == 1
    training, new = cohorts.read(values[~test], sheet), cohorts.read(values[test], sheet)
    og.train(training, method=method, specificity=0.95, out=tmp_path / "m.h5")
    served = og.predict(tmp_path / "m.h5", new)
    tested = og.evaluate(training, test=new, methods=method, specificity=0.95).predictions
    folds = [(np.flatnonzero(~test), np.flatnonzero(test))]
    validated = og.evaluate(
        cohorts.read(values, sheet), methods=method, specificity=0.95, folds=folds
    ).predictions
    plain = og.train(training, method=method).predict(new)
    assert list(served["predicted"]) == list(tested["predicted"]) == list(validated["predicted"])
    assert (served["predicted"] == "tumor").sum() < (plain["predicted"] == "tumor").sum()
    assert_allclose(served["p_tumor"], plain["p_tumor"], atol=1e-6)
    assert list(og.predict(tmp_path / "m.h5", new, prevalence=0.9)["predicted"]) == list(served["predicted"])


def test_prevalence_follows_bayes_rule():
    training, new = unequal(effect=0.4)
    model = og.train(training)
    rare = model.predict(new, prevalence=0.1)
    assert_allclose(logit(rare["p_tumor"]), logit(model.predict(new)["p_tumor"]) + logit(0.1), atol=1e-9)
    assert list(rare["predicted"] == "tumor") == list(rare["p_tumor"] > 0.5)
    cohorts.assert_same_predictions(model.predict(new, prevalence="Normal=0.9"), rare)
    tested = og.evaluate(training, test=new, methods="auto", prevalence={"tumor": 0.1}).predictions
    assert_allclose(tested["p_tumor"], rare["p_tumor"], atol=1e-9)


@pytest.mark.parametrize(
    ("n_classes", "options", "message"),
    [
        (2, {"specificity": 95}, "above 0 and below 1"),
        (2, {"specificity": 0.9, "sensitivity": 0.9}, "Give one"),
        (3, {"sensitivity": 0.9}, "two classes"),
        (2, {"prevalence": 0.1}, "with --test"),
    ],
)
def test_a_bad_operating_point_gets_a_clear_error(n_classes, options, message):
    with pytest.raises(og.InputError, match=message):
        og.evaluate(cohorts.cohort(n_classes=n_classes), **options)


@pytest.mark.parametrize("prevalence", ["5", "half", "y=0.2", "x=0.2", "x=0.7,tumor=0.7", 0.5])
def test_a_bad_prevalence_gets_a_clear_error(prevalence):
    cohort = cohorts.cohort(n_classes=3)
    with pytest.raises(og.InputError, match="--prevalence"):
        og.train(cohort).predict(cohort, prevalence=prevalence)
