"""Sparse Poisson linear discriminant analysis (Witten 2011): method `plda`.

The classes' priors are equal. Counts vary more than the model allows, so its log odds are far too large;
the probabilities scale them by a slope fitted in the inner folds, which changes no predicted class.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import InputError, checkpoint, require_choice, require_whole, track
from omicsgpu.methods.base import Prediction, hedged, least_probabilities
from omicsgpu.methods.classify.poisson_sizes import (
    SIZE_FACTORS,
    Sizing,
    Totals,
    best_powers,
    fit_sizings,
    powered,
    sizes_of,
)
from omicsgpu.methods.evidence import Truth
from omicsgpu.methods.tuning import INNER_FOLDS, fit_slopes, inner_folds
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples, Study

_RHO_SHARES = np.linspace(0, 2 / 3, 30)
_RHO_TIERS = [1, 3, 7, 15]
"""Where the grid of rho is cut. Each tier works only on the features that survive its first value."""


@dataclass(frozen=True, eq=False)
class _Task:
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
        cls, labels: np.ndarray, power: float, sizes: np.ndarray, scored: np.ndarray, rhos: np.ndarray
    ) -> "_Task":
        """`labels` are one problem's, as in `Folds`, and `scored` is true for the samples to score."""
        members = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float64)
        return cls(power, members, sizes / (sizes[labels >= 0].sum() or 1), np.flatnonzero(scored), rhos)

    def deviations(self, sums: Array) -> tuple[Array, Array, Array]:
        """From classes × features of summed counts: g, the square root of b, and (a/b − 1) times that root."""
        device = device_of(sums)
        totals = sums.sum(axis=0)
        expected = 1 + device.put(self.sizes @ self.members)[:, None] * totals
        roots = device.xp.sqrt(expected)
        return totals, roots, (1 + sums - expected) / roots


def _shrunken(roots: Array, deviations: Array, rhos: np.ndarray) -> Array:
    """D − 1: rhos × classes × features."""
    device = device_of(roots)
    left = device.xp.maximum(abs(deviations) - device.put(rhos)[:, None, None], 0)
    return left * (device.xp.sign(deviations) / roots)


def _largest_deviation(task: _Task, values: Array, sums: Array) -> np.ndarray:
    return to_host(abs(task.deviations(sums)[2]).max())


def _scores(task: _Task, values: Array, sums: Array) -> np.ndarray:
    """Rhos × classes × scored samples: the discriminants, less what all classes share."""
    device = device_of(values)
    totals, roots, deviations = task.deviations(sums)
    largest = to_host(abs(deviations).max(axis=0))
    parts = []
    if len(task.scored) < len(task.sizes):
        values = values.take(device.put(task.scored), axis=1)
    for rhos in filter(len, np.split(task.rhos, _RHO_TIERS)):
        kept = slice(None) if rhos[0] == 0 else device.put(np.flatnonzero(largest > rhos[0]))
        changes = _shrunken(roots[:, kept], deviations[:, kept], rhos)
        changes = changes.reshape(len(rhos) * len(roots), changes.shape[2])
        observed = device.xp.log1p(changes) @ values[kept]
        expected = changes @ totals[kept]
        parts.append(to_host(observed) - np.outer(to_host(expected), task.sizes[task.scored]))
    return np.concatenate(parts).reshape(len(task.rhos), len(roots), -1)


@dataclass(frozen=True, eq=False)
class _EachTask:
    """A function of each task, the chunk's transformed counts and their class sums."""

    tasks: Sequence[_Task]
    function: Callable[[_Task, Array, Array], np.ndarray]
    combine: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def of(self, chunk: Chunk) -> list[np.ndarray]:
        results = {}
        for power in {task.power for task in self.tasks}:
            tasks = [task for task in self.tasks if task.power == power]
            values = powered(chunk.raw, power)
            sums = device_of(values).put(np.hstack([task.members for task in tasks]).T) @ values.T
            for task, own in zip(tasks, sums.reshape(len(tasks), -1, len(values)), strict=True):
                checkpoint()
                results[task] = self.function(task, values, own)
        return [results[task] for task in self.tasks]

    def merge(self, total: list[np.ndarray], part: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(self.combine, total, part))

    def over(self, study: Study) -> list[np.ndarray]:
        return study.engine.summarise(study.source, [self], "Fitting plda")[0] if self.tasks else []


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
    least: float = 0.0

    def discriminants(self, samples: Samples) -> np.ndarray:
        study = samples.study
        if study.source.scale != "counts":
            raise InputError(
                f"Method 'plda' needs raw counts, and these values are on the {study.source.scale} scale. "
                "Use another method, such as 'auto'."
            )
        function = partial(_observed, self.sizing.power, self.log_ratios)
        start = -np.outer(sizes_of(study, [self.sizing]), self.expected) - np.log(len(self.expected))
        return sum(study.engine.chunks(study.source, function, "Scoring"), start=start)

    def predict(self, samples: Samples) -> Prediction:
        return hedged(self.slope * self.discriminants(samples), self.least)


def _ratios(task: _Task, chunk: Chunk) -> np.ndarray:
    """Features × (g, then D − 1 of each class)."""
    sums = device_of(chunk.raw).put(task.members.T) @ powered(chunk.raw, task.power).T
    totals, roots, deviations = task.deviations(sums)
    return np.vstack([to_host(totals), to_host(_shrunken(roots, deviations, task.rhos)[0])]).T


def _tuned(labels: np.ndarray, tasks: Sequence[_Task], scores: Sequence[np.ndarray]) -> tuple[float, float]:
    """The largest rho of least balanced error in one problem's inner folds, and its slope."""
    labels = labels[np.concatenate([task.scored for task in tasks])]
    held_out = np.concatenate(scores, axis=2)
    truth = Truth(np.eye(held_out.shape[1])[labels].T[None])
    errors = ((held_out.round(8).argmax(axis=1) != labels) @ truth.weights[0]).round(12)
    best = np.flatnonzero(errors == errors.min())[-1]
    return float(tasks[0].rhos[best]), fit_slopes(held_out[best][None, None], truth).item()


class _Choice(NamedTuple):
    """What one problem chose. Its `task` scores its held-out samples under the chosen rho."""

    sizing: Sizing
    total_size: float
    task: _Task
    slope: float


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

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return [Totals(1.0)]

    def _choose(self, folds: Folds) -> list[_Choice]:
        study = folds.study
        powers = best_powers(folds).tolist() if self.power else [1.0] * len(folds)
        sizings = fit_sizings(self.size_factor, folds, powers)
        sizes = sizes_of(study, sizings)
        given = np.array([self.rho or 0.0])
        outer = [_Task.of(*own, given) for own in zip(folds.labels, powers, sizes, ~folds.train, strict=True)]
        grids = np.tile(given, (len(folds), 1))
        if self.rho is None:
            grids = np.outer(_EachTask(outer, _largest_deviation, np.maximum).over(study), _RHO_SHARES)
        inner = inner_folds(folds, study.summary(Totals(1.0)), self.seed)
        tasks = [
            _Task.of(labels, powers[parent], sizes[parent], test, grids[parent])
            for labels, parent, test in zip(inner.folds.labels, inner.parents, inner.test, strict=True)
        ]
        scores = _EachTask(tasks, _scores, np.add).over(study)
        choices = []
        for problem, task in enumerate(outer):
            own = slice(*np.searchsorted(inner.parents, [problem, problem + 1]))
            if tasks[own]:
                rho, slope = _tuned(folds.labels[problem], tasks[own], scores[own])
            else:
                rho = given[0]
                slope = 1.0
            total_size = sizes[problem, folds.train[problem]].sum() or 1
            choices.append(_Choice(sizings[problem], total_size, replace(task, rhos=np.array([rho])), slope))
        return choices

    def held_out(self, folds: Folds) -> Prediction:
        log_odds = []
        # For each class, a fold holds copies of its inner folds' scores under every rho, and of its sums in a chunk.
        chunk = folds.study.engine.spans(folds.study.source)[0].stop
        fold_bytes = 8 * folds.n_classes * (4 * len(_RHO_SHARES) * folds.n_samples + 2 * INNER_FOLDS * chunk)
        cuts = folds.passes(fold_bytes)
        for span in track(cuts, "Tuning plda", len(cuts)):
            choices = self._choose(folds.take(span))
            scores = _EachTask([choice.task for choice in choices], _scores, np.add).over(folds.study)
            log_odds += [choice.slope * own[0].T for choice, own in zip(choices, scores, strict=True)]
        return hedged(np.vstack(log_odds), folds.for_held_out(least_probabilities(folds)))

    def fit(self, folds: Folds) -> PoissonModel:
        study = folds.study
        [(sizing, total_size, task, slope)] = self._choose(folds)
        table = np.vstack(
            list(study.engine.chunks(study.source, partial(_ratios, task), "Weighting features"))
        )
        expected = table[:, 0] @ (1 + table[:, 1:]) / total_size
        return PoissonModel(
            sizing,
            float(task.rhos[0]),
            np.log1p(table[:, 1:]),
            expected,
            slope,
            least_probabilities(folds).item(),
        )
