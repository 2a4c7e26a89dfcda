"""The kernels of the solvers, filter and normalisations, in few enough launches for `compute-sanitizer`."""

import pytest

from tests.gpu.criteria_checks import check_every_count_filter_path
from tests.gpu.gp_checks import check_inverse_cholesky, check_sites
from tests.gpu.scaling_checks import check_selection, check_sifting


@pytest.mark.parametrize(
    "check",
    [check_inverse_cholesky, check_sites, check_selection, check_sifting, check_every_count_filter_path],
)
def test_kernel(cuda, check):
    check()
