import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.gpu.fixtures"]

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

SLOW = (
    "tests/gpu/test_compile.py::test_kernels_compile_without_spills[wave",
    "tests/gpu/test_emulator.py::test_kernels_pass_under_the_sanitizers",
    "tests/gpu/test_emulator.py::test_removing_any_one_barrier_fails_the_check",
    "tests/gpu/test_emulator.py::test_the_sanitizers_catch",
    "tests/test_benchmarks.py",
    "tests/test_device_budget.py::TestCounts::test_batches_keep_within_the_cards_memory",
    "tests/test_device_budget.py::TestCounts::test_the_default_methods",
    "tests/test_docs.py::test_the_examples_run[comparisons.md]",
    "tests/test_docs.py::test_the_examples_run[tutorial.md]",
)
"""Tests whose IDs start so are slow, as are those that carry the mark themselves."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of real cohorts, formats and reference values."""
    folder = os.environ.get("OMICSGPU_TEST_DATA")
    if not folder:
        pytest.skip("OMICSGPU_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def few_trees(request, monkeypatch):
    """RUSBoost and the random forest with few trees, except in a test whose name says `full_size`."""
    from omicsgpu.methods.classify import forest, peers

    if "full_size" not in request.node.name:
        build = peers.rusboost
        monkeypatch.setattr(peers, "rusboost", lambda labels: build(labels).set_params(n_estimators=8))
        monkeypatch.setattr(forest, "N_TREES", 8)
        monkeypatch.setattr(forest, "N_TRIAL_TREES", 3)
