"""The batched solvers beside the SVM's, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from omicsgpu.device import cholesky
from omicsgpu.device.arrays import Device, to_host
from omicsgpu.primitives.batches import blocks, gathered, scattered
from omicsgpu.primitives.eigen import leading_eigh
from omicsgpu.primitives.platt import platt
from omicsgpu.primitives.ridge import kernel_ridge


def grams(n_problems, size, seed=0):
    values = np.random.default_rng(seed).standard_normal((n_problems, size, size + 5))
    return values @ values.mT


@pytest.mark.parametrize("size", [1, 9, 90])
def test_systems_are_solved_without_the_rows_that_are_left_out(device, size):
    put, rng = Device(device).put, np.random.default_rng(0)
    matrices, sides, used = grams(3, size), rng.normal(size=(3, 2, size)), rng.random((3, size)) < 0.8
    found = to_host(
        cholesky.solver(put(matrices), put(np.where(used, 0.5, cholesky.LEFT_OUT)[:, None]))(put(sides))
    )
    for matrix, own_sides, own, solution in zip(matrices, sides, used, found, strict=True):
        expected = np.linalg.solve(matrix[np.ix_(own, own)] + 0.5 * np.eye(own.sum()), own_sides[:, own].T)
        assert_allclose(solution[:, own], expected.T, atol=1e-11)
        assert_allclose(solution[:, ~own], 0, atol=1e-90)


def test_a_large_inverse(monkeypatch):
    monkeypatch.setattr(cholesky, "_SMALL_INVERSE", 0)
    matrix, diagonal = grams(1, 130)[0], np.linspace(1, 2, 130)
    assert_allclose(
        cholesky.inverse(matrix, diagonal) @ (matrix + np.diag(diagonal)), np.eye(130), atol=1e-10
    )


@pytest.mark.parametrize("size", [7, 200])
def test_gathering_by_loop_and_by_index(device, size):
    put, rng = Device(device).put, np.random.default_rng(0)
    values = rng.normal(size=(2, size, size))
    positions = np.array([rng.permutation(size)[1:] for _ in range(2)])
    found = gathered(put(values), put(positions))
    assert np.array_equal(to_host(found), np.take_along_axis(values, positions[:, None], axis=2))
    assert np.array_equal(
        to_host(gathered(scattered(found, put(positions), size), put(positions))), to_host(found)
    )
    expected = [values[0][np.ix_(own, own)] for own in positions]
    assert np.array_equal(to_host(blocks(put(values[0]), put(positions), put(positions))), expected)


@pytest.mark.parametrize("size", [2, 30, 210])
@pytest.mark.parametrize("gap", [0.5, 1e-5])
def test_the_leading_eigenvector(device, size, gap):
    rotation = np.linalg.qr(grams(1, size)[0])[0]
    values = 1e7 * np.r_[1, np.linspace(1 - gap, 0, size - 1)]
    matrices = np.stack([rotation * values @ rotation.T, np.zeros((size, size))])
    found, vectors = map(to_host, leading_eigh(Device(device).put(matrices)))
    assert_allclose(found[:, 0], [1e7, 0], rtol=1e-12)
    assert_allclose(abs(vectors[0, :, 0]), abs(rotation[:, 0]), atol=1e-9)


def test_ridge_is_scikit_learns(device):
    put, rng = Device(device).put, np.random.default_rng(0)
    values, targets = rng.normal(3, 1, (2, 20, 50)), rng.normal(size=(2, 3, 20))
    weights = rng.random((2, 20)) * (np.arange(20) < [[20], [15]])
    weights /= weights.sum(axis=1, keepdims=True)
    penalties = np.array([[0.03, 2], [0.5, 1]])
    duals, intercepts = map(
        to_host, kernel_ridge(*map(put, (values @ values.mT, targets, weights, penalties)))
    )
    for problem, column in np.ndindex(2, 2):
        own, shares = values[problem], weights[problem]
        spread = shares @ np.square(own - shares @ own).sum(axis=1)
        peer = Ridge(penalties[problem, column] * spread)
        peer.fit(own, targets[problem].T, np.count_nonzero(shares) * shares)
        assert_allclose(duals[problem, column] @ own, peer.coef_, atol=1e-10)
        assert_allclose(intercepts[problem, column], peer.intercept_, atol=1e-9)


@pytest.mark.parametrize("prior_sd", [None, 3.0])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_platt_scaling_finds_scipys_minimum(device, n_classes, prior_sd):
    """From scores that point the wrong way, through noise, to scores that separate, some with a wild sample."""
    put, rng = Device(device).put, np.random.default_rng(0)
    members = np.eye(n_classes)[np.arange(40) % n_classes].T
    signals = np.array([-2, 0, 0.5, 2, 30, 2])[:, None, None]
    scores = signals * members + rng.normal(size=(6, n_classes, 40))
    scores[-1, :, 0] *= -300
    targets, weights = 0.95 * members + 0.05 / n_classes, rng.random((6, 40))
    arrays = scores, np.tile(targets, (6, 1, 1)), weights
    slopes = platt(*map(put, arrays), slopes=(1e-4, 1e3), prior_sd=prior_sd)

    def loss(point, problem):
        logs = log_softmax(np.exp(point[0]) * scores[problem], axis=0)
        return -(weights[problem] * targets * logs).sum() + (
            point @ point / 2 / prior_sd**2 if prior_sd else 0
        )

    for problem in range(6):
        ours = np.log(slopes[problem : problem + 1])
        bounds = [np.log([1e-4, 1e3])]
        peer = minimize(loss, np.zeros(len(ours)), (problem,), bounds=bounds, tol=1e-14)
        assert loss(ours, problem) <= peer.fun + 1e-9
