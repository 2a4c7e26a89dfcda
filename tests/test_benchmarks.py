"""The benchmarks run, and refuse wrong answers. Nothing here looks at a time."""

import json
import logging
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import omicsgpu as og
from benchmarks import __main__ as command
from benchmarks import device_budget, glmnet, gpu, jobs, pipelines, small_panel
from benchmarks.harness import SMALL, Data, WrongAnswerError, require_learned
from omicsgpu.device.arrays import CPU, CUDA
from omicsgpu.primitives.wavelets_cuda import launch_settings
from omicsgpu.primitives.wavelets_plan import LaunchSettings

pytestmark = pytest.mark.filterwarnings("ignore:Level value")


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


def test_the_command_writes_json_a_table_and_a_plot(monkeypatch, tmp_path):
    (case,) = (case for case in command.CASES if case.run.__name__ == "dca")
    monkeypatch.setattr(command, "CASES", [replace(case, quick=case.quick[:1])])
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--out", str(tmp_path), "--scratch", str(tmp_path)])
    # The command changes these two for the whole process.
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.setattr(logging.getLogger("omicsgpu"), "setLevel", lambda level: None)

    assert command.main() == 0

    run = json.loads((tmp_path / "cpu.json").read_text("utf-8"))
    assert [(row["case"], row["name"], row["shape"]) for row in run["rows"]] == [("dca", "dca", [58, 714])]
    assert run["failed"] == []
    assert run["machine"]["gpu"] is None
    assert "| dca | 58 × 714 |" in (tmp_path / "cpu.md").read_text("utf-8")
    assert (tmp_path / "cpu.png").read_bytes().startswith(b"\x89PNG")


def test_a_job_on_the_gpu_is_checked_against_the_cpu(data, monkeypatch):
    monkeypatch.setattr(jobs, "JOBS", [jobs.Job("svm", data.shape, options={"methods": "svm", "repeats": 1})])
    assert [(row.name, row.peer_name) for row in jobs.jobs(data)] == [("evaluate svm", "this machine's CPU")]
    evaluate = og.evaluate
    monkeypatch.setattr(
        og, "evaluate", lambda *given, **more: evaluate(*given, **more, seed=len(more["device"]))
    )
    with pytest.raises(WrongAnswerError, match="differs"):
        list(jobs.jobs(data))


@pytest.mark.parametrize("case", [pipelines.svm, small_panel.panel])
def test_a_method_that_learns_nothing_gets_no_time(monkeypatch, tmp_path, case):
    def one_call(result):
        return replace(result, predictions=result.predictions.assign(predicted="tumor"))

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
