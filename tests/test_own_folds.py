"""Folds from a column of the sheet, a splitter, or pairs of indices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, cross_val_predict

import omicsgpu as og
from omicsgpu.cli import main
from tests import cohorts


def shuffled(**settings):
    values, sheet = cohorts.frames(effect=0.5, **settings)
    values = values.sample(frac=1, random_state=0)
    return values, sheet.set_index("sample", drop=False).loc[values.index].reset_index(drop=True)


def held_out(result):
    return [set(rows["sample"]) for _, rows in result.predictions.groupby(["repeat", "fold"])]


def test_a_column_gives_the_folds(tmp_path):
    values, sheet = shuffled()
    sheet["part"] = np.arange(40) % 11
    result = og.evaluate(cohorts.read(values, sheet), methods="auto", fold_column="part", permutations=3)
    assert held_out(result) == [set(own["sample"]) for _, own in sheet.groupby("part")]
    folds = [(np.flatnonzero(sheet["part"] != k), np.flatnonzero(sheet["part"] == k)) for k in range(11)]
    expected = cross_val_predict(
        og.AutoClassifier(), values, sheet["label"], cv=folds, method="predict_proba"
    )
    assert_allclose(
        result.predictions.set_index("sample").loc[values.index, "score"], expected[:, 1], atol=1e-6
    )
    inputs = cohorts.files(tmp_path, values, sheet)
    assert main(["evaluate", *inputs, "--fold-column", "part", "--out", str(tmp_path / "out")]) == 0


def test_train_and_test_make_one_split():
    values, sheet = shuffled()
    sheet["split"] = ["Train"] * 29 + [""] + ["test"] * 10
    result = og.evaluate(cohorts.read(values, sheet), methods="svm", fold_column="split")
    assert held_out(result) == [set(values.index[30:])]


def test_indices_count_the_samples_as_they_were_given():
    values, sheet = shuffled()
    splitter = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    pairs = list(splitter.split(values, sheet["label"]))
    for folds in (splitter, iter(pairs)):
        result = og.evaluate(cohorts.read(values, sheet), methods="svm", folds=folds, permutations=3)
        assert held_out(result) == [set(values.index[test]) for _, test in pairs]
        assert result.about["settings"]["repeats"] == 2
    sheet.loc[0, "label"] = ""
    result = og.evaluate(cohorts.read(values, sheet), methods="svm", folds=pairs)
    assert held_out(result) == [set(values.index[test]) - {values.index[0]} for _, test in pairs]


def test_own_folds_cannot_split_a_patient():
    values, sheet = shuffled(paired=True)
    cohort = cohorts.read(values, sheet)
    result = og.evaluate(cohort, methods="svm", folds=[(np.arange(30), np.arange(30, 40))])
    [split] = result.exhibits.validation.splits
    groups = result.exhibits.validation.groups
    assert not set(groups[split.train]) & set(groups[split.test])
    assert "split some patients" in result.about["notices"][-1]
    assert not og.evaluate(cohort, methods="svm", folds=GroupKFold(4)).about["notices"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold_column": "nothing"}, "is no column"),
        ({"fold_column": "label"}, "leaves no sample of 'tumor'"),
        ({"fold_column": "label", "folds": 3}, "does not go with --folds"),
        ({"folds": [([0, 30], [40])]}, "from 0 to 39"),
        ({"folds": [([0, 30], [30])]}, "not in its training set"),
        ({"folds": [1, 2]}, "pairs"),
        ({"folds": []}, "pairs"),
    ],
)
def test_bad_folds_get_a_clear_error(options, message):
    with pytest.raises(og.InputError, match=message):
        og.evaluate(cohorts.cohort(), methods="svm", **options)
