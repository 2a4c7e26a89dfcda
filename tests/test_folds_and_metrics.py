import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as peer

import omicsgpu as og
from omicsgpu.evaluation.metrics import weighted_metrics, wilson
from omicsgpu.methods.base import Prediction
from omicsgpu.study.splits import repeated_folds
from tests import cohorts


@given(
    sizes=st.lists(st.integers(6, 60), min_size=2, max_size=5),
    n_folds=st.integers(2, 6),
    seed=st.integers(0, 9),
)
def test_folds_are_as_even_as_they_can_be(sizes, n_folds, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    splits = repeated_folds(labels, np.arange(len(labels)), n_folds=n_folds, repeats=1, seed=seed)
    counts = np.array([np.bincount(labels[split.test], minlength=len(sizes)) for split in splits])
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@given(seed=st.integers(0, 999))
def test_a_patient_is_never_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.choice(3, 120, p=[0.6, 0.25, 0.15]), rng.integers(45, size=120)
    for split in repeated_folds(labels, groups, n_folds=4, repeats=2, seed=seed):
        assert not set(groups[split.train]) & set(groups[split.test])
        assert len(split.train) + len(split.test) == 120
        assert set(labels[split.test]) == set(labels[split.train]) == {0, 1, 2}


def test_repeats_and_seeds_differ():
    labels = np.arange(40) % 2
    splits = [
        s for seed in (0, 1) for s in repeated_folds(labels, np.arange(40), n_folds=5, repeats=3, seed=seed)
    ]
    assert len({tuple(split.test) for split in splits}) == 30


@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_equal_scikit_learns(n_classes):
    values, sheet = cohorts.frames(61, 60, effect=0.35, n_classes=n_classes)
    result = og.evaluate(cohorts.read(values[8:], sheet[8:]), methods="gra-gp", repeats=3)
    classes = sorted(set(sheet["label"]))
    scored = classes[1:] if n_classes == 2 else classes

    def by_class(function, **extra):
        return lambda y, p: np.mean([function(y == c, p == c, zero_division=0, **extra) for c in scored])

    functions = {
        "accuracy": peer.accuracy_score,
        "balanced_accuracy": peer.balanced_accuracy_score,
        "sensitivity": by_class(peer.recall_score),
        "specificity": by_class(peer.recall_score, pos_label=False),
        "ppv": by_class(peer.precision_score),
        "npv": by_class(peer.precision_score, pos_label=False),
        "f1": by_class(peer.f1_score),
        "mcc": peer.matthews_corrcoef,
        "mutual_information": lambda y, p: peer.mutual_info_score(y, p) / np.log(2),
    }
    for name, function in functions.items():
        expected = np.mean(
            [function(rows.label, rows.predicted) for _, rows in result.predictions.groupby("repeat")]
        )
        assert cohorts.mean(result, "gra-gp", name) == pytest.approx(expected, abs=1e-12)
    folds = result.predictions.groupby(["repeat", "fold"])
    areas = [peer.roc_auc_score(rows.label == c, rows[f"p_{c}"]) for _, rows in folds for c in scored]
    assert cohorts.mean(result, "gra-gp", "auc") == pytest.approx(np.mean(areas), abs=1e-12)
    assert cohorts.mean(result, "majority") == pytest.approx(1 / n_classes)
    assert cohorts.mean(result, "majority", "accuracy") == pytest.approx(
        sheet[8:]["label"].value_counts().max() / 53
    )


def test_weights_count_as_repeated_samples_and_ties_as_half():
    rng = np.random.default_rng(0)
    labels, score, weights = np.arange(40) % 2, rng.integers(-2, 3, 40) + 0.5, rng.integers(1, 4, (40, 1))
    splits = repeated_folds(labels, np.arange(40), n_folds=2, repeats=1, seed=0)
    predictions = [Prediction(np.c_[-score, score][split.test]) for split in splits]
    ours = weighted_metrics(labels, splits, predictions, 1, weights.astype(float))
    areas = [
        peer.roc_auc_score(labels[s.test], score[s.test], sample_weight=weights[s.test, 0]) for s in splits
    ]
    assert ours["auc"][0] == pytest.approx(np.mean(areas))
    assert ours["mcc"][0] == pytest.approx(
        peer.matthews_corrcoef(labels, score > 0, sample_weight=weights[:, 0])
    )


@pytest.mark.parametrize("hits", [0, 7, 30])
def test_wilson_equals_scipys(hits):
    assert wilson(hits / 30, 30) == pytest.approx(tuple(binomtest(hits, 30).proportion_ci(method="wilson")))


def test_a_perfect_result_has_wilsons_interval_on_patients_however_many_repeats():
    for repeats in (1, 8):
        result = og.evaluate(cohorts.cohort(effect=4, paired=True), methods="svm", repeats=repeats)
        assert tuple(result.metrics.loc["svm", "accuracy"]) == pytest.approx((1, *wilson(1, 20)))


def test_no_training_fold_loses_a_class():
    rng, n_designs = np.random.default_rng(0), 0
    for _ in range(600):
        labels, groups = np.r_[0, 1, rng.integers(2, size=4)], rng.integers(4, size=6)
        if all(len(set(groups[labels == label])) > 1 for label in (0, 1)):
            n_designs += 1
            splits = repeated_folds(labels, groups, n_folds=2, repeats=1, seed=0)
            assert [set(labels[split.train]) for split in splits] == [{0, 1}] * 2
    assert n_designs > 300
