"""Several matrices: the plates of one study, and studies that are pooled."""

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.data.design import design_of
from omicsgpu.data.roles import labels_of
from omicsgpu.messages import InputError
from tests import cohorts
from tests.data.tables import assert_holds, noticed

RAW, SHEET = cohorts.frames(48, 200, counts=True, effect=2)
COUNTS = RAW + 30
EAST = COUNTS.iloc[::2, :150]
WEST = COUNTS.iloc[1::2, 169::-1].drop(columns=COUNTS.columns[100:120])
SHARED = [name for name in EAST if name in WEST]
OFFSETS = np.random.default_rng(1).uniform(-3, 3, 200)
ARRAY = np.log2(WEST) + OFFSETS[: WEST.shape[1]]


def saved(folder, **frames):
    for name, values in frames.items():
        values.T.to_csv(folder / f"{name}.tsv", sep="\t", index_label="gene")
    return [folder / f"{name}.tsv" for name in frames]


def sheet_of(values):
    return SHEET[SHEET["sample"].isin(values.index)]


def test_counts_stay_counts_on_the_shared_features_in_any_order(tmp_path):
    expected = pd.concat([EAST[SHARED], WEST[SHARED]])
    paths = saved(tmp_path, east=EAST, west=WEST)
    og.convert(WEST, out=tmp_path / "west.h5")
    for data in (paths, paths[::-1], [tmp_path / "west.h5", paths[0]], [og.read(WEST), EAST], [EAST, WEST]):
        cohort = og.read(data, samples=SHEET)
        assert_holds(cohort, expected.T, SHARED, expected.index)
        assert cohort.scale == "counts"
        assert design_of(cohort).batches.tolist() == [0, 1] * 24
        assert noticed(cohort, "2 matrices on 130 shared features")
        assert noticed(cohort, "(24 samples, counts, 20 features lost)")
        assert not noticed(cohort, "that the matrix lacks")
    assert design_of(og.read(paths, samples=SHEET, batch="none")).centred_batches is None
    assert og.check(paths, samples=SHEET).facts["batches"] == "2, from 'batch'"


def test_a_feature_that_is_zero_in_one_study_is_shared_whatever_its_version():
    ids = [f"ENSG{at:011}" for at in range(20)]
    east = EAST.iloc[:, :20].set_axis([f"{name}.1" for name in ids], axis=1)
    west = WEST.iloc[:, :21].set_axis([*ids, "other"], axis=1).assign(**{ids[3]: 0, ids[4]: 0})
    east[east.columns[4]] = 0
    cohort = og.read([east, west])
    assert list(cohort.zero_features) == [east.columns[4]]
    assert cohort.to_frame()[east.columns[3]].tolist() == [*east.iloc[:, 3], *[0] * 24]


@pytest.mark.parametrize(
    ("scale", "linear"), [("counts,log", False), ("log", False), ("counts, linear", True)]
)
def test_different_scales_become_logs_sample_by_sample(scale, linear):
    cohort = og.read([EAST, 2**ARRAY - 1 if linear else ARRAY], scale=scale)
    per_million = (EAST[SHARED] + 0.5).div(EAST[SHARED].sum(axis=1) + 1, axis=0) * 1e6
    assert cohort.scale == "log"
    np.testing.assert_allclose(cohort.to_frame(), pd.concat([np.log2(per_million), ARRAY[SHARED]]), atol=1e-9)


def test_logs_are_not_logged_again_under_the_scale_of_another_matrix():
    with pytest.raises(InputError, match=r"(?s)matrix 2 of the list.*--scale counts,log"):
        og.read([EAST, ARRAY], scale="counts")


def test_counts_too_low_for_logs_are_left_out():
    cohort = og.read([EAST.assign(g0020=np.arange(24) % 3), ARRAY], scale="log")
    assert list(cohort.feature_ids) == [name for name in SHARED if name != "g0020"]


def test_plates_make_one_matrix_unless_their_levels_differ(tmp_path):
    logs = np.log2(COUNTS / 7)
    for data in (saved(tmp_path, a=logs[:20], b=logs[20:]), [logs[:20], og.read(logs[20:], scale="log")]):
        cohort = og.read(data, samples=SHEET, scale="log")
        np.testing.assert_allclose(cohort.to_frame(), logs)
        assert design_of(cohort).batches is None
    apart = og.read([logs[::2], logs[1::2] + OFFSETS], samples=SHEET, scale="log")
    assert design_of(apart).batches.tolist() == [0, 1] * 24


def test_a_sheet_s_batches_divide_their_studies(tmp_path):
    sheet = SHEET.assign(run=["p1"] * 24 + ["p2", "p3"] * 11 + ["", "alone"])
    cohort = og.read(saved(tmp_path, east=EAST, west=WEST), samples=sheet, batch="run")
    assert set(cohort.sheet["run"]) == {"east: p1", "west: p1", "p2", "p3", "east", "west"}
    with pytest.raises(InputError, match="--batch 'rnu' is no column"):
        og.read([EAST, WEST], samples=sheet, batch="rnu")


def test_own_sheets_may_have_other_headings():
    east = sheet_of(EAST).assign(patient=[f"e{at // 2}" for at in range(24)])
    west = (
        sheet_of(WEST)
        .rename(columns={"label": "condition"})
        .assign(donor=[f"w{at // 3}" for at in range(24)])
    )
    stored = [og.read(EAST, samples=east), og.read(WEST, samples=west)]
    for cohort in (og.read([EAST, WEST], samples=[east, west]), og.read(stored)):
        assert list(labels_of(cohort)) == [*east["label"], *west["condition"]]
        assert len(set(design_of(cohort).groups)) == 12 + 8


def test_an_id_in_two_studies_is_refused_or_kept_in_one_fold(tmp_path):
    paths = saved(tmp_path, east=EAST, west=WEST.set_axis(EAST.index))
    with pytest.raises(InputError, match="24 sample IDs stand in more than one matrix"):
        og.read(paths, samples=SHEET)
    other = sheet_of(EAST).assign(label=["tumor", "normal"] * 12, patient=[f"p{at // 2}" for at in range(24)])
    cohort = og.read(paths, samples=[sheet_of(EAST), other])
    design = design_of(cohort)
    assert list(design.cohort.sample_ids[:2]) == ["s000 (east)", "s000 (west)"]
    assert list(labels_of(design.cohort)[:2]) == ["normal", "tumor"]
    assert design.groups.tolist() == np.repeat(range(12), 4).tolist()


def test_where_may_leave_out_a_whole_study():
    sheet = SHEET.assign(site=["east", "west"] * 24)
    for samples in (sheet, [sheet[::2], sheet[1::2]]):
        assert list(og.read([EAST, WEST], samples=samples, where="site!=west").sample_ids) == list(EAST.index)


def test_matrices_that_cannot_be_pooled_are_refused(write):
    with pytest.raises(InputError, match=r"share 0 features.*'g0000'.*'G0169'"):
        og.read([EAST, WEST.rename(columns=str.upper)])
    with pytest.raises(InputError, match="--scale has 3 entries, for 2 matrices"):
        og.read([EAST, WEST], scale="log,log,log")
    with pytest.raises(InputError, match="--samples has 2 entries, for one matrix"):
        og.read(EAST, samples=[SHEET, SHEET])
    with pytest.raises(InputError, match="by position"):
        og.read([EAST, WEST], samples=write("s.cls", "24 2 1\n# a b\n" + "0 1 " * 12))


def test_the_mix_of_classes_in_each_study_is_not_learned():
    scores = {None: [], "none": []}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        labels = [*rng.permutation(list("a" * 16 + "b" * 4)), *rng.permutation(list("a" * 4 + "b" * 16))]
        sheet = pd.Series(labels, [*EAST.index[:20], *ARRAY.index[:20]])
        for batch, own in scores.items():
            result = og.evaluate(
                [EAST, ARRAY], samples=sheet, scale="log", batch=batch, methods="svm", repeats=1
            )
            own.append(cohorts.mean(result, "svm"))
    assert np.mean(scores[None]) < 0.6 < 0.65 < np.mean(scores["none"])


def test_a_pooled_model_predicts_new_samples_of_each_study():
    model = og.train([EAST[::2], ARRAY[::2]], samples=SHEET, scale="counts,log")
    for values, scale in ((EAST[1::2], "counts"), (ARRAY[1::2], "log")):
        calls = model.predict(values, scale=scale)
        assert (calls["predicted"].to_numpy() == sheet_of(values)["label"].to_numpy()).mean() > 0.9


def test_the_command_line_takes_a_sheet_and_a_scale_for_each_matrix(tmp_path):
    arguments = ["convert", *saved(tmp_path, east=EAST, array=ARRAY), "--scale", "counts,log"]
    for name, values in (("e.csv", EAST), ("a.csv", ARRAY)):
        sheet_of(values).to_csv(tmp_path / name, index=False)
        arguments += ["--samples", tmp_path / name]
    assert main([*map(str, arguments), "--out", str(tmp_path / "pooled.h5")]) == 0
    assert set(og.read(tmp_path / "pooled.h5").sheet["batch"]) == {"east", "array"}
