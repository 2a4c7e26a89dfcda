"""What each problem's scaling refers to: one training sample for TMM, and otherwise a number per feature."""

from functools import partial

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.profiles import BySample
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine
from omicsgpu.primitives.selection import as_floats, select

_FIRST_SAMPLES = 64


def upper_quartile_places(n_features: int, n_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where R's default (type 7) upper quartile of the largest `n_used` values lies, among all in rising order.

    Returns the two places, along a new last axis, and the share of the way from the first to the second.

    >>> upper_quartile_places(10, np.array(4))
    (array([8, 9]), np.float64(0.25))
    """
    place = 0.75 * (n_used - 1)
    neighbours = np.stack([np.floor(place), np.ceil(place)], axis=-1).astype(np.int64)
    return np.minimum((n_features - n_used)[..., None] + neighbours, n_features - 1), place % 1


def sorted_counts_at(by_sample: BySample, places: np.ndarray, description: str) -> np.ndarray:
    """Samples × places: each sample's counts at some places of their rising order."""
    device = by_sample.device
    ones = device.xp.ones((1, by_sample.source.n_features), np.float32)
    wanted = device.put(places[None])

    def of_block(samples: slice, block: Array) -> np.ndarray:
        counts = as_floats(block)
        return to_host(select(counts, ones.astype(counts.dtype, copy=False), places=wanted).at_places[0])

    return np.concatenate(list(by_sample.map(of_block, description)), dtype=np.float64)


def _count_seen(train: np.ndarray, chunk: Chunk) -> np.ndarray:
    """For each problem, how many features have a count in some training sample."""
    device = device_of(chunk.raw)
    # A glance settles most features: more of the first samples have them than any problem holds out of those.
    most_held_out = int(np.count_nonzero(~train[:, :_FIRST_SAMPLES], axis=1).max())
    is_rare = (chunk.raw[:, :_FIRST_SAMPLES] > 0).sum(axis=1) <= most_held_out
    positive = (chunk.raw[is_rare] > 0).astype(np.float32)
    n_seen = np.full(len(train), len(chunk.raw) - len(positive))
    for problems in spans((len(train), len(positive)), chunk.raw.size) if len(positive) else []:
        n_positive = device.put(train[problems]).astype(np.float32) @ positive.T
        n_seen[problems] += to_host((n_positive > 0).sum(axis=1))
    return n_seen


def _sum_roots(chunk: Chunk) -> np.ndarray:
    return to_host(device_of(chunk.raw).xp.sqrt(chunk.raw.astype(np.float64)).sum(axis=0))


def tmm_references(by_sample: BySample, engine: Engine, train: np.ndarray) -> np.ndarray:
    """Each problem's reference: the training sample whose upper quartile is nearest their mean, as in edgeR.

    Quartiles are shares of the library, over the features that have a count in training.
    """
    source = by_sample.source
    description = "Choosing TMM references"
    n_seen = sum(engine.chunks(source, partial(_count_seen, train), description))
    # In a training sample the other features are zeros, so they lie at the start of its sorted counts.
    places, share = upper_quartile_places(source.n_features, np.asarray(n_seen))
    distinct, index = np.unique(places, return_inverse=True)
    counts = sorted_counts_at(by_sample, distinct, description).T
    low, high = counts[index.reshape(places.shape).T]
    quartiles = np.where(train, (low + share[:, None] * (high - low)) / source.library_size, np.nan)

    # Where most quartiles are zero, they tell nothing, and all training samples are candidates.
    candidates = train.copy()
    informative = 2 * np.count_nonzero(quartiles > 0, axis=1) >= train.sum(axis=1)
    means = np.nanmean(quartiles[informative], axis=1, keepdims=True)
    misfits = (np.abs(quartiles[informative] - means) / means).round(12)
    candidates[informative] = misfits == np.nanmin(misfits, axis=1, keepdims=True)
    if (candidates.sum(axis=1) == 1).all():
        return candidates.argmax(axis=1)
    # The deepest candidate wins, whichever comes first. Two samples always lie equally far from their mean.
    depths = sum(engine.chunks(source, _sum_roots, description))
    return np.where(candidates, depths, -1).argmax(axis=1)


def _positives_and_log_means(
    train: np.ndarray, with_logs: bool, chunk: Chunk
) -> tuple[np.ndarray, np.ndarray]:
    """Problems × features: how many training counts are positive, and the mean of their logs with zeros as 0."""
    device = device_of(chunk.raw)
    weights = device.put(train)
    positive = chunk.raw > 0
    n_positive = to_host(weights.astype(np.float32) @ positive.astype(np.float32).T)
    if not with_logs:
        return n_positive, np.zeros(n_positive.shape)
    # A zero gains 1, so that its log is 0.
    logs = (chunk.raw + ~positive).astype(np.float64, copy=False)
    device.xp.log(logs, out=logs)
    return n_positive, to_host(weights.astype(np.float64) @ logs.T) / train.sum(axis=1, keepdims=True)


def feature_references(
    name: str, source: Source, engine: Engine, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's `Scaling.kind`, and its `Scaling.reference` (problems × features), for a name but `tmm`."""
    of_chunk = partial(_positives_and_log_means, train, name == "median-ratio")
    parts = engine.chunks(source, of_chunk, "Finding references")
    n_positive, references = (np.hstack(columns) for columns in zip(*parts, strict=True))
    used = n_positive > 0
    kinds = np.full(len(train), name)
    if name == "median-ratio":
        in_all = n_positive == train.sum(axis=1, keepdims=True)
        has_some = in_all.any(axis=1)
        used[has_some] = in_all[has_some]
        kinds[~has_some] = "poscounts"
    references[~used] = np.nan
    return kinds, references
