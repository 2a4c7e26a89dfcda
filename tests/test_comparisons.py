"""The papers' comparison methods, and any scikit-learn classifier as a method."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import entropy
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
from omicsgpu.data.design import design_of
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation.runner import training_folds
from omicsgpu.methods.catalogue import MethodSettings, method_named, methods_named
from omicsgpu.methods.classify import peers
from omicsgpu.methods.classify.library import seeded_clone
from omicsgpu.methods.select import scoring as selection
from omicsgpu.methods.select.information_gain import InformationGain, information_gain
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.methods.select.neighbours import ReliefF, Simba
from omicsgpu.methods.select.scoring import NFS, SNR
from omicsgpu.study.splits import Split
from omicsgpu.workflows.setup import study_of
from tests import cohorts

SELECTORS = [SNR, InformationGain, ReliefF, Simba, NFS]
PAIRS = ["snr-knn", "infogain-rbf-svm", "relieff-gp", "simba-svm", "gra-mlp", "snr-adaboost"]
METHODS = ["pca-svm", "ica-svm", "nfs-svm", "pls-lr", "rusboost", *PAIRS]
QUICK = {"folds": 2, "repeats": 1}


@pytest.fixture(autouse=True)
def few_trees(request, monkeypatch):
    if "full_size" not in request.node.name:
        build = peers.rusboost
        monkeypatch.setattr(peers, "rusboost", lambda labels: build(labels).set_params(n_estimators=8))


def folds_of(cohort, *splits, normalize="cpm"):
    design = design_of(cohort)
    splits = splits or [Split.everyone(cohort.n_samples)]
    study = study_of(design.cohort, Engine(), normalize)
    return training_folds(study, [design.labels] * len(splits), design.groups, splits, normalize)


def all_scores(selector, trainings):
    features = np.arange(trainings[0].study.source.n_features)
    return list(selector.scores(trainings, iter([features] * len(trainings))))


def every(step, n_samples=40):
    return Split(1, 1, np.flatnonzero(np.arange(n_samples) % step), np.arange(0, n_samples, step))


@pytest.mark.parametrize(
    ("selector", "table", "column", "tolerance"),
    # fast-select sums in float32.
    [(ReliefF(), "relieff", "skrebate", 1e-6), (SNR(), "criteria_by_formula", "snr", 1e-12)],
)
def test_scores_match_the_reference(shared, selector, table, column, tolerance):
    trainings = folds_of(cohorts.real(shared, "cervical"))
    expected = cohorts.reference(shared, table)[column]
    assert len(expected) == trainings[0].study.source.n_features
    assert_allclose(all_scores(selector, trainings)[0][0], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("normalize", ["cpm", "tmm"])
def test_streamed_moments_equal_each_folds_own(monkeypatch, normalize):
    cohorts.small_chunks(monkeypatch, 23)
    monkeypatch.setattr(selection, "_SCORE_BYTES", 16 * 3 * 100 * 2)
    cohort = cohorts.cohort(40, 100, n_classes=3, counts=True)
    trainings = folds_of(cohort, every(3), every(4), every(5), normalize=normalize)
    for fold, means, ratios in zip(trainings, *(all_scores(s(), trainings) for s in (NFS, SNR)), strict=True):
        values = fold.values(np.arange(cohort.n_features))
        assert_allclose(means[0], values.mean(axis=0), rtol=1e-12)
        for label, actual in enumerate(ratios):
            a, b = values[fold.labels == label], values[fold.labels != label]
            expected = abs(a.mean(axis=0) - b.mean(axis=0)) / (a.std(axis=0, ddof=1) + b.std(axis=0, ddof=1))
            assert_allclose(actual, expected, rtol=0, atol=1e-11)


def test_snr_without_spread_is_nothing_or_everything():
    values = np.array([[0.1, 0.1, 0.1, 0.1, 7], [0.1, 0.1, 0.3, 0.3, 7], [1, 3, 5, 7, 0]])
    [[ratios]] = SNR.statistic(values, [(np.arange(4), np.array([0, 0, 1, 1]))])
    assert_allclose(ratios, [0, np.inf, 2**0.5])


def literal_gain(values, labels):
    def bits(part):
        return entropy(np.bincount(part), base=2)

    def leaves(x, y):
        cuts = [(y[x < cut], y[x >= cut], cut) for cut in np.unique(x)[1:]]
        if not cuts:
            return [y]
        a, b, cut = min(cuts, key=lambda c: round(len(c[0]) * bits(c[0]) + len(c[1]) * bits(c[1]), 9))
        gain, (k, ka, kb) = (
            bits(y) - (len(a) * bits(a) + len(b) * bits(b)) / len(y),
            map(len, map(set, (y, a, b))),
        )
        if gain <= (
            np.log2(len(y) - 1) + np.log2(3**k - 2) - k * bits(y) + ka * bits(a) + kb * bits(b)
        ) / len(y):
            return [y]
        return leaves(x[x < cut], a) + leaves(x[x >= cut], b)

    return bits(labels) - sum(len(leaf) * bits(leaf) for leaf in leaves(values, labels)) / len(labels)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_information_gain_follows_its_definition(n_classes):
    rng, labels = np.random.default_rng(0), np.arange(48) % n_classes
    # Two bumps per class need several cuts, and rounding makes ties.
    bumps = labels + n_classes * rng.integers(2, size=(24, 48)) * (np.arange(24)[:, None] % 2)
    values = (2 * (bumps + np.linspace(0, 1.5, 24)[:, None] * rng.standard_normal((24, 48)))).round()
    expected = np.array([literal_gain(row, labels) for row in values])
    assert expected.max() == pytest.approx(np.log2(n_classes)) and (expected < 1e-12).any()
    assert_allclose(information_gain(values, labels), expected, rtol=0, atol=1e-12)


def test_simba_follows_its_definition():
    rng, labels = np.random.default_rng(1), np.arange(30) % 3
    values = rng.standard_normal((30, 20)) + 3 * (labels[:, None] == np.arange(20))
    values[3] = values[0]
    w = np.ones(20)
    for i in np.random.default_rng(5).permutation(30):
        distance = np.sqrt((w**2 * (values - values[i]) ** 2).sum(axis=1))
        h = min((j for j in range(30) if labels[j] == labels[i] and j != i), key=distance.__getitem__)
        m = min((j for j in range(30) if labels[j] != labels[i]), key=distance.__getitem__)
        if distance[h] and distance[m]:
            w += (
                w
                * ((values[i] - values[m]) ** 2 / distance[m] - (values[i] - values[h]) ** 2 / distance[h])
                / 2
            )
    assert_allclose(Simba(seed=5).weights(values, labels), w**2 / max(w**2), rtol=1e-10)
    assert set(np.argsort(-(w**2))[:3]) == {0, 1, 2}


@pytest.mark.parametrize("selector", SELECTORS)
def test_selectors_honour_the_low_count_filter(selector):
    values, sheet = cohorts.frames(40, 60, counts=True)
    values["flat"], values["rare"] = 1, 3 * (sheet["label"] == "tumor").to_numpy()
    trainings = folds_of(cohorts.read(values, sheet), every(3), every(4))
    allowed, n_features = candidates(trainings, "expressed"), values.shape[1]
    for fold, panel in enumerate(selector().select(trainings, n_features)):
        assert sorted(panel) == list(allowed.of_fold(fold, n_features)) and n_features - 1 not in panel
    [unfiltered] = selector("none").select(trainings[:1], n_features)
    assert n_features - 1 in unfiltered and n_features - 2 not in unfiltered


@pytest.mark.parametrize("selector", SELECTORS)
def test_ties_break_on_feature_id(selector):
    values, sheet = cohorts.frames(40, 12, effect=0)
    for name in "dbca":
        values[name] = values["g0000"] + 20 + 9 * (sheet["label"] == "tumor").to_numpy()
    [training] = folds_of(cohorts.read(values, sheet))
    assert list(training.study.source.feature_ids[selector().select([training], 3)[0]]) == ["a", "b", "c"]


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
        "pls-lr": make_pipeline(PLSScores(10, scale=False, max_iter=10_000), logistic),
    }
    cohort = cohorts.cohort(45, 200, effect=0.7, n_classes=n_classes, counts=True)
    ours, theirs = (
        og.evaluate(cohort, methods=methods, normalize="tmm", filter="none", **QUICK).predictions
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


@pytest.mark.parametrize("normalize", ["tmm", "rank"])
def test_file_order_and_chunk_size_change_nothing(monkeypatch, normalize):
    values, sheet = cohorts.frames(40, 150, effect=0.4, counts=True, paired=True)
    settings = {"methods": [*METHODS, RandomForestClassifier(5)], "normalize": normalize, **QUICK}
    expected = og.evaluate(cohorts.read(values, sheet), **settings)
    shuffled = values.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    cohorts.small_chunks(monkeypatch, 37)
    actual = og.evaluate(cohorts.read(shuffled, sheet.sample(frac=1, random_state=3)), **settings)
    cohorts.assert_same_predictions(actual.predictions, expected.predictions)


@pytest.mark.parametrize("normalize", ["cpm", "tmm"])
def test_held_out_samples_change_no_classifier(normalize):
    (values, sheet), split = cohorts.frames(40, 100, effect=0.5, counts=True), every(4)
    other, relabelled = values.copy(), sheet.copy()
    other.iloc[split.test] = np.random.default_rng(1).poisson(5000, (10, 100)) * (np.arange(100) % 7 > 0)
    relabelled.loc[split.test, "label"] = "tumor"
    real, altered = (
        folds_of(cohorts.read(*pair), split, split, normalize=normalize)
        for pair in ((values, sheet), (other, relabelled))
    )
    held_out = real[0].others(split.test)
    for name, method in methods_named([*METHODS, RidgeClassifier()], MethodSettings()).items():
        expected = method.fit(real)[0].predict(held_out).scores
        portable = method.fit(altered)[0].portable(altered[0])
        assert_allclose(portable.predict(held_out).scores, expected, rtol=0, atol=1e-6, err_msg=name)


def test_cuda_gives_the_cpus_predictions(cuda):
    cohort = cohorts.cohort(36, 60, effect=0.5, counts=True, n_classes=3)
    on_gpu, on_cpu = (
        og.evaluate(cohort, methods=METHODS, normalize="tmm", device=device, **QUICK)
        for device in ("cuda", "cpu")
    )
    assert on_gpu.about["device"] == "cuda"
    cohorts.assert_same_predictions(on_gpu.predictions, on_cpu.predictions)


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
        ("information-gain+linear-svm", InformationGain(), peers.linear_svm),
    ]:
        method = method_named(name, MethodSettings())
        assert (method.selector.selector, method.classifier.build) == (selector, build)
    assert method_named("PLS-LLR", MethodSettings()) == method_named("pls-lr", MethodSettings())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("snr-forest", "Unknown method 'snr-forest'.*pls-lr.*relieff.*adaboost"),
        (["svm", "rusboost"], r"needs imbalanced-learn.*\.\[compare\]"),
        ("relieff-gp", r"needs fast-select.*\.\[compare\]"),
        ([SVC], r"write SVC\(\)"),
        ([PCA()], "not PCA"),
        (None, "not None"),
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
    rows = og.evaluate(cohort, methods=spy, **QUICK).predictions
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
