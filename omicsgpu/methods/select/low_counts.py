"""Which features of a count matrix each problem may rank."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, Device, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.primitives.count_filter import count_filter
from omicsgpu.study.folds import Folds

_MIN_COUNT = 10
_MIN_TOTAL = 15
_LARGE_CLASS = 10
_LARGE_CLASS_SHARE = 0.7
_MOST_NOISE_GAP = 0.02
"""How far the classes may differ in a ranked feature's counting noise, as a squared coefficient of variation."""
_MOST_USAGE_NOISE_GAP = 0.01
"""Usage varies less between individuals than levels do, so less noise stands out."""
_ROUNDING = 1e-9
_UNPACKED_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 26}


@dataclass(frozen=True, eq=False)
class Eligibility:
    """`bits` are as `count_filter` gives them, for all the features so far, in an array with room for more.

    A feature is *expressed* if it passes edgeR's `filterByExpr` on the training samples. It is *varying*
    if it has more than one count among them; if not, its log-CPM is nothing but depth.
    """

    bits: Array
    n_features: int


def _least_counts(folds: Folds, sizes: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """Problems × 1: the count that is asked for at the median depth.

    Thinning gives a shallow class the right means, but not the same noise, and a curved boundary can learn that.
    So where it is in use, the count rises above edgeR's with the difference between the classes' depths.
    """
    if folds.study.as_read.source.common_depth is None:
        return np.full(medians.shape, _MIN_COUNT)
    log_sums = np.stack([(folds.labels == label) @ np.log(sizes) for label in range(folds.n_classes)], axis=1)
    noise = medians / np.exp(log_sums / folds.class_sizes)
    most_gap = _MOST_USAGE_NOISE_GAP if folds.study.holds_usage else _MOST_NOISE_GAP
    return np.maximum(_MIN_COUNT, np.round(np.ptp(noise, axis=1, keepdims=True) / most_gap))


@dataclass(frozen=True)
class EligibilitySummary:
    """`thresholds` and `needed` are as `count_filter` takes them, and `key` stands for both."""

    key: bytes
    thresholds: Array = field(compare=False)
    needed: Array = field(compare=False)

    @classmethod
    def for_folds(cls, folds: Folds, sizes: np.ndarray) -> "EligibilitySummary":
        smallest = folds.class_sizes.min(axis=1)
        needed = np.minimum(smallest, _LARGE_CLASS + _LARGE_CLASS_SHARE * (smallest - _LARGE_CLASS))
        needed = np.ceil(needed - _ROUNDING).astype(np.int64)
        rising = np.sort(np.where(folds.train, sizes, np.inf), axis=1)
        n_training = folds.train.sum(axis=1, keepdims=True)
        middles = np.hstack([(n_training - 1) // 2, n_training // 2])
        medians = np.take_along_axis(rising, middles, axis=1).mean(axis=1, keepdims=True)
        least = _least_counts(folds, sizes, medians)
        thresholds = np.where(folds.train, least * (sizes / medians), np.inf)
        key = np.packbits(folds.train).tobytes() + needed.tobytes() + least.tobytes()
        return cls(key, folds.device.put(thresholds), folds.device.put(needed))

    def of(self, chunk: Chunk) -> Eligibility:
        put = device_of(chunk.raw).put
        bits = count_filter(chunk.raw, put(self.thresholds), put(self.needed), _MIN_TOTAL - _ROUNDING)
        return Eligibility(bits, len(chunk.raw))

    def merge(self, total: Eligibility, part: Eligibility) -> Eligibility:
        bits = total.bits
        n_features = total.n_features + part.n_features
        if n_features > bits.shape[2]:
            bits = device_of(bits).xp.empty((*bits.shape[:2], 2 * n_features), np.uint8)
            bits[:, :, : total.n_features] = total.bits[:, :, : total.n_features]
        bits[:, :, total.n_features : n_features] = part.bits[:, :, : part.n_features]
        return Eligibility(bits, n_features)


@dataclass(frozen=True, eq=False)
class Mask:
    """Rows × features of true and false, packed: row r is the bit `flags[r]` of `bits[byte_rows[r]]`."""

    bits: Array
    byte_rows: Array
    flags: Array

    @classmethod
    def of(cls, bits: Array, problems: np.ndarray) -> "Mask":
        put = device_of(bits).put
        return cls(bits, put(problems // 8), put((1 << (problems % 8)).astype(np.uint8)[:, None]))

    def among(self, features: np.ndarray) -> "Mask":
        return replace(self, bits=self.bits.take(device_of(self.bits).put(features), axis=1))

    def unpacked(self, features: slice, device: Device) -> Array:
        rows = device.put(self.bits[:, features]).take(device.put(self.byte_rows), axis=0)
        return (rows & device.put(self.flags)) != 0

    def counts(self) -> np.ndarray:
        """How many features each row has."""
        device = device_of(self.bits)
        cuts = spans((self.bits.shape[1], len(self.flags)), _UNPACKED_AT_ONCE[device.name])
        return to_host(sum(self.unpacked(cut, device).sum(axis=1) for cut in cuts))


@dataclass(frozen=True, eq=False)
class Candidates:
    """Which features each problem ranks, and which vary in it: packed bits on the device, or None for all.

    `starved` says that the filter would have left some problem nothing, and was not applied to it.
    """

    ranked: Array | None = None
    varying: Array | None = None
    starved: bool = False

    def of_fold(self, fold: int, n_features: int) -> np.ndarray:
        """The features that one problem ranks."""
        if self.ranked is None:
            return np.arange(n_features)
        byte, bit = divmod(fold, 8)
        return np.flatnonzero(to_host(self.ranked[byte]) & (1 << bit))

    def of_any(self, n_features: int) -> np.ndarray:
        """The features that some problem ranks."""
        if self.ranked is None:
            return np.arange(n_features)
        return np.flatnonzero(to_host(self.ranked.any(axis=0)))

    def only_varying(self) -> "Candidates":
        """These, with no feature ranked where it is constant."""
        if self.varying is None:
            return self
        return replace(self, ranked=self.varying if self.ranked is None else self.ranked & self.varying)


def filled_where_empty(bits: Array, n_problems: int, instead: Array | None) -> tuple[Array, bool]:
    """Give each problem that has no feature those of `instead`, or all. Also says whether there was one."""
    empty = Mask.of(bits, np.arange(n_problems)).counts() == 0
    if not empty.any():
        return bits, False
    flags = device_of(bits).put(np.packbits(empty, bitorder="little")[:, None])
    return bits | (flags if instead is None else flags & instead), True


def eligibility_summaries(folds: Folds) -> list[Summary[Any]]:
    """What `candidates` needs from the pass over the folds' own study."""
    sizes = folds.study.source.library_size
    return [] if sizes is None else [_summary(folds, sizes)]


def _summary(folds: Folds, sizes: np.ndarray) -> EligibilitySummary:
    return folds.once(EligibilitySummary, lambda: EligibilitySummary.for_folds(folds, sizes))


def candidates(folds: Folds, filter: str) -> Candidates:
    """Apply the low-count filter, if the input is counts and `filter` is `expressed`, to each problem."""
    return folds.once((Candidates, filter), lambda: _candidates(folds, filter))


def _candidates(folds: Folds, filter: str) -> Candidates:
    counts = folds.study.as_read
    if counts.source.library_size is None:
        return Candidates()
    eligibility = counts.summary(_summary(folds, counts.source.library_size))
    expressed, varying = folds.device.put(eligibility.bits[:, :, : eligibility.n_features])
    if filter == "none":
        return Candidates(None, varying)
    ranked, starved = filled_where_empty(expressed, len(folds), None)
    if starved:
        folds.study.notify(
            "No feature passes the low-count filter in some training folds, which rank all features."
        )
    return Candidates(ranked, varying, starved)
