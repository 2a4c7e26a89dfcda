"""Which features of a count matrix each training fold may rank."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.base import Training

_MIN_COUNT = 10
_MIN_TOTAL = 15
_LARGE_CLASS = 10
_LARGE_CLASS_SHARE = 0.7


@dataclass(eq=False)
class Eligibility:
    """One bit per feature and fold, packed along the folds, in pieces of consecutive features.

    Attributes:
        expressed: passes edgeR's `filterByExpr` on the training samples.
        varying: has more than one count among them. If not, its log-CPM is nothing but depth.
    """

    expressed: list[np.ndarray]
    varying: list[np.ndarray]


def unpack(bits: np.ndarray, folds: np.ndarray | int) -> np.ndarray:
    """Features × these folds."""
    return ((bits[:, folds // 8] >> (7 - folds % 8)) & 1).astype(bool)


@dataclass(frozen=True)
class EligibilitySummary:
    """`masks` is samples × folds. A sample's count must reach `_MIN_COUNT` × its size over the fold's median size."""

    key: bytes
    masks: np.ndarray = field(compare=False)
    sizes: np.ndarray = field(compare=False)
    medians: np.ndarray = field(compare=False)
    needed: np.ndarray = field(compare=False)

    @classmethod
    def for_folds(cls, trainings: Sequence[Training], sizes: np.ndarray) -> "EligibilitySummary":
        masks = np.zeros((len(sizes), len(trainings)), np.float32)
        for mask, training in zip(masks.T, trainings, strict=True):
            mask[training.positions] = 1
        smallest = np.array([np.bincount(training.labels).min() for training in trainings])
        needed = np.minimum(smallest, _LARGE_CLASS + _LARGE_CLASS_SHARE * (smallest - _LARGE_CLASS))
        needed = np.ceil(needed - 1e-9)
        medians = np.array([np.median(sizes[training.positions]) for training in trainings])
        return cls(np.packbits(masks > 0).tobytes() + needed.tobytes(), masks, sizes, medians, needed)

    def _reaches(self, counts: Array, median: float) -> Array:
        return counts >= device_of(counts).put(_MIN_COUNT * (self.sizes / median))

    def _expressed(self, counts: Array) -> np.ndarray:
        device = device_of(counts)
        # Most features pass, or fail, whichever samples are held out; only the rest are counted fold by fold.
        n_held_out = (len(self.masks) - self.masks.sum(axis=0)).max()
        fewest = (
            to_host(device.xp.count_nonzero(self._reaches(counts, self.medians.min()), axis=1)) - n_held_out
        )
        expressed = np.repeat((fewest >= self.needed.max())[:, None], len(self.needed), axis=1)
        rest = np.flatnonzero(~expressed[:, 0])
        most = device.xp.count_nonzero(self._reaches(counts[device.put(rest)], self.medians.max()), axis=1)
        rest = rest[to_host(most) >= self.needed.min()]
        undecided = counts[device.put(rest)]
        for median in np.unique(self.medians) if len(rest) else []:
            folds = np.flatnonzero(self.medians == median)
            reached = self._reaches(undecided, median).astype(np.float32) @ device.put(self.masks[:, folds])
            expressed[np.ix_(rest, folds)] = to_host(reached) >= self.needed[folds]
        if self.needed.min() * _MIN_COUNT * self.sizes.min() / self.medians.max() < _MIN_TOTAL:
            totals = counts.astype(np.float64) @ device.put(self.masks.astype(np.float64))
            expressed &= to_host(totals) >= _MIN_TOTAL - 1e-9
        return expressed

    def _varying(self, counts: Array) -> np.ndarray:
        device = device_of(counts)
        varying = np.ones((len(counts), self.masks.shape[1]), bool)
        firsts = self.masks.argmax(axis=0)
        for first in np.unique(firsts).tolist():
            folds = np.flatnonzero(firsts == first)
            differs = counts != counts[:, first : first + 1]
            n_held_out = (len(self.masks) - self.masks[:, folds].sum(axis=0)).max()
            rest = np.flatnonzero(to_host(device.xp.count_nonzero(differs, axis=1)) <= n_held_out)
            n_differing = differs[device.put(rest)].astype(np.float32) @ device.put(self.masks[:, folds])
            varying[np.ix_(rest, folds)] = to_host(n_differing) > 0
        return varying

    def of(self, chunk: Chunk) -> Eligibility:
        return Eligibility(
            *([np.packbits(test(chunk.raw), axis=1)] for test in (self._expressed, self._varying))
        )

    def merge(self, total: Eligibility, part: Eligibility) -> Eligibility:
        total.expressed += part.expressed
        total.varying += part.varying
        return total


@dataclass(frozen=True, eq=False)
class Candidates:
    """Packed bits, features × folds: which features a fold ranks, and which of those vary. None means all.

    `starved` says that the filter would have left some fold nothing, and was not applied to it.
    """

    ranked: np.ndarray | None = None
    varying: np.ndarray | None = None
    starved: bool = False

    def of_fold(self, fold: int, n_features: int) -> np.ndarray:
        return np.arange(n_features) if self.ranked is None else np.flatnonzero(unpack(self.ranked, fold))


def eligibility_summaries(trainings: Sequence[Training]) -> list[EligibilitySummary]:
    """What `candidates` needs from the pass over the training folds' own study."""
    sizes = trainings[0].study.source.library_size
    return [] if sizes is None else [EligibilitySummary.for_folds(trainings, sizes)]


def candidates(trainings: Sequence[Training], filter: str) -> Candidates:
    """Apply the low-count filter, if the input is counts and `filter` is `expressed`, to each training fold."""
    study = trainings[0].study
    counts = study.unranked or study
    if counts.source.library_size is None:
        return Candidates()
    eligibility = counts.summary(EligibilitySummary.for_folds(trainings, counts.source.library_size))
    if filter == "none":
        return Candidates(None, np.concatenate(eligibility.varying))
    expressed = np.concatenate(eligibility.expressed)
    starved = ~np.bitwise_or.reduce(expressed, axis=0) & np.packbits(np.ones(len(trainings), bool))
    if starved.any():
        study.notify(
            "No feature passes the low-count filter in some training folds, which rank all features."
        )
    return Candidates(expressed | starved, np.concatenate(eligibility.varying), bool(starved.any()))
