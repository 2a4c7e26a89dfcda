"""The estimators of values and survival, and of any outcome with clinical columns and layers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsgpu as og
from tests.clinical_cohorts import ROLES, tables

DATA = tables(70, age=1)
SHEET = DATA.sheet
X = pd.concat([SHEET[["stage"]], DATA.mirna, DATA.genes, SHEET[["age"]]], axis=1)
TARGETS = {"classes": SHEET["label"], "value": SHEET["y"], "survival": SHEET[["time", "event"]]}
PARTS = {"covariates": ["age", "stage"], "layers": {"mirna": (list(DATA.mirna), "counts")}}
ESTIMATORS = {
    ("auto", "classes"): og.AutoClassifier,
    ("auto", "value"): og.AutoRegressor,
    ("auto", "survival"): og.AutoSurvival,
    ("panel", "classes"): og.PanelClassifier,
    ("panel", "value"): og.PanelRegressor,
    ("panel", "survival"): og.PanelSurvival,
}
TIME = SHEET["time"].to_numpy()
EVENT = SHEET["event"].to_numpy(bool)


def scored(fitted, rows):
    return fitted.predict_proba(rows)[:, 1] if hasattr(fitted, "classes_") else fitted.predict(rows)


@parametrize_with_checks([og.AutoRegressor(), og.PanelRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("has_parts", [False, True])
@pytest.mark.parametrize(("method", "kind"), ESTIMATORS)
def test_an_estimator_gives_what_train_and_predict_do(method, kind, has_parts):
    def cohort(rows, **options):
        layer = {"mirna": (DATA.mirna[rows], "counts")} if has_parts else None
        return og.read(
            DATA.genes[rows], samples=SHEET[rows].reset_index(), scale="log", layer=layer, **options
        )

    old = slice(54, None, -1)
    new = slice(55, None)
    training = cohort(old, covariates="age,stage" if has_parts else None, **ROLES[kind])
    table = og.train(training, method=method).predict(
        cohort(new), **({"times": [0.5]} if kind == "survival" else {})
    )
    columns = X if has_parts else DATA.genes
    estimator = ESTIMATORS[method, kind](**(PARTS if has_parts else {}))
    fitted = pickle.loads(pickle.dumps(estimator.fit(columns[old], TARGETS[kind][old])))
    column = {"classes": "p_tumor", "value": "predicted", "survival": "score"}[kind]
    np.testing.assert_allclose(scored(fitted, columns[new]), table[column], atol=1e-6)
    if kind == "value":
        np.testing.assert_allclose(fitted.predict_interval(columns[new]), table[["low", "high"]], atol=1e-6)
    if kind == "survival":
        np.testing.assert_allclose(
            fitted.predict_survival(columns[new], [0.5]), table[["survival_0.5"]], atol=1e-6
        )


@pytest.mark.parametrize(("method", "kind"), ESTIMATORS)
def test_the_order_of_an_arrays_rows_changes_nothing(method, kind):
    values = X.to_numpy()
    target = TARGETS[kind].to_numpy()
    groups = np.arange(70) // 2
    order = np.random.default_rng(0).permutation(70)
    estimator = ESTIMATORS[method, kind](covariates=[-1, 0], layers={"mirna": (slice(1, 31), "counts")})
    first = clone(estimator).fit(values, target, groups)
    second = clone(estimator).fit(values[order], target[order], groups[order])
    np.testing.assert_allclose(scored(first, values), scored(second, values), atol=1e-6)


@pytest.mark.parametrize("kind", ["value", "survival"])
def test_a_panels_coefficients_give_its_score(kind):
    rows = X.drop(columns=DATA.mirna.columns).dropna()
    fitted = ESTIMATORS["panel", kind](5, covariates=["age", "stage"]).fit(
        rows, TARGETS[kind].loc[rows.index]
    )
    stages = np.array([fitted.covariate_coef_[f"stage={stage}"] for stage in rows["stage"]])
    expected = rows.assign(stage=0).to_numpy() @ fitted.coef_ + stages + fitted.intercept_
    # The effect of a number is a curve, which meets the straight line at both ends of its range.
    at_ends = rows["age"].isin([rows["age"].min(), rows["age"].max()])
    np.testing.assert_allclose(fitted.predict(rows)[at_ends], expected[at_ends], atol=1e-6)
    assert np.corrcoef(fitted.predict(rows), expected)[0, 1] > 0.99
    assert set(np.flatnonzero(fitted.coef_)) == {*fitted.features_, rows.shape[1] - 1}


def test_the_coefficients_of_auto_are_the_weights_of_explain():
    options = {"covariates": "age,stage", "layer": {"mirna": (DATA.mirna, "counts")}}
    model = og.train(DATA.genes, samples=SHEET.reset_index(), scale="log", value="y", **options)
    weights = model.weights().set_index("feature")["weight"]
    fitted = og.AutoRegressor(**PARTS).fit(X, SHEET["y"])
    np.testing.assert_allclose(fitted.coef_[1:], weights[X.columns[1:]], atol=1e-6)


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([EVENT, TIME], names="cens,days"),
        np.array(list(zip(TIME, EVENT, strict=True)), [("days", float), ("status", bool)]),
        np.column_stack([TIME, EVENT]),
        list(zip(EVENT.tolist(), TIME.tolist(), strict=True)),
        pd.DataFrame({"vital": np.where(EVENT, "Dead", "Alive"), "months": TIME}),
        SHEET,
    ],
)
def test_survival_is_taken_in_its_usual_forms_and_scored_by_concordance(y):
    fitted = og.PanelSurvival(3).fit(DATA.genes, y)
    risk = fitted.predict(DATA.genes)
    comparable = EVENT[:, None] & (TIME[:, None] < TIME)
    concordance = (risk[:, None] > risk)[comparable].mean()
    assert fitted.score(DATA.genes, y) == pytest.approx(concordance)
    assert concordance > 0.65


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (TIME, "time and event"),
        (np.column_stack([TIME, EVENT + 1]), "which column"),
        (np.column_stack([EVENT, ~EVENT]).astype(int), "which column"),
        (pd.DataFrame({"time": TIME, "censored": EVENT}), "which entries"),
        (np.column_stack([-TIME, EVENT]), "negative time"),
        (np.column_stack([TIME, 0 * EVENT]), "no events"),
        (np.column_stack([TIME, np.r_[np.nan, EVENT[1:]]]), "no entry for the event"),
        (np.column_stack([TIME, EVENT])[1:], "each of the 70 rows"),
    ],
)
def test_unclear_survival_is_refused(y, message):
    with pytest.raises(og.InputError, match=message):
        og.AutoSurvival().fit(DATA.genes, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["age"]}, "'stage' is not numbers"),
        ({"covariates": ["age", "stage", "sex"]}, "no column 'sex'"),
        ({"covariates": ["age", "stage"], "layers": {"a": ["age"]}}, "more than once"),
        ({"covariates": ["age", "stage"], "layers": {"a": slice(1, -1)}}, "every column"),
        ({"covariates": ["age", "stage"], "layers": {"a": (["g0000"], "linear")}}, "Negative values"),
        ({"layers": ["g0000"]}, "must be a dict"),
    ],
)
def test_a_wrong_layout_is_refused(options, message):
    with pytest.raises(og.InputError, match=message):
        og.AutoRegressor(**options).fit(X, SHEET["y"])


def test_a_covariate_that_gives_the_outcome_away_is_refused():
    with pytest.raises(og.InputError, match="gives the outcome away"):
        og.AutoRegressor(covariates="copy").fit(DATA.genes.assign(copy=2 * SHEET["y"]), SHEET["y"])


@pytest.mark.parametrize(("kind", "least"), [("classes", 0.7), ("value", 0.6), ("survival", 0.7)])
def test_they_can_be_tuned(kind, least):
    search = GridSearchCV(ESTIMATORS["panel", kind](**PARTS), {"top": [2, 5]}, cv=3, error_score="raise")
    assert search.fit(X, TARGETS[kind]).best_score_ > least


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(og.AutoRegressor, SHEET["y"].round().astype(int)), (og.AutoSurvival, np.rec.fromarrays([EVENT, TIME]))],
)
def test_voom_in_a_pipeline_filters_by_the_halves_of_the_outcome(estimator, y):
    counts = DATA.mirna.assign(rare=np.r_[1000, np.zeros(69, int)], half=1000 * (np.arange(70) % 2))
    pipeline = make_pipeline(og.Voom(), estimator())
    assert pipeline.fit(counts, y)[0].expressed_[-2:].tolist() == [False, True]
    assert np.isfinite(cross_val_score(pipeline, counts, y, cv=2, error_score="raise")).all()
