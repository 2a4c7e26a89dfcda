"""The promises of `evaluate`: no leak, and the same answer however the work is cut up."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import omicsgpu as og
from omicsgpu.engine.source import Source
from omicsgpu.options import NORMALIZATIONS
from tests import cohorts

METHODS = ["svm", "dca-svm", "gra-gp"]


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
def test_noise_sorted_by_class_scores_chance(normalize):
    results = [
        og.evaluate(
            cohorts.with_genes(cohorts.cohort(60, 400, effect=0, counts=True, seed=seed)),
            methods=METHODS,
            repeats=1,
            normalize=normalize,
        )
        for seed in range(8)
    ]
    for method in METHODS:
        # One run's standard deviation is about 0.08, so this is three standard errors.
        assert np.mean([cohorts.mean(result, method) for result in results]) == pytest.approx(0.5, abs=0.085)


def test_the_same_noise_denoised_before_the_folds_does_not():
    values, sheet = cohorts.frames(60, 400, effect=0)
    values[:] = og.dca(values, order="given")
    assert cohorts.mean(og.evaluate(cohorts.read(values, sheet), methods="svm"), "svm") > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_signal_is_found(n_classes):
    result = og.evaluate(cohorts.cohort(60, 100, effect=2, n_classes=n_classes, counts=True), methods=METHODS)
    assert min(cohorts.mean(result, method) for method in METHODS) > 0.9


@pytest.mark.parametrize("normalize", NORMALIZATIONS)
def test_file_order_and_chunk_size_change_nothing(monkeypatch, normalize):
    values, sheet = cohorts.frames(effect=0.4, counts=True, paired=True)
    settings = {"methods": METHODS, "repeats": 2, "normalize": normalize}
    expected = og.evaluate(cohorts.with_genes(cohorts.read(values, sheet)), **settings)
    shuffled = values.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    cohorts.small_chunks(monkeypatch, 37)
    cohort = cohorts.read(shuffled, sheet.sample(frac=1, random_state=3))
    actual = og.evaluate(cohorts.with_genes(cohort), **settings)
    cohorts.assert_same_predictions(actual.predictions, expected.predictions)
    assert_allclose(actual.metrics, expected.metrics, rtol=0, atol=1e-9)


@pytest.mark.parametrize("normalize", ["cpm", "tmm", "median-ratio", "upper-quartile"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_equals_the_estimator_fitted_on_it(normalize, n_classes):
    values, sheet = cohorts.frames(48, effect=0.5, counts=True, n_classes=n_classes)
    labels = sheet.set_index("sample")["label"]
    result = og.evaluate(
        cohorts.read(values, sheet), methods=METHODS, folds=3, repeats=1, normalize=normalize, filter="none"
    )
    steps = {
        "svm": [og.LinearSVM()],
        "dca-svm": [og.DCASVM()],
        "gra-gp": [og.GRASelector(), og.GPClassifier()],
    }
    for (method, _), rows in result.predictions.groupby(["method", "fold"]):
        train, test = values.drop(rows["sample"]).sample(frac=1, random_state=0), values.loc[rows["sample"]]
        pipeline = make_pipeline(og.Voom(normalize, filter="none"), *steps[method]).fit(
            train, labels[train.index]
        )
        assert list(pipeline.predict(test)) == list(rows["predicted"])
        if method == "gra-gp":
            assert_allclose(pipeline.predict_proba(test), rows.filter(regex="^p_"), rtol=0, atol=1e-6)
        elif n_classes == 2:
            assert_allclose(pipeline.decision_function(test), rows["score"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("normalize", "n_classes"), [("cpm", 2), ("tmm", 3), ("median-ratio", 2), ("rank", 2)]
)
def test_cuda_gives_the_cpus_predictions(cuda, monkeypatch, normalize, n_classes):
    cohorts.small_chunks(monkeypatch, 50)
    cohort = cohorts.cohort(36, 120, effect=0.5, counts=True, n_classes=n_classes)
    on_gpu, on_cpu = (
        og.evaluate(cohort, folds=3, repeats=1, normalize=normalize, device=d) for d in ("cuda", "cpu")
    )
    assert (on_gpu.about["device"], on_cpu.about["device"]) == ("cuda", "cpu")
    cohorts.assert_same_predictions(on_gpu.predictions, on_cpu.predictions)


def test_the_svms_stream_the_matrix_once_however_many_folds(monkeypatch):
    streamed, chunk = [], Source.chunk
    monkeypatch.setattr(
        Source, "chunk", lambda source, span, raw: streamed.append(len(raw)) or chunk(source, span, raw)
    )
    cohorts.small_chunks(monkeypatch, 700)
    og.evaluate(cohorts.cohort(40, 3000), methods=["svm", "dca-svm"], repeats=3, device="cpu")
    assert sorted(streamed) == [200, 700, 700, 700, 700]


def test_scores_are_higher_for_the_positive_class():
    cohort = cohorts.cohort(effect=2)
    for positive in ("tumor", "normal"):
        rows = og.evaluate(cohort, repeats=1, positive=positive).predictions
        by_class = rows.groupby(["label", "method"])["score"].mean()
        assert (by_class[positive] > by_class.drop(positive).droplevel(0)).all()


def test_linear_values_are_logged_once():
    values, sheet = cohorts.frames()
    values = values + 10
    linear, log = og.read(2**values - 1, samples=sheet, scale="linear"), cohorts.read(values, sheet)
    cohorts.assert_same_predictions(*(og.evaluate(cohort, repeats=1).predictions for cohort in (linear, log)))


@pytest.mark.parametrize(("name", "scale"), [("tcga_prad_paired", "log"), ("gse50760_colorectal", "linear")])
def test_the_svm_on_real_cohorts_is_scikit_learns(shared, name, scale):
    cohort = cohorts.real(shared, name, scale=scale)
    values = cohort.to_frame() if scale == "log" else np.log2(cohort.to_frame() + 1)
    rows = og.evaluate(cohort, methods="svm", repeats=1, batch="none", priors="training").predictions
    for fold, test in rows.groupby("fold"):
        train = rows[rows["fold"] != fold]
        peer = SVC(kernel="linear", class_weight="balanced", tol=1e-8, break_ties=True)
        peer.fit(values.loc[train["sample"]].to_numpy(), train["label"])
        assert list(peer.predict(values.loc[test["sample"]].to_numpy())) == list(test["predicted"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published", "error"), [("cervical", 93.43, 1.28), ("montpick", 96.77, 0.71)]
)
def test_gra_gp_reproduces_its_paper(shared, name, published, error):
    result = og.evaluate(
        cohorts.real(shared, name),
        methods="gra-gp",
        repeats=30,
        group="none",
        filter="none",
        priors="training",
    )
    assert 100 * cohorts.mean(result, "gra-gp", "accuracy") == pytest.approx(published, abs=2 * error)
