"""BLAS's own threads spin while they wait, so a command lets them start only where the matrices are large."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from omicsgpu.device.choice import Work
from omicsgpu.engine.running import running


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.mark.parametrize(("n_samples", "n_threads"), [(900, 1), (3000, 2)])
def test_only_many_samples_get_the_threads_and_the_caller_gets_them_back(n_samples, n_threads):
    with threadpool_limits(2):
        with running(device="cpu") as resources:
            resources.engine(Work(n_samples * 1000), n_samples)
            assert blas_threads() == n_threads
        assert blas_threads() == 2
