"""Replicates and copies of the outcome are found in every layer, as in the main matrix."""

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.data.design import design_of
from tests import cohorts
from tests.clinical_cohorts import ROLES, tables

KINDS = pytest.mark.parametrize("kind", ROLES)
PAIRS = np.arange(60) // 2


def options_for(layer, sheet, kind="value"):
    return {"samples": sheet, "scale": "log", "layer": {"x": (cohorts.named(layer), "log")}, **ROLES[kind]}


def design_with(layer, **options):
    data = tables()
    return design_of(og.read(data.genes, **options_for(layer, data.sheet), **options))


@KINDS
def test_replicates_that_only_a_layer_shows_score_chance(kind):
    rng = np.random.default_rng(0)
    data = tables(genes=0)
    layer = rng.standard_normal((30, 200))[PAIRS] + rng.normal(0, 0.2, (60, 200))
    sheet = data.sheet.iloc[PAIRS].set_axis(data.sheet.index)
    result = og.evaluate(data.genes, **options_for(layer, sheet, kind), repeats=1)
    assert result.about["cohort"]["n_groups"] == 30
    assert sum("in the layer 'x'" in text for text in result.about["notices"]) == 1
    assert result.metrics["mean"].iloc[0] < (0.2 if kind == "value" else 0.68)


@pytest.mark.parametrize("features", ["few", "genotypes"])
def test_equal_profiles_in_a_layer_stay_together_whatever_the_groups(features):
    rng = np.random.default_rng(0)
    layer = rng.standard_normal((60, 29)) if features == "few" else rng.binomial(2, 0.4, (60, 400)) + 0.5
    layer[7] = layer[3]
    design = design_with(layer, group="none")
    assert design.groups[7] == design.groups[3]
    assert design.groups.max() == 58
    assert any("share a profile in the layer 'x'" in text for text in design.notices)


@pytest.mark.parametrize(("kind", "n_scored"), [("copied", 19), ("mutations", 20)])
def test_a_test_sample_that_a_layer_shows_in_training_is_left_out(kind, n_scored):
    data = tables()
    layer = np.random.default_rng(0).standard_normal((60, 30)) if kind == "copied" else unrelated(kind) + 0.5
    layer[50] = layer[3]
    options = options_for(layer, data.sheet)
    of_test = {f"test_{name}": options[name] for name in ("samples", "scale", "layer")}
    result = og.evaluate(data.genes[:40], test=data.genes[40:], **options, **of_test, repeats=1)
    assert result.about["test"]["n_samples"] == n_scored


def unrelated(kind):
    rng = np.random.default_rng(0)
    if kind == "mutations":
        return rng.random((60, 500)) < 0.5 / np.arange(1, 501) ** 1.2 * rng.lognormal(0, 1, (60, 1))
    if kind == "copy numbers":
        return rng.choice([-1, 0, 1], (60, 12), p=[0.06, 0.88, 0.06]).repeat(40, axis=1)
    if kind == "few":
        return rng.standard_normal((60, 2)) @ rng.standard_normal((2, 29))
    layer = rng.standard_normal((60, 100))
    layer[:15] = layer[15:].mean(axis=0)
    return layer


@pytest.mark.parametrize("kind", ["mutations", "copy numbers", "few", "filled in"])
def test_a_poor_layer_makes_no_twins(kind):
    data = tables()
    result = og.audit(data.genes, **options_for(unrelated(kind) + 0.5, data.sheet), repeats=1, permutations=1)
    assert result.about["cohort"]["n_groups"] == 60
    assert result.duplicates.empty


def test_audit_lists_a_layers_duplicates(tmp_path):
    data = tables()
    layer = np.random.default_rng(0).standard_normal((60, 100))
    layer[7] = layer[3] + 0.1 * layer[7]
    options = options_for(layer, data.sheet)
    result = og.audit(data.genes, **options, group="none", repeats=1, permutations=1, out=tmp_path)
    found = result.duplicates[["sample", "twin", "layer", "kept_together"]]
    assert found.to_numpy().tolist() == [["s003", "s007", "x", False]]


@KINDS
def test_a_copy_of_the_outcome_in_a_layer_is_named(kind):
    data = tables()
    layer = np.random.default_rng(0).standard_normal((60, 30))

    def said(notices):
        return [text for text in notices if "copy of the outcome" in text]

    assert not said(og.check(data.genes, **options_for(layer, data.sheet, kind)).notices)
    copies = {
        "classes": data.sheet["label"] == "tumor",
        "value": data.sheet["y"],
        "survival": data.sheet["time"],
    }
    layer[:, 4] = 2 * copies[kind] + 8
    options = options_for(layer, data.sheet, kind)
    [text] = said(og.check(data.genes, **options).notices)
    assert text.startswith("In the layer 'x'")
    assert "g0004" in text
    assert said(og.read(data.genes, **options).notices) == [text]
    unlabelled = og.read(data.genes, scale="log", layer=options["layer"])
    assert said(og.read(unlabelled, samples=data.sheet, **ROLES[kind]).notices) == [text]
