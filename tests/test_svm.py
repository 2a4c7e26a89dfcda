import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import omicsgpu as og
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.svm import active_set, solve
from omicsgpu.primitives.svm.admm import admm
from omicsgpu.primitives.svm.forms import FactoredKernels, FullKernels
from omicsgpu.primitives.svm.interior import interior_point
from omicsgpu.primitives.svm.optimality import Box, judge
from tests import cohorts


def problem(n_samples, n_features, n_classes=2, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    shares = np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    y = np.r_[np.arange(n_classes), rng.choice(n_classes, n_samples - n_classes, p=shares)]
    values = rng.standard_normal((n_samples, n_features))
    return scale * (values + 0.7 * rng.standard_normal((n_classes, n_features))[y]), y


def limits_of(y, n_problems=3):
    """Problems that each hold out other samples. The first two samples, one of each class, always train."""
    train = (np.arange(len(y)) % 4 != np.arange(n_problems)[:, None]) | (np.arange(len(y)) < 2)
    sizes = np.stack([(train & (y == label)).sum(axis=1) for label in (0, 1)], axis=1)
    return train * (2.0 * y - 1) * sizes.mean(axis=1, keepdims=True) / sizes[:, y]


def assert_optimal(kernel, limits, duals, intercept, tolerance=1e-8):
    """Feasible duals whose value meets the primal's prove that both are optimal."""
    signs = np.sign(limits)
    assert ((duals * signs >= 0) & (abs(duals) <= abs(limits))).all()
    assert abs(duals.sum()) <= tolerance
    norm = duals @ kernel @ duals
    primal = norm / 2 + abs(limits) @ np.maximum(0, 1 - signs * (kernel @ duals + intercept))
    assert abs(primal - (signs @ duals - norm / 2)) <= tolerance * len(limits)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_features", [3, 60, 200])
def test_equals_libsvm(device, n_classes, n_features):
    X, y = problem(120, n_features, n_classes)
    ours = og.LinearSVM(priors="training", device=device).fit(X[:80], y[:80])
    peer = SVC(kernel="linear", class_weight="balanced", tol=1e-9, break_ties=True).fit(X[:80], y[:80])
    # libsvm keeps its kernel in float32.
    assert_allclose(ours.decision_function(X[80:]), peer.decision_function(X[80:]), atol=1e-4)
    assert_allclose(ours.coef_, peer.coef_ * (1 if n_classes == 2 else -1), atol=1e-4)
    assert np.array_equal(ours.predict(X[80:]), peer.predict(X[80:]))


@settings(max_examples=150)
@given(
    n_samples=st.integers(2, 90),
    n_features=st.sampled_from([1, 2, 10, 40, 300]),
    scale=st.sampled_from([0, 1e-4, 0.1, 1, 30]),
    ties=st.booleans(),
    twins=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_duality_gap_closes(n_samples, n_features, scale, ties, twins, seed):
    X, y = problem(n_samples, n_features, seed=seed)
    X = scale * (X.round() if ties else X)
    X = X[np.arange(n_samples) // 2] if twins else X
    X -= X.mean(axis=0)
    kernel, limits = X @ X.T, limits_of(y)
    for found in (
        solve.solve_on_products(InnerProducts(kernel), limits, n_features),
        solve.solve_on_coordinates(X[None], np.zeros(len(limits), int), limits),
    ):
        for own in zip(limits, *found, strict=True):
            assert_optimal(kernel, *own)


def test_each_solver_finds_the_same_margins(device):
    put = Device(device).put
    X, y = problem(50, 200, scale=0.05)
    limits = limits_of(y)
    along = np.random.default_rng(1).normal(size=(3, 1, 50))
    kernels = X @ X.T + along.mT @ along
    coordinates = np.concatenate([np.tile(X, (3, 1, 1)), along.mT], axis=2)
    box = Box.of(put(limits))
    progress = admm(
        InnerProducts(put(X @ X.T), put(along), put(along)), put(limits), patience=999, most_steps=999
    )
    assert to_host(progress.optimal).all()
    answers = [(progress.duals, progress.intercepts)]
    for form in (FullKernels(put(kernels)), FactoredKernels(put(coordinates))):
        starts = interior_point(form, box), put(np.zeros(limits.shape))
        answers += [active_set.active_set(form, box, start) for start in starts]
    for duals, intercepts in answers:
        for own in zip(kernels, limits, to_host(duals), to_host(intercepts), strict=True):
            assert_optimal(*own)
        assert_allclose(to_host(duals), to_host(answers[0][0]), rtol=0, atol=1e-7)


def test_wild_samples_cost_the_others_no_accuracy():
    X, y = problem(80, 120)
    X[[5, 6], [0, 1]] = 3e4
    kernel, limits = X @ X.T, limits_of(y)
    duals, intercepts = solve.solve_on_products(InnerProducts(kernel), limits, 120)
    on_margin = Box.of(limits).inside(duals) & ~np.isin(np.arange(80), [5, 6])
    assert abs(abs(duals @ kernel + intercepts[:, None]) - 1)[on_margin].max() <= 1e-8


def test_problems_that_admm_leaves_are_finished_exactly(monkeypatch):
    X, y = problem(60, 200)
    kernel, limits = X @ X.T, limits_of(y)
    monkeypatch.setattr(solve, "_MOST_PATIENCE", 1)
    monkeypatch.setattr("omicsgpu.primitives.svm.admm._FIRST_STEPS", 3)
    assert not admm(InnerProducts(kernel), limits, patience=1, most_steps=3).optimal.any()
    for own in zip(limits, *solve.solve_on_products(InnerProducts(kernel), limits, 200), strict=True):
        assert_optimal(kernel, *own)


def test_a_problem_that_is_not_solved_is_an_error(monkeypatch):
    monkeypatch.setattr(active_set, "ROUNDS_PER_SAMPLE", 0)
    with pytest.raises(og.OmicsgpuError, match="The SVM did not converge"):
        og.LinearSVM().fit(*problem(30, 2))


def test_overlapping_classes_give_the_same_margins_in_any_order():
    X, y = problem(300, 8, scale=20)
    order = np.random.default_rng(0).permutation(300)
    margins = [og.LinearSVM().fit(X[rows], y[rows]).decision_function(X) for rows in (np.arange(300), order)]
    assert_allclose(*margins, rtol=0, atol=1e-6)


@pytest.mark.parametrize("stop_after", [None, 2])
def test_cuml_is_used_for_a_single_fit_and_checked(cuml_stand_in, caplog, stop_after):
    X, y = problem(60, 40, n_classes=3)
    cuml_stand_in.stop_after = stop_after
    on_gpu = og.LinearSVM(device="cuda").fit(X, y).decision_function(X)
    assert len(cuml_stand_in.fits) == 3
    assert ("short of the optimum" in caplog.text) == (stop_after is not None)
    assert_allclose(on_gpu, og.LinearSVM(device="cpu").fit(X, y).decision_function(X), rtol=0, atol=1e-6)
    og.evaluate(cohorts.cohort(), methods="svm", repeats=1, device="cuda")
    assert len(cuml_stand_in.fits) == 3


@pytest.mark.parametrize(("duals", "optimal"), [([1, -1], True), ([0.5, -0.5], False), ([1, -0.9], False)])
def test_only_the_optimum_passes(duals, optimal):
    box, duals = Box.of(np.array([[2.0, -2.0]])), np.array([duals], float)
    assert judge(box, duals, box.signs - duals, np.ones((1, 2))).optimal.item() == optimal


@pytest.mark.parametrize(("scale", "cost"), [(1e8, 1), (1e5, 1e6)])
def test_values_too_large_for_float64_are_an_error(scale, cost):
    X, _ = problem(60, 5, scale=scale)
    with pytest.raises(og.OmicsgpuError, match="cannot be solved in float64"):
        og.LinearSVM(C=cost).fit(X, np.arange(60) % 2)
