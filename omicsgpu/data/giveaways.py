"""Finding a clinical column that gives the outcome away, as a copy or a recoding of it does.

Each rule asks two things: that the column accounts for nearly all of the outcome, which an honest predictor does not,
and that chance would hardly do so with this many samples.
"""

from math import lgamma, log, sqrt

import numpy as np

from omicsgpu.data.outcome import Classes, Outcome, Survival, Values

_ERRORS_OF_LEVELS = 0.1
"""The most that a giveaway makes, as a share of the errors of always guessing the commonest class."""
_ERRORS_OF_RANGES = 0.05
_ERRORS_OF_BINS = 0.02
_MOST_UNEXPLAINED = 0.03
"""As a share of the variance of the ranks: a rank correlation of 0.985."""
_CHANCE_OF_LEVELS = log(5e-3)
_CHANCE_OF_NUMBERS = log(1e-5)
"""Lower, since in a small cohort a strong honest predictor often puts all samples in the right order."""
_CHANCE_OF_BINS = log(1e-10)
"""Lower still, since a treatment may well move every value beyond those of a few controls."""
_FEWEST_MATCHES = 10


def _codes(entries: np.ndarray) -> np.ndarray:
    return np.unique(entries, return_inverse=True)[1]


def _log_orders(sizes: np.ndarray | list[int]) -> float:
    """The log of the number of ways to deal samples into sets of these sizes."""
    return lgamma(sum(sizes) + 1) - sum(lgamma(size + 1) for size in sizes)


def _most_errors(n_guessed_wrong: int, share: float) -> float:
    """That share; or in a small cohort fewer, since a predictor with twice as many errors may be lucky."""
    honest = 2 * share * n_guessed_wrong
    return max(0, min(share * n_guessed_wrong, honest - 1.5 * sqrt(honest)))


def _is_beyond_chance(
    classes: np.ndarray, n_errors: int, share: float, log_rules: float, log_chance: float
) -> bool:
    """Whether the best of so many rules has few errors, and would seldom have so few with shuffled classes."""
    sizes = np.bincount(classes)
    if len(sizes) < 2 or n_errors > _most_errors(len(classes) - sizes.max(), share):
        return False
    log_errors = _log_orders([n_errors, len(classes) - n_errors]) + n_errors * log(len(sizes) - 1)
    return log_rules + log_errors - _log_orders(sizes) < log_chance


def _levels_tell(entries: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the samples that share an entry share a class."""
    levels = _codes(entries)
    classes = _codes(classes)
    pairs, sizes = np.unique(np.column_stack([levels, classes]), axis=0, return_counts=True)
    largest = np.zeros(levels.max() + 1, int)
    np.maximum.at(largest, pairs[:, 0], sizes)
    log_rules = len(largest) * log(classes.max() + 1)
    n_errors = len(classes) - int(largest.sum())
    return _is_beyond_chance(classes, n_errors, _ERRORS_OF_LEVELS, log_rules, _CHANCE_OF_LEVELS)


def _errors_of_cuts(numbers: np.ndarray, classes: np.ndarray) -> int:
    """How many samples are wrong when each class gets one range of the numbers, which holds as many as it does."""
    sizes = np.bincount(classes)
    order = np.argsort(np.bincount(classes, _ranks(numbers)) / sizes, kind="stable")
    cuts = np.sort(numbers)[np.cumsum(sizes[order])[:-1] - 1]
    return int(np.count_nonzero(order[np.searchsorted(cuts, numbers)] != classes))


def _ranges_tell(numbers: np.ndarray, classes: np.ndarray, share: float, log_chance: float) -> bool:
    """Whether the classes are ranges of the numbers."""
    classes = _codes(classes)
    n_errors = min(_errors_of_cuts(numbers, classes), _errors_of_cuts(-numbers, classes))
    n_classes = classes.max() + 1
    log_rules = lgamma(n_classes + 1) + log(len(classes))
    return _is_beyond_chance(classes, n_errors, share, log_rules, log_chance)


def _ranks(numbers: np.ndarray) -> np.ndarray:
    """Centred, with ties sharing theirs."""
    _, codes, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[codes] - len(numbers) / 2


def _follows(entries: np.ndarray, target: np.ndarray) -> bool:
    """Whether the entries put the samples in the target's order: numbers by their size, and levels by their means."""
    ranks = _ranks(target)
    if entries.dtype.kind == "f":
        own = _ranks(entries)
        fitted = own * (own @ ranks) / max(own @ own, 1)
        n_fitted = 2
    else:
        levels = _codes(entries)
        fitted = (np.bincount(levels, ranks) / np.bincount(levels))[levels]
        n_fitted = levels.max() + 1
    n_free = len(ranks) - n_fitted
    if n_free < 1 or not ranks.any():
        return False
    unexplained = np.square(ranks - fitted).sum() / (ranks @ ranks) * (len(ranks) - 1) / n_free
    # Ties leave fewer orders, of which chance finds the right one more often.
    log_orders = min(_log_orders(np.bincount(_codes(each))) for each in (target, entries))
    log_chance = max(n_free / 2 * log(max(unexplained, 1e-300)), lgamma(n_fitted + 1) - log_orders)
    return bool(unexplained <= _MOST_UNEXPLAINED and log_chance < _CHANCE_OF_NUMBERS)


def _tells_classes(entries: np.ndarray, classes: np.ndarray) -> bool:
    return _levels_tell(entries, classes) or (
        entries.dtype.kind == "f" and _ranges_tell(entries, classes, _ERRORS_OF_RANGES, _CHANCE_OF_NUMBERS)
    )


def _tells_numbers(entries: np.ndarray, target: np.ndarray) -> bool:
    return len(target) > 2 and (_follows(entries, target) or _are_bins(entries, target))


def _are_bins(entries: np.ndarray, target: np.ndarray) -> bool:
    """Whether the entries name ranges of the target, as `high` and `low` may. A few extreme samples are no range."""
    sizes = np.bincount(_codes(entries))
    return sizes.max() <= 0.9 * len(entries) and _ranges_tell(
        target, entries, _ERRORS_OF_BINS, _CHANCE_OF_BINS
    )


def _shares_times(entries: np.ndarray, time: np.ndarray) -> bool:
    """Whether many entries are the very times, as those of another endpoint of the same follow-up are."""
    shared = time[entries == time] if entries.dtype.kind == "f" else time[:0]
    return 3 * len(shared) >= len(time) and len(np.unique(shared)) >= _FEWEST_MATCHES


def _blanks_tell(is_blank: np.ndarray, classes: np.ndarray) -> bool:
    """Whether one class is that of the blanks, or is the only one to have entries."""
    filled = classes[~is_blank]
    if np.ptp(filled) == 0:
        n_own = int(np.count_nonzero(classes == filled[0]))
        among_own = _log_orders([len(filled), n_own - len(filled)])
        if among_own - _log_orders([len(filled), len(classes) - len(filled)]) < _CHANCE_OF_NUMBERS:
            return True
    return any(_levels_tell(is_blank, classes == each) for each in np.unique(classes))


def giveaway(entries: np.ndarray, is_blank: np.ndarray, outcome: Outcome) -> str | None:
    """In words, how a column gives the outcome away; None if it does not.

    Args:
        entries: floats for a column of numbers, and text for one of categories. They are of independent
            samples, and not all are blank.
    """
    filled = entries[~is_blank]
    known = outcome.take(np.flatnonzero(~is_blank))
    if isinstance(known, Classes) and isinstance(outcome, Classes):
        if _blanks_tell(is_blank, outcome.labels):
            return "whether it is blank tells the class"
        if _tells_classes(filled, known.labels):
            return "its entries tell the class"
    if isinstance(known, Values) and isinstance(outcome, Values):
        if _are_bins(is_blank, outcome.values) or _levels_tell(is_blank, outcome.values):
            return "whether it is blank tells the value"
        if _tells_numbers(filled, known.values) or _levels_tell(filled, known.values):
            return "its entries tell the value"
    if isinstance(known, Survival) and isinstance(outcome, Survival):
        if _blanks_tell(is_blank, outcome.event.astype(int)):
            return "whether it is blank tells who had the event"
        if _are_bins(is_blank, outcome.time):
            return "whether it is blank tells the time"
        if _tells_classes(filled, known.event):
            return "its entries tell who had the event"
        # The censored are not looked at alone: the year of diagnosis rightly tells how long they were followed.
        if _tells_numbers(filled[known.event], known.time[known.event]) or _tells_numbers(filled, known.time):
            return "its entries tell the time"
        if _shares_times(filled, known.time):
            return "many of its entries are the time itself"
    return None
