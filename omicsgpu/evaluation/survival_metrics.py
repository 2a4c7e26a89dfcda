"""Metrics of risk scores and survival probabilities, as R's `survival` defines them.

A pair of samples is *comparable* if one had the event while the other was still followed, and *concordant* if that
one has the higher score; equal scores count half. Pairs come from within a fold, since each fold has its own model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import Survival
from omicsgpu.evaluation.metrics import defined_mean, ratio
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.heads import SurvivalHead
from omicsgpu.study.splits import Split, Splits

FOLLOWED_AT_HORIZON = 0.1
"""Beyond the time to which this share is followed, a few samples would carry all the weight."""
BRIER_TIMES = 100
_BLOCK_PAIRS = 1 << 20


def _exits(outcome: Survival) -> np.ndarray:
    """The times, with a censored sample leaving just after the events of its own time."""
    return np.where(outcome.event, outcome.time, np.nextafter(outcome.time, np.inf))


def has_comparable_pair(outcome: Survival) -> bool:
    exits = _exits(outcome)
    return bool((exits[outcome.event] < exits.max()).any())


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and the chance of no event up to and including each.

    >>> kaplan_meier(np.array([1.0, 2.0, 2.0, 3.0]), np.array([True, True, False, True]))[1].tolist()
    [0.75, 0.5, 0.0]
    """
    times, places, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = leaving[::-1].cumsum()[::-1]
    return times, np.cumprod((at_risk - np.bincount(places, event)) / at_risk)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """How long the scored samples were followed. Those that remain are weighted to stand for the censored ones."""

    outcome: Survival
    longest_trained: float = np.inf
    """A model knows nothing of later times."""

    @cached_property
    def horizon(self) -> float:
        """Uno's concordance and the Brier score go up to this time."""
        followed = np.quantile(self.outcome.time, 1 - FOLLOWED_AT_HORIZON, method="lower")
        return float(min(followed, self.longest_trained))

    @cached_property
    def _censoring(self) -> tuple[np.ndarray, np.ndarray]:
        return kaplan_meier(_exits(self.outcome), ~self.outcome.event)

    def weights(self, times: np.ndarray) -> np.ndarray:
        """One over the chance of not being censored before each time; 0 past the horizon."""
        steps, chances = self._censoring
        uncensored = np.r_[1.0, chances][np.searchsorted(steps, times, "right")]
        return ratio(times <= self.horizon, uncensored)

    def brier_losses(self, outcome: Survival, prediction: Prediction) -> np.ndarray:
        """Each sample's weighted squared error, as a mean over evenly spaced times up to the horizon."""
        assert isinstance(prediction.head, SurvivalHead)
        times = (np.arange(BRIER_TIMES) + 0.5) * self.horizon / BRIER_TIMES
        chances = prediction.head.survival(prediction.scores[:, 0], times)
        remains = _exits(outcome)[:, None] > times
        own_weights = outcome.event * self.weights(outcome.time)
        weights = np.where(remains, self.weights(times), own_weights[:, None])
        return (weights * (remains - chances) ** 2).mean(axis=1)


def _pair_sums(outcome: Survival, scores: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(Concordant, comparable) × rows of `factors` × columns of `weights`, for the samples of one fold.

    A pair counts as the product of its samples' weights and of the earlier one's factor.
    """
    exits = _exits(outcome)
    order = np.argsort(exits)
    exits = exits[order]
    scores = scores[order]
    factors = factors[:, order]
    # Sums of halves of small whole numbers are exact in single precision.
    weights = weights[order].astype(np.float32)
    events = np.flatnonzero(outcome.event[order])
    first_later = np.searchsorted(exits, exits[events], "right")
    from_here_on = np.zeros((len(order) + 1, weights.shape[1]), np.float32)
    np.cumsum(weights[::-1], axis=0, out=from_here_on[-2::-1])
    concordant = np.empty((len(events), weights.shape[1]), np.float32)
    for span in spans((len(events), len(order)), _BLOCK_PAIRS):
        own = events[span, None]
        later = slice(first_later[span.start], None)
        credit = (np.sign(scores[own] - scores[later]) + 1) / 2 * (exits[own] < exits[later])
        concordant[span] = credit.astype(np.float32) @ weights[later]
    counts = (concordant, from_here_on[first_later])
    return np.array([factors[:, events] @ (weights[events] * count) for count in counts])


def weighted_survival_metrics(
    follow_up: FollowUp, splits: Sequence[Split], predictions: Sequence[Prediction], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric under each column of weights, which are whole numbers: pooled over a repeat, then averaged."""
    outcome = follow_up.outcome
    factors = np.array([np.ones(len(outcome.time)), follow_up.weights(outcome.time) ** 2])
    # Repeats × (numerator, denominator) × the three metrics × columns of weights.
    sums = np.zeros((splits[-1].repeat, 2, 3, weights.shape[1]))
    for split, prediction in zip(splits, predictions, strict=True):
        truth = outcome.take(split.test)
        held_out = weights[split.test]
        losses = follow_up.brier_losses(truth, prediction)
        own = sums[split.repeat - 1]
        own[:, :2] += _pair_sums(truth, prediction.ranking[:, 0], held_out, factors[:, split.test])
        own[:, 2] += np.array([losses, np.ones(len(losses))]) @ held_out
    means = defined_mean(ratio(sums[:, 0], sums[:, 1], np.nan), 0)
    return dict(zip(("concordance", "uno_concordance", "brier"), means, strict=True))


def concordance_by_repeat(outcome: Survival, splits: Splits, prediction: Prediction) -> np.ndarray:
    """Harrell's, from all the splits' test samples in turn. `outcome` has a row for each split, or none."""
    sizes = splits.test.sum(axis=1)
    filled = np.arange(sizes.max()) < sizes[:, None]
    exits = np.full(filled.shape, -np.inf)
    exits[filled] = np.broadcast_to(_exits(outcome), splits.test.shape)[splits.test]
    scores = np.zeros(filled.shape)
    scores[filled] = prediction.ranking[:, 0]
    is_event = np.broadcast_to(outcome.event, splits.test.shape)[splits.test]
    rows, places = np.array(np.nonzero(filled))[:, is_event]
    comparable = np.empty(len(rows))
    lead = np.empty(len(rows))
    for span in spans((len(rows), filled.shape[1]), _BLOCK_PAIRS):
        own = rows[span], places[span], None
        later = exits[own] < exits[rows[span]]
        comparable[span] = later.sum(axis=1)
        lead[span] = (np.sign(scores[own] - scores[rows[span]]) * later).sum(axis=1)
    repeats = splits.repeats[rows] - 1
    n_repeats = splits.repeats[-1]
    leads = np.bincount(repeats, lead, n_repeats)
    return (1 + ratio(leads, np.bincount(repeats, comparable, n_repeats), np.nan)) / 2
