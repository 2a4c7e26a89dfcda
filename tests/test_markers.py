import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import omicsgpu as og
from tests import cohorts

QUICK = {"panel_sizes": [], "repeats": 1}


def test_feature_scores_equal_scipys(device):
    values, sheet = cohorts.frames(41, 30)
    values, tumor = values.round().clip(lower=0), (sheet["label"] == "tumor").to_numpy()
    scores = og.feature_scores(values, sheet["label"], device=device)
    test = stats.mannwhitneyu(values[tumor], values[~tumor], use_continuity=False, method="asymptotic")
    assert list(scores.columns) == ["ttest", "entropy", "bhattacharyya", "wilcoxon", "roc", "gra"]
    assert list(scores.index) == list(values.columns)
    assert_allclose(
        scores["ttest"], abs(stats.ttest_ind(values[tumor], values[~tumor], equal_var=False)[0]), atol=1e-9
    )
    assert_allclose(scores["wilcoxon"], stats.norm.isf(test.pvalue / 2), atol=1e-9)
    five = scores.iloc[:, :5]
    rescaled = (five - five.min()) / (five.max() - five.min())
    assert_allclose(scores["gra"], (0.5 / (1.5 - rescaled)).mean(axis=1), atol=1e-12)
    weighted = og.GRASelector(weights=[3, 0, 0, 1, 0], coefficient=0.2, device=device).fit(values, tumor)
    assert_allclose(weighted.scores_, (0.2 / (1.2 - rescaled)) @ np.array([0.75, 0, 0, 0.25, 0]), atol=1e-12)


def test_cervical_criteria(shared):
    expected = cohorts.reference(shared, "criteria_by_formula")
    scores = og.feature_scores(
        cohorts.reference(shared, "voom_plain_E").T, cohorts.reference(shared, "samples")["class"]
    )
    columns = [name if name in expected else f"{name}_textbook" for name in scores]
    assert_allclose(scores, expected[columns], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("counts", [True, False])
def test_a_constant_ranks_last_and_a_perfect_separator_first(counts):
    values, sheet = cohorts.frames(effect=0.5, counts=counts)
    values["constant"], values["separator"] = 50, np.where(sheet["label"] == "tumor", 900, 30)
    table = og.markers(cohorts.read(values, sheet), **QUICK).all_features
    assert list(table["feature"].iloc[[0, -1]]) == ["separator", "constant"]
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize("positive", ["tumor", "normal"])
def test_effects_are_of_the_named_class(positive):
    values, sheet = cohorts.frames(effect=1.5)
    result = og.markers(cohorts.read(values, sheet), positive=positive, panel_sizes=[1, 10], repeats=2)
    table, member = (
        result.all_features.set_index("feature").loc[values.columns],
        (sheet["label"] == positive).to_numpy(),
    )
    assert set(result.markers["feature"]) == set(values.columns[:10])
    assert set(table["class"]) == {positive}
    assert_allclose(table["log2_fold_change"], values[member].mean() - values[~member].mean(), atol=1e-10)
    assert_allclose(table["auc"], [roc_auc_score(member, values[name]) for name in values], atol=1e-12)
    assert (np.sign(table["moderated_t"]) == np.sign(table["log2_fold_change"])).all()
    assert table["selected"].sum() == pytest.approx(10)
    assert table["selected"][:10].min() > 0.8


def test_a_panels_accuracy_is_that_of_evaluate():
    cohort = cohorts.cohort(effect=0.5, counts=True)
    panels = og.markers(cohort, method="gra-gp", panel_sizes=[7, 2], repeats=2).panels.set_index("size")
    for size in (2, 7):
        result = og.evaluate(cohort, methods="gra-gp", top=size, repeats=2)
        assert panels.loc[size, "auc"] == pytest.approx(cohorts.mean(result, "gra-gp", "auc"))


def test_depth_alone_yields_no_markers():
    rng = np.random.default_rng(0)
    _, sheet = cohorts.frames(80)
    depth = np.where(sheet["label"] == "tumor", 2, 1) * rng.lognormal(0, 0.1, 80)
    means = depth[:, None] * rng.lognormal(1.5, 2, 3000) * rng.gamma(8, 1 / 8, (80, 3000))
    cohort = cohorts.read(pd.DataFrame(rng.poisson(means), index=sheet["sample"]), sheet)
    result = og.markers(cohort, **QUICK)
    assert (result.all_features["fdr"] < 0.05).sum() == 0
    assert "depth differs by class" in " ".join(result.about["notices"])
    assert (og.markers(cohort, filter="none", **QUICK).all_features["fdr"] < 0.05).sum() > 100


def test_a_patients_replicates_count_once():
    values, sheet = cohorts.frames(20, 2000, effect=0)
    copies = pd.concat([values.rename(index=lambda name, i=i: f"{name}_{i}") for i in range(4)])
    copies += np.random.default_rng(1).normal(0, 0.1, copies.shape)
    replicated = pd.concat([sheet] * 4).assign(patient=lambda rows: rows["sample"], sample=copies.index)
    p = og.markers(cohorts.read(copies, replicated), **QUICK).all_features["p"]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_a_batch_that_equals_the_class_is_left_out_with_a_notice():
    values, sheet = cohorts.frames()
    result = og.markers(cohorts.read(values, sheet.assign(batch=sheet["label"] + " lab")), **QUICK)
    assert result.about["settings"]["model"] == ("class",)
    assert "cannot allow for batch" in " ".join(result.about["notices"])


def test_dca_t_ranks_by_t_after_dca_and_tests_the_raw_values(device):
    values, sheet = cohorts.frames(30, 60)
    cohort, tumor = cohorts.read(values, sheet), (sheet["label"] == "tumor").to_numpy()
    table = og.markers(cohort, criterion="dca-t", device=device, folds=2, **QUICK).all_features
    denoised = og.dca(stats.zscore(values), device="cpu")
    t = pd.Series(abs(stats.ttest_ind(denoised[tumor], denoised[~tumor], equal_var=False)[0]), values.columns)
    assert list(table["feature"]) == list(t.sort_values(ascending=False).index)
    assert_allclose(table["dca_t"], t[table["feature"]], rtol=1e-7)
    plain = og.markers(cohort, device="cpu", **QUICK).all_features.set_index("feature")
    assert_allclose(table[["p", "auc"]], plain.loc[table["feature"], ["p", "auc"]], rtol=1e-9)


def test_more_classes_take_turns():
    top = og.markers(cohorts.cohort(60, effect=2, n_classes=3), top=6, **QUICK).markers
    assert list(top["class"]) == ["normal", "tumor", "x"] * 2
    assert [int(name[1:]) % 3 for name in top["feature"]] == [0, 1, 2] * 2


def test_counts_too_low_to_filter():
    values, sheet = cohorts.frames(counts=True)
    cohort = cohorts.read(values % 3, sheet)
    assert "rank all features" in " ".join(og.evaluate(cohort, repeats=1).about["notices"])
    with pytest.raises(og.InputError, match="--filter none"):
        og.markers(cohort)
