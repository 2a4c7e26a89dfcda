"""The model of the clinical columns, on the kinds of column that sheets really have."""

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from tests import cohorts


def mirrored(seed=0):
    """The genes know nothing of the value beyond one hidden number."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=150)
    values = cohorts.named(rng.normal(size=(150, 120)) + np.outer(hidden, np.arange(120) < 60))
    sheet = pd.DataFrame({"sample": values.index, "value": hidden + 0.7 * rng.normal(size=150)})
    return values, sheet, hidden


@pytest.mark.parametrize(
    "column",
    [lambda hidden: np.r_[999, 60 + 10 * hidden[1:]], lambda hidden: np.exp(1.5 * hidden)],
    ids=["one wild entry", "skewed"],
)
@pytest.mark.parametrize("seed", range(3))
def test_expression_adds_nothing_to_an_awkward_column_that_it_only_mirrors(column, seed):
    values, sheet, hidden = mirrored(seed)
    options = {"scale": "log", "value": "value", "covariates": "age", "repeats": 1}
    clean, awkward = (
        og.evaluate(values, samples=sheet.assign(age=age), **options) for age in (hidden, column(hidden))
    )
    assert cohorts.mean(awkward, "clinical", "r2") > cohorts.mean(clean, "clinical", "r2") - 0.1
    gain = awkward.differences.set_index(["method", "versus", "metric"]).loc[
        "auto+clinical", "clinical", "r2"
    ]
    assert gain["low"] < 0


def test_a_covariate_in_other_units_is_flagged(caplog):
    values, sheet, hidden = mirrored()
    sheet["age"] = 60 + 10 * hidden
    model = og.train(values[:120], samples=sheet[:120], scale="log", value="value", covariates="age")
    assert not model.predict(values[120:], samples=sheet[120:])["flags"].str.contains("covariate").any()
    in_days = model.predict(values[120:], samples=sheet[120:].assign(age=lambda rows: 365 * rows["age"]))
    assert in_days["flags"].str.contains("covariate_out_of_range").all()
    assert "'age' lies far outside" in caplog.text


def test_an_explanation_names_only_the_samples_own_category():
    values, sheet, hidden = mirrored()
    sheet["stage"] = np.array(["I", "II", "III"])[np.digitize(hidden, [-0.5, 0.5])]
    sheet.loc[0, "stage"] = ""
    model = og.train(
        values, samples=sheet, scale="log", value="value", covariates="stage", method="panel", top=2
    )
    rows = model.explain(values, samples=sheet).contributions.query("layer == 'clinical'")
    assert rows["feature"].tolist() == ["stage", *("stage=" + sheet["stage"][1:])]
    assert rows["contribution"].iloc[0] == 0
