import sys

import numpy as np
import pytest

from omicsgpu.device.cuml_svc import cuml_available, cuml_dual
from omicsgpu.device.memory import Budget, within
from tests.gpu.checks import noise

SIGNS = np.where(np.arange(40) % 4 == 0, 1.0, -1.0)
BOUNDS = np.where(SIGNS > 0, 1.5, 0.5)
POINTS = noise((40, 3)) + 0.5 * SIGNS[:, None]
KERNEL = POINTS @ POINTS.T


def violation(dual):
    """The largest gain from moving weight between two samples; at the optimum there is none."""
    gradient, low, high = SIGNS - KERNEL @ dual, np.minimum(SIGNS * BOUNDS, 0), np.maximum(SIGNS * BOUNDS, 0)
    assert abs(dual.sum()) < 1e-10 and (low <= dual).all() and (dual <= high).all()
    return gradient[dual < high].max() - gradient[dual > low].min()


def test_the_dual_is_optimal_within_each_classs_bound(cuda, cuml):
    assert cuml_available()
    dual = cuml_dual(cuda.asarray(KERNEL), SIGNS, BOUNDS)
    assert isinstance(dual, np.ndarray) and dual.dtype == np.float64
    assert (dual.min(), dual.max()) == (-0.5, 1.5) and (dual == 0).any()
    # Twice the tolerance, since libsvm, behind the stand-in, rounds the kernel to float32.
    assert violation(dual) < 2e-4


def test_a_constant_kernel_is_solved(cuda, cuml):
    dual = cuml_dual(cuda.ones((40, 40)), SIGNS, BOUNDS)
    np.testing.assert_allclose(dual, SIGNS * BOUNDS)


def test_its_cache_and_its_steps_are_bounded(stand_in, cuml_stand_in):
    kernel = stand_in.asarray(KERNEL)
    with within(Budget(3 * KERNEL.nbytes, given=True)):
        cuml_dual(kernel, SIGNS, BOUNDS)
    [fit] = cuml_stand_in.fits
    assert 0 < fit.cache_size * 2**20 <= KERNEL.nbytes
    assert fit.max_iter > 0


@pytest.mark.parametrize(
    "error", [RuntimeError("SMO error: NaN found\n#1 in libcuml.so"), MemoryError("bad_alloc")]
)
def test_a_failure_is_a_warning_and_no_answer(cuda, cuml_stand_in, caplog, error):
    cuml_stand_in.error = error
    assert cuml_dual(cuda.asarray(KERNEL), SIGNS, BOUNDS) is None
    assert str(error)[:9] in caplog.text and "libcuml.so" not in caplog.text


def test_the_stand_in_can_stop_early_without_saying_so(cuda, cuml_stand_in):
    cuml_stand_in.stop_after = 2
    assert violation(cuml_dual(cuda.asarray(KERNEL), SIGNS, BOUNDS)) > 0.1
    assert cuml_stand_in.fits[0].fit_status_ == 0


def test_the_stand_in_refuses_mistakes(cuda, cuml_stand_in):
    solver = cuml_stand_in.svm.SVC(kernel="precomputed")
    kernel = cuda.asarray(KERNEL)
    for x, y in [
        (KERNEL, SIGNS),
        (kernel.astype("f"), SIGNS),
        (kernel[:, :3], SIGNS),
        (kernel, np.arange(40) % 3),
    ]:
        with pytest.raises((TypeError, ValueError)):
            solver.fit(x, y)
    with pytest.raises(TypeError):
        cuml_stand_in.svm.SVC(kernel="precomputed", probability=True)


def test_no_cuml_is_no_news(stand_in, caplog):
    assert not cuml_available()
    assert not caplog.text


@pytest.mark.parametrize("code", ["import libcuml_absent", "raise OSError('libcuml_absent')"])
def test_a_broken_cuml_is_reported(stand_in, monkeypatch, tmp_path, caplog, code):
    (tmp_path / "cuml.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cuml")
    assert not cuml_available()
    assert "cannot be imported" in caplog.text and "libcuml_absent" in caplog.text


def test_importing_cuml_leaves_cupy_its_memory_pool(stand_in, monkeypatch, tmp_path):
    (tmp_path / "cuml.py").write_text("import cupy; cupy.cuda.set_allocator(print)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cuml")
    monkeypatch.setitem(sys.modules, "cuml.svm", sys)
    allocator = stand_in.cuda.get_allocator()
    assert cuml_available()
    assert stand_in.cuda.get_allocator() is allocator
