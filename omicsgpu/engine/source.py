"""A matrix on its input scale, and the chunks that are cut from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Matrix, Subset
from omicsgpu.device.arrays import Array, device_of
from omicsgpu.engine.thinning import lift, thinning_rates

_PSEUDOCOUNT = {"counts": 0.5, "linear": 1.0}


def log_values(raw: Array, scale: str, rates: np.ndarray | None = None) -> Array:
    """Input values on the log scale, as a new float64 array.

    Counts become log2(x + 0.5), linear values log2(x + 1), and log values stay as they are.
    With `rates`, counts are thinned to a common depth: see `omicsgpu.engine.thinning`.
    """
    device = device_of(raw)
    # The kernels want each feature contiguous; on the CPU, turning a chunk would cost more than it saves.
    values = raw.astype(np.float64, order="C" if device.is_cuda else "K")
    if scale in _PSEUDOCOUNT:
        values += _PSEUDOCOUNT[scale]
        if rates is not None:
            lift(values, rates)
        device.xp.log2(values, out=values)
    return values


def depth_shift(library_size: np.ndarray) -> np.ndarray:
    """The shift that turns log2(x + 0.5) into voom's E.

    >>> log_values(np.array([[7.5]]), "counts") - depth_shift(np.array([999_999.0]))
    array([[3.]])
    """
    return np.log2((library_size + 1.0) / 1e6)


@dataclass(frozen=True, eq=False)
class Chunk:
    """All samples of the features at `span`, on the device that will work on them."""

    span: slice
    raw: Array
    scale: str
    rates: np.ndarray | None = None

    def logs(self) -> Array:
        return log_values(self.raw, self.scale, self.rates)


@dataclass(frozen=True, eq=False)
class Source:
    """What the engine streams: a store, a file that was read, or an array in memory.

    Attributes:
        values: features × samples.
        library_size: each sample's total count; None unless the scale is `counts`.
        feature_ids: what ties between features break on; their position where there are none.
        common_depth: what counts are thinned to as their logs are taken; None for voom's plain logs.
        on_device: holds the GPU's copy of `values`, once a pass has left one there.
    """

    values: Matrix
    scale: str = "log"
    library_size: np.ndarray | None = None
    feature_ids: np.ndarray | None = None
    sample_ids: np.ndarray | None = None
    common_depth: float | None = None
    on_device: list[Array] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, cohort: Cohort) -> "Source":
        library_size = cohort.library_size if cohort.scale == "counts" else None
        return cls(cohort.values, cohort.scale, library_size, cohort.feature_ids, cohort.sample_ids)

    @property
    def n_features(self) -> int:
        return self.values.shape[0]

    @property
    def n_samples(self) -> int:
        return self.values.shape[1]

    @property
    def nearest_values(self) -> Matrix:
        return self.on_device[0] if self.on_device else self.values

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        names = self._id_numbers, self.sample_ids
        return Source, (self.values, self.scale, self.library_size, *names, self.common_depth)

    def thinned(self, depth: float | None) -> "Source":
        """The same matrix, and the same copy of it on the GPU, with another `common_depth`."""
        source = replace(self, common_depth=depth)
        object.__setattr__(source, "on_device", self.on_device)
        return source

    @cached_property
    def rates(self) -> np.ndarray | None:
        if self.common_depth is None or self.library_size is None:
            return None
        return thinning_rates(self.library_size, self.common_depth)

    def chunk(self, span: slice, raw: Array) -> Chunk:
        return Chunk(span, raw, self.scale, self.rates)

    def logs(self, raw: Array) -> Array:
        """The log values of some of this matrix's features."""
        return log_values(raw, self.scale, self.rates)

    @cached_property
    def _id_numbers(self) -> np.ndarray | None:
        """A worker needs only the order of the IDs, and numbers travel far faster than text."""
        return None if self.feature_ids is None else self.id_order(np.arange(self.n_features))

    def id_order(self, features: np.ndarray) -> np.ndarray:
        """Numbers that sort some features as their IDs do."""
        if self.feature_ids is None:
            return features
        return np.argsort(np.argsort(self.feature_ids[features], kind="stable"))

    def sample_names(self, samples: np.ndarray) -> list[str]:
        return (
            [f"row {row}" for row in samples] if self.sample_ids is None else list(self.sample_ids[samples])
        )

    def features(self, positions: np.ndarray) -> "Source":
        """The features at some rising positions, without their IDs. Library sizes stay as they are."""
        if len(positions) == self.n_features:
            return self
        device = device_of(self.nearest_values)
        if device.is_cuda:
            return replace(self, values=self.nearest_values[device.put(positions)], feature_ids=None)
        return replace(self, values=Subset(self.values, features=positions), feature_ids=None)
