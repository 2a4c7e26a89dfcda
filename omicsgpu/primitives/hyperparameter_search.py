"""The hyperparameters of a batch of Gaussian process classifiers, by a fast search and then a sure one.

Moving the hyperparameters with every sweep of expectation propagation takes ten to twenty sweeps, but can
wander where the posterior is nearly flat. The few problems that it leaves unsettled start again with BFGS,
which runs EP to its fixed point at each step, and never takes a step downhill.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from omicsgpu.device.arrays import to_host
from omicsgpu.messages import ConvergenceError
from omicsgpu.primitives.expectation_propagation import (
    PRIOR_LOG_SD,
    Problems,
    State,
    propagate,
    sweep,
)

MAX_JOINT_SWEEPS = 40
MAX_SWEEPS = 1000
MAX_STEPS = 200

_JOINT_TOLERANCE = 2e-7
_CAVITY_TOLERANCE = 1e-9
_GRADIENT_TOLERANCE = 1e-7
# On the way to BFGS's optimum, EP's tolerance starts loose and follows this share of the gradient down.
_FIRST_CAVITY_TOLERANCE = 1e-3
_FORCING = 2e-4


def optimise(problems: Problems, start: State) -> State:
    """EP's fixed point, at a maximum of the posterior of the free hyperparameters."""
    if not problems.free.any():
        return _settle(problems, start, _CAVITY_TOLERANCE)
    state, unsettled = propagate(problems, start, _JOINT_TOLERANCE, MAX_JOINT_SWEEPS)
    if len(unsettled):
        state.put(unsettled, _climb(problems.take(unsettled)))
    return state


def _settle(problems: Problems, start: State, tolerance: float | np.ndarray) -> State:
    """EP's fixed point at the hyperparameters that it starts with."""
    state, unsettled = propagate(replace(problems, free=np.zeros(2, bool)), start, tolerance, MAX_SWEEPS)
    if len(unsettled):
        raise ConvergenceError(
            f"The Gaussian process did not converge in {MAX_SWEEPS} sweeps of expectation propagation. "
            "Give a smaller signal_sd, or choose another method."
        )
    return state


def _climb(problems: Problems) -> State:
    state = problems.start()

    def objective(active: np.ndarray, logs: np.ndarray, accuracy: np.ndarray) -> tuple[np.ndarray, ...]:
        """Minus the log posterior. EP resumes from the cavities that it last had."""
        some = problems.take(active)
        settled = _settle(some, State(state.take(active).cavities, logs), accuracy)
        state.put(active, settled)
        likelihood = to_host(some.log_marginal_likelihood(settled))
        loss = np.square(logs / PRIOR_LOG_SD).sum(axis=1) / 2 - likelihood
        return loss, -sweep(some, settled).gradient, some.rounding(settled)

    _minimise(objective, curvature=np.sqrt(problems.sizes) / 2)
    return state


def _minimise(objective: Callable[..., tuple[np.ndarray, ...]], curvature: np.ndarray) -> None:
    """Minimise functions of two variables side by side, by BFGS with bounded steps from the origin.

    `objective(active, points, accuracy)` gives the values of the functions still active, their
    gradients, and the rounding error in both. It is asked for no more accuracy than the size of the
    gradient calls for, and its last call for each function is at the minimum, at full accuracy.
    """
    n = len(curvature)
    point = np.zeros((n, 2))
    value = np.full(n, np.inf)
    gradient = np.zeros((n, 2))
    hessian = curvature[:, None, None] * np.eye(2)
    radius = np.ones(n)
    accuracy = np.full(n, _FIRST_CAVITY_TOLERANCE)
    active = np.arange(n)
    for _ in range(MAX_STEPS):
        step = -np.linalg.solve(hessian[active], gradient[active, :, None])[:, :, 0]
        step *= (radius[active] / np.maximum(np.linalg.norm(step, axis=1), radius[active]))[:, None]
        new_value, new_gradient, rounding = objective(active, point[active] + step, accuracy[active])
        moved = step.any(axis=1)
        change = new_gradient - gradient[active]
        hessian[active[moved]] = _update_hessian(hessian[active[moved]], step[moved], change[moved])

        better = new_value <= value[active] + rounding
        shorter = np.linalg.norm(step, axis=1) / 4
        radius[active] = np.where(better, np.minimum(2 * radius[active], 1.0), shorter)
        taken = active[better]
        point[taken] += step[better]
        # The value is kept with its error added, so that a lucky error cannot block every later step.
        value[taken] = new_value[better] + accuracy[taken]
        gradient[taken] = new_gradient[better]

        slope = np.abs(gradient[active]).max(axis=1)
        done = better & (slope <= _GRADIENT_TOLERANCE + rounding) & (accuracy[active] <= _CAVITY_TOLERANCE)
        accuracy[active] = np.clip(_FORCING * slope, _CAVITY_TOLERANCE / 10, accuracy[active])
        active = active[~done]
        if not len(active):
            return
    raise ConvergenceError(
        f"The Gaussian process's hyperparameters did not converge in {MAX_STEPS} steps. "
        "Give length_scale and signal_sd, or choose another method."
    )


def _update_hessian(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's update from the gradient's change over a step, with Powell's damping to keep it positive."""
    step = step[:, :, None]
    change = change[:, :, None]
    expected = hessian @ step
    assumed = step.mT @ expected
    seen = step.mT @ change
    change = expected + (change - expected) * 0.8 * assumed / np.maximum(assumed - seen, 0.8 * assumed)
    return hessian + change @ change.mT / (step.mT @ change) - expected @ expected.mT / assumed
