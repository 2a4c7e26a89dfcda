"""The dual of the two-class C-SVM, solved to 1e-8 in float64.

Variables are `dual` = alpha × sign. They minimise dualᵀ K dual / 2 − signsᵀ dual, and sum to zero.
"""

from functools import cache
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.messages import logger

TOLERANCE = 1e-8
_LIBSVM_TOLERANCE = 1e-4
_LIBSVM_SWEEPS = 1000
_CUML_ACCEPTED = 1e-2


@cache
def _libsvm() -> Any:
    from sklearn.svm import SVC

    class BoundedSVC(SVC):
        def _warn_from_fit_status(self) -> None:
            """Stopping at the iteration limit is no fault: `_finish` goes on from there."""

    return BoundedSVC


def libsvm_dual(kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    machine = _libsvm()(
        kernel="precomputed", tol=_LIBSVM_TOLERANCE, max_iter=_LIBSVM_SWEEPS * len(signs), random_state=0
    )
    machine.fit(kernel, signs, sample_weight=bounds)
    dual = np.zeros(len(signs))
    dual[machine.support_] = machine.dual_coef_[0]
    return dual


def _movable(wanted: np.ndarray, dual: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intercept that each sample wants, among those whose dual can rise, and those whose dual can fall.

    A dual within rounding of its bound is at it; otherwise rounding would choose the intercept.
    """
    near = 1e-12 * np.abs(dual).max()
    can_rise, can_fall = dual < np.maximum(limits, 0) - near, dual > np.minimum(limits, 0) + near
    return np.where(can_rise, wanted, -np.inf), np.where(can_fall, wanted, np.inf)


def violation(kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray, dual: np.ndarray) -> float:
    """How far a solution is from optimal, in units of the margin; infinite if it breaks a constraint."""
    alpha, slack = dual * signs, 1e-9 * np.abs(dual).max()
    if not (alpha.min() >= 0 and (alpha - bounds).max() <= slack and abs(dual.sum()) <= slack * len(dual)):
        return np.inf
    rising, falling = _movable(signs - kernel @ dual, dual, signs * bounds)
    return float(rising.max() - falling.min())


def _newton_step(kernel: np.ndarray, wanted: np.ndarray, excess: float, ridge: float) -> np.ndarray:
    """The step that brings the free samples onto the margin and the duals' sum to zero.

    Where the kernel is singular, the ridge makes it a long step downhill, which a bound then stops.
    """
    from scipy.linalg import cho_solve

    size = kernel.diagonal().mean() + ridge
    # Adding a constant changes nothing on steps of a fixed sum, and mends the rank that centring took.
    system = kernel + size
    system[np.diag_indices_from(system)] += ridge
    sides = np.stack([wanted - wanted.mean(), np.ones(len(wanted))], axis=1)
    toward, across = cho_solve((np.linalg.cholesky(system).T, False), sides, check_finite=False).T
    return toward - across * ((toward.sum() + excess) / across.sum())


def _finish(
    kernel: np.ndarray, signs: np.ndarray, bounds: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """An active-set method from a nearly optimal start. Returns the duals and the intercept.

    libsvm keeps the kernel in float32, so its answer moves with the last bits of the Gram matrix
    whatever its tolerance. A step or two in float64 gives every device and solver the same answer.
    """
    low, high = np.minimum(signs * bounds, 0), np.maximum(signs * bounds, 0)
    dual = np.clip(start, low, high)
    lengths = np.sqrt(np.abs(kernel.diagonal()))
    ridge = 1e-11 * max(lengths.max() ** 2, 1e-12)
    free = (dual > low) & (dual < high)
    wanted = signs - kernel @ dual
    for _ in range(100 * len(dual)):
        moving = np.flatnonzero(free)
        if len(moving) > 1:
            step = _newton_step(kernel.take(moving, 0).take(moving, 1), wanted[moving], dual.sum(), ridge)
            wall = np.where(step > 0, high[moving], low[moving])
            room = np.divide(wall - dual[moving], step, out=np.full(len(step), np.inf), where=step != 0)
            dual[moving] += min(1.0, room.min()) * step
            stopped = room <= min(1.0, room.min() * (1 + 1e-9))
            dual[moving[stopped]], free[moving[stopped]] = wall[stopped], False
            wanted = signs - kernel @ dual
            if stopped.any():
                continue
        rising, falling = _movable(wanted, dual, signs * bounds)
        most, least = rising.argmax(), falling.argmin()
        tolerance = max(TOLERANCE, 4 * np.finfo(float).eps * lengths.max() * (lengths @ np.abs(dual)))
        if rising[most] - falling[least] <= tolerance:
            return dual, float(rising[most] + falling[least]) / 2
        if not free.any():
            free[[most, least]] = True
        elif np.ptp(wanted[free]) <= tolerance / 4:
            level = wanted[free].mean()
            free[most if rising[most] - level > level - falling[least] else least] = True
    raise ArithmeticError("The SVM did not converge.")


def solve_dual(kernel: Array, signs: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Solve with cuML if the kernel is on a GPU and cuML is installed, otherwise with libsvm.

    cuML can stop early without saying so. Its answer is checked, and replaced by libsvm's if it fails.
    """
    host = to_host(kernel)
    if device_of(kernel).is_cuda:
        from omicsgpu.device.cuml_svc import cuml_available, cuml_dual

        if cuml_available():
            dual = cuml_dual(kernel, signs, bounds)
            gap = violation(host, signs, bounds, dual)
            if gap <= _CUML_ACCEPTED:
                return _finish(host, signs, bounds, dual)
            logger.warning("cuML's SVC stopped %.2g short of the optimum; libsvm solved that fold.", gap)
    return _finish(host, signs, bounds, libsvm_dual(host, signs, bounds))
