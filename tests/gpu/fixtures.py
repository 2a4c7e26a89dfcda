"""A pytest plugin: the fixtures `cuda`, `device` and `cuml`, and the `kernel` mark on tests that use them."""

import os
import shutil
import sys
from functools import cache
from importlib import import_module, util

import pytest

from omicsgpu.device.arrays import cuda_problem
from omicsgpu.device.cuml_svc import cuml_available
from tests.gpu.fake_cuml import FakeCuml
from tests.gpu.usage import imported_as, stand_in_installed

REAL_GPU = os.environ.get("OMICSGPU_REAL_GPU") == "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cuda", "stand_in", "nvrtc"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.kernel)


def pytest_ignore_collect(collection_path):
    """These import CuPy, and hold no doctests."""
    return (collection_path.parent.name == "gpu" and collection_path.name.startswith("fake_")) or None


def lacking(reason):
    """A laptop may lack a tool. CI may not, or it would pass with the GPU code unchecked."""
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)


@pytest.fixture
def nvrtc():
    """The real CuPy, with a compiler that works."""
    if problem := _nvrtc_problem():
        lacking(problem)
    return sys.modules["cupy"]


@pytest.fixture
def stand_in():
    """The stand-in for CuPy, even where there is a GPU. cuML appears not to be installed."""
    if sys.platform != "linux" or not shutil.which("g++"):
        lacking("the kernel emulator needs Linux and g++")
    try:
        import_module("tests.gpu.fake_cupy")
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        lacking("CuPy is not installed, and the stand-in takes its signatures from it")
    with stand_in_installed() as cupy:
        yield cupy


@pytest.fixture
def cuda(request):
    """The `cupy` module in force: the stand-in, or with OMICSGPU_REAL_GPU=1 the real one."""
    if not REAL_GPU:
        return request.getfixturevalue("stand_in")
    if problem := cuda_problem():
        pytest.fail(f"OMICSGPU_REAL_GPU is set, but {problem}")
    return sys.modules["cupy"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.kernel)])
def device(request):
    """The name of each device in turn."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def cuml(request, cuda):
    """The `cuml` module in force: the stand-in, or with OMICSGPU_REAL_GPU=1 the real one if it is installed."""
    if not (REAL_GPU and util.find_spec("cuml")):
        return request.getfixturevalue("cuml_stand_in")
    if not cuml_available():
        pytest.fail("cuML is installed, but cannot be imported.")
    return sys.modules["cuml"]


@pytest.fixture
def cuml_stand_in(cuda):
    """The stand-in for cuML, installed. `fits` lists its fitted solvers; `stop_after` cuts them short."""
    module = FakeCuml()
    with imported_as({"cuml": module, "cuml.svm": module.svm}):
        yield module


@cache
def _nvrtc_problem():
    try:
        import cupy  # noqa: F401
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        return f"CuPy and NVRTC are needed to compile kernels ({error})"
    return ""
