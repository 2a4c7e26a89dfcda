"""Each feature's Cox score test and hazard ratio.

The score test takes its statistic to be normal. That fails where a few samples hold most of a feature's variance:
if the one wild sample of 300 dies first, z is 17, though that happens once in 300 times. The likelihood ratio has no
such fault, and stands in for the score there.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.differential.cox_fits import PartialLikelihood
from omicsgpu.differential.cox_model import CoxModel
from omicsgpu.differential.terms import within_blocks
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine

_PIECE_VALUES = {"cpu": 1 << 17, "cuda": 1 << 24}
"""Of all the terms together. On the CPU they stay in the cache."""
_MOST_SHAPE = 0.1
"""The score's skewness plus its excess kurtosis, at which its tail beyond 4 is about thrice the normal's."""
_MOST_DISAGREEMENT = 2
_N_MIDDLE = 9
_Z_95 = 1.959963984540054


def _two_sided(z: np.ndarray) -> np.ndarray:
    return 2 * special.ndtr(-abs(z))


@dataclass(frozen=True, eq=False)
class CoxTests:
    """Each has an entry for each feature.

    Attributes:
        z: the score test's, positive where higher values go with earlier events.
        strength: the size of `z`; or where that is not to be trusted, the root of the likelihood ratio statistic.
        coefficients, errors: the log hazard ratio for one of `spreads`, and its standard error.
        spreads: each feature's standard deviation among the patients; 1 for a constant.
    """

    z: np.ndarray
    strength: np.ndarray
    coefficients: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray

    @property
    def p(self) -> np.ndarray:
        return _two_sided(self.strength)

    def columns(self) -> dict[str, np.ndarray]:
        """As the marker table has them. An interval that the data do not bound runs from 0 to infinity."""
        with np.errstate(over="ignore"):
            ratios = {
                name + end: np.exp((self.coefficients + side * _Z_95 * self.errors) / unit)
                for name, unit in (("hazard_ratio", self.spreads), ("hazard_ratio_per_sd", 1))
                for end, side in (("", 0), ("_low", -1), ("_high", 1))
            }
        return {**ratios, "z": self.z, "score_p": _two_sided(self.z)}


def _are_wild(values: np.ndarray, model: CoxModel) -> np.ndarray:
    """Which rows of features × patients are too skewed or long-tailed, for so few events."""
    centred = within_blocks(values.T, model.strata)
    squares = centred**2
    variances = squares.mean(axis=0) + 1e-30
    skewness = (squares * centred).mean(axis=0) / variances**1.5
    kurtosis = (squares**2).mean(axis=0) / variances**2 - 3
    n_events = model.risks.n_informative
    return abs(skewness) / n_events**0.5 + np.maximum(kurtosis, 0) / n_events > _MOST_SHAPE


def _test_piece(model: CoxModel, likelihood: PartialLikelihood, values: Array) -> list[np.ndarray]:
    """The fields of `CoxTests`, from features × the model's rows, which are overwritten."""
    device = device_of(values)
    xp = device.xp
    n_features, n_rows = values.shape
    spreads = values.std(axis=1, ddof=1)
    spreads[spreads == 0] = 1
    # One wild value would drag a mean so far from all the others that their exponentials overflow.
    values -= xp.median(values[:, :: max(1, n_rows // _N_MIDDLE)], axis=1)[:, None]
    values /= spreads[:, None]
    terms = xp.empty((n_features, 1 + len(model.covariates), n_rows))
    terms[:, 0] = values
    terms[:, 1:] = device.put(model.covariates)

    start = np.tile(np.r_[0, model.coefficients], (n_features, 1))
    at_start = likelihood.slopes(terms, start[:1])
    steps, variances = at_start.newton()
    z = steps[:, 0] / np.sqrt(variances[:, 0])
    fits = likelihood.maximised(terms, start, at_start)

    strength = abs(z)
    of_ratio = np.sqrt(2 * np.maximum(fits.logs - at_start.logs, 0))
    disagreement = special.log_ndtr(-of_ratio) - special.log_ndtr(-strength)
    if len(doubted := np.flatnonzero(disagreement > np.log(_MOST_DISAGREEMENT))):
        wild = doubted[_are_wild(to_host(values[device.put(doubted)]), model)]
        strength[wild] = of_ratio[wild]
    errors = np.sqrt(fits.variances[:, 0]) / model.shrinkage
    return [
        z * model.shrinkage,
        strength * model.shrinkage,
        fits.coefficients[:, 0],
        errors,
        to_host(spreads),
    ]


def _test_chunk(model: CoxModel, shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    """The fields of `CoxTests` × features."""
    device = device_of(chunk.raw)
    likelihood = PartialLikelihood(model.risks, device)
    sizes = np.bincount(model.rows[model.rows >= 0])
    samples = device.put(np.argsort(model.rows, kind="stable")[-sizes.sum() :])
    n_features, n_samples = chunk.raw.shape
    # A piece's arrays may be no larger than the chunk's, which the memory budget has sized.
    n_values = min(_PIECE_VALUES[device.name], chunk.raw.size // 2)
    parts = []
    for piece in spans((n_features, n_samples * (1 + len(model.covariates))), n_values):
        values = replace(chunk, raw=chunk.raw[piece]).logs()
        if shift is not None:
            values -= device.put(shift)
        values = values.take(samples, axis=1)
        # Exactly constant values must leave exactly nothing, or rounding would be tested.
        values -= values[:, :1].copy()
        if sizes.max() > 1:
            values = device.xp.add.reduceat(values, device.put(sizes.cumsum() - sizes), axis=1)
            values /= device.put(sizes)
        parts.append(_test_piece(model, likelihood, values))
    return np.hstack(parts)


def cox_tests(source: Source, engine: Engine, shift: np.ndarray | None, model: CoxModel) -> CoxTests:
    """Each feature is added to the model in turn, as its log values less each sample's `shift`."""
    parts = engine.chunks(source, partial(_test_chunk, model, shift), "Testing features")
    return CoxTests(*np.hstack(list(parts)))
