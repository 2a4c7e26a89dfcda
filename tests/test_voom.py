"""Normalisation, voom and the moderated t, against R: tests/r, and the cervical reference values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean
from statsmodels.regression.linear_model import WLS

import omicsgpu as og
from omicsgpu.device.arrays import CUDA, Device, to_host
from omicsgpu.differential.least_squares import LeastSquares
from omicsgpu.differential.linear_model import linear_model
from omicsgpu.differential.voom import moderated_tests
from omicsgpu.engine.source import Source, depth_shift
from omicsgpu.engine.stream import Engine
from tests import cohorts
from tests.cohorts import reference
from tests.gpu.scaling_checks import treat_as_large


@pytest.fixture(params=["small", "large"])
def path(request, monkeypatch):
    if request.param == "large":
        treat_as_large(monkeypatch)


def r_table(name):
    return pd.read_csv(Path(__file__).parent / "r" / f"{name}.tsv", sep="\t", index_col=0)


def all_features(counts, sheet, **options):
    result = og.markers(
        counts,
        samples=sheet.rename_axis("sample").reset_index(),
        panel_sizes=[],
        folds=2,
        repeats=1,
        **options,
    )
    return result.all_features.set_index("feature")


@pytest.mark.parametrize("normalize", ["tmm", "upper-quartile"])
def test_factors_equal_edgers(device, normalize):
    counts = r_table("counts").T
    factors = og.Voom(normalize, device=device).fit(counts).factors(counts)
    assert_allclose(factors, r_table("samples")[normalize.replace("-", "_")], rtol=1e-10)


def test_weights_with_patient_and_batch_equal_limmas(device):
    counts, sheet = r_table("counts").T, r_table("samples")
    voom = og.Voom("tmm", device=device).fit(counts)
    weights = voom.weights(counts, sheet["label"], batch=sheet["batch"], groups=sheet["patient"])
    assert_allclose(weights[:, :30].T, r_table("weights"), rtol=1e-6)


@pytest.mark.parametrize("n_batches", [1, 3, 20])
@pytest.mark.parametrize("paired", [False, True])
def test_weighted_fits_equal_statsmodels(device, n_batches, paired):
    rng = np.random.default_rng(0)
    labels, batches = np.arange(60) % 2, rng.permutation(60) % n_batches
    patients = np.arange(60) // 2 if paired else np.zeros(60, int)
    values, weights = rng.normal(9, 1, (4, 60)), rng.lognormal(0, 2, (4, 60))
    model = linear_model(labels, patients if paired else None, batches if n_batches > 1 else None, print)
    on = Device(device)
    solver = LeastSquares.of(model).on(on)
    given = on.put(values)
    estimates = solver.weighted(given, given - solver.fitted(given), on.put(weights))
    contrasts, errors, variances = map(to_host, estimates)
    design = np.column_stack([labels, pd.get_dummies(patients), pd.get_dummies(batches, drop_first=True)])
    for feature in range(4):
        fit = WLS(values[feature], design.astype(float), weights[feature]).fit()
        found = contrasts[feature, 1], errors[feature, 1] * variances[feature] ** 0.5, variances[feature]
        assert_allclose(found, [fit.params[0], fit.bse[0], fit.scale], rtol=1e-9)


@pytest.mark.parametrize("design", ["class", "pooled", "logs"])
def test_the_gpu_gives_the_cpus_tests_in_any_chunks(cuda, monkeypatch, design):
    source = Source.of(cohorts.cohort(counts=design != "logs"))
    model = linear_model(np.arange(40) // 20, np.arange(40) // 2 if design == "pooled" else None, None, print)
    offsets = None if design == "logs" else depth_shift(source.library_size)
    expected = moderated_tests(source, Engine(), offsets, model, np.array([1]))
    assert not source.on_device
    cohorts.small_chunks(monkeypatch, 70)
    assert_allclose(
        moderated_tests(source, Engine(CUDA), offsets, model, np.array([1])).t, expected.t, rtol=1e-9
    )
    assert source.on_device


def test_the_marker_table_equals_limmas():
    counts, sheet, expected = r_table("counts").T, r_table("samples"), r_table("tests")
    paired = all_features(counts, sheet)
    assert set(paired.index) == set(expected.index)
    assert_allclose(
        paired.loc[expected.index, ["moderated_t", "p", "fdr"]], expected.filter(like="paired"), rtol=1e-6
    )
    unpaired = all_features(counts, sheet, normalize="tmm", group="none")
    assert_allclose(unpaired.loc[expected.index, "moderated_t"], expected["batch_t"], rtol=1e-6)
    unweighted = all_features(counts[expected.index], sheet, scale="linear")
    assert_allclose(unweighted.loc[expected.index, "moderated_t"], expected["unweighted_t"], rtol=1e-6)


def test_a_class_against_the_rest_equals_limmas():
    table = all_features(
        r_table("counts").T,
        r_table("samples"),
        label="stage",
        group="none",
        batch="none",
        filter="none",
        normalize="cpm",
    )
    late = table[table["class"] == "late"]
    assert len(late) > 40
    assert_allclose(late["moderated_t"], r_table("stages").loc[late.index, "late_t"], rtol=1e-6)


def test_the_moderated_f_equals_limmas():
    counts, sheet, expected = r_table("counts").T, r_table("samples"), r_table("anova")
    options = {"label": "stage", "group": "none", "filter": "none"}
    weighted = all_features(counts, sheet, **options).loc[expected.index]
    assert_allclose(weighted[["moderated_f", "p", "fdr"]], expected[["f", "p", "fdr"]], rtol=1e-6)
    unweighted = all_features(counts, sheet, scale="linear", **options).loc[expected.index]
    assert_allclose(unweighted["p"], expected["unweighted_p"], rtol=1e-6)


def test_fold_changes_allow_for_patient_and_batch_as_limmas_do():
    expected = r_table("tests")["unweighted_fold_change"]
    table = all_features(r_table("counts").T[expected.index], r_table("samples"), scale="linear")
    assert_allclose(table.loc[expected.index, "log2_fold_change"], expected, atol=1e-10)


def test_weights_leave_the_estimator_as_it_was():
    counts, sheet = cohorts.frames(counts=True)
    unfitted, fitted = og.Voom("tmm"), og.Voom("tmm").fit(counts[:20])
    before = fitted.transform(counts)
    assert not np.allclose(unfitted.weights(counts, sheet["label"]), fitted.weights(counts, sheet["label"]))
    assert vars(unfitted) == vars(og.Voom("tmm"))
    assert np.array_equal(fitted.transform(counts), before)


@pytest.mark.parametrize("normalize", ["cpm", "tmm", "median-ratio", "upper-quartile"])
def test_a_new_sample_is_scaled_alone(normalize):
    counts, _ = cohorts.frames(counts=True)
    voom = og.Voom(normalize).fit(counts[:30])
    assert np.array_equal(voom.transform(counts[35:36]), voom.transform(counts[30:])[5:6])
    assert gmean(voom.factors(counts[:30])) == pytest.approx(1)


def test_median_of_ratios_with_a_zero_in_every_feature_is_poscounts():
    counts = cohorts.frames(counts=True)[0].to_numpy() * (np.arange(300) % 40 != np.arange(40)[:, None])
    logs = np.log(np.where(counts > 0, counts, np.nan))
    factors = np.exp(np.nanmedian(logs - np.nansum(logs, axis=0) / 40, axis=1)) / counts.sum(axis=1)
    assert_allclose(og.Voom("median-ratio").fit(counts).factors(counts), factors / gmean(factors), rtol=1e-10)


@pytest.mark.usefixtures("path")
def test_cervical_factors(shared):
    counts, expected = reference(shared, "counts").T, reference(shared, "norm_factors")
    for normalize, column in (("tmm", "tmm"), ("median-ratio", "rle")):
        assert_allclose(og.Voom(normalize).fit(counts).factors(counts), expected[column], rtol=1e-10)
    kept = counts.loc[:, reference(shared, "filter_by_expr")["keep_group"] == 1]
    assert_allclose(og.Voom("upper-quartile").fit(kept).factors(kept), expected["uq75_filtered"], rtol=1e-10)
    with pytest.raises(og.InputError, match="upper quartile of zero: 'N7', 'T29'"):
        og.Voom("upper-quartile").fit(counts)


@pytest.mark.parametrize(("normalize", "column"), [("tmm", "tmm"), ("median-ratio", "deseq")])
@pytest.mark.usefixtures("path")
def test_cervical_frozen_factors(shared, normalize, column):
    counts, expected = reference(shared, "counts").T, reference(shared, "frozen_norm_factors")
    voom = og.Voom(normalize).fit(counts[expected["split"] == "train"])
    assert_allclose(voom.factors(counts), expected[column], rtol=1e-10)


@pytest.mark.parametrize(("normalize", "name"), [("cpm", "plain"), ("tmm", "tmm")])
def test_cervical_voom_and_limma(shared, normalize, name):
    counts, labels = reference(shared, "counts").T, reference(shared, "samples")[["class"]]
    voom = og.Voom(normalize).fit(counts)
    assert_allclose(voom.transform(counts).T, reference(shared, f"voom_{name}_E"), rtol=0, atol=1e-10)
    assert_allclose(
        voom.weights(counts, labels["class"]).T, reference(shared, f"voom_{name}_weights"), rtol=1e-6
    )
    table = all_features(counts, labels, normalize=normalize, filter="none", positive="T").loc[counts.columns]
    assert_allclose(
        table[["moderated_t", "p", "fdr"]], reference(shared, f"limma_{name}")[["t", "p", "bh"]], rtol=1e-6
    )


def test_cervical_training_split(shared):
    samples = reference(shared, "samples").query("split == 'train'")
    counts = reference(shared, "counts").T.loc[samples.index]
    expected = reference(shared, "voom_train_plain_weights")
    assert_allclose(og.Voom().weights(counts, samples["class"]).T, expected, rtol=1e-6)
    kept = reference(shared, "filter_by_expr").query("keep_train_group == 1")
    assert set(all_features(counts, samples[["class"]]).index) == set(kept.index)
