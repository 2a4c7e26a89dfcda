"""The stand-in's accounts."""

import time
from importlib import import_module

import numpy as np
import pytest

import omicsgpu
from omicsgpu.cli import main
from omicsgpu.device import transfer
from omicsgpu.device.arrays import CUDA, checked_linalg
from omicsgpu.primitives.criteria import Contrasts, criteria
from omicsgpu.primitives.wavelets import wavedec
from tests.gpu import fake_cuda
from tests.gpu.checks import noise
from tests.gpu.usage import device_usage, stand_in_installed


@pytest.mark.parametrize(
    ("code", "calls", "launches", "synchronisations", "allocations", "bytes_up", "bytes_down"),
    [
        ("x.T[1:, None].reshape(-1, 4)[0, 0]", 4, 0, 0, 0, 0, 0),
        ("x.T.reshape(-1)", 2, 1, 0, 1, 0, 0),
        ("xp.empty(3)", 1, 0, 0, 1, 0, 0),
        ("xp.zeros(3)", 1, 1, 0, 1, 0, 0),
        ("xp.exp(2 * x, out=x)", 2, 2, 0, 1, 0, 0),
        ("x.fill(0)", 1, 1, 0, 0, 0, 0),
        ("xp.asarray(x).astype(float, copy=False)", 2, 0, 0, 0, 0, 0),
        ("xp.asarray(np.ones(5))", 1, 1, 0, 1, 40, 0),
        ("x[np.array([0, 2])]", 1, 2, 0, 1, 16, 0),
        ("x.get()", 1, 0, 1, 0, 0, 128),
        ("float(x.sum())", 2, 1, 1, 1, 0, 8),
        ("x[0].tolist()", 2, 0, 1, 0, 0, 32),
        ("x[x > 0]", 2, 2, 1, 2, 0, 0),
        ("x.__setitem__(x > 0, 0)", 2, 2, 1, 1, 0, 0),
        ("xp.unique(x)", 1, 1, 1, 1, 0, 0),
        ("xp.linalg.inv(x)", 1, 1, 0, 1, 0, 0),
        ("x.T @ x", 2, 1, 0, 1, 0, 0),
        ("x[None] @ x", 2, 1, 0, 1, 0, 0),
        ("x.T[None] @ x", 3, 2, 0, 2, 0, 0),
        ("xp.matmul(x[None], x.T)", 3, 2, 0, 2, 0, 0),
    ],
)
def test_counts(stand_in, code, calls, launches, synchronisations, allocations, bytes_up, bytes_down):
    names = {"xp": stand_in, "np": np, "x": stand_in.asarray(noise((4, 4)))}
    with device_usage() as usage:
        eval(code, names)
    assert (usage.calls, usage.launches, usage.synchronisations) == (calls, launches, synchronisations)
    assert (usage.allocations, usage.bytes_up, usage.bytes_down) == (allocations, bytes_up, bytes_down)


def test_checked_solvers_wait_for_their_status(stand_in):
    with checked_linalg(CUDA), device_usage() as usage:
        stand_in.linalg.cholesky(stand_in.eye(2))
    assert usage.synchronisations == 1


def test_memory_is_held_while_any_view_lives_and_runs_out(stand_in, monkeypatch):
    monkeypatch.setattr(fake_cuda.runtime, "free", 10_240)
    pool = stand_in.get_default_memory_pool()
    with device_usage() as usage:
        view = stand_in.zeros(1024)[:1]
        assert (pool.used_bytes(), stand_in.cuda.runtime.memGetInfo()[0]) == (8192, 2048)
        with pytest.raises(stand_in.cuda.memory.OutOfMemoryError):
            stand_in.empty(1024)
        del view
        stand_in.empty(1024)
    assert (pool.used_bytes(), usage.peak_bytes) == (0, 8192)


def test_time_is_shared_among_host_reading_and_device(stand_in):
    def slow_blocks():
        time.sleep(0.2)
        yield np.ones(1)

    with device_usage() as usage:
        time.sleep(0.1)
        list(transfer.uploaded(slow_blocks()))
        stand_in.cuda.get_current_stream().defer(lambda: time.sleep(0.3))
        stand_in.cuda.Device().synchronize()
    seconds = [usage.host_seconds, usage.reading_seconds, usage.device_seconds]
    np.testing.assert_allclose(seconds, [0.14, 0.24, 0.34], atol=0.06)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("trans", "NT")
def test_syrk_writes_one_triangle(cuda, trans, order, lower):
    syrk = import_module("cupy.cublas").syrk
    x = noise((3, 5))
    product = x @ x.T if trans == "N" else x.T @ x
    triangle = np.tril if lower else np.triu
    np.testing.assert_allclose(syrk(trans, cuda.asarray(x), lower=lower).get(), triangle(product), 1e-12)
    out = cuda.ones(product.shape, order=order)
    assert syrk(trans, cuda.asarray(x), out=out, alpha=2.0, beta=1.0, lower=lower) is out
    np.testing.assert_allclose(out.get(), 1 + 2 * triangle(product), 1e-12)


def test_cpu_bodies_give_the_kernels_results_and_launches(stand_in):
    contrasts = Contrasts([np.arange(875) % 3])
    contrasts.by_sample(CUDA)

    def run():
        x = stand_in.asarray(noise((2, 875)))
        with device_usage() as usage:
            results = [criteria(x, contrasts), *wavedec(x, "db8")]
        return np.concatenate([result.get().ravel() for result in results]), usage.launches

    emulated, launches = run()
    with stand_in_installed(emulate_kernels=False):
        values, counted_launches = run()
    np.testing.assert_allclose(values, emulated, 1e-9, 1e-12)
    assert counted_launches == launches


def test_the_command_line_says_when_the_gpu_is_full(nvrtc, monkeypatch, capsys):
    """With CuPy's own errors, which need no GPU to be raised."""

    def fail(**_):
        raise error

    monkeypatch.setitem(vars(omicsgpu), "doctor", fail)
    library_error = type("CUBLASError", (RuntimeError,), {"__module__": "cupy_backends.cuda.libs.cublas"})
    for error in (nvrtc.cuda.memory.OutOfMemoryError(512, 1024), library_error("CUBLAS_STATUS_ALLOC_FAILED")):
        assert main(["doctor"]) == 2
        said = capsys.readouterr().err
        assert "GPU is out of memory" in said and "--device cpu" in said and str(error)[:20] in said
