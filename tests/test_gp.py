import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm

from omicsgpu.device.arrays import CPU, CUDA
from omicsgpu.device.linalg import inverse_cholesky
from omicsgpu.messages import InputError
from omicsgpu.methods import expectation_propagation as ep
from omicsgpu.methods.classify import gp
from omicsgpu.methods.classify.gp import fit_gps


def blobs(n_samples, n_features=4, shift=1.0, n_classes=2, seed=0):
    labels = np.arange(n_samples) % n_classes
    values = np.random.default_rng(seed).normal(size=(n_samples, n_features))
    return values + shift * labels[:, None], labels


def fit(values, labels, **given):
    return fit_gps([(values, labels)], labels.max() + 1, CPU, **given)[0]


def assert_same_predictions(models, others, values):
    for model, other in zip(models, others, strict=True):
        assert_allclose(model.probabilities(values), other.probabilities(values), rtol=0, atol=1e-7)


def likelihood_gradient(points, signs, length_scale, signal_sd):
    """The derivatives with respect to the logarithms of the two hyperparameters."""
    squares = cdist(points, points, "sqeuclidean")[None] / length_scale**2
    kernel = signal_sd**2 * np.exp(-squares / 2)
    posterior = ep.propagate(kernel, signs[None], np.zeros((1, 2, len(signs))), np.array([1e-10]))
    return posterior.gradient(kernel * squares, 2 * kernel)[0]


def sequential_ep(values, labels, new_values, length_scale, signal_sd):
    """Textbook EP, one site at a time: the log marginal likelihood, and P(class 1) for new samples."""
    centre, scale = values.mean(axis=0), values.std(axis=0, ddof=1)

    def kernel(a, b):
        squares = cdist((a - centre) / scale, (b - centre) / scale, "sqeuclidean")
        return signal_sd**2 * np.exp(-squares / (2 * length_scale**2))

    prior = kernel(values, values)
    covariance = prior.copy()
    precision, shift, log_scale = np.zeros((3, len(labels)))
    for _ in range(20):
        for i, sign in enumerate(2 * labels - 1):
            variance = 1 / (1 / covariance[i, i] - precision[i])
            mean = variance * (covariance[i] @ shift / covariance[i, i] - shift[i])
            z = sign * mean / np.sqrt(1 + variance)
            mass = norm.cdf(z)
            ratio = norm.pdf(z) / mass
            tilted_mean = mean + sign * variance * ratio / np.sqrt(1 + variance)
            tilted_variance = variance - variance**2 * ratio * (z + ratio) / (1 + variance)
            gain = 1 / tilted_variance - 1 / variance - precision[i]
            covariance -= np.outer(covariance[i], covariance[i]) * gain / (1 + gain * covariance[i, i])
            precision[i] += gain
            shift[i] = tilted_mean / tilted_variance - mean / variance
            spread = np.sqrt(variance + 1 / precision[i])
            log_scale[i] = np.log(mass) - norm.logpdf(mean, shift[i] / precision[i], spread)
    total, site_means = prior + np.diag(1 / precision), shift / precision
    weights = np.linalg.solve(total, site_means)
    likelihood = log_scale.sum() - (site_means @ weights + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    cross = kernel(new_values, values)
    variances = signal_sd**2 - (cross * np.linalg.solve(total, cross.T).T).sum(axis=1)
    return likelihood, norm.cdf(cross @ weights / np.sqrt(1 + variances))


@pytest.mark.parametrize("config", ["ep_h1", "ep_h2", "ep_h3"])
def test_matches_gpml(shared, config):
    inputs, summary, predictions = (
        pd.read_csv(shared / "reference" / f"gp_{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("inputs", "summary", "predictions")
    )
    values, train = inputs.iloc[:, 2:].to_numpy(), (inputs.split == "train").to_numpy()
    signs, expected = inputs.y.to_numpy(float)[train], summary.loc[config]
    model = fit(values[train], (signs > 0).astype(int), length_scale=expected.ell, signal_sd=expected.sf)
    probabilities = predictions[predictions.config == config].prob_T[inputs.index]
    assert_allclose(model.probabilities(values)[:, 1], probabilities, rtol=0, atol=1e-8)
    assert_allclose(-model.log_marginal_likelihood, expected.nlZ, rtol=0, atol=1e-8)
    gradient = likelihood_gradient(values[train], signs, expected.ell, expected.sf)
    assert_allclose(-gradient, [expected.dnlZ_dlog_ell, expected.dnlZ_dlog_sf], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("length_scale", "signal_sd"), [(0.7, 1), (2, 3), (6, 15)])
def test_matches_sequential_ep(length_scale, signal_sd):
    (values, labels), new = blobs(25, shift=0.7), blobs(10, seed=1)[0]
    model = fit(values, labels, length_scale=length_scale, signal_sd=signal_sd)
    likelihood, probabilities = sequential_ep(values, labels, new, length_scale, signal_sd)
    assert_allclose(model.log_marginal_likelihood, likelihood, rtol=0, atol=1e-8)
    assert_allclose(model.probabilities(new)[:, 1], probabilities, rtol=0, atol=1e-8)


def test_gradient_matches_finite_differences():
    values, labels = blobs(30)

    def likelihood(logs):
        length_scale, signal_sd = np.exp(logs)
        return fit(values, labels, length_scale=length_scale, signal_sd=signal_sd).log_marginal_likelihood[0]

    logs = np.log([1.5, 4.0])
    differences = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-4 for step in 1e-4 * np.eye(2)]
    gradient = likelihood_gradient(fit(values, labels).points, 2.0 * labels - 1, 1.5, 4.0)
    assert_allclose(gradient, differences, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("shift", "given"), [(0, {}), (1, {}), (6, {}), (1, {"length_scale": 1.5}), (1, {"signal_sd": 0.8})]
)
def test_hyperparameters_maximise_likelihood_times_prior(shift, given):
    values, labels = blobs(30, shift=shift)
    medians = {"length_scale": np.sqrt(2 * 4), "signal_sd": 3.0}
    free = [name for name in medians if name not in given]
    start = np.log([medians[name] for name in free])

    def loss(logs):
        model = fit(values, labels, **given, **dict(zip(free, np.exp(logs), strict=True)))
        return -model.log_marginal_likelihood[0] - norm.logpdf(logs, start, np.log(10) / 2).sum()

    best = minimize(loss, start, method="BFGS", jac="3-point", options={"gtol": 1e-7})
    model = fit(values, labels, **given)
    for name, value in {**given, **dict(zip(free, np.exp(best.x), strict=True))}.items():
        assert_allclose(getattr(model, name), value, rtol=1e-6)


@pytest.mark.parametrize("batch_entries", [1, 4 * 60**2, 2**19])
def test_a_fold_does_not_depend_on_its_batch(monkeypatch, batch_entries):
    folds = [blobs(n, shift=shift, n_classes=3, seed=n) for n, shift in [(3, 1), (60, 5), (17, 0), (31, 1)]]
    alone = [fit(*fold) for fold in folds]
    monkeypatch.setitem(gp.BATCH_ENTRIES, "cpu", batch_entries)
    assert_same_predictions(fit_gps(folds, 3, CPU), alone, blobs(20, n_classes=3)[0])


def test_a_prediction_does_not_depend_on_the_other_rows():
    model, new = fit(*blobs(30, n_classes=3)), blobs(8, seed=1)[0]
    new[0] = 1e300
    assert_allclose(model.probabilities(new), [model.probabilities(row[None])[0] for row in new], atol=1e-12)
    assert_allclose(model.probabilities(new)[0], 1 / 3)


def test_more_classes_are_each_against_the_rest():
    values, labels = blobs(45, shift=3, n_classes=3)
    against_rest = [fit(values, (labels == k).astype(int)).probabilities(values)[:, 1] for k in range(3)]
    probabilities = fit(values, labels).probabilities(values)
    assert_allclose(probabilities.T, against_rest / np.sum(against_rest, axis=0), rtol=0, atol=1e-7)
    assert_array_equal(probabilities.argmax(axis=1), labels)


def test_units_and_constant_features_change_nothing():
    (values, labels), new = blobs(30), blobs(10, seed=1)[0]
    units = np.array([1e-200, 1, 1e3, 1e200])
    model = fit(np.hstack([(values + 5) * units, np.full((30, 3), [0, 0.1, 1e9])]), labels)
    probabilities = model.probabilities(np.hstack([(new + 5) * units, new[:, :3]]))
    assert_allclose(probabilities, fit(values, labels).probabilities(new), rtol=0, atol=1e-7)


def relabelled(n_samples, n_positive, shift):
    labels = (np.arange(n_samples) < n_positive).astype(int)
    return blobs(n_samples, shift=0)[0] + shift * labels[:, None], labels


LEARNABLE = {
    "separable": blobs(200, shift=50),
    "duplicate rows": tuple(np.repeat(part, 15, axis=0) for part in blobs(6)),
    "one feature": blobs(60, n_features=1, shift=10),
    "two samples": blobs(2),
    "one sample in a class": relabelled(40, 1, shift=10),
    "heavy imbalance": relabelled(300, 3, shift=6),
    "thousands of features": blobs(40, n_features=5000, shift=0.5),
}
AWKWARD = {
    "noise": blobs(150, shift=0),
    "no feature varies": (np.ones((20, 3)), np.arange(20) % 2),
    "duplicates that disagree": (np.repeat(blobs(10)[0], 2, axis=0), np.arange(20) % 2),
    "far outlier": (np.vstack([blobs(39)[0], np.full(4, 1e9)]), np.arange(40) % 2),
}


@pytest.mark.parametrize("name", LEARNABLE | AWKWARD)
@pytest.mark.parametrize("given", [{}, {"signal_sd": 1e3}, {"length_scale": 1e-3}], ids=str)
@pytest.mark.filterwarnings("error")
def test_hard_cases_converge_whatever_the_order(name, given):
    values, labels = (LEARNABLE | AWKWARD)[name]
    model = fit(values, labels, **given)
    probabilities = model.probabilities(values)
    assert np.isfinite(model.log_marginal_likelihood).all()
    assert (probabilities >= 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    order = np.random.default_rng(0).permutation(len(labels))
    assert_same_predictions([fit(values[order], labels[order], **given)], [model], values)
    if name in LEARNABLE:
        assert_array_equal(probabilities.argmax(axis=1), labels)


def test_noise_gives_no_confidence():
    probabilities = fit(*blobs(200, shift=0)).probabilities(blobs(200, shift=0, seed=1)[0])
    assert np.abs(probabilities - 0.5).mean() < 0.1


def test_a_fit_takes_few_factorisations(monkeypatch):
    calls = []
    monkeypatch.setattr(ep, "inverse_cholesky", lambda *given: calls.append(1) or inverse_cholesky(*given))
    fit(*blobs(300, n_features=10, shift=0.7))
    assert len(calls) <= 70


def test_the_model_is_small_host_arrays_and_the_input_is_kept():
    values, labels = blobs(50, n_classes=3)
    model = fit(values, labels)
    assert_array_equal(values, blobs(50, n_classes=3)[0])
    for field in dataclasses.astuple(model):
        assert type(field) is np.ndarray
        assert field.size <= values.size


@pytest.mark.parametrize(("module", "limit"), [(ep, "MAX_SWEEPS"), (gp, "MAX_STEPS")])
def test_running_out_of_steps_is_an_error(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ep.ConvergenceError, match="did not converge in 2"):
        fit(*blobs(30))


@pytest.mark.parametrize("name", ["length_scale", "signal_sd"])
@pytest.mark.parametrize("value", [0, -1.0, np.nan, np.inf, 1e7, "auto"])
def test_bad_hyperparameters_are_refused(name, value):
    with pytest.raises(InputError, match=f"{name} must be a number from"):
        fit(*blobs(10), **{name: value})


def test_inverse_cholesky():
    roots = np.random.default_rng(0).normal(size=(3, 7, 7))
    matrices, diagonals = np.asfortranarray(roots @ roots.mT), np.abs(roots[:, 0])
    expected = np.linalg.inv(np.linalg.cholesky(matrices + diagonals[:, None] * np.eye(7)))
    assert_allclose(inverse_cholesky(matrices, diagonals), expected, rtol=0, atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        inverse_cholesky(-matrices, diagonals)


@pytest.mark.parametrize("given", [{}, {"length_scale": 2, "signal_sd": 3}], ids=str)
def test_cuda_equals_the_cpu(cuda, given):
    folds = [blobs(n, shift=shift, n_classes=3, seed=n) for n, shift in [(30, 5), (11, 0), (21, 1)]]
    on_cuda, on_cpu = (fit_gps(folds, 3, device, **given) for device in (CUDA, CPU))
    assert_same_predictions(on_cuda, on_cpu, blobs(20, n_classes=3)[0])
