import json
import logging
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.device import choice
from omicsgpu.evaluation.metrics import METRICS
from omicsgpu.workflows import doctor
from tests import cohorts

QUICK = ["--repeats", "1", "--no-report"]


@pytest.fixture
def data(tmp_path):
    return cohorts.files(tmp_path / "in", *cohorts.frames(counts=True, paired=True))


def test_evaluate_writes_what_python_returns(data, tmp_path, capsys):
    out = tmp_path / "new" / "results"
    assert (
        main(
            [
                "evaluate",
                *data,
                "--out",
                str(out),
                "--method",
                "svm",
                "--method",
                "gra-gp",
                "--repeats",
                "2",
                "--no-report",
            ]
        )
        == 0
    )
    expected = og.evaluate(data[0], samples=data[2], methods=["svm", "gra-gp"], repeats=2)
    rows, record = (
        pd.read_csv(out / "predictions.tsv", sep="\t"),
        json.loads((out / "metrics.json").read_text()),
    )
    assert sorted(path.name for path in out.iterdir()) == ["metrics.json", "predictions.tsv"]
    assert list(rows) == [
        "method",
        "repeat",
        "fold",
        "sample",
        "label",
        "predicted",
        "score",
        "p_normal",
        "p_tumor",
    ]
    assert len(rows) == len(rows.drop_duplicates(["method", "repeat", "sample"])) == 2 * 2 * 40
    cohorts.assert_same_predictions(rows, expected.predictions, 1e-12)
    assert list(record["metrics"]) == ["svm", "gra-gp", "majority"]
    assert tuple(record["metrics"]["svm"]) == METRICS
    assert record["metrics"]["svm"]["auc"] == expected.metrics.loc["svm", "auc"].to_dict()
    assert record["cohort"]["columns"]["group"] == "patient"
    assert re.search(r"Positive class: tumor.*majority.*balanced_accuracy", capsys.readouterr().out, re.S)


def test_every_other_command_runs(data, tmp_path, capsys):
    store, model = str(tmp_path / "c.h5"), str(tmp_path / "m.h5")
    commands = {
        "No problems": ["check", *data],
        "40 samples x 300 features": ["convert", *data, "--out", store],
        "panel size": [
            "markers",
            store,
            "--out",
            str(tmp_path),
            "--panel-sizes",
            "1,3",
            "--top",
            "4",
            *QUICK,
        ],
        "above chance": ["audit", store, "--out", str(tmp_path), "--permutations", "19", *QUICK],
        "on permuted labels": [
            "evaluate",
            store,
            "--out",
            str(tmp_path),
            "--permutations",
            "3",
            "--method",
            "svm",
            *QUICK,
        ],
        "d.tsv": ["denoise", store, "--out", str(tmp_path / "d.tsv"), "--wavelet", "db2"],
        "auto": ["train", store, "--out", model],
        "0 flagged": ["predict", model, data[0], "--out", str(tmp_path / "p.tsv")],
        "12 samples": [
            "simulate",
            "--n-samples",
            "12",
            "--n-features",
            "50",
            "--out",
            str(tmp_path / "s.h5"),
        ],
        "not run": ["doctor", "--device", "cpu"],
    }
    for expected, command in commands.items():
        assert main(command) == 0, capsys.readouterr().err
        assert expected in capsys.readouterr().out
    assert len(pd.read_csv(tmp_path / "markers.tsv", sep="\t")) == 4
    assert not list(tmp_path.glob(".partial*"))
    assert not logging.getLogger("omicsgpu").handlers


def test_the_demo_runs(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--no-report"]) == 0
    assert "dca-svm" in capsys.readouterr().out
    assert (tmp_path / "metrics.json").is_file()


def spoil_value(values, sheet):
    values = values.astype(object)
    values.iloc[3, 5] = "12x"
    return values, sheet


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (spoil_value, [], "12x"),
        (lambda values, sheet: (values, sheet.assign(sample="z" + sheet["sample"])), [], "zs000"),
        (lambda values, sheet: (values, sheet.assign(label="tumor")), [], "one class"),
        (lambda values, sheet: (values[17:], sheet[17:]), [], "'normal' has 3 samples. Use --folds 3"),
        (None, ["--level", "6"], "limit is .* = 5. Use --level 5"),
        (None, ["--folds", "1"], "2 or more"),
        (None, ["--seed", "-1"], "0 or more"),
        (None, ["--method", "forest"], "dca-svm"),
        (None, ["--normalize", "tmm"], "needs counts"),
        (None, ["--memory", "lots"], "2GB"),
        (None, ["--device", "cuda"], "no driver.*--device cpu"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(tmp_path, capsys, monkeypatch, spoil, flags, message):
    monkeypatch.setattr(choice, "cuda_problem", lambda: "no driver")
    data = cohorts.files(tmp_path, *(spoil or (lambda *pair: pair))(*cohorts.frames()))
    assert main(["evaluate", *data, "--out", str(tmp_path / "out"), *flags]) == 2
    assert re.search(f"omicsgpu: error: .*{message}", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", [None, b"", bytes(range(256)) * 9, b"\x89HDF\r\n\x1a\n" + bytes(99)])
def test_an_unreadable_file_is_named(tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "broken").write_bytes(content)
    assert main(["evaluate", str(tmp_path / "broken"), "--out", str(tmp_path / "out")]) == 2
    assert "broken" in capsys.readouterr().err


def test_an_input_is_never_overwritten(data, capsys):
    before = pd.read_csv(data[0], sep="\t")
    for command in (["denoise", *data, "--out", data[0]], ["train", *data, "--out", data[2]]):
        assert main(command) == 2
        assert "is an input" in capsys.readouterr().err
    assert main(["evaluate", *data, "--out", data[0]]) == 2
    assert before.equals(pd.read_csv(data[0], sep="\t"))


def test_names_stay_text(tmp_path, capsys):
    values, sheet = cohorts.frames()
    sheet["label"] = sheet["label"].map({"normal": "[bold]\x1b[2J", "tumor": "=SUM(A1)"})
    assert main(["evaluate", *cohorts.files(tmp_path, values, sheet), "--out", str(tmp_path), *QUICK]) == 0
    assert "'=SUM(A1)" in set(pd.read_csv(tmp_path / "predictions.tsv", sep="\t")["predicted"])
    shown = capsys.readouterr().out
    assert "[bold]" in shown
    assert "\x1b" not in shown


def test_help_imports_nothing_heavy():
    code = (
        "import sys, omicsgpu.cli as c; c.parser().format_help(); print({'numpy', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_evaluate_needs_no_cupy_and_imports_no_dask(data, tmp_path):
    code = (
        "import sys; sys.modules['cupy'] = None; from omicsgpu.cli import main; "
        "assert main(sys.argv[1:]) == 0; assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "evaluate", *data, "--out", str(tmp_path), *QUICK]
    assert "Device: cpu (" in subprocess.check_output(command, text=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_bars(tmp_path):
    code = (
        "import pty, sys; pty.spawn([sys.executable, '-c', 'import sys, omicsgpu.cli.progress as p; p.BAR_AFTER = 0; "
        "from omicsgpu.cli import main; main(sys.argv[1:])', *sys.argv[1:]])"
    )
    command = ["simulate", "--n-samples", "300", "--n-features", "40000", "--out", str(tmp_path / "s.h5")]
    environment = {**os.environ, "TERM": "xterm"}
    assert b"Simulating" in subprocess.check_output(
        [sys.executable, "-c", code, *command], env=environment, stdin=subprocess.DEVNULL
    )


@pytest.mark.slow
def test_doctor_compares_each_kernel_and_can_fail(cuml_stand_in, monkeypatch):
    monkeypatch.setattr(doctor, "_TRIAL_SHAPE", (40, 200))
    found = og.doctor(device="cuda")
    assert not found.problems
    assert sum("differs from the CPU" in fact for fact in found.facts.values()) == 12
    cuml_stand_in.stop_after = 2
    monkeypatch.setattr(doctor, "waverec", lambda bands, *_: bands[0] * float("nan"))
    assert len(og.doctor(device="cuda").problems) == 7
