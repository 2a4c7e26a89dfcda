"""The pages and terminal output of values, survival, clinical columns and layers."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.cli import display
from tests.cohorts import named

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ODD = "<b>$x^$</b>"
ROLES = {
    "classes": {"label": "label"},
    "value": {"value": ODD},
    "survival": {"time": "days", "event": "dead"},
}
HEADLINES = {"classes": "a balanced accuracy", "value": "an R²", "survival": "a concordance"}
QUICK = {"scale": "log", "folds": 3, "repeats": 1, "methods": ["auto"]}


def made(*, genes=2.0, age=1.0, size=90, seed=0):
    """The outcomes follow the first five genes, and age."""
    rng = np.random.default_rng(seed)
    values = named(rng.standard_normal((size, 40))).add_prefix(f"c{seed}", axis=0)
    ages = rng.standard_normal(size)
    risks = genes * values.to_numpy()[:, :5].sum(axis=1) / 5**0.5 + age * ages
    sheet = {
        "sample": values.index,
        "age": ages,
        "label": np.where(risks + rng.normal(0, 0.7, size) > 0, "case", "control"),
        ODD: risks + rng.normal(0, 0.7, size),
        "days": rng.exponential(np.exp(-risks / 2)) ** 0.5 * 100,
        "dead": (rng.random(size) < 0.85).astype(int),
    }
    return values, pd.DataFrame(sheet)


def text_of(path):
    return unescape(re.sub(r"<[^>]*>", " ", path.read_text(encoding="utf-8").partition("<body>")[2]))


def printed(command, result, capsys):
    capsys.readouterr()
    display.show(command, result, {})
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "metric", "figures"),
    [
        ("classes", "auc", {"auc", "roc"}),
        ("value", "r2", {"correlation", "predicted"}),
        ("survival", "concordance", {"brier", "kaplan-meier"}),
    ],
)
def test_the_page_and_the_terminal_say_what_expression_adds(kind, metric, figures, tmp_path, capsys):
    values, sheet = made(genes=3, size=240)
    noise = {"noise": (made(seed=1, size=240)[0].set_axis(values.index), "log")}
    result = og.evaluate(
        values, samples=sheet, covariates="age", layer=noise, out=tmp_path, **ROLES[kind], **QUICK
    )
    rows = pd.DataFrame(json.loads((tmp_path / "metrics.json").read_text())["differences"])
    gain = rows.set_index(["method", "versus", "metric"]).loc["auto+clinical", "clinical", metric]
    means = result.metrics["mean"]
    assert gain["mean"] == pytest.approx(means["auto+clinical", metric] - means["clinical", metric])
    page = text_of(tmp_path / "report.html")
    for text in (page, printed("evaluate", result, capsys)):
        assert "Does expression add anything? Yes" in text
        assert f"a difference of {gain['mean']:+.3f} (95% interval {gain['low']:+.3f}" in text
    assert f"auto+clinical had {HEADLINES[kind]} of" in page
    lead = means["auto", metric] - means["auto:noise", metric]
    assert f"{lead:+.3f}" in page.partition("Each layer alone")[2].partition("All metrics")[0]
    assert figures <= {path.stem.removeprefix("evaluate-") for path in (tmp_path / "figures").iterdir()}
    assert (kind == "classes") == bool(re.search(r"\bclass(es)?\b|majority", page))
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_noise_is_not_said_to_add_anything(capsys):
    values, sheet = made(genes=0)
    result = og.evaluate(values, samples=sheet, covariates="age", **ROLES["value"], **QUICK)
    assert re.search(
        r"add anything\? (No, not with this method|That has not been shown):",
        printed("evaluate", result, capsys),
    )


def test_a_test_cohort_with_no_pairs_claims_nothing(tmp_path):
    values, sheet = made(size=14)
    new_values, new_sheet = made(size=6, seed=1)
    settings = QUICK | {"test": new_values, "test_samples": new_sheet.assign(days=50, dead=1)}
    og.evaluate(values, samples=sheet, covariates="age", out=tmp_path, **ROLES["survival"], **settings)
    page = text_of(tmp_path / "report.html")
    assert "had no concordance" in page and "cannot tell" in page
    assert not re.search(r"\bnan\b", page)


def test_the_numbers_at_risk_start_from_each_patient_once():
    values, sheet = made()
    settings = QUICK | {"repeats": 3}
    result = og.evaluate(values, samples=sheet, permutations=2, **ROLES["survival"], **settings)
    figures = result.figures()
    n_high = (
        (result.predictions["risk_group"] == "high").groupby(result.predictions["sample"]).sum() >= 2
    ).sum()
    [axes] = figures["kaplan-meier"].axes
    at_start = [text.get_text() for text in axes.texts if text.xy[0] == 0]
    assert at_start == ["At risk", "low", str(90 - n_high), "high", str(n_high)]
    assert figures["permutations"].axes[0].get_xlabel() == "Concordance"


@pytest.mark.parametrize(("kind", "metric"), [("value", "r2"), ("survival", "concordance")])
def test_batches_that_share_no_signal_do_much_worse(kind, metric, tmp_path, capsys):
    values, sheet = made(genes=4, age=0, size=150)
    sheet["batch"] = np.array(["a", "b", "c"])[np.arange(150) % 3]
    alike = og.evaluate(values, samples=sheet, **ROLES[kind], **QUICK).held_out_batches
    assert not alike.much_worse and alike.headline[0] == pytest.approx(
        alike.overall["cross_validated"], abs=0.1
    )
    # Each batch has its signal in genes of its own.
    for step, batch in enumerate("abc"):
        rows = (sheet["batch"] == batch).to_numpy()
        values.loc[rows] = np.roll(values.loc[rows], 5 * step, axis=1) * np.where(
            np.arange(40) // 5 == step, 5, 0.3
        )
    result = og.evaluate(values, samples=sheet, out=tmp_path, **ROLES[kind], **QUICK)
    assert result.held_out_batches.much_worse and metric in result.held_out_batches.table
    assert result.held_out_batches.warning in text_of(tmp_path / "report.html")
    assert result.held_out_batches.warning in printed("evaluate", result, capsys)


def test_a_method_at_chance_has_nothing_to_lose_by_a_batch():
    values, sheet = made(genes=0, age=0)
    sheet["batch"] = np.array(["a", "b", "c"])[np.arange(90) % 3]
    sheet[ODD] += np.arange(90) % 3
    result = og.evaluate(values, samples=sheet, **ROLES["value"], **QUICK).held_out_batches
    assert result.headline[0] + 0.3 < result.overall["cross_validated"] < 0.05
    assert not result.much_worse


def test_a_test_cohort_is_described_and_needs_no_widening(tmp_path):
    values, sheet = made()
    test, test_sheet = made(seed=1, size=40)
    og.evaluate(
        values,
        samples=sheet,
        scale="log",
        test=test,
        test_samples=test_sheet,
        out=tmp_path,
        **ROLES["survival"],
    )
    page = text_of(tmp_path / "report.html")
    assert f"test cohort of 40 samples with {test_sheet['dead'].sum()} events" in page
    assert "log-rank" in page and not re.search("√2|doubled", page)


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_a_model_and_its_predictions_have_pages_and_metrics(kind, tmp_path, capsys):
    values, sheet = made()
    model = og.train(
        values, samples=sheet, scale="log", covariates="age", out=tmp_path / "model.h5", **ROLES[kind]
    )
    for text in (text_of(tmp_path / "model.html"), printed("train", model, capsys)):
        assert "Does expression add anything?" in text

    values, sheet = made(seed=1, size=30)
    column = ROLES[kind].get("value", "days")
    sheet.loc[:4, column] = np.nan
    calls = og.predict(model, values[::-1], samples=sheet, out=tmp_path / "calls.tsv")
    known = calls.merge(sheet.dropna(), on="sample")
    found = calls.attrs["metrics"]["auto+clinical"]
    if kind == "value":
        assert found["mae"]["mean"] == pytest.approx((known["predicted"] - known[ODD]).abs().mean())
    else:
        days, scores = known["days"].to_numpy(), known["score"].to_numpy()
        comparable = (days[:, None] < days) & known["dead"].to_numpy(bool)[:, None]
        assert found["concordance"]["mean"] == pytest.approx((scores[:, None] > scores)[comparable].mean())
    page = text_of(tmp_path / "calls.html")
    assert f"it had {HEADLINES[kind]} of" in page and re.search(r"age\xa0\+", page)
    assert "Mean (95% interval)" in printed("predict", calls, capsys)

    one = og.predict(model, values[:1], samples=sheet[["sample", "age"]], out=tmp_path / "one.tsv")
    assert "metrics" not in one.attrs
    assert re.search(r"the model predicts|Its chance of no event is", text_of(tmp_path / "one.html"))

    unreadable = sheet.assign(**{column: "pending"})
    assert og.predict(model, values[::-1], samples=unreadable).equals(calls)
