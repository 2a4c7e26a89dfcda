"""What every method in the catalogue promises: no leak, and the same answer however the work is arranged."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.device import memory
from omicsgpu.evaluation.runner import in_order
from omicsgpu.methods.catalogue import CATALOGUE, PANEL_CLASSIFIERS, SELECTORS, WHOLE_METHODS
from omicsgpu.methods.classify import library
from omicsgpu.methods.spec import MethodSettings
from omicsgpu.options import NORMALIZATIONS
from tests import cohorts

pytestmark = pytest.mark.usefixtures("few_trees", "few_stumps")

N_SAMPLES = 31
TRAIN = np.arange(N_SAMPLES) % 4 != np.arange(3)[:, None]
"""Three problems, of two sizes."""
SETTINGS = MethodSettings(top=4)

# Every method meets a fitted normalisation. Those with code of their own meet them all, and three classes.
CORE = [*WHOLE_METHODS, *(f"{selector}-gp" for selector in SELECTORS)]
EACH_PART = [*CORE, *(f"gra-{name}" for name in PANEL_CLASSIFIERS if name != "gp")]
CASES = [(name, "tmm", 2) for name in EACH_PART]
CASES += [pytest.param(name, "tmm", 2, marks=pytest.mark.slow) for name in CATALOGUE if name not in EACH_PART]
CASES += [
    pytest.param(name, normalize, 3 if normalize in ("cpm", "rank") else 2, marks=pytest.mark.slow)
    for name in CORE
    for normalize in NORMALIZATIONS
    if normalize != "tmm" and not (CATALOGUE[name].needs_counts and normalize in ("rank", "usage"))
]
each_case = pytest.mark.parametrize(("name", "normalize", "n_classes"), CASES)


@pytest.fixture
def few_stumps(monkeypatch):
    """AdaBoost with few stumps. tests/test_comparisons.py runs it with them all."""
    seeded_clone = library.seeded_clone

    def smaller_clone(estimator, seed):
        copy = seeded_clone(estimator, seed)
        return copy.set_params(n_estimators=12) if isinstance(copy, AdaBoostClassifier) else copy

    monkeypatch.setattr(library, "seeded_clone", smaller_clone)


@cache
def frames(n_classes):
    """The first class is the smallest, so that thresholds are set."""
    values, sheet = cohorts.frames(N_SAMPLES + 5, 60, effect=0.6, counts=True, n_classes=n_classes)
    return values[5:], sheet[5:].reset_index(drop=True)


def folds_of(normalize, n_classes, **options):
    return cohorts.folds_of(cohorts.read(*frames(n_classes)), TRAIN, normalize, thins=True, **options)


def method(name):
    return CATALOGUE[name].build(SETTINGS)


@cache
def held_out_scores(name, normalize, n_classes):
    return method(name).held_out(folds_of(normalize, n_classes)).scores


@each_case
def test_held_out_samples_change_nothing_that_is_learned(name, normalize, n_classes):
    """All but two of the first problem's held-out samples are replaced. Those two must score as before."""
    values, sheet = (frame.copy() for frame in frames(n_classes))
    replaced = np.flatnonzero(~TRAIN[0])[2:]
    values.iloc[replaced] = np.random.default_rng(1).poisson(5000, (len(replaced), 60)) * (
        np.arange(60) % 7 > 0
    )
    sheet.loc[replaced, "label"] = "tumor"
    sets = cohorts.sets_of(cohorts.read(values, sheet), TRAIN, normalize)
    scores = in_order(sets, [method(name).held_out(part) for part in sets.parts]).scores
    assert_allclose(scores[:2], held_out_scores(name, normalize, n_classes)[:2], rtol=0, atol=1e-6)


@each_case
def test_the_classifier_of_the_training_samples_alone_gives_the_held_out_scores(
    monkeypatch, name, normalize, n_classes
):
    """The test cohort's route shares neither the batch nor any summary with the folds."""
    monkeypatch.setattr("omicsgpu.model.calibration.Calibration.apply", lambda self, prediction: prediction)
    values, sheet = frames(n_classes)
    train, test = (cohorts.read(values[rows], sheet[rows]) for rows in (TRAIN[0], ~TRAIN[0]))
    result = og.evaluate(
        cohorts.with_genes(train), test=test, methods=name, normalize=normalize, top=SETTINGS.top
    )
    [prediction] = result.exhibits.validation.predictions[name]
    expected = held_out_scores(name, normalize, n_classes)[: test.n_samples]
    assert_allclose(prediction.scores, expected, rtol=0, atol=1e-6)


@each_case
def test_file_order_chunks_and_batches_change_nothing(monkeypatch, name, normalize, n_classes):
    expected = held_out_scores(name, normalize, n_classes)
    values, sheet = frames(n_classes)
    shuffled = values.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    cohorts.small_chunks(monkeypatch, 23)
    monkeypatch.setattr(memory, "_CPU_BATCH_BYTES", 1)
    monkeypatch.setattr(memory, "_CPU_PASS_BYTES", 1)
    folds = cohorts.folds_of(
        cohorts.read(shuffled, sheet.sample(frac=1, random_state=3)), TRAIN, normalize, thins=True
    )
    assert_allclose(method(name).held_out(folds).scores, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("normalize", "n_classes"), [pytest.param("cpm", 3, marks=pytest.mark.slow), ("tmm", 2)]
)
@pytest.mark.parametrize("name", EACH_PART)
def test_cuda_gives_the_cpus_scores(cuda, name, normalize, n_classes):
    expected = held_out_scores(name, normalize, n_classes)
    folds = folds_of(normalize, n_classes, device="cuda")
    assert_allclose(method(name).held_out(folds).scores, expected, rtol=0, atol=1e-6)
    alone = method(name).fit(folds.take(slice(0, 1))).predict(folds.samples(0)).scores[~TRAIN[0]]
    assert_allclose(alone, expected[: len(alone)], rtol=0, atol=1e-6)


def test_the_leak_test_sees_a_normalisation_that_is_fitted_on_all_samples():
    folds = folds_of("tmm", 2)
    leaky = cohorts.folds_of(cohorts.read(*frames(2)), np.ones((1, N_SAMPLES), bool), "tmm").transform
    scores = method("svm").held_out(replace(folds, transform=leaky)).scores
    assert abs(scores - held_out_scores("svm", "tmm", 2)).max() > 1e-4


def test_a_method_is_given_no_held_out_label():
    folds = folds_of("cpm", 3)
    assert (folds.labels[~TRAIN] == -1).all()
    assert not folds.members().sum(axis=1)[~TRAIN].any()


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("evaluate", [*WHOLE_METHODS, *SELECTORS, *PANEL_CLASSIFIERS]),
        ("train", [name for name in WHOLE_METHODS if name in cohorts.SAVED_METHODS]),
    ],
)
def test_the_help_names_the_catalogues_methods(capsys, monkeypatch, command, names):
    monkeypatch.setenv("COLUMNS", "500")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(names) <= set(re.findall(r"[\w-]+", capsys.readouterr().out))
