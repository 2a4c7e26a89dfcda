"""Stores, the simulator, and what is left after a failure."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import omicsgpu as og
from omicsgpu.data import checksums, matrix, store
from tests import cohorts


@pytest.mark.parametrize(
    ("largest", "dtype"),
    [
        (255, "uint8"),
        (256, "uint16"),
        (2**31 + 1, "uint32"),
        (2**40 + 1, "float64"),
        (0.5, "float32"),
        (0.1, "float64"),
    ],
)
def test_counts_are_stored_exactly_in_the_smallest_dtype(tmp_path, largest, dtype):
    values, sheet = cohorts.frames(counts=True, paired=True)
    values = (values % 200 + 1).astype(type(largest))
    values.iloc[-1, -1] = largest
    cohorts.files(tmp_path, values, sheet)
    og.convert(
        tmp_path / "matrix.tsv", samples=tmp_path / "samples.tsv", scale="counts", out=tmp_path / "c.h5"
    )
    stored = og.read(tmp_path / "c.h5")
    assert np.array_equal(stored.to_frame(), values)
    assert (stored.scale, list(stored.sheet["patient"])) == ("counts", list(sheet["patient"]))
    np.testing.assert_allclose(stored.library_size, values.sum(axis=1), rtol=1e-15)
    with h5py.File(tmp_path / "c.h5") as file:
        assert (file["values"].dtype, file["values"].chunks[1], file["values"].compression) == (
            dtype,
            40,
            None,
        )


@given(
    blocks=st.lists(
        arrays(
            float,
            st.tuples(st.integers(0, 5), st.just(3)),
            elements=st.sampled_from([0, 7, 300, 2**24 + 1, -1.5, 0.1]),
        ),
        min_size=1,
        max_size=5,
    ),
    data=st.data(),
)
def test_any_part_of_a_spool_reads_back(blocks, data):
    spool, whole = matrix.Spool(3), np.vstack(blocks)
    for block in blocks:
        spool.append(block)
    span = data.draw(st.slices(len(whole)).map(lambda s: slice(s.start, s.stop)))
    rows, columns = np.flatnonzero(data.draw(arrays(bool, len(whole)))), np.array([2, 0])
    assert np.array_equal(spool[span], whole[span])
    assert np.array_equal(matrix.Subset(spool, features=rows, samples=columns)[:], whole[rows][:, columns])


def test_the_simulator_has_what_real_counts_have(tmp_path):
    cohort = og.simulate(n_samples=120, n_features=6000, seed=3, out=tmp_path / "s.h5")
    counts, tumor = cohort.to_frame(), cohort.sheet["label"] == "tumor"
    logs = pd.DataFrame(og.Voom().fit_transform(counts), columns=counts.columns)
    change = (logs[tumor].mean() - logs[~tumor].mean()).abs()
    marker = counts.columns.str.startswith("marker")
    assert (marker.sum(), tumor.sum()) == (60, 89)
    assert change[marker].median() == pytest.approx(np.log2(3), abs=0.15)
    assert change[~marker].median() < 0.2
    assert (counts.var() / counts.mean()).median() > 5
    assert np.log(cohort.library_size).std() > 0.25
    spectrum = np.linalg.svd(logs - logs.mean(), compute_uv=False)
    assert spectrum[9] > 1.2 * spectrum[11]
    assert counts.equals(og.simulate(n_samples=120, n_features=6000, seed=3).to_frame())
    assert not counts.equals(og.simulate(n_samples=120, n_features=6000, seed=4).to_frame())


def as_format_1(path, **layout):
    """Write a store's values anew, the later half first, and with no checksums."""
    with h5py.File(path, "r+") as file:
        values = file.pop("values")[:]
        file.attrs["format_version"] = 1
        dataset = file.create_dataset("values", values.shape, **{"dtype": values.dtype, **layout})
        dataset[500:] = values[500:]
        file.flush()
        dataset[:500] = values[:500]


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def small_store(request, tmp_path, monkeypatch):
    """It has many chunks, and many checksums whose blocks end in the middle of a row."""
    monkeypatch.setattr(store, "_CHUNK_VALUES", 3 * 20)
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 501)
    og.simulate(n_samples=20, n_features=1000, out=tmp_path / "s.h5")
    if request.param == 1:
        as_format_1(tmp_path / "s.h5", chunks=(3, 20))
    with h5py.File(tmp_path / "s.h5") as file:
        return tmp_path / "s.h5", file["values"][:]


@given(rows=st.slices(1000).map(lambda s: slice(s.start, s.stop)))
def test_any_rows_of_a_store_read_as_h5py_reads_them(small_store, rows):
    path, expected = small_store
    np.testing.assert_array_equal(store.open_store(path).values[rows], expected[rows], strict=True)


def test_a_store_is_read_without_the_lock_of_h5py(small_store):
    path, expected = small_store
    values = store.open_store(path).values
    with ThreadPoolExecutor(1) as pool, h5py._objects.phil:
        np.testing.assert_array_equal(pool.submit(values.__getitem__, slice(None)).result(5), expected)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"compression": "gzip"},
        {"chunks": (50, 7)},
        {"chunks": (7, 20), "shuffle": True},
        {"chunks": (7, 20)},
    ],
)
@pytest.mark.parametrize("small_store", [2], indirect=True)
def test_a_store_of_format_1_that_another_program_has_repacked_reads_the_same(small_store, layout):
    path, expected = small_store
    as_format_1(path, dtype=">u4", **layout)
    np.testing.assert_array_equal(store.open_store(path).values[3:990], expected[3:990])


def test_a_store_is_read_where_there_is_no_preadv(small_store, monkeypatch):
    path, expected = small_store
    monkeypatch.delattr(os, "preadv", raising=False)
    np.testing.assert_array_equal(store.open_store(path).values[3:990], expected[3:990])


def test_a_store_cut_short_while_it_is_open_is_an_error(small_store):
    path, _ = small_store
    values = store.open_store(path).values
    os.truncate(path, 20_000)
    with pytest.raises(og.InputError, match="cut short"):
        values[:]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs LD_PRELOAD and g++")
def test_stores_and_models_work_where_the_file_system_has_no_locks(tmp_path):
    source = '#include <errno.h>\nextern "C" int flock(int, int) { errno = ENOLCK; return -1; }'
    library = tmp_path / "no_locks.so"
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=source, text=True, check=True
    )
    code = (
        "import h5py, omicsgpu as og, pytest, sys; stored, model = sys.argv[1:]\n"
        "og.simulate(n_samples=20, n_features=100, out=stored)\n"
        "og.train(stored, method='svm', out=model, device='cpu')\n"
        "assert len(og.load_model(model).predict(stored)) == 20\n"
        "with pytest.raises(OSError, match='No locks'): h5py.File(model + '.other', 'w')"
    )
    words = [sys.executable, "-c", code, tmp_path / "s.h5", tmp_path / "m.h5"]
    subprocess.run(words, env=os.environ | {"LD_PRELOAD": str(library)}, check=True)


def command(*words):
    return [sys.executable, "-m", "omicsgpu", *map(str, words)]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_kill_spoils_no_earlier_output(tmp_path, name):
    og.simulate(n_samples=200, n_features=30_000, out=tmp_path / "in.h5")
    out = tmp_path / "out" / "denoised.tsv.gz"
    out.parent.mkdir()
    out.write_text("earlier")
    with subprocess.Popen(
        command("denoise", tmp_path / "in.h5", "--out", out),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGHUP)
        ],
    ) as process:
        while process.poll() is None and not any(
            path.stat().st_size for path in out.parent.glob(".partial*")
        ):
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (-9 if name == "SIGKILL" else 130)
    assert out.read_text() == "earlier"
    assert name == "SIGKILL" or list(out.parent.iterdir()) == [out]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["convert"], "o.h5"),
        (["denoise"], "o.h5"),
        (["denoise"], "o.tsv"),
        (["train", "--method", "svm"], "o.h5"),
        (["evaluate", "--method", "svm", "--repeats", "20", "--no-report"], "metrics.json"),
    ],
)
def test_a_full_disk_spoils_no_earlier_output(tmp_path, words, name):
    import resource

    og.simulate(n_samples=60, n_features=3000, out=tmp_path / "in.h5")
    earlier = tmp_path / "out" / name
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    result = subprocess.run(
        command(*words, tmp_path / "in.h5", "--out", earlier.parent if "evaluate" in words else earlier),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert list(earlier.parent.iterdir()) == [earlier]
    assert earlier.read_text() == "earlier"
