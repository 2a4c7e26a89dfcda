"""What method `panel` learns: a linear score on a few features that needs no other feature, library size or unit.

Its weights sum to zero, so whatever multiplies all of a sample's values cancels in their logs.
"""

from dataclasses import dataclass

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.methods.base import Prediction, hedged
from omicsgpu.study.study import Samples

NO_FLOOR = -1e100


def relative_logs(raw: Array, scale: str, typical: Array, floors: Array, used: Array) -> Array:
    """Each sample's log values less its own level, which takes its depth and units out: problems × features × samples.

    The level is the median of the sample's differences from the `typical` log values (problems × features), over
    the features that it has any of. No value is left below its problem's floor.
    """
    xp = device_of(raw).xp
    is_seen = used[:, :, None] & ((raw > 0) | (scale == "log"))
    logs = raw if scale == "log" else xp.log2(xp.where(is_seen, raw, 1.0))
    rising = xp.sort(xp.where(is_seen, logs - typical[:, :, None], np.inf), axis=1)
    n_seen = is_seen.sum(axis=1, keepdims=True)
    lower = xp.take_along_axis(rising, xp.maximum(n_seen - 1, 0) // 2, axis=1)
    upper = xp.take_along_axis(rising, n_seen // 2, axis=1)
    levels = xp.where(n_seen > 0, (lower + upper) / 2, 0.0)
    lowest = floors[:, None, None]
    return xp.where(is_seen, xp.maximum(logs - levels, lowest), lowest) * used[:, :, None]


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Scores that are `values @ weights + intercepts`. No probability falls below `least`."""

    weights: np.ndarray
    intercepts: np.ndarray
    least: float

    def scores(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights + self.intercepts

    def predict(self, values: np.ndarray) -> Prediction:
        return hedged(self.scores(values), self.least)


@dataclass(frozen=True, eq=False)
class Assay:
    """How a panel's own values are read. `typical` and `floor` are as in `relative_logs`."""

    typical: np.ndarray
    floor: float

    def read(self, samples: Samples, features: np.ndarray | None = None) -> Samples:
        """The relative logs of some features, or of all."""
        source = samples.study.source
        features = np.arange(source.n_features) if features is None else features
        raw = Samples(samples.study.without_logs()).values(features).T[None]
        floor = self.floor
        if floor == NO_FLOOR and source.scale != "log":
            # A model of log values has met no zero, and takes one for a thousandth of its lowest typical value.
            floor = float(self.typical.min()) - 10
        logs = relative_logs(
            raw, source.scale, self.typical[None], np.array([floor]), np.ones(raw.shape[:2], bool)
        )
        return Samples.of_logs(to_host(logs)[0], samples.study.engine.locally())


@dataclass(frozen=True, eq=False)
class Signature:
    """`features` are in the order in which they were chosen."""

    features: np.ndarray
    assay: Assay
    head: LinearHead

    def scores(self, samples: Samples) -> np.ndarray:
        return self.head.scores(self.assay.read(samples, self.features).values(np.arange(len(self.features))))

    def predict(self, samples: Samples) -> Prediction:
        return hedged(self.scores(samples), self.head.least)
