"""Coding clinical columns, and refusing those that give the outcome away."""

import numpy as np
import pytest

from omicsgpu import InputError, read
from omicsgpu.data.design import design_of
from omicsgpu.data.giveaways import giveaway
from omicsgpu.data.outcome import Classes, Survival, Values
from tests.data.sheets import cohort_with, frames_with

N = 120
_RNG = np.random.default_rng(0)
RISK, NOISE = _RNG.normal(size=(2, N))
AGE = _RNG.integers(30, 89, N)
LABEL = np.arange(N) % 2
LIFETIME = _RNG.exponential(30 * np.exp(-RISK))
FOLLOW_UP = _RNG.uniform(5, 60, N)
TIME = np.minimum(LIFETIME, FOLLOW_UP)
EVENT = LIFETIME < FOLLOW_UP
OPTIONS = {"class": {}, "value": {"value": "value"}, "survival": {"time": "time", "event": "event"}}


def design_with(columns, kind="class"):
    outcomes = {"label": LABEL, "value": RISK, "time": TIME, "event": EVENT}
    return design_of(cohort_with(outcomes | columns, covariates=list(columns), **OPTIONS[kind]))


def test_numbers_and_categories_are_coded_with_their_blanks():
    ages = [">89", "unknown", "adult", "-999", *AGE[4:]]
    sexes = ["F", " f", "M", "NA", "F"] * 24
    design = design_with({"Age, years": ages, "sex": sexes, "grade": [1, 2, "3a"] * 40})
    assert design.covariates.coding.names == [
        "Age, years",
        "sex=F",
        "sex=M",
        "grade=1",
        "grade=2",
        "grade=3a",
    ]
    expected = [[89, np.nan, np.nan, np.nan, AGE[4]], [1, 1, 0, np.nan, 1], [0, 0, 1, np.nan, 0]]
    np.testing.assert_array_equal(design.covariates.values[:3, :5], expected)
    assert any("S002: adult" in notice for notice in design.notices)


def test_a_new_sample_is_coded_alike_with_any_companions():
    coding = design_with({"change": AGE - 60, "age": AGE, "er": [*"++-"] * 40}).covariates.coding
    new = cohort_with({"Change": [-9, -3, 1], "age": [-9, "61,5", 70], "ER": ["-", "+", "equivocal"]})
    values, notices = coding.read(new)
    np.testing.assert_array_equal(values, [[-9, -3, 1], [np.nan, 61.5, 70], [0, 1, np.nan], [1, 0, np.nan]])
    assert "never saw: 'S02: equivocal'" in notices[-1]
    for at in range(3):
        np.testing.assert_array_equal(coding.read(new.select(np.array([at])))[0][:, 0], values[:, at])
    with pytest.raises(InputError, match="no column 'change', 'er'"):
        coding.read(cohort_with({"age": [50, 60]}))


@pytest.mark.parametrize(
    ("name", "entries", "message"),
    [
        ("x", [f"P{at}" for at in range(N)], "too many for categories"),
        ("x", [f"{age // 2} years" for age in AGE], "too many for categories"),
        ("lab_id", np.arange(N), "too many for categories"),
        ("patient", [f"P{at // 4}" for at in range(N)], "too many for categories"),
        ("x", ["adult"] * 40 + [*AGE[40:]], "text for 40 samples"),
        ("x", ["NA"] * N, "blank for every sample"),
        ("x", ["f"] * N, "constant"),
    ],
)
def test_a_useless_covariate_is_an_error(name, entries, message):
    with pytest.raises(InputError, match=message):
        design_with({name: entries})


def test_a_constant_covariate_beside_another_is_left_out():
    design = design_with({"sex": ["f"] * N, "uric_acid": np.arange(N)})
    assert design.covariates.coding.names == ["uric_acid"]
    assert any("'sex', which is constant" in notice for notice in design.notices)


@pytest.mark.parametrize(
    ("kind", "entries"),
    [
        ("class", np.where(LABEL, "ill", "well")),
        ("class", LABEL ^ (np.arange(N) < 3)),
        ("class", LABEL * 3 + AGE % 3),
        ("class", LABEL + NOISE / 10),
        ("class", np.where(LABEL, AGE, np.nan)),
        ("class", np.where(LABEL & (NOISE > 0), AGE, np.nan)),
        ("value", np.exp(-3 * RISK)),
        ("value", RISK + NOISE / 20),
        ("value", np.where(RISK > 0, "high", "low")),
        ("value", np.where(RISK > 0, AGE, np.nan)),
        ("survival", np.round(TIME * 30.4)),
        ("survival", np.round(TIME / 12)),
        ("survival", np.where(EVENT, "Dead", "Alive")),
        ("survival", np.where(EVENT, TIME * 30.4, np.nan)),
        ("survival", np.where(EVENT, np.nan, TIME)),
        ("survival", np.where(EVENT, TIME, 0)),
        ("survival", np.where(NOISE > 0, TIME, TIME * AGE / 400)),
    ],
)
def test_a_giveaway_is_refused(kind, entries):
    with pytest.raises(InputError, match="'x' gives the outcome away"):
        design_with({"x": entries}, kind)


@pytest.mark.parametrize(
    ("kind", "entries"),
    [
        ("class", 2.5 * LABEL + NOISE),
        ("class", LABEL ^ (np.arange(N) < 12)),
        ("value", RISK + NOISE / 3),
        ("value", np.where(RISK + NOISE / 2 > 0, "treated", "control")),
        ("survival", RISK),
        ("survival", 2020 - FOLLOW_UP / 12),
    ],
)
def test_a_strong_honest_predictor_passes(kind, entries):
    assert design_with({"x": entries}, kind).covariates.coding.column_names == ["x"]


def test_the_outcomes_own_column_is_refused_in_any_cohort():
    with pytest.raises(InputError, match="the event itself"):
        design_of(cohort_with({"t": [1, 2, 3], "e": [2, 1, 2]}, time="t", event="e=2", covariates="e"))


def test_a_patient_counts_once_against_chance():
    columns = {
        "label": np.repeat([0, 1], 30),
        "patient": np.arange(60) // 10,
        "sex": np.repeat(["f", "m"], 30),
    }
    assert design_of(cohort_with(columns, covariates="sex")).covariates is not None


@pytest.mark.parametrize("n_samples", [4, 7, 10, 20])
def test_noise_is_not_refused_in_small_cohorts(n_samples):
    rng = np.random.default_rng(n_samples)
    for _ in range(20):
        time = rng.integers(0, 6, n_samples).astype(float)
        labels = np.arange(n_samples) % 2
        is_blank = (rng.random(n_samples) < 0.2) & (np.arange(n_samples) > 0)
        for outcome in (
            Classes.numbered(labels),
            Values(time),
            Survival(time, np.arange(n_samples) % 4 == 1),
        ):
            for entries in (rng.normal(size=n_samples), rng.choice(np.array([*"abc"], object), n_samples)):
                assert giveaway(entries, is_blank, outcome) is None


def test_a_gene_stays_a_feature_beside_a_covariate_of_its_name():
    matrix, sheet = frames_with({"label": LABEL, "g1": AGE, "site": [*"aab"] * 40})
    cohort = read(read(matrix, samples=sheet, scale="log", covariates="g1"), where="site=a")
    assert cohort.feature_ids.tolist() == ["g1", "g2", "g3"]
    assert design_of(cohort).covariates.values[0].tolist() == AGE[sheet.site == "a"].tolist()
