import subprocess
import sys

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.methods.classify import auto
from tests import cohorts


def test_noise_scores_chance_and_gets_no_confidence():
    results = [
        og.evaluate(cohorts.cohort(60, 1500, effect=0, seed=seed), methods="auto", repeats=1)
        for seed in range(10)
    ]
    # The mean of 600 fair coins has a standard deviation of 0.02, which cross-validation widens a little.
    assert abs(np.mean([cohorts.mean(result, "auto") for result in results]) - 0.5) < 0.06
    assert np.mean([abs(result.predictions["p_tumor"] - 0.5).mean() for result in results]) < 0.1


@pytest.mark.parametrize(("n_markers", "effect", "lead"), [(3, 2.0, 0.15), (3000, 0.16, -0.03)])
def test_sparse_signals_beat_the_svm_and_dense_ones_match_it(n_markers, effect, lead):
    rng, labels = np.random.default_rng(0), np.arange(660) % 2
    values = rng.standard_normal((660, 3000))
    values[:, :n_markers] += effect * labels[:, None]
    ours, svm = (
        model.fit(values[:60], labels[:60]).score(values[60:], labels[60:])
        for model in (og.AutoClassifier(), og.LinearSVM())
    )
    assert ours > max(0.7, svm + lead)


def test_probabilities_are_calibrated_for_equal_priors():
    rng, labels = np.random.default_rng(0), np.r_[np.arange(400) % 5 == 0, np.arange(4000) % 2]
    values = rng.standard_normal((4400, 50)) + labels[:, None] * (np.arange(50) < 3)
    model = og.AutoClassifier().fit(values[:400], labels[:400])
    claimed = model.predict_proba(values[400:])[:, 1]
    for fifth in np.split(np.argsort(claimed), 5):
        assert abs(claimed[fifth].mean() - labels[400:][fifth].mean()) < 0.1
    assert claimed.std() > 0.2


def test_the_unit_of_the_values_does_not_matter():
    values, sheet = cohorts.frames(effect=0.5)
    same, scaled = (
        og.AutoClassifier().fit(X, sheet["label"]).predict_proba(X) for X in (values, values / 50 + 9)
    )
    np.testing.assert_allclose(scaled, same, atol=1e-6)


@pytest.mark.parametrize("ranked", [False, True])
def test_the_filter_keeps_low_counts_out_of_the_panel(ranked):
    counts, sheet = cohorts.frames(effect=0, counts=True)
    counts["g0000"], counts["g0001"] = 4 * (sheet["label"] == "tumor").to_numpy(), 500
    whole = cohorts.folds_of(cohorts.read(counts, sheet), normalize="rank" if ranked else "cpm")
    filtered, unfiltered = (auto.Auto(name).fit(whole).panel for name in ("expressed", "none"))
    assert 0 not in filtered.features
    assert unfiltered.features[abs(unfiltered.weights[:, 1]).argmax()] == 0
    # A constant count's log-CPM is nothing but the sample's depth.
    assert 1 not in unfiltered.features


def test_the_methods_need_no_scikit_learn():
    code = "import sys, omicsgpu.methods.catalogue; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("cervical", {}, 0.95),
        ("montpick", {"label": "sex"}, 0.97),
        ("gse50760_colorectal", {"scale": "linear"}, 0.87),
    ],
)
def test_real_cohorts(shared, name, options, least):
    result = og.evaluate(cohorts.real(shared, name, **options), methods="auto", repeats=2)
    assert cohorts.mean(result, "auto") > least


def test_a_small_class_is_called_as_often_as_a_large_one():
    rng, labels = np.random.default_rng(0), np.arange(510) % 11 == 0
    new_labels, shares = np.arange(400) % 2 == 0, []
    for _ in range(4):
        train, new = (
            rng.standard_normal((len(y), 300)) + y[:, None] * (np.arange(300) < 20)
            for y in (labels[:110], new_labels)
        )
        shares.append(og.AutoClassifier().fit(train, labels[:110]).predict(new).mean())
    assert 0.42 < np.mean(shares) < 0.58
