"""The papers' comparison methods, and any scikit-learn classifier as a method."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, FastICA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import omicsgpu as og
from omicsgpu.methods.classify import peers
from omicsgpu.methods.classify.components import _pls_rotations
from omicsgpu.methods.classify.library import seeded_clone
from omicsgpu.methods.naming import spec_named
from omicsgpu.methods.select.information_gain import InformationGain
from omicsgpu.methods.select.neighbours import ReliefF
from omicsgpu.methods.select.scoring import SNR
from omicsgpu.methods.spec import MethodSettings
from tests import cohorts

PAIRS = ["snr-knn", "infogain-rbf-svm", "relieff-gp", "simba-svm", "gra-mlp", "snr-adaboost"]
METHODS = ["pca-svm", "ica-svm", "nfs-svm", "pls-lr", "rusboost", *PAIRS]
QUICK = {"folds": 2, "repeats": 1}


pytestmark = pytest.mark.usefixtures("few_trees")


class PLSScores(PLSRegression):
    def fit_transform(self, X, y):
        return self.fit(X, np.eye(y.max() + 1)[y]).transform(X)


class HighestMeans(BaseEstimator):
    def fit(self, X, y):
        self.kept_ = np.argsort(-X.mean(axis=0))[: X.shape[1] // 10]
        return self

    def transform(self, X):
        return X[:, self.kept_]


@pytest.mark.filterwarnings("ignore:FastICA did not converge")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_component_methods_are_scikit_learns(n_classes):
    svm = SVC(kernel="linear", class_weight="balanced", tol=1e-10, break_ties=True)
    logistic = LogisticRegression(class_weight="balanced", solver="newton-cg", tol=1e-10)
    pipelines = {
        "pca-svm": make_pipeline(PCA(0.95), svm),
        "ica-svm": make_pipeline(PCA(0.95), FastICA(whiten="unit-variance", max_iter=20), svm),
        "nfs-svm": make_pipeline(HighestMeans(), StandardScaler(with_std=False), svm),
        "pls-lr": make_pipeline(PLSScores(10, scale=False, tol=1e-20, max_iter=10_000), logistic),
    }
    cohort = cohorts.cohort(45, 200, effect=0.7, n_classes=n_classes, counts=True)
    ours, theirs = (
        og.evaluate(
            cohort, methods=methods, normalize="tmm", filter="none", priors="training", **QUICK
        ).predictions
        for methods in (list(pipelines), pipelines)
    )
    # libsvm keeps its kernel in float32.
    cohorts.assert_same_predictions(ours, theirs, 1e-5)
    cohorts.assert_same_predictions(*(rows[rows["method"] == "pls-lr"] for rows in (ours, theirs)), 1e-8)


@pytest.mark.filterwarnings("error")
def test_pls_that_runs_out_of_components_is_quiet_and_stable():
    values, sheet = cohorts.frames(20, 60_000)
    given, turned = (
        og.evaluate(cohorts.read(frame, sheet), methods="pls-lr", **QUICK)
        for frame in (values, values.iloc[:, ::-1])
    )
    cohorts.assert_same_predictions(given.predictions, turned.predictions)


@pytest.mark.slow
def test_full_size_rusboost_is_imbalanced_learns():
    values, sheet = cohorts.frames(40, 12, effect=0.8)
    train, test = cohorts.read(values[:32], sheet[:32]), cohorts.read(values[8:], sheet[8:])
    rows = og.evaluate(train, test=test, methods="rusboost", seed=3).predictions
    tree = DecisionTreeClassifier(min_samples_leaf=5, random_state=3)
    from imblearn.ensemble import RUSBoostClassifier

    peer = RUSBoostClassifier(tree, n_estimators=1000, learning_rate=0.1, random_state=3)
    peer.fit(values[:32], sheet["label"][:32])
    assert len(peer.estimators_) > 8
    assert_allclose(rows.filter(regex="^p_"), peer.predict_proba(values[8:]), rtol=0, atol=1e-12)


def test_the_svm_on_a_panel_of_everything_is_the_svm():
    result = og.evaluate(cohorts.cohort(40, 30), methods=["svm", "snr-svm"], top=30, **QUICK)
    plain, panel = (rows["score"] for _, rows in result.predictions.groupby("method"))
    # libsvm keeps its kernel in float32.
    assert_allclose(panel, plain, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_noise_scores_chance():
    results = [
        og.evaluate(cohorts.cohort(60, 150, effect=0, counts=True, seed=seed), methods=METHODS, **QUICK)
        for seed in range(8)
    ]
    for method in METHODS:
        # One run's standard deviation is about 0.08, so this is three standard errors.
        assert np.mean([cohorts.mean(result, method) for result in results]) == pytest.approx(0.5, abs=0.085)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_signal_is_found_in_another_cohort(n_classes):
    values, sheet = cohorts.frames(120, 30, effect=2, n_classes=n_classes)
    values.iloc[:, :10] += 5
    train, test = cohorts.read(values[::2], sheet[::2]), cohorts.read(values.iloc[1::2, ::-1], sheet[1::2])
    result = og.evaluate(train, test=test, methods=[*METHODS, RidgeClassifier()])
    assert result.metrics["mean"].xs("balanced_accuracy", level="metric").drop("majority").min() > 0.8


@pytest.mark.slow
def test_workers_give_the_same_predictions():
    cohort, methods = cohorts.cohort(30, 60, effect=0.5, counts=True), [*METHODS, RidgeClassifier()]
    apart, here = (og.evaluate(cohort, methods=methods, **where, **QUICK) for where in ({"workers": 1}, {}))
    cohorts.assert_same_predictions(apart.predictions, here.predictions)


def test_every_classifier_shares_its_selectors_one_selection(monkeypatch):
    calls, select = [], SNR.select
    monkeypatch.setattr(SNR, "select", lambda *args: calls.append(len(args[1])) or select(*args))
    names = [f"snr-{classifier}" for classifier in ("gp", "knn", "mlp", "rbf-svm", "adaboost", "svm")]
    og.evaluate(cohorts.cohort(30, 40), methods=names, permutations=2, **QUICK)
    assert calls == [2, 4]


def test_names_have_other_spellings():
    for name, selector, build in [
        ("ReliefF_kNN", ReliefF(), peers.knn),
        ("ig-rbf", InformationGain(), peers.rbf_svm),
    ]:
        method = spec_named(name).build(MethodSettings(priors="training"))
        assert (method.selector, method.classifier.build) == (selector, build)
    assert spec_named("information-gain+linear-svm").name == "infogain-svm"
    assert spec_named("PLS-LLR").name == "pls-lr"


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("snr-forest", "Unknown method 'snr-forest'.*pls-lr.*relieff.*adaboost"),
        (["svm", "rusboost"], r"needs imbalanced-learn.*\.\[compare\]"),
        ("relieff-gp", r"needs fast-select.*\.\[compare\]"),
        ([SVC], r"write SVC\(\)"),
        ([PCA()], "not PCA"),
        ([None], "not None"),
        ({"majority": "svm"}, "cannot be called 'majority'"),
        ({}, "No method"),
    ],
)
def test_bad_methods_are_refused_before_reading(monkeypatch, methods, message):
    for library in ("imblearn", "fast_select"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(og.InputError, match=message):
        og.evaluate("no such file", methods=methods)


@pytest.mark.parametrize("method", ["rusboost", "simba-knn", RidgeClassifier()])
def test_a_fold_in_memory_must_fit_the_budget(method):
    with pytest.raises(og.InputError, match="copy of the matrix: it needs"):
        og.evaluate(cohorts.cohort(40, 5000), methods=method, memory="4MB", **QUICK)


def test_an_estimator_gets_its_folds_log_values_and_is_not_changed():
    seen = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            seen.append((X, y))
            return self

        def predict(self, X):
            return np.ones(len(X), int)

    (values, sheet), spy = cohorts.frames(20, 30, counts=True), Spy()
    cohort = cohorts.read(values.iloc[:, ::-1], sheet)
    rows = og.evaluate(cohort, methods=spy, filter="none", **QUICK).predictions
    logs = np.log2((values + 0.5).div(values.sum(axis=1) + 1, axis=0) * 1e6)
    for (X, y), (_, test) in zip(seen, rows.groupby("fold"), strict=True):
        assert_allclose(X, logs.drop(test["sample"]), rtol=0, atol=1e-12)
        assert list(y) == [0] * 5 + [1] * 5
    assert set(rows["predicted"]) == {"tumor"} and rows["p_tumor"].isna().all() and not vars(spy)


def test_estimators_get_distinct_names_and_a_score_per_class():
    methods = [SVC(), "svm", SVC(decision_function_shape="ovo"), OutputCodeClassifier(SVC(), code_size=4)]
    methods.append(make_pipeline(StandardScaler(), "passthrough", KNeighborsClassifier()))
    result = og.evaluate(cohorts.cohort(60, 10, effect=3, n_classes=4), methods=methods, **QUICK)
    names = ["SVC", "svm", "SVC-2", "OutputCodeClassifier", "StandardScaler+KNeighborsClassifier"]
    assert result.about["settings"]["methods"] == names
    assert min(cohorts.mean(result, name) for name in names) > 0.9


def test_only_missing_seeds_are_filled_in():
    steps = make_pipeline(PCA(2, random_state=1), RandomForestClassifier())
    search = GridSearchCV(steps, {}, cv=KFold(shuffle=True))
    seeded = seeded_clone(search, 7)
    assert [part.random_state for part in (*seeded.estimator, seeded.cv)] == [1, 7, 7]
    assert [part.random_state for part in (*search.estimator, search.cv)] == [1, None, None]


def test_an_estimator_that_cannot_fit_is_named():
    with pytest.raises(og.InputError, match="wide cannot be fitted on a training fold of 10 samples"):
        og.evaluate(cohorts.cohort(20, 30), methods={"wide": make_pipeline(PCA(25), SVC())}, **QUICK)


def test_pls_takes_no_component_that_does_not_covary_with_the_class():
    values = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert_allclose(abs(_pls_rotations(values, np.eye(2)[[0, 0, 1, 1]], 10)), [[1], [0]], atol=1e-12)
    assert _pls_rotations(values, np.eye(2)[[0, 1, 1, 0]], 10).shape == (2, 0)
