"""Level 4: the stand-in runs valid CuPy code, and refuses what would fail or misbehave on a GPU."""

from importlib import import_module
from inspect import getsource

import numpy as np
import pytest
import scipy.special

from omicsgpu.device import transfer
from omicsgpu.device.arrays import CUDA, checked_linalg, to_host
from omicsgpu.device.choice import choose_device
from tests.gpu.checks import noise
from tests.gpu.fake_cuda import StreamRaceError
from tests.gpu.fixtures import lacking

VALID = [
    "x @ x.T - 2 * x.mean(axis=1, keepdims=True) ** 2",
    "np.float64(2) * x + (np.float64(0) < x)",
    "np.exp(x) + np.sum(x)",
    "x.sum() / x.std(ddof=1)",
    "x[np.array([2, 0])][:, [1, 3]] + x[x > 0].max()",
    "x[xp.ix_(xp.arange(2), xp.asarray([3, 1]))]",
    "xp.einsum('ij,kj->ik', x, x)",
    "xp.where(x > 0, x, 0.0).astype('float32', copy=False).reshape(-1, 3)",
    "xp.concatenate([x, xp.zeros_like(x)], axis=1).cumsum(axis=0)",
    "xp.take_along_axis(x, x.argsort(axis=1), 1)",
    "xp.add.reduceat(x, [0, 2], axis=1)",
    "xp.maximum(x, 0, out=x)",
    "xp.linalg.eigh(x @ x.T)[0]",
    "abs(xp.linalg.qr(x.T)[0])",
    "xp.linalg.solve(xp.stack([x @ x.T] * 2), xp.stack([x, -x]))",
    "xp.count_nonzero(x)",
]

MISTAKES = [
    "np.asarray(x)",
    "np.ones(9)[xp.arange(2)]",
    "scipy.linalg.eigh(x @ x.T)",
    "x + np.ones(5)",
    "np.ones(5) * x",
    "x @ np.ones(5)",
    "x + [1, 2, 3, 4, 5]",
    "x.__setitem__(0, np.ones(5))",
    "xp.sum(np.ones(5))",
    "xp.sum([1, 2])",
    "xp.concatenate([x, np.ones((1, 5))])",
    "xp.einsum('ij,j', x, np.ones(5))",
    "x.sum(where=x > 0)",
    "x.max(initial=0)",
    "xp.divide(x, x, where=x > 0)",
    "xp.linalg.cholesky(x @ x.T, upper=True)",
    "xp.linalg.eigh(x @ x.T).eigenvalues",
    "xp.linalg.solve(xp.stack([x @ x.T] * 2), x)",
    "xp.minimum.accumulate(x)",
    "xp.argsort(x, kind='quicksort')",
    "x.T.sort()",
    "x.__setitem__(xp.asarray([0, 0]), x[1:])",
    "xp.zeros((x > 0).sum())",
    "range((x > 0).sum())",
    "xp.errstate(divide='ignore')",
    "xp.asarray(['a'])",
    "x.flags.writeable",
    "import_module('cupyx.scipy.special').stdtr(x, x)",
]

SCALE = """extern "C" __global__ void scale(float* x, int n, float by) {
    if (threadIdx.x < n) x[threadIdx.x] *= by;
}"""


@pytest.mark.parametrize("code", VALID)
def test_valid_code_gives_numpys_result_on_the_device(cuda, code):
    result = eval(code, globals() | {"xp": cuda, "x": cuda.asarray(noise((3, 5)))})
    assert isinstance(result, cuda.ndarray)
    np.testing.assert_allclose(result.get(), eval(code, globals() | {"xp": np, "x": noise((3, 5))}), 1e-10)


@pytest.mark.parametrize("code", MISTAKES)
def test_mistakes_are_refused(stand_in, code):
    import_module("scipy.linalg")
    with pytest.raises((TypeError, AttributeError, ValueError, IndexError)):
        eval(code, globals() | {"xp": stand_in, "x": stand_in.asarray(noise((3, 5)))})


def test_cupyx(cuda):
    x = noise((3, 5))
    factor = cuda.linalg.cholesky(cuda.asarray(x @ x.T))
    solved = import_module("cupyx.scipy.linalg").solve_triangular(factor, cuda.asarray(x), lower=True)
    np.testing.assert_allclose(to_host(factor @ solved), x, 1e-10)
    normal = import_module("cupyx.scipy.special").ndtr(cuda.asarray(x))
    np.testing.assert_allclose(normal.get(), scipy.special.ndtr(x), 1e-10)


def test_auto_chooses_the_gpu(cuda):
    assert choose_device("auto") == CUDA


def test_memory_is_neither_cleared_nor_shared_with_the_host(stand_in):
    assert np.isnan(stand_in.empty(3).get()).all()
    host = np.zeros(3)
    array = stand_in.asarray(host)
    array += 1
    array.get()[:] = 5
    assert (host == 0).all() and (array.get() == 1).all()


def test_solver_failures_are_silent_unless_checked(stand_in):
    assert np.isnan(stand_in.linalg.cholesky(-stand_in.eye(2)).get()).all()
    with checked_linalg(CUDA), pytest.raises(np.linalg.LinAlgError):
        stand_in.linalg.cholesky(-stand_in.eye(2))


def test_copies_run_as_late_as_they_may(stand_in):
    pinned = np.frombuffer(stand_in.cuda.alloc_pinned_memory(8))
    array, stream = stand_in.empty(1), stand_in.cuda.Stream(non_blocking=True)
    with pytest.raises(StreamRaceError):
        array.set(pinned, stream)
    stream.wait_event(stand_in.cuda.get_current_stream().record())
    array.set(pinned, stream)
    assert np.isnan(array.item())
    pinned[0] = 7
    stand_in.cuda.get_current_stream().wait_event(stream.record())
    assert array.item() == 7


@pytest.mark.parametrize(
    "wait",
    [
        "self._copied.synchronize()",
        "cuda.get_current_stream().wait_event(copied)",
        "copy_stream.wait_event(cupy.cuda.get_current_stream().record())",
    ],
)
def test_uploads_fail_without_any_one_of_their_waits(stand_in, wait):
    source, damaged = getsource(transfer), {}
    assert wait in source
    exec(source.replace(wait, "pass"), damaged)
    with pytest.raises((AssertionError, StreamRaceError)):
        for collect in (iter, list):
            arrays = collect(damaged["uploaded"](np.full(1, float(i)) for i in range(6)))
            assert [array.item() for array in arrays] == list(range(6))


def test_raw_kernels_refuse_what_cupy_would_pass_unchecked(stand_in):
    scale = stand_in.RawModule(code=SCALE).get_function("scale")
    x, n, by = stand_in.ones(4, np.float32), np.int32(2), np.float32(3)
    scale((1,), (4,), (x, n, by))
    assert x.tolist() == [3, 3, 1, 1]
    for arguments in [
        (x, 2, by),
        (x, n, 3.0),
        (x[::2], n, by),
        (x.get(), n, by),
        (x.astype(float), n, by),
        (x, n),
    ]:
        with pytest.raises((TypeError, ValueError)):
            scale((1,), (4,), arguments)
    for grid, block, shared in [
        ((0,), (4,), 0),
        ((1, 65536), (4,), 0),
        ((1,), (33, 32), 0),
        ((1,), (4,), 49153),
    ]:
        with pytest.raises(ValueError, match="INVALID_VALUE"):
            scale(grid, block, (x, n, by), shared_mem=shared)


@pytest.mark.kernel
@pytest.mark.parametrize(("ci", "validation"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_tool_fails_only_in_ci(monkeypatch, ci, validation):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        lacking("no compiler")
    assert raised.type is validation.Exception
