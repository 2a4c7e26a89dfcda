"""A strict stand-in for `cuml.svm.SVC` on a precomputed kernel, solved by libsvm."""

import sys
import warnings
from types import ModuleType

import numpy as np


class FakeCuml(ModuleType):
    """The module `cuml`. Set `stop_after` to make each fit stop, silently, after that many iterations.

    Set `error` to an exception to make each fit raise it.
    """

    def __init__(self):
        super().__init__("cuml")
        self.__path__ = []
        self.__version__ = "stand-in"
        self.stop_after = None
        self.error = None
        self.fits = []
        self.svm = ModuleType("cuml.svm")
        self.svm.SVC = type("SVC", (_SVC,), {"_module": self})


class _SVC:
    def __init__(
        self,
        *,
        C=1.0,
        kernel="rbf",
        gamma="scale",
        tol=1e-3,
        cache_size=1024.0,
        max_iter=-1,
        class_weight=None,
        output_type=None,
    ):
        if kernel != "precomputed" or output_type not in (None, "numpy", "cupy"):
            raise NotImplementedError(
                "The stand-in takes a precomputed kernel, and gives NumPy or CuPy arrays."
            )
        self.C, self.tol, self.max_iter, self.class_weight = C, tol, max_iter, class_weight
        self.gamma, self.cache_size, self.output_type = gamma, cache_size, output_type

    def fit(self, X, y):
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import SVC

        cupy = sys.modules["cupy"]
        if not isinstance(X, cupy.ndarray) or X.dtype != np.float64:
            raise TypeError("The kernel must be float64 and on the device, or it would be copied or rounded.")
        y = cupy.asnumpy(y)
        if X.shape != (len(y), len(y)) or len(np.unique(y)) != 2:
            raise ValueError("A precomputed kernel must be square, with exactly two classes.")
        if self._module.error:
            raise self._module.error
        if self.gamma == "scale":
            self._gamma = 1 / (X.shape[1] * float(X.var()))
        max_iter = self._module.stop_after or self.max_iter
        solver = SVC(
            C=self.C, kernel="precomputed", tol=self.tol, max_iter=max_iter, class_weight=self.class_weight
        )
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        solver.fit(X.get(), y)
        output = np.asarray if self.output_type == "numpy" else cupy.asarray
        self.support_, self.dual_coef_ = output(solver.support_), output(solver.dual_coef_)
        self.intercept_, self.fit_status_ = output(solver.intercept_), 0
        self._module.fits.append(self)
        return self
