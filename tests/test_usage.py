"""`--normalize usage`: skipped exons score, and genes that only change in level do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import omicsgpu as og
from omicsgpu.data.matrix import Spool
from omicsgpu.options import DEFAULT_METHODS
from omicsgpu.study.genes import Genes
from omicsgpu.transforms import usage
from omicsgpu.transforms.usage import Units, Usage
from tests import cohorts
from tests.test_voom import r_table

QUICK = {"normalize": "usage", "repeats": 1}


def exons(seed=0, *, n_samples=60, n_genes=300, n_classes=2, level=1.0, depth=1.0, n_skipped=0, noise=0.02):
    """Samples × exons, six to a gene, and a sheet.

    In the last class the last fifth of the genes rise or fall by `level`, and the first ones skip their exon 1.
    """
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n_samples) % n_classes
    is_last = labels == n_classes - 1
    means = rng.lognormal(3, 1.5, (n_genes, 1))
    means[:n_skipped] = 100
    means = means * rng.gamma(10, 0.1, (n_genes, n_samples)) * rng.lognormal(0, 0.3, n_samples)
    means[:, is_last] *= depth
    means[-(n_genes // 5) :, is_last] *= level ** rng.choice([-1.0, 1.0], (n_genes // 5, 1))
    means = means.repeat(6, axis=0) * rng.lognormal(0, 0.8, (6 * n_genes, 1))
    means[1 : 6 * n_skipped : 6, is_last] /= 3
    counts = pd.DataFrame(rng.poisson(means * rng.gamma(1 / noise, noise, means.shape)).T)
    counts = counts.rename(index="s{:03}".format, columns=lambda exon: f"g{exon // 6:03}_{exon % 6}")
    return counts, cohorts.sheet_of(counts, np.array(["normal", "tumor", "x"])[labels])


def read(values, sheet, **options):
    """A feature's gene is its name up to the underscore."""
    cohort = og.read(values, samples=sheet, **options)
    genes = np.array([name.rpartition("_")[0] for name in cohort.feature_ids.tolist()], object)
    return replace(cohort, genes=genes, symbols=np.array([gene.upper() for gene in genes], object))


def markers(cohort, **options):
    return og.markers(cohort, panel_sizes=[], folds=2, **QUICK, **options)


def accuracies(cohort):
    result = og.evaluate(cohort, **QUICK)
    return [cohorts.mean(result, method) for method in DEFAULT_METHODS]


def test_usage_by_hand():
    values = np.array([[1.0, 0.0], [6.0, 4.0], [3.0, 0.0], [2.0, 0.0]])
    genes = Genes.of(np.array(["a", "b", "a", "b"]))
    expected = [[0.5, 1], [1.5, 2], [1.5, 1], [0.5, 0]]
    assert_allclose(Usage(values, genes, Units("linear"), logged=False)[:], expected, atol=1e-6)
    assert_allclose(
        Usage(np.log2(values + 1), genes, Units("log", 1.0), logged=False)[:], expected, atol=1e-6
    )


@pytest.mark.parametrize(("n_exons", "ratio"), [(2, 1), (2, 0.3), (8, 0.2), (8, 1), (8, 3)])
@pytest.mark.parametrize("level", [2, 5, 40])
def test_mean_usage_does_not_depend_on_the_genes_level(n_exons, ratio, level):
    total = n_exons * level
    values = np.zeros((n_exons, total + 1), int)
    values[0] = np.arange(total + 1)
    values[1] = total - values[0]
    outcomes = Usage(values, Genes(np.zeros(n_exons, int)), Units("counts"), logged=True)[:][0]
    chances = stats.binom.pmf(values[0], total, ratio / n_exons)
    mean = chances @ outcomes
    assert abs(mean - np.log2(1 + ratio)) < 0.05 * np.sqrt(chances @ (outcomes - mean) ** 2)


@pytest.mark.parametrize("change", [{"level": 4}, {"level": 100}, {"depth": 0.25}], ids=str)
def test_a_change_of_level_or_depth_scores_chance(change):
    scores = [accuracies(read(*exons(seed, n_samples=120, **change))) for seed in range(6)]
    assert np.mean(scores, axis=0).max() <= 0.58


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"level": 100}, {"depth": 0.25}], ids=str)
@pytest.mark.parametrize("unit", ["rpkm", "log2(cpm + 1)", "voom"])
def test_they_score_chance_on_other_scales_too(change, unit):
    scores = []
    for seed in range(5):
        counts, sheet = exons(seed, n_samples=100, **change)
        sizes = counts.sum(axis=1).to_numpy()[:, None] / 1e4
        values = {
            "rpkm": counts / sizes / np.random.default_rng(0).lognormal(0, 0.8, counts.shape[1]),
            "log2(cpm + 1)": np.log2(counts / sizes + 1),
            "voom": np.log2((counts + 0.5) / sizes),
        }
        scores.append(accuracies(read(values[unit], sheet, scale="linear" if unit == "rpkm" else "log")))
    assert np.mean(scores, axis=0).max() <= 0.6


def test_a_model_remembers_that_its_logs_had_one_added(tmp_path):
    """No new sample has a zero to show it."""
    counts, sheet = exons(n_genes=30, n_skipped=30)
    linear = (counts + 1) / 37.3
    linear.iloc[0, 0] = 0
    logs = np.log2(linear + 1)
    og.train(read(logs[:40], sheet[:40], scale="log"), normalize="usage", out=tmp_path / "m.h5")
    expected = og.train(read(linear[:40], sheet[:40], scale="linear"), normalize="usage").predict(linear[40:])
    cohorts.assert_same_predictions(og.predict(tmp_path / "m.h5", logs[40:]), expected)


def test_the_same_change_of_level_is_learned_without_usage():
    assert cohorts.mean(og.evaluate(read(*exons(level=4)), methods="svm", repeats=1), "svm") == 1


def test_the_noisier_exons_of_a_lower_gene_do_not_lead_the_ranking():
    tops = [markers(read(*exons(seed, level=8, noise=1e-4)), top=30).markers for seed in range(4)]
    assert (pd.concat(tops)["gene"] >= "g240").mean() < 0.3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_skipped_exons_lead_and_no_other_gene_is_found(n_classes):
    result = markers(read(*exons(level=8, n_skipped=3, n_classes=n_classes)), top=3)
    skipped = {"g000_1", "g001_1", "g002_1"}
    # Each class's list takes its turn.
    assert skipped <= set(result.all_features["feature"][: 3 if n_classes == 2 else 9])
    assert set(result.genes.query("fdr < 0.05")["top_exon"]) == skipped
    assert set(result.genes.query("f_fdr < 0.05")["symbol"]) == {"G000", "G001", "G002"}
    assert list(result.all_features)[:4] == ["feature", "gene", "symbol", "rank"]


def test_the_tests_equal_limmas_diffsplice(device, tmp_path):
    sheet = r_table("samples")[["label", "patient", "batch"]].rename_axis("sample").reset_index()
    result = markers(read(r_table("splicing_counts").T, sheet), device=device, out=tmp_path, report=False)
    genes = pd.read_csv(tmp_path / "genes.tsv", sep="\t", index_col="gene")
    for ours, name in ((result.all_features.set_index("feature"), "exons"), (genes, "genes")):
        theirs = r_table(f"splicing_{name}")
        assert sorted(ours.index) == sorted(theirs.index)
        assert_allclose(ours.loc[theirs.index, theirs.columns].to_numpy(float), theirs, rtol=1e-5)


@pytest.mark.slow
def test_order_chunks_memory_and_device_change_nothing(monkeypatch, device):
    counts, sheet = exons(n_samples=30, n_genes=40, n_skipped=2, level=3)
    sheet["batch"] = np.arange(30) % 3
    settings = {**QUICK, "folds": 3, "permutations": 3}
    expected = og.evaluate(read(counts, sheet), device="cpu", **settings)
    table = markers(read(counts, sheet), device="cpu")
    cohorts.small_chunks(monkeypatch, 37)
    monkeypatch.setattr(usage, "_LEVEL_BYTES", 2000)
    shuffled = read(counts.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2), sheet)
    assert isinstance(
        Usage(shuffled.values, Genes.of(shuffled.genes), Units("counts"), logged=True).levels, Spool
    )
    actual = og.evaluate(shuffled, device=device, **settings)
    cohorts.assert_same_predictions(actual.predictions, expected.predictions)
    assert_allclose(actual.permutations["svm"].permuted, expected.permutations["svm"].permuted)
    again = markers(shuffled, device=device)
    assert_frame_equal(again.all_features, table.all_features, rtol=1e-6)
    assert_frame_equal(again.genes, table.genes, rtol=1e-6)


@pytest.mark.slow
def test_workers_give_the_same_answer():
    cohort = read(*exons(n_samples=30, n_genes=40, n_skipped=2))
    remote = og.evaluate(cohort, workers=1, **QUICK)
    cohorts.assert_same_predictions(remote.predictions, og.evaluate(cohort, **QUICK).predictions)


def test_features_without_a_usage_are_left_out_with_a_notice():
    counts, sheet = exons(n_genes=20, n_skipped=20)
    extra = counts.assign(nameless=counts["g000_0"], only_1=counts["g000_0"], low_1=1, low_2=0)
    extra.loc["s000", "low_2"] = 1
    result = og.evaluate(read(extra, sheet), methods="svm", **QUICK)
    assert [line for line in result.about["notices"] if line.startswith("Usage")] == [
        "Usage leaves out 1 feature with no gene: 'nameless'.",
        "Usage leaves out 1 feature from genes of one exon: 'only_1'.",
        "Usage leaves out 2 features from genes with under 2 reads an exon in more than 3 samples: 'low_1', 'low_2'.",
    ]
    expected = og.evaluate(read(counts, sheet), methods="svm", **QUICK)
    cohorts.assert_same_predictions(result.predictions, expected.predictions)


def test_a_cohort_without_exons_is_refused():
    cohort = cohorts.cohort(counts=True)
    for genes in (None, np.full(cohort.n_features, "", object), cohort.feature_ids):
        with pytest.raises(og.InputError, match="--annotation"):
            og.evaluate(replace(cohort, genes=genes), **QUICK)
    with pytest.raises(og.InputError, match="--normalize usage"):
        og.evaluate(read(*exons(n_genes=20)), methods="plda", **QUICK)


def test_a_saved_model_needs_no_genes_and_ignores_their_levels(tmp_path):
    counts, sheet = exons(n_samples=80, n_genes=60, n_skipped=10)
    counts["nameless"] = counts["g000_0"]
    training = read(counts[:50], sheet[:50])
    og.train(training, normalize="usage", out=tmp_path / "m.h5")
    model = og.load_model(tmp_path / "m.h5")
    assert model.preparation.symbols[0] == "G000"
    new = counts[50:].drop(columns="nameless")
    together = model.predict(new)
    assert list(together["predicted"]) == list(sheet["label"][50:])
    cohorts.assert_same_predictions(model.predict(new.iloc[:1, ::-1]), together[:1], 1e-10)
    tested = og.evaluate(training, test=counts[50:], test_samples=sheet[50:], methods="auto", **QUICK)
    assert_allclose(tested.predictions["p_tumor"], together["p_tumor"], atol=1e-10)
    louder = model.predict(new * np.arange(1, 61).repeat(6))
    assert_allclose(louder["p_tumor"], together["p_tumor"], atol=0.02)


def test_a_panel_needs_only_its_genes_and_not_only_its_exons(device):
    counts, sheet = exons(n_genes=60, n_skipped=10)
    sheet["batch"] = np.arange(60) % 3
    settings = {"normalize": "usage", "top": 3, "device": device}
    model = og.train(read(counts[:40], sheet[:40]), method="panel", **settings)
    on_its_genes = model.predict(counts[40:][model.features], samples=sheet[40:])
    assert (on_its_genes["predicted"].to_numpy() == sheet["label"][40:]).mean() > 0.9
    fold = [(np.arange(40), np.arange(40, 60))]
    held_out = og.evaluate(read(counts, sheet), methods="panel", folds=fold, **settings).predictions
    assert_allclose(on_its_genes["p_tumor"], held_out["p_tumor"], atol=1e-6)
    weighted = model.explain().weights.query("importance > 0")["feature"]
    assert len(weighted) == 3
    assert set(model.features) == {f"{exon[:4]}_{number}" for exon in weighted for number in range(6)}
    with pytest.raises(og.InputError, match="100% of the model's weight"):
        model.predict(counts[40:][weighted], allow_missing=True)


def test_a_missing_exon_does_not_move_the_rest_of_its_gene():
    shares = np.array([[0.25], [0.75], [2.0]])
    means = np.log2(1 + shares[:, 0])
    present = np.array([True, True, False])
    values = shares[present] * [4, 400]
    completed = usage.TrainedUsage(Genes(np.zeros(3, int)), means, logged=True).of(
        values, present, Units("linear")
    )
    assert_allclose(completed.T, [means, means], atol=1e-6)


def test_simulated_skipping_is_found_by_every_command(tmp_path):
    cohort = og.simulate(n_samples=60, n_features=1203, exons_per_gene=8, n_skipped=5)
    assert cohort.n_features + len(cohort.zero_features) == 1203
    assert og.markers(cohort, panel_sizes=[], repeats=1).markers["gene"].str.startswith("marker").mean() > 0.5
    found = markers(cohort, top=5, out=tmp_path).markers
    assert found["feature"].str.fullmatch(r"skipped_\d+:E002").all()
    assert_allclose(found["log2_fold_change"], -np.log2(3), atol=0.4)
    assert og.audit(cohort, permutations=30, **QUICK).permutation.p < 0.05
    denoised = og.read(og.denoise(cohort, normalize="usage", out=tmp_path / "d.h5")).to_frame()
    assert np.exp2(denoised).mean(axis=None) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    "options", [{"n_skipped": 1}, {"exons_per_gene": 0}, {"exons_per_gene": 10, "n_skipped": 11}]
)
def test_impossible_simulations_are_refused(options):
    with pytest.raises(og.InputError):
        og.simulate(n_samples=10, n_features=100, **options)
