"""A batch that goes with the class scores chance, and a real effect survives the centring."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import omicsgpu as og
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.methods.classify import gp
from omicsgpu.options import DEFAULT_METHODS
from tests import cohorts


def batched(n_samples, size, rare, *, effect=0.0, shift=1.0, seed=0):
    """Batches of `size`, in which each class by turns has only `rare` samples."""
    rng = np.random.default_rng(seed)
    batches = np.arange(n_samples) // size
    tumor = (np.arange(n_samples) % size < rare) ^ (batches % 2 == 1)
    values = rng.normal(size=(n_samples, 600)) + shift * rng.normal(size=(n_samples, 600))[batches]
    values[:, :30] += effect * tumor[:, None]
    values = cohorts.named(values)
    return values, cohorts.sheet_of(values, np.where(tumor, "tumor", "normal")).assign(batch=batches)


def accuracies(values, sheet, **options):
    result = og.evaluate(cohorts.read(values, sheet), repeats=1, **options)
    return [cohorts.mean(result, method) for method in DEFAULT_METHODS]


@pytest.mark.parametrize("design", [(40, 20, 4), (72, 6, 1), (72, 4, 1)])
def test_a_batch_that_goes_with_the_class_scores_chance(design):
    scores = [accuracies(*batched(*design, shift=2, seed=seed)) for seed in range(10)]
    # One run's standard deviation is about 0.08, so this is three standard errors.
    assert_allclose(np.mean(scores, axis=0), 0.5, atol=0.075)


def test_batch_none_turns_the_centring_off():
    assert accuracies(*batched(40, 20, 4), batch="none")[0] > 0.7


@pytest.mark.slow
def test_train_and_the_panels_score_chance_too():
    nulls = [cohorts.read(*batched(40, 20, 4, seed=seed)) for seed in range(10)]
    trained = [og.train(null).about["metrics"]["auto"]["balanced_accuracy"]["mean"] for null in nulls]
    panels = [og.markers(null, repeats=1, panel_sizes=[10]).panels["balanced_accuracy"] for null in nulls]
    assert_allclose([np.mean(trained), np.mean(panels)], 0.5, atol=0.075)


@pytest.mark.parametrize("design", [(40, 20, 4), (72, 4, 1), (72, 3, 1), (72, 2, 1)])
@pytest.mark.parametrize("shift", [0, 2])
def test_a_real_effect_survives(design, shift):
    assert accuracies(*batched(*design, effect=2, shift=shift))[0] >= 0.85


def test_where_batch_equals_class_nothing_is_centred_and_the_headline_says_so(tmp_path):
    values, sheet = batched(40, 20, 0)
    result = og.evaluate(cohorts.read(values, sheet), repeats=1, out=tmp_path)
    uncentred = og.evaluate(cohorts.read(values, sheet), repeats=1, batch="none")
    cohorts.assert_same_predictions(result.predictions, uncentred.predictions)
    assert "cannot be told apart" in result._page().answer


@pytest.mark.parametrize("normalize", ["cpm", "tmm"])
def test_every_route_gives_the_centred_values(device, normalize):
    counts, sheet = cohorts.frames(24, 50, counts=True)
    batches = np.r_[np.arange(22) % 3, 3, 3]
    train = np.array([np.arange(24) % 4 > 0, np.arange(24) < 22])
    folds = cohorts.folds_of(cohorts.read(counts, sheet.assign(batch=batches)), train, normalize, device)
    plain = cohorts.folds_of(cohorts.read(counts, sheet), train, normalize, device)
    put, source = folds.device.put, folds.study.source
    weights = np.random.default_rng(0).random((2, 3, 24))
    sums, squares = (
        to_host(function(source.logs(put(source.values[:])), put(weights)))
        for function in (folds.transform.sums, folds.transform.square_sums)
    )
    for problem, own in enumerate(train):
        values = pd.DataFrame(plain.samples(problem).values(np.arange(50)))
        offsets = (values[own].groupby(batches[own]).mean() - values[own].mean()).reindex(batches).fillna(0)
        shares = np.where(own, 1, folds.transform.reliabilities[problem, batches])
        expected = values.to_numpy() - shares[:, None] * offsets.to_numpy()
        assert_allclose(folds.samples(problem).values(np.arange(50)), expected, atol=1e-10)
        assert_allclose(sums[problem], weights[problem] @ expected, atol=1e-9)
        assert_allclose(squares[problem], weights[problem] @ expected**2, atol=1e-8)
        expected -= expected.mean(axis=0)
        assert_allclose(to_host(folds.samples(problem).gram(GramSummary())), expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("method", [*DEFAULT_METHODS, "snr-svm", "pls-lr"])
def test_a_fold_is_the_model_of_its_training_samples(tmp_path, method):
    values, sheet = batched(42, 7, 2, effect=0.7)
    test = np.arange(42) % 4 == 0
    folds = [(np.flatnonzero(~test), np.flatnonzero(test))]
    validated = og.evaluate(cohorts.read(values, sheet), methods=method, folds=folds).predictions
    training, new = cohorts.read(values[~test], sheet), cohorts.read(values[test], sheet)
    tested = og.evaluate(training, test=new, methods=method).predictions
    og.train(training, method=method, out=tmp_path / "m.h5")
    served = og.predict(tmp_path / "m.h5", new)
    assert list(validated["predicted"]) == list(tested["predicted"]) == list(served["predicted"])
    assert_allclose(tested["p_tumor"], served["p_tumor"], rtol=0, atol=1e-9)
    if method not in ("gra-gp", "pls-lr"):
        assert_allclose(validated["score"], tested["score"], rtol=0, atol=1e-6)


def test_the_gpu_gives_the_cpus_predictions(cuda):
    counts, sheet = cohorts.frames(36, 120, effect=0.5, counts=True)
    cohort = cohorts.read(counts[6:], sheet.assign(batch=np.arange(36) % 3))
    on_gpu, on_cpu = (og.evaluate(cohort, folds=3, repeats=1, device=name) for name in ("cuda", "cpu"))
    cohorts.assert_same_predictions(on_gpu.predictions, on_cpu.predictions)


def test_few_features_in_tiny_batches_are_solved():
    for seed in range(25):
        counts, sheet = cohorts.frames(30, 10, effect=0.3, counts=True, n_classes=2 + seed % 2, seed=seed)
        sheet["batch"] = np.random.default_rng(seed).integers(8, size=30)
        result = og.evaluate(cohorts.read(counts.iloc[:, :8], sheet), methods="svm", folds=2, repeats=3)
        assert len(result.predictions) == 90


def test_no_class_of_several_unequal_ones_is_given_up():
    rng = np.random.default_rng(0)
    labels = np.arange(3).repeat([100, 17, 12])
    values = cohorts.named(rng.normal(size=(129, 1000)) + 0.9 * (np.arange(1000) // 30 == labels[:, None]))
    sheet = cohorts.sheet_of(values, labels).assign(batch=rng.integers(3, size=129))
    result = og.evaluate(cohorts.read(values, sheet), methods=["svm", "dca-svm", "snr-svm"], repeats=2)
    assert result.by_class.xs("sensitivity", level="metric")["mean"].min() > 0.45


def test_a_sample_that_names_no_batch_is_centred_with_the_one_that_it_comes_from():
    values, sheet = batched(60, 20, 7, effect=1, shift=3)
    model = og.train(cohorts.read(values[::2], sheet))
    cohorts.assert_same_predictions(
        model.predict(values[1::2]), model.predict(cohorts.read(values[1::2], sheet))
    )
    strangers, new_sheet = batched(20, 20, 7, seed=1)
    unseen = cohorts.read(strangers, new_sheet.assign(batch="new"))
    cohorts.assert_same_predictions(model.predict(strangers), model.predict(unseen))


def test_a_new_sample_is_not_taken_for_a_batch_that_only_shares_its_class():
    values, sheet = cohorts.frames(120, 400, effect=0)
    is_tumor = (sheet["label"] == "tumor").to_numpy()
    values.iloc[:, :100] += 1.5 * is_tumor[:, None]
    sheet["batch"] = np.where(np.arange(120) % 4 == 0, sheet["label"], "mixed")
    model = og.train(cohorts.read(values[::2], sheet), method="svm")
    calls = model.predict(values[1::2])
    assert (calls["predicted"] == sheet["label"][1::2].to_numpy()).all()


def uneven_batches(seed, *, tied):
    """Random classes, and two batches that agree with them in 80%. Centring cannot make the batches alike."""
    rng = np.random.default_rng(seed)
    tumor = rng.permutation(80) < 40
    batches = tumor ^ (rng.random(80) < 0.2)
    offsets = batches[:, None] * rng.normal(size=300)
    if tied:
        values = np.log2(rng.poisson(np.exp(rng.normal(-1, 2, 300)), (80, 300)) + 1)
    else:
        values = rng.normal(size=(80, 300)) * 2 ** (offsets / 2)
    values = cohorts.named(values + offsets)
    sheet = cohorts.sheet_of(values, np.where(tumor, "tumor", "normal"))
    return values, sheet.assign(batch=np.where(batches, "x", "y"))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "tied"), [("auto", True), ("gra-gp", True), ("gra-gp", False)])
def test_a_batch_with_its_own_zeros_or_spreads_scores_chance(method, tied):
    nulls = (cohorts.read(*uneven_batches(seed, tied=tied)) for seed in range(20))
    scores = [cohorts.mean(og.evaluate(null, methods=method, repeats=1), method) for null in nulls]
    # One run's standard deviation is about 0.07, so this is three standard errors.
    assert np.mean(scores) == pytest.approx(0.5, abs=0.047)


def test_a_gaussian_process_does_not_learn_a_batch_that_it_can_see():
    rng = np.random.default_rng(0)
    batches = np.arange(200) % 2
    labels = batches ^ (np.arange(200) % 10 < 2)
    values = batches[:, None] + rng.normal(0, 0.1, (200, 2))
    centres = np.array([[0.0, 0.0], [1.0, 1.0]])
    plain, within = (gp.fit_gp(values, labels, 2, Device("cpu"), batches=given) for given in (None, batches))
    assert_allclose(plain.probabilities(centres)[:, 1], [0.2, 0.8], atol=0.04)
    assert_allclose(within.probabilities(centres), 0.5, atol=0.02)
