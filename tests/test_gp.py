import dataclasses
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm

from omicsgpu.device.arrays import CPU, CUDA, Device, to_host
from omicsgpu.device.linalg import inverse, inverse_cholesky
from omicsgpu.device.memory import Budget, within
from omicsgpu.messages import InputError, interruption
from omicsgpu.methods.classify import gp, gp_fit
from omicsgpu.methods.classify.gp import fit_gp, held_out_probabilities
from omicsgpu.primitives import expectation_propagation as ep
from omicsgpu.primitives import hyperparameter_search as search
from tests.gpu.gp_checks import check_sites


def blobs(n_samples, n_features=4, shift=1.0, n_classes=2, seed=0):
    labels = np.arange(n_samples) % n_classes
    values = np.random.default_rng(seed).normal(size=(n_samples, n_features))
    return values + shift * labels[:, None], labels


def fit(values, labels, **given):
    return fit_gp(values, labels, labels.max() + 1, CPU, **given)


def batch(sizes, n_samples=70, n_classes=3):
    """Problems that train on these numbers of scattered samples, with classes ever further apart."""
    values = np.stack([blobs(n_samples, 4, i % 4, n_classes, seed=i)[0] for i in range(len(sizes))])
    labels = np.full(values.shape[:2], -1)
    for problem, size in enumerate(sizes):
        others = n_classes + np.random.default_rng(problem).permutation(n_samples - n_classes)
        training = np.r_[:n_classes, others[: size - n_classes]]
        labels[problem, training] = training % n_classes
    return values, labels


@pytest.fixture
def small_limits(monkeypatch):
    """A rough start from 31 samples, and 20 inducing points from 51."""
    for module in (gp, gp_fit):
        monkeypatch.setattr(module, "MAX_COLD_SAMPLES", 30)
        monkeypatch.setattr(module, "MAX_EXACT_SAMPLES", 50)
        monkeypatch.setattr(module, "N_INDUCING", 20)
    monkeypatch.setattr(gp_fit, "_ROUGH_INDUCING", 8)


@pytest.fixture
def sweeps(monkeypatch):
    """The kind of kernel in each sweep."""
    kinds = []
    sweep = ep.sweep

    def counted(problems, state):
        kinds.append(type(problems.kernel).__name__)
        return sweep(problems, state)

    monkeypatch.setattr(ep, "sweep", counted)
    return kinds


def assert_same_predictions(models, others, values):
    for model, other in zip(models, others, strict=True):
        assert_allclose(model.probabilities(values), other.probabilities(values), rtol=0, atol=1e-7)


def likelihood_gradient(points, signs, length_scale, signal_sd):
    """The derivatives with respect to the logarithms of the two hyperparameters."""
    problems, state, _ = gp_fit.fit_latents(points[None], signs[None], length_scale, signal_sd)
    return ep.sweep(dataclasses.replace(problems, free=np.ones(2, bool)), state).gradient[0]


def sequential_ep(values, labels, new_values, length_scale, signal_sd, inducing=None):
    """Textbook EP, one site at a time: the log marginal likelihood, and P(class 1) for new samples."""
    centre, scale = values.mean(axis=0), values.std(axis=0, ddof=1)

    def kernel(a, b):
        squares = cdist((a - centre) / scale, (b - centre) / scale, "sqeuclidean")
        return signal_sd**2 * np.exp(-squares / (2 * length_scale**2))

    prior = kernel(values, values)
    cross = kernel(new_values, values)
    if inducing is not None:
        among = kernel(inducing, inducing) + 1e-8 * signal_sd**2 * np.eye(len(inducing))
        interpolation = np.linalg.solve(among, kernel(inducing, values))
        prior = kernel(values, inducing) @ interpolation
        np.fill_diagonal(prior, signal_sd**2)
        cross = kernel(new_values, inducing) @ interpolation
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


@pytest.mark.parametrize(("length_scale", "signal_sd"), [(0.7, 1), (2, 3), (6, 15)])
def test_inducing_points_match_sequential_ep_on_their_dense_kernel(small_limits, length_scale, signal_sd):
    values, labels = blobs(60, shift=0.7)
    new = blobs(10, seed=1)[0]
    model = fit(values, labels, length_scale=length_scale, signal_sd=signal_sd)
    inducing = model.points * model.scale + model.centre
    assert len(set(cdist(inducing, values).argmin(axis=1))) == 20
    assert cdist(inducing, values).min(axis=1).max() < 1e-12
    likelihood, probabilities = sequential_ep(values, labels, new, length_scale, signal_sd, inducing)
    assert_allclose(model.log_marginal_likelihood, likelihood, rtol=0, atol=1e-8)
    assert_allclose(model.probabilities(new)[:, 1], probabilities, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("n_features", "most"), [(2, 1e-6), (10, 0.01)])
def test_inducing_points_are_close_to_the_exact_process(monkeypatch, n_features, most):
    values, labels = blobs(gp.MAX_EXACT_SAMPLES + 1, n_features, shift=0.8)
    new = blobs(300, n_features, shift=0.8, seed=1)[0]
    sparse = fit(values, labels)
    for module in (gp, gp_fit):
        monkeypatch.setattr(module, "MAX_EXACT_SAMPLES", len(labels))
    exact = fit(values, labels)
    assert (type(sparse), type(exact)) == (gp.SparseGaussianProcess, gp.GaussianProcess)
    assert sparse.points.shape == (gp.N_INDUCING, n_features)
    assert_allclose(sparse.probabilities(new), exact.probabilities(new), rtol=0, atol=most)


@pytest.mark.parametrize("n_samples", [30, 60], ids=["exact", "inducing"])
def test_gradient_matches_finite_differences(small_limits, n_samples):
    values, labels = blobs(n_samples)

    def likelihood(logs):
        length_scale, signal_sd = np.exp(logs)
        return fit(values, labels, length_scale=length_scale, signal_sd=signal_sd).log_marginal_likelihood[0]

    logs = np.log([1.5, 4.0])
    differences = [(likelihood(logs + step) - likelihood(logs - step)) / 2e-4 for step in 1e-4 * np.eye(2)]
    gradient = likelihood_gradient(
        (values - values.mean(axis=0)) / values.std(axis=0, ddof=1), 2.0 * labels - 1, 1.5, 4.0
    )
    assert_allclose(gradient, differences, rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shift", "given"), [(0, {}), (1, {}), (6, {}), (1, {"length_scale": 1.5}), (1, {"signal_sd": 0.8})]
)
@pytest.mark.parametrize("n_samples", [30, 40, 60], ids=["cold", "rough start", "inducing"])
def test_hyperparameters_maximise_likelihood_times_prior(small_limits, n_samples, shift, given):
    values, labels = blobs(n_samples, shift=shift)
    medians = {"length_scale": np.sqrt(2 * 4), "signal_sd": 3.0}
    free = [name for name in medians if name not in given]
    start = np.log([medians[name] for name in free])

    def loss(logs):
        model = fit(values, labels, **given, **dict(zip(free, np.exp(logs), strict=True)))
        return -model.log_marginal_likelihood[0] - norm.logpdf(logs, start, np.log(10) / 2).sum()

    model = fit(values, labels, **given)
    # Through so few inducing points, noise has a second maximum.
    first = np.log([getattr(model, name)[0] for name in free]) + 0.2 if n_samples == 60 else start
    best = minimize(loss, first, method="BFGS", jac="3-point", options={"gtol": 1e-7})
    for name, value in {**given, **dict(zip(free, np.exp(best.x), strict=True))}.items():
        assert_allclose(getattr(model, name), value, rtol=1e-6)


@pytest.mark.parametrize("max_joint_sweeps", [1, 13])
def test_the_sure_search_finishes_what_the_fast_one_leaves(small_limits, monkeypatch, max_joint_sweeps):
    values, labels = batch([10, 17, 30, 40, 45, 55, 60], n_classes=2)
    fast = held_out_probabilities(values, labels, 2)
    monkeypatch.setattr(search, "MAX_JOINT_SWEEPS", max_joint_sweeps)
    sure = held_out_probabilities(values, labels, 2)
    assert_allclose(sure[labels < 0], fast[labels < 0], rtol=0, atol=1e-7)


def test_a_flat_posterior_converges(small_limits, sweeps):
    random = np.random.default_rng(0)
    held_out_probabilities(random.normal(size=(30, 200, 5)), random.integers(-1, 2, (30, 200)), 2)
    assert len(sweeps) > 30 + search.MAX_JOINT_SWEEPS


def test_the_likelihood_forgives_unsettled_cavities():
    """The sure search compares likelihoods from loose fits, and would stall on an error of first order."""
    values, labels = blobs(50)
    problems, state, _ = gp_fit.fit_latents(values[None], 2 * labels[None] - 1, 2.0, 3.0)
    unsettled = state._replace(cavities=state.cavities + 1e-5)
    assert_allclose(*map(problems.log_marginal_likelihood, (unsettled, state)), rtol=0, atol=1e-7)


@pytest.mark.parametrize("batch_bytes", [1, 500_000, 2**25])
def test_a_problem_does_not_depend_on_its_batch(small_limits, monkeypatch, batch_bytes):
    values, labels = batch([3, 60, 17, 31, 50, 30, 51])
    monkeypatch.setitem(gp.BATCH_BYTES, "cpu", batch_bytes)
    together = held_out_probabilities(values, labels, 3)
    assert np.isfinite(together).all()
    for problem, training in enumerate(labels >= 0):
        model = fit(values[problem, training], labels[problem, training])
        alone = model.probabilities(values[problem, ~training])
        assert_allclose(together[problem, ~training], alone, rtol=0, atol=1e-7)


def test_a_held_out_sample_affects_no_other(small_limits):
    values, labels = batch([10, 20, 35, 45, 55, 65])
    before = held_out_probabilities(values, labels, 3)
    others = labels < 0
    first = (np.arange(len(labels)), others.argmax(axis=1))
    values[first] = 1e300
    others[first] = False
    after = held_out_probabilities(values, labels, 3)
    assert np.isfinite(after).all()
    assert_array_equal(after[others], before[others])


@pytest.mark.parametrize("rounded", [False, True])
def test_order_and_padding_columns_change_nothing(small_limits, rounded):
    values, labels = batch([20, 40, 60, 61, 62])
    values = values.round() if rounded else values
    order = np.random.default_rng(0).permutation(labels.shape[1])
    padded = np.insert(values, [1, 4, 4], [0.1, 0.0, 7.0], axis=2)
    expected = held_out_probabilities(values, labels, 3)[:, order]
    result = held_out_probabilities(padded[:, order], labels[:, order], 3)
    held_out = labels[:, order] < 0
    assert_allclose(result[held_out], expected[held_out], rtol=0, atol=1e-7)


@for_all(st.integers(2, 40), st.integers(1, 6), st.floats(0, 20), st.integers(0, 99))
def test_swapping_the_classes_swaps_the_probabilities(n_samples, n_features, shift, seed):
    values, labels = blobs(n_samples, n_features, shift, seed=seed)
    swapped = fit(values, 1 - labels).probabilities(values)
    assert_allclose(swapped[:, ::-1], fit(values, labels).probabilities(values), rtol=0, atol=1e-7)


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
    "two tight clusters": blobs(150, n_features=1, shift=50),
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


def test_a_fit_takes_few_factorisations(sweeps):
    fit(*blobs(400, n_features=10, shift=0.7))
    assert 0 < sweeps.count("Exact") <= 15


@pytest.mark.parametrize(("n_training", "n_problems"), [(40, 300), (200, 6), (400, 2), (1100, 2), (2, 3000)])
def test_batches_keep_within_the_budget(n_training, n_problems):
    values, labels = batch([n_training] * n_problems, n_training + 10, n_classes=2)
    held_out_probabilities(values[:2, :9], labels[:2, :9], 2)  # Loads the libraries.
    room = max(2_000_000, gp.bytes_per_problem(n_training, 2))
    tracemalloc.start()
    with within(Budget(4 * 6 * room)):
        held_out_probabilities(values, labels, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < room + 2 * values.nbytes


def test_an_interruption_stops_a_fit(sweeps):
    event = threading.Event()
    event.set()
    token = interruption.set(event)
    with pytest.raises(KeyboardInterrupt):
        fit(*blobs(30))
    interruption.reset(token)
    assert not sweeps


def test_the_model_is_small_host_arrays_and_the_input_is_kept():
    values, labels = blobs(50, n_classes=3)
    model = fit(values, labels)
    assert_array_equal(values, blobs(50, n_classes=3)[0])
    for field in dataclasses.astuple(model):
        assert type(field) is np.ndarray
        assert field.size <= values.size


@pytest.mark.parametrize("limit", ["MAX_SWEEPS", "MAX_STEPS"])
def test_running_out_of_steps_is_an_error(monkeypatch, limit):
    monkeypatch.setattr(search, "MAX_JOINT_SWEEPS", 2)
    monkeypatch.setattr(search, limit, 2)
    with pytest.raises(ep.ConvergenceError, match="did not converge in 2"):
        fit(*blobs(30))


@pytest.mark.parametrize("name", ["length_scale", "signal_sd"])
@pytest.mark.parametrize("value", [0, -1.0, np.nan, np.inf, 1e7, "auto"])
def test_bad_hyperparameters_are_refused(name, value):
    with pytest.raises(InputError, match=f"{name} must be a number from"):
        fit(*blobs(10), **{name: value})


@pytest.mark.parametrize("n_matrices", [1, 3])
@pytest.mark.parametrize("n", [1, 7, 16, 64, 65, 129, 200])
def test_inverses_match_numpy(device, n_matrices, n):
    put = Device(device).put
    roots = np.random.default_rng(0).normal(size=(n_matrices, n, n))
    matrices = np.asfortranarray(roots @ roots.mT)
    diagonals = 1 + np.abs(roots[:, 0])
    sums = matrices + diagonals[:, None] * np.eye(n)
    factors = to_host(inverse_cholesky(put(matrices), put(diagonals)))
    assert_allclose(factors, np.linalg.inv(np.linalg.cholesky(sums)), rtol=0, atol=1e-12)
    inverses = to_host(inverse(put(matrices), put(diagonals), out=put(np.empty(roots.shape))))
    assert_allclose(inverses, np.linalg.inv(sums), rtol=0, atol=1e-12)

    diagonals[0, n // 2] = -1e6
    is_finite = np.isfinite(to_host(inverse_cholesky(put(matrices), put(diagonals)))).all(axis=(1, 2))
    assert_array_equal(is_finite, np.arange(n_matrices) > 0)


def test_the_sites_kernel_equals_the_cpu(cuda):
    check_sites()


@pytest.mark.parametrize("given", [{}, {"length_scale": 2, "signal_sd": 3}], ids=str)
@pytest.mark.parametrize("max_joint_sweeps", [40, 13])
def test_cuda_equals_the_cpu(cuda, small_limits, monkeypatch, max_joint_sweeps, given):
    monkeypatch.setattr(search, "MAX_JOINT_SWEEPS", max_joint_sweeps)
    values, labels = batch([30, 11, 40, 60, 55])
    on_cuda = held_out_probabilities(cuda.asarray(values), labels, 3, **given).get()
    assert_allclose(on_cuda, held_out_probabilities(values, labels, 3, **given), rtol=0, atol=1e-7)


@pytest.mark.parametrize("n_samples", [100, 400, 1001])
def test_a_model_from_cuda_equals_the_cpus(cuda, n_samples):
    values, labels = blobs(n_samples)
    on_cuda = fit_gp(values, labels, 2, CUDA)
    on_cpu = fit(values, labels)
    assert all(type(field) is np.ndarray for field in dataclasses.astuple(on_cuda))
    assert_allclose(on_cuda.log_marginal_likelihood, on_cpu.log_marginal_likelihood, rtol=0, atol=1e-6)
    assert_same_predictions([on_cuda], [on_cpu], values)
