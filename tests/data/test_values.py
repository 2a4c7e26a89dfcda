"""Scales, missing values, orientation, and stores under new options."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from omicsgpu import convert
from omicsgpu.data.read_options import OPTIONS, ReadOptions
from omicsgpu.data.store import write_store
from omicsgpu.io.read import read
from omicsgpu.messages import InputError
from tests import cohorts
from tests.data.tables import (
    COUNTS,
    GENES,
    LABELS,
    SAMPLES,
    SHEET,
    assert_holds,
    frame,
    noticed,
    rows_of,
    turned,
)


def test_scale_is_asked_for_unless_values_are_whole(write):
    path = write("m.tsv", rows_of(COUNTS / 128))
    span = f"{COUNTS.min() / 128:.6g} to {COUNTS.max() / 128:.6g}"
    with pytest.raises(InputError, match=f"{span}.*--scale counts.*--scale linear.*--scale log"):
        read(path)
    assert read(path, default_scale="log").scale == "log"
    assert noticed(read(path, scale="linear"), "If they are logs")
    assert read(frame(), default_scale="log").scale == "counts"
    assert noticed(read(frame(), scale="log"), "too far for logs")
    with pytest.raises(InputError, match="Choose from counts, linear, log"):
        read(path, scale="tpm")


def test_negative_counts_are_located():
    table = frame()
    table.loc["b1", "g7"] = -3
    with pytest.raises(InputError, match="'g7' in 'b1' is -3"):
        read(table, scale="counts")
    assert_holds(read(table, scale="log"), table.T.to_numpy())


@pytest.mark.parametrize("cell", ["", "NA", "NaN", "#N/A", "null", "inf", "-Inf", '""', " "])
@pytest.mark.parametrize("row", [0, 5])
def test_missing_cells_drop_their_feature(write, cell, row):
    rows = rows_of()
    rows[row + 1][2] = cell
    cohort = read(write("m.tsv", rows))
    assert_holds(cohort, np.delete(COUNTS, row, 0), np.delete(GENES, row))
    assert noticed(cohort, f"1 feature with missing or infinite values: 'g{row}'")
    assert (cohort.scale, cohort.values.dtype) == ("counts", np.uint16)


@pytest.mark.parametrize("n_missing", [8, 12])
def test_a_sample_that_causes_most_of_the_loss_is_named(write, n_missing):
    rows = rows_of()
    for row in rows[1 : n_missing + 1]:
        row[6] = "NA"
    path = write("m.tsv", rows)
    with pytest.raises(InputError, match=rf"because of 1 sample: 'b3 \({n_missing}\)'"):
        read(path)
    assert_holds(read(path, samples=write("s.tsv", SHEET[:-1])), COUNTS[:, :5], samples=SAMPLES[:5])


@pytest.mark.parametrize("cell", ["low", "#DIV/0!", "12 reads", "1.2.3", "0x10", "<5"])
@pytest.mark.parametrize("row", [1, 7])
def test_text_for_a_number_is_located(write, cell, row):
    rows = rows_of()
    rows[row][1] = cell
    with pytest.raises(InputError, match=rf"'{cell}' for 'g{row - 1}' in 'a1' \(line {row + 1}\)"):
        read(write("m.tsv", rows))
    with pytest.raises(InputError, match=rf"'{cell}' for 'g{row - 1}' in 'a1' \(line 2\)"):
        read(write("t.tsv", turned(rows)), samples_in="rows")
    with pytest.raises(InputError, match=f"'{cell}'"):
        read(write("one.tsv", [row[:2] for row in rows]))


def test_missing_values_that_were_kept_are_dropped_by_the_next_reading(tmp_path):
    table = frame().astype(float)
    table.loc["a2", "g3"] = np.nan
    gapped = read(table, keep_missing=True)
    assert np.isnan(read(gapped, keep_missing=True).values[:]).sum() == 1
    stores = [
        convert(data, keep_missing=True, out=tmp_path / f"{at}.h5") for at, data in enumerate((table, gapped))
    ]
    for cohort in (read(gapped), *stores):
        assert_holds(cohort, np.delete(COUNTS, 3, 0), np.delete(GENES, 3))
        assert noticed(cohort, "missing or infinite values: 'g3'")


def test_zero_features_leave_and_a_zero_sample_is_an_error():
    table = frame().assign(g4=0, g10=0)
    cohort = read(table)
    assert_holds(cohort, np.delete(COUNTS, [4, 10], 0), np.delete(GENES, [4, 10]))
    assert list(cohort.zero_features) == ["g10", "g4"]
    table.loc["a3"] = 0
    with pytest.raises(InputError, match="nothing but zeros: 'a3'"):
        read(table)


def test_repeated_names_and_dates_keep_every_row(write):
    genes = ["01-Mar", "A", "01-Mar", "A", "A#2", "A", *GENES[6:]]
    values = COUNTS * (np.arange(12) != 1)[:, None]
    cohort = read(write("m.tsv", rows_of(values, genes)))
    assert_holds(cohort, np.delete(values, 1, 0), ["01-Mar", "01-Mar#2", "A#3", "A#2", "A#4", *GENES[6:]])
    assert noticed(cohort, "2 repeated feature names")
    assert noticed(cohort, "look like dates")


def test_orientation_comes_from_names_and_never_from_shape(write):
    path = write("m.tsv", turned(rows_of(corner="id")))
    assert_holds(read(path), COUNTS.T, SAMPLES, GENES)
    assert_holds(read(path, samples=write("s.tsv", SHEET)))
    assert_holds(read(path, known_features=GENES[3:]))
    assert_holds(read(path, samples_in="rows"))
    genes = [f"ENSG{at:011}.1" for at in range(12)]
    assert_holds(read(write("e.tsv", turned(rows_of(genes=genes)))), genes=genes)
    one = write("one.tsv", turned(rows_of(corner="id"))[:2])
    assert_holds(read(one, known_features=GENES), COUNTS[:, :1], samples=["a1"])
    with pytest.raises(InputError, match="--samples-in"):
        read(write("square.tsv", rows_of(COUNTS[:6], SAMPLES)), samples=write("s.tsv", SHEET))


def test_store_with_a_new_sheet_or_scale_equals_the_file(write, tmp_path):
    values = COUNTS.copy()
    values[2, :4], values[5], values[7, 5] = 0, 0, 10**6
    path, store = write("m.tsv", rows_of(values)), tmp_path / "m.h5"
    write_store(read(path, samples=write("old.tsv", SHEET), label="label", positive="normal"), store)
    sheet = pd.DataFrame({"id": ["B1", "A1", "A2"], "arm": ["x", "y", "y"]})
    for options in ({"samples": sheet}, {"samples": sheet, "scale": "linear"}):
        direct = read(path, **options)
        for again in (read(store, **options), read(read(store), **options)):
            assert_holds(again, direct.values[:], direct.feature_ids, ["A1", "A2", "B1"])
            assert list(again.zero_features) == list(direct.zero_features) == ["g2", "g5"]
            assert (again.scale, again.roles, list(again.sheet)) == (direct.scale, {}, ["arm"])


def test_store_of_logs_is_never_logged_again():
    logs = read(np.log2(frame() / 7), scale="log")
    with pytest.raises(InputError, match="would log again"):
        read(logs, scale="counts")
    with pytest.raises(InputError, match="negative"):
        read(read(np.log2(frame()) - 9, scale="log"), scale="linear")


def test_new_roles_override_stored_ones():
    sheet = pd.DataFrame({"label": LABELS, "sex": list("FMFMFM")}, SAMPLES)
    cohort = read(frame(), samples=sheet, positive="normal", group="none")
    assert read(cohort).values is cohort.values
    assert read(cohort, label="Label").roles == {"label": "Label", "positive": "normal", "group": "none"}
    assert read(cohort, label="sex", group="sex").roles == {"label": "sex", "group": "sex"}


def test_stores_and_counts_are_read_without_pandas_or_pyarrow(write, tmp_path):
    write_store(read(frame()), store := tmp_path / "m.h5")
    code = (
        "import sys; from omicsgpu.io.read import read; [read(path) for path in sys.argv[1:]];"
        "assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, store, write("m.tsv", rows_of())], check=True)


def test_every_flag_is_a_keyword():
    flags = {option.name for option in OPTIONS}
    assert set(ReadOptions.__annotations__) == flags | {
        "known_features",
        "default_scale",
        "keep_missing",
        "keep_logs",
    }
    with pytest.raises(TypeError, match="'sheet'"):
        read(frame(), sheet="s.tsv")


def test_a_new_sheet_without_patients_keeps_the_old_ones():
    values, sheet = cohorts.frames(paired=True)
    relabelled = read(cohorts.read(values, sheet), samples=sheet[["sample", "label"]][:4:-1])
    assert list(relabelled.sheet["patient"]) == list(sheet["patient"][5:])
