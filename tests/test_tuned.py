"""What `auto` and `plda` both promise."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsgpu as og
from omicsgpu.engine.stream import Engine
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.plda import PLDA
from omicsgpu.methods.evidence import Truth
from omicsgpu.methods.spec import Cost
from omicsgpu.methods.tuning import fit_blend, fit_slopes, inner_folds
from omicsgpu.study.splits import repeated_folds
from omicsgpu.workflows.functions import array_study, labelled
from tests import cohorts

COUNTS = cohorts.frames(36, 200, effect=0.6, n_classes=3, counts=True)[0].to_numpy()
LABELS, GROUPS = np.arange(36) // 12, np.arange(36) % 12
each_estimator = pytest.mark.parametrize(
    "estimator",
    [
        og.AutoClassifier(),
        *(og.PoissonLDA(size_factor=kind) for kind in ("total", "median-ratio", "upper-quartile")),
    ],
    ids=repr,
)


@parametrize_with_checks([og.AutoClassifier(), og.PoissonLDA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", [Auto(), PLDA()], ids=str)
def test_folds_share_their_passes_which_can_be_sent_to_workers(method, monkeypatch):
    sent, chunks = [], Engine.chunks

    def recording(engine, source, function, *arguments, **options):
        sent.append(pickle.dumps(function))
        return chunks(engine, source, pickle.loads(sent[-1]), *arguments, **options)

    monkeypatch.setattr(Engine, "chunks", recording)
    train = repeated_folds(LABELS, GROUPS, n_folds=3, repeats=10, seed=0).train
    method.held_out(cohorts.folds_of(cohorts.cohort(36, 200, n_classes=3, counts=True), train))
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
    whole = labelled(array_study(np.ones((20, 1)), "cpu", Cost()), labels, groups)[1]
    folds = whole.within(np.zeros(2, int), np.where(np.arange(20) < [[16], [20]], labels, -1))
    inner = inner_folds(folds, np.arange(20.0), 0)
    assert inner.parents.tolist() == [1, 1, 1]
    assert (inner.test.sum(axis=0) == 1).all()
    for train, test in zip(inner.folds.train, inner.test, strict=True):
        assert not set(groups[train]) & set(groups[test])


def test_the_true_slope_is_recovered_and_a_useless_model_gets_no_weight():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 10, (2, 5000, 3))
    labels = (0.2 * scores[0] + rng.gumbel(size=(5000, 3))).argmax(axis=1)
    truth = Truth(np.eye(3)[labels].T[None])
    np.testing.assert_allclose(fit_slopes(scores.mT[None], truth), [[0.2, 0]], atol=0.01)
    np.testing.assert_allclose(fit_blend(scores.mT[None], truth), [[0.2, 0]], atol=0.01)


def test_rounding_error_that_follows_the_labels_is_not_blown_up():
    members = np.eye(2)[np.arange(12) % 2].T[None]
    scores = 1e-16 * members[:, None]
    assert (fit_blend(scores, Truth(members)) * 1e-16).max() < 1e-8
