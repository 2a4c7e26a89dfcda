"""Sparse Poisson linear discriminant analysis (Witten 2011): method `plda`.

The classes' priors are equal. Counts vary more than the model allows, so its log odds are far too large;
the probabilities scale them by a slope fitted in the inner folds, which changes no predicted class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.methods.base import Samples, Study, Training
from omicsgpu.methods.classify.poisson_sizes import (
    SIZE_FACTORS,
    Sizing,
    Totals,
    best_powers,
    fit_sizings,
    powered,
    sizes_of,
)
from omicsgpu.methods.tuning import FOLDS_AT_ONCE, balancing_weights, fit_slopes, inner_folds, softmax

_RHO_SHARES = np.linspace(0, 2 / 3, 30)
_RHO_TIERS = [1, 3, 7, 15]
"""Where the grid of rho is cut. Each tier works only on the features that survive its first value."""


@dataclass(frozen=True, eq=False)
class _Lane:
    """Some training samples, and the samples that their model scores.

    Attributes:
        members: samples of the study × classes; 1 where it trains.
        sizes: every sample's size, over the sum of those that train.
    """

    power: float
    members: np.ndarray
    sizes: np.ndarray
    scored: np.ndarray
    rhos: np.ndarray

    @classmethod
    def of(
        cls, training: Training, power: float, sizes: np.ndarray, scored: np.ndarray, rhos: np.ndarray
    ) -> "_Lane":
        members = np.zeros((len(sizes), training.n_classes))
        members[training.positions, training.labels] = 1
        return cls(power, members, sizes / (sizes[training.positions].sum() or 1), scored, rhos)

    def deviations(self, sums: Array) -> tuple[Array, Array, Array]:
        """From classes × features of summed counts: g, the square root of b, and (a/b − 1) times that root."""
        device, totals = device_of(sums), sums.sum(axis=0)
        expected = 1 + device.put(self.sizes @ self.members)[:, None] * totals
        roots = device.xp.sqrt(expected)
        return totals, roots, (1 + sums - expected) / roots


def _shrunken(roots: Array, deviations: Array, rhos: np.ndarray) -> Array:
    """D − 1: rhos × classes × features."""
    device = device_of(roots)
    left = device.xp.maximum(abs(deviations) - device.put(rhos)[:, None, None], 0)
    return left * (device.xp.sign(deviations) / roots)


def _largest_deviation(lane: _Lane, values: Array, sums: Array) -> np.ndarray:
    return to_host(abs(lane.deviations(sums)[2]).max())


def _scores(lane: _Lane, values: Array, sums: Array) -> np.ndarray:
    """Rhos × classes × scored samples: the discriminants, less what all classes share."""
    device = device_of(values)
    totals, roots, deviations = lane.deviations(sums)
    largest, parts = to_host(abs(deviations).max(axis=0)), []
    if len(lane.scored) < len(lane.sizes):
        values = values.take(device.put(lane.scored), axis=1)
    for rhos in filter(len, np.split(lane.rhos, _RHO_TIERS)):
        kept = slice(None) if rhos[0] == 0 else device.put(np.flatnonzero(largest > rhos[0]))
        changes = _shrunken(roots[:, kept], deviations[:, kept], rhos)
        changes = changes.reshape(len(rhos) * len(roots), changes.shape[2])
        observed, expected = device.xp.log1p(changes) @ values[kept], changes @ totals[kept]
        parts.append(to_host(observed) - np.outer(to_host(expected), lane.sizes[lane.scored]))
    return np.concatenate(parts).reshape(len(lane.rhos), len(roots), -1)


@dataclass(frozen=True, eq=False)
class _EachLane:
    """A function of each lane, the chunk's transformed counts and their class sums."""

    lanes: Sequence[_Lane]
    function: Callable[[_Lane, Array, Array], np.ndarray]
    combine: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def of(self, chunk: Chunk) -> list[np.ndarray]:
        results = {}
        for power in {lane.power for lane in self.lanes}:
            lanes, values = [lane for lane in self.lanes if lane.power == power], powered(chunk.raw, power)
            sums = device_of(values).put(np.hstack([lane.members for lane in lanes]).T) @ values.T
            for lane, own in zip(lanes, sums.reshape(len(lanes), -1, len(values)), strict=True):
                results[lane] = self.function(lane, values, own)
        return [results[lane] for lane in self.lanes]

    def merge(self, total: list[np.ndarray], part: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(self.combine, total, part))

    def over(self, study: Study) -> list[np.ndarray]:
        return study.engine.summarise(study.source, [self], "Fitting plda")[0] if self.lanes else []


def _observed(power: float, log_ratios: np.ndarray, chunk: Chunk) -> np.ndarray:
    return to_host(powered(chunk.raw, power).T @ device_of(chunk.raw).put(log_ratios[chunk.span]))


@dataclass(frozen=True, eq=False)
class PoissonModel:
    """The classifier as weights on the features.

    Attributes:
        log_ratios: ln D, features × classes.
        expected: each class's sum of g D, per unit of a sample's size.
        slope: what multiplies the discriminants to give log odds.
    """

    sizing: Sizing
    rho: float
    log_ratios: np.ndarray
    expected: np.ndarray
    slope: float

    def discriminants(self, samples: Samples) -> np.ndarray:
        study = samples.study
        _require_counts(study)
        function = partial(_observed, self.sizing.power, self.log_ratios)
        start = -np.outer(sizes_of(study, [self.sizing]), self.expected) - np.log(len(self.expected))
        return sum(study.engine.chunks(study.source, function, "Scoring"), start=start)[samples.positions]

    def predict(self, samples: Samples) -> Prediction:
        return Prediction(softmax(self.slope * self.discriminants(samples)), probabilistic=True)

    def portable(self, training: Training) -> "PoissonModel":
        return self


def _ratios(lane: _Lane, chunk: Chunk) -> np.ndarray:
    """Features × (g, then D − 1 of each class)."""
    sums = device_of(chunk.raw).put(lane.members.T) @ powered(chunk.raw, lane.power).T
    totals, roots, deviations = lane.deviations(sums)
    return np.vstack([to_host(totals), to_host(_shrunken(roots, deviations, lane.rhos)[0])]).T


@dataclass(frozen=True, eq=False)
class PoissonFold:
    """What one fold chose. Its study keeps its discriminants, so it holds nothing per feature."""

    size_factor: str
    power: float
    rho: float
    slope: float

    def predict(self, samples: Samples) -> Prediction:
        discriminants = samples.study.scores[self][samples.positions]
        return Prediction(softmax(self.slope * discriminants), probabilistic=True)

    def portable(self, training: Training) -> PoissonModel:
        study, (sizing,) = training.study, fit_sizings(self.size_factor, [training], [self.power])
        sizes = sizes_of(study, [sizing])[0]
        lane = _Lane.of(training, self.power, sizes, training.positions, np.array([self.rho]))
        table = np.vstack(
            list(study.engine.chunks(study.source, partial(_ratios, lane), "Weighting features"))
        )
        expected = table[:, 0] @ (1 + table[:, 1:]) / (sizes[training.positions].sum() or 1)
        return PoissonModel(sizing, self.rho, np.log1p(table[:, 1:]), expected, self.slope)


def _require_counts(study: Study) -> None:
    if study.unranked is not None:
        raise InputError(
            "Method 'plda' models counts, and cannot work on the ranks that --normalize rank gives. "
            "Use another normalisation, or another method, such as 'auto'."
        )
    if study.source.scale != "counts":
        raise InputError(
            f"Method 'plda' needs raw counts, and these values are on the {study.source.scale} scale. "
            "Use another method, such as 'auto'."
        )


def _tuned(training: Training, lanes: Sequence[_Lane], scores: Sequence[np.ndarray]) -> tuple[float, float]:
    """The largest rho of least balanced error in the inner folds, and its slope."""
    places = np.concatenate([lane.scored for lane in lanes])
    labels = np.empty(len(lanes[0].sizes), int)
    labels[training.positions] = training.labels
    labels, held_out = labels[places], np.concatenate(scores, axis=2)
    errors = ((held_out.round(8).argmax(axis=1) != labels) @ balancing_weights(labels)).round(12)
    best = np.flatnonzero(errors == errors.min())[-1]
    return float(lanes[0].rhos[best]), fit_slopes(held_out[best].T[None], labels).item()


@dataclass(frozen=True)
class PLDA:
    """`rho` None is tuned in inner folds. Where there can be none it is 0, and the slope is 1."""

    size_factor: str = "total"
    power: bool = True
    rho: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("size_factor", self.size_factor, SIZE_FACTORS)
        require_whole("seed", self.seed, 0)
        if self.rho is not None and not 0 <= self.rho < np.inf:
            raise InputError(f"rho must be 0 or more, or None to tune it, not {self.rho!r}.")

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        _require_counts(trainings[0].study)
        return [Totals(1.0)]

    def fit(self, trainings: Sequence[Training]) -> list[PoissonFold]:
        trainings[0].study.prepare(self.summaries(trainings))
        starts = range(0, len(trainings), FOLDS_AT_ONCE)
        return [fit for start in starts for fit in self._fit(trainings[start : start + FOLDS_AT_ONCE])]

    def _fit(self, trainings: Sequence[Training]) -> list[PoissonFold]:
        study = trainings[0].study
        powers = best_powers(trainings).tolist() if self.power else [1.0] * len(trainings)
        sizes = sizes_of(study, fit_sizings(self.size_factor, trainings, powers))
        folds, everyone = list(zip(trainings, powers, sizes, strict=True)), np.arange(study.source.n_samples)

        def whole(rhos: Sequence[float]) -> list[_Lane]:
            return [_Lane.of(*fold, everyone, np.array([rho])) for fold, rho in zip(folds, rhos, strict=True)]

        grids = np.full((len(folds), 1), self.rho or 0.0)
        if self.rho is None:
            largest = _EachLane(whole([0.0] * len(folds)), _largest_deviation, np.maximum).over(study)
            grids = np.outer(largest, _RHO_SHARES)
        inner = [self._inner_lanes(*fold, grid) for fold, grid in zip(folds, grids, strict=True)]
        scores = iter(_EachLane([lane for lanes in inner for lane in lanes], _scores, np.add).over(study))
        fits = []
        for training, power, lanes in zip(trainings, powers, inner, strict=True):
            chosen = (
                _tuned(training, lanes, [next(scores) for _ in lanes]) if lanes else (self.rho or 0.0, 1.0)
            )
            fits.append(PoissonFold(self.size_factor, power, *chosen))
        final = _EachLane(whole([fit.rho for fit in fits]), _scores, np.add).over(study)
        study.scores.update((fit, found[0].T) for fit, found in zip(fits, final, strict=True))
        return fits

    def _inner_lanes(
        self, training: Training, power: float, sizes: np.ndarray, rhos: np.ndarray
    ) -> list[_Lane]:
        depths = training.study.summary(Totals(1.0))[training.positions]
        return [
            _Lane.of(training.part(split.train), power, sizes, training.positions[split.test], rhos)
            for split in inner_folds(training, depths, self.seed)
        ]
