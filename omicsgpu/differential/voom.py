"""voom's precision weights and limma's moderated t (Law et al. 2014; Smyth 2004), on the host."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from omicsgpu.differential.linear_model import LinearModel
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine

_LOWESS_DELTA = 0.01


@dataclass(frozen=True, eq=False)
class Trend:
    """The square root of a feature's residual standard deviation, against its mean log2 count.

    `means` and `spreads` are the features; `knots` and `fitted` the lowess line through them.
    """

    means: np.ndarray
    spreads: np.ndarray
    knots: np.ndarray
    fitted: np.ndarray

    def weights(self, log_counts: np.ndarray) -> np.ndarray:
        """The weights of fitted log counts, samples × features."""
        # Interpolation is several times faster where each value lies near the last, as along rising depth.
        order, weights = np.argsort(log_counts.mean(axis=1)), np.empty_like(log_counts)
        # A line that dips to zero, as it can through features with no residual, would give infinite weights.
        weights[order] = np.interp(log_counts[order].T, self.knots, np.maximum(self.fitted, 1e-6)).T
        weights *= weights
        weights *= weights
        return np.reciprocal(weights, out=weights)


def _trend_points(model: LinearModel, shift: np.ndarray, chunk: Chunk) -> np.ndarray:
    values = model.rows(chunk.expression(shift).T)
    residuals = model.residuals(values)
    variance = np.einsum("if,if->f", residuals, residuals) / model.degrees_of_freedom
    return np.stack([values.mean(axis=0) + model.rows(shift).mean(), variance**0.25])[
        :, chunk.raw.any(axis=1)
    ]


def fit_trend(
    source: Source, engine: Engine, shift: np.ndarray, model: LinearModel, span: float = 0.5
) -> Trend:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    function = partial(_trend_points, model, shift)
    means, spreads = np.hstack(list(engine.on_cpu().chunks(source, function, "Fitting voom's trend")))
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


def _weights(model: LinearModel, trend: Trend, shift: np.ndarray, values: np.ndarray) -> np.ndarray:
    log_counts = values - model.residuals(values)
    log_counts += model.rows(shift)[:, None]
    return trend.weights(log_counts)


def chunk_weights(model: LinearModel, trend: Trend, shift: np.ndarray, chunk: Chunk) -> np.ndarray:
    return _weights(model, trend, shift, chunk.expression(shift).T).T


def _fit_chunk(
    model: LinearModel, trend: Trend | None, shift: np.ndarray | None, chunk: Chunk
) -> tuple[np.ndarray, ...]:
    values = np.ascontiguousarray(model.rows(chunk.expression(shift).T))
    # Exactly constant values must leave exactly nothing, or rounding would be tested against rounding.
    if trend is None or shift is None:
        return model.fit(values - values[0], None)
    return model.fit(values, _weights(model, trend, shift, values))


def _trigamma_inverse(value: float) -> float:
    from scipy.optimize import brentq

    # 1/x < trigamma(x) < 1/x + 1/x², which brackets the root.
    return brentq(
        lambda x: special.polygamma(1, x) - value, 0.5 / value, 2 / value + 2 / value**0.5, rtol=1e-14
    )


def variance_prior(variances: np.ndarray, degrees: float) -> tuple[float, float]:
    """The degrees of freedom and the variance of the prior, by the moments of the log variances."""
    floored = np.maximum(variances, 1e-5 * (np.median(variances) or 1.0))
    if len(floored) < 2:
        return 0.0, float(floored[0])
    logs = np.log(floored) - special.digamma(degrees / 2) + np.log(degrees / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, degrees / 2)
    if excess <= 0:
        return np.inf, float(floored.mean())
    half = _trigamma_inverse(excess)
    return 2 * half, float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))


def false_discovery_rate(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment, over all entries.

    >>> false_discovery_rate(np.array([0.01, 0.04, 0.03]))
    array([0.03, 0.04, 0.04])
    """
    falling, adjusted = np.argsort(p, axis=None)[::-1], np.empty(p.size)
    adjusted[falling] = np.minimum.accumulate(p.ravel()[falling] * p.size / np.arange(p.size, 0, -1))
    return adjusted.reshape(p.shape)


@dataclass(frozen=True, eq=False)
class ModeratedT:
    """Some classes, each against the rest: features × classes."""

    t: np.ndarray
    p: np.ndarray
    trend: Trend | None


def moderated_t(
    source: Source, engine: Engine, shift: np.ndarray | None, model: LinearModel, classes: np.ndarray
) -> ModeratedT:
    """limma's test, with voom's weights where the source holds counts."""
    model = replace(model, contrasts=model.contrasts[classes])
    trend = None if shift is None else fit_trend(source, engine, shift, model)
    parts = engine.on_cpu().chunks(source, partial(_fit_chunk, model, trend, shift), "Testing features")
    estimates, errors, variances = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    degrees = model.degrees_of_freedom
    prior_degrees, prior = variance_prior(variances, degrees)
    posterior = prior + (variances - prior) * degrees / (degrees + prior_degrees)
    t = estimates / (errors * np.sqrt(np.maximum(posterior, 1e-5 * prior)))
    total = min(degrees + prior_degrees, degrees * len(variances))
    return ModeratedT(t.T, 2 * special.stdtr(total, -np.abs(t.T)), trend)
