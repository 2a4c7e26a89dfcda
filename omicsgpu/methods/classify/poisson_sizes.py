"""The power transform and the size factors of Poisson LDA."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.scaling import Scaling, middle_log_ratios, uncentred_scalings, upper_quartile_bounds

SIZE_FACTORS = ("total", "median-ratio", "upper-quartile")
POWERS = np.linspace(0.01, 1, 50)


def powered(counts: Array, power: float) -> Array:
    """A new float64 array. Whole counts are looked up, which is several times quicker than raising them."""
    device = device_of(counts)
    if not device.is_cuda and counts.dtype.kind == "u" and (highest := int(counts.max())) < counts.size:
        return (np.arange(highest + 1.0) ** power)[counts]
    return counts.astype(np.float64) ** float(power)


class Additive:
    """A summary that is a sum over the features."""

    def merge(self, total: np.ndarray, part: np.ndarray) -> np.ndarray:
        return total + part


@dataclass(frozen=True)
class Totals(Additive):
    """Each sample's sum of transformed counts."""

    power: float

    def of(self, chunk: Chunk) -> np.ndarray:
        return to_host(powered(chunk.raw, self.power).sum(axis=0))


@dataclass(frozen=True, eq=False)
class _Pearson(Additive):
    """Each fold's sum of x² / (sample total × feature total)."""

    power: float
    masks: np.ndarray
    totals: np.ndarray

    def of(self, chunk: Chunk) -> np.ndarray:
        values = powered(chunk.raw, self.power)
        put = device_of(chunk.raw).put
        sums = to_host(values @ put(self.masks))
        values *= values
        squares = to_host(values @ put(self.masks / np.where(self.totals > 0, self.totals, 1)[:, None]))
        return (squares / np.where(sums > 0, sums, 1)).sum(axis=0)


def _excess_dispersion(study: Study, masks: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each fold's Pearson statistic under the power at its step, less the degrees of freedom."""
    folds = {float(POWERS[step]): np.flatnonzero(steps == step) for step in np.unique(steps)}
    study.prepare(map(Totals, folds))
    summaries = [
        _Pearson(power, masks[:, some], study.summary(Totals(power))) for power, some in folds.items()
    ]
    sums = study.engine.summarise(study.source, summaries, "Choosing the power")
    statistic = np.empty(len(steps))
    for some, summary, total in zip(folds.values(), summaries, sums, strict=True):
        statistic[some] = (summary.totals @ summary.masks) * (total - 1)
    return statistic - (masks.sum(axis=0) - 1) * (study.source.n_features - 1)


def best_powers(batch: Folds) -> np.ndarray:
    """Each fold's power, of `POWERS`, that leaves its counts nearest to Poisson.

    The dispersion rises with the power, so bisection tries six of the fifty.
    """
    study = batch.study
    masks = batch.train.T.astype(np.float64)
    # Row 0 is each fold's highest step known to give too little dispersion, and row 1 its lowest with too much.
    steps = np.repeat([[-1], [len(POWERS)]], len(batch), axis=1)
    misfits = np.full(steps.shape, np.inf)
    while len(folds := np.flatnonzero(steps[1] - steps[0] > 1)):
        middle = steps[:, folds].sum(axis=0) // 2
        excess = _excess_dispersion(study, masks[:, folds], middle)
        side = (excess > 0).astype(int)
        steps[side, folds] = middle
        misfits[side, folds] = np.abs(excess)
    return POWERS[np.where(misfits[0] <= misfits[1], *steps)]


@dataclass(frozen=True, eq=False)
class Sizing:
    """A frozen size factor, which gives each sample's size from that sample alone.

    Attributes:
        kind: one of `SIZE_FACTORS`.
        scaling: the training fold's reference, for `median-ratio`.
    """

    kind: str
    power: float
    scaling: Scaling | None = None


def fit_sizings(kind: str, folds: Folds, powers: Sequence[float]) -> list[Sizing]:
    if kind != "median-ratio":
        return [Sizing(kind, power) for power in powers]
    scalings = uncentred_scalings(kind, folds.study.source, folds.study.engine, folds.train)
    return [Sizing(kind, *pair) for pair in zip(powers, scalings, strict=True)]


def sizes_of(study: Study, sizings: Sequence[Sizing]) -> np.ndarray:
    """Sizings, all of one kind, × samples."""
    if sizings[0].kind == "total":
        study.prepare(Totals(sizing.power) for sizing in sizings)
        return np.array([study.summary(Totals(sizing.power)) for sizing in sizings])
    powers = np.array([[sizing.power] for sizing in sizings])
    if sizings[0].kind == "upper-quartile":
        low, high, share = upper_quartile_bounds(study.source, study.engine)
        return np.maximum(low**powers + share * (high**powers - low**powers), 1.0)
    scalings = [sizing.scaling for sizing in sizings if sizing.scaling is not None]
    middle = middle_log_ratios(scalings, study.source, study.engine)
    return np.nan_to_num(np.exp(powers[:, :, None] * middle).mean(axis=2))
