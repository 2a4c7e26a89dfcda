"""Looking over the values: what is missing, zero or a total, and what only repeats the classes."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.data.matrix import BLOCK_VALUES, Matrix, Spool, Subset, blocks, spans
from omicsgpu.device.threads import ordered_map
from omicsgpu.io.table import Findings
from omicsgpu.messages import counted, listing, track

_FEWEST_STEPS = 12
_FEWEST_TO_COPY = 10


@dataclass
class Survey:
    """What a features × samples matrix holds. All but the first two fields count complete features only."""

    is_complete: np.ndarray
    missing_per_sample: np.ndarray
    is_zero: np.ndarray
    has_negative: np.ndarray
    totals: np.ndarray
    is_empty_sample: np.ndarray
    low: float
    high: float
    is_whole: bool


def survey(values: Matrix) -> Survey:
    def part(span: slice) -> Survey:
        block = values[span]
        is_complete = np.ones(len(block), bool)
        missing = np.zeros(block.shape[1], np.int64)
        if block.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
            is_complete = finite.all(axis=1)
            missing = len(block) - finite.sum(axis=0)
            block = np.where(is_complete[:, None], block, 0)
        lows = block.min(axis=1)
        highs = block.max(axis=1)
        is_zero = is_complete & (lows == 0) & (highs == 0)
        low = np.inf
        high = -np.inf
        if is_complete.any():
            low = float(lows[is_complete].min())
            high = float(highs[is_complete].max())
        exact = block.dtype.kind == "u" and high * len(block) < 2**32
        totals = block.sum(axis=0, dtype=np.uint32 if exact else np.float64).astype(np.float64)
        is_empty = totals == 0 if low >= 0 else ~block.any(axis=0)
        is_whole = block.dtype.kind != "f" or all(np.array_equal(x, np.rint(x)) for x in (highs, block))
        return Survey(is_complete, missing, is_zero, lows < 0, totals, is_empty, low, high, is_whole)

    cuts = spans(values.shape, BLOCK_VALUES // 2)
    surveyed = ordered_map(part, cuts)
    parts = list(surveyed if len(cuts) < 16 else track(surveyed, "Checking the values", len(cuts)))
    return Survey(
        is_complete=np.concatenate([each.is_complete for each in parts]),
        missing_per_sample=np.sum([each.missing_per_sample for each in parts], axis=0),
        is_zero=np.concatenate([each.is_zero for each in parts]),
        has_negative=np.concatenate([each.has_negative for each in parts]),
        totals=np.sum([each.totals for each in parts], axis=0),
        is_empty_sample=np.all([each.is_empty_sample for each in parts], axis=0),
        low=min(each.low for each in parts),
        high=max(each.high for each in parts),
        is_whole=all(each.is_whole for each in parts),
    )


def totals_row(values: Matrix, seen: Survey) -> int | None:
    """The first or last row, if it is the sum of all the others in every sample, whatever it is called."""
    n_counted = np.count_nonzero(seen.is_complete & ~seen.is_zero)
    if n_counted > 5 and values.shape[1] > 1 and seen.low >= 0:
        for row in (values.shape[0] - 1, 0):
            if (
                np.allclose(2.0 * values[row : row + 1][0], seen.totals, rtol=1e-4, atol=0)
                and seen.totals.all()
            ):
                return row
    return None


def report_missing(
    values: Matrix, seen: Survey, features: np.ndarray, samples: np.ndarray, source: str, findings: Findings
) -> None:
    """A notice of the features that are lost to missing cells; a problem if a few samples are to blame."""
    n_features, n_samples = values.shape
    lost = features[~seen.is_complete]
    missing = seen.missing_per_sample
    if not len(lost):
        return
    worst = (missing > 2 * np.median(missing)) & (4 * missing >= missing.max())
    blamed = missing == n_features
    if not blamed.any() and 0 < worst.sum() <= max(3, n_samples // 5):
        others = Subset(values, features=np.flatnonzero(~seen.is_complete), samples=np.flatnonzero(~worst))
        saved = sum(int(np.isfinite(block).all(axis=1).sum()) for block in blocks(others))
        if 2 * saved > len(lost) and saved >= max(5, n_features / 10):
            blamed = worst
    if blamed.any():
        shown = [f"{samples[at]} ({missing[at]:,})" for at in np.flatnonzero(blamed)]
        findings.problems.append(
            f"Missing values would cost {len(lost):,} of the {n_features:,} features of {source}, "
            f"mostly because of {counted(len(shown), 'sample')}: {listing(shown)}. "
            "Remove those from the matrix or the sheet."
        )
    elif len(lost) == n_features:
        findings.problems.append(
            f"Every feature of {source} has a missing value. Fill them in, or remove samples."
        )
    else:
        findings.leave_out(
            f"{counted(len(lost), 'feature')} with missing or infinite values", f": {listing(lost)}"
        )


def copies_of_classes(values: Matrix, labels: np.ndarray) -> np.ndarray:
    """The rows that have one value in each class, and not the same in all. Unlabelled samples have ""."""
    labelled = np.flatnonzero(labels != "")
    _, starts, classes, sizes = np.unique(
        labels[labelled], return_index=True, return_inverse=True, return_counts=True
    )
    # With fewer samples, a gene with low counts does that by chance.
    if len(sizes) < 2 or sizes.min() < 3 or len(labelled) < _FEWEST_TO_COPY:
        return np.empty(0, np.intp)
    firsts = labelled[starts]
    # A few samples rule out nearly all rows.
    rounds = (slice(-1, None), slice(None, None, len(labelled) // 8), slice(None))

    def part(span: slice) -> np.ndarray:
        block = values[span]
        rows = np.arange(len(block))
        for some in rounds:
            own = block[np.ix_(rows, labelled[some])]
            rows = rows[(own == block[np.ix_(rows, firsts[classes[some]])]).all(axis=1)]
        return span.start + rows[np.ptp(block[np.ix_(rows, firsts)], axis=1) != 0]

    return np.concatenate(list(ordered_map(part, spans(values.shape))))


def copies_of_numbers(values: Matrix, targets: list[np.ndarray]) -> np.ndarray:
    """The rows that only rise, or only fall, with one of the targets, as it does in other units or as a log."""
    searches = []
    for target in targets:
        order = np.argsort(target)[: np.count_nonzero(~np.isnan(target))]
        sizes = np.unique(target[order], return_counts=True)[1]
        # With fewer samples, some gene does that by chance.
        if len(sizes) > _FEWEST_STEPS or (
            len(sizes) > 1 and sizes.min() >= 3 and len(order) >= _FEWEST_TO_COPY
        ):
            searches.append((target, order, min(len(sizes) - 1, _FEWEST_STEPS)))
    if not searches:
        return np.empty(0, np.intp)

    def part(span: slice) -> np.ndarray:
        block = values[span]
        return span.start + np.unique(np.concatenate([_in_step(block, *search) for search in searches]))

    return np.concatenate(list(ordered_map(part, spans(values.shape))))


def _in_step(block: np.ndarray, target: np.ndarray, order: np.ndarray, n_steps: int) -> np.ndarray:
    """The rows that follow the target along its `order`, and change at least `n_steps` times."""
    rows = np.arange(len(block))
    # A few samples rule out nearly all rows.
    for samples in (order[:: len(order) // 8], order):
        steps = np.diff(block[np.ix_(rows, samples)].astype(np.float64), axis=1)
        keeps_ties = ~steps[:, np.diff(target[samples]) == 0].any(axis=1)
        follows = keeps_ties & ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1))
        rows = rows[follows]
    return rows[np.count_nonzero(steps[follows], axis=1) >= n_steps]


def compact(values: Matrix, seen: Survey) -> Matrix:
    """The matrix, copied only if what was left out of it had forced a wider dtype than the rest needs."""
    fits = seen.is_whole and 0 <= seen.low <= seen.high < 2**32
    if not fits or np.min_scalar_type(int(seen.high)) == values.dtype:
        return values
    result = Spool(values.shape[1])
    for block in blocks(values):
        result.append(block)
    return result
