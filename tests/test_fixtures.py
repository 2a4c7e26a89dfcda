"""Files of every released format keep opening, whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from tests import cohorts

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def test_a_store_of_format_1():
    cohort, counts = og.read(FORMAT_1 / "store.h5"), pd.read_csv(FORMAT_1 / "counts.csv", index_col=0)
    pd.testing.assert_frame_equal(cohort.to_frame(), counts.drop(columns="silent"), check_names=False)
    assert np.array_equal(cohort.library_size, counts.sum(axis=1))
    assert (cohort.scale, cohort.denoised, cohort.roles) == ("counts", False, {"group": "patient"})
    assert (list(cohort.zero_features), len(cohort.notices)) == (["silent"], 1)
    assert list(cohort.sheet["label"]) == ["normal"] * 6 + ["tumor"] * 6 + ["x"] * 6
    assert list(cohort.sheet["patient"]) == [f"p{i}" for i in range(6)] * 3


@pytest.mark.parametrize("method", ["svm", "dca-svm", "gra-gp", "plda", "auto"])
def test_a_model_of_format_1(method):
    model = og.load_model(FORMAT_1 / f"{method}.h5")
    expected = pd.read_csv(FORMAT_1 / f"{method}.tsv", sep="\t", keep_default_na=False)
    cohorts.assert_same_predictions(model.predict(FORMAT_1 / "store.h5"), expected, 1e-9)
    assert (model.about["settings"]["method"], model.classes) == (method, ("normal", "tumor", "x"))


def test_plda_of_format_1_is_recentred():
    """Its own training samples are centred already, so their calls stay."""
    model = og.load_model(FORMAT_1 / "plda.h5")
    plain, recentred = (model.predict(FORMAT_1 / "store.h5", recentre=each) for each in (False, True))
    assert recentred["predicted"].tolist() == plain["predicted"].tolist()
