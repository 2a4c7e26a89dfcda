"""Checks that call something else: the probe of the card, the kernels' benchmarks, pytest and the sanitizer."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from benchmarks.gpu_check.rehearsal import gpu_in_use, is_rehearsal
from benchmarks.gpu_check.table import FAILED, PASSED, SKIPPED, Result
from omicsgpu.device.arrays import CUDA, cuda_problem

if TYPE_CHECKING:
    from benchmarks.harness import Row

_PYTEST_OPTIONS = ["-q", "-m", "kernel", "-p", "tests.gpu.missing_packages"]


def card() -> Iterator[Result]:
    with gpu_in_use():
        if problem := cuda_problem():
            yield Result(FAILED, problem)
        elif is_rehearsal():
            yield Result(
                PASSED, "a rehearsal on the stand-in, with small cohorts: no time here means anything"
            )
        else:
            name = CUDA.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
            yield Result(PASSED, f"{name}, with CuPy {CUDA.xp.__version__}")


def _timing(row: "Row") -> Result:
    """The benchmarks raise on a wrong answer. A missed target is only noted."""
    notes = []
    if row.peer is not None:
        ratio = row.peer.seconds / row.ours.seconds
        notes.append(f"{ratio:.3g}× the speed of {row.peer_name}")
        if row.ratio is not None:
            notes.append(f"target of {row.ratio:g}× {'met' if ratio >= row.ratio else 'missed'}")
    if row.seconds is not None:
        notes.append(f"target of {row.seconds:g} s {'met' if row.ours.seconds <= row.seconds else 'missed'}")
    return Result(PASSED, "; ".join(notes), row.name, gpu_seconds=row.ours.seconds)


def kernels(case: str) -> Iterator[Result]:
    """The rows of a function of `benchmarks.gpu` that have something to be compared with."""
    from benchmarks import gpu
    from benchmarks.harness import EXONS, Data

    shape = (25, 60) if is_rehearsal() else EXONS
    data = Data(shape, Path(tempfile.gettempdir()), CUDA, quick=True)
    with gpu_in_use(emulate_kernels=True), patch.object(gpu, "REPEATS", 1 if is_rehearsal() else gpu.REPEATS):
        yield from (_timing(row) for row in getattr(gpu, case)(data) if row.peer is not None)


def _outcome(command: list[str]) -> Result:
    """The last line of pytest, or of the sanitizer, is its summary."""
    import_module("pytest")
    import_module("hypothesis")
    last_line = ""
    any_passed = False
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            print(line, end="")
            last_line = line.strip("= \n") or last_line
            any_passed = any_passed or " passed" in line
    if process.returncode:
        return Result(FAILED, last_line)
    return Result(PASSED if any_passed else SKIPPED, last_line)


def tests(*files: str) -> Iterator[Result]:
    yield _outcome([sys.executable, "-m", "pytest", *_PYTEST_OPTIONS, *(f"tests/{name}" for name in files)])


def cuml() -> Iterator[Result]:
    import_module("cuml")
    yield from tests("gpu/test_cuml_svc.py")


def sanitized(tool: str) -> Iterator[Result]:
    if not shutil.which("compute-sanitizer"):
        yield Result(SKIPPED, "compute-sanitizer is not on the PATH")
    elif is_rehearsal():
        yield Result(SKIPPED, "compute-sanitizer needs a real card")
    else:
        yield _outcome(["scripts/sanitize.sh", tool, sys.executable, "tests/gpu/test_small_checks.py"])
