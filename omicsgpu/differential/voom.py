"""voom's precision weights and limma's moderated t and F (Law et al. 2014; Smyth 2004).

Features are fitted on the engine's device. The trend, the prior and the p-values are found on the host.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.differential.least_squares import Estimates, LeastSquares
from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine

_LOWESS_DELTA = 0.01
_N_CELLS = 1 << 13
_PIECE_VALUES = {"cpu": 1 << 16, "cuda": 1 << 24}
"""On the CPU a chunk is fitted in pieces, whose arrays stay in the cache."""
_DENSE_VALUES = 1 << 22
"""A GPU is given a model's matrices dense. A model of more values than this is fitted on the CPU."""


@dataclass(frozen=True, eq=False)
class Trend:
    """The square root of a feature's residual standard deviation, against its mean log2 count.

    `means` and `spreads` are the features; `knots` and `fitted` the lowess line through them.
    """

    means: np.ndarray
    spreads: np.ndarray
    knots: np.ndarray
    fitted: np.ndarray


class _Weighting:
    """A trend's weights, on a device.

    Searching among the knots is slow, so the line is cut into equal cells, which are found by arithmetic. It is
    straight within each, but for the few that hold a knot.
    """

    def __init__(self, trend: Trend, device: Device) -> None:
        # A line that dips to zero, as it can through features with no residual, would give infinite weights.
        line = np.maximum(trend.fitted, 1e-6)
        self._origin = float(trend.knots[0])
        self._cell_width = float(np.ptp(trend.knots) or 1.0) / _N_CELLS
        knots = (trend.knots - self._origin) / self._cell_width
        levels = np.interp(np.arange(_N_CELLS + 2), knots, line)
        slopes = np.diff(levels)
        slopes[knots[knots % 1 > 0].astype(int)] = np.nan
        self._knots = device.put(knots)
        self._line = device.put(line)
        self._levels = device.put(levels)
        self._slopes = device.put(slopes)

    def weights(self, log_counts: Array) -> Array:
        """The weights of fitted log counts."""
        xp = device_of(log_counts).xp
        places = log_counts.ravel() - self._origin
        places *= 1 / self._cell_width
        xp.clip(places, 0, _N_CELLS, out=places)
        cells = places.astype(np.int64)
        spreads = places - cells
        spreads *= self._slopes.take(cells)
        spreads += self._levels.take(cells)
        bent = xp.flatnonzero(xp.isnan(spreads))
        spreads[bent] = xp.interp(places[bent], self._knots, self._line)
        spreads *= spreads
        spreads *= spreads
        return xp.reciprocal(spreads, out=spreads).reshape(log_counts.shape)


def engine_for(solver: LeastSquares, engine: Engine) -> Engine:
    """The engine, or its CPU if the model is too wide for a GPU."""
    return engine if solver.width * len(solver.blocks) <= _DENSE_VALUES else engine.on_cpu()


def _log_pieces(solver: LeastSquares, chunk: Chunk) -> Iterator[Array]:
    """A chunk's log values before any shift, a run of features at a time, as features × the model's rows."""
    n_features, n_samples = chunk.raw.shape
    # The arrays of a wide model may be no larger than the chunk, which the memory budget has sized.
    step = min(_PIECE_VALUES[device_of(chunk.raw).name] // n_samples, chunk.raw.size // solver.width)
    for piece in spans((n_features, 1), step):
        yield solver.rows(replace(chunk, raw=chunk.raw[piece]).logs())


def _trend_points(solver: LeastSquares, shift: np.ndarray, chunk: Chunk) -> np.ndarray:
    """The mean log count and the spread of each feature that has a count: 2 × features."""
    device = device_of(chunk.raw)
    xp = device.xp
    solver = solver.on(device)
    row_shift = solver.rows(device.put(shift))
    points = []
    for logs in _log_pieces(solver, chunk):
        means = logs.mean(axis=1)
        logs -= row_shift
        points.append(xp.stack([means, solver.variances(logs) ** 0.25]))
    return to_host(xp.hstack(points))[:, to_host(chunk.raw.max(axis=1)) > 0]


def fit_trend(
    source: Source, engine: Engine, shift: np.ndarray, model: LinearModel, span: float = 0.5
) -> Trend:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    solver = LeastSquares.of(model)
    function = partial(_trend_points, solver, shift)
    means, spreads = np.hstack(
        list(engine_for(solver, engine).chunks(source, function, "Fitting voom's trend"))
    )
    if len(np.unique(means)) * span < 4:
        return Trend(means, spreads, means[:1], spreads.mean(keepdims=True))
    delta = _LOWESS_DELTA * np.ptp(means)
    x, y = lowess(spreads, means, frac=span, it=3, delta=delta).T
    # lowess fits at points about `delta` apart and draws straight lines between. Looking up among those is faster.
    knots = [0]
    while x[knots[-1]] < x[-1]:
        after, beyond = np.searchsorted(x, [x[knots[-1]], x[knots[-1]] + delta], "right")
        knots.append(max(after, beyond - 1))
    corners = np.unique([*knots, len(x) - 2])
    return Trend(means, spreads, x[corners], y[corners])


def chunk_weights(solver: LeastSquares, trend: Trend, shift: np.ndarray, chunk: Chunk) -> Array:
    """Features × samples, under a model that pools no samples."""
    device = device_of(chunk.raw)
    sample_shift = device.put(shift)
    fitted = solver.on(device).fitted(chunk.logs() - sample_shift)
    return _Weighting(trend, device).weights(fitted + sample_shift)


def fit_chunk(
    solver: LeastSquares, trend: Trend | None, shift: np.ndarray | None, chunk: Chunk
) -> list[np.ndarray]:
    """The fields of `Estimates`, on the host. With no trend there are no weights."""
    device = device_of(chunk.raw)
    solver = solver.on(device)
    row_shift = None if shift is None else solver.rows(device.put(shift))
    weighting = None if trend is None else _Weighting(trend, device)
    parts = []
    for values in _log_pieces(solver, chunk):
        if row_shift is not None:
            values -= row_shift
        if weighting is None:
            # Exactly constant values must leave exactly nothing, or rounding would be tested against rounding.
            parts.append(solver.ordinary(values - values[:, :1]))
            continue
        fitted = solver.fitted(values)
        residuals = values - fitted
        fitted += row_shift
        parts.append(solver.weighted(values, residuals, weighting.weights(fitted)))
    return [to_host(device.xp.concatenate(field)) for field in zip(*parts, strict=True)]


def _trigamma_inverse(value: float) -> float:
    from scipy.optimize import brentq

    # 1/x < trigamma(x) < 1/x + 1/x², which brackets the root.
    return brentq(
        lambda x: special.polygamma(1, x) - value, 0.5 / value, 2 / value + 2 / value**0.5, rtol=1e-14
    )


def variance_prior(variances: np.ndarray, degrees: float | np.ndarray) -> tuple[float, float]:
    """The degrees of freedom and the variance of the prior, by the moments of the log variances."""
    floored = np.maximum(variances, 1e-5 * (np.median(variances) or 1.0))
    if len(floored) < 2:
        return 0.0, float(floored[0])
    logs = np.log(floored) - special.digamma(degrees / 2) + np.log(degrees / 2)
    excess = logs.var(ddof=1) - np.mean(special.polygamma(1, degrees / 2))
    if excess <= 0:
        return np.inf, float(floored.mean())
    half = _trigamma_inverse(excess)
    return 2 * half, float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))


def moderated_variances(variances: np.ndarray, degrees: float | np.ndarray) -> tuple[np.ndarray, float]:
    """The variances, drawn towards their prior; and its degrees of freedom."""
    prior_degrees, prior = variance_prior(variances, degrees)
    posterior = prior + (variances - prior) * degrees / (degrees + prior_degrees)
    return np.maximum(posterior, 1e-5 * prior), prior_degrees


def false_discovery_rate(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, over all entries.

    >>> false_discovery_rate(np.array([0.01, 0.04, 0.03]))
    array([0.03, 0.04, 0.04])
    """
    from scipy.stats import false_discovery_control

    return false_discovery_control(p, axis=None).reshape(p.shape)


@dataclass(frozen=True, eq=False)
class ModeratedTests:
    """Each feature's estimates, and limma's tests of them.

    Attributes:
        estimates, t: features × some of the model's contrasts.
        f: each feature's F for any difference between more than two classes; otherwise None.
        p: each feature's, of `f` or else of `t`.
    """

    estimates: np.ndarray
    t: np.ndarray
    f: np.ndarray | None
    p: np.ndarray
    trend: Trend | None


def fit_features(
    source: Source, engine: Engine, shift: np.ndarray | None, model: LinearModel
) -> tuple[Estimates, Trend | None]:
    """Each feature's fit of the model's contrasts, with voom's weights where the source holds counts."""
    solver = LeastSquares.of(model)
    trend = None if shift is None else fit_trend(source, engine, shift, model)
    function = partial(fit_chunk, solver, trend, shift)
    parts = engine_for(solver, engine).chunks(source, function, "Testing features")
    return Estimates(*(np.concatenate(field) for field in zip(*parts, strict=True))), trend


def moderated_tests(
    source: Source, engine: Engine, shift: np.ndarray | None, model: LinearModel, chosen: np.ndarray
) -> ModeratedTests:
    """limma's tests of the `chosen` contrasts, with voom's weights where the source holds counts."""
    contrasts = model.contrasts[chosen]
    if len(model.contrasts) > 2:
        contrasts = np.vstack([contrasts, model.class_terms])
    fitted = replace(model, contrasts=contrasts)
    (estimates, errors, variances), trend = fit_features(source, engine, shift, fitted)
    degrees = model.degrees_of_freedom
    posterior, prior_degrees = moderated_variances(variances, degrees)
    t = estimates / (errors * np.sqrt(posterior)[:, None])
    if len(model.contrasts) <= 2:
        total = min(degrees + prior_degrees, degrees * len(variances))
        return ModeratedTests(estimates, t, None, 2 * special.stdtr(total, -np.abs(t[:, 0])), trend)
    estimator = LeastSquares.of(fitted).estimator
    f, p = _moderated_f(t[:, len(chosen) :], estimator[:, len(chosen) :], degrees + prior_degrees)
    return ModeratedTests(estimates[:, : len(chosen)], t[:, : len(chosen)], f, p, trend)


def _moderated_f(t: np.ndarray, estimator: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """F and its p-value, from the class terms' t. As in limma, their correlations are those without weights."""
    units = estimator / np.linalg.norm(estimator, axis=0)
    n_terms = t.shape[1]
    squares = (t @ np.linalg.inv(units.T @ units) * t).sum(axis=1)
    p = (
        special.chdtrc(n_terms, squares)
        if np.isinf(degrees)
        else special.fdtrc(n_terms, degrees, squares / n_terms)
    )
    return squares / n_terms, p
