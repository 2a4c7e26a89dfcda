"""External cohorts, other ways to split, permutation tests and the audit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

import omicsgpu as og
from omicsgpu.data.design import design_of
from omicsgpu.evaluation import audit
from omicsgpu.evaluation.permutation import Shuffler
from omicsgpu.transforms.dca_settings import DCASettings
from tests import cohorts
from tests.test_dca import algorithm_1, profiles


@pytest.mark.parametrize("normalize", ["cpm", "tmm"])
def test_an_external_test_trains_on_the_shared_features(normalize):
    values, sheet = cohorts.frames(90, counts=True, n_classes=3)
    train, test = (
        values[:60:2].iloc[:, :250],
        values[1::2].drop(columns=values.columns[100:130]).iloc[::-1, ::-1],
    )
    result = og.evaluate(
        train,
        samples=sheet,
        test=test,
        test_samples=sheet.assign(label=sheet["label"].str.upper()),
        normalize=normalize,
        filter="none",
    )
    shared, labels = train.columns.intersection(test.columns), sheet.set_index("sample")["label"]
    pipeline = make_pipeline(og.Voom(normalize, filter="none"), og.DCASVM()).fit(
        train[shared], labels[train.index]
    )
    rows = result.predictions.query("method == 'dca-svm'")
    assert list(rows["sample"]) == list(values.index[1:60:2])
    assert_allclose(rows["score"], pipeline.decision_function(test.loc[rows["sample"], shared]), atol=1e-6)
    assert "left unscored: 'X (15)'" in " ".join(result.about["notices"])


def test_other_units_are_ranked_by_default():
    values, sheet = cohorts.frames(80, effect=2, counts=True)
    other = {"test": np.log2(values[1::2] / 7 + 1) * 3, "test_samples": sheet}
    result = og.evaluate(values[::2], samples=sheet, test_scale="log", **other)
    assert result.about["test"]["other_laboratory"] == 40
    assert cohorts.mean(result, "auto") > 0.9
    with pytest.raises(og.InputError, match="--test-scale"):
        og.evaluate(values[::2], samples=sheet, **other)


def test_an_option_that_does_not_reach_the_test_cohort_is_advised_for_convert(tmp_path):
    values, sheet = cohorts.frames(40, effect=2, counts=True)
    ambiguous, store = tmp_path / "other.tsv", tmp_path / "other.h5"
    values[1::2].T.astype(int).map("{:,}".format).to_csv(ambiguous, sep="\t")
    with pytest.raises(og.InputError, match="--decimal describes only the training cohort: `convert`"):
        og.evaluate(values[::2], samples=sheet, test=ambiguous, test_samples=sheet, decimal="point")
    og.convert(ambiguous, samples=sheet, decimal="point", out=store)
    assert cohorts.mean(og.evaluate(values[::2], samples=sheet, test=store), "auto") > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "test", "target"),
    [("tcga_brca_paired", "gse183947_breast", 0.95), ("tcga_coad_paired", "gse50760_colorectal", 0.85)],
)
def test_the_real_external_pairs(shared, train, test, target):
    train, test = cohorts.real(shared, train, scale="log"), cohorts.real(shared, test, scale="linear")
    assert cohorts.mean(og.evaluate(train, test=test, methods="auto"), "auto") >= target - 1e-12
    assert (
        cohorts.mean(og.evaluate(train, test=test, methods="svm", normalize="rank"), "svm") >= target - 1e-12
    )


def test_holding_out_a_batch_holds_out_its_patients():
    values, sheet = cohorts.frames(paired=True)
    sheet["batch"] = np.array(list("abc"))[np.arange(40) // 3 % 3]
    rows = og.evaluate(
        values, samples=sheet, scale="log", methods="svm", folds="batch", priors="training"
    ).predictions.merge(sheet)
    assert len(rows) == 40
    for _, test in rows.groupby("fold"):
        train = sheet[~sheet["patient"].isin(test["patient"])]
        own = values.loc[train["sample"]]
        centred = own - own.groupby(train["batch"].to_numpy()).transform("mean") + own.mean()
        fitted = og.LinearSVM(priors="training").fit(centred, train["label"])
        assert test["batch"].nunique() == 1
        assert_allclose(test["score"], fitted.decision_function(values.loc[test["sample"]]), atol=1e-6)
    with pytest.raises(og.InputError, match="leaves no sample of 'normal'"):
        og.evaluate(
            values, samples=sheet.assign(batch=sheet["label"]), scale="log", folds="batch", group="none"
        )


def test_halves_and_paired_differences():
    result = og.evaluate(cohorts.cohort(effect=0.6), methods=["svm", "gra-gp"], folds="halves", repeats=7)
    assert result.predictions.groupby(["method", "repeat", "label"]).size().tolist() == [10] * 28
    row = result.differences.set_index("metric").loc["accuracy"]
    assert row["mean"] == pytest.approx(
        cohorts.mean(result, row["method"], "accuracy") - cohorts.mean(result, row["versus"], "accuracy")
    )
    assert row["low"] < row["mean"] < row["high"]


@given(seed=st.integers(0, 999))
def test_permutations_respect_patients_and_batches(seed):
    rng = np.random.default_rng(seed)
    values, sheet = cohorts.frames(60, 12)
    sheet = sheet.assign(patient=rng.integers(35, size=60), batch=rng.integers(2, size=60))
    design = design_of(cohorts.read(values, sheet))
    sheet = sheet.assign(before=design.labels, after=Shuffler.of(design).draw(seed, range(1, 2))[0])
    mixed = sheet.groupby("patient")["before"].transform("nunique") > 1
    for key in ("patient", "batch"):
        within = sheet[mixed].groupby(key)[["before", "after"]].sum()
        assert within["before"].equals(within["after"])
    patients = (
        sheet[~mixed]
        .groupby("patient")
        .agg(
            before=("before", "first"),
            after=("after", "first"),
            kinds=("after", "nunique"),
            batches=("batch", lambda b: str(sorted(set(b)))),
        )
    )
    among = patients.groupby("batches")[["before", "after"]].sum()
    assert (patients["kinds"] == 1).all()
    assert among["before"].equals(among["after"])


@pytest.mark.slow
@pytest.mark.parametrize("structure", ["plain", "batches"])
def test_p_values_are_uniform_under_the_null(structure):
    values = []
    for seed in range(60):
        X, sheet = cohorts.frames(24, 30, effect=0, seed=seed)
        if structure == "batches":
            # The batch shows in the data and goes with the class, which a test across batches would mistake for signal.
            sheet["batch"] = np.r_[[0] * 9, [1] * 3, [0] * 3, [1] * 9]
            X += 2 * sheet["batch"].to_numpy()[:, None] * (np.arange(30) < 5)
        result = og.evaluate(
            cohorts.read(X, sheet), methods="svm", folds=2, repeats=1, permutations=19, seed=seed
        )
        test = result.permutations["svm"]
        # Accuracy is discrete, and the p-value counts ties against itself. Breaking them at random gives a uniform.
        ties = 1 + np.isclose(test.permuted, test.observed).sum()
        values.append(test.p - np.random.default_rng(seed).random() * ties / 20)
    assert stats.kstest(values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("normalize", ["tmm", "rank"])
def test_a_signal_beats_every_permutation(normalize):
    cohort = cohorts.cohort(effect=2, counts=True, paired=True)
    result = og.evaluate(cohort, folds=3, repeats=1, permutations=9, normalize=normalize)
    for method, test in result.permutations.items():
        assert (test.p, test.observed) == pytest.approx((0.1, cohorts.mean(result, method)))
        assert test.permuted.mean() == pytest.approx(0.5, abs=0.13)


def test_a_batch_that_equals_the_class_cannot_be_permuted():
    values, sheet = cohorts.frames()
    cohort = cohorts.read(values, sheet.assign(batch=sheet["label"]))
    with pytest.raises(og.InputError, match="cannot be told apart"):
        og.evaluate(cohort, permutations=9)
    assert "class and batch cannot be told apart" in og.audit(cohort, repeats=1).verdict


def test_the_audit_of_montpick(shared):
    result = og.audit(cohorts.real(shared, "montpick"), repeats=1)
    assert "class and batch cannot be told apart" in result.verdict
    assert result.checks.set_index("check").loc["batch_only", "balanced_accuracy"] == 1


@pytest.mark.slow
def test_the_audit_of_sorted_noise():
    values, sheet = cohorts.frames(160, 2000, effect=0)
    names = dict(zip(values.index, np.random.default_rng(0).permutation(values.index), strict=True))
    result = og.audit(
        cohorts.read(values.rename(index=names), sheet.replace(names)), repeats=2, permutations=19
    )
    score = result.checks.set_index("check")["balanced_accuracy"]
    assert (score[["published_file_order", "published_noise"]] > 0.95).all()
    assert score["selected_first"] > 0.7
    assert score[["svm", "dca-svm", "gra-gp", "permuted", "published_shuffled"]].between(0.38, 0.62).all()
    assert "not been shown to be above chance" in result.verdict
    assert result.duplicates.empty


def test_the_audit_finds_duplicates_and_depth():
    values, sheet = cohorts.frames(counts=True)
    values.iloc[20:] *= 3
    values.iloc[1], values.iloc[31] = values.iloc[0], values.iloc[30] + 1
    assert og.audit(cohorts.read(values, sheet), repeats=1, permutations=1).duplicates["kept_together"].all()
    result = og.audit(cohorts.read(values, sheet), group="none", repeats=1, permutations=19)
    assert result.duplicates[["sample", "twin", "kept_together"]].to_numpy().tolist() == [
        ["s000", "s001", True],
        ["s030", "s031", False],
    ]
    assert "depth alone also predicts" in result.verdict


@pytest.mark.parametrize("mode", ["periodization", "zero"])
def test_the_audits_shortcut_is_the_published_protocol(mode):
    X, order, settings = profiles(30, 200), np.random.default_rng(0).permutation(30), DCASettings(mode=mode)
    ours = audit.published_dca(audit.coordinates(X @ X.T), order, settings).T
    literal = pd.DataFrame(algorithm_1(X[order], mode=mode), order).sort_index().to_numpy()
    ours, literal = ours - ours.mean(axis=0), literal - literal.mean(axis=0)
    assert_allclose(ours @ ours.T, literal @ literal.T, atol=1e-6)


@pytest.mark.parametrize("n_features", [3, 50])
def test_the_audits_noise_has_the_gram_matrix_of_real_noise(n_features):
    rng = np.random.default_rng(0)
    grams = np.array([(z := audit.noise(n_features, 6, rng)).T @ z for _ in range(4000)]) / n_features
    assert_allclose(grams.mean(axis=0), np.eye(6), atol=0.06)
    assert_allclose(grams.var(axis=0) * n_features, 1 + np.eye(6), rtol=0.2)


@pytest.mark.parametrize("batches", [list("ab" * 5 + "a" * 10 + "ba" * 5 + "b" * 10), [""] * 40, range(40)])
def test_split_pairs_and_unknown_batches_can_be_permuted(batches):
    values, sheet = cohorts.frames(effect=2, paired=True)
    cohort = cohorts.read(values, sheet.assign(batch=batches))
    assert og.evaluate(cohort, methods="svm", repeats=1, permutations=19).permutations["svm"].p == 0.05


def test_training_samples_in_the_test_cohort_are_left_out():
    values, sheet = cohorts.frames(effect=0)
    test = {
        "test_samples": sheet.assign(sample="new " + sheet["sample"]),
        "test_scale": "log",
        "methods": "svm",
    }
    training, renamed = cohorts.read(values[::2], sheet), values.add_prefix("new ", axis=0).iloc[:, ::-1]
    assert list(og.evaluate(training, test=renamed, **test).predictions["sample"]) == list(
        renamed.index[1::2]
    )
    with pytest.raises(og.InputError, match="Every test sample"):
        og.evaluate(training, test=renamed[::2], **test)


def test_a_distant_test_cohort_of_one_class_gets_notices_and_no_false_metrics():
    values, sheet = cohorts.frames(effect=2)
    result = og.evaluate(
        cohorts.read(values[::2], sheet), test=cohorts.read(values[21::2] + 6, sheet), methods="svm"
    )
    assert all(
        words in " ".join(result.about["notices"]) for words in ("no sample of 'normal'", "in other units")
    )
    assert result.metrics.loc["svm"].loc[["specificity", "npv", "mcc", "auc"]].isna().all(axis=None)


def test_an_interval_counts_only_the_patients_who_were_tested():
    result = og.evaluate(cohorts.cohort(60, effect=4), methods="svm", folds="halves", repeats=1)
    assert result.metrics.loc[("svm", "accuracy"), "low"] == pytest.approx(0.886, abs=1e-3)


@pytest.mark.parametrize("normal", ["HealthyControl", "NormalTissue", "NonTumor"])
def test_a_rare_control_class_in_camel_case_is_not_positive(normal):
    values, sheet = cohorts.frames()
    design = design_of(cohorts.read(values[10:], sheet.replace({"normal": normal})))
    assert design.classes[design.positive] == "tumor"


def test_a_permutation_is_the_same_in_any_batch(monkeypatch):
    values, sheet = cohorts.frames(24, 30, effect=0.3)
    cohort = cohorts.read(
        values,
        sheet.assign(
            patient=np.arange(24) % 12,
            batch=np.arange(24) % 3 + (np.arange(24) % 12 < 6) * (np.arange(24) // 12),
        ),
    )
    shuffler = Shuffler.of(design_of(cohort))
    assert np.array_equal(shuffler.draw(3, range(1, 9))[5:], shuffler.draw(3, range(6, 9)))
    together = og.evaluate(cohort, repeats=2, folds=3, permutations=4)
    monkeypatch.setattr("omicsgpu.device.memory._CPU_BATCH_BYTES", 1)
    monkeypatch.setattr("omicsgpu.device.memory._CPU_PASS_BYTES", 1)
    apart = og.evaluate(cohort, repeats=2, folds=3, permutations=4)
    cohorts.assert_same_predictions(apart.predictions, together.predictions)
    for name, test in together.permutations.items():
        assert np.array_equal(apart.permutations[name].permuted, test.permuted)
