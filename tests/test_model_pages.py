"""The pages beside a model and its calls, and what `predict` says of labelled samples."""

import hashlib
import os
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.evaluation.results import nested
from omicsgpu.report import prediction_page
from tests.cohorts import assert_same_predictions, cohort, files, frames, read

FIXTURES = Path(__file__).parent / "fixtures"


def text_of(path):
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def model():
    return og.train(cohort(effect=0.6), method="svm")


@pytest.fixture(scope="module")
def few():
    return cohort(4, effect=0.6, seed=1)


def test_the_models_page_has_its_formula_validation_and_hash(tmp_path):
    model = og.train(cohort(counts=True), method="panel", top=3, specificity=0.9, out=tmp_path / "model.h5")
    text = text_of(tmp_path / "model.html")
    scores = model.about["metrics"]["panel"]
    assert names_in(tmp_path) == ["model.h5", "model.html"]
    assert f"balanced accuracy of {scores['balanced_accuracy']['mean']:.1%}" in text
    assert f"specificity of 90%. On held-out samples it was {scores['specificity']['mean']:.1%}" in text
    for term, weight in model.formula()[["term", "tumor"]].to_numpy():
        assert f"{term} {weight:+.4f}".replace("-", "−") in text
    assert hashlib.sha256((tmp_path / "model.h5").read_bytes()).hexdigest() in text


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_call_comes_with_the_feature_that_spoke_most_for_it(tmp_path, n_classes):
    model = og.train(cohort(n_classes=n_classes), method="panel", top=4)
    new = cohort(6, n_classes=n_classes, seed=1)
    calls = og.predict(model, new, out=tmp_path / "calls.tsv.gz")
    text = text_of(tmp_path / "calls.html")
    moves = model.explain(new).contributions.query("feature.str.startswith('g')")
    assert calls["predicted"].nunique() == n_classes
    for row in calls.to_dict("records"):
        call = row["predicted"]
        own = moves[
            (moves["sample"] == row["sample"]) & (moves["class"] == ("tumor" if n_classes == 2 else call))
        ]
        towards = own.set_index("feature")["contribution"] * (-1 if (n_classes, call) == (2, "normal") else 1)
        reason = f"{call} {row[f'p_{call}']:.1%} {towards.idxmax()} {towards.max():+.2g}"
        assert re.search(rf"{row['sample']} \w+ {re.escape(reason)}", text)


def test_flagged_and_unsure_samples_are_listed_first_in_any_order(model, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_page, "_MOST_SAMPLES", 3)
    values, sheet = frames(12, effect=0.6, seed=1)
    values.iloc[7, :10] += 30
    pages = []
    for name, own in (("a", values), ("b", values[::-1])):
        calls = og.predict(model, read(own, sheet), out=tmp_path / f"{name}.tsv")
        pages.append(text_of(tmp_path / f"{name}.html").partition("Provenance Training")[0])
    unsure = calls.set_index("sample")["p_tumor"].drop("s007").sub(0.5).abs().nsmallest(2).index
    assert re.findall(r"s0\d\d", pages[0].partition("Each sample's call")[2]) == ["s007", *unsure]
    assert "The first 3 of 12" in pages[0] and pages[0] == pages[1]


def test_the_metrics_of_predict_are_those_of_a_test_cohort(model):
    values, sheet = frames(30, effect=0.6, paired=True, seed=1)
    values.index = sheet["sample"] = sheet["sample"] + "new"
    sheet.loc[:1, "label"] = ["other", "NORMAL"]
    calls = og.predict(model, read(values[::-1], sheet))
    expected = og.evaluate(cohort(effect=0.6), methods="svm", test=read(values, sheet))
    assert calls.attrs["classes"] == {"normal": 14, "tumor": 15}
    assert calls.attrs["metrics"] == nested(expected.metrics)
    pd.testing.assert_frame_equal(calls, model.predict(read(values[::-1], sheet)))


def test_predict_prints_class_counts_and_metrics_only_for_the_models_classes(model, tmp_path, capsys):
    model.save(tmp_path / "model.h5")
    values, sheet = frames(8, effect=3, seed=1)

    def printed(sheet, *more):
        arguments = [str(tmp_path / "model.h5"), *files(tmp_path / "in", values, sheet), *more]
        assert main(["predict", *arguments, "--out", str(tmp_path / "calls.tsv")]) == 0
        return " ".join(capsys.readouterr().out.split())

    labelled = printed(sheet.assign(label=["tumor"] + ["normal"] * 3 + ["tumor"] * 4))
    assert "Calls: normal (4) and tumor (4)" in labelled and "sensitivity 0.800 (0." in labelled
    assert labelled.endswith("calls.html")
    other = printed(sheet.assign(label=["a", "b"] * 4), "--prevalence", "0.1", "--no-report")
    assert "priors of normal 90% and tumor 10%" in other and "accuracy" not in other
    assert names_in(tmp_path) == ["calls.tsv", "in", "model.h5"]


def test_a_page_replaces_only_its_own_outputs_earlier_page(model, few, tmp_path):
    (tmp_path / "x.html").write_text("mine")
    og.train(cohort(), method="svm", out=tmp_path / "x.h5")
    for name in ("x.tsv", "x.tsv", "x.csv", "y.html"):
        og.predict(model, few, out=tmp_path / name)
    (tmp_path / "z.html").write_bytes((tmp_path / "x-2.html").read_bytes())
    og.predict(model, few, out=tmp_path / "z.tsv", report=False)
    pages = [name for name in names_in(tmp_path) if name.endswith(".html")]
    assert pages == ["x-1.html", "x-2.html", "x-3.html", "x.html", "y-1.html", "y.html", "z.html"]
    assert (tmp_path / "x.html").read_text() == "mine"
    assert (tmp_path / "y.html").read_text().startswith("sample\t")
    assert text_of(tmp_path / "x-1.html").startswith("omicsgpu · Model")

    og.train(cohort(), method="svm", out=tmp_path / "x.h5", report=False)
    assert set(pages) - set(names_in(tmp_path)) == {"x-1.html"}


@pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and modes")
def test_a_fifo_gets_no_page_and_a_private_or_long_named_table_gets_one_to_match(model, few, tmp_path):
    os.mkfifo(tmp_path / "pipe.tsv")
    reader = os.open(tmp_path / "pipe.tsv", os.O_RDONLY | os.O_NONBLOCK)
    og.predict(model, few, out=tmp_path / "pipe.tsv")
    assert os.read(reader, 6) == b"sample" and names_in(tmp_path) == ["pipe.tsv"]
    os.close(reader)
    private = tmp_path / f"{'x' * 251}.tsv"
    private.touch(0o600)
    og.predict(model, few, out=private)
    [page] = tmp_path.glob("*.html")
    assert page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "path",
    sorted(
        path for path in FIXTURES.glob("*/*.h5") if not path.stem.endswith(("store", "outcomes", "protein"))
    ),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_every_stored_model_gets_a_page(path, tmp_path):
    is_joint = path.stem.startswith("joint")
    data = og.read(path.with_name("outcomes.h5" if is_joint else "store.h5")).select(np.arange(3))
    layer = {"protein": path.with_name("protein.h5")} if is_joint else None
    og.predict(path, data, layer=layer, out=tmp_path / "calls.tsv")
    text = text_of(tmp_path / "calls.html")
    assert "Metrics on held-out samples" in text and not re.search(r"\bnan\b|\bNone\b", text)


def test_the_page_of_one_sample_loads_no_matplotlib(model, tmp_path):
    model.save(tmp_path / "model.h5")
    values, sheet = frames(1, seed=1)
    script = """
import sys
from omicsgpu.cli import main
assert main(["predict", "model.h5", *sys.argv[1:], "--out", "calls.tsv"]) == 0
assert "matplotlib" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script, *files(tmp_path / "in", values, sheet)], cwd=tmp_path, check=True
    )
    assert "s000 is called" in text_of(tmp_path / "calls.html")


def test_predict_shows_the_symbols_of_an_annotation(tmp_path):
    values, sheet = frames(30, 40)
    model = og.train(read(values, sheet), method="svm")
    annotation = pd.DataFrame({"feature": values.columns, "symbol": [f"SYM{i}" for i in range(40)]})
    annotation.to_csv(tmp_path / "genes.tsv", sep="\t", index=False)
    calls = og.predict(model, values, annotation=tmp_path / "genes.tsv", out=tmp_path / "calls.tsv")
    assert_same_predictions(calls, model.predict(values))
    assert "SYM3" in (tmp_path / "calls.html").read_text()
