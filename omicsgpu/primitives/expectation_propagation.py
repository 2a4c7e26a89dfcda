"""Expectation propagation (EP) for the probit likelihood, on a batch of problems at once.

EP stands a Gaussian *site* in for each sample's likelihood. A sweep factorises K + diag(1/precision)
once, reads every sample's *cavity* (its posterior without its own site) from the inverse factor, and
matches all the sites to their cavities together. Anderson mixing then chooses the next sites.

Arrays are NumPy's or CuPy's, with the problem on the first axis. `signs` is +1 or −1 for a sample,
and 0 for padding, whose rows and columns of the kernel K must be zero.
"""

import math
from typing import NamedTuple

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.linalg import inverse_cholesky, log_ndtr
from omicsgpu.messages import OmicsgpuError

MAX_SWEEPS = 600
_MIN_PRECISION = 1e-30
_HISTORY = 4
_RESTART = 40


class ConvergenceError(OmicsgpuError, RuntimeError):
    """An iteration ran out of steps before it met its tolerance."""


class Posterior(NamedTuple):
    """EP's approximation to each problem of a batch.

    `sites`, (n_problems, 2, n_samples), holds each site's precision, and its precision times its mean.
    The latent mean at a point is its kernel row times `weights`, (n_problems, n_samples).
    `inverse_factor` inverts the lower Cholesky factor of K + diag(1/precision).
    """

    sites: Array
    weights: Array
    inverse_factor: Array
    log_marginal_likelihood: Array

    def gradient(self, *derivatives: Array) -> Array:
        """The log marginal likelihood's derivatives, (n_problems, len(derivatives)), from the kernel's."""
        xp = device_of(self.weights).xp
        slope = self.weights[:, :, None] * self.weights[:, None, :]
        slope -= self.inverse_factor.transpose(0, 2, 1) @ self.inverse_factor
        return xp.stack([xp.einsum("bij,bij->b", slope, each) / 2 for each in derivatives], axis=1)


def site_variances(precisions: Array) -> Array:
    """Finite variances for sites, of which those that say nothing have a precision of zero."""
    return 1 / device_of(precisions).xp.maximum(precisions, _MIN_PRECISION)


def propagate(kernel: Array, signs: Array, sites: Array, tolerance: Array) -> Posterior:
    """Run EP from the given sites (zeros will do) to its fixed point.

    A problem leaves the batch once matching would move none of its sites by more than its own
    `tolerance`, in units of the site's predictive spread, so the other problems have no effect on it.
    """
    xp = device_of(kernel).xp
    n_problems, n_samples = signs.shape
    result = Posterior(*map(xp.empty, (sites.shape, signs.shape, kernel.shape, n_problems)))
    active = xp.arange(n_problems)
    history = xp.zeros((n_problems, 2, _HISTORY, 2, n_samples))
    for sweep in range(MAX_SWEEPS):
        posterior, change, scale = _sweep(kernel, signs, sites)
        done = xp.abs(change * scale).max(axis=(1, 2)) <= tolerance
        if done.any():
            for whole, part in zip(result, posterior, strict=True):
                whole[active[done]] = part[done]
            if done.all():
                return result
            rest = xp.flatnonzero(~done)
            active, kernel, signs, sites, tolerance, history, change, scale = (
                array[rest] for array in (active, kernel, signs, sites, tolerance, history, change, scale)
            )
        # A problem that is slow to settle starts its history afresh, with more caution each time.
        restarts, age = divmod(sweep, _RESTART)
        target = sites + change / (1 + restarts)
        sites = _mix(target, change, scale, history[:, :, :age]) if age else target
        history[:, 0, age % _HISTORY], history[:, 1, age % _HISTORY] = change, target
    raise ConvergenceError(
        f"The Gaussian process did not converge in {MAX_SWEEPS} sweeps of expectation propagation. "
        "Give a smaller signal_sd, or choose another method."
    )


def _sweep(kernel: Array, signs: Array, sites: Array) -> tuple[Posterior, Array, Array]:
    """The posterior under these sites, the change that matching asks of them, and that change's scale."""
    xp = device_of(kernel).xp
    noise = site_variances(sites[:, 0])
    inverse = inverse_cholesky(kernel, noise)
    whitened = inverse @ (sites[:, 1] * noise)[:, :, None]
    weights = (whitened.transpose(0, 2, 1) @ inverse)[:, 0]

    # The cavity's variance is 1/diag((K + noise)⁻¹) − noise, which cancels to nothing for a weak site.
    # Here the noise is taken out by algebra: start from the variance given the earlier sites alone,
    # and correct it for the later ones.
    index = xp.arange(signs.shape[1])
    pivot = inverse[:, index, index]
    given_earlier = xp.einsum("bij,bij->bi", inverse, kernel) / pivot
    inverse[:, index, index] = 0.0
    later = xp.einsum("bij,bij->bj", inverse, inverse) / pivot**2
    inverse[:, index, index] = pivot
    variance = xp.maximum((given_earlier - later * noise) / (1 + later), 0.0)
    mean = (kernel @ weights[:, :, None])[:, :, 0] - variance * weights

    spread = xp.sqrt(1 + variance)
    margin = signs * mean / spread
    log_mass = log_ndtr(margin)
    hazard = xp.exp(-(margin**2) / 2 - log_mass) / math.sqrt(2 * math.pi)
    curvature = xp.clip(hazard * (margin + hazard), 0.0, 1.0)
    real = xp.abs(signs)
    gain = real / (1 + variance * (1 - curvature))
    matched = xp.stack([curvature * gain, (signs * hazard * spread + curvature * mean) * gain], axis=1)

    terms = log_mass + xp.log(pivot * xp.sqrt(noise + variance)) - weights * mean / 2
    posterior = Posterior(sites, weights, inverse, (real * terms).sum(axis=1))
    return posterior, matched - sites, xp.stack([1 + variance, spread], axis=1)


def _mix(target: Array, change: Array, scale: Array, history: Array) -> Array:
    """Anderson mixing: blend the latest target with earlier ones so that their changes best cancel."""
    xp = device_of(target).xp
    n_problems, _, depth = history.shape[:3]
    basis = ((history[:, 0] - change[:, None]) * scale[:, None]).reshape(n_problems, depth, -1)
    identity = xp.eye(depth)
    normal = (basis @ basis.transpose(0, 2, 1)) * (1 + 1e-8 * identity) + 1e-100 * identity
    shares = xp.linalg.solve(normal, basis @ (change * scale).reshape(n_problems, -1, 1))
    mixed = target - (shares[:, :, :, None] * (history[:, 1] - target[:, None])).sum(axis=1)
    # A site whose precision the blend would drive towards zero, or past it, takes the plain step.
    return xp.where(mixed[:, :1] > 0.3 * target[:, :1], mixed, target)
