import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsgpu as og
from tests import cohorts

_EMPTY_SAMPLE = "The check's data has a sample with no counts, which has no counts per million."
_CANNOT_APPLY = {"Voom": {"check_estimators_dtypes": _EMPTY_SAMPLE, "check_fit2d_1feature": _EMPTY_SAMPLE}}


@parametrize_with_checks(
    [og.LinearSVM(), og.DCASVM(), og.DCA(), og.GRASelector(k=2), og.GPClassifier(), og.Voom()],
    expected_failed_checks=lambda estimator: _CANNOT_APPLY.get(type(estimator).__name__, {}),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_can_be_tuned_and_keeps_names():
    counts, sheet = cohorts.frames(effect=2, counts=True)
    pipeline = make_pipeline(og.Voom("tmm"), og.GRASelector(), og.GPClassifier()).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"graselector__k": [1, 10]}, cv=3).fit(counts, sheet["label"])
    assert search.best_score_ > 0.9
    assert set(search.best_estimator_[:-1].get_feature_names_out()) <= set(counts.columns[:10])


@pytest.mark.parametrize(("row", "message"), [(-1, "Negative.*'s003'"), (0, "No counts.*'s003'")])
def test_voom_names_a_bad_sample(row, message):
    counts, _ = cohorts.frames(counts=True)
    counts.loc["s003"] = row
    with pytest.raises(og.InputError, match=message):
        og.Voom().fit(counts)


def test_device_arrays_are_accepted(cuda):
    values, sheet = cohorts.frames(24, 30)
    X, y = values.to_numpy(), (sheet["label"] == "tumor").to_numpy()
    fitted = og.DCASVM().fit(cuda.asarray(X), cuda.asarray(y))
    expected = og.DCASVM(device="cpu").fit(X, y).decision_function(X)
    np.testing.assert_allclose(fitted.decision_function(cuda.asarray(X)), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, lambda frame: frame.astype("Int64")])
def test_sparse_and_nullable_input_gives_what_an_array_does(kind):
    counts, sheet = cohorts.frames(counts=True)
    counts = counts.set_axis(range(300), axis=1)
    for function in (
        lambda X: og.Voom("tmm").fit_transform(X, sheet["label"]),
        lambda X: og.AutoClassifier().fit(X, sheet["label"]).predict_proba(X),
        lambda X: og.feature_scores(X, sheet["label"]),
        og.dca,
    ):
        np.testing.assert_allclose(function(kind(counts)), function(counts.to_numpy()), atol=1e-9)


@pytest.mark.parametrize("transformer", [og.Voom(), og.GRASelector(), og.DCA()])
def test_transformers_keep_names(transformer):
    counts, sheet = cohorts.frames(counts=True)
    table = transformer.set_output(transform="pandas").fit_transform(counts, sheet["label"])
    assert list(table.index) == list(counts.index)
    assert list(table) == list(transformer.transform(counts)) == list(transformer.get_feature_names_out())
    assert isinstance(transformer, og.DCA) or set(table) <= set(counts)
