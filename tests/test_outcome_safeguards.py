"""Outcomes in other units, folds that cannot be scored, and outcomes that differ by batch."""

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.data.batches import note_outcome_by_batch
from omicsgpu.data.design import design_of
from omicsgpu.data.outcome import Survival, Values
from tests.clinical_cohorts import ROLES, tables

MEASURED = pytest.mark.parametrize("kind", ["value", "survival"])


@MEASURED
@pytest.mark.parametrize("factor", [1, 30.4, 1 / 30.4])
def test_new_outcomes_in_other_units_get_a_notice(caplog, kind, factor):
    data = tables(100, genes=0.3)
    options = {"samples": data.sheet[:60], "scale": "log", "repeats": 1, **ROLES[kind]}
    sheet = data.sheet[60:].assign(y=lambda rows: factor * rows["y"], time=lambda rows: factor * rows["time"])
    result = og.evaluate(data.genes[:60], test=data.genes[60:], test_samples=sheet, **options)
    assert sum("units differ" in text for text in result.about["notices"]) == (factor != 1)
    caplog.clear()
    calls = og.predict(result.model, data.genes[60:], samples=sheet)
    assert caplog.text.count("units differ") == (factor != 1)
    if kind == "survival":
        longest = data.sheet["time"][:60].max()
        followed = np.quantile(sheet["time"], 0.9, method="lower")
        assert calls.attrs["horizon"] == result.about["horizon"] == pytest.approx(min(longest, followed))


def test_survival_needs_a_pair_in_some_fold():
    data = tables()
    sheet = data.sheet.assign(alone=np.arange(60), paired=np.arange(60) // 2)
    options = {"samples": sheet, "scale": "log", **ROLES["survival"]}
    with pytest.raises(og.InputError, match=r"No fold holds out.*use a number of --folds"):
        og.evaluate(data.genes, fold_column="alone", **options)
    assert og.evaluate(data.genes, fold_column="paired", **options).metrics["mean"].iloc[0] > 0.5


def test_a_repeat_with_no_pair_does_not_spoil_the_permutation_test():
    data = tables()
    everyone = np.arange(60)
    folds = [(everyone[30:], everyone[:30]), (everyone[1:], everyone[:1])]
    options = {"samples": data.sheet, "scale": "log", **ROLES["survival"]}
    result = og.evaluate(data.genes, folds=folds, permutations=2, **options)
    test = result.permutations["auto"]
    assert test.observed == pytest.approx(result.metrics["mean"].iloc[0])
    assert np.isfinite(test.permuted).all()


@MEASURED
@pytest.mark.parametrize(("effect", "column", "n_said"), [(1, "run", 1), (0, "run", 0), (1, "none", 0)])
def test_an_outcome_that_differs_by_batch_gets_one_notice(kind, effect, column, n_said):
    data = tables(genes=0, batch=effect)
    design = design_of(og.read(data.genes, samples=data.sheet, scale="log", batch=column, **ROLES[kind]))
    assert sum("--batch none" in text for text in design.notices) == n_said


@MEASURED
def test_chance_seldom_gives_that_notice_though_patients_are_repeated(kind):
    rng = np.random.default_rng(0)
    patients = np.arange(240) // 3
    notices = []
    for _ in range(200):
        times = rng.lognormal(0, 2, 80)
        outcome = Values(times) if kind == "value" else Survival(times, rng.random(80) < 0.4)
        batches = rng.geometric(0.2, 80).astype(str)
        note_outcome_by_batch(batches[patients], outcome.take(patients), patients, notices)
    assert len(notices) <= 8
