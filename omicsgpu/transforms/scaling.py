"""Scaling counts for depth and composition, against a reference frozen in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from omicsgpu.device.arrays import device_of, to_host
from omicsgpu.device.memory import allowance
from omicsgpu.engine.profiles import each_profile
from omicsgpu.engine.source import Chunk, Source, depth_shift
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, listing

FITTED = ("tmm", "median-ratio", "upper-quartile")
_REFERENCE_BYTES = 1 << 28


def upper_quartile(rising: np.ndarray) -> float:
    """R's default (type 7) quantile of sorted values."""
    place = 0.75 * (len(rising) - 1)
    low, high = rising[int(place)].item(), rising[int(np.ceil(place))].item()
    return low + (place % 1) * (high - low)


def _untrimmed(values: np.ndarray, share: float) -> np.ndarray:
    """Which values have a mid-rank that survives cutting `share` off each end."""
    first = int(share * len(values)) + 1
    last = len(values) + 1 - first
    rising = np.sort(values)
    edges = rising[[first - 1, last - 1]]
    ranks = (np.searchsorted(rising, edges, "left") + np.searchsorted(rising, edges, "right") + 1) / 2
    above = values >= edges[0] if ranks[0] >= first else values > edges[0]
    return above & (values <= edges[1] if ranks[1] <= last else values < edges[1])


def _trimmed_mean_of_m(
    counts: np.ndarray, size: float, reference: np.ndarray, reference_size: float
) -> float:
    both = (counts > 0) & (reference > 0)
    own, other = counts[both].astype(np.float64), reference[both]
    # Ties among M and A depend on rounding, so the order of operations is edgeR's.
    own_share, other_share = own / size, other / reference_size
    m = np.log2(own_share / other_share)
    if not len(m) or np.abs(m).max() < 1e-6:
        return 1.0
    kept = np.flatnonzero(
        _untrimmed(m, 0.3) & _untrimmed((np.log2(own_share) + np.log2(other_share)) / 2, 0.05)
    )
    own, other = own[kept], other[kept]
    weights = 1 / ((size - own) / size / own + (reference_size - other) / reference_size / other)
    return float(2 ** (weights @ m[kept] / weights.sum())) if len(kept) else 1.0


@dataclass(frozen=True, eq=False)
class Scaling:
    """A frozen normalisation, which gives each sample's factor from that sample alone.

    Attributes:
        kind: `tmm`, `upper-quartile`, `median-ratio`, or `poscounts` where every feature has a zero.
        reference: per feature. For TMM the reference sample's counts. Otherwise the training samples'
            mean log count, and NaN for a feature that is not used.
        reference_size: the TMM reference's library size.
        centre: the geometric mean of the training samples' unscaled factors.
    """

    kind: str
    reference: np.ndarray
    reference_size: float = 0.0
    centre: float = 1.0

    def _factor(self, counts: np.ndarray, size: float) -> float:
        if self.kind == "tmm":
            return _trimmed_mean_of_m(counts, size, self.reference, self.reference_size)
        if self.kind == "upper-quartile":
            return upper_quartile(np.sort(counts[~np.isnan(self.reference)])) / size
        middle = self.middle_log_ratios(counts)
        return float(np.exp(middle.mean())) / size if len(middle) else 0

    def middle_log_ratios(self, counts: np.ndarray) -> np.ndarray:
        """The one or two median log ratios of a sample to the reference; none if it has no counts there."""
        used = ~np.isnan(self.reference)
        with np.errstate(divide="ignore"):
            ratios = np.sort(np.log(counts[used], dtype=np.float64) - self.reference[used])
        n_zeros = np.count_nonzero(np.isinf(ratios))
        if self.kind == "poscounts" or 2 * n_zeros >= len(ratios):
            ratios = ratios[n_zeros:]
        return ratios[(len(ratios) - 1) // 2 : len(ratios) // 2 + 1]

    def factors(self, source: Source) -> np.ndarray:
        """What multiplies each sample's library size."""
        return _unscaled_factors([self], source)[0] / self.centre


def shift_of(source: Source, factors: np.ndarray) -> np.ndarray:
    return depth_shift(_sizes(source) * factors)


def _sizes(source: Source) -> np.ndarray:
    assert source.library_size is not None
    return source.library_size


def _unscaled_factors(scalings: Sequence[Scaling], source: Source) -> np.ndarray:
    """Scalings × samples."""
    sizes = _sizes(source)

    def of_sample(position: int, counts: np.ndarray) -> list[float]:
        return [scaling._factor(counts, sizes[position]) for scaling in scalings]

    factors = np.array(list(each_profile(source, of_sample, "Normalising"))).T
    failed = np.flatnonzero(~(factors > 0).all(axis=0))
    if len(failed):
        cause = (
            "an upper quartile of zero" if scalings[0].kind == "upper-quartile" else "no counts to scale by"
        )
        raise InputError(
            f"{len(failed)} of the samples have {cause}: {listing(source.sample_names(failed))}. "
            "Use --normalize tmm or cpm, or leave those samples out."
        )
    return factors


def _zeros_and_log_means(masks: np.ndarray, with_logs: bool, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Folds × features: how many training counts are positive, and the mean of their logs with zeros as 0."""
    device = device_of(chunk.raw)
    weights, positive = device.put(masks), chunk.raw > 0
    n_positive = to_host(weights.astype(np.float32) @ positive.T.astype(np.float32))
    if not with_logs:
        return n_positive, np.zeros(n_positive.shape)
    logs = device.xp.log(device.xp.where(positive, chunk.raw.astype(np.float64), 1.0))
    return n_positive, to_host(weights @ logs.T) / masks.sum(axis=1, keepdims=True)


def _tmm_references(source: Source, folds: Sequence[np.ndarray], unseen: Sequence[np.ndarray]) -> list[int]:
    """Each fold's sample whose upper quartile, over the features seen in training, is nearest their mean."""

    def of_sample(position: int, counts: np.ndarray) -> list[float]:
        # In a training sample the unseen features are zeros, so they lie at the start of the sorted counts.
        rising = np.sort(counts)
        roots = np.sqrt(rising, dtype=np.float64).sum()
        return [roots, *(upper_quartile(rising[len(features) :]) for features in unseen)]

    roots, *quartiles = np.array(list(each_profile(source, of_sample, "Choosing TMM references"))).T
    references = []
    for fold, quartile in zip(folds, quartiles, strict=True):
        share = (quartile / _sizes(source))[fold]
        misfit = np.abs(share - share.mean()) / share.mean() if np.median(share) > 0 else -roots[fold]
        # Two samples lie equally far from their mean; the deeper one wins, whichever comes first.
        references.append(int(fold[np.lexsort((-roots[fold], misfit.round(12)))[0]]))
    return references


def uncentred_scalings(
    name: str, source: Source, engine: Engine, folds: Sequence[np.ndarray]
) -> list[Scaling]:
    """One scaling per fold. Folds that agree get the same object, whose factors are then found once."""
    masks = np.zeros((len(folds), source.n_samples))
    for mask, fold in zip(masks, folds, strict=True):
        mask[fold] = 1
    parts = engine.chunks(source, partial(_zeros_and_log_means, masks, name == "median-ratio"), "Normalising")
    n_positive, log_means = (np.hstack(columns) for columns in zip(*parts, strict=True))
    if name == "tmm":
        chosen = _tmm_references(source, folds, [np.flatnonzero(row == 0) for row in n_positive])
        distinct = sorted(set(chosen))
        columns = np.vstack([to_host(source.values[span])[:, distinct] for span in engine.spans(source)]).T
        by_sample = {
            sample: Scaling(name, column.astype(np.float64), float(_sizes(source)[sample]))
            for sample, column in zip(distinct, columns, strict=True)
        }
        return [by_sample[sample] for sample in chosen]
    known: dict[bytes, Scaling] = {}
    scalings = []
    for fold, positives, means in zip(folds, n_positive, log_means, strict=True):
        kind, used = name, positives == len(fold)
        if name == "upper-quartile" or not used.any():
            kind, used = "poscounts" if name == "median-ratio" else name, positives > 0
        reference = np.where(used, means, np.nan)
        scalings.append(known.setdefault(reference.tobytes(), Scaling(kind, reference)))
    return scalings


def fit_scalings(
    name: str, source: Source, engine: Engine, folds: Sequence[np.ndarray]
) -> Iterator[tuple[Scaling, np.ndarray]]:
    """For each set of training positions, its frozen scaling and the factor of every sample under it."""
    step = max(1, allowance(_REFERENCE_BYTES) // (32 * source.n_features))
    for start in range(0, len(folds), step):
        scalings = uncentred_scalings(name, source, engine, folds[start : start + step])
        distinct = list(dict.fromkeys(scalings))
        factors = dict(zip(distinct, _unscaled_factors(distinct, source), strict=True))
        for fold, scaling in zip(folds[start : start + step], scalings, strict=True):
            centre = float(np.exp(np.log(factors[scaling][fold]).mean()))
            yield replace(scaling, centre=centre), factors[scaling] / centre


def fit_whole(name: str, source: Source, engine: Engine) -> tuple[Scaling | None, np.ndarray | None]:
    """The normalisation `name` fitted on all samples: what it froze, if anything, and their shift."""
    if name not in FITTED:
        return None, source.shift
    scaling, factors = next(fit_scalings(name, source, engine, [np.arange(source.n_samples)]))
    return scaling, shift_of(source, factors)
