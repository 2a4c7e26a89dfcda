"""Recognising the logs of raw counts, and turning them back, since they still carry each sample's depth."""

from typing import NamedTuple

import numpy as np

from omicsgpu.data.matrix import Matrix, Spool, blocks, take_features

_PROBED_VALUES = 20_000
_LARGEST_COUNT = 2.0**40
_FLOAT32_ERROR = 2e-6
_MOST_DECIMALS = 4
_TELLING_CHANCE = 0.25
_LEAST_SHARE = 0.6
"""Of estimated counts, such as RSEM's, some are fractional."""
_LEAST_EVIDENCE = 25
_LEAST_IF_EXPECTED = 8
_VERY_LOW_COUNT = 2.5
"""Sequencing leaves some counts below this. An array's intensities may be whole too, but lie above its background."""


class Logarithm(NamedTuple):
    """log(count + offset) to some base, written to within `rounding`, of counts of which some share are whole."""

    name: str
    base: float
    offset: float
    rounding: float = 0.0
    whole_share: float = 0.0

    def counts(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts, and which of them are whole as far as the rounding lets one tell."""
        powers = np.exp(logs.astype(np.float64) * np.log(self.base))
        counts = np.maximum(powers - self.offset, 0)
        whole = np.rint(counts)
        is_whole = np.abs(powers - self.offset - whole) <= self.reach(powers)
        return np.where(is_whole, whole, counts), is_whole

    def reach(self, powers: np.ndarray) -> np.ndarray:
        """How far the rounding of a log can move its count."""
        return powers * (self.base**self.rounding - 1)


_LOGARITHMS = (
    Logarithm("log2(count + 1)", 2, 1),
    Logarithm("ln(count + 1)", np.e, 1),
    Logarithm("log10(count + 1)", 10, 1),
    Logarithm("log2(count + 0.5)", 2, 0.5),
)


def logarithm_of(values: Matrix, low: float, high: float, *, is_expected: bool) -> Logarithm | None:
    """The logarithm under which values from `low` to `high` are whole counts, far beyond chance.

    Args:
        is_expected: whether the values are said to stand for counts, so that one sample's few are proof
            enough, and none need be very low.
    """
    possible = [
        kind
        for kind in _LOGARITHMS
        if low >= np.log(kind.offset) / np.log(kind.base)
        and high * np.log(kind.base) < np.log(_LARGEST_COUNT)
        and (is_expected or kind.base**low - kind.offset < _VERY_LOW_COUNT)
    ]
    if not possible:
        return None
    step = max(1, min(values.shape[0] * values.shape[1] // _PROBED_VALUES, values.shape[0] // 50))
    logs = take_features(values, np.arange(0, values.shape[0], step)).astype(np.float64).ravel()
    # A whole log is that of a whole number anyway, and the lowest may be a floor that many values share.
    logs = logs[np.isfinite(logs) & (logs != np.rint(logs)) & (logs > low)]
    rounding = 0.5 * 10.0 ** -_decimals_of(logs) + _FLOAT32_ERROR
    for kind in possible:
        kind = kind._replace(rounding=rounding)
        share, evidence = _fit(kind, logs)
        if share >= _LEAST_SHARE and evidence >= (_LEAST_IF_EXPECTED if is_expected else _LEAST_EVIDENCE):
            return kind._replace(whole_share=share)
    return None


def unlogged(values: Matrix, logarithm: Logarithm) -> Matrix:
    result = Spool(values.shape[1])
    for block in blocks(values):
        # The log of a count of 0 may be written as -inf, which is missing here as in any other table.
        result.append(logarithm.counts(np.where(np.isfinite(block), block, np.nan))[0])
    return result


def _decimals_of(logs: np.ndarray) -> int:
    for decimals in range(1, _MOST_DECIMALS):
        if (np.abs(logs - logs.round(decimals)) <= _FLOAT32_ERROR).all():
            return decimals
    return _MOST_DECIMALS


def _fit(logarithm: Logarithm, logs: np.ndarray) -> tuple[float, float]:
    """The share of the counts that are whole, and minus the log of the chance of that.

    Only low counts tell: the logs of high ones lie so close together that any number is near one.
    """
    chances = 2 * logarithm.reach(logarithm.base**logs)
    is_telling = chances <= _TELLING_CHANCE
    is_whole = logarithm.counts(logs[is_telling])[1]
    evidence = -np.log(np.unique(chances[is_telling][is_whole])).sum()
    return is_whole.sum() / max(1, len(is_whole)), evidence
