"""A cohort: a matrix, its names, its scale and its sample sheet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from omicsgpu.data.matrix import Matrix, Subset

if TYPE_CHECKING:
    import pandas as pd

SCALES = ("counts", "linear", "log")

DENOISED_MARK = "feature_denoised_by_omicsgpu"
"""The first header cell of a denoised text table, by which the readers know its origin."""


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Expression profiles, ready to stream. Make one with `omicsgpu.read`.

    Names and sheet columns are arrays whose items are `str`.

    Attributes:
        values: features × samples, finite unless `has_missing`, before any normalisation.
        feature_ids, sample_ids: distinct names.
        scale: `counts`, `linear` or `log`.
        library_size: each sample's total over `values`, in float64.
        sheet: the sample sheet's columns, in the order of `sample_ids`; "" is a missing entry.
        roles: the options that were given on reading and say how to use the sheet, such as `label` or `time`.
        zero_features: the features that were left out of `values` for being zero in every sample.
        denoised: whether DCA has blended the samples, which makes them unfit for validation.
        notices: what was dropped or renamed on reading.
        genes, symbols: each feature's gene ID and symbol, or "" where it has none; None where none is known.
        has_missing: whether `keep_missing` left missing values in, which only `predict` can use.
        layers: further matrices by name, each with these samples in this order.
    """

    values: Matrix
    feature_ids: np.ndarray
    sample_ids: np.ndarray
    scale: str
    library_size: np.ndarray
    sheet: Mapping[str, np.ndarray] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    zero_features: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    denoised: bool = False
    notices: tuple[str, ...] = ()
    has_missing: bool = False
    genes: np.ndarray | None = None
    symbols: np.ndarray | None = None
    layers: Mapping[str, Cohort] = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        return len(self.feature_ids)

    @property
    def has_whole_counts(self) -> bool:
        return self.scale == "counts" and self.values.dtype.kind in "iu"

    @property
    def n_samples(self) -> int:
        return len(self.sample_ids)

    def __repr__(self) -> str:
        return f"Cohort({self.n_samples:,} samples × {self.n_features:,} features, scale={self.scale!r})"

    def __getstate__(self) -> dict[str, object]:
        """A pickle carries the values themselves, since their file may be gone when it is loaded."""
        return {**vars(self), "values": self.values[:]}

    def to_frame(self) -> pd.DataFrame:
        """Samples × the features that were kept, before any normalisation, as int64 or float64."""
        import pandas as pd

        # The stored dtype may be as small as uint8, which would wrap around in the user's arithmetic.
        values = self.values[:].astype(np.float64 if self.values.dtype.kind == "f" else np.int64)
        index = pd.Index(self.sample_ids, name="sample")
        columns = pd.Index(self.feature_ids.astype(object), name="feature")
        return pd.DataFrame(values.T, index=index, columns=columns, copy=False)

    def select(self, samples: np.ndarray) -> Cohort:
        """The samples at these positions, in this order, with the same features."""
        return replace(
            self,
            values=Subset(self.values, samples=samples),
            sample_ids=self.sample_ids[samples],
            library_size=self.library_size[samples],
            sheet={name: column[samples] for name, column in self.sheet.items()},
            layers={name: layer.select(samples) for name, layer in self.layers.items()},
        )
