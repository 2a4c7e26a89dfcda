"""Fitting a batch of latent functions of the Gaussian process classifier, and predicting from them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.linalg import column_dots, log_ndtr
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.batches import softmax
from omicsgpu.primitives.covariance import (
    Exact,
    Inducing,
    Scales,
    choose_basis,
    covariance,
    squared_distances,
)
from omicsgpu.primitives.expectation_propagation import Problems, State, propagate
from omicsgpu.primitives.hyperparameter_search import optimise

MAX_EXACT_SAMPLES = 1000
"""With more training samples than this, the process is approximated through inducing points."""

N_INDUCING = 192

PRIOR_SIGNAL_SD = 3.0

MAX_COLD_SAMPLES = 300
"""With more training samples than this, the fit starts from a rough one on a few inducing points."""

_ROUGH_INDUCING = 64
_ROUGH_TOLERANCE = 1e-4
_ROUGH_SWEEPS = 30


class LatentFit(NamedTuple):
    """A batch at its fixed point. `basis` holds the points that its posterior refers to."""

    problems: Problems
    state: State
    basis: Array


def standardisation(values: Array, is_real: Array) -> tuple[Array, Array]:
    """Each feature's centre and scale, problems × 1 × features. A constant feature's scale is infinite.

    `values` is problems × samples × features, and `is_real`, problems × samples × 1, marks what counts.
    """
    xp = device_of(values).xp
    values = xp.where(is_real, values, 0.0)
    sizes = is_real.sum(axis=1, keepdims=True)
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    _, exponents = xp.frexp(xp.abs(values).max(axis=1, keepdims=True))
    unit = xp.ldexp(xp.full(exponents.shape, 0.5), exponents)
    values /= unit
    centre = values.sum(axis=1, keepdims=True) / sizes
    deviations = (values - centre) * is_real
    spread = xp.sqrt(column_dots(deviations, deviations) / xp.maximum(sizes - 1, 1))
    return centre * unit, xp.where(spread > 1e-12, spread * unit, np.inf)


def standardise(values: Array, centre: Array, scale: Array) -> Array:
    with np.errstate(over="ignore"):
        return device_of(values).xp.clip((values - centre) / scale, -1e100, 1e100)


def batch_terms(signs: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """What each sample's batch says of its class, on the probit's scale. All three are problems × samples.

    With this term given, the latent function gains nothing by recognising a batch. One more sample, which has
    the whole cohort's mix of classes, keeps a batch of one class finite.
    """
    from scipy.special import ndtri

    is_real = signs != 0
    is_positive = signs > 0
    overall = is_positive.sum(axis=1, keepdims=True) / is_real.sum(axis=1, keepdims=True)
    cells = batches + (batches.max() + 1) * np.arange(len(signs))[:, None]
    sizes = np.bincount(cells.ravel(), is_real.ravel())[cells]
    positives = np.bincount(cells.ravel(), is_positive.ravel())[cells]
    return (ndtri((positives + overall) / (sizes + 1)) - ndtri(overall)) * is_real


def fit_latents(
    points: Array,
    signs: np.ndarray,
    length_scale: float | None,
    signal_sd: float | None,
    batches: np.ndarray | None = None,
) -> LatentFit:
    """LatentFit to standardised points, problems × samples × features.

    `signs`, problems × samples on the host, is +1 or −1, and then 0 for padding, whose points are zero.
    The problems must not straddle `MAX_COLD_SAMPLES` or `MAX_EXACT_SAMPLES`.
    `batches`, of the same shape, are the samples' laboratory batches, within which the classes are compared.
    """
    sizes = np.count_nonzero(signs, axis=1)
    n_varying = to_host((points != 0).any(axis=1).sum(axis=1))
    medians = np.empty((len(sizes), 2))
    medians[:, 0] = length_scale or math.sqrt(2) * np.sqrt(np.maximum(n_varying, 1))
    medians[:, 1] = signal_sd or PRIOR_SIGNAL_SD
    free = np.array([length_scale is None, signal_sd is None])

    kernel: Exact | Inducing
    if sizes.max() <= MAX_EXACT_SAMPLES:
        basis = points
        kernel = Exact(squared_distances(points, points))
    else:
        basis = choose_basis(points, sizes, N_INDUCING)
        kernel = _through(basis, points)
    put = device_of(points).put
    prior_means = None if batches is None else put(batch_terms(signs, batches)[:, None])
    problems = Problems(
        kernel, put(signs[:, None].astype(np.float64, order="C")), sizes, medians, free, prior_means
    )

    state = problems.start()
    if sizes.max() > MAX_COLD_SAMPLES:
        rough = replace(problems, kernel=_through(choose_basis(points, sizes, _ROUGH_INDUCING), points))
        state, _ = propagate(rough, state, _ROUGH_TOLERANCE, _ROUGH_SWEEPS)
    return LatentFit(problems, optimise(problems, state), basis)


def _through(basis: Array, points: Array) -> Inducing:
    return Inducing(squared_distances(basis, basis), squared_distances(basis, points))


def fit_and_predict(
    values: Array,
    signs: np.ndarray,
    new_values: Array,
    length_scale: float | None,
    signal_sd: float | None,
    batches: np.ndarray | None,
) -> Array:
    """The `latent_margins` of new values, from training values that are not yet standardised."""
    device = device_of(values)
    is_real = device.put(signs[:, :, None] != 0)
    centre, scale = standardisation(values, is_real)
    points = device.xp.where(is_real, standardise(values, centre, scale), 0.0)
    problems, state, basis = fit_latents(points, signs, length_scale, signal_sd, batches)
    scales, sites, _ = problems.match(state)
    weights, explained, uncertain, _ = problems.kernel.posterior(scales, sites)
    return latent_margins(
        standardise(new_values, centre, scale), basis, scales, weights, explained, uncertain
    )


def latent_margins(
    points: Array, basis: Array, scales: Scales, weights: Array, explained: Array, uncertain: Array | None
) -> Array:
    """The probit of each standardised point's probability, problems × points. See `Posterior` for the rest."""
    xp = device_of(points).xp
    margins = xp.empty(points.shape[:2])
    # Blocks of about the basis's size take no more memory than the fit did.
    block = max(basis.shape[1], 16)
    for start in range(0, points.shape[1], block):
        checkpoint()
        cross = covariance(squared_distances(basis, points[:, start : start + block]), scales)
        variance = scales.signal_variance - _squared_lengths(explained @ cross)
        if uncertain is not None:
            variance += _squared_lengths(uncertain @ cross)
        margins[:, start : start + block] = (weights @ cross / xp.sqrt(1 + variance))[:, 0]
    return margins


def _squared_lengths(columns: Array) -> Array:
    return column_dots(columns, columns)


def class_probabilities(margins: Array) -> Array:
    """From margins with the latent functions on the last axis: one for two classes, or one for each."""
    xp = device_of(margins).xp
    logs = log_ndtr(xp.concatenate([-margins, margins], axis=-1) if margins.shape[-1] == 1 else margins)
    return softmax(logs, axis=-1)
