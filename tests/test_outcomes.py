"""Values, survival, covariates and layers: no leak, one model everywhere, and noise at chance."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.device import memory
from omicsgpu.evaluation.permutation import PermutationTest
from tests import cohorts
from tests.cohorts import OUTCOME_OPTIONS, outcome_frames

KINDS = list(OUTCOME_OPTIONS)
SCORE = {"classes": "score", "value": "predicted", "survival": "score"}
RANKING = {"classes": "auc", "value": "r2", "survival": "concordance"}
TRAIN = np.arange(60) % 4 > 0
PAIRS = [(np.flatnonzero(TRAIN), np.flatnonzero(~TRAIN))]
each_kind = pytest.mark.parametrize("kind", KINDS)
each_case = pytest.mark.parametrize(
    ("kind", "method", "batches"),
    [(kind, method, batches) for kind in KINDS for method in ("auto", "panel") for batches in (1, 3)],
)


def frames(batches=1):
    counts, protein, sheet = outcome_frames()
    return counts, protein, sheet.assign(batch=[f"b{i % batches}" for i in range(len(sheet))])


def joint(kind, counts, protein, sheet):
    return og.read(
        counts,
        samples=sheet,
        layer={"protein": (protein, "log")},
        covariates="age,site",
        group="none",
        **OUTCOME_OPTIONS[kind],
    )


@cache
def held_out(kind, method, batches):
    return og.evaluate(joint(kind, *frames(batches)), methods=method, folds=PAIRS).predictions


@each_case
def test_held_out_samples_change_nothing_that_is_learned(kind, method, batches):
    """All but two of them get other profiles, covariates and outcomes. Those two must score as before."""
    counts, protein, sheet = frames(batches)
    replaced = np.flatnonzero(~TRAIN)[2:]
    rng = np.random.default_rng(1)
    counts.iloc[replaced] = rng.poisson(5000, (len(replaced), counts.shape[1]))
    protein.iloc[replaced] = rng.normal(5, 3, (len(replaced), protein.shape[1]))
    others = {"label": "tumor", "value": 130.0, "time": 0.001, "event": 1, "age": 47.0, "site": "both"}
    sheet.loc[replaced, list(others)] = list(others.values())
    found = og.evaluate(joint(kind, counts, protein, sheet), methods=method, folds=PAIRS).predictions
    expected = held_out(kind, method, batches)
    kept = expected["sample"].isin(counts.index[~TRAIN][:2])
    assert kept.sum() == 2 * 5
    cohorts.assert_same_predictions(found[kept], expected[kept])
    assert not np.allclose(found[SCORE[kind]], expected[SCORE[kind]])


@each_case
def test_folds_test_train_and_predict_are_one_model(tmp_path, kind, method, batches):
    train, test = (joint(kind, *(frame[rows] for frame in frames(batches))) for rows in (TRAIN, ~TRAIN))
    expected = held_out(kind, method, batches)
    cohorts.assert_same_predictions(og.evaluate(train, test=test, methods=method).predictions, expected)

    og.train(train, method=method, out=tmp_path / "model.h5", report=False)
    table = og.predict(tmp_path / "model.h5", test)
    headline = expected[expected["method"] == f"{method}+clinical"].reset_index(drop=True)
    shared = [name for name in table if name in headline]
    assert len(shared) >= 3
    cohorts.assert_same_predictions(table[shared], headline[shared])


@each_case
def test_file_order_chunks_and_batches_change_nothing(monkeypatch, kind, method, batches):
    counts, protein, sheet = frames(batches)
    options = {"methods": method, "folds": 3, "repeats": 1}
    expected = og.evaluate(joint(kind, counts, protein, sheet), **options).predictions
    cohorts.small_chunks(monkeypatch, 23)
    monkeypatch.setattr(memory, "_CPU_BATCH_BYTES", 1)
    monkeypatch.setattr(memory, "_CPU_PASS_BYTES", 1)
    shuffled = [
        frame.sample(frac=1, random_state=seed) for seed, frame in enumerate((counts, protein, sheet))
    ]
    shuffled[0] = shuffled[0].sample(frac=1, axis=1, random_state=1)
    cohorts.assert_same_predictions(og.evaluate(joint(kind, *shuffled), **options).predictions, expected)


@each_case
def test_cuda_gives_the_cpus_scores(cuda, kind, method, batches):
    cohort = joint(kind, *frames(batches))
    found = og.evaluate(cohort, methods=method, folds=PAIRS, device="cuda").predictions
    cohorts.assert_same_predictions(found, held_out(kind, method, batches))
    tables = [
        og.train(cohort, method=method, device=device).predict(cohort, device=device)
        for device in ("cuda", "cpu")
    ]
    cohorts.assert_same_predictions(*tables)


def scores(kind, seeds, *, with_clinical=False, with_layer=False, n_samples=100, change=None, **sizes):
    """Each result's mean AUC, R² or concordance over some cohorts."""
    found = []
    for seed in seeds:
        counts, protein, sheet = outcome_frames(n_samples, 200, seed=seed, **sizes)
        result = og.evaluate(
            counts,
            samples=sheet if change is None else change(sheet),
            covariates="age,site" if with_clinical else None,
            layer={"protein": (protein, "log")} if with_layer else None,
            methods="auto",
            repeats=1,
            **OUTCOME_OPTIONS[kind],
        )
        found.append(result.metrics["mean"].xs(RANKING[kind], level="metric"))
    return pd.concat(found, axis=1).mean(axis=1)


def in_order_of_outcome(sheet):
    ordered = sheet.sort_values("time").assign(value=np.sort(sheet["value"]))
    return ordered.assign(sample=sheet["sample"].to_numpy())


def with_ties(sheet):
    return sheet.assign(time=np.ceil(sheet["time"]), value=np.maximum(sheet["value"], 52))


@pytest.mark.parametrize("change", [None, in_order_of_outcome, with_ties])
def test_noise_scores_chance(change):
    noise = {"genes": 0, "clinical": 0, "protein": 0, "with_clinical": True, "change": change}
    assert (abs(scores("survival", range(6), **noise) - 0.5) < 0.05).all()
    assert (scores("value", range(6), **noise) <= 0).all()


@pytest.mark.slow
@each_kind
def test_noise_costs_a_good_part_under_two_points(kind):
    clinical = scores(kind, range(6), genes=0, protein=0, with_clinical=True)
    assert clinical["clinical"] > {"classes": 0.75, "value": 0.3, "survival": 0.65}[kind]
    assert clinical["auto+clinical"] > clinical["clinical"] - 0.02
    layers = scores(kind, range(6), clinical=0, protein=0, with_layer=True)
    assert layers["auto"] > layers["auto:main"] - 0.02 > layers["auto:protein"] + 0.1


@each_kind
def test_parts_that_each_know_something_add_up(kind):
    found = scores(kind, range(2), with_clinical=True, with_layer=True, n_samples=200)
    assert list(found.index[:5]) == ["auto+clinical", "clinical", "auto", "auto:main", "auto:protein"]
    assert found["auto+clinical"] > max(found["auto"], found["clinical"]) + 0.03
    assert found["auto"] > max(found["auto:main"], found["auto:protein"]) + 0.03


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_an_outcome_that_follows_the_batch_scores_chance(kind):
    found = []
    for seed in range(4):
        counts, _, sheet = outcome_frames(90, 200, genes=0, clinical=0, protein=0, seed=seed)
        batch = np.arange(90) % 3
        effects = np.random.default_rng(seed).lognormal(0, 0.4, (3, 200))
        sheet = sheet.assign(batch=batch, value=sheet["value"] + 15 * batch, time=sheet["time"] * 4.0**batch)
        options = {"samples": sheet, "repeats": 1, **OUTCOME_OPTIONS[kind]}
        shifted = (counts * effects[batch]).round().astype(int)
        found.append(
            [
                cohorts.mean(og.evaluate(shifted, batch=name, **options), "auto", RANKING[kind])
                for name in ("batch", "none")
            ]
        )
    centred, left_in = np.mean(found, axis=0)
    assert centred < {"value": 0.02, "survival": 0.55}[kind] < left_in - 0.1


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_permutations_find_a_signal_and_no_more(kind):
    counts, _, sheet = outcome_frames(genes=2, clinical=0, protein=0)
    result = og.evaluate(counts, samples=sheet, permutations=19, repeats=1, **OUTCOME_OPTIONS[kind])
    test = result.permutations["auto"]
    assert (test.p, test.statistic) == (0.05, RANKING[kind])
    assert test.observed == pytest.approx(cohorts.mean(result, "auto", RANKING[kind]))
    assert abs(test.permuted.mean() - {"value": -0.03, "survival": 0.5}[kind]) < 0.05


def test_patients_with_several_values_are_exchanged_whole():
    """Profile and value both follow the patient, but not each other."""
    rng = np.random.default_rng(0)
    patient = np.arange(60) // 3
    values = cohorts.named(rng.normal(size=(20, 50))[patient] + rng.normal(size=(60, 50)) / 3)
    sheet = pd.DataFrame({"sample": values.index, "patient": patient})
    sheet["value"] = rng.normal(size=20)[patient] + rng.normal(size=60) / 10
    test = og.evaluate(
        values, samples=sheet, scale="log", value="value", permutations=19, repeats=1
    ).permutations["auto"]
    assert test.p > 0.05
    assert test.permuted.std() > 0.02


@each_kind
@pytest.mark.parametrize("method", ["auto", "panel"])
def test_contributions_add_up_to_the_score(kind, method):
    cohort = joint(kind, *frames())
    model = og.train(cohort, method=method)
    explanation = model.explain(cohort, top=5)
    sums = explanation.contributions.groupby("sample")["contribution"].sum()
    table = model.predict(cohort).query("flags == ''").set_index("sample")
    if kind == "classes":
        least = model.joining.reading.least
        expected = np.log((table["p_tumor"] - least) / (table["p_normal"] - least))
    else:
        expected = table[SCORE[kind]]
    assert len(table) > 50
    assert_allclose(sums[table.index], expected, atol=1e-8)
    assert explanation.weights["importance"].sum() == pytest.approx(1)
    assert set(explanation.weights["layer"]) == {"main", "protein", "clinical"}
    assert explanation.weights.set_index("feature").loc["age", "weight"] > 0


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_a_panel_needs_only_its_features_and_is_scored_by_hand(kind):
    counts, _, sheet = outcome_frames(genes=2)
    model = og.train(counts, samples=sheet, method="panel", top=4, **OUTCOME_OPTIONS[kind])
    *weights, intercept = model.formula().iloc[:, -1]
    # A count near zero is raised to a floor, which the formula leaves out.
    assay = 7 * counts[model.features.tolist()].clip(lower=30)
    assert_allclose(model.predict(assay)[SCORE[kind]], np.log2(assay) @ weights + intercept, atol=1e-8)


def test_intervals_and_survival_probabilities_hold_on_new_samples():
    counts, _, sheet = outcome_frames(1200, 40, clinical=0, protein=0)
    new = sheet[200:].reset_index(drop=True)
    table = og.train(counts[:200], samples=sheet[:200], value="value").predict(counts[200:])
    assert 0.92 < new["value"].between(table["low"], table["high"]).mean() < 0.98

    model = og.train(counts[:200], samples=sheet[:200], time="time", event="event")
    table = model.predict(counts[200:], times=[0.1, 0.5])
    assert (table["survival_0.1"] > table["survival_0.5"]).all()
    for _, group in new.groupby(table["risk_group"]):
        # Follow-up outlasts 0.5 with probability exp(−0.5 / 3), whatever the risk.
        alive = (group["time"] > 0.5).mean() / np.exp(-0.5 / 3)
        assert table.loc[group.index, "survival_0.5"].mean() == pytest.approx(alive, abs=0.07)
    assert 0.4 < (table["risk_group"] == "high").mean() < 0.6


def test_one_table_may_hold_the_profiles_and_the_clinical_columns():
    counts, _, sheet = outcome_frames()
    sheet = sheet.assign(ki67=sheet["age"].fillna(60) / 7, ic50=sheet["value"]).set_index("sample")[
        ["ki67", "ic50"]
    ]
    table = counts.join(sheet)
    roles = {"value": "ic50", "covariates": "ki67"}
    model = og.train(table[:40], **roles)
    expected = model.predict(counts[40:], samples=sheet.reset_index())
    cohorts.assert_same_predictions(model.predict(table[40:].drop(columns="ic50")), expected)
    tested = og.evaluate(table[:40], test=table[40:], **roles).predictions
    assert_allclose(tested["predicted"][:20], expected["predicted"])


@pytest.mark.parametrize("seed", range(12))
def test_tiny_cohorts_with_few_events_and_ties_get_finite_scores(seed):
    counts, _, sheet = outcome_frames(12, 30, seed=seed)
    sheet["time"] = np.random.default_rng(seed).integers(1, 30, 12)
    sheet["event"] = (sheet["time"].rank(method="first") > 8).astype(int)
    options = {"time": "time", "event": "event", "folds": 2, "repeats": 2, "group": "none"}
    result = og.evaluate(counts, samples=sheet, methods=["auto", "panel"], **options)
    assert np.isfinite(result.predictions["score"]).all()


def test_a_score_that_cannot_be_taken_is_not_significant():
    assert PermutationTest(np.nan, np.full(19, np.nan)).p == 1
    assert PermutationTest(0.7, np.r_[np.full(18, 0.5), np.nan]).p == 0.1


@pytest.mark.slow
def test_intervals_hold_chance_on_noise():
    results = (og.evaluate(cohorts.cohort(60, 60, effect=0, seed=seed), methods="svm") for seed in range(100))
    bounds = np.array([result.metrics.loc[("svm", "auc"), ["low", "high"]] for result in results])
    assert ((bounds[:, 0] < 0.5) & (bounds[:, 1] > 0.5)).mean() >= 0.92


@pytest.mark.slow
def test_a_joint_model_reaches_its_specificity():
    counts, _, sheet = outcome_frames(1400, 40)
    options = {"label": "label", "covariates": "age", "specificity": 0.9}
    model = og.train(counts[:400], samples=sheet[:400], **options)
    called = model.predict(counts[400:], samples=sheet[400:])["predicted"].to_numpy()
    assert (called[sheet["label"][400:] == "normal"] == "normal").mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, s, p: og.evaluate(c, samples=s, value="value", methods="svm"), "serves only classes"),
        (
            lambda c, s, p: og.evaluate(c, samples=s, label="label", layer=p, methods="svm"),
            "takes one matrix",
        ),
        (lambda c, s, p: og.evaluate(c, samples=s, value="value", methods="clinical"), "--covariates"),
        (lambda c, s, p: og.evaluate(c, samples=s, value="value", specificity=0.9), "two classes"),
        (lambda c, s, p: og.evaluate(c[:7], samples=s, value="value"), "Use --folds 3"),
        (
            lambda c, s, p: og.train(c, samples=s, label="label", covariates="age", method="svm"),
            "auto or panel",
        ),
        (lambda c, s, p: og.train(c, samples=s, value="value", layer=p).predict(c), "--layer NAME=FILE"),
        (lambda c, s, p: og.train(c, samples=s, value="value").predict(c, layer=p), "no layer 'protein'"),
        (
            lambda c, s, p: og.train(c, samples=s, value="value", covariates="age").predict(
                c, samples=s[["sample"]]
            ),
            "covariates 'age'",
        ),
        (lambda c, s, p: og.train(c, samples=s, value="value").predict(c, prevalence=0.2), "--prevalence"),
        (lambda c, s, p: og.train(c, samples=s, value="value").predict(c, times=[1]), "--times"),
        (
            lambda c, s, p: og.train(c, samples=s, time="time", event="event").predict(c, times=[1e6]),
            "longest",
        ),
    ],
)
def test_what_cannot_be_done_is_said(call, message):
    counts, protein, sheet = frames()
    with pytest.raises(og.InputError, match=message):
        call(counts, sheet, {"protein": (protein, "log")})


@each_kind
def test_the_commands_run_from_files(tmp_path, kind):
    counts, protein, sheet = frames()
    data = cohorts.files(tmp_path, counts, sheet)
    protein.T.to_csv(tmp_path / "protein.csv")
    data += ["--layer", f"protein={tmp_path / 'protein.csv'},log"]
    outcome = [word for role, name in OUTCOME_OPTIONS[kind].items() for word in (f"--{role}", name)]
    outcome += ["--covariates", "age,site"]
    model = str(tmp_path / "model.h5")
    assert (
        main(["evaluate", *data, *outcome, "--repeats", "1", "--no-report", "--out", str(tmp_path / "out")])
        == 0
    )
    assert main(["train", *data, *outcome, "--no-report", "--out", model]) == 0
    assert main(["predict", model, *data, "--no-report", "--out", str(tmp_path / "calls.tsv")]) == 0
    assert main(["explain", model, *data, "--out", str(tmp_path / "why")]) == 0
    columns = {
        "classes": {"label", "predicted"},
        "value": {"label", "predicted"},
        "survival": {"time", "event", "score"},
    }
    assert columns[kind] <= set(pd.read_csv(tmp_path / "out" / "predictions.tsv", sep="\t"))
    assert main(["predict", model, *data, "--no-report", "--out", str(tmp_path / "protein.csv")]) == 2
