"""A pytest plugin for `scripts/gpu_check.sh`: a test that needs a package which the machine lacks is skipped.

A machine with a GPU may have no network to install it from. Elsewhere such a test must fail.
"""

import pytest

from benchmarks.gpu_check.worker import missing_package


def _skip_if_lacking(report, call):
    if call.excinfo is None:
        return
    error = call.excinfo.value
    # On collecting a file, pytest wraps the error in one of its own.
    if package := missing_package(error) or missing_package(error.__cause__):
        report.outcome = "skipped"
        report.longrepr = (report.fspath, 0, f"{package} is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    _skip_if_lacking(report, call)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _skip_if_lacking(report, report.call)
    return report
