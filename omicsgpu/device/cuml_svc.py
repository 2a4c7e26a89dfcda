"""The SVM's dual problem, solved on the GPU by cuML."""

from functools import cache
from importlib import import_module

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.messages import notice

_ITERATIONS_PER_SAMPLE = 1000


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
                f"cuML is installed but cannot be imported ({type(error).__name__}: {error}), so libsvm "
                "solves the SVM. Install the cuML built for your CUDA version, or remove it."
            )
        return False
    finally:
        if cuda.get_allocator() is not allocator:
            cuda.set_allocator(allocator)
    return True


def cuml_dual(kernel: Array, signs: np.ndarray, bounds: np.ndarray, *, tolerance: float = 1e-8) -> np.ndarray:
    """Each sample's alpha × sign, on the host, and zero off the support.

    `kernel` is a float64 n × n device array. `signs` (both of ±1) and `bounds` (alpha's upper bound, the
    same for all samples of a sign) are on the host. cuML can stop short of the optimum without saying so:
    the caller must check the result.
    """
    positive = signs > 0
    solver = import_module("cuml.svm").SVC(
        kernel="precomputed",
        C=1.0,
        class_weight={0: float(bounds[~positive][0]), 1: float(bounds[positive][0])},
        tol=tolerance,
        max_iter=_ITERATIONS_PER_SAMPLE * max(len(signs), 100),
        output_type="numpy",
    )
    # cuML works on a stream of its own.
    CUDA.xp.cuda.get_current_stream().synchronize()
    solver.fit(kernel, positive.astype(np.int32))
    dual = np.zeros(len(signs))
    dual[solver.support_] = np.ravel(solver.dual_coef_)
    return dual
