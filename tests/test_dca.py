import warnings

import numpy as np
import pandas as pd
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import skew

import omicsgpu as og
from tests import cohorts


def algorithm_1(X, wavelet="db8", mode="periodization", level=None, cutoff=2, variance=0.95):
    """The published algorithm to the letter: a DWT across samples, an SVD per band, and the inverse DWT."""
    level = min(7, int(np.ceil(np.log2(len(X))))) if level is None else level
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        bands = pywt.wavedec(X, wavelet, mode, level, axis=0)
    for index, band in enumerate(bands):
        mean = band.mean(axis=0)
        u, s, vt = np.linalg.svd(band - mean, full_matrices=False)
        if len(band) > 1 and s.any():
            fine = index > 0 and level + 1 - index <= cutoff
            k = 1 if fine else 1 + np.argmax(np.cumsum(s**2) >= variance * np.sum(s**2))
            bands[index] = mean + u[:, :k] * s[:k] @ vt[:k]
    return pywt.waverec(bands, wavelet, mode, axis=0)[: len(X)]


def first_component_order(X):
    scores = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0]
    return np.argsort(scores * np.sign(skew(scores)))


def literal_axes(X, y, **settings):
    order = np.concatenate([np.flatnonzero(y == c)[first_component_order(X[y == c])] for c in np.unique(y)])
    denoised = algorithm_1(X[order], **settings)
    _, s, vt = np.linalg.svd(denoised - denoised.mean(axis=0), full_matrices=False)
    return vt[s**2 > 1e-10 * s[0] ** 2]


def profiles(n_samples, n_features, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.exponential(size=(n_samples, 3)) @ rng.standard_normal((3, n_features))
    return rng.normal(8, 3, n_features) + shared + rng.standard_normal((n_samples, n_features))


@pytest.mark.parametrize("mode", ["periodization", "symmetric", "reflect", "zero"])
@pytest.mark.parametrize("shape", [(37, 90), (64, 5)])
def test_given_order_is_algorithm_1(device, mode, shape):
    X = profiles(*shape)
    assert_allclose(
        og.dca(X, order="given", mode=mode, device=device), algorithm_1(X, mode=mode), rtol=0, atol=1e-8
    )


def test_given_order_is_algorithm_1_over_many_chunks():
    X = profiles(431, 6000)
    assert_allclose(og.dca(X, order="given"), algorithm_1(X), rtol=0, atol=1e-8)


@given(
    n_samples=st.integers(2, 70),
    n_features=st.integers(1, 60),
    wavelet=st.sampled_from(["haar", "db2", "db8", "db20", "sym5", "coif2", "dmey"]),
    mode=st.sampled_from(["periodization", "symmetric", "zero"]),
    cutoff=st.integers(0, 3),
    variance=st.sampled_from([0.5, 0.95, 0.99]),
)
def test_any_settings_match_algorithm_1(n_samples, n_features, **settings):
    X = profiles(n_samples, n_features)
    assert_allclose(og.dca(X, order="given", **settings), algorithm_1(X, **settings), rtol=0, atol=1e-8)


def test_data_order_follows_the_first_component_whatever_the_rows_order(device):
    X = profiles(45, 70)
    order, shuffle = first_component_order(X), np.random.default_rng(1).permutation(45)
    denoised = og.dca(X, device=device)
    assert_allclose(denoised[order], algorithm_1(X[order]), rtol=0, atol=1e-8)
    assert_allclose(og.dca(X[shuffle], device=device), denoised[shuffle], rtol=0, atol=1e-8)


def test_float32_stays_float32_and_the_input_is_untouched(device):
    X = profiles(40, 50).astype(np.float32)
    before = X.copy()
    denoised = og.dca(X, order="given", device=device)
    assert denoised.dtype == np.float32
    assert_allclose(denoised, algorithm_1(before.astype(float)), rtol=0, atol=1e-4)
    assert np.array_equal(X, before)


def test_a_device_array_stays_on_the_device(cuda):
    X = profiles(30, 20)
    assert_allclose(og.dca(cuda.asarray(X)).get(), og.dca(X, device="cpu"), rtol=0, atol=1e-8)
    bands = og.wavedec(cuda.asarray(X), "db2", level=2, axis=0)
    assert_allclose(og.waverec(bands, "db2", axis=0).get(), X, rtol=0, atol=1e-12)
    assert_allclose(
        og.wavedec(X, "db2", level=2, axis=0, device="cuda")[0], bands[0].get(), rtol=0, atol=1e-12
    )


@pytest.mark.parametrize("X", [np.full((20, 4), 3.0), np.arange(5.0)[None], np.zeros((300, 2))])
def test_nothing_to_denoise(X):
    assert_allclose(og.dca(X), X, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"level": 6}, "limit is .* 5"),
        ({"wavelet": "bior2.2"}, "orthogonal"),
        ({"order": "sorted"}, "data, given"),
        ({"variance": 95}, "at most 1"),
        ({"X": np.array([[1.0, np.nan]] * 4)}, "column 1"),
        ({"X": np.ones(4)}, "samples × features"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(og.InputError, match=message):
        og.dca(**{"X": profiles(32, 4), **change})


@pytest.mark.parametrize("mode", ["periodization", "symmetric", "zero"])
def test_the_fitted_transform_is_the_literal_subspace(device, mode):
    X, y = profiles(70, 120), np.arange(70) % 3 // 2
    (train, new), labels = np.split(X, [55]), y[:55]
    axes, mean = literal_axes(train, labels, mode=mode), train.mean(axis=0)
    fitted = og.DCA(mode=mode, device=device).fit(train, labels)
    assert fitted.components_.shape == axes.shape
    assert_allclose(
        fitted.inverse_transform(fitted.transform(new)), mean + (new - mean) @ axes.T @ axes, atol=1e-7
    )

    literal = og.LinearSVM(priors="training", device="cpu").fit((train - mean) @ axes.T, labels)
    margins = og.DCASVM(mode=mode, priors="training", device=device).fit(train, labels).decision_function(new)
    assert_allclose(margins, literal.decision_function((new - mean) @ axes.T), rtol=0, atol=1e-6)


def test_a_class_of_two_samples_is_ordered_whatever_the_rows_order():
    X, y = profiles(14, 30), np.arange(14) < 2
    forward, backward = (og.DCA().fit(X[::step], y[::step]).transform(X) for step in (1, -1))
    assert_allclose(forward, backward, atol=1e-8)


@pytest.mark.parametrize("name", ["out.h5", "out.tsv", "out.csv.gz"])
def test_denoise_writes_dca_of_log_cpm_and_marks_its_origin(tmp_path, device, name):
    counts, sheet = cohorts.frames(counts=True)
    counts = counts.sample(frac=1, random_state=0)
    written = og.read(og.denoise(counts, out=tmp_path / name, device=device), samples=sheet)
    log_cpm = np.log2((counts + 0.5).div(counts.sum(axis=1) + 1, axis=0) * 1e6)
    assert (written.scale, list(written.sample_ids)) == ("log", list(counts.index))
    assert_allclose(written.to_frame(), og.dca(log_cpm), rtol=0, atol=1e-8)
    for command in (og.evaluate, og.markers):
        with pytest.raises(og.InputError, match="dca-svm"):
            command(written)


def test_a_denoised_table_is_an_ordinary_table(tmp_path):
    values, _ = cohorts.frames()
    values = values.rename(columns={"g0001": 'a "b", c', "g0002": "=1+1"})
    table = pd.read_csv(og.denoise(values, scale="log", order="given", out=tmp_path / "d.csv"), index_col=0)
    assert list(table.index[:3]) == ["g0000", 'a "b", c', "'=1+1"]
    assert_allclose(table.T, algorithm_1(values.to_numpy()), rtol=0, atol=1e-8)
