"""What a covariate's numbers look like: whether they are skewed, and which of them are wild."""

import numpy as np

from omicsgpu.data.covariates import Covariates, usual_range

_MOST_GRADES = 10
_LEAST_SKEW = 1.5
"""How many times as far from the median the ninth decile is as the first."""
_LEAST_FOLD = 3
"""Between those deciles. Over a narrower range the log is nearly a straight line."""
_LEAST_MARGIN = 0.1
"""As a share of the usual range, which one of a thousand ordinary numbers often leaves by a little."""
_FEWEST_FOR_LIMITS = 10
"""With so few numbers, the usual range may be out by its whole width."""


def logs_if_skewed(numbers: np.ndarray) -> np.ndarray | None:
    """The logs of amounts with a long right tail, such as concentrations; None for other numbers. Blanks are NaN."""
    known = numbers[~np.isnan(numbers)]
    if len(np.unique(known)) <= _MOST_GRADES or known.min() < 0:
        return None
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
    if high <= _LEAST_FOLD * low or high - middle <= _LEAST_SKEW * (middle - low):
        return None
    return np.log(numbers if known.min() > 0 else numbers + known[known > 0].min())


def _are_wild(numbers: np.ndarray) -> np.ndarray:
    """Well outside the usual range. Neither a rare grade nor the tail of skewed amounts is."""
    known = numbers[~np.isnan(numbers)]
    steps = np.diff(np.unique(known))
    if not len(steps) or steps.max() <= 2 * steps.min():
        return np.zeros(len(numbers), bool)
    logs = logs_if_skewed(numbers)
    is_wild = np.ones(len(numbers), bool)
    for scaled in [numbers] if logs is None else [numbers, logs]:
        low, high = usual_range(scaled)
        margin = (high - low) * max(_LEAST_MARGIN, _FEWEST_FOR_LIMITS / len(known))
        is_wild &= (scaled < low - margin) | (scaled > high + margin)
    return is_wild


def wild_entries(covariates: Covariates) -> np.ndarray:
    """Terms × samples: which numbers are wild, such as an age of 999."""
    return np.array([_are_wild(term) for term in covariates.values])
