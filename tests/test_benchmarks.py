"""The benchmarks run, and refuse wrong answers. Nothing here looks at a time."""

import json
import logging
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from benchmarks import __main__ as command
from benchmarks import device_budget, glmnet, gpu, harness, jobs, ranking, results, tuned, validation
from benchmarks.alone import timed_alone
from benchmarks.harness import SMALL, Case, Data, Row, Timing, WrongAnswerError, python_once, require_learned
from omicsgpu.device.arrays import CPU, CUDA
from omicsgpu.primitives.wavelets_cuda import launch_settings
from omicsgpu.primitives.wavelets_plan import LaunchSettings

pytestmark = pytest.mark.filterwarnings("ignore:Level value")
ROOT = Path(__file__).parents[1]


@pytest.fixture
def data(stand_in, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "REPEATS", 1)
    monkeypatch.setattr(gpu, "SWEEPS", {0: {"column_threads": [64, 2048]}, 1: {"row_threads": [64]}})
    monkeypatch.setattr(gpu, "_is_installed", lambda name: False)
    return Data((25, 60), tmp_path, CUDA, quick=True)


def plant(monkeypatch, name, spoil):
    function = getattr(og, name)
    monkeypatch.setattr(og, name, lambda *arguments, **options: spoil(function(*arguments, **options)))


def test_wavelet_rows(data):
    assert [row.name for row in gpu.wavelet_kernels(data)] == [
        "upload, from pageable memory",
        "wavedec, axis 0: first call, with any compiling",
        "wavedec, axis 0, on the device",
        "waverec, axis 0, on the device",
        "wavedec, axis 1: first call, with any compiling",
        "wavedec, axis 1, on the device",
        "waverec, axis 1, on the device",
        "wavedec, axis 1, on the device",
    ]


def test_criteria_rows(data):
    assert [row.name for row in gpu.criteria_kernels(data)] == [
        "feature_scores: first call, with any compiling",
        "feature_scores, on the device",
        "the criteria's kernels alone",
    ]


def test_the_sweep_passes_over_settings_that_cannot_launch(data, monkeypatch, capsys):
    def wavedec(*arguments, real=og.wavedec):
        if launch_settings.get().column_threads == 2048:
            raise gpu.LaunchError("too many threads")
        return real(*arguments)

    monkeypatch.setattr(og, "wavedec", wavedec)
    assert [row.name.split(": ")[0] for row in gpu.sweep(data)] == [
        f"{name}, axis {axis}, best" for axis in (0, 1) for name in ("wavedec", "waverec")
    ]
    assert "{'column_threads': 2048} cannot launch" in capsys.readouterr().out
    assert launch_settings.get() == LaunchSettings()


@pytest.mark.parametrize(
    ("case", "name", "spoil"),
    [
        (gpu.wavelet_kernels, "wavedec", lambda bands: [*bands[:-1], -bands[-1]]),
        (gpu.wavelet_kernels, "waverec", lambda signal: signal + 0.01),
        (gpu.criteria_kernels, "feature_scores", lambda scores: {"roc": scores["roc"] + 0.01}),
        (gpu.sweep, "wavedec", lambda bands: [*bands[:-1], -bands[-1]]),
        (gpu.sweep, "waverec", lambda signal: signal + 0.01),
    ],
)
def test_a_wrong_answer_gets_no_time(data, monkeypatch, case, name, spoil):
    plant(monkeypatch, name, spoil)
    with pytest.raises(WrongAnswerError, match="differs"):
        list(case(data))


@pytest.fixture
def run_cases(monkeypatch, tmp_path):
    """Runs the command on some cases, and gives its exit code."""
    # The command changes these two for the whole process.
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.setattr(logging.getLogger("omicsgpu"), "setLevel", lambda level: None)
    monkeypatch.setattr(command, "_DOCS", tmp_path / "docs")

    def run(cases, *words):
        monkeypatch.setattr(command, "CASES", cases)
        folders = ["--out", str(tmp_path), "--scratch", str(tmp_path)]
        monkeypatch.setattr(sys, "argv", ["benchmarks", *folders, *words])
        return command.main()

    return run


def test_the_command_writes_json_a_table_and_a_plot(run_cases, tmp_path):
    (case,) = (case for case in command.CASES if case.run.__name__ == "dca")

    assert run_cases([replace(case, quick=case.quick[:1])]) == 0

    run = json.loads((tmp_path / "cpu.json").read_text("utf-8"))
    assert [(row["case"], row["name"], row["shape"]) for row in run["rows"]] == [("dca", "dca", [58, 714])]
    assert run["rows"][0]["megabytes"] is None
    assert run["failed"] == []
    assert run["machine"]["gpu"] is None
    assert "| dca | 58 × 714 |" in (tmp_path / "cpu.md").read_text("utf-8")
    assert (tmp_path / "cpu.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_case_leaves_no_row_and_the_others_reach_the_docs(run_cases, tmp_path):
    def wrong(data):
        yield Row("before the check", Timing(None, 1))
        raise WrongAnswerError("differs")

    def right(data):
        yield Row("in the headline" if data.headline else "elsewhere", Timing(None, 1))

    cases = [Case(run, [SMALL, harness.GENES], headline=True) for run in (wrong, right)]

    assert run_cases(cases, "--only", "headline", "--docs") == 1

    table = (tmp_path / "docs" / "measurements" / "cpu.md").read_text("utf-8").split("### The headline")[1]
    assert [line.split(" | ")[0] for line in table.strip().splitlines()[2:]] == ["| in the headline"]


def test_the_headline_has_the_strongest_peer_and_then_the_naive_one(monkeypatch, tmp_path):
    monkeypatch.setattr(harness, "_LONG_CALL", 0)
    monkeypatch.setattr(
        ranking, "timed_alone", lambda function: replace(harness.timed(function), megabytes=1)
    )
    monkeypatch.setattr(ranking.peers, "installed", lambda name: False)
    data = Data(SMALL, tmp_path, CPU, quick=False, headline=True)
    cases = [Case(run, []) for run in (validation.svm, validation.dca_svm, ranking.selection)]
    assert [results.record(case, SMALL, row)["peer"] for case in cases for row in case.run(data)] == [
        "NumPy Gram matrix + SVC",
        "scikit-learn's LinearSVC on one core, scaled from 2 of 25 folds",
        "NumPy Gram matrix + SVC, with no DCA",
        "PyWavelets + scikit-learn, scaled from 2 of 25 folds",
        "SciPy in blocks, on all cores, scaled from 1 of 150 folds",
        "plain SciPy, scaled from 1 of 150 folds",
    ]


def test_a_scaled_time_is_in_proportion():
    assert Timing(None, 3).scaled(2, 25) == Timing(None, 37.5, caveat="scaled from 2 of 25 folds")
    assert Timing(None, 3).scaled(2, 2) == Timing(None, 3)


def verdict(timing, megabytes):
    row = Row("job", timing, megabytes=megabytes)
    return results.record(Case(verdict, []), SMALL, row)["targets"][f"{megabytes} MB"]


def test_a_greedy_job_misses_its_memory_target_however_large_the_benchmarks_are():
    held_here = b"x" * 150_000_000
    assert verdict(python_once("-c", "b'x' * 10_000_000"), 100)
    assert not verdict(python_once("-c", "b'x' * 120_000_000"), 100)
    del held_here


def test_a_spike_in_a_child_is_counted_without_sampling(monkeypatch, tmp_path):
    blind = tmp_path / "launcher.py"
    source = harness._LAUNCHER.read_text()
    assert "/proc/" in source
    blind.write_text(source.replace("/proc/", f"{tmp_path}/"))
    monkeypatch.setattr(harness, "_LAUNCHER", blind)
    job = "import os; os.wait() if os.fork() else b'x' * 120_000_000"
    assert 120 < python_once("-c", job).megabytes < 170


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's children")
def test_processes_that_run_together_are_added_up():
    job = """
import os, time
reader, writer = os.pipe()
child = os.fork()
held = b'x' * 60_000_000
if child:
    os.read(reader, 1)
    time.sleep(0.5)
    os.kill(child, 9)
    os.wait()
else:
    os.write(writer, b'!')
    time.sleep(60)
"""
    assert 120 < python_once("-c", job).megabytes < 180


def test_a_call_timed_alone_has_its_processes_peak():
    timing = timed_alone(partial(eval, "len(b'x' * 300_000_000)"))
    assert timing.result == 300_000_000
    assert not verdict(timing, 300)


def test_a_call_that_shares_its_process_can_have_no_memory_target():
    with pytest.raises(ValueError, match="a process of its own"):
        Row("job", harness.timed_once(tuple), megabytes=1000)


def test_a_command_that_fails_gets_no_time():
    with pytest.raises(WrongAnswerError, match="ZeroDivisionError"):
        python_once("-c", "1 / 0")


def test_the_benchmarks_start_without_psutil():
    job = "import sys; sys.modules['psutil'] = None; import benchmarks.__main__"
    subprocess.run([sys.executable, "-c", job], cwd=ROOT, check=True)


def test_a_job_on_the_gpu_is_checked_against_the_cpu(data, monkeypatch):
    monkeypatch.setattr(jobs, "JOBS", [jobs.Job("svm", data.shape, options={"methods": "svm", "repeats": 1})])
    assert [(row.name, row.peer_name) for row in jobs.jobs(data)] == [("evaluate svm", "this machine's CPU")]
    evaluate = og.evaluate
    monkeypatch.setattr(
        og, "evaluate", lambda *given, **more: evaluate(*given, **more, seed=len(more["device"]))
    )
    with pytest.raises(WrongAnswerError, match="differs"):
        list(jobs.jobs(data))


@pytest.mark.parametrize("case", [validation.svm, validation.dca_svm, tuned.auto_and_panel])
def test_a_method_that_learns_nothing_gets_no_time(monkeypatch, tmp_path, case):
    def one_call(result):
        return replace(result, predictions=result.predictions.assign(predicted="tumor"))

    monkeypatch.setattr(harness, "_LONG_CALL", 0)
    data = Data(SMALL, tmp_path, CPU, quick=True)
    assert next(case(data)).ours.seconds > 0
    plant(monkeypatch, "evaluate", one_call)
    with pytest.raises(WrongAnswerError, match=r"balanced accuracy of only 0\.50"):
        next(case(data))


def test_every_method_must_have_learned():
    labels = ["normal", *["tumor"] * 9]
    rows = pd.DataFrame({"method": "good", "label": labels, "predicted": labels})
    require_learned(rows)
    with pytest.raises(WrongAnswerError, match="lazy"):
        require_learned(pd.concat([rows, rows.assign(method="lazy", predicted="tumor")], ignore_index=True))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_glmnet_gives_each_folds_held_out_probabilities(n_classes):
    if not glmnet.is_installed():
        pytest.skip(glmnet.ABSENT)
    rng = np.random.default_rng(0)
    labels = rng.permutation(60) % n_classes
    logs = rng.standard_normal((60, 20)) + 8 * (labels[:, None] == np.arange(20) % 5)
    trains = np.arange(60) % 4 != np.arange(2)[:, None]
    probabilities = glmnet.cv_glmnet(logs, labels, np.arange(60) // 2, trains).result
    assert probabilities.argmax(axis=1).tolist() == labels[np.nonzero(~trains)[1]].tolist()


def test_the_device_budget_has_a_cell_for_each_heading(stand_in, tmp_path):
    job = jobs.Job("svm", (25, 60), options={"methods": "svm", "repeats": 1})
    cells = list(device_budget.cells(job, tmp_path))
    assert len(cells) == device_budget._HEADING.splitlines()[0].count("|") - 1
    assert int(cells[2]) > int(cells[3]) > int(cells[4]) > 0
