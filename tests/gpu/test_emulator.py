"""Level 3: the kernels pass in every thread order and under the sanitizers, and planted faults do not."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from omicsgpu.device import kernels
from tests.gpu import emulator
from tests.gpu.checks import check_every_path
from tests.gpu.criteria_checks import check_every_count_filter_path, check_every_criteria_path
from tests.gpu.gp_checks import check_inverse_cholesky, check_sites
from tests.gpu.scaling_checks import check_selection, check_sifting

CHECKS = {
    "cholesky.cu": check_inverse_cholesky,
    "probit.cu": check_sites,
    **dict.fromkeys(["wavedec.cu", "waverec.cu"], check_every_path),
    **dict.fromkeys(["sort.cu", "criteria.cu", "grade.cu"], check_every_criteria_path),
    "count_filter.cu": check_every_count_filter_path,
    "select.cu": check_selection,
    "sift.cu": check_sifting,
}
"""For each kernel file, a function that runs all its paths and compares the results with the CPU's."""

BARRIER = "__syncthreads();"
BARRIERS = [(file, i) for file in CHECKS for i in range(kernels.kernel_source(file).count(BARRIER))]


def run(body, threads=64, shared_bytes=256):
    """Launch one block on the values 0, 1, 2, ... in `x`. `t` is the thread and `s` its shared memory."""
    source = f"""__global__ void planted(float* x) {{
        const int t = threadIdx.x;
        float* s = reinterpret_cast<float*>(dynamic_shared);
        {body}
    }}"""
    values = np.arange(threads, dtype=np.float32)
    address = np.array(values.ctypes.data, np.uint64)
    emulator.EmulatedKernel(source, "planted").run((1,), (threads,), [address], shared_bytes)
    return values


def sanitized(statement):
    program = (
        "import sys; from tests.gpu import fake_cupy; from tests.gpu.test_emulator import CHECKS, run\n"
        f"sys.modules.update(fake_cupy.modules())\n{statement}"
    )
    root, environment = Path(__file__).parents[2], emulator.sanitized_environment()
    return subprocess.run(
        [sys.executable, "-c", program], cwd=root, env=environment, capture_output=True, text=True
    )


def test_every_kernel_file_has_a_check(stand_in):
    assert set(CHECKS) == {path.name for path in kernels.kernel_folder().glob("*.cu")}


@pytest.mark.parametrize("order", emulator.ORDERS)
def test_kernels_pass_in_any_thread_order(stand_in, monkeypatch, order):
    monkeypatch.setattr(emulator, "thread_order", order)
    for check in set(CHECKS.values()):
        check()


def test_kernels_pass_under_the_sanitizers(stand_in):
    result = sanitized("for check in set(CHECKS.values()): check()")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("file", "removed"), BARRIERS)
def test_removing_any_one_barrier_fails_the_check(stand_in, monkeypatch, file, removed):
    intact = kernels.kernel_source
    pieces = intact(file).split(BARRIER)
    damaged = f"{BARRIER.join(pieces[: removed + 1])};{BARRIER.join(pieces[removed + 1 :])}"
    monkeypatch.setattr(kernels, "kernel_source", lambda name: damaged if name == file else intact(name))
    with pytest.raises(AssertionError, match="an error of"):
        for order in emulator.ORDERS:
            monkeypatch.setattr(emulator, "thread_order", order)
            CHECKS[file]()


def test_warp_operations(stand_in):
    t = np.arange(64)
    expected = {
        "__shfl_sync(~0u, x[t], 3, 8)": t // 8 * 8 + 3,
        "__shfl_up_sync(~0u, x[t], 2)": np.where(t % 32 >= 2, t - 2, t),
        "__shfl_down_sync(~0u, x[t], 5, 16)": np.where(t % 16 < 11, t + 5, t),
        "__shfl_xor_sync(~0u, x[t], 6)": t ^ 6,
        "__popc(__ballot_sync(~0u, t < 37))": np.where(t < 32, 32, 5),
        "__all_sync(~0u, t < 37) + 2 * __any_sync(~0u, t > 60)": np.where(t < 32, 1, 2),
        "t % 2 ? __shfl_sync(0xaaaaaaaa, t, 1) : __shfl_sync(0x55555555, t, 2)": t // 32 * 32 + 2 - t % 2,
    }
    for expression, values in expected.items():
        np.testing.assert_array_equal(run(f"x[t] = {expression};"), values, expression)


def test_static_shared_memory_and_atomics(stand_in):
    body = "__shared__ int n; if (!t) n = 0; __syncthreads(); atomicAdd(&n, t); __syncthreads(); x[t] = n;"
    assert set(run(body)) == {2016}


@pytest.mark.parametrize(
    "body",
    [
        "x[t] = s[t];",
        "s[t] = t; x[t] = s[t ^ 1];",
        "s[t] = t; __syncwarp(); x[t] = s[t ^ 32];",
        "if (t % 32 < 16) x[t] = __shfl_down_sync(0xffff, x[t], 1);",
    ],
)
def test_a_value_that_may_not_be_there_is_nan(stand_in, body):
    assert np.isnan(run(body)).any()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (t < 40) __syncthreads();", "same barrier"),
        ("if (t < 32) __syncthreads();\n else __syncthreads();", "same barrier"),
        ("if (t) __syncwarp(); __syncthreads();", "never comes"),
        ("__syncwarp(1);", "its own mask"),
        ("s[t + 1] = 0;", "end of shared memory"),
    ],
)
def test_undefined_behaviour_is_refused(stand_in, body, message):
    with pytest.raises(emulator.EmulatorError, match=message):
        run(body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[t] = x[t + 1];", "heap-buffer-overflow"),
        ("x[t] = s[t + 1];", "use-after-poison"),
        ("x[t] = t * 100000000;", "signed integer overflow"),
        ("x[t] = *reinterpret_cast<double*>(s + t / 2);", "misaligned"),
    ],
)
def test_the_sanitizers_catch(stand_in, body, message):
    result = sanitized(f"run({body!r}, threads=512, shared_bytes=2048)")
    assert result.returncode != 0 and message in result.stderr
