"""Expectation propagation (EP) for the probit likelihood, with the search for hyperparameters, on a batch.

EP stands a Gaussian *site* in for each sample's label, matched to its *cavity*: the sample's posterior without
its own site. A sweep matches all the sites, factorises once, and reads from that both the new cavities and a
Newton step for the two hyperparameters. Cavities and hyperparameters are one fixed point, found together by
Anderson mixing.

A cavity is kept as its *margin*, sign × mean / √(1 + variance), and its *width*, log √(1 + variance / unit).
The unit grows as (signal_sd / length_scale)². So both change little when the hyperparameters do, and any
values of them give a valid site.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.device.linalg import log_ndtr
from omicsgpu.messages import ConvergenceError, checkpoint
from omicsgpu.primitives.anderson import History
from omicsgpu.primitives.covariance import Exact, Inducing, Regression, Scales
from omicsgpu.primitives.probit import Sites, match_sites

PRIOR_LOG_SD = math.log(10) / 2

# Sums over the kernel carry a rounding error of up to this times n_samples × signal_sd².
_ROUNDING = 1e-14

# The rest shape the path, not the fixed point. They were tuned for few sweeps on real cohorts.
_FIRST_CAVITY = (0.75, 0.27)
_MAX_STEP = 0.5
_INFORMATION_SHARE = 0.7
_LENGTH_SCALE_DAMPING = 0.3
_RESTART = 50
_CAUTIONS = (8, 2, 3, 4, 6)
_NEAR = 0.02


class State(NamedTuple):
    """Where each problem's iteration stands.

    Attributes:
        cavities: problems × 2 × samples, on the device: margins and widths.
        logs: problems × 2, on the host: the logarithms of `length_scale` and `signal_sd`, over their medians.
    """

    cavities: Array
    logs: np.ndarray

    def take(self, rows: np.ndarray) -> "State":
        return State(self.cavities[rows], self.logs[rows])

    def put(self, rows: np.ndarray, other: "State") -> None:
        self.cavities[rows] = other.cavities
        self.logs[rows] = other.logs


@dataclass(frozen=True, eq=False)
class Problems:
    """A batch of two-class problems.

    Attributes:
        signs: problems × 1 × samples, on the device: +1, −1, or 0 for padding.
        sizes: the samples that are not padding.
        medians: problems × 2: the log-normal prior's, for `length_scale` and `signal_sd`.
        free: which of those two are fitted. The others stay at their medians.
        prior_means: as `signs`: a known term that is added to each sample's latent value, or None.
    """

    kernel: Exact | Inducing
    signs: Array
    sizes: np.ndarray
    medians: np.ndarray
    free: np.ndarray
    prior_means: Array | None = None

    @property
    def device(self) -> Device:
        return device_of(self.signs)

    def take(self, rows: np.ndarray) -> "Problems":
        on_device = self.device.put(rows)
        kernel = self.kernel.take(on_device)
        means = None if self.prior_means is None else self.prior_means[on_device]
        return Problems(kernel, self.signs[on_device], self.sizes[rows], self.medians[rows], self.free, means)

    def with_prior_means(self, latents: Array) -> Array:
        return latents if self.prior_means is None else latents + self.prior_means

    def start(self) -> State:
        cavities = self.device.xp.empty((len(self.sizes), 2, self.signs.shape[2]))
        cavities[:, 0], cavities[:, 1] = _FIRST_CAVITY
        return State(cavities, np.zeros_like(self.medians))

    def hyperparameters(self, state: State) -> np.ndarray:
        return self.medians * np.exp(state.logs)

    def rounding(self, state: State) -> np.ndarray:
        return _ROUNDING * self.sizes * self.hyperparameters(state)[:, 1] ** 2

    def match(self, state: State) -> tuple[Scales, Sites, Array]:
        """The kernel's scales, the sites, and the units of the cavities' widths."""
        length_scale, signal_sd = self.hyperparameters(state).T
        units = np.exp(2 * (state.logs[:, 1] - state.logs[:, 0]))
        table = np.stack([*Scales.of(length_scale, signal_sd), units])
        decay, signal_variance, units = self.device.put(table[:, :, None, None])
        sites = match_sites(state.cavities, units, self.signs)
        if self.prior_means is not None:
            sites = sites._replace(means=sites.means - self.prior_means)
        return Scales(decay, signal_variance), sites, units

    def log_marginal_likelihood(self, state: State) -> Array:
        """EP's approximation to it at the fixed point. Each sample of padding adds log(1/2)."""
        xp = self.device.xp
        scales, sites, _ = self.match(state)
        margins = state.cavities[:, :1]
        variance = sites.noise + sites.cavity_variance
        gaps = self.with_prior_means(sites.means) - self.signs * margins * xp.sqrt(1 + sites.cavity_variance)
        weights = self.kernel.regress(scales, sites).weights
        # Shorter forms hold at the fixed point, but only this one's error is of second order near it.
        terms = log_ndtr(margins) + (xp.log(variance) + gaps**2 / variance - weights * sites.means) / 2
        return terms.sum(axis=(1, 2)) - self.kernel.posterior(scales, sites).log_determinant / 2


class Sweep(NamedTuple):
    """The new cavities and their residual, on the device, and the log posterior's gradient and step."""

    cavities: Array
    residual: Array
    gradient: np.ndarray
    step: np.ndarray


def propagate(
    problems: Problems, state: State, tolerance: float | np.ndarray, max_sweeps: int
) -> tuple[State, np.ndarray]:
    """Iterate towards the fixed point. Returns the last state, and the problems that have not settled.

    A problem leaves the batch, so that the others have no effect on it, once the root mean square of its
    residual and the change in its `logs` are within its `tolerance`.
    """
    result = State(problems.device.xp.empty_like(state.cavities), np.empty_like(state.logs))
    active = np.arange(len(state.logs))
    tolerances = np.broadcast_to(tolerance, len(active))
    history = History(state.cavities)
    for number in range(max_sweeps):
        checkpoint()
        cavities, residual, gradient, step = sweep(problems, state)
        # Sites that move together can overshoot without end. So a slow problem starts its history afresh
        # now and then, with a different caution each time, and mixes only near the fixed point.
        restarts, age = divmod(number, _RESTART)
        if restarts:
            caution = _CAUTIONS[restarts % len(_CAUTIONS)]
            cavities = state.cavities + (cavities - state.cavities) / caution
        error = history.add(cavities, residual, state.logs + step, step) / np.sqrt(problems.sizes)
        if not np.isfinite(error).all():
            raise ConvergenceError(
                "The Gaussian process lost its precision. Give a smaller signal_sd, or choose another method."
            )
        # The very first sweep is too far from the fixed point to say anything about it.
        if age == 0 or number == 1:
            history.forget()
        elif restarts:
            history.forget(error > _NEAR)
        blend, logs = history.blend(gradient)
        error = np.abs(np.column_stack([error, step, logs - state.logs])).max(axis=1)
        rest = np.flatnonzero(error > tolerances[active] + problems.rounding(state))
        state = State(blend.reshape(cavities.shape), logs)
        if len(rest) < len(active):
            result.put(active, state)
            active = active[rest]
            if not len(active):
                return result, active
            problems = problems.take(rest)
            state = state.take(rest)
            history.keep(rest)
    result.put(active, state)
    return result, active


def sweep(problems: Problems, state: State) -> Sweep:
    xp = problems.device.xp
    scales, sites, units = problems.match(state)
    regression = problems.kernel.regress(scales, sites)
    # The textbook's variance, 1 / diagonal − noise, cancels to nothing for a weak site. This one does not.
    variance = xp.maximum(regression.leverage / regression.diagonal, 0.0)
    mean = problems.with_prior_means(regression.responses[:, 1:] - variance * regression.weights)
    margin = problems.signs * mean / xp.sqrt(1 + variance)
    cavities = xp.concatenate([margin, xp.log1p(variance / units) / 2], axis=1)
    gradient, step = _newton_step(problems, state, regression)
    # This clears the padding. The signs of the rest drop out of every inner product.
    residual = (cavities - state.cavities) * problems.signs
    return Sweep(cavities, residual, gradient, step)


def _newton_step(problems: Problems, state: State, regression: Regression) -> tuple[np.ndarray, np.ndarray]:
    """The log posterior's gradient in `state.logs`, and a bounded step up it.

    For the Hessian it takes the *average information*, as in mixed models, which is positive and needs
    no product of matrices.
    """
    if not problems.free.any():
        return np.zeros_like(state.logs), np.zeros_like(state.logs)
    xp = problems.device.xp
    rows = xp.concatenate([regression.weights, regression.solved_responses], axis=1)
    products = to_host(rows @ regression.responses.transpose(0, 2, 1))
    traces = to_host(xp.concatenate([regression.slope_terms, regression.leverage], axis=1).sum(axis=2))

    # K's derivatives in the logarithms are its slope over length_scale², and twice itself.
    factors = problems.free * np.array([1.0, 2.0]) / problems.hyperparameters(state) ** [2, 0]
    gradient = factors * (products[:, 0] - traces) / 2 - state.logs / PRIOR_LOG_SD**2
    information = products[:, 1:] * factors[:, :, None] * factors[:, None] / 2
    hessian = _INFORMATION_SHARE * information + np.eye(2) / PRIOR_LOG_SD**2
    # The cavities lag a change of length scale, which would overshoot: the more, the more the fit bends.
    degrees_of_freedom = traces[:, 1]
    hessian[:, 0, 0] += _LENGTH_SCALE_DAMPING * degrees_of_freedom
    step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
    length = np.linalg.norm(step, axis=1, keepdims=True)
    return gradient, step * _MAX_STEP / np.maximum(length, _MAX_STEP)
