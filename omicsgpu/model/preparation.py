"""Bringing new samples into the form that a classifier was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from omicsgpu.data.alignment import MISSING, gather
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import to_host
from omicsgpu.device.memory import allowance
from omicsgpu.engine.source import Source, depth_shift
from omicsgpu.engine.stream import Engine
from omicsgpu.engine.thinning import thinning_rates, unlifted
from omicsgpu.messages import InputError, listing
from omicsgpu.study.genes import Genes
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.transforms.ranks import ranked
from omicsgpu.transforms.scaling import Scaling
from omicsgpu.transforms.usage import TrainedUsage, Units

ON_ITS_OWN = "panel"
"""The `normalize` of a model whose few features are set against each other, in any units."""
_BLOCK_BYTES = 1 << 28
_LARGEST_LOG = 40
"""No measurement reaches 2 to this power."""
USUAL_LOG = 25
_TOP_SHARE = 0.01


def require_counts(source: Source) -> None:
    """Refuse samples that have no counts in the features that are left."""
    if source.library_size is not None and not source.library_size.all():
        empty = source.sample_names(np.flatnonzero(source.library_size == 0))
        raise InputError(
            f"These samples have no counts in the features in use: {listing(empty)}. Leave them out."
        )


class Block(NamedTuple):
    """Some samples that have values for the same features.

    Attributes:
        places: theirs in their cohort.
        values: the features that are `present` × these samples, on their `scale`.
    """

    places: np.ndarray
    names: np.ndarray
    values: np.ndarray
    scale: str
    present: np.ndarray

    def take(self, chosen: np.ndarray) -> "Block":
        return self._replace(
            places=self.places[chosen], names=self.names[chosen], values=self.values[:, chosen]
        )


@dataclass(frozen=True, eq=False)
class Preparation:
    """The features and the frozen normalisation.

    Attributes:
        means: each feature's mean normalised value in training, which stands in for a missing one.
        shares: each feature's mean share of a library, for counts.
        common_depth: what counts were thinned to, if they were.
        genes, symbols: each feature's, as in `Cohort`.
        usage_pseudocount: under `usage`, what log values are taken to have gained before their logs were taken.
    """

    features: np.ndarray
    scale: str
    normalize: str
    scaling: Scaling | None
    means: np.ndarray
    shares: np.ndarray | None
    common_depth: float | None = None
    genes: np.ndarray | None = None
    symbols: np.ndarray | None = None
    usage_pseudocount: float | None = None

    @classmethod
    def fit(cls, samples: Samples, cohort: Cohort, normalize: str, scaling: Scaling | None) -> "Preparation":
        """From all of a cohort's samples, under the normalisation that was fitted to them."""
        source = samples.study.source
        means = samples.combine(np.full((len(samples), 1), 1 / len(samples)))[:, 0]
        shares = None
        if source.library_size is not None:
            weights = 1 / (len(samples) * source.library_size[:, None])
            shares = Samples(samples.study.without_logs()).combine(weights)[:, 0]
        return cls(
            features=cohort.feature_ids,
            scale=cohort.scale,
            normalize=normalize,
            scaling=scaling,
            means=means,
            shares=shares,
            common_depth=source.common_depth,
            genes=cohort.genes,
            symbols=cohort.symbols,
            usage_pseudocount=samples.study.usage_pseudocount,
        )

    @cached_property
    def _usage(self) -> TrainedUsage:
        assert self.genes is not None
        return TrainedUsage(Genes.of(self.genes), self.means, logged=self.scale == "counts")

    def measurable(self, present: np.ndarray) -> np.ndarray:
        """Which features can be normalised from those present. An exon's usage needs the rest of its gene."""
        return self._usage.measurable(present) if self.normalize == "usage" else present

    def blocks(self, cohort: Cohort, rows: np.ndarray) -> Iterator[Block]:
        """The cohort's samples, in order. `rows` are this model's features in it."""
        for block in spans((cohort.n_samples, len(rows)), allowance(_BLOCK_BYTES) // 8):
            values = gather(cohort, rows[rows != MISSING], block)
            names = cohort.sample_ids[block]
            usable = np.isfinite(values) & ((values >= 0) | (cohort.scale == "log"))
            changes = np.flatnonzero((usable[:, 1:] != usable[:, :-1]).any(axis=0)) + 1
            for start, stop in pairwise([0, *changes, len(names)]):
                present = rows != MISSING
                present[present] = usable[:, start]
                if not present.any():
                    raise InputError(
                        f"{listing(names[start:stop])} has no value for any feature. Leave it out."
                    )
                places = block.start + np.arange(start, stop)
                yield Block(
                    places, names[start:stop], values[usable[:, start], start:stop], cohort.scale, present
                )

    def require_scale(self, block: Block) -> None:
        """Refuse samples that are plainly not logs where they are taken for logs, and the other way round."""
        _, names, values, scale, present = block
        if self.scaling is not None and scale != "counts":
            raise InputError(
                f"--normalize {self.normalize} scales counts, and the new values are on the {scale} scale. "
                "Give counts, or train with --normalize rank."
            )
        if self.normalize == "rank":
            return
        means = self.means[present]
        if scale == "log":
            # A few values of a z-score can be huge, but not one in a hundred.
            limit = max(_LARGEST_LOG, 3 * np.abs(means).max())
            wrong = np.count_nonzero(values > limit, axis=0) > max(_TOP_SHARE * len(values), 1)
            cause = (
                f"are taken for logs, but reach {values.max():,.6g}. Give --scale linear or --scale counts"
            )
        else:
            # Logs are small and not whole. Only the small samples are searched for fractions.
            wrong = values.max(axis=0) < USUAL_LOG
            wrong[wrong] = (values[:, wrong] % 1 > 0).any(axis=0)
            wrong &= (
                self.scale != "log" and self.normalize != ON_ITS_OWN and means.max() > np.log2(8 * USUAL_LOG)
            )
            cause = f"are taken to be on the {scale} scale, but stay below {USUAL_LOG}, as logs do. Give --scale log"
        if wrong.any():
            raise InputError(
                f"The values of {listing(names[wrong])} {cause}, or values on the model's scale, {self.scale}."
            )

    def normalised(self, block: Block, engine: Engine) -> Samples:
        """Each sample alone. Library sizes, ranks and genes' levels are taken over the model's features only."""
        _, names, values, scale, present = block
        sizes = values.sum(axis=0, dtype=np.float64) if scale == "counts" else None
        source = Source(values, scale, sizes, sample_ids=names, common_depth=self.common_depth)
        require_counts(source)
        if self.normalize == "usage":
            usage = self._usage.of(values, present, Units(scale, self.usage_pseudocount or 0.0))
            return new_samples(Study(Source(usage, sample_ids=names), engine))
        source = ranked(source, engine) if self.normalize == "rank" else source
        source = source if present.all() else self._completed(source, present)
        return new_samples(Study(source, engine), self.scaling if scale == "counts" else None)

    def _counts(self, logs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Those that normalise to these values (features × samples), in libraries of these sizes."""
        shifted = 2 ** (logs + depth_shift(sizes))
        if self.common_depth is not None:
            shifted = unlifted(shifted, thinning_rates(sizes, self.common_depth))
        return np.maximum(shifted - 0.5, 0)

    def as_counts(self, logs: np.ndarray, depths: np.ndarray, engine: Engine) -> Samples:
        """Normalised values of all features, for a classifier that takes counts."""
        counts = self._counts(logs, depths)
        source = Source(counts, "counts", counts.sum(axis=0), common_depth=self.common_depth)
        return new_samples(Study(source, engine))

    def _completed(self, source: Source, present: np.ndarray) -> Source:
        """Fill the missing features with the input values that normalise to their training means."""
        values = np.empty((len(present), source.n_samples))
        sizes = source.library_size
        means = self.means[~present, None]
        values[present] = to_host(source.values[:])
        if sizes is not None:
            sizes = sizes if self.shares is None else sizes / self.shares[present].sum()
            values[~present] = self._counts(means, sizes)
        else:
            values[~present] = np.maximum(2**means - 1, 0) if source.scale == "linear" else means
        return replace(source, values=values, library_size=sizes)
