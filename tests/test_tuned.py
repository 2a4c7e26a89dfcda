"""What `auto` and `plda` both promise."""

import pickle
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsgpu as og
from omicsgpu.device.arrays import choose_device
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.evaluation.runner import held_out, training_folds
from omicsgpu.methods.base import Study
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.plda import PLDA
from omicsgpu.methods.tuning import fit_blend, fit_slopes, inner_folds, softmax
from omicsgpu.study.splits import repeated_folds
from omicsgpu.workflows.functions import array_study, labelled
from tests import cohorts
from tests.cohorts import small_chunks

COUNTS = cohorts.frames(36, 200, effect=0.6, n_classes=3, counts=True)[0].to_numpy()
LABELS, GROUPS = np.arange(36) // 12, np.arange(36) % 12
CASES = [
    (Auto(), "cpm"),
    (Auto("none"), "tmm"),
    (Auto(), "rank"),
    (PLDA(), "cpm"),
    (PLDA("median-ratio"), "cpm"),
]
each_case = pytest.mark.parametrize(("method", "normalize"), CASES, ids=str)
each_estimator = pytest.mark.parametrize(
    "estimator",
    [
        og.AutoClassifier(),
        *(og.PoissonLDA(size_factor=kind) for kind in ("total", "median-ratio", "upper-quartile")),
    ],
    ids=repr,
)


def folds_of(normalize="cpm", counts=COUNTS, labels=LABELS, engine=None, repeats=1):
    study = Study(Source(counts.T, "counts", counts.sum(axis=1, dtype=float)), engine or Engine())
    splits = repeated_folds(LABELS, GROUPS, n_folds=3, repeats=repeats, seed=0)
    study = study.ranked() if normalize == "rank" else study
    return training_folds(study, [labels] * len(splits), GROUPS, splits, normalize), splits


def probabilities(method, trainings, splits):
    return np.vstack([found.scores for found in held_out(method.fit(trainings), trainings, splits)])


def numbers(state):
    """Every number of a fit, which may hold nothing but plain data."""
    if is_dataclass(state):
        return np.concatenate([numbers(getattr(state, field.name)) for field in fields(state)])
    assert state is None or isinstance(state, np.ndarray | int | float | str)
    return np.empty(0) if state is None or isinstance(state, str) else np.ravel(state)


@parametrize_with_checks([og.AutoClassifier(), og.PoissonLDA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_case
def test_held_out_samples_change_no_fitted_state(method, normalize):
    trainings, splits = folds_of(normalize)
    counts, labels, test = COUNTS.copy(), LABELS.copy(), splits[0].test
    counts[test], labels[test] = 5 * counts[test, ::-1], labels[test][::-1]
    states = []
    for folds in (trainings, folds_of(normalize, counts, labels)[0]):
        fit = method.fit(folds)[0]
        states.append(np.r_[numbers(fit), numbers(fit.portable(folds[0]))])
    np.testing.assert_allclose(*states, rtol=1e-7, atol=1e-9)


@each_case
def test_chunks_devices_and_feature_order_change_nothing(monkeypatch, method, normalize, device):
    expected = probabilities(method, *folds_of(normalize))
    small_chunks(monkeypatch, 70)
    shuffled = np.random.default_rng(0).permutation(COUNTS, axis=1).astype(np.uint16)
    engine = Engine(choose_device(device))
    actual = probabilities(method, *folds_of(normalize, shuffled, engine=engine))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


@each_case
def test_a_fold_is_the_same_alone_and_in_its_portable_form(method, normalize):
    trainings, splits = folds_of(normalize, repeats=12)
    alone = method.fit(trainings[-1:])[0].portable(trainings[-1])
    expected = probabilities(method, trainings, splits)[-len(splits[-1].test) :]
    np.testing.assert_allclose(
        alone.predict(trainings[-1].others(splits[-1].test)).scores, expected, atol=1e-8
    )


@pytest.mark.parametrize("method", [Auto(), PLDA()], ids=str)
def test_folds_share_their_passes_which_can_be_sent_to_workers(method, monkeypatch):
    sent, chunks = [], Engine.chunks

    def recording(engine, source, function, *arguments, **options):
        sent.append(pickle.dumps(function))
        return chunks(engine, source, pickle.loads(sent[-1]), *arguments, **options)

    monkeypatch.setattr(Engine, "chunks", recording)
    probabilities(method, *folds_of(repeats=10))
    assert 2 <= len(sent) <= 16
    assert not any(b"Study" in message for message in sent)


@pytest.mark.parametrize(("name", "estimator"), [("auto", og.AutoClassifier()), ("plda", og.PoissonLDA())])
def test_a_fold_of_evaluate_is_the_estimator_on_its_rows_in_any_order(name, estimator):
    values, sheet = cohorts.frames(effect=0.5, counts=name == "plda", paired=True)
    rows = og.evaluate(cohorts.read(values, sheet), methods=name, repeats=1).predictions.query("fold == 1")
    train = sheet[~sheet["sample"].isin(rows["sample"])].sample(frac=1, random_state=0)
    estimator.fit(values.loc[train["sample"]], train["label"], groups=train["patient"].str[::-1])
    actual = estimator.predict_proba(values.loc[rows["sample"]])
    np.testing.assert_allclose(actual, rows[["p_normal", "p_tumor"]], rtol=0, atol=1e-6)


@each_estimator
def test_a_sample_is_scored_on_its_own(estimator):
    model = clone(estimator).fit(COUNTS[::2], LABELS[::2])
    alone = np.vstack([model.predict_proba(row[None]) for row in COUNTS[1::2]])
    np.testing.assert_allclose(alone, model.predict_proba(COUNTS)[1::2], rtol=0, atol=1e-10)


@each_estimator
@pytest.mark.parametrize("sizes", [(1, 1), (1, 9), (2, 9), (2, 1, 3)])
def test_tiny_classes_are_learned(estimator, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rng, rates = np.random.default_rng(0), 20 + 200 * (labels[:, None] == np.arange(60) % 6)
    assert clone(estimator).fit(rng.poisson(rates), labels).score(rng.poisson(rates), labels) == 1


@each_estimator
def test_constant_features_give_equal_probabilities(estimator, device):
    model = clone(estimator).set_params(device=device).fit(np.full((12, 5), 7), np.arange(12) % 2)
    np.testing.assert_allclose(model.predict_proba(np.full((2, 5), 7)), 0.5, atol=1e-6)


def test_inner_folds_keep_patients_together_and_shrink_to_the_smallest_class():
    labels, groups = np.repeat([0, 1], [14, 6]), np.arange(20) // 2
    training = labelled(array_study(np.ones((20, 1)), "cpu"), labels, groups)[1]
    splits = inner_folds(training, np.arange(20.0), 0)
    assert len(splits) == 3
    assert not any(set(groups[split.train]) & set(groups[split.test]) for split in splits)
    assert inner_folds(training.part(np.arange(16)), np.arange(16.0), 0) == []


def test_the_true_slope_is_recovered_and_a_useless_model_gets_no_weight():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 10, (2, 5000, 3))
    labels = (0.2 * scores[0] + rng.gumbel(size=(5000, 3))).argmax(axis=1)
    np.testing.assert_allclose(fit_slopes(scores, labels), [0.2, 0], atol=0.01)
    np.testing.assert_allclose(fit_blend(scores, labels), [0.2, 0], atol=0.01)
    np.testing.assert_allclose(softmax(np.array([1000.0, 1000.0])), 0.5)
