"""Libraries of one individual stay in one fold, wherever the files say so, or if they do not."""

import json

import numpy as np
import pytest

import omicsgpu as og
from omicsgpu.data.design import design_of
from tests import cohorts


def replicated(n_each=2, noise=0.3, n_mice=20, seed=0):
    """Random labels of individuals. The IDs tell nothing."""
    rng = np.random.default_rng(seed)
    mice = rng.permutation(np.arange(n_mice).repeat(n_each))
    values = cohorts.named(rng.normal(size=(n_mice, 400))[mice] + noise * rng.normal(size=(len(mice), 400)))
    return values, cohorts.sheet_of(values, np.where(mice % 2, "tumor", "normal")), mice


def assert_grouped(design, mice):
    assert len(set(design.groups)) == len(set(zip(design.groups, mice, strict=True))) == len(set(mice))


@pytest.mark.parametrize("n_each", [2, 3, 6])
@pytest.mark.parametrize("noise", [0.1, 0.7])
def test_near_duplicates_are_found_from_the_values_alone(n_each, noise):
    values, sheet, mice = replicated(n_each, noise)
    design = design_of(cohorts.read(values, sheet))
    assert_grouped(design, mice)
    assert "Grouped 20 sets of replicates" in design.notices[-1]


def test_many_libraries_of_each_are_found():
    values, sheet, mice = replicated(10, n_mice=12)
    assert_grouped(design_of(cohorts.read(values, sheet)), mice)


@pytest.mark.parametrize("layout", ["small named batches", "two unnamed runs"])
def test_twins_are_found_across_batches(layout):
    values, sheet, mice = replicated(n_mice=24)
    if layout == "small named batches":
        sheet["batch"] = np.arange(48) // 4
    else:
        values += (
            2 * sheet.groupby(mice).cumcount().to_numpy()[:, None] * np.random.default_rng(1).normal(size=400)
        )
    assert_grouped(design_of(cohorts.read(values, sheet)), mice)


def test_a_column_is_found_where_the_likeness_is_weak_and_under_a_tissue_effect():
    values, sheet, mice = replicated(noise=2)
    is_second = sheet.groupby(mice).cumcount().to_numpy()
    values += 3 * is_second[:, None] * np.random.default_rng(1).normal(size=400)
    design = design_of(cohorts.read(values, sheet.assign(mouse=mice, cage=mice // 2, age=np.arange(40) // 2)))
    assert_grouped(design, mice)
    assert design.columns["group"] == "mouse"


@pytest.mark.parametrize("form", ["P{}-{}", "lib{1}_m{0}", "X_{}_rep{}_L001", "{}.{}"])
def test_an_id_stem_is_found(form):
    values, sheet, mice = replicated(noise=2)
    names = [form.format(*own) for own in zip(mice, sheet.groupby(mice).cumcount(), strict=True)]
    design = design_of(cohorts.read(values.set_axis(names), sheet.assign(sample=names)))
    assert_grouped(design, mice[design.places])


def test_replicates_score_chance_and_group_overrides():
    nulls = [cohorts.read(*replicated(seed=seed)[:2]) for seed in range(10)]
    assert (
        np.mean([cohorts.mean(og.evaluate(null, methods="auto", repeats=1), "auto") for null in nulls]) < 0.6
    )
    assert cohorts.mean(og.evaluate(nulls[0], methods="auto", repeats=1, group="none"), "auto") > 0.8


@pytest.mark.parametrize(("n_kinds", "role"), [(5, "site"), (15, "label"), (15, "batch")])
def test_sites_small_classes_and_small_batches_are_not_replicates(n_kinds, role):
    values, sheet, kinds = replicated(60 // n_kinds, n_mice=n_kinds)
    sheet = sheet.assign(label=np.arange(60) % 2).assign(**{role: kinds})
    assert len(set(design_of(cohorts.read(values, sheet)).groups)) == 60


def test_unrelated_samples_are_never_grouped():
    for seed in range(40):
        values, sheet, mice = replicated(2 + seed % 3, noise=1e3, n_mice=6 + seed, seed=seed)
        assert len(set(design_of(cohorts.read(values, sheet.assign(cage=mice))).groups)) == len(values)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cohorts", "hard-cohorts"])
def test_real_cohorts_keep_their_groups(shared, folder):
    """Only the stem cells have replicates that their sheet does not name: one cell line, three times."""
    for path in sorted((shared / folder).glob("*/samples.tsv")):
        about = path.with_name("about.json")
        scale = json.loads(about.read_text())["scale"] if about.exists() else "linear"
        if "label" in path.read_text().split("\n")[0].split("\t"):
            if not about.exists() and ("paired" in path.parent.name or "stem" in path.parent.name):
                scale = "log"
            design = design_of(og.read(path.with_name("matrix.tsv.gz"), samples=path, scale=scale))
            grouped = [message for message in design.notices if message.startswith("Grouped")]
            assert len(grouped) == (path.parent.name == "stemcells_4studies"), path
