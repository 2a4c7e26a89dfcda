import shutil
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import omicsgpu as og
from omicsgpu.engine.stream import Engine
from omicsgpu.options import NORMALIZATIONS
from tests import cohorts


def halves(n_samples=80, **settings):
    values, sheet = cohorts.frames(n_samples, **{"counts": True, **settings})
    return cohorts.read(values[::2], sheet[::2]), values[1::2], sheet[1::2]


@pytest.mark.parametrize(
    ("method", "normalize", "n_classes"),
    [
        *((name, None, 2 + i % 2) for i, name in enumerate(cohorts.SAVED_METHODS)),
        *(("svm", name, 2) for name in NORMALIZATIONS[1:]),
        ("auto", "rank", 3),
    ],
)
def test_a_samples_result_is_its_own(tmp_path, method, normalize, n_classes):
    cohort, new, sheet = halves(effect=1.5, n_classes=n_classes)
    new.iloc[0, 20:25] = 0
    model = og.train(cohorts.with_genes(cohort), method=method, normalize=normalize, out=tmp_path / "m.h5")
    together = model.predict(new)
    probabilities = together.filter(regex="^p_")
    assert list(together) == ["sample", "predicted", *(f"p_{name}" for name in model.classes), "flags"]
    assert_allclose(probabilities.sum(axis=1), 1)
    assert list("p_" + together["predicted"]) == list(probabilities.idxmax(axis=1))
    assert np.mean(together["predicted"].to_numpy() == sheet["label"].to_numpy()) > 0.8 or method == "nfs-svm"
    cohorts.assert_same_predictions(model.predict(new[:1]), together[:1], 1e-10)
    reordered = new.sample(frac=1, axis=1, random_state=0).assign(extra=10**6)
    cohorts.assert_same_predictions(model.predict(reordered), together, 1e-10)
    loaded = og.load_model(tmp_path / "m.h5")
    cohorts.assert_same_predictions(loaded.predict(new), together, 1e-12)
    assert loaded.about == model.about
    assert loaded.about["priors"] == dict.fromkeys(model.classes, 1 / n_classes)


def test_a_model_trained_on_a_gpu_predicts_without_cupy(cuda, tmp_path):
    cohort, new, _ = halves(48, n_features=80)
    og.train(cohort, method="dca-svm", device="cuda", out=tmp_path / "m.h5")
    new.T.to_csv(tmp_path / "new.csv")
    code = (
        "import sys; sys.modules['cupy'] = None; from omicsgpu.cli import main; "
        "assert main(['predict', 'm.h5', 'new.csv', '--out', 'p.tsv']) == 0; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = og.train(cohort, method="dca-svm", device="cpu").predict(new)
    assert_allclose(
        pd.read_csv(tmp_path / "p.tsv", sep="\t")["p_tumor"], expected["p_tumor"], rtol=0, atol=1e-6
    )


@pytest.mark.parametrize("method", ["svm", "gra-gp", "auto"])
def test_probabilities_are_calibrated_for_equal_priors(method):
    """The true log odds are known here, and training has three tumours to each normal."""
    rng = np.random.default_rng(0)
    tumor = np.r_[np.arange(400) % 4 > 0, np.arange(1000) % 2 > 0]
    values = pd.DataFrame(rng.standard_normal((1400, 10)) + 0.3 * (2 * tumor[:, None] - 1)).rename(
        index="s{}".format, columns="g{}".format
    )
    labels = pd.Series(np.where(tumor, "tumor", "normal"), values.index)
    model = og.train(values[:400], samples=labels[:400], scale="log", method=method)
    error = model.predict(values[400:])["p_tumor"].to_numpy() - expit(
        0.6 * values[400:].sum(axis=1).to_numpy()
    )
    assert abs(error.mean()) < 0.03
    assert np.abs(error).mean() < 0.08


def test_noise_gives_no_confidence():
    cohort, new, _ = halves(200, effect=0)
    assert og.train(cohort, method="svm").predict(new)["p_tumor"].between(0.25, 0.75).all()


def test_other_units_and_other_tissue_are_flagged():
    cohort, new, _ = halves()
    model = og.train(cohort, method="svm")
    assert (model.predict(new)["flags"] == "").all()
    other_tissue = cohorts.frames(4, counts=True, seed=9)[0]
    assert (model.predict(other_tissue)["flags"].str.contains("far_from_training")).all()
    assert model.predict(np.log2(new / 7 + 1), scale="log")["flags"].str.contains("other_laboratory").all()


def test_a_ranked_model_takes_any_units():
    cohort, new, _ = halves()
    model = og.train(cohort, normalize="rank")
    cohorts.assert_same_predictions(model.predict(np.log(new + 0.1)), model.predict(new), 1e-12)


@pytest.mark.parametrize(
    ("normalize", "counts"), [(None, True), ("tmm", True), ("rank", True), (None, False)]
)
def test_missing_features(normalize, counts):
    cohort, new, _ = halves(effect=2, counts=counts)
    model = og.train(cohort, method="gra-gp", normalize=normalize, top=5)
    fewer = new.drop(columns=new.columns[150::2])
    with pytest.raises(og.InputError, match=r"lacks 75 of .* 300 features: 'g0150'.*--allow-missing"):
        model.predict(fewer)
    filled = model.predict(fewer, allow_missing=True)
    assert (filled["flags"] == "missing_features").all()
    assert np.abs(filled["p_tumor"] - model.predict(new)["p_tumor"]).mean() < 0.01
    with pytest.raises(og.InputError, match="same kind of IDs"):
        model.predict(new.add_prefix("x"), allow_missing=True)


def test_missing_counts_get_training_means_and_the_library_is_corrected():
    cohort, new, _ = halves()
    preparation, rows = og.train(cohort, method="svm").preparation, np.r_[np.arange(200), np.full(100, -1)]
    [block] = preparation.blocks(og.read(new), rows)
    samples = preparation.normalised(block, Engine())
    assert_allclose(samples.study.source.library_size, new.sum(axis=1), rtol=0.15)
    means = og.Voom().fit_transform(cohort.to_frame(), cohort.sheet["label"]).mean(axis=0)
    common = np.flatnonzero((means > 9) & (rows < 0))
    assert_allclose(samples.values(common), np.tile(means[common], (40, 1)), atol=1e-6)


def test_ensembl_versions_are_ignored():
    values, sheet = cohorts.frames(counts=True)
    values.columns = [f"ENSG{j // 2:011}.5" + "_PAR_Y" * (j % 2) for j in range(300)]
    model = og.train(values, samples=sheet, method="svm")
    for version in (".12", ""):
        renamed = values.rename(columns=lambda name, v=version: name.replace(".5", v)).iloc[:, ::-1]
        cohorts.assert_same_predictions(model.predict(renamed), model.predict(values), 1e-10)


@pytest.mark.parametrize("method", ["svm", "dca-svm", "plda", "auto"])
def test_a_linear_model_holds_no_training_sample(tmp_path, method):
    og.train(halves(74)[0], method=method, out=tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5") as file:
        assert not any(37 in array.shape for array in file["arrays"].values())
    assert b"s002" not in (tmp_path / "m.h5").read_bytes()


@pytest.mark.parametrize(
    ("name", "other", "opener"), [("m.h5", "c.h5", "load_model"), ("c.h5", "m.h5", "read")]
)
def test_a_wrong_file_gets_a_clear_error(tmp_path, name, other, opener):
    og.train(og.convert(halves()[0], out=tmp_path / "c.h5"), method="svm", out=tmp_path / "m.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / name).read_bytes()[:9000])
    with h5py.File(shutil.copy(tmp_path / name, tmp_path / "newer.h5"), "a") as file:
        file.attrs["format_version"] = 99
    for path, message in (
        ("cut.h5", "truncated"),
        ("newer.h5", "format 99.*Upgrade"),
        (other, r"is a \w+, not a"),
    ):
        with pytest.raises(og.InputError, match=message):
            getattr(og, opener)(tmp_path / path)


def test_a_real_model_flags_other_tissue_and_few_of_its_own(shared):
    breast, kidney = (cohorts.real(shared, f"tcga_{name}_paired", scale="log") for name in ("brca", "kirc"))
    common = sorted(set(breast.feature_ids) & set(kidney.feature_ids))
    values = breast.to_frame()[common]
    model = og.train(values[:150], scale="log", method="svm")
    assert np.mean(model.predict(values[150:])["flags"] != "") < 0.1
    assert np.mean(model.predict(kidney)["flags"] != "") > 0.9


def test_one_samples_missing_values_touch_no_other_sample():
    cohort, new, _ = halves()
    model, gapped = og.train(cohort, method="svm"), new.astype(float)
    gapped.iloc[2, 250:] = np.nan
    with pytest.raises(og.InputError, match=r"'s005' has no value for 'g0250'.*--allow-missing"):
        model.predict(gapped)
    table, alone = (
        model.predict(gapped, allow_missing=True),
        model.predict(new.iloc[2:3, :250], allow_missing=True),
    )
    cohorts.assert_same_predictions(table.drop(2), model.predict(new).drop(2), 1e-10)
    cohorts.assert_same_predictions(table[2:3].reset_index(drop=True), alone, 1e-10)


def test_a_small_cohort_claims_no_certainty():
    cohort, new, _ = halves(24, effect=3)
    assert og.train(cohort, method="plda").predict(new)["p_tumor"].between(1 / 14, 13 / 14).all()


def test_new_files_are_read_by_the_measure_used_in_training(tmp_path):
    counts, sheet = cohorts.frames(counts=True)
    for name, row in counts.iterrows():
        lines = [f"N_{kind}\t0\t0\t0" for kind in ("unmapped", "multimapping", "noFeature", "ambiguous")]
        lines += [f"{gene}\t{count + 70}\t70\t{count}" for gene, count in row.items()]
        (tmp_path / f"{name}.ReadsPerGene.out.tab").write_text("\n".join(lines))
    model = og.train(tmp_path, samples=sheet, measure="stranded_second", method="svm")
    cohorts.assert_same_predictions(model.predict(tmp_path), model.predict(counts), 1e-10)


@pytest.mark.parametrize(
    ("trained", "given", "options", "message"),
    [
        ("log", "linear", {}, "taken for logs.*--scale linear"),
        ("log", "linear", {"scale": "log"}, "taken for logs"),
        ("linear", "log", {}, "as logs do.*--scale log"),
        ("counts", "log", {"scale": "counts"}, "as logs do"),
        ("counts", "linear", {}, "not all whole counts"),
    ],
)
def test_values_that_contradict_the_scale_are_refused_by_a_model_of_few_features(
    trained, given, options, message
):
    counts, sheet = cohorts.frames(n_features=19, counts=True)
    linear = counts * np.random.default_rng(0).uniform(1, 3, 19)
    scales = {"counts": counts, "linear": linear, "log": np.log2(linear + 1)}
    model = og.train(scales[trained], samples=sheet, scale=trained, method="svm")
    assert len(model.predict(scales[trained])) == 40
    with pytest.raises(og.InputError, match=message):
        model.predict(scales[given][:1], **options)
