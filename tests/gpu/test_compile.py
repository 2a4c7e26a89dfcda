"""Level 2: every instantiation compiles for the oldest and the target architecture, in registers alone."""

import io
import re

import pytest

from omicsgpu.device import linalg
from omicsgpu.device.kernels import COMPILER_OPTIONS, kernel_folder, kernel_source
from omicsgpu.primitives import (
    count_filter_cuda,
    criteria_cuda,
    probit,
    selection_cuda,
    trimmed_mean_cuda,
    wavelets_cuda,
)

LAUNCHERS = (wavelets_cuda, criteria_cuda, count_filter_cuda, selection_cuda, trimmed_mean_cuda)
KERNELS = [kernel for module in LAUNCHERS for kernel in module.all_kernels()]
KERNELS += [linalg.KERNEL, probit.KERNEL]
FILES = sorted(path.name for path in kernel_folder().glob("*.cu"))


def local_memory(cupy, source, expressions, architecture):
    """Each kernel's bytes of stack, spill stores and spill loads. CuPy's public compiler needs a GPU."""
    options = (
        *cupy._core.core.assemble_cupy_compiler_options(COMPILER_OPTIONS),
        *("-ftz=true", f"-arch={architecture}", "--device-as-default-execution-space", "--ptxas-options=-v"),
        # A build served from the driver's cache would come with no report.
        "--no-cache",
    )
    log = io.StringIO()
    program = cupy.cuda.compiler._NVRTCProgram(
        source, "kernel.cu", name_expressions=expressions, method="cubin"
    )
    _, symbols = program.compile(options, log)
    assert "warning" not in log.getvalue()
    reports = dict(re.findall(r"Function properties for (\w+)\n(.*)", log.getvalue()))
    return {
        name: [int(n) for n in re.findall(r"(\d+) bytes", reports[symbols[name]])] for name in expressions
    }


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile_without_spills(nvrtc, file, architecture):
    expressions = [kernel.expression for kernel in KERNELS if kernel.file == file]
    used = local_memory(nvrtc, kernel_source(file), expressions, architecture)
    assert used == {name: [0, 0, 0] for name in expressions}


@pytest.mark.kernel
def test_every_kernel_is_listed():
    pattern = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)"
    defined = {(file, name) for file in FILES for name in re.findall(pattern, kernel_source(file))}
    assert defined == {(kernel.file, kernel.name) for kernel in KERNELS}


def test_a_spill_is_seen(nvrtc):
    source = """
    __global__ void __launch_bounds__(1024) crowded(volatile double* x) {
        double held[64];
        for (int i = 0; i < 64; ++i) held[i] = x[i];
        for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
    }"""
    assert min(local_memory(nvrtc, source, ["crowded"], "sm_90")["crowded"]) > 0
