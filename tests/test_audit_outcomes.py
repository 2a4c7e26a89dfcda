"""The audit of values and survival, and with clinical columns and layers."""

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.cli.display import show
from tests.clinical_cohorts import ROLES, tables

METRICS = {"classes": "balanced_accuracy", "value": "r2", "survival": "concordance"}
MEASURED = ["value", "survival"]


def cohort_of(data, kind, **options):
    return og.read(data.genes, samples=data.sheet.reset_index(), scale="log", **ROLES[kind], **options)


def audited(data, kind, permutations=19, **options):
    return og.audit(cohort_of(data, kind, **options), repeats=1, permutations=permutations)


def scores(result):
    return result.checks.set_index("check")[result.metric]


@pytest.mark.parametrize("kind", MEASURED)
def test_a_real_signal_passes_with_the_score_of_evaluate(kind):
    data = tables()
    result = audited(data, kind)
    evaluated = og.evaluate(cohort_of(data, kind), repeats=1).metrics.loc["auto", METRICS[kind]]
    assert result.checks.loc[0, [METRICS[kind], "low", "high"]].tolist() == pytest.approx(evaluated.tolist())
    assert result.verdict.endswith(", above chance (p = 0.05).")
    assert list(scores(result).index) == [
        "auto",
        "panel",
        "permuted",
        "batch_only",
        "depth_only",
        "selected_first",
    ]


@pytest.mark.parametrize("kind", MEASURED)
def test_noise_fails_and_selecting_first_would_have_passed_it(kind):
    result = audited(tables(genes=0), kind)
    chance = result.about["chance"]
    assert "has not been shown to be above chance" in result.verdict
    assert scores(result)["panel"] < chance + 0.1
    assert scores(result)["selected_first"] > chance + 0.2
    assert "inflates it by 0." in result.checks["meaning"].iloc[-1]


@pytest.mark.parametrize("kind", MEASURED)
def test_an_outcome_that_follows_the_batch_is_put_down_to_it(kind):
    result = audited(tables(genes=0, batch=1.2), kind, batch="run")
    assert "has not been shown to be above chance" in result.verdict
    assert "The batch alone predicts the outcome" in result.verdict


@pytest.mark.parametrize("kind", MEASURED)
def test_batches_are_held_out_as_in_evaluate(kind):
    data = tables()
    evaluated = og.evaluate(cohort_of(data, kind, batch="run"), repeats=1).held_out_batches
    result = audited(data, kind, 1, batch="run")
    assert scores(result)["batches_held_out"] == pytest.approx(evaluated.headline[0])
    assert "compatible with chance" in result.checks.set_index("check").loc["batch_only", "meaning"]


@pytest.mark.parametrize("kind", MEASURED)
def test_depth_that_follows_the_outcome_is_found(kind):
    data = tables()
    depth = 2 ** ((data.sheet[["y"]].to_numpy() - 50) / 10)
    counts = (data.mirna * 4 * depth).round().astype(int)
    result = og.audit(counts, samples=data.sheet.reset_index(), repeats=1, permutations=19, **ROLES[kind])
    assert "depth alone also predicts the outcome" in result.verdict


@pytest.mark.parametrize("kind", ROLES)
@pytest.mark.parametrize(("genes", "adds"), [(0, False), (3, True)])
def test_the_verdict_says_whether_expression_adds_to_the_clinical_columns(kind, genes, adds):
    result = audited(tables(80, genes=genes, age=1), kind, covariates="age,stage")
    assert list(scores(result).index[:3]) == ["auto+clinical", "clinical", "auto"]
    assert "auto+clinical has" in result.verdict
    assert result.permutation.p == 0.05
    assert "Does expression add anything?" in result.verdict
    assert ("anything? Yes" in result.verdict) == adds


@pytest.mark.parametrize("kind", ROLES)
def test_the_files_page_and_terminal_with_layers_and_duplicates(kind, tmp_path, capsys):
    data = tables(40)
    data.genes.iloc[1] = data.genes.iloc[0]
    result = audited(data, kind, 1, covariates="age", layer={"mirna": (data.mirna, "counts")})
    assert {"auto:main", "auto:mirna"} < set(scores(result).index)
    assert result.duplicates[["sample", "twin"]].to_numpy().tolist() == [["s000", "s001"]]
    column = {"classes": "label", "value": "y", "survival": "time"}[kind]
    assert result.duplicates.loc[0, f"twin_{column.replace('y', 'label')}"] == data.sheet[column].iloc[1]
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "audit.tsv", sep="\t").columns[2] == METRICS[kind]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("Published DCA" in page) == (kind == "classes")
    show("audit", result, {})
    assert result.verdict in capsys.readouterr().out


def test_folds_that_leave_the_concordance_undefined_are_refused():
    data = tables(16)
    data.sheet["run"] = np.arange(16)
    with pytest.raises(og.InputError, match="No fold holds out"):
        og.audit(cohort_of(data, "survival", batch="run"), folds="batch", permutations=1)
