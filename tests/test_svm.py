import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import omicsgpu as og
from omicsgpu.primitives.svm_dual import solve_dual, violation


def problem(n_samples, n_features, n_classes=2, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    y = np.r_[
        np.arange(n_classes),
        rng.choice(
            n_classes, n_samples - n_classes, p=np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
        ),
    ]
    return scale * (
        rng.standard_normal((n_samples, n_features)) + 0.7 * rng.standard_normal((n_classes, n_features))[y]
    ), y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_features", [3, 200])
def test_equals_libsvm(device, n_classes, n_features):
    X, y = problem(120, n_features, n_classes)
    ours = og.LinearSVM(device=device).fit(X[:80], y[:80])
    peer = SVC(kernel="linear", class_weight="balanced", tol=1e-9, break_ties=True).fit(X[:80], y[:80])
    # libsvm alone keeps its kernel in float32.
    assert_allclose(ours.decision_function(X[80:]), peer.decision_function(X[80:]), atol=1e-4)
    assert_allclose(ours.coef_, peer.coef_ * (1 if n_classes == 2 else -1), atol=1e-4)
    assert np.array_equal(ours.predict(X[80:]), peer.predict(X[80:]))


@settings(max_examples=150)
@given(
    n_samples=st.integers(2, 90),
    n_features=st.sampled_from([1, 2, 10, 40, 300]),
    scale=st.sampled_from([0, 1e-4, 0.1, 1, 30]),
    ties=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_duality_gap_closes(n_samples, n_features, scale, ties, seed):
    X, y = problem(n_samples, n_features, seed=seed)
    X = scale * (X.round() if ties else X)
    X -= X.mean(axis=0)
    kernel, signs, bounds = X @ X.T, 2.0 * y - 1, n_samples / 2 / np.bincount(y)[y]
    dual, intercept = solve_dual(kernel, signs, bounds)
    norm = dual @ kernel @ dual
    primal = norm / 2 + bounds @ np.maximum(0, 1 - signs * (kernel @ dual + intercept))
    assert violation(kernel, signs, bounds, dual) <= 1e-8
    assert abs(primal - (signs @ dual - norm / 2)) <= 1e-8 * n_samples


def test_overlapping_classes_give_the_same_margins_in_any_order():
    X, y = problem(300, 8, scale=20)
    order = np.random.default_rng(0).permutation(300)
    margins = [og.LinearSVM().fit(X[rows], y[rows]).decision_function(X) for rows in (np.arange(300), order)]
    assert_allclose(*margins, rtol=0, atol=1e-6)


@pytest.mark.parametrize("stop_after", [None, 2])
def test_cuml_is_used_and_checked(cuml, caplog, stop_after):
    X, y = problem(60, 40, n_classes=3)
    cuml.stop_after = stop_after
    on_gpu = og.LinearSVM(device="cuda").fit(X, y).decision_function(X)
    assert len(cuml.fits) == 3
    assert ("libsvm solved" in caplog.text) == (stop_after is not None)
    assert_allclose(on_gpu, og.LinearSVM(device="cpu").fit(X, y).decision_function(X), rtol=0, atol=1e-6)
    assert len(cuml.fits) == 3


@pytest.mark.parametrize("dual", [[0.5, 0.0], [2.0, -2.0], [-0.5, 0.5], [np.nan, np.nan]])
def test_a_solution_that_breaks_a_constraint_is_rejected(dual):
    assert violation(np.eye(2), np.array([1.0, -1.0]), np.ones(2), np.array(dual)) == np.inf
