"""Values and survival, from the sheet to a design."""

import numpy as np
import pandas as pd
import pytest

from omicsgpu import InputError, check, convert, read, simulate
from omicsgpu.data.design import design_of
from omicsgpu.data.outcome_columns import read_outcome
from omicsgpu.data.roles import with_columns
from tests.data.sheets import cohort_with, frames_with

TIMES = np.arange(24) * 3.5
EVENTS = np.arange(24) % 2
SURVIVAL = {"time": "time", "event": "event"}


@pytest.mark.parametrize(
    ("heading", "censored", "event"),
    [
        ("event", "0", "1"),
        ("OS", "0.0", "1.0"),
        ("dead", "FALSE", "TRUE"),
        ("relapse", "No", "yes"),
        ("vital_status", "Alive", "DEAD"),
        ("alive", "Alive", "Dead"),
        ("censored", "censored", "event"),
        ("OS_STATUS", "0:LIVING", "1:DECEASED"),
        ("DFS_STATUS", "0:DiseaseFree", "1:Recurred/Progressed"),
        ("DSS_STATUS", "0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("PFS_STATUS", "0:CENSORED", "1:PROGRESSION"),
        ("state", "1:Living", "0:Deceased"),
        ("outcome", "no relapse", "relapse"),
        ("outcome", "relapse-free", "Relapsed"),
        ("Overall Survival Status", "0", "1"),
        ("status (1=dead)", "0", "1"),
    ],
)
def test_events_are_read_as_users_write_them(heading, censored, event):
    entries = ["NA", "[Not Available]", *[censored, event] * 11]
    design = design_of(cohort_with({"time": TIMES, heading: entries}, time="time", event=heading))
    assert design.outcome.event.tolist() == EVENTS[2:].tolist()
    assert design.outcome.time.tolist() == TIMES[2:].tolist()
    assert design.columns == {"time": "time", "event": heading, "group": None, "batch": None}
    assert any("Left out 2 samples" in notice for notice in design.notices)


@pytest.mark.parametrize(
    ("heading", "censored", "event"),
    [
        ("status", "1", "2"),
        ("status", "A", "B"),
        ("censored", "1", "0"),
        ("CNSR", "1", "0"),
        ("is_alive", "TRUE", "FALSE"),
        ("overall_survival", "1", "0"),
        ("event_free", "yes", "no"),
        ("cause", "Died of Other Causes", "Cancer, NOS"),
    ],
)
def test_an_ambiguous_coding_needs_its_event_named(heading, censored, event):
    columns = {"time": TIMES, heading: [censored, event] * 12}
    with pytest.raises(InputError, match=f"--event {heading}=A"):
        design_of(cohort_with(columns, time="time", event=heading))
    design = design_of(cohort_with(columns, time="time", event=f"{heading}={event.lower()}"))
    assert design.outcome.event.tolist() == EVENTS.tolist()
    new = with_columns(cohort_with(columns), design.columns)
    assert read_outcome(new, []).outcome.event.tolist() == EVENTS.tolist()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"event": [0] * 24}, SURVIVAL, "no events"),
        ({"time": [-2, *TIMES[1:]]}, SURVIVAL, "negative time.*S00: -2"),
        ({"time": ["12 months", *TIMES[1:]]}, SURVIVAL, "text.*S00: 12 months"),
        ({"time": [5] * 24}, SURVIVAL, "constant"),
        ({"time": [""] * 24}, SURVIVAL, "Every sample has no entry"),
        ({"time": ["inf", *TIMES[1:]]}, {"value": "time"}, "infinite value.*S00"),
        ({"time": [2.5] * 24}, {"value": "time"}, "constant"),
        ({"time": ["1,234", "567"] * 12}, {"value": "time"}, "--decimal"),
        ({}, {"time": "time"}, "--event COLUMN"),
        ({}, {"event": "event"}, "--time COLUMN"),
        ({}, {"time": "event", "event": "event"}, "both name"),
        ({}, {"time": "time", "event": "event=1,yess"}, "no sample has 'yess'"),
        ({}, {"value": "time", "label": "event"}, "different outcomes"),
        ({}, {"value": "time", "positive": "1"}, "different outcomes"),
        ({}, {"label": "time"}, "--value.*--time"),
        ({}, {}, "--value.*--time"),
    ],
)
def test_a_bad_outcome_is_refused_with_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        design_of(cohort_with({"time": TIMES, "event": EVENTS} | columns, **options))


def test_a_sheet_of_values_is_not_searched_for_classes():
    for columns in ({"value": TIMES}, {"value": TIMES, "sex": ["f", "m"] * 12}):
        with pytest.raises(InputError, match=r"--value.*--time"):
            design_of(cohort_with(columns))
    assert design_of(cohort_with({"time": TIMES, "response": ["yes", "no"] * 12})).classes == ("no", "yes")


@pytest.mark.parametrize("n_classes", [4, 14, 33])
def test_numbered_classes_stay_classes(n_classes):
    assert len(design_of(cohort_with({"label": [*range(n_classes)] * 3})).classes) == n_classes


@pytest.mark.parametrize(
    ("entries", "options", "values"),
    [
        (["0,5", "1,25", "-999", "3"], {}, [0.5, 1.25, 3]),
        (["1,234", "567", "8"], {"decimal": "point"}, [1234, 567, 8]),
        (["1.5", "2.25", "-9"], {"decimal": "comma"}, [1.5, 2.25]),
        (["-99", "-9", "−40", "1e1"], {}, [-99, -9, -40, 10]),
    ],
)
def test_numbers_are_read_with_either_mark(entries, options, values):
    assert design_of(cohort_with({"y": entries}, value="y", **options)).outcome.values.tolist() == values


def test_a_test_cohort_need_not_have_events_but_must_have_trainings_coding():
    columns = {"time": "time", "event": "event=2"}
    censored = with_columns(cohort_with({"time": [3, 3], "event": [1, 1]}, label="event"), columns)
    assert read_outcome(censored, []).outcome.event.tolist() == [False, False]
    with pytest.raises(InputError, match="no sample has '2'"):
        read_outcome(with_columns(cohort_with({"time": [3, 4], "event": [0, 1]}), columns), [])
    with pytest.raises(InputError, match="--time COLUMN and --event COLUMN"):
        read_outcome(with_columns(cohort_with({"label": ["a", "b"]}), columns), [], "survival")


def test_a_store_keeps_its_outcome_until_another_is_asked_for(tmp_path):
    matrix, sheet = frames_with({"time": TIMES, "event": EVENTS, "age": np.arange(24) * 7 % 24})
    store = tmp_path / "store.h5"
    convert(matrix, samples=sheet, scale="log", covariates=["age"], out=store, **SURVIVAL)
    assert design_of(read(store)).outcome.kind == "survival"
    assert design_of(read(store, where="event=1")).covariates.coding.names == ["age"]
    assert read(store, value="time").roles == {"value": "time", "covariates": "age"}
    design = design_of(read(store, label="event", covariates="none"))
    assert (design.classes, design.covariates) == (("0", "1"), None)


def test_pooled_studies_keep_a_value_beside_their_own_classes():
    matrix, sheet = frames_with({"y": TIMES, "label": ["a", "b"] * 12})
    sheets = [sheet[:12], sheet[12:].rename(columns={"label": "condition"})]
    cohort = read([matrix[:12], matrix[12:] + 9], samples=sheets, scale="log", value="y")
    assert cohort.roles == {"value": "y"}
    assert design_of(cohort).outcome.values.tolist() == TIMES.tolist()


def test_only_a_batch_that_fixes_the_outcome_is_confounded():
    batch = np.repeat([1, 2, 3], 8)
    fixed = design_of(cohort_with({"y": batch * 1.5, "batch": batch}, value="y"))
    apart = design_of(cohort_with({"y": TIMES, "batch": batch}, value="y"))
    assert (fixed.confounded, fixed.centred_batches) == (True, None)
    assert not apart.confounded
    assert len(set(apart.centred_batches)) == 3
    assert not any("class" in notice for notice in fixed.notices + apart.notices)


def test_replicates_that_share_a_value_stay_together():
    rng = np.random.default_rng(0)
    matrix = pd.DataFrame(rng.normal(size=(12, 80)).repeat(2, axis=0) + rng.normal(0, 0.05, (24, 80)))
    matrix.index = [f"S{at:02}" for at in range(24)]
    sheet = pd.DataFrame({"y": np.arange(24) // 2}, index=matrix.index)
    design = design_of(read(matrix.add_prefix("g"), samples=sheet, scale="log", value="y"))
    assert design.groups.tolist() == sheet.y.tolist()


def test_copies_of_the_outcome_in_one_table_are_no_features(write):
    matrix, _ = frames_with({"y": TIMES})
    table = matrix.assign(
        ic50=TIMES, pic50=-np.log1p(TIMES), gone=EVENTS, lost2=5 - EVENTS, ki67=np.arange(24) % 5
    )
    path = write("table.tsv", table.to_csv(sep="\t", index_label="sample_id"))
    cohort = read(path, scale="log", time="ic50", event="gone", covariates="ki67")
    assert cohort.feature_ids.tolist() == list(matrix)
    assert design_of(cohort).outcome.time.tolist() == TIMES.tolist()


def test_check_shows_the_outcome_and_every_problem():
    matrix, sheet = frames_with(
        {"time": TIMES, "event": EVENTS, "sex": [*"ffm"] * 7 + [""] * 3, "no": [""] * 24}
    )
    options = {"samples": sheet, "scale": "log", **SURVIVAL}
    facts = check(matrix, covariates="sex", layer={"p": (matrix, "log")}, **options).facts
    assert facts["survival"].startswith("12 events in 24 samples; followed for 0 to 80.5")
    assert facts["covariates"] == "sex (categories 'f', 'm'; 3 blank)"
    assert facts["layers"] == "p (3 features, log)"
    assert "classes" not in facts
    options["samples"] = sheet.assign(time=TIMES - 1, event=EVENTS + 1)
    problems = check(
        matrix, covariates="no,agee", layer={"p": matrix.add_prefix("x", axis=0)}, **options
    ).problems
    causes = ("shares no samples", "blank for every", "'agee' is no column", "negative time", "Cannot tell")
    assert len(problems) == len(causes)
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))


@pytest.mark.parametrize("outcome", ["value", "survival"])
def test_simulated_markers_and_age_follow_the_outcome(outcome, tmp_path):
    simulate(n_samples=400, n_features=100, outcome=outcome, out=tmp_path / "s.h5")
    design = design_of(read(tmp_path / "s.h5", covariates="age,sex"))
    assert design.outcome.kind == outcome
    logs = np.log1p(design.cohort.values[:] / design.cohort.library_size * 1e5)
    strength = abs(np.corrcoef(design.labels, np.vstack([design.covariates.values[:2], logs]))[0, 1:])
    is_marker = np.array([name.startswith("marker") for name in design.cohort.feature_ids])
    assert strength[0] > 0.2 > strength[1]
    assert np.median(strength[2:][is_marker]) > 0.25 > 0.1 > np.median(strength[2:][~is_marker])
    assert outcome == "value" or 0.3 < design.outcome.event.mean() < 0.8
