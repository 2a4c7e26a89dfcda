"""The first run on a card goes on past whatever happens, and says it all in one table."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import omicsgpu as og
from benchmarks.gpu_check import jobs
from benchmarks.gpu_check.__main__ import run
from benchmarks.gpu_check.plan import Check

ROOT = Path(__file__).parents[2]
STEPS = """
import os, subprocess, sys, time
from pathlib import Path
from benchmarks.gpu_check.table import PASSED, Result

def passing():
    yield Result(PASSED, difference=2e-9, gpu_seconds=0.5, cpu_seconds=4)

def failing():
    raise ValueError("a|b")

def crashing():
    os._exit(7)

def hanging(path):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(path).write_text(str(child.pid))
    time.sleep(60)
"""


def rows_in(folder):
    """Each check's other cells, by its name."""
    lines = (folder / "gpu-check.md").read_text("utf-8").splitlines()[2:-2]
    rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
    return {name: cells for name, *cells in rows}


def script(folder, *options, **environment):
    environment = os.environ | {"PYTHON": sys.executable, "OUT": str(folder)} | environment
    command = [ROOT / "scripts" / "gpu_check.sh", *options]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def steps(tmp_path, monkeypatch):
    (tmp_path / "steps.py").write_text(STEPS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_the_run_goes_on_past_everything(steps, tmp_path, capsys):
    checks = [
        Check("fails", "steps:failing"),
        Check("crashes", "steps:crashing"),
        Check("lacks a package", "importlib:import_module", ("no_such_package.part",)),
        Check("lacks one of our modules", "importlib:import_module", ("benchmarks.no_such_module",)),
        Check("is too long", "steps:passing", limit=500),
        Check("passes", "steps:passing"),
        Check("hangs", "steps:hanging", (str(tmp_path / "pid"),), limit=1),
        Check("passes again", "steps:passing"),
    ]
    started = time.monotonic()
    assert not run(checks, 400, tmp_path)
    assert time.monotonic() - started < 30
    rows = rows_in(tmp_path)
    assert list(rows) == [check.name for check in checks]
    assert rows["fails"][:2] == ["failed", "ValueError at steps.py:10. a/b"]
    assert rows["crashes"][:2] == ["failed", "its process crashed, with status 7"]
    assert rows["lacks a package"][:2] == ["skipped", "no_such_package is not installed"]
    assert rows["lacks one of our modules"][0] == "failed"
    assert rows["is too long"][:2] == ["skipped", "too little time was left"]
    assert rows["hangs"][:2] == ["failed", "stopped, as it had not ended after 1 s"]
    assert has_ended(int((tmp_path / "pid").read_text()))
    assert rows["passes again"][0] == "passed"
    assert rows["passes again"][3:] == ["2e-09", "0.5", "4"]
    assert capsys.readouterr().out.strip() == (tmp_path / "gpu-check.md").read_text("utf-8").strip()


def test_skips_are_no_failure_unless_nothing_else_ran(steps, tmp_path):
    checks = [
        Check("the GPU", "steps:passing", is_needed=True),
        Check("lacks a package", "importlib:import_module", ("no_such_package",)),
    ]
    assert not run(checks, 400, tmp_path)
    assert run([*checks, Check("passes", "steps:passing")], 400, tmp_path)


def test_with_no_gpu_the_script_fails_and_says_so(tmp_path):
    assert script(tmp_path, CUDA_VISIBLE_DEVICES="").returncode == 1
    first, *others = rows_in(tmp_path).values()
    assert first[0] == "failed"
    assert "CuPy" in first[1]
    assert {tuple(cells[:2]) for cells in others} == {("skipped", "it needs the GPU")}


def test_a_rehearsal_needs_few_packages(stand_in, tmp_path):
    hidden = dict.fromkeys(["pywt", "psutil", "xxhash", "rdata", "python_calamine", "distributed"])
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update({hidden})")
    ended = script(tmp_path, "--rehearse", "--only", "^survival|Dask", PYTHONPATH=str(tmp_path))
    assert ended.returncode == 0, ended.stdout
    rows = rows_in(tmp_path)
    assert rows["survival, covariates and a layer"][0] == "passed"
    assert rows["a Dask worker"][:2] == ["skipped", "distributed is not installed"]


def test_tests_that_lack_a_package_are_skipped_and_others_still_fail(tmp_path):
    (tmp_path / "test_a.py").write_text("import no_such_package")
    (tmp_path / "test_b.py").write_text(
        "def test_lacking(): import no_such_package\ndef test_wrong(): import json.no_such_module"
    )
    command = [sys.executable, "-m", "pytest", "-p", "tests.gpu.missing_packages", tmp_path]
    assert "1 failed, 2 skipped" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def test_a_job_that_differs_from_the_cpus_fails(stand_in, monkeypatch):
    def evaluate(cohort, *, real=og.evaluate, **options):
        return real(cohort, **options, seed=len(options["device"]))

    monkeypatch.setenv("OMICSGPU_REAL_GPU", "0")
    monkeypatch.setattr(og, "evaluate", evaluate)
    [result] = jobs.small("evaluate", {"outcome": "value"}, {"methods": "panel"})
    assert result.status == "failed"


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({}, 0),
        ({"x": [0.6, 100, np.nan]}, 0.1),
        ({"x": [0.5, 101, np.nan]}, 0.01),
        ({"x": [np.nan, 100, np.nan]}, np.inf),
        ({"call": ["a", "b", "a"]}, np.inf),
    ],
)
def test_the_largest_difference(change, difference):
    expected = pd.DataFrame({"call": ["a", "b", "b"], "x": [0.5, 100, np.nan]})
    assert jobs.largest_difference(expected.assign(**change), expected) == pytest.approx(difference)
