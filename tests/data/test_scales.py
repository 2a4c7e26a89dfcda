"""Values that are not what they seem: logs of counts, rounded logs, and intensities below zero."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omicsgpu as og
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests import cohorts
from tests.data.tables import assert_holds, frame, noticed

RAW, SHEET = cohorts.frames(24, 200, counts=True)
XENA = np.log2(RAW + 1).round(4)


@pytest.mark.parametrize("scale", [None, "log", "counts"])
@pytest.mark.parametrize(
    "logs",
    [XENA, np.log1p(RAW).astype(np.float32), np.log10(RAW + 1).round(6), np.log2(RAW + 0.5)],
    ids=["log2", "ln", "log10", "half"],
)
def test_logs_of_counts_become_the_counts(logs, scale):
    cohort = read(logs, scale=scale)
    assert_holds(cohort, RAW.T, RAW.columns, RAW.index)
    assert cohort.scale == "counts"
    assert noticed(cohort, "turned back into counts")


def test_logs_of_estimated_or_coarsely_written_counts_become_counts():
    estimated = RAW + 0.37 * (np.arange(200) % 5 == 0)
    for counts, decimals in ((estimated, 4), (RAW, 2)):
        cohort = read(np.log2(counts + 1).round(decimals), scale="log")
        np.testing.assert_allclose(cohort.to_frame() + 1, counts + 1, rtol=10.0**-decimals)


@given(
    st.integers(0, 2**32), st.integers(0, 6), st.floats(1, 10), st.sampled_from([0, 10]), st.integers(1, 24)
)
def test_other_logs_stay_as_they_are(seed, decimals, level, floor, n_samples):
    values = 2 ** np.random.default_rng(seed).normal(level, 2, (n_samples, 200))
    logs = pd.DataFrame(np.log2(np.maximum(values, floor) + 1), RAW.index[:n_samples], RAW.columns)
    assert read(logs.round(decimals), scale="log").scale == "log"


def test_logs_of_an_array_s_whole_intensities_stay_as_they_are():
    level = (RAW.div(RAW.sum(axis=1), axis=0) * 20_000).round() + 1
    averaged = level + 0.37 * (np.arange(200) % 5 == 0)
    assert read(np.log2(averaged).round(4), scale="log").scale == "log"


def test_logs_of_whole_values_with_none_very_low_stay_as_they_are():
    logs = np.log2(RAW + 10)
    assert_holds(read(logs, scale="log"), logs.T, RAW.columns, RAW.index)
    assert read(logs, scale="counts").scale == "counts"


def test_a_sample_with_no_low_count_is_predicted_alone_as_among_others():
    model = og.train(RAW, samples=SHEET, method="svm")
    counts = RAW.copy()
    counts.iloc[0] += 10
    for size in (1, 24):
        logs = np.log2(counts[:size] + 1)
        cohorts.assert_same_predictions(model.predict(logs, scale="log"), model.predict(counts[:size]))


def test_a_model_of_intensities_takes_their_logs_for_logs():
    model = og.train(RAW + 10, samples=SHEET, scale="linear", method="svm")
    calls = model.predict(np.log2(RAW + 11), scale="log")
    np.testing.assert_allclose(calls["p_tumor"], model.predict(RAW + 10)["p_tumor"], atol=1e-6)


def test_keep_logs_leaves_the_logs_of_counts():
    assert_holds(read(XENA, scale="log", keep_logs=True), XENA.T, RAW.columns, RAW.index)


def test_a_model_of_logged_counts_predicts_as_one_of_the_counts():
    expected = og.train(RAW, samples=SHEET, method="svm").predict(RAW)
    model = og.train(XENA, samples=SHEET, scale="log", method="svm")
    for data, scale in ((XENA, None), (XENA, "log"), (RAW, None), (XENA[:1], None), (XENA[:1], "log")):
        cohorts.assert_same_predictions(model.predict(data, scale=scale), expected[: len(data)])


def test_rounded_logs_are_not_taken_for_counts():
    with pytest.raises(InputError, match=r"as rounded logs do.*--scale log"):
        read(XENA.round())
    assert read(XENA.round(), default_scale="log").scale == "log"
    assert noticed(read(XENA.round(), scale="counts"), "as rounded logs do")
    for mean in (0.3, 8):
        assert read(RAW * 0 + np.random.default_rng(0).poisson(mean, RAW.shape)).scale == "counts"


def test_intensities_below_zero_become_zero():
    intensities = frame() - 500.5
    cohort = read(intensities, scale="linear")
    assert_holds(cohort, intensities.clip(lower=0).T)
    assert noticed(cohort, f"Set {(intensities < 0).sum().sum()} negative values to 0")


@pytest.mark.parametrize(
    "values", [RAW - RAW.mean(), RAW - RAW.median(), np.log2(RAW + 0.7)], ids=["mean", "median", "logs"]
)
def test_centred_values_and_logs_are_not_linear(values):
    with pytest.raises(InputError, match=r"negative values.*--scale log"):
        read(values, scale="linear")
