"""Methods `elastic-net` and `random-forest`. tests/test_catalogue.py tests them for leaks and for file order."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier

import omicsgpu as og
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify import elastic_net, forest, screened
from omicsgpu.methods.spec import MethodSettings
from tests import cohorts
from tests.test_batches import batched
from tests.test_depth import low_counts, thinned
from tests.test_thresholds import unequal

METHODS = ["elastic-net", "random-forest"]
each_method = pytest.mark.parametrize("method", METHODS)
pytestmark = pytest.mark.usefixtures("small_forests")


@pytest.fixture
def small_forests(monkeypatch):
    monkeypatch.setattr(forest, "N_TREES", 60)
    monkeypatch.setattr(forest, "N_TRIAL_TREES", 12)


def training_of(values, labels):
    n_classes = labels.max() + 1
    return screened.Training(values, labels, 1 / (n_classes * np.bincount(labels))[labels], n_classes)


def mean_over(method, inputs, metric="balanced_accuracy"):
    results = [
        og.evaluate(values, samples=sheet, methods=method, repeats=1, **own) for values, sheet, own in inputs
    ]
    return np.mean([cohorts.mean(result, method, metric) for result in results])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_elastic_net_meets_the_conditions_of_its_optimum(monkeypatch, n_classes):
    """Where a weight is not 0 the gradient cancels the penalty's, and elsewhere it is within the L1 part's."""
    monkeypatch.setattr(elastic_net, "_SETTLED", 1e-9)
    monkeypatch.setattr(elastic_net, "_MOST_SWEEPS", 500)
    monkeypatch.setattr(elastic_net, "_GAP", 1e-12)
    values, sheet = cohorts.frames(45, 80, effect=0.5, n_classes=n_classes)
    labels = np.unique(sheet["label"], return_inverse=True)[1][7:]
    training = training_of(values.to_numpy()[7:] * np.arange(1, 81) + 5, labels)
    fit = elastic_net.ElasticNet().fit(training, 4)

    centred = training.values - training.weights @ training.values
    spreads = np.sqrt(training.weights @ centred**2)
    members = np.eye(n_classes)[labels]
    pulls = (training.weights[:, None] * centred / spreads).T
    half_penalty = elastic_net.PENALTY_SHARES[4] * abs(pulls @ members).max()
    residuals = members - softmax(fit.scores(training.values), axis=1)
    free = slice(1, None) if n_classes == 2 else slice(None)
    gradients = (pulls @ residuals)[:, free]
    weights = (fit.weights * spreads[:, None])[:, free]
    is_used = weights != 0
    assert 3 < is_used.sum() < is_used.size / 2
    assert_allclose(gradients[is_used], half_penalty * (np.sign(weights) + weights)[is_used], atol=1e-6)
    assert abs(gradients[~is_used]).max() <= half_penalty + 1e-6
    assert_allclose(training.weights @ residuals, 0, atol=1e-6)


def test_the_forest_votes_as_scikit_learns(monkeypatch):
    monkeypatch.setattr(forest, "N_TREES", 500)
    values, sheet = cohorts.frames(120, 25, effect=0.5)
    values = values.to_numpy()
    labels = (sheet["label"] == "tumor").to_numpy().astype(int)
    ours = forest.RandomForest().fit(training_of(values[::2], labels[::2]), 0).scores(values[1::2])
    theirs = (
        RandomForestClassifier(500, random_state=0).fit(values[::2], labels[::2]).predict_proba(values[1::2])
    )
    # Two shares of 500 votes differ with a standard deviation of at most 0.032.
    assert abs(ours - theirs).mean() < 0.032


@pytest.mark.slow
@each_method
def test_noise_scores_chance(method):
    nulls = [(*cohorts.frames(50, 2000, effect=0, seed=seed), {"scale": "log"}) for seed in range(6)]
    assert mean_over(method, nulls) == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
@each_method
def test_a_thinned_class_scores_chance(method):
    assert mean_over(method, [(*thinned(low_counts(seed), 0.25, seed), {}) for seed in range(6)]) <= 0.58


@pytest.mark.slow
@each_method
@pytest.mark.parametrize("design", [(40, 20, 4), (72, 4, 1)])
def test_a_batch_that_goes_with_the_class_scores_chance(method, design):
    nulls = [(*batched(*design, shift=2, seed=seed), {"scale": "log"}) for seed in range(8)]
    assert mean_over(method, nulls) == pytest.approx(0.5, abs=0.085)


@pytest.mark.slow
@each_method
def test_at_ten_to_one_neither_class_is_given_up(method):
    results = [og.evaluate(cohorts.read(*unequal(seed)), methods=method, repeats=1) for seed in range(6)]
    for name in ("sensitivity", "specificity"):
        assert np.mean([cohorts.mean(result, method, name) for result in results]) > 0.6


@pytest.mark.slow
@each_method
def test_inner_folds_keep_patients_together_and_repeat_the_screen(method):
    """If either failed, noise would seem to be learned in training, and the probabilities would be sure of it."""
    claims = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        twice = cohorts.named(rng.normal(rng.normal(size=(30, 3000)).repeat(2, axis=0), 0.1))
        sheet = cohorts.sheet_of(twice, np.repeat(["normal", "tumor"], 30)).assign(patient=np.arange(60) // 2)
        rows = og.evaluate(cohorts.read(twice, sheet), methods=method, repeats=1).predictions
        claims.append((rows["p_tumor"] - 0.5).abs().mean())
    assert np.mean(claims) < 0.12


@each_method
def test_several_classes_are_learned_in_batches_and_beat_their_permutations(method):
    values, sheet = cohorts.frames(45, 40, n_classes=3, counts=True)
    cohort = cohorts.read(values, sheet.assign(batch=np.arange(45) % 2))
    filters = list(warnings.filters)
    result = og.evaluate(cohort, methods=method, repeats=1, folds=3, permutations=3)
    assert cohorts.mean(result, method) > 0.8
    assert result.permutations[method].p == 1 / 4
    assert set(filters) <= set(warnings.filters)


@each_method
@pytest.mark.parametrize("n_features", [1, 10])
def test_classes_too_small_for_inner_folds_are_fitted(method, n_features):
    values, sheet = cohorts.frames(4, 30, effect=8)
    result = og.evaluate(
        cohorts.read(values.iloc[:, :n_features], sheet), methods=method, folds=2, group="none"
    )
    assert cohorts.mean(result, method) == 1


@each_method
def test_features_that_are_constant_in_training_give_even_odds(method):
    values, sheet = cohorts.frames(20, 10)
    values[:] = np.arange(1.0, 11)
    folds = cohorts.folds_of(
        og.read(values, samples=sheet, scale="log", group="none"), np.arange(20)[None] % 5 > 0
    )
    assert_allclose(CATALOGUE[method].build(MethodSettings()).held_out(folds).scores, 0.5, atol=0.1)


def test_the_seed_draws_the_forest():
    values, sheet = cohorts.frames(40, 30, effect=0.5)
    train = cohorts.read(values[::2], sheet)
    test = cohorts.read(values[1::2], sheet)
    first, again, other = (
        og.evaluate(train, test=test, methods="random-forest", seed=seed).predictions["score"]
        for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not np.allclose(first, other)


def test_a_trained_elastic_net_weighs_few_of_the_screened_features(monkeypatch):
    monkeypatch.setattr(screened, "SCREENED", 8)
    weights = og.train(cohorts.cohort(), method="elastic-net").explain().weights
    used = weights.loc[weights["weight"] != 0, "feature"]
    assert 2 < len(used) <= 8
    assert (used < "g0010").all()
