"""The features of highest moderated t, for many training sets in one pass.

Unlike a GRA grade, a t statistic needs no sort and no other feature, so it is cheap enough to be
worked out anew in every inner fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.methods.base import Training
from omicsgpu.methods.gra import lane_classes
from omicsgpu.methods.low_counts import unpack

_ID_BITS = 32


@dataclass(frozen=True, eq=False)
class _Leaders:
    """Each list's best keys: a statistic's float32 bits, above its feature's place in falling ID order.

    Attributes:
        averages: (sets × classes) × samples, each row the weights of a class mean.
        shifts: sets × samples.
        floors: what each set adds to a variance.
        allowed: packed bits, features × folds, or None for all; `folds` is each set's column.
    """

    averages: np.ndarray
    shifts: np.ndarray
    floors: np.ndarray
    allowed: np.ndarray | None
    folds: np.ndarray
    places: np.ndarray
    top: int

    def _best(self, keys: np.ndarray) -> np.ndarray:
        return np.partition(keys, -self.top)[..., -self.top :] if keys.shape[-1] > self.top else keys

    def of(self, chunk: Chunk) -> np.ndarray:
        device, values = device_of(chunk.raw), chunk.expression(None)
        values -= values.mean(axis=1, keepdims=True)
        averages = self.averages.reshape(len(self.floors), -1, values.shape[1])
        pooled, n_classes = averages.mean(axis=1), averages.shape[1]
        means = (device.put(self.averages) @ values.T).reshape(len(pooled), n_classes, -1)
        squares = device.put(pooled) @ (values * values).T
        if self.shifts.any():
            means -= device.put((averages * self.shifts[:, None]).sum(axis=2, keepdims=True))
            squares -= device.put(2 * pooled * self.shifts) @ values.T
            squares += device.put((pooled * self.shifts**2).sum(axis=1, keepdims=True))
        variances = device.xp.maximum(squares - (means * means).mean(axis=1), 0)
        contrasts = (means - means.mean(axis=1, keepdims=True))[:, lane_classes(n_classes)[0] :]
        statistics = abs(contrasts) / device.xp.sqrt(variances + device.put(self.floors[:, None]))[:, None]
        # The 1 hides rounding error in a statistic of 0, so that such features tie.
        bits = to_host((1 + statistics).astype(np.float32)).view(np.int32).astype(np.int64)
        keys = bits << _ID_BITS | self.places[chunk.span]
        if self.allowed is not None:
            keys *= unpack(self.allowed[chunk.span], self.folds).T[:, None]
        return self._best(keys)

    def merge(self, total: np.ndarray, part: np.ndarray) -> np.ndarray:
        return self._best(np.concatenate([total, part], axis=2))


def top_lists(
    sets: Sequence[Training], floors: np.ndarray, allowed: np.ndarray | None, folds: np.ndarray, top: int
) -> list[np.ndarray]:
    """For each training set, lists × features, best first: one list for two classes, else one per class."""
    study, n_classes = sets[0].study, sets[0].n_classes
    source = study.source
    averages = np.zeros((len(sets), n_classes, source.n_samples))
    shifts = np.zeros((len(sets), source.n_samples))
    for rows, shift, training in zip(averages, shifts, sets, strict=True):
        rows[training.labels, training.positions] = 1 / np.bincount(training.labels)[training.labels]
        if training.shift is not None:
            shift[:] = training.shift - training.shift[training.positions].mean()
    features = np.arange(source.n_features) if allowed is None else np.flatnonzero(allowed.any(axis=1))
    falling = np.argsort(source.id_order(features))[::-1]
    leaders = _Leaders(
        averages.reshape(-1, source.n_samples),
        shifts,
        floors,
        None if allowed is None else allowed[features],
        folds,
        np.argsort(falling),
        top,
    )
    found = np.sort(study.scan(leaders, features, "Screening features"))[..., ::-1]
    return [features[falling[keys[:, keys[0] > 0] % (1 << _ID_BITS)]] for keys in found]
