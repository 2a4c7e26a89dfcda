"""The Gaussian process classifier: squared-exponential kernel, probit likelihood, zero mean.

On standardised features, k(a, b) = signal_sd² exp(−|a − b|² / (2 length_scale²)). Hyperparameters
that are not given maximise EP's marginal likelihood times a weak prior, without which separable
classes would send `signal_sd` to infinity. The prior is log-normal, with a factor of ten at two
standard deviations. Its medians are 3 for `signal_sd` and, for `length_scale`, the root mean square
distance between two training samples.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.device.linalg import inverse_cholesky, log_ndtr
from omicsgpu.device.memory import budget
from omicsgpu.device.threads import lapack_has_the_cores
from omicsgpu.messages import InputError
from omicsgpu.primitives.expectation_propagation import ConvergenceError, propagate, site_variances

PRIOR_SIGNAL_SD = 3.0
PRIOR_LOG_SD = math.log(10) / 2
LENGTH_SCALE_RANGE = (1e-3, 1e6)
SIGNAL_SD_RANGE = (1e-6, 1e3)
MAX_STEPS = 200
GRADIENT_TOLERANCE = 1e-7
SITE_TOLERANCE = 1e-9
# On the way to the optimum, EP's tolerance starts loose and follows this share of the gradient down.
_FIRST_SITE_TOLERANCE = 1e-3
_FORCING = 2e-4
# Sums over the kernel carry a rounding error of up to this times n_samples × signal_sd².
_ROUNDING = 1e-15

# Kernel entries in a batch. An entry takes about 64 bytes of work.
BATCH_ENTRIES = {"cpu": 2**19, "cuda": 2**24}


@dataclass(frozen=True)
class GaussianProcess:
    """A fitted classifier, with one latent function for two classes and one per class for more.

    `centre` and `scale`, (n_features,), standardise a sample; a constant feature's scale is infinite,
    so it is ignored. `points` are the standardised training samples. `site_precisions` and `weights`
    are (n_latent, n_samples), and the other fields (n_latent,). The likelihood leaves out the prior.
    """

    centre: np.ndarray
    scale: np.ndarray
    points: np.ndarray
    site_precisions: np.ndarray
    weights: np.ndarray
    length_scale: np.ndarray
    signal_sd: np.ndarray
    log_marginal_likelihood: np.ndarray

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities, (n_samples, n_classes), for finite values on the training scale."""
        with np.errstate(over="ignore"):
            points = np.clip((values - self.centre) / self.scale, -1e100, 1e100)
        among_training = _squared_distances(self.points)
        block = max(1, BATCH_ENTRIES["cpu"] // len(self.points))
        margins = np.empty((len(points), len(self.weights)))
        for latent, hyperparameters in enumerate(zip(self.length_scale, self.signal_sd, strict=True)):
            noise = site_variances(self.site_precisions[latent])
            inverse = inverse_cholesky(_kernel(among_training, *hyperparameters)[None], noise[None])[0]
            for start in range(0, len(points), block):
                rows = slice(start, start + block)
                cross = _kernel(_squared_distances(points[rows], self.points), *hyperparameters)
                variance = self.signal_sd[latent] ** 2 - np.square(cross @ inverse.T).sum(axis=1)
                margins[rows, latent] = cross @ self.weights[latent] / np.sqrt(1 + variance)
        logs = log_ndtr(np.hstack([-margins, margins]) if len(self.weights) == 1 else margins)
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def fit_gps(
    problems: Sequence[tuple[np.ndarray, np.ndarray]],
    n_classes: int,
    device: Device,
    *,
    length_scale: float | None = None,
    signal_sd: float | None = None,
) -> list[GaussianProcess]:
    """Fit a classifier to each training fold, in batches, with the same result as one at a time.

    A fold is its finite values, (n_samples, n_features), and its labels, 0 to `n_classes` − 1, on the
    host. With more than two classes, each is fitted against the rest with hyperparameters of its own.
    """
    _require_within("length_scale", length_scale, LENGTH_SCALE_RANGE)
    _require_within("signal_sd", signal_sd, SIGNAL_SD_RANGE)
    if not problems:
        return []
    folds = [_standardise(values) for values, _ in problems]
    positives = range(n_classes) if n_classes > 2 else [1]
    tasks = [
        (points, np.where(labels == positive, 1.0, -1.0))
        for (_, _, points), (_, labels) in zip(folds, problems, strict=True)
        for positive in positives
    ]
    entries = max(len(signs) for _, signs in tasks) ** 2
    room = budget().device if device.is_cuda else budget().host
    size = max(1, min(BATCH_ENTRIES[device.name], room // 128) // entries)
    batches = (tasks[start : start + size] for start in range(0, len(tasks), size))
    with lapack_has_the_cores():
        latents = [one for batch in batches for one in _fit_batch(batch, device, length_scale, signal_sd)]
    return [
        GaussianProcess(*fold, *map(np.array, zip(*latents[start : start + len(positives)], strict=True)))
        for fold, start in zip(folds, range(0, len(tasks), len(positives)), strict=True)
    ]


def _require_within(name: str, value: object, limits: tuple[float, float]) -> None:
    if value is not None and not (isinstance(value, Real) and limits[0] <= float(value) <= limits[1]):
        raise InputError(
            f"{name} must be a number from {limits[0]:g} to {limits[1]:g}, or None to fit it, not {value!r}."
        )


def _standardise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's centre and scale, and the standardised samples."""
    values = np.asarray(values, dtype=np.float64)
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    unit = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
    centre, spread = (values / unit).mean(axis=0) * unit, (values / unit).std(axis=0, ddof=1)
    scale = np.where(spread > 1e-12, spread * unit, np.inf)
    return centre, scale, (values - centre) / scale


def _squared_distances(points: Array, others: Array | None = None) -> Array:
    xp = device_of(points).xp
    others = points if others is None else others
    squares = xp.square(points).sum(axis=1)[:, None] + xp.square(others).sum(axis=1)
    distances = squares - 2 * (points @ others.T)
    # Equal points leave a rounding error, which a short length scale would magnify.
    return xp.where(distances > 1e-14 * squares, distances, 0.0)


def _kernel(distances: Array, length_scale: Array, signal_sd: Array) -> Array:
    return signal_sd**2 * device_of(distances).xp.exp(distances * (-0.5 / length_scale**2))


def _fit_batch(
    tasks: Sequence[tuple[np.ndarray, np.ndarray]],
    device: Device,
    length_scale: float | None,
    signal_sd: float | None,
) -> list[tuple[np.ndarray, ...]]:
    """Fit two-class problems. Each gives the fields of `GaussianProcess` that follow `points`."""
    sizes = np.array([len(signs) for _, signs in tasks])
    n_tasks, width = len(tasks), int(sizes.max())
    # Padding lies so far from everything, itself included, that its kernel entries are zero.
    distances = device.xp.full((n_tasks, width, width), 1e200)
    signs, weights = np.zeros((2, n_tasks, width))
    sites, medians, likelihoods = np.zeros((n_tasks, 2, width)), np.empty((n_tasks, 2)), np.empty(n_tasks)
    for task, (points, task_signs) in enumerate(tasks):
        distances[task, : len(points), : len(points)] = _squared_distances(device.put(points))
        signs[task, : len(points)] = task_signs
        n_varying = max(1, points.any(axis=0).sum())
        medians[task] = length_scale or math.sqrt(2 * n_varying), signal_sd or PRIOR_SIGNAL_SD
    free = np.array([length_scale is None, signal_sd is None])

    def objective(active: np.ndarray, logs: np.ndarray, accuracy: np.ndarray) -> tuple[np.ndarray, ...]:
        """Minus the log posterior at `medians * exp(logs)`. EP resumes from the sites that it last had."""
        values = medians[active] * np.exp(logs)
        rounding = _ROUNDING * sizes[active] * values[:, 1] ** 2
        scales = device.put(values[:, :1, None]), device.put(values[:, 1:, None])
        squares = distances[device.put(active)]
        kernel = _kernel(squares, *scales)
        posterior = propagate(kernel, *map(device.put, (signs[active], sites[active], accuracy + rounding)))
        sites[active], weights[active] = to_host(posterior.sites), to_host(posterior.weights)
        likelihoods[active] = to_host(posterior.log_marginal_likelihood)
        loss = np.square(logs / PRIOR_LOG_SD).sum(axis=1) / 2 - likelihoods[active]
        if not free.any():
            return loss, np.zeros_like(logs), rounding
        slope = to_host(posterior.gradient(kernel * squares / scales[0] ** 2, 2 * kernel))
        return loss, free * (logs / PRIOR_LOG_SD**2 - slope), 10 * rounding

    fitted = medians * np.exp(_minimise(objective, curvature=np.sqrt(sizes) / 2))
    return [
        (sites[task, 0, :n], weights[task, :n], *fitted[task], likelihoods[task])
        for task, n in enumerate(sizes)
    ]


def _minimise(objective: Callable[..., tuple[np.ndarray, ...]], curvature: np.ndarray) -> np.ndarray:
    """Minimise functions of two variables side by side, by BFGS with bounded steps from the origin.

    `objective(active, points, accuracy)` gives the values of the functions still active, their
    gradients, and the rounding error in both. It is asked for no more accuracy than the size of the
    gradient calls for, and its last call for each function is at the minimum, at full accuracy.
    """
    n = len(curvature)
    point, gradient, hessian = np.zeros((n, 2)), np.zeros((n, 2)), curvature[:, None, None] * np.eye(2)
    value, radius, accuracy = np.full(n, np.inf), np.ones(n), np.full(n, _FIRST_SITE_TOLERANCE)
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
        value[taken], gradient[taken] = new_value[better] + accuracy[taken], new_gradient[better]

        slope = np.abs(gradient[active]).max(axis=1)
        done = better & (slope <= GRADIENT_TOLERANCE + rounding) & (accuracy[active] <= SITE_TOLERANCE)
        accuracy[active] = np.clip(_FORCING * slope, SITE_TOLERANCE / 10, accuracy[active])
        active = active[~done]
        if not len(active):
            return point
    raise ConvergenceError(
        f"The Gaussian process's hyperparameters did not converge in {MAX_STEPS} steps. "
        "Give length_scale and signal_sd, or choose another method."
    )


def _update_hessian(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS's update from the gradient's change over a step, with Powell's damping to keep it positive."""
    step, change = step[:, :, None], change[:, :, None]
    expected = hessian @ step
    assumed, seen = step.mT @ expected, step.mT @ change
    change = expected + (change - expected) * 0.8 * assumed / np.maximum(assumed - seen, 0.8 * assumed)
    return hessian + change @ change.mT / (step.mT @ change) - expected @ expected.mT / assumed
