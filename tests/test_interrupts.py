"""Ctrl-C, SIGTERM and hang-ups, with real processes and signals; and progress."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from contextvars import copy_context

import psutil
import pytest
from rich.console import Console

from omicsgpu.cli import progress
from omicsgpu.messages import track

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

WORK = """
import os, sys, time
from pathlib import Path

def started():
    Path("started").touch()

def holding_the_gil(_=None):
    import numpy as np, scipy.linalg
    square = np.random.default_rng(0).random((5000, 5000))
    started()
    scipy.linalg.eigh(square)

def fitting(_=None):
    import numpy as np, sklearn.svm
    rng = np.random.default_rng(0)
    x, y = rng.random((3000, 5)), rng.integers(2, size=3000)
    started()
    sklearn.svm.SVC(kernel="linear", C=1e9).fit(x, y)

def in_a_thread(work):
    from omicsgpu.device import threads
    threads.core_count = lambda: 2
    list(threads.ordered_map(lambda first: first and work(), [True, False]))

def on_a_cluster(work):
    from omicsgpu.device.arrays import CPU
    from omicsgpu.engine.cluster import connected
    with connected(None, 1, "cpu", CPU) as cluster:
        list(cluster.map(work, [0], 1))

def beside_a_cluster(work):
    from omicsgpu.device.arrays import CPU
    from omicsgpu.engine.cluster import connected
    with connected(None, 1, "cpu", CPU):
        work()
"""

COMMAND = """
import omicsgpu
from omicsgpu.cli import main
from omicsgpu.data.files import replacing

def simulate(out, **_):
    with replacing(out) as temporary:
        temporary.write_text("half")
        {}

omicsgpu.simulate = simulate
sys.argv = ["omicsgpu", "simulate", "--n-samples", "9", "--n-features", "9", "--out", "out/s.h5"]
sys.exit(main())
"""


@contextmanager
def busy_process(folder, code, on_hang_up=signal.SIG_DFL):
    """A process in the middle of its work, and all the processes of its family."""

    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, on_hang_up)

    (folder / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(folder / "scratch"), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-c", WORK + code],
        cwd=folder,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=listen,
    ) as process:
        try:
            while not (folder / "started").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            time.sleep(0.3)
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_all_end(family):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 1
    while any(map(lives, family)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@posix_only
@pytest.mark.parametrize(
    ("work", "send", "name"),
    [
        ("holding_the_gil()", os.killpg, "SIGINT"),
        pytest.param("beside_a_cluster(holding_the_gil)", os.kill, "SIGINT", marks=pytest.mark.slow),
        ("in_a_thread(fitting)", os.kill, "SIGTERM"),
        pytest.param("on_a_cluster(holding_the_gil)", os.killpg, "SIGINT", marks=pytest.mark.slow),
        pytest.param("on_a_cluster(fitting)", os.killpg, "SIGTERM", marks=pytest.mark.slow),
        ("in_a_thread(fitting)", os.killpg, "SIGHUP"),
    ],
)
def test_a_command_ends_within_two_seconds_and_leaves_nothing(tmp_path, work, send, name):
    with busy_process(tmp_path, COMMAND.format(work)) as (process, family):
        assert list((tmp_path / "out").iterdir())
        send(process.pid, getattr(signal, name))
        assert process.wait(2) == 130
        assert_all_end(family)
        assert process.stderr.read() == "omicsgpu: error: Interrupted.\n"
    assert not [*(tmp_path / "out").iterdir(), *(tmp_path / "scratch").iterdir()]


@posix_only
def test_under_nohup_a_hang_up_changes_nothing(tmp_path):
    work = "started(); time.sleep(1); os._exit(7)"
    with busy_process(tmp_path, COMMAND.format(work), signal.SIG_IGN) as (process, _):
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(10) == 7


@posix_only
def test_the_work_does_not_outlive_a_killed_command(tmp_path):
    with busy_process(tmp_path, COMMAND.format("started(); time.sleep(60)")) as (process, family):
        process.kill()
        assert_all_end(family)
    assert not list((tmp_path / "out").iterdir())


@posix_only
def test_work_killed_by_the_system_is_explained_and_cleared_up(tmp_path):
    with busy_process(tmp_path, COMMAND.format("started(); time.sleep(60)")) as (process, [child]):
        child.kill()
        assert process.wait(2) == 137
        assert "want of memory" in process.stderr.read()
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("work", ["in_a_thread(fitting)", "on_a_cluster(fitting)"])
def test_in_python_keyboard_interrupt_is_raised_promptly(tmp_path, work):
    code = f"try:\n    {work}\nexcept KeyboardInterrupt:\n    os._exit(7)"
    with busy_process(tmp_path, code) as (process, family):
        process.send_signal(signal.SIGINT)
        assert process.wait(2) == 7
        assert_all_end(family)


def test_a_bar_appears_before_any_item_is_done_and_not_for_quick_steps(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    with progress.showing_progress("evaluate", Console(file=screen, force_terminal=True)):
        for _ in track([1], "Quick", 1):
            time.sleep(0.15)
        for _ in track([1], "Slow", 1):
            time.sleep(0.9)
            shown = screen.getvalue()
    assert "Slow" in shown and "Quick" not in shown


def test_a_log_gets_a_plain_line_for_each_long_step_in_any_thread(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_EVERY", 0.2)
    with progress.showing_progress("evaluate", Console(file=io.StringIO(), force_terminal=False)):
        list(track(range(3), "Quick", 3))
        outer = track(range(5), "Outer", 5)
        next(outer)
        next(outer)
        inner = [track([1], "Inner") for _ in range(2)]
        threads = [threading.Thread(target=copy_context().run, args=(next, step)) for step in inner]
        for thread in threads:
            thread.start()
        time.sleep(0.7)
    lines = [
        line.rpartition(",")[0] for line in capsys.readouterr().err.splitlines() if "Running" not in line
    ]
    assert lines[-2:] == ["progress: Outer, 1 of 5 done", "progress: Inner"]
    assert not any("Quick" in line for line in lines)
