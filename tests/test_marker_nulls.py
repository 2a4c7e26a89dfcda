"""Designs in which `markers` must call nothing falsely."""

import numpy as np
import pytest

import omicsgpu as og
from tests import cohorts


def counts_of(log_means, rng):
    levels = rng.normal(5, 1, log_means.shape[1])
    levels[:5] = 10.5
    return cohorts.named(rng.poisson(np.exp(levels + log_means) * rng.gamma(25, 0.04, log_means.shape)))


def table_of(counts, labels, **columns):
    sheet = cohorts.sheet_of(counts, labels).assign(**columns)
    return og.markers(counts, samples=sheet, panel_sizes=[], repeats=1).all_features.set_index("feature")


def test_a_few_abundant_genes_move_no_others():
    tumor = np.arange(30) % 2
    counts = counts_of(np.log(4) * np.outer(tumor, np.arange(500) < 5), np.random.default_rng(0))
    assert set(table_of(counts, tumor).query("fdr < 0.05").index) == set(counts.columns[:5])


@pytest.mark.parametrize("named", [True, False])
def test_replicates_within_a_pair_count_once(named):
    rng = np.random.default_rng(0)
    tissues = np.arange(48) // 3
    log_means = rng.normal(0, 0.4, (8, 1500))[tissues // 2] + rng.normal(0, 0.3, (16, 1500))[tissues]
    table = table_of(
        counts_of(log_means, rng), tissues % 2, **{"patient" if named else "mouse": tissues // 2}
    )
    assert (table["fdr"] > 0.05).all()
    assert np.mean(table["p"] < 0.05) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("sizes", [[10, 10, 10], [3, 25, 8], [5] * 15])
def test_p_is_valid_with_many_classes(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)
    table = table_of(counts_of(np.zeros((len(labels), 3000)), np.random.default_rng(0)), labels)
    assert np.mean(table["p"] < 0.05) == pytest.approx(0.05, abs=0.015)
    assert np.mean(table["p"] < 0.005) == pytest.approx(0.005, abs=0.004)


@pytest.mark.parametrize("size", [2, 3])
def test_a_few_samples_get_the_table_without_the_panels(tmp_path, size):
    tumor = np.arange(2 * size) % 2
    counts = counts_of(2.0 * np.outer(tumor, np.arange(500) // 20 == 1), np.random.default_rng(0))
    result = og.markers(counts, samples=cohorts.sheet_of(counts, tumor), out=tmp_path)
    assert set(result.all_features.nsmallest(20, "p")["feature"]) == set(counts.columns[20:40])
    assert result.panels.empty
    assert result.all_features["selected"].isna().all()
    assert "cross-validation" not in (tmp_path / "report.html").read_text("utf-8")
