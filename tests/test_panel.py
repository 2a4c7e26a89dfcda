"""Method `panel`: a few features that need no others."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.primitives.forward_selection import centred_moments, forward_selection, ridge_weights
from tests import cohorts


def halves(**settings):
    values, sheet = cohorts.frames(120, **{"counts": True, "effect": 0.7, **settings})
    return cohorts.read(values[::2], sheet), values[1::2], sheet[1::2]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("factor", [1, 7, 0.001])
def test_its_own_features_in_any_units_give_the_same_result(tmp_path, n_classes, factor):
    cohort, new, sheet = halves(n_classes=n_classes)
    og.train(cohort, method="panel", out=tmp_path / "m.h5")
    model = og.load_model(tmp_path / "m.h5")
    new.loc[new.index[::3], model.features[0]] = 0
    whole = model.predict(new)
    assert len(model.features) == 10
    cohorts.assert_same_predictions(model.predict(new[model.features[::-1]] * factor), whole, 1e-10)
    cohorts.assert_same_predictions(model.predict(new[model.features][:1] * factor), whole[:1], 1e-10)
    assert np.mean(whole["predicted"].to_numpy() == sheet["label"].to_numpy()) > 0.7


@pytest.mark.parametrize("counts", [True, False])
def test_the_formula_gives_the_score_by_hand(counts):
    cohort, new, _ = halves(counts=counts)
    model = og.train(cohort, method="panel", top=5)
    formula = model.formula().set_index("term")["tumor"]
    weights = formula.drop("(intercept)")
    values = new[weights.index]
    values = np.log2(values[(values > 20).all(axis=1)]) if counts else values
    least = 1 / 62
    by_hand = least + (1 - 2 * least) * expit(values @ weights + formula["(intercept)"])
    assert weights.sum() == pytest.approx(0, abs=1e-12)
    assert len(values) > 10
    assert_allclose(model.predict(new.loc[values.index])["p_tumor"], by_hand, atol=1e-10)


@pytest.mark.parametrize("aim", ["specificity", "sensitivity"])
@pytest.mark.parametrize("positive", ["tumor", "normal"])
def test_the_printed_threshold_gives_the_calls_by_hand(aim, positive, tmp_path, capsys):
    values, sheet = cohorts.frames(400, 30, effect=0.4)
    values[::4].T.to_csv(tmp_path / "values.csv")
    sheet[::4].to_csv(tmp_path / "sheet.csv", index=False)
    command = f"train {tmp_path}/values.csv --samples {tmp_path}/sheet.csv --scale log --method panel --top 4"
    assert main(f"{command} --{aim} 0.95 --positive {positive} --out {tmp_path}/m.h5".split()) == 0
    threshold = float(re.search(r"log odds of ([-+]\d+\.\d+)", capsys.readouterr().out)[1])
    model = og.load_model(tmp_path / "m.h5")
    formula = model.formula().set_index("term")[positive]
    log_odds = values[model.features] @ formula[model.features] + formula["(intercept)"]
    is_positive = (model.predict(values, scale="log")["predicted"] == positive).tolist()
    assert is_positive == (log_odds > threshold).tolist() != (log_odds > 0).tolist()


def test_logs_and_missing_features_are_refused():
    cohort, new, _ = halves()
    model = og.train(cohort, method="panel")
    with pytest.raises(og.InputError, match="needs them all"):
        model.predict(new[model.features[1:]], allow_missing=True)
    logs = np.log2(new[model.features] * 1.3 + 0.9)
    with pytest.raises(og.InputError, match="could be logs"):
        model.predict(logs)
    assert np.mean(model.predict(logs, scale="log")["predicted"] == model.predict(new)["predicted"]) > 0.9


def test_a_feature_that_repeats_another_is_passed_over():
    rng = np.random.default_rng(0)
    tumor = np.arange(400) % 2
    values = rng.normal(size=(400, 100))
    values[:, :6] += np.outer(tumor, [1.3, -1.2, 1.2, -1.2, 1.2, -1.2])
    values[:, 50:] = values[:, :1] + 0.05 * values[:, 50:]
    chosen = og.PanelClassifier(6).fit(values, tumor).features_
    assert set(chosen) >= {1, 2, 3, 4, 5}


def test_selection_and_weights_are_those_of_constrained_ridge_by_brute_force(device):
    rng, put = np.random.default_rng(0), Device(device).put
    targets = np.array([[1, -1], [-1, 1]])[:, np.arange(30) % 2] / 2
    values = put(
        (rng.normal(size=(12, 12)) @ rng.normal(size=(12, 30)) + rng.normal(size=(12, 1)) * targets[0])[None]
    )
    shares = put(np.full((1, 30), 1 / 30))
    moments = centred_moments(values, shares, put(targets[None]), put(np.array([0.1])))
    chosen = to_host(forward_selection(values, shares, moments, put(np.ones((1, 12), bool)), 6))[0].tolist()
    clipped, penalties = to_host(values)[0], to_host(moments.penalties)[0]

    correlations = np.corrcoef(
        pd.DataFrame(clipped.T).groupby(targets[0]).transform(lambda own: own - own.mean()).T
    )

    def solved(features):
        system = np.pad(
            clipped[features] @ clipped[features].T / 30 + np.diag(penalties[features]),
            (0, 1),
            constant_values=1,
        )
        system[-1, -1] = 0
        covariances = clipped[features] @ targets[0] / 30
        weights = np.linalg.solve(system, np.r_[covariances, 0])[:-1]
        return weights @ covariances, weights

    for size in range(1, 6):
        others = [feature for feature in range(12) if feature not in chosen[:size]]
        gains = [solved([*chosen[:size], feature])[0] - solved(chosen[:size])[0] for feature in others]
        novelty = 1 - (correlations[np.ix_(others, chosen[:size])] ** 2).max(axis=1)
        assert chosen[size] == others[np.argmax(gains * novelty)]
    used = put(np.isin(np.arange(12), chosen)[None])
    weights = to_host(ridge_weights(values, shares, moments, used, sum_to_zero=True))
    assert_allclose(weights[0, 0, chosen], solved(chosen)[1], atol=1e-12)


def test_markers_validates_the_panel_that_train_makes():
    cohort, _, _ = halves()
    panels = og.markers(cohort, repeats=2).panels.set_index("size")
    for size in (1, 5, 20):
        result = og.evaluate(cohort, methods="panel", top=size, repeats=2)
        assert panels.loc[size, "auc"] == pytest.approx(cohorts.mean(result, "panel", "auc"))
        model = og.train(cohort, method="panel", top=size)
        assert set(panels.loc[size, "features"].split(", ")) == set(model.explain().weights["feature"])
    best = panels["balanced_accuracy"].idxmax()
    near = (
        panels["balanced_accuracy"]
        >= panels.loc[best, "balanced_accuracy"] - panels.loc[best, "standard_error"]
    )
    assert list(panels.index[panels["smallest"]]) == [near.idxmax()]


def test_noise_scores_chance_at_every_size():
    nulls = [cohorts.cohort(60, 500, effect=0, counts=True, seed=seed) for seed in range(12)]
    scores = pd.concat(og.markers(null, repeats=1).panels for null in nulls).groupby("size")[
        "balanced_accuracy"
    ]
    assert_allclose(scores.mean(), 0.5, atol=0.07)


def test_the_estimator_is_the_method():
    cohort, new, _ = halves()
    fitted = og.PanelClassifier(scale="counts").fit(cohort.to_frame(), cohort.sheet["label"])
    model = og.train(cohort, method="panel")
    assert_allclose(fitted.predict_proba(new), model.predict(new).filter(regex="^p_"), atol=1e-9)
    assert_allclose(
        np.r_[fitted.coef_[0, fitted.features_], fitted.intercept_], model.formula()["tumor"], atol=1e-9
    )


@parametrize_with_checks([og.PanelClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
