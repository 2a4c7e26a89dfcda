"""Classes that differ only in sequencing depth score chance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import omicsgpu as og
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.engine.source import log_values
from omicsgpu.engine.thinning import common_depths, lift, thinning_rates, unlifted
from omicsgpu.options import DEFAULT_METHODS
from tests import cohorts


def thinned(counts, share, seed):
    """Random labels, with one class's reads thinned."""
    rng = np.random.default_rng(seed)
    shallow = rng.permutation(len(counts)) % 2 == 1
    counts = counts.round().astype(int)
    counts[shallow] = rng.binomial(counts[shallow], share)
    return counts, cohorts.sheet_of(counts, np.where(shallow, "tumor", "normal"))


def low_counts(seed):
    rng = np.random.default_rng(seed)
    return cohorts.named(rng.poisson(np.exp(rng.normal(1.5, 2, 2000)) * rng.gamma(10, 0.1, (80, 2000))))


def accuracies(counts, sheet, filter="expressed"):
    result = og.evaluate(counts, samples=sheet, repeats=1, filter=filter)
    steps = [(og.GRASelector(), og.GPClassifier()), (og.LinearSVM(),)]
    pipelines = [make_pipeline(og.Voom(filter=filter), *own) for own in steps]
    return [cohorts.mean(result, method) for method in DEFAULT_METHODS] + [
        cross_val_score(pipeline, counts, sheet["label"]).mean() for pipeline in pipelines
    ]


@pytest.mark.parametrize("share", [0.5, 0.25])
def test_a_thinned_class_scores_chance(share):
    scores = [accuracies(*thinned(low_counts(seed), share, seed)) for seed in range(6)]
    assert np.mean(scores, axis=0).max() <= 0.58


@pytest.mark.slow
def test_tmm_does_not_bring_the_depth_back():
    nulls = [thinned(low_counts(seed), 0.25, seed) for seed in range(6)]
    results = [og.evaluate(counts, samples=sheet, repeats=1, normalize="tmm") for counts, sheet in nulls]
    assert max(np.mean([cohorts.mean(own, method) for own in results]) for method in DEFAULT_METHODS) <= 0.58


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tcga_kirc_mirna", "montpick"])
def test_depth_alone_makes_no_markers(shared, name):
    counts = cohorts.real(shared, name).to_frame()[:200]
    nulls = [thinned(counts, 0.25, seed) for seed in range(4)]
    tables = [
        og.markers(own, samples=sheet, panel_sizes=[], repeats=1, batch="none").all_features
        for own, sheet in nulls
    ]
    assert np.median([(table["fdr"] < 0.05).sum() for table in tables]) <= 1


def test_the_papers_protocol_is_fooled():
    assert min(accuracies(*thinned(low_counts(0), 0.25, 0), filter="none")) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["montpick", "tcga_luad_vs_lusc", "cervical"])
def test_real_samples_at_a_quarter_of_the_depth_score_chance(shared, name):
    counts = cohorts.real(shared, name).to_frame()
    assert np.mean([accuracies(*thinned(counts, 0.25, seed)) for seed in range(4)], axis=0).max() <= 0.58


@pytest.mark.parametrize("kept", [0.02, 0.25, 0.5])
def test_a_thinned_log_is_the_mean_of_the_digamma_function_over_all_thinnings(device, kept):
    counts = np.arange(400)
    expected = stats.binom.pmf(counts, counts[:, None], kept) @ special.digamma(counts + 1)
    rates = thinning_rates(np.array([1 / kept]), 1.0)
    logs = to_host(log_values(Device(device).put(counts[:, None]), "counts", rates))
    assert_allclose(logs[:, 0] * np.log(2) + np.log(kept), expected, atol=0.01)


def test_high_counts_and_shallow_samples_keep_vooms_value():
    counts = np.array([[0, 41], [3, 5000]])
    rates = thinning_rates(np.array([90.0, 400.0]), 100.0)
    assert np.array_equal(log_values(counts, "counts", rates), np.log2(counts + 0.5))


def test_lifting_can_be_undone():
    shifted, rates = np.arange(0.5, 200)[:, None].repeat(2, axis=1), np.array([0.1, 1.0])
    lifted = shifted.copy()
    lift(lifted, rates)
    assert_allclose(unlifted(lifted, rates), shifted, atol=1e-4)


def test_folds_that_choose_different_depths_each_get_their_own():
    counts, sheet = cohorts.frames(30, 200, counts=True)
    train = np.arange(30) % 5 != np.arange(5)[:, None]
    scaled = ((counts * factor).round().astype(int) for factor in np.geomspace(1, 4, 60))
    counts = next(own for own in scaled if len(set(common_depths(own.sum(axis=1).to_numpy(), train))) > 1)
    folds = [(np.flatnonzero(own), np.flatnonzero(~own)) for own in train]
    rows = og.evaluate(counts, samples=sheet, methods="auto", folds=folds).predictions
    for fold, own in enumerate(train, 1):
        alone = og.train(counts[own], samples=sheet).predict(counts[~own])
        assert_allclose(rows.loc[rows["fold"] == fold, "p_tumor"], alone["p_tumor"], rtol=0, atol=1e-6)
