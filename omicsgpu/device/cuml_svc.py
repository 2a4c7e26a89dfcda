"""The SVM's dual problem, solved on the GPU by cuML."""

from functools import cache
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.memory import budget
from omicsgpu.messages import logger, notice

_ITERATIONS_PER_SAMPLE = 1000
_TOLERANCE = 1e-4
_MIB = 1 << 20


@cache
def cuml_available() -> bool:
    """Whether cuML can be used. One that is installed but fails to import gets a notice, once."""
    # Importing cuML gives CuPy an allocator with no pool. Every array would then cost a cudaMalloc and a
    # cudaFree, which waits for the device, and the memory budget would not count it.
    cuda = CUDA.xp.cuda
    allocator = cuda.get_allocator()
    try:
        import_module("cuml")
        import_module("cuml.svm")
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == "cuml"):
            notice(
                f"cuML is installed but cannot be imported ({type(error).__name__}: {error}), so the SVM "
                "is solved without it. Install the cuML built for your CUDA version, or remove it."
            )
        return False
    finally:
        if cuda.get_allocator() is not allocator:
            cuda.set_allocator(allocator)
    return True


def cuml_dual(kernel: Array, signs: np.ndarray, bounds: np.ndarray) -> np.ndarray | None:
    """Each sample's alpha × sign, on the host, and zero off the support. None, with a warning, if cuML fails.

    `kernel` is a float64 n × n device array. `signs` (both of ±1) and `bounds` (alpha's upper bound, the
    same for all samples of a sign) are on the host. The answer is loose, and cuML can stop short of even
    its tolerance without saying so: the caller must finish it.
    """
    try:
        return _solved(kernel, signs > 0, bounds)
    except Exception as error:
        # Its C++ errors go on with a stack trace.
        reason = str(error).partition("\n")[0]
        logger.warning(
            "cuML's SVC failed (%s: %s), so the SVM is solved without it.", type(error).__name__, reason
        )
        return None


def _solved(kernel: Array, positive: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    # cuML allocates outside CuPy's pool, and needs room for a copy of the kernel beside its cache of rows.
    CUDA.xp.get_default_memory_pool().free_all_blocks()
    cache_bytes = max(0, min(kernel.nbytes, (budget().device - kernel.nbytes) // 2))
    solver = import_module("cuml.svm").SVC(
        kernel="precomputed",
        C=1.0,
        # It has no effect on a precomputed kernel, but the default divides by the kernel's variance.
        gamma=1.0,
        class_weight={0: float(bounds[~positive][0]), 1: float(bounds[positive][0])},
        tol=_TOLERANCE,
        cache_size=cache_bytes / _MIB,
        max_iter=_ITERATIONS_PER_SAMPLE * max(len(positive), 100),
        output_type="numpy",
    )
    # cuML works on a stream of its own.
    CUDA.xp.cuda.get_current_stream().synchronize()
    solver.fit(kernel, positive.astype(np.int32))
    dual = np.zeros(len(positive))
    dual[solver.support_] = np.ravel(solver.dual_coef_)
    if not np.isfinite(dual).all():
        raise ArithmeticError("its answer is not finite")
    return dual
