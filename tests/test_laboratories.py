"""Samples from another laboratory, in other units, or of another tissue."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.model.bridge import FEWEST_FEATURES
from omicsgpu.model.landmarks import matched
from tests import cohorts

N_FEATURES = 400
LEVELS = np.random.default_rng(0).normal(8, 2.5, N_FEATURES)
EFFECT = np.r_[np.tile([1.0, -1.0], 20), np.zeros(N_FEATURES - 40)]


def study(n_samples=60, *, share=0.5, offsets=0.0, effect=1.0, seed=1):
    """Log values and their sheet. `offsets` are the laboratory's own, for each feature."""
    rng = np.random.default_rng(seed)
    tumor = np.arange(n_samples) < share * n_samples
    values = LEVELS + offsets + effect * np.outer(tumor, EFFECT) + rng.normal(0, 0.7, (n_samples, N_FEATURES))
    values = cohorts.named(values).rename(index=f"{seed}-{{}}".format)
    return values, cohorts.sheet_of(values, np.where(tumor, "tumor", "normal"))


def counts_of(logs):
    return (2**logs).round().astype(int)


def right(calls, sheet):
    return (calls["predicted"] == sheet["label"]).mean()


OWN_WAYS = np.random.default_rng(5).normal(0, 1, N_FEATURES)
AGAINST_THE_SIGNAL = OWN_WAYS / 2 + EFFECT


@pytest.fixture(scope="module")
def model():
    return og.train(cohorts.read(*study()))


@given(st.lists(st.integers(0, 6), min_size=2, max_size=12))
def test_matching_to_whole_numbers_gives_scipys_ranks(values):
    row = np.array([values])
    assert_allclose(matched(row, row, np.arange(1.0, len(values) + 1))[0], stats.rankdata(values))


def test_ordinary_samples_are_not_flagged_and_keep_their_certainty(model):
    calls = model.predict(study(200, seed=2)[0])
    assert (calls["flags"] != "").mean() <= 0.02
    assert calls.filter(like="p_").max(axis=1).median() > 0.96


@pytest.mark.parametrize("method", ["auto", "svm", "dca-svm", "gra-gp", "plda", "elastic-net"])
def test_no_units_and_no_declared_scale_change_a_shifted_samples_score(method):
    logs, sheet = study()
    trained = og.train(counts_of(logs), samples=sheet, method=method, normalize="tmm")
    new, truth = study(40, offsets=OWN_WAYS / 2, seed=2)
    calls = trained.predict(new * 3 + 20, scale="log")
    assert (calls["flags"] == "other_laboratory").all()
    assert right(calls, truth) >= 0.85
    assert calls.filter(like="p_").to_numpy().max() <= 0.95
    for other, scale in ((new - 30, "log"), (2 ** (new / 3), "linear"), (new.rank(axis=1) / 7, "counts")):
        cohorts.assert_same_predictions(trained.predict(other, scale=scale), calls, 1e-9)


def test_values_that_are_no_logs_are_never_used_as_logs(model):
    new, truth = study(20, seed=2)
    calls = model.predict(2**new)
    assert (calls["flags"] == "other_laboratory").all()
    assert right(calls, truth) == 1


def test_a_platform_without_the_features_levels_is_scored(model):
    new, truth = study(offsets=-LEVELS - EFFECT / 2, seed=2)
    assert right(model.predict(new), truth) >= 0.95


def test_each_sample_is_scored_alone_in_a_mixed_file(model):
    new, _ = study(12, seed=2)
    new.iloc[1::3] *= 2
    together = model.predict(new)
    assert together["flags"].tolist() == ["", "other_laboratory", ""] * 4
    alone = pd.concat([model.predict(new[at : at + 1]) for at in range(12)], ignore_index=True)
    cohorts.assert_same_predictions(together, alone, 1e-12)
    cohorts.assert_same_predictions(together, model.predict(new.iloc[:, ::-1]), 1e-12)

    sums = model.explain(new).contributions.groupby("sample", sort=False)["contribution"].sum()
    assert sums.index.tolist() == new.index.tolist()
    p = together["p_tumor"].to_numpy().copy()
    p[1::3] = (p[1::3] - 0.05) / 0.9
    assert_allclose(sums, np.log((p - 1 / 62) / (1 - p - 1 / 62)), atol=1e-5)


def test_the_order_of_the_training_features_changes_nothing(model):
    logs, sheet = study()
    turned = og.train(cohorts.read(logs.iloc[::-1, ::-1], sheet))
    new = study(20, offsets=OWN_WAYS + 3, seed=2)[0]
    for recentre in (False, True):
        cohorts.assert_same_predictions(*(each.predict(new, recentre=recentre) for each in (model, turned)))


def test_another_tissue_is_told_from_another_laboratory(model):
    tissue = np.where(np.arange(N_FEATURES) % 3 == 0, LEVELS[::-1] - LEVELS, 0)
    far = model.predict(study(20, offsets=tissue, seed=2)[0])
    assert (far["flags"] == "far_from_training").all()
    assert far.filter(like="p_").to_numpy().max() < 0.9
    shifted = model.predict(study(20, offsets=OWN_WAYS, seed=2)[0])
    assert (shifted["flags"] == "other_laboratory").mean() >= 0.9


def test_a_shifted_sample_may_lack_features(model):
    new, truth = study(20, seed=2)
    calls = model.predict(new.iloc[:, :330] * 100, allow_missing=True)
    assert (calls["flags"] == "other_laboratory;missing_features").all()
    assert right(calls, truth) == 1


def test_noise_gives_chance_and_no_confidence_in_another_laboratory():
    trained = og.train(cohorts.read(*study(effect=0)))
    new, truth = study(300, effect=0, offsets=OWN_WAYS + 3, seed=2)
    for recentre in (False, True):
        calls = trained.predict(new, recentre=recentre)
        assert 0.42 < right(calls, truth) < 0.58
        assert calls["p_tumor"].between(0.2, 0.8).all()


@pytest.mark.parametrize("method", ["auto", "svm", "panel"])
def test_recentring_mends_a_threshold_that_the_laboratory_moved(method):
    trained = og.train(cohorts.read(*study()), method=method)
    new, truth = study(offsets=AGAINST_THE_SIGNAL, seed=2)
    assert right(trained.predict(new), truth) < 0.8
    assert right(trained.predict(new, recentre=True), truth) >= 0.93


def test_recentring_takes_the_prevalence_and_no_label(model):
    new, truth = study(100, share=0.06, offsets=AGAINST_THE_SIGNAL, seed=2)
    calls = og.predict(model, new, samples=truth, recentre=True, prevalence=0.06)
    assert right(calls, truth) >= 0.98 > right(model.predict(new, recentre=True), truth)
    assert calls["p_tumor"][:6].min() > calls["p_tumor"][6:].max()
    cohorts.assert_same_predictions(calls, model.predict(new, recentre=True, prevalence=0.06), 1e-12)


@pytest.mark.parametrize("skew", [np.r_[np.full(40, 0.1), np.full(N_FEATURES - 40, 5)], 1])
def test_z_scores_with_long_tails_and_unequal_classes_keep_their_calls(skew):
    logs, sheet = study(300, share=0.2, effect=0.6)
    skewed = np.exp(skew * (logs - LEVELS))
    scores = (skewed - skewed.mean()) / skewed.std()
    trained = og.train(cohorts.read(scores[::2], sheet))
    truth = sheet["label"][1::2].to_numpy()
    for recentre in (False, True):
        calls = trained.predict(scores[1::2] + 3, scale="log", recentre=recentre)
        assert (calls["predicted"] == truth).groupby(truth).mean().min() >= 0.85


@pytest.mark.slow
def test_an_operating_point_holds_on_shifted_samples():
    cohort = og.simulate(n_samples=800, n_features=2000, fold_change=1.6, imbalance=1, seed=2)
    is_training = np.arange(800) % 4 == 0
    trained = og.train(cohort.select(np.flatnonzero(is_training)), specificity=0.95)
    normal = np.asarray(cohort.sheet["label"])[~is_training] == "normal"
    for recentre in (False, True):
        calls = trained.predict(cohort.to_frame()[~is_training] / 7, scale="linear", recentre=recentre)
        assert (calls["flags"] == "other_laboratory").all()
        # With 100 such samples in training, the share reached has a standard deviation of 0.022.
        assert (calls["predicted"][normal] == "normal").mean() == pytest.approx(0.95, abs=0.05)


def test_plda_without_landmarks_is_recentred():
    logs, sheet = study()
    trained = og.train(counts_of(logs.iloc[:, :15]), samples=sheet, method="plda")
    new, truth = study(offsets=EFFECT, seed=2)
    new = counts_of(new.iloc[:, :15])
    assert trained.bridge is None
    assert right(trained.predict(new), truth) < 0.7
    assert right(trained.predict(new, recentre=True), truth) >= 0.9


def test_an_empty_cell_is_filled_in_a_model_with_the_fewest_landmarks():
    logs, sheet = study()
    trained = og.train(cohorts.read(logs.iloc[:, :FEWEST_FEATURES], sheet))
    new, truth = study(10, seed=2)
    new = new.iloc[:, :FEWEST_FEATURES]
    new.iloc[3, -1] = np.nan
    with pytest.raises(og.InputError, match="Use --allow-missing"):
        trained.predict(new, scale="log")
    calls = trained.predict(new, scale="log", allow_missing=True)
    assert np.flatnonzero(calls["flags"].str.contains("missing_features")).tolist() == [3]
    assert right(calls, truth) == 1


def test_recentring_needs_enough_samples_and_a_new_cohort(model):
    with pytest.raises(og.InputError, match="10 or more samples"):
        model.predict(study(9)[0], recentre=True)
    with pytest.raises(og.InputError, match="with --test"):
        og.evaluate(cohorts.read(*study()), recentre=True)


@pytest.mark.parametrize("recentre", [False, True])
def test_a_test_shows_both_results_and_saves_the_model_that_gives_them(recentre, tmp_path, capsys):
    logs, sheet = study()
    new, truth = study(30, offsets=AGAINST_THE_SIGNAL + 3, seed=2)
    logs.iloc[:, :380].T.to_csv(tmp_path / "a.csv")
    new.drop(columns="g0300").T.to_csv(tmp_path / "b.csv")
    pd.concat([sheet, truth]).to_csv(tmp_path / "s.csv", index=False)
    out = tmp_path / "out"
    training = f"evaluate {tmp_path}/a.csv --samples {tmp_path}/s.csv --scale log --method auto --out {out}"
    testing = f" --test {tmp_path}/b.csv --test-samples {tmp_path}/s.csv" + " --recentre" * recentre
    assert main((training + testing).split()) == 0
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "was scored alone" in text and "centred on its own mean" in text

    saved = og.load_model(out / "tested_model.h5")
    assert len(saved.features) == 379
    rows = pd.read_csv(out / "predictions.tsv", sep="\t")
    titles = {"auto": recentre, "auto (alone)" if recentre else "auto (recentred)": not recentre}
    assert rows["method"].unique().tolist() == list(titles)
    for title, centred in titles.items():
        calls = og.predict(saved, tmp_path / "b.csv", recentre=centred, out=tmp_path / "calls.tsv")
        assert_allclose(rows.loc[rows["method"] == title, "p_tumor"], calls["p_tumor"], atol=1e-6)

    assert main([*training.split(), "--repeats", "1", "--no-report"]) == 0
    assert not (out / "tested_model.h5").exists()


def test_a_test_within_one_laboratory_has_one_result():
    result = og.evaluate(cohorts.read(*study()), test=cohorts.read(*study(seed=2)), methods="auto")
    assert result.predictions["method"].unique().tolist() == ["auto"]


@pytest.mark.slow
def test_the_real_pairs(shared):
    accuracies = []
    for about in sorted((shared / "hard-cohorts").glob("*/about.json")):
        known = json.loads(about.read_text())
        for other in known.get("pair_with", []) if "luad" not in about.parent.name else []:
            training, test = (
                og.read(
                    folder / "matrix.tsv.gz",
                    samples=folder / "samples.tsv",
                    scale=json.loads((folder / "about.json").read_text())["scale"],
                )
                for folder in (about.parent, about.parent.with_name(other))
            )
            result = og.evaluate(training, test=test, methods="auto", recentre=True)
            accuracies.append([cohorts.mean(result, title) for title in ("auto (alone)", "auto")])
    assert len(accuracies) == 14
    assert (np.mean(accuracies, axis=0) >= [0.75, 0.82]).all()


@pytest.mark.slow
def test_a_breast_model_flags_other_tissues(shared):
    breast = cohorts.real(shared, "tcga_brca_paired", scale="log")
    trained = og.train(breast.select(np.arange(160)))
    assert (trained.predict(breast.select(np.arange(160, 226)))["flags"] != "").mean() <= 0.05
    for name in ("tcga_prad_paired", "tcga_kirc_paired", "tcga_coad_paired"):
        calls = trained.predict(cohorts.real(shared, name, scale="log"), allow_missing=True)
        assert calls["flags"].str.contains("far_from_training").mean() >= 0.9
        assert calls.filter(like="p_").to_numpy().max() < 0.9


def test_a_small_breast_model_flags_colon_in_the_same_units(shared):
    breast, colon = (
        shared / "cohorts" / name / "matrix.tsv.gz" for name in ("gse183947_breast", "gse50760_colorectal")
    )
    sheet = breast.with_name("samples.tsv")
    trained = og.train(breast, samples=sheet, scale="linear", features=colon, method="svm")
    assert (trained.predict(colon, scale="linear", allow_missing=True)["flags"] != "").mean() >= 0.9


def test_a_test_cohort_is_read_by_the_measure_of_training_as_predict_reads_it(tmp_path):
    def written(name, seed):
        """Only the FPKM columns tell the classes apart."""
        logs, sheet = cohorts.frames(30, 60, seed=seed)
        noise, _ = cohorts.frames(30, 60, effect=0, counts=True, seed=seed + 10)
        measures = [noise.T.add_suffix("_count"), (2 ** (logs + 8)).T.add_suffix("_FPKM")]
        pd.concat(measures, axis=1).to_csv(tmp_path / name, sep="\t", index_label="gene")
        return tmp_path / name, sheet

    training, sheet = written("training.tsv", 1)
    test, _ = written("test.tsv", 2)
    result = og.evaluate(
        training, samples=sheet, measure="fpkm", test=test, test_samples=sheet, methods="auto"
    )
    tested = result.predictions.query("method == 'auto'")
    assert_allclose(tested["p_tumor"], result.model.predict(test)["p_tumor"], rtol=0, atol=1e-9)
    assert cohorts.mean(result, "auto") > 0.9
