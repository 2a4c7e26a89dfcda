"""`markers` for a value, for survival and with covariates. tests/r/outcomes.R made the reference values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.data.design import design_of
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.primitives.likelihoods import Cox, combined, maximised
from omicsgpu.primitives.risk_sets import RiskSets
from tests import cohorts
from tests.test_voom import r_table

SURVIVAL = {"time": "time", "event": "event"}
VALUE = {"value": "dose"}
OUTCOMES = pytest.mark.parametrize("roles", [SURVIVAL, VALUE], ids=["survival", "value"])
QUICK = {"panel_sizes": [], "folds": 2, "repeats": 1}


def planted(n_samples=80, n_features=200, effect=1.0, seed=0):
    """The first five features follow what the dose and the hazard follow."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal(n_samples)
    values = rng.standard_normal((n_samples, n_features))
    values[:, :5] += effect * np.outer(hidden, [1, -1, 1, -1, 1])
    values = cohorts.named(values)
    columns = {
        "sample": values.index,
        "time": rng.exponential(np.exp(-1.5 * hidden)),
        "event": (rng.random(n_samples) < 0.7).astype(int),
        "dose": 50 + 10 * hidden + rng.normal(0, 3, n_samples),
        "response": np.where(hidden + rng.normal(0, 0.5, n_samples) > 0, "yes", "no"),
        "age": 60 + 8 * hidden,
    }
    return values, pd.DataFrame(columns)


def run(values, sheet, **options):
    scale = "counts" if values.to_numpy().dtype.kind == "i" else "log"
    return og.markers(values, samples=sheet, **({"scale": scale} | QUICK | options))


def table_of(values, sheet, **options):
    return run(values, sheet, **options).all_features.set_index("feature")


def assert_equals_r(name, model, **options):
    expected = r_table(name).filter(regex=rf"^{model}\.").rename(columns=lambda title: title.split(".")[1])
    sheet = r_table("outcome_samples").rename_axis("sample").reset_index()
    table = table_of(r_table("outcome_counts").T, sheet, **({"batch": "none", "group": "none"} | options))
    assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=2e-6)
    assert list(table.index) == list(expected.sort_values("p").index)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("plain", {"time": "days"}),
        ("tied", {"time": "years"}),
        ("adjusted", {"time": "years", "covariates": "age,stage", "batch": "site"}),
    ],
)
def test_scores_and_hazard_ratios_equal_coxphs(device, monkeypatch, model, options):
    cohorts.small_chunks(monkeypatch, 25)
    assert_equals_r("outcome_cox", model, event="event", device=device, **options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("plain", VALUE),
        ("adjusted", VALUE | {"covariates": "age,stage", "batch": "site"}),
        ("within", VALUE | {"group": "mouse"}),
        ("unweighted", VALUE | {"covariates": "age,stage", "scale": "linear"}),
        ("classes", {"label": "label", "covariates": "age,stage", "batch": "site"}),
    ],
)
def test_values_and_covariates_equal_limmas(device, model, options):
    assert_equals_r("outcome_limma", model, device=device, **options)


def test_a_fit_of_several_terms_and_its_baseline_equal_coxphs():
    sheet = r_table("outcome_samples")
    age = sheet["age"].fillna(sheet["age"].mean())
    terms = np.array([age, sheet["dose"], sheet["stage"] == "II", sheet["stage"] == "III"])[None, :, None]
    sets = RiskSets(sheet["years"].to_numpy(float)[None], sheet["event"].to_numpy(bool)[None])
    scores = combined(maximised(Cox(sets), terms), terms)[:, 0]
    assert_allclose(scores[0], sheet["score"], rtol=1e-6)
    assert_allclose(sets.cumulative_hazard(np.exp(scores))[0], sheet["baseline"], rtol=1e-6)


def test_the_correlation_is_pearsons_and_partial_with_covariates():
    values, sheet = planted()
    plain = table_of(values, sheet, **VALUE).loc[values.columns]
    assert_allclose(plain["correlation"], values.corrwith(sheet.set_index("sample")["dose"]), atol=1e-12)
    both = np.column_stack([sheet["dose"], values])
    both -= np.outer(sheet["age"], np.polyfit(sheet["age"], both, 1)[0])
    adjusted = table_of(values, sheet, covariates="age", **VALUE).loc[values.columns]
    assert_allclose(adjusted["correlation"], np.corrcoef(both.T)[0, 1:], atol=1e-9)


@pytest.mark.parametrize("design", ["ties", "few events", "small batches", "z-scores", "low counts"])
def test_awkward_survival_calls_nothing(design):
    rng = np.random.default_rng(0)
    _, sheet = planted(120)
    values = rng.standard_normal((120, 3000))
    if design == "ties":
        sheet["time"] = 1 + rng.integers(3, size=120)
    elif design == "few events":
        sheet["event"] = (np.arange(120) < 6).astype(int)
        values = np.exp(values)
    elif design == "small batches":
        sheet["batch"] = [f"b{place // 4}" for place in range(120)]
        sheet["time"] *= np.exp(3 * (offsets := rng.standard_normal(30).repeat(4)))
        values += offsets[:, None]
    elif design == "z-scores":
        values = stats.zscore(np.exp(3 * values))
    else:
        values = rng.poisson(rng.lognormal(-1, 1.5, 3000), values.shape)
    table = table_of(cohorts.named(values), sheet, filter="none", group="none", **SURVIVAL)
    assert (table["fdr"] > 0.05).all()
    assert np.mean(table["p"] < 0.01) < 0.018
    if design in ("few events", "z-scores", "low counts"):
        assert (stats.false_discovery_control(table["score_p"]) < 0.05).any()


def test_a_wild_sample_neither_makes_a_marker_nor_hides_one():
    values, sheet = planted(200, 20, effect=2)
    first = sheet.query("event == 1")["time"].idxmin()
    sheet.loc[first, "time"] = sheet["time"].min() / 2
    values.iloc[first, [0, 10]] = 40_000
    table = table_of(values, sheet, **SURVIVAL)
    assert table.loc["g0010", "score_p"] < 1e-40
    assert table.loc["g0010", "p"] > 1e-4
    assert table.loc["g0000", "p"] < 1e-15
    without = table_of(values.drop(values.index[first]), sheet.drop(first), **SURVIVAL)
    assert table.loc["g0000", "hazard_ratio"] == pytest.approx(without.loc["g0000", "hazard_ratio"], rel=1e-5)
    assert table["p"].drop(["g0000", "g0010"]).equals(table["score_p"].drop(["g0000", "g0010"]))


@OUTCOMES
def test_a_constant_ranks_last_and_a_perfect_marker_first(roles):
    values, sheet = planted()
    values["constant"] = 0.1
    values["perfect"] = (sheet["dose"] if roles is VALUE else -sheet["time"].rank()).to_numpy()
    table = table_of(values, sheet, **roles)
    assert list(table.index[[0, -1]]) == ["perfect", "constant"]
    assert table.loc["constant", "p"] == 1
    assert table.notna().all(axis=None)


@OUTCOMES
@pytest.mark.parametrize("outcomes", ["equal", "nearly equal"])
def test_a_patients_samples_count_once(roles, outcomes):
    values, sheet = planted(30, 1500, effect=0)
    rng = np.random.default_rng(1)
    copies = pd.concat([values.add_suffix(f"_{copy}", axis=0) for copy in range(3)])
    copies += rng.normal(0, 0.3, copies.shape)
    repeated = pd.concat([sheet] * 3).assign(patient=lambda rows: rows["sample"], sample=copies.index)
    if outcomes == "nearly equal":
        repeated[["time", "dose"]] *= rng.uniform(0.99, 1.01, (90, 2))
    table = table_of(copies, repeated, **roles)
    assert np.mean(table["p"] < 0.05) == pytest.approx(0.05, abs=0.02)
    if outcomes == "equal":
        means = copies.groupby(repeated["patient"].to_numpy()).mean()
        assert_allclose(table["p"], table_of(means, sheet, **roles).loc[table.index, "p"], rtol=1e-7)


@pytest.mark.parametrize("roles", [SURVIVAL, VALUE, {"label": "response"}], ids=str)
def test_features_that_only_follow_a_covariate_do_not_lead(roles):
    values, sheet = planted(160, effect=3)
    own = np.random.default_rng(1).standard_normal(160)
    sheet["time"] *= np.exp(-own)
    sheet["dose"] += 5 * own
    sheet["response"] = np.where((sheet["age"] - 60) / 8 + 0.7 * own > 0, "yes", "no")
    values["g0100"] += 1.5 * own
    assert table_of(values, sheet, **roles).index[0] < "g0005"
    adjusted = table_of(values, sheet, covariates="age", **roles)
    assert list(adjusted.query("fdr < 0.01").index) == ["g0100"] == [adjusted.index[0]]
    assert adjusted["selected"].iloc[0] == 1


@OUTCOMES
def test_an_aliased_covariate_is_dropped_with_a_notice(roles):
    values, sheet = planted()
    sheet["batch"] = np.tile(["a", "b"], 40)
    sheet = sheet.assign(months=12 * sheet["age"], scanner=sheet["batch"] + " scanner")
    result = run(values, sheet, covariates=["age", "months", "scanner"], **roles)
    assert result.about["settings"]["model"][1:] == ("batch", "age")
    assert sum("The tests leave out the covariate" in text for text in result.about["notices"]) == 2
    assert_allclose(result.all_features["p"], table_of(values, sheet, covariates="age", **roles)["p"])


@OUTCOMES
def test_selected_is_what_each_folds_own_table_gives(device, roles):
    values, sheet = planted(60, 1500, effect=0.5)
    values *= np.random.default_rng(1).lognormal(0, 0.7, 1500)
    options = {"covariates": "response", **roles}
    design = design_of(og.read(values, samples=sheet, scale="log", **options))
    tops = [
        table_of(values.iloc[split.train], sheet.iloc[split.train], **options).index[:10]
        for split in Scheme(3, 1, 0).splits(design)
    ]
    selected = table_of(values, sheet, folds=3, device=device, **options)["selected"]
    expected = pd.Series(np.concatenate(tops)).value_counts().reindex(selected.index, fill_value=0) / 3
    assert_allclose(selected, expected)


@OUTCOMES
def test_panels_are_those_of_evaluate(roles):
    values, sheet = planted()
    metric = "r2" if roles is VALUE else "concordance"
    panels = run(values, sheet, panel_sizes=[1, 4], **roles).panels.set_index("size")
    result = og.evaluate(
        values, samples=sheet, scale="log", methods="panel", top=4, folds=2, repeats=1, **roles
    )
    assert panels.loc[4, metric] == pytest.approx(cohorts.mean(result, "panel", metric))
    assert panels["smallest"].sum() == 1


@OUTCOMES
def test_the_command_writes_a_page_that_names_no_classes(tmp_path, capsys, roles):
    flags = [word for role, column in roles.items() for word in (f"--{role}", column)]
    quick = ["--panel-sizes", "2", "--repeats", "1", "--out", str(tmp_path / "out")]
    assert main(["markers", *cohorts.files(tmp_path, *planted()), *flags, *quick]) == 0
    assert ("slope" if roles is VALUE else "HR per SD") in capsys.readouterr().out
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert ("Each marker against dose" if roles is VALUE else "Hazard ratios") in page
    assert "classes" not in page


@OUTCOMES
def test_usage_finds_the_exon_and_not_the_gene(roles):
    rng = np.random.default_rng(0)
    _, sheet = planted()
    hidden = (sheet["age"].to_numpy()[:, None] - 60) / 8
    changes = np.isin(np.arange(160), [0, 1, 2, 3, 9]) * 0.5 * hidden
    counts = cohorts.named(rng.poisson(200 * np.exp(changes + rng.normal(0, 0.1, changes.shape))))
    genes = pd.DataFrame({"feature": counts.columns, "gene": [f"gene{exon // 4}" for exon in range(160)]})
    result = run(counts, sheet, normalize="usage", annotation=genes, **roles)
    assert result.markers["feature"][0] == "g0009"
    assert set(result.all_features.query("fdr < 0.01")["gene"]) == {"gene2"}
    assert (result.genes is None) == (roles is SURVIVAL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SURVIVAL | {"criterion": "gra"}, "needs classes"),
        (VALUE | {"method": "gra-gp"}, "serves only classes"),
        ({"label": "response", "covariates": "age", "criterion": "dca-t"}, "cannot allow for --covariates"),
    ],
)
def test_what_needs_plain_classes_is_refused(options, message):
    with pytest.raises(og.InputError, match=message):
        run(*planted(), **options)
