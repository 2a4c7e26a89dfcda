"""Where results go: links, FIFOs, devices, shared folders, and streams that are closed."""

import gzip
import json
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import omicsgpu as og
from omicsgpu.data import files
from omicsgpu.io.output import write_json
from tests import cohorts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs, links and modes")

FIXTURES = Path(__file__).parent / "fixtures" / "format-2"
MODEL = FIXTURES / "svm.h5"
STORE = FIXTURES / "store.h5"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "p.tsv"
    og.predict(MODEL, STORE, out=path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def runs():
    return [og.evaluate(cohorts.cohort(), methods="svm", repeats=1, seed=seed) for seed in (1, 2)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run(*words, shell="", **options):
    """A command, with the shell's redirections."""
    command = ["sh", "-c", f'exec "$@" {shell}', "sh", sys.executable, "-m", "omicsgpu", *map(str, words)]
    return subprocess.run(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400])
def test_a_file_keeps_its_mode_and_its_draft_is_private(tmp_path, mode):
    path = tmp_path / "p.tsv"
    path.touch()
    path.chmod(mode)
    os.utime(path, (0, 0))
    with files.replacing(path) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        temporary.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
    assert path.stat().st_mtime > 0


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, table, exists):
    target = tmp_path / "elsewhere" / "target"
    target.parent.mkdir()
    if exists:
        target.write_text("earlier")
    (tmp_path / "p.tsv").symlink_to("elsewhere/target")
    og.predict(MODEL, STORE, out=tmp_path / "p.tsv")
    assert (tmp_path / "p.tsv").is_symlink()
    assert contents(target.parent) == {"target": table}


def test_a_link_to_an_input_or_to_itself_is_refused(tmp_path):
    (tmp_path / "input").symlink_to(STORE)
    (tmp_path / "loop").symlink_to("loop")
    for name, message in (("input", "is an input"), ("loop", "form a loop")):
        with pytest.raises(og.InputError, match=message):
            files.prepare_file(tmp_path / name, [STORE])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("p.csv", lambda out: og.predict(MODEL, STORE, out=out)),
        ("d.h5", lambda out: og.denoise(cohorts.cohort(), out=out)),
        ("s.h5", lambda out: og.convert(STORE, out=out)),
        ("m", lambda out: og.load_model(MODEL).save(out)),
    ],
)
def test_a_fifo_gets_what_a_file_would(tmp_path, name, write):
    write(tmp_path / "plain" / name)
    fifo = tmp_path / name
    os.mkfifo(fifo)
    with (tmp_path / "got").open("wb") as got, subprocess.Popen(["cat", fifo], stdout=got) as reader:
        try:
            write(fifo)
            reader.wait(10)
        finally:
            reader.kill()
    assert fifo.is_fifo()
    assert (tmp_path / "got").read_bytes() == (tmp_path / "plain" / name).read_bytes()


def test_stdout_gets_the_table_and_nothing_else(tmp_path, table):
    assert run("predict", MODEL, STORE, "--out", "/dev/stdout").stdout == table
    (tmp_path / "log").write_bytes(b"earlier\n")
    with (tmp_path / "log").open("ab") as log:
        assert run("predict", MODEL, STORE, "--out", "/dev/stdout", stdout=log).returncode == 0
    assert contents(tmp_path) == {"log": b"earlier\n" + table}


@pytest.mark.parametrize("how", ["stdout", "stderr", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_loses_nothing(tmp_path, how):
    values, sheet = cohorts.frames(counts=True)
    data = cohorts.files(tmp_path / "in", values.assign(gives_a_notice=0), sheet)
    reading, writing = os.pipe()
    os.close(reading)
    closing = {how: writing} if how.isalpha() else {"shell": how}
    result = run("convert", *data, "--out", tmp_path / "s.h5", **closing)
    os.close(writing)
    assert result.returncode == 0
    assert all(line.startswith(b"notice: ") for line in (result.stderr or b"").splitlines())
    assert og.read(tmp_path / "s.h5").n_features == 300


def test_a_result_that_cannot_reach_stdout_is_an_error():
    result = run("predict", MODEL, STORE, "--out", "/dev/stdout", shell=">&-")
    assert result.returncode == 2
    assert result.stderr.startswith(b"omicsgpu: error: Could not write all of /dev/stdout")


def test_an_ascii_locale_takes_any_name(tmp_path):
    values, sheet = cohorts.frames(counts=True)
    data = cohorts.files(tmp_path / "é", values, sheet.replace("tumor", "tümor"))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run("check", *data, "--positive", "tümor", env=ascii_only)
    assert result.returncode == 0
    assert "positive: tümor" in result.stdout.decode()


def test_a_stream_that_lacks_a_character_gets_a_spelling_of_it(tmp_path):
    values, sheet = cohorts.frames(counts=True)
    data = cohorts.files(tmp_path, values, sheet.replace("tumor", "tümor"))
    result = run("check", *data, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0
    assert b"40 samples x 300 features" in result.stdout
    assert rb"t\xfcmor" in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes in a name")
def test_a_path_need_not_be_utf_8(tmp_path, table):
    path = tmp_path / os.fsdecode(b"\xe9.tsv.gz")
    og.predict(MODEL, STORE, out=path)
    assert gzip.decompress(path.read_bytes()) == table


def test_json_takes_a_file_name_that_the_locale_could_not_decode(tmp_path):
    names = [name.decode("ascii", "surrogateescape") for name in ("é.tsv".encode(), b"\xe9.tsv")]
    write_json({"files": names}, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_bytes()) == {"files": ["é.tsv", "\ufffd.tsv"]}


def test_two_runs_into_one_folder_leave_one_runs_files(tmp_path, runs, monkeypatch):
    for number, result in enumerate(runs):
        result.save(tmp_path / str(number), report=False)
    rename = Path.replace
    pauses = [0, 0, 0, 0.5]

    def slow_the_first_time(path, target):
        rename(path, target)
        time.sleep(pauses.pop())

    monkeypatch.setattr(Path, "replace", slow_the_first_time)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda result: result.save(tmp_path / "both", report=False), runs))
    assert contents(tmp_path / "both") in [contents(tmp_path / name) for name in "01"]


def test_ctrl_c_between_two_renames_leaves_no_mix(tmp_path, runs, monkeypatch):
    runs[0].save(tmp_path / "out", report=False)
    runs[1].save(tmp_path / "expected", report=False)
    rename = Path.replace
    signals = [signal.SIGUSR1]

    def interrupted(path, target):
        rename(path, target)
        if signals:
            time.sleep(0.05)
            os.kill(os.getpid(), signals.pop())
            time.sleep(0.1)

    monkeypatch.setattr(Path, "replace", interrupted)
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            runs[1].save(tmp_path / "out", report=False)
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")


def test_a_folder_that_stays_locked_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_PATIENCE", 0.05)
    (tmp_path / files.LOCK).mkdir()
    with pytest.raises(og.InputError, match=f"Another run .* remove .*{files.LOCK}"):
        og.evaluate(tmp_path / "never read.tsv", out=tmp_path)
