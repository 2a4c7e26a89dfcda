"""The squared-exponential covariance K of a batch of Gaussian processes: exact, or through inducing points.

Both forms regress the sites' means on the samples, which takes A = (K + diag(noise))⁻¹. K's *slope* is
length_scale² × dK/d log(length_scale). A vector is problems × 1 × samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.linalg import column_dots, inverse, inverse_cholesky
from omicsgpu.primitives.probit import Sites

# This share of the signal's variance keeps inducing points that are close, or equal, apart.
_JITTER = 1e-8


class Scales(NamedTuple):
    """The hyperparameters as the kernel uses them, problems × 1 × 1. `decay` is −1 / (2 length_scale²)."""

    decay: Array
    signal_variance: Array

    @classmethod
    def of(cls, length_scale: Array, signal_sd: Array) -> "Scales":
        return cls(-0.5 / length_scale**2, signal_sd**2)


class Regression(NamedTuple):
    """What a sweep of expectation propagation needs.

    Attributes:
        weights: A times the sites' means.
        responses: problems × 2 × samples: the weights times the slope, and times K.
        solved_responses: those times A.
        diagonal: of A.
        leverage: the diagonal of A K.
        slope_terms: its sum is the trace of A times the slope.
    """

    weights: Array
    responses: Array
    solved_responses: Array
    diagonal: Array
    leverage: Array
    slope_terms: Array


class Posterior(NamedTuple):
    """What predicts the latent function at a point, from its column k of covariances with the *basis*.

    The mean is `weights` k. The variance is the prior's, less |`explained` k|², plus |`uncertain` k|².
    `log_determinant` is that of K + diag(noise).
    """

    weights: Array
    explained: Array
    uncertain: Array | None
    log_determinant: Array


def squared_distances(points: Array, others: Array) -> Array:
    """Problems × points × others, from problems × points × features and problems × others × features."""
    xp = device_of(points).xp
    squares = xp.square(points).sum(axis=2)[:, :, None] + xp.square(others).sum(axis=2)[:, None]
    distances = points @ (-2 * others).transpose(0, 2, 1)
    distances += squares
    # Equal points leave a rounding error, which a short length scale would magnify.
    squares *= 1e-14
    distances *= distances > squares
    return distances


def covariance(distances: Array, scales: Scales, out: Array | None = None) -> Array:
    xp = device_of(distances).xp
    result = xp.multiply(distances, scales.decay, out=out)
    xp.exp(result, out=result)
    result *= scales.signal_variance
    return result


class Exact:
    """K itself, from the squared distances among the samples, which are its basis. Work grows as samples³."""

    def __init__(self, distances: Array, work: Sequence[Array] = ()) -> None:
        self.distances = distances
        # Fresh pages for every sweep would take a third of the CPU's time.
        self._work = work or [device_of(distances).xp.empty_like(distances) for _ in range(2)]

    def take(self, problems: Array) -> "Exact":
        return Exact(self.distances[problems], [array[: len(problems)] for array in self._work])

    def regress(self, scales: Scales, sites: Sites) -> Regression:
        xp = device_of(self.distances).xp
        kernel = covariance(self.distances, scales, out=self._work[0])
        solver = inverse(kernel, sites.noise[:, 0], out=self._work[1])
        weights = sites.means @ solver
        leverage = column_dots(solver, kernel)
        fitted = weights @ kernel
        slope = xp.multiply(kernel, self.distances, out=kernel)
        responses = xp.concatenate([weights @ slope, fitted], axis=1)
        diagonal = solver.diagonal(axis1=1, axis2=2)[:, None]
        slope_terms = column_dots(solver, slope)
        return Regression(weights, responses, responses @ solver, diagonal, leverage, slope_terms)

    def posterior(self, scales: Scales, sites: Sites) -> Posterior:
        factor = inverse_cholesky(covariance(self.distances, scales), sites.noise[:, 0])
        return Posterior(_project(sites.means, factor) @ factor, factor, None, _log_determinant(factor))


@dataclass(frozen=True, eq=False)
class Inducing:
    """K as VᵀV + diag(unexplained), the approximation known as FITC. Work grows as samples × basis².

    V is the covariance of the basis, a few of the samples, with all of them, whitened on the basis's side.
    The diagonal term gives each sample its exact variance. By Woodbury's identity, A then needs only the
    inverse of I + V diag(1 / (noise + unexplained)) Vᵀ, the *core*.

    Attributes:
        within: squared distances, problems × basis × basis.
        across: squared distances, problems × basis × samples.
    """

    within: Array
    across: Array

    def take(self, problems: Array) -> "Inducing":
        return Inducing(self.within[problems], self.across[problems])

    def regress(self, scales: Scales, sites: Sites) -> Regression:
        xp = device_of(self.across).xp
        across = covariance(self.across, scales)
        whitener, features, unexplained, core_factor = self._factorise(across, scales, sites)
        noise = sites.noise + unexplained
        solved_features = _transposed(core_factor) @ core_factor @ features
        solved_features *= 1 / noise
        coefficients = _project(sites.means, solved_features)
        smooth = coefficients @ features
        weights = (sites.means - smooth) / noise
        smooth_leverage = column_dots(solved_features, features)
        diagonal = (1 - smooth_leverage) / noise

        # V's slope, up to a rotation that leaves VᵀV alone.
        within_slope = whitener @ (covariance(self.within, scales) * self.within) @ _transposed(whitener)
        across *= self.across
        features_slope = whitener @ across
        features_slope -= xp.matmul(within_slope / 2, features, out=across)
        unexplained_slope = -2 * column_dots(features, features_slope)
        smooth_slope = coefficients @ features_slope + _project(weights, features_slope) @ features

        responses = xp.concatenate(
            [smooth_slope + unexplained_slope * weights, smooth + unexplained * weights], axis=1
        )
        return Regression(
            weights=weights,
            responses=responses,
            solved_responses=(responses - _project(responses, solved_features) @ features) / noise,
            diagonal=diagonal,
            leverage=smooth_leverage + diagonal * unexplained,
            slope_terms=2 * column_dots(solved_features, features_slope) + diagonal * unexplained_slope,
        )

    def posterior(self, scales: Scales, sites: Sites) -> Posterior:
        xp = device_of(self.across).xp
        across = covariance(self.across, scales)
        whitener, features, unexplained, core_factor = self._factorise(across, scales, sites)
        noise = sites.noise + unexplained
        uncertain = core_factor @ whitener
        weights = _project(_project(sites.means / noise, features), core_factor) @ uncertain
        log_determinant = _log_determinant(core_factor) + xp.log(noise).sum(axis=(1, 2))
        return Posterior(weights, whitener, uncertain, log_determinant)

    def _factorise(self, across: Array, scales: Scales, sites: Sites) -> tuple[Array, Array, Array, Array]:
        """The matrix that whitens, V, the unexplained variances, and the core's inverse factor."""
        xp = device_of(across).xp
        ones = xp.ones(self.within.shape[:2])
        whitener = inverse_cholesky(
            covariance(self.within, scales), _JITTER * scales.signal_variance[:, 0] * ones
        )
        features = whitener @ across
        unexplained = scales.signal_variance - column_dots(features, features)
        weighted = features * (1 / xp.sqrt(sites.noise + unexplained))
        return whitener, features, unexplained, inverse_cholesky(weighted @ _transposed(weighted), ones)


def choose_basis(points: Array, sizes: np.ndarray, n_chosen: int) -> Array:
    """Inducing points for each problem's first `sizes` points: problems × `n_chosen` × features.

    They are spread over the ranks of the distance from the centre, which owe nothing to the points' order.
    Far points are the hardest to interpolate, so the gaps between ranks start at one there, and grow inwards.
    """
    device = device_of(points)
    xp = device.xp
    # A centre that is slightly off, by an irrational amount in each feature, keeps different points from tying.
    varies = (points != 0).any(axis=1, keepdims=True)
    centre = 0.01 / xp.sqrt(np.pi + xp.cumsum(varies, axis=2)) * varies
    distances = xp.square(points - centre).sum(axis=2)
    is_real = device.put(np.arange(points.shape[1]) < sizes[:, None])
    order = xp.argsort(xp.where(is_real, -distances, np.inf), axis=1)
    places = np.arange(n_chosen)
    ranks = places + (sizes[:, None] - n_chosen) * places**3 // n_chosen**3
    problems = xp.arange(len(points))[:, None]
    return points[problems, order[problems, device.put(ranks)]]


def _transposed(matrices: Array) -> Array:
    return matrices.transpose(0, 2, 1)


def _project(rows: Array, matrices: Array) -> Array:
    """The rows times each matrix's transpose, of which CuPy would make a copy."""
    return _transposed(matrices @ _transposed(rows))


def _log_determinant(inverse_factors: Array) -> Array:
    xp = device_of(inverse_factors).xp
    return -2 * xp.log(inverse_factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
