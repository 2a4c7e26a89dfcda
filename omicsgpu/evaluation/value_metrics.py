"""Metrics of predicted values."""

from collections.abc import Sequence

import numpy as np

from omicsgpu.data.outcome import Values
from omicsgpu.evaluation.metrics import defined_mean, ratio
from omicsgpu.methods.base import Prediction
from omicsgpu.methods.heads import ValueHead
from omicsgpu.study.splits import Split, Splits


def _spread(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sum of squares about the mean; 0 where it is only rounding error."""
    spread = squares - ratio(total**2, count)
    return np.where(spread > 1e-12 * squares, spread, 0.0)


def weighted_value_metrics(
    outcome: Values, splits: Sequence[Split], predictions: Sequence[Prediction], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric under each column of weights: pooled over a repeat's folds, then averaged.

    R² is against the mean of the held-out values themselves. The correlation takes values and predictions about
    their own fold's means, since a fold of high values leaves a training set of low ones. It is 0 where the
    predictions are constant.
    """
    centre = outcome.values.mean()
    pooled = np.zeros((6, splits[-1].repeat, weights.shape[1]))
    within = np.zeros((3, *pooled.shape[1:]))
    for split, prediction in zip(splits, predictions, strict=True):
        assert isinstance(prediction.head, ValueHead)
        truth = outcome.values[split.test] - centre
        guess = prediction.scores[:, 0] - centre
        errors = abs(truth - guess)
        covered = errors <= prediction.head.margin
        terms = [np.ones(len(truth)), truth, truth**2, errors**2, errors, covered]
        sums = np.array([*terms, guess, guess**2, truth * guess]) @ weights[split.test]
        count, truths, truth_squares = sums[:3]
        guesses, guess_squares, products = sums[6:]
        pooled[:, split.repeat - 1] += sums[:6]
        within[:, split.repeat - 1] += [
            _spread(count, truths, truth_squares),
            _spread(count, guesses, guess_squares),
            products - ratio(truths * guesses, count),
        ]
    count, truths, truth_squares, squared_errors, absolute_errors, n_covered = pooled
    truth_spread, guess_spread, covariance = within
    correlation = ratio(covariance, np.sqrt(truth_spread) * np.sqrt(guess_spread)).clip(-1, 1)
    by_repeat = {
        "r2": 1 - ratio(squared_errors, _spread(count, truths, truth_squares), np.nan),
        "correlation": np.where(truth_spread > 0, correlation, np.nan),
        "mae": ratio(absolute_errors, count, np.nan),
        "coverage": ratio(n_covered, count, np.nan),
    }
    return {name: defined_mean(values, 0) for name, values in by_repeat.items()}


def r2_by_repeat(outcome: Values, splits: Splits, prediction: Prediction) -> np.ndarray:
    """From all the splits' test samples in turn. `outcome` has a row for each split, or none."""
    truth = np.broadcast_to(outcome.values, splits.test.shape)[splits.test]
    repeats = (splits.repeats - 1).repeat(splits.test.sum(axis=1))
    squared_errors = np.bincount(repeats, (truth - prediction.scores[:, 0]) ** 2)
    centred = truth - truth.mean()
    spread = _spread(np.bincount(repeats), np.bincount(repeats, centred), np.bincount(repeats, centred**2))
    return 1 - ratio(squared_errors, spread, np.nan)
