"""Scaling counts for depth and composition, against a reference frozen in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, to_host
from omicsgpu.device.memory import allowance
from omicsgpu.engine.profiles import BySample
from omicsgpu.engine.source import Source, depth_shift
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, listing
from omicsgpu.primitives.selection import select
from omicsgpu.primitives.trimmed_mean import References, trimmed_mean_factors
from omicsgpu.transforms.references import (
    feature_references,
    sorted_counts_at,
    tmm_references,
    upper_quartile_places,
)

FITTED = ("tmm", "median-ratio", "upper-quartile")

_LEAST_THINNED_COUNT = 20
_FEWEST_KEPT = 200
_BATCH_BYTES = 1 << 27
_BYTES_PER_FEATURE = 48
"""What a reference takes, with the arrays that are made of it."""
_BYTES_PER_SAMPLE = 2000
"""What a reference takes for each sample that is scaled by it, chiefly TMM's doubtful features."""
_BATCH_REFERENCES = 256
"""The most that share a pass, so that a block of samples is done within a fraction of a second."""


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

    def factors(self, source: Source, engine: Engine) -> np.ndarray:
        """What multiplies each sample's library size."""
        return _unscaled_factors([self], BySample(source, engine))[0] / self.centre


def shift_of(source: Source, factors: np.ndarray) -> np.ndarray:
    return depth_shift(_sizes(source) * factors)


def fit_scalings(
    name: str, source: Source, engine: Engine, train: np.ndarray
) -> Iterator[tuple[Scaling, np.ndarray]]:
    """Each problem's frozen scaling, and the factor of every sample under it.

    `train` is problems × samples, true where a problem trains.
    """
    by_sample = BySample(source, engine)
    fit = _fit_tmm(by_sample, engine, train) if name == "tmm" else _fit_others(name, by_sample, engine, train)
    for problems, scalings, factors in fit:
        centres = np.exp(np.log(factors).mean(axis=1, where=train[problems]))
        factors = factors / centres[:, None]
        for scaling, centre, row in zip(scalings, centres.tolist(), factors, strict=True):
            yield replace(scaling, centre=centre), row


def uncentred_scalings(name: str, source: Source, engine: Engine, train: np.ndarray) -> list[Scaling]:
    """Each problem's scaling, with a centre of 1. Problems that agree get the same object."""
    if name == "tmm":
        by_sample = BySample(source, engine)
        return _tmm_scalings(by_sample, tmm_references(by_sample, engine, train))
    known: dict[bytes, Scaling] = {}
    scalings = []
    for problems in _batches(len(train), source):
        kinds, references = feature_references(name, source, engine, train[problems])
        for kind, reference in zip(kinds.tolist(), references, strict=True):
            scalings.append(known.setdefault(reference.tobytes(), Scaling(kind, reference)))
    return scalings


def middle_log_ratios(scalings: Sequence[Scaling], source: Source, engine: Engine) -> np.ndarray:
    """Scalings × samples × 2: each sample's two middle log ratios to a median-ratio reference.

    They are equal where there is one, and NaN where the sample has no counts in the features used.
    """
    by_sample = BySample(source, engine)
    distinct, index = _distinct(scalings)
    ratios = [_middle_ratios(distinct[batch], by_sample) for batch in _batches(len(distinct), source)]
    middle = np.concatenate(ratios)[index]
    return np.log(np.where(middle > 0, middle, np.nan))


def upper_quartile_bounds(source: Source, engine: Engine) -> tuple[np.ndarray, np.ndarray, float]:
    """Each sample's `low` and `high` count, and `share`: its upper quartile is low + share × (high − low)."""
    places, share = upper_quartile_places(source.n_features, np.array(source.n_features))
    low, high = sorted_counts_at(BySample(source, engine), places, "Finding upper quartiles").T
    return low, high, float(share)


def _sizes(source: Source) -> np.ndarray:
    assert source.library_size is not None
    return source.library_size


def _batches(n_references: int, source: Source) -> list[slice]:
    """Runs of references that can be in memory together."""
    each = _BYTES_PER_FEATURE * source.n_features + _BYTES_PER_SAMPLE * source.n_samples
    return spans((n_references, each), min(allowance(_BATCH_BYTES), _BATCH_REFERENCES * each))


def _distinct(scalings: Sequence[Scaling]) -> tuple[list[Scaling], list[int]]:
    """The different objects, and which of them each scaling is."""
    numbers = {scaling: number for number, scaling in enumerate(dict.fromkeys(scalings))}
    return list(numbers), [numbers[scaling] for scaling in scalings]


def _tmm_scalings(by_sample: BySample, chosen: np.ndarray) -> list[Scaling]:
    """A scaling by each chosen sample.

    The ratios of low counts depend on the depth. So where counts are thinned, the features that would be low at
    the common depth are set to zero in the reference, which takes them out of the trimmed mean. The top tenth
    always stays.
    """
    samples, index = np.unique(chosen, return_inverse=True)
    counts = by_sample.take(samples).astype(np.float64)
    sizes = _sizes(by_sample.source)[samples].tolist()
    if (depth := by_sample.source.common_depth) is not None:
        place = max(0, counts.shape[1] - max(_FEWEST_KEPT, counts.shape[1] // 10))
        least = np.minimum(
            _LEAST_THINNED_COUNT * np.array(sizes) / depth, np.partition(counts, place, axis=1)[:, place]
        )
        counts[counts < least[:, None]] = 0
    distinct = [Scaling("tmm", row, float(size)) for row, size in zip(counts, sizes, strict=True)]
    return [distinct[number] for number in index.tolist()]


def _fit_tmm(
    by_sample: BySample, engine: Engine, train: np.ndarray
) -> Iterator[tuple[slice, list[Scaling], np.ndarray]]:
    """Runs of problems, with their uncentred scalings and factors. Each reference is worked on only once."""
    source = by_sample.source
    chosen = tmm_references(by_sample, engine, train)
    samples, index = np.unique(chosen, return_inverse=True)
    batches = _batches(len(samples), source)
    factors = np.concatenate(
        [_unscaled_factors(_tmm_scalings(by_sample, samples[batch]), by_sample) for batch in batches]
    )
    for problems in [slice(None)] if len(batches) == 1 else _batches(len(train), source):
        yield problems, _tmm_scalings(by_sample, chosen[problems]), factors[index[problems]]


def _fit_others(
    name: str, by_sample: BySample, engine: Engine, train: np.ndarray
) -> Iterator[tuple[slice, list[Scaling], np.ndarray]]:
    """Runs of problems, with their uncentred scalings and factors."""
    for problems in _batches(len(train), by_sample.source):
        scalings = uncentred_scalings(name, by_sample.source, engine, train[problems])
        distinct, index = _distinct(scalings)
        yield problems, scalings, _unscaled_factors(distinct, by_sample)[index]


def _unscaled_factors(scalings: Sequence[Scaling], by_sample: BySample) -> np.ndarray:
    """Scalings × samples."""
    source = by_sample.source
    kind = scalings[0].kind
    if kind == "tmm":
        factors = _trimmed_means(scalings, by_sample)
    elif kind == "upper-quartile":
        factors = _upper_quartiles(scalings, by_sample) / _sizes(source)
    else:
        factors = np.sqrt(_middle_ratios(scalings, by_sample)).prod(axis=2) / _sizes(source)
    failed = np.flatnonzero(~(factors > 0).all(axis=0))
    if len(failed):
        cause = "an upper quartile of zero" if kind == "upper-quartile" else "no counts to scale by"
        raise InputError(
            f"{len(failed)} of the samples have {cause}: {listing(source.sample_names(failed))}. "
            "Use --normalize tmm or cpm, or leave those samples out."
        )
    return factors


def _trimmed_means(scalings: Sequence[Scaling], by_sample: BySample) -> np.ndarray:
    sizes = _sizes(by_sample.source)
    reference_counts = np.stack([scaling.reference for scaling in scalings])
    reference_sizes = np.array([scaling.reference_size for scaling in scalings])
    references = References(reference_counts, reference_sizes, by_sample.device, len(sizes))

    def of_block(samples: slice, counts: Array) -> np.ndarray:
        return trimmed_mean_factors(counts, sizes[samples], references)

    return np.hstack(list(by_sample.map(of_block, "Normalising")))


def _upper_quartiles(scalings: Sequence[Scaling], by_sample: BySample) -> np.ndarray:
    """Scalings × samples, over the features that each scaling uses."""
    device = by_sample.device
    used = ~np.isnan([scaling.reference for scaling in scalings])
    places, share = upper_quartile_places(used.shape[1], used.sum(axis=1))
    multipliers = device.put(used).astype(np.float64)
    wanted = device.put(places)

    def of_block(samples: slice, counts: Array) -> np.ndarray:
        return to_host(select(counts.astype(np.float64, copy=False), multipliers, places=wanted).at_places)

    bounds = np.hstack(list(by_sample.map(of_block, "Normalising")))
    low = bounds[..., 0]
    high = bounds[..., 1]
    return low + share[:, None] * (high - low)


def _middle_ratios(scalings: Sequence[Scaling], by_sample: BySample) -> np.ndarray:
    """Scalings × samples × 2: the middle ratios of count to reference, and zeros where there are none.

    As in DESeq2 a sample's zeros count, except under `poscounts`, or where they would be the median.
    """
    device = by_sample.device
    xp = device.xp
    references = device.put(np.stack([scaling.reference for scaling in scalings]))
    used = ~xp.isnan(references)
    multipliers = xp.where(used, xp.exp(-references), 0.0)
    n_used = used.sum(axis=1)
    # The features that are not used come first in the order, as zeros.
    places = used.shape[1] - 1 - xp.stack([n_used // 2, xp.maximum(n_used - 1, 0) // 2], axis=1)
    counts_zeros = device.put(np.array([scaling.kind != "poscounts" for scaling in scalings]))

    def of_block(samples: slice, counts: Array) -> np.ndarray:
        selection = select(counts.astype(np.float64, copy=False), multipliers, places=places, trim=0.5)
        of_all = selection.at_places
        # Trimming half off each end leaves the two middle values, the greater one first.
        of_positive = selection.ends[..., ::-1]
        return to_host(xp.where(counts_zeros[:, None, None] & (of_all[..., :1] > 0), of_all, of_positive))

    return np.hstack(list(by_sample.map(of_block, "Normalising")))
