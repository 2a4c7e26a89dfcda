"""The tests of `markers` hold with wild, blank, skewed and many covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import omicsgpu as og
from omicsgpu.data.covariate_shapes import logs_if_skewed, wild_entries
from omicsgpu.data.covariates import Coding, Covariates
from tests import cohorts
from tests.clinical_cohorts import ROLES

KINDS = pytest.mark.parametrize("kind", ROLES)


def mirrors(n_samples=150, n_features=300, effect=1.0):
    """A hundred features, and all three outcomes, follow the age and nothing else."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal(n_samples)
    values = rng.standard_normal((n_samples, n_features))
    values[:, :100] += effect * hidden[:, None]
    y = hidden + rng.normal(0, 0.7, n_samples)
    columns = {
        "y": y,
        "label": np.where(y > 0, "tumor", "normal"),
        "time": rng.exponential(np.exp(-1.5 * effect * hidden)),
        "event": (rng.random(n_samples) < 0.7).astype(int),
        "age": 60 + 10 * hidden,
    }
    values = cohorts.named(values)
    return values, pd.DataFrame({"sample": values.index, **columns})


def run(values, sheet, kind, covariates="age"):
    quick = {"panel_sizes": [], "folds": 2, "repeats": 1}
    return og.markers(values, samples=sheet, scale="log", covariates=covariates, **ROLES[kind], **quick)


@KINDS
@pytest.mark.parametrize("fault", ["wild", "blank", "mostly blank", "log-normal"])
def test_features_that_mirror_a_faulty_covariate_are_no_markers(kind, fault):
    values, sheet = mirrors()
    if fault == "wild":
        sheet.loc[:3, "age"] = 999
    elif fault == "log-normal":
        sheet["age"] = np.exp(0.15 * (sheet["age"] - 60))
    else:
        sheet.loc[: 37 if fault == "blank" else 100, "age"] = np.nan
    result = run(values, sheet, kind)
    assert len(result.all_features.query("feature < 'g0100' and fdr < 0.05")) <= 1
    notices = result.about["notices"]
    assert sum("'s003: 999'" in text for text in notices) == (fault == "wild")
    assert sum("The tests leave out" in text for text in notices) == (fault != "log-normal")


@KINDS
def test_blanks_give_the_tests_of_the_other_samples_with_patients_too(kind):
    values, sheet = mirrors(60)
    sheet = sheet.iloc[np.arange(60) // 2].assign(patient=np.arange(60) // 2, sample=values.index)
    is_known = np.arange(60) % 7 > 0
    gapped = run(values, sheet.assign(age=sheet["age"].where(is_known)), kind).all_features
    without = run(values[is_known], sheet[is_known], kind).all_features
    assert_allclose(gapped["p"], without["p"], rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "kept", "message"),
    [("value", "index < 5", "Too few samples"), ("survival", "index < 11", "No event is left")],
)
def test_blanks_that_leave_nothing_to_test_are_refused(kind, kept, message):
    values, sheet = mirrors(40)
    sheet.loc[:26, "event"] = 0
    with pytest.raises(og.InputError, match=rf"{message}.*'age'.*fewer --covariates"):
        run(values, sheet.assign(age=sheet["age"].where(sheet.eval(kept))), kind)


@pytest.mark.parametrize("n_samples", [12, 30, 100, 1000])
def test_ordinary_numbers_are_seldom_wild_or_skewed(n_samples):
    rng = np.random.default_rng(0)
    ages = rng.normal(60, 10, (100, n_samples)).round()
    assert not any(logs_if_skewed(each) is not None for each in ages)
    grades = rng.choice(4, ages.shape, p=[0.5, 0.42, 0.05, 0.03]).astype(float)
    for values in (ages, grades, rng.lognormal(0, 1, ages.shape)):
        covariates = Covariates(Coding(np.arange(100), np.full(100, "")), values)
        assert wild_entries(covariates).any(axis=1).mean() < 0.08


@pytest.mark.parametrize(("n_samples", "n_levels", "n_numbers"), [(100, 30, 0), (30, 6, 0), (100, 2, 25)])
def test_survival_with_many_terms_is_calibrated(n_samples, n_levels, n_numbers):
    rng = np.random.default_rng(1)
    values, sheet = mirrors(n_samples, 2000, effect=0)
    columns = {f"dose{place}": rng.standard_normal(n_samples) for place in range(n_numbers)}
    columns["kind"] = [f"kind{level}" for level in rng.integers(n_levels, size=n_samples)]
    result = run(values, sheet.assign(**columns), "survival", list(columns))
    assert 0.025 < np.mean(result.all_features["p"] < 0.05) < 0.068
    assert "kind" in result.about["settings"]["model"]
