"""A stratified Cox model for each of many features, with Breslow's ties, on either device.

`primitives.likelihoods` fits a few problems that each have their own samples. Here all share theirs, so the rows are
sorted once and a risk set is a running sum. Terms are problems × terms × rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.messages import checkpoint

_MOST_STEPS = 80
_SETTLED = 1e-10
"""A fit ends when its next step would be under the square root of this, in standard errors."""
_LEAST_CURVATURE = 1e-10
_LARGEST_SCORE = 300
"""Beyond this a row is all of any risk set that it is in, or none of it."""


@dataclass(frozen=True, eq=False)
class SortedRisks:
    """Rows by stratum, and by falling time within each. Strata of one size are neighbours.

    Attributes:
        order: the position that each row had before.
        events: 1.0 for a row that ends in an event.
        ends: the last row of each risk set; `n_events` happened in it.
        runs: the rows of all the strata of a size, and that size.
    """

    order: np.ndarray
    events: np.ndarray
    ends: np.ndarray
    n_events: np.ndarray
    runs: list[tuple[slice, int]]

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, strata: np.ndarray) -> "SortedRisks":
        sizes = np.bincount(strata)[strata]
        order = np.lexsort((-time, strata, sizes))
        events = event[order].astype(np.float64)
        is_last = np.append((np.diff(time[order]) != 0) | (np.diff(strata[order]) != 0), True)
        n_events = np.diff(events.cumsum()[is_last], prepend=0)
        each_size = np.column_stack(np.unique(sizes[order], return_index=True, return_counts=True))
        runs = [(slice(start, start + n_rows), size) for size, start, n_rows in each_size.tolist()]
        return cls(order, events, np.flatnonzero(is_last)[n_events > 0], n_events[n_events > 0], runs)

    @cached_property
    def n_informative(self) -> int:
        """How many events happened while someone else of the stratum went on without one."""
        at_risk = self.running_sums(np.ones(len(self.order)))[self.ends]
        return int(self.n_events[at_risk > self.n_events].sum())

    def running_sums(self, values: Array, *, backwards: bool = False) -> Array:
        """Along the last axis, within each stratum. One sum over all would lose a small stratum in rounding."""
        direction = slice(None, None, -1 if backwards else 1)
        leading = values.shape[:-1]
        parts = []
        for rows, size in self.runs:
            by_stratum = values[..., rows].reshape(*leading, -1, size)
            parts.append(by_stratum[..., direction].cumsum(axis=-1)[..., direction].reshape(*leading, -1))
        return parts[0] if len(parts) == 1 else device_of(values).xp.concatenate(parts, axis=-1)


class Slopes(NamedTuple):
    """Each problem's log likelihood, its gradient, and its information, or minus the Hessian. On the host."""

    logs: np.ndarray
    gradient: np.ndarray
    information: np.ndarray

    def newton(self) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step, and the variance of each coefficient."""
        inverse = np.linalg.inv(self.information + _LEAST_CURVATURE * np.eye(self.gradient.shape[1]))
        return (inverse * self.gradient[:, None]).sum(axis=2), abs(inverse.diagonal(axis1=1, axis2=2))


class Fits(NamedTuple):
    """`coefficients` and `variances` are problems × terms."""

    coefficients: np.ndarray
    variances: np.ndarray
    logs: np.ndarray


class PartialLikelihood:
    def __init__(self, risks: SortedRisks, device: Device) -> None:
        self._risks = risks
        self._device = device
        self._events = device.put(risks.events)
        self._ends = device.put(risks.ends)
        self._n_events = device.put(risks.n_events)

    def _parts(self, scores: Array) -> tuple[Array, Array, Array]:
        """From problems × rows of log hazard ratios: their exponentials, each risk set's sum, and expected events."""
        xp = self._device.xp
        ratios = xp.exp(scores)
        totals = self._risks.running_sums(ratios).take(self._ends, axis=1)
        jumps = xp.zeros(scores.shape)
        jumps[:, self._ends] = self._n_events / totals
        return ratios, totals, ratios * self._risks.running_sums(jumps, backwards=True)

    def residuals(self, scores: Array) -> Array:
        """The martingale residuals: events, less those expected."""
        return self._events - self._parts(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE))[2]

    def slopes(self, terms: Array, coefficients: np.ndarray) -> Slopes:
        """One row of `coefficients` serves all problems, if it is 0 for every term in which they differ."""
        xp = self._device.xp
        scores = (self._device.put(coefficients[:, None]) @ terms[: len(coefficients)])[:, 0]
        xp.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE, out=scores)
        ratios, totals, expected = self._parts(scores)
        means = self._risks.running_sums(terms * ratios[:, None]).take(self._ends, axis=2)
        means *= (xp.sqrt(self._n_events) / totals)[:, None]
        weighted = terms * expected[:, None]
        information = weighted @ terms.transpose(0, 2, 1)
        information -= means @ means.transpose(0, 2, 1)
        gradient = terms @ self._events - weighted.sum(axis=2)
        logs = scores @ self._events - xp.log(totals) @ self._n_events
        return Slopes(np.resize(to_host(logs), len(terms)), to_host(gradient), to_host(information))

    def maximised(self, terms: Array, start: np.ndarray, at_start: Slopes) -> Fits:
        """By Newton's method, from coefficients whose slopes are known. Terms should have a spread of about 1.

        Only the problems that have not settled are worked on.
        """
        coefficients = start.copy()
        logs = at_start.logs.copy()
        steps, variances = at_start.newton()
        is_moving = (steps * at_start.gradient).sum(axis=1) > _SETTLED
        for _ in range(_MOST_STEPS):
            if not len(moving := np.flatnonzero(is_moving)):
                break
            checkpoint()
            # Where the likelihood is nearly straight, a full step would go far beyond its top.
            reach = np.maximum(abs(coefficients[moving]), 1)
            steps[moving] /= np.maximum(abs(steps[moving] / reach).max(axis=1, keepdims=True), 1)
            own_terms = terms if is_moving.all() else terms[self._device.put(moving)]
            found = self.slopes(own_terms, coefficients[moving] + steps[moving])
            is_better = found.logs >= logs[moving] - _SETTLED * (1 + abs(logs[moving]))
            steps[moving[~is_better]] /= 2

            moved = moving[is_better]
            found = Slopes(*(field[is_better] for field in found))
            coefficients[moved] += steps[moved]
            logs[moved] = found.logs
            steps[moved], variances[moved] = found.newton()
            is_moving[moved] = (steps[moved] * found.gradient).sum(axis=1) > _SETTLED
        return Fits(coefficients + steps, variances, logs)
