"""Exon usage: each exon relative to its gene, in the same sample.

A gene's *level* is the mean of its exons' values, and an exon's *ratio* is its own value over that level. The mean
is arithmetic, because a mean of logarithms would be biased wherever an exon's count is low.

The usage of counts is log2(1 + ratio). Other values do not tell how far their logarithm is biased, so their usage is
the ratio itself. Both are 0 for an exon that is absent, and 1 for one that is as abundant as its gene's average.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.data.alignment import with_features
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Matrix, Spool, Subset, blocks, spans, take_features
from omicsgpu.data.turning import turned
from omicsgpu.device.memory import allowance
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, counted, listing
from omicsgpu.study.genes import Genes
from omicsgpu.study.study import Study

_LEAST_COUNT = 2
"""From this level up, what is left of the logarithm's bias is under a twentieth of the counting noise."""
_LOW_PER_UNDETECTED = 8
_LOW_SHARE = 0.1
"""A gene may be too low in this share of the smallest class's number of samples, and always in one."""
_LARGEST_LOG = 100
_LEVEL_BYTES = 1 << 27
_PIECE_VALUES = 1 << 15


@dataclass(frozen=True)
class Units:
    """The input's scale. Log values are log2(x + `pseudocount`)."""

    scale: str
    pseudocount: float = 0.0

    @classmethod
    def of(cls, cohort: Cohort) -> "Units":
        """Log values that go down to exactly 0 are taken for log2(x + 1)."""
        if cohort.scale != "log":
            return cls(cohort.scale)
        lowest = min(block.min() for block in blocks(cohort.values))
        return cls("log", 1.0 if lowest == 0 else 0.0)

    def linear(self, raw: np.ndarray) -> np.ndarray:
        """Input values as amounts, which can be added up."""
        if self.scale == "counts":
            return raw
        if self.scale == "linear":
            return np.maximum(raw, 0)
        if raw.max() > _LARGEST_LOG:
            raise InputError(
                f"--normalize usage takes these values for log2, but they reach {raw.max():,.6g}. "
                "Give --scale linear or --scale counts."
            )
        return np.maximum(np.exp2(raw, dtype=np.float64) - self.pseudocount, 0)


def _log_usage(ratios: np.ndarray, levels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """log2(1 + ratio) of counts, without the logarithm's bias. `sizes` are the genes' numbers of exons.

    Noise of variance v lowers the mean of ln(y) by v / 2y², and so would give the gene's level away. Of the gene's
    N reads the exon's are binomial, so ratio × (size − ratio) / (N − 1) estimates v.
    """
    shifted = ratios + 1
    variances = ratios * (sizes - ratios) / np.maximum(levels * sizes - 1, 1)
    variances[levels == 0] = 0
    return np.log2(shifted) + variances / (shifted * shifted * np.float32(2 * np.log(2)))


def _chunk_sums(units: Units, codes: np.ndarray, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """The genes that a chunk has exons of, and the sums of those exons."""
    own = codes[chunk.span]
    genes = Genes.of(own)
    return own[genes.first_exons], genes.sums(units.linear(chunk.raw))


def _levels(values: Matrix, genes: Genes, units: Units) -> Matrix:
    """Genes × samples, summed for as many genes at a time as fit. Too large a result lies in a temporary file."""
    n_samples = values.shape[1]
    room = allowance(_LEVEL_BYTES)
    levels: Any = Spool(n_samples)
    for run in spans((len(genes), n_samples), room // 8):
        exons = np.flatnonzero((run.start <= genes.codes) & (genes.codes < run.stop))
        totals = np.zeros((run.stop - run.start, n_samples))
        of_chunk = partial(_chunk_sums, units, genes.codes[exons] - run.start)
        for own, sums in Engine().chunks(Source(Subset(values, features=exons)), of_chunk, "Summing genes"):
            totals[own] += sums
        totals /= genes.sizes[run, None]
        levels.append(totals.astype(np.float32))
    return levels[:] if 4 * len(genes) * n_samples <= room else levels


class Usage:
    """A matrix of exons, read on the host as their usage. Where a gene is absent, its exons count as equal.

    A model fixes whether usage is `logged` by the scale that it was trained on.
    """

    dtype: np.dtype[Any] = np.dtype(np.float32)

    def __init__(self, values: Matrix, genes: Genes, units: Units, *, logged: bool) -> None:
        self.shape = values.shape
        self.genes = genes
        self.levels = _levels(values, genes, units)
        self._values = values
        self._units = units
        self._logged = logged

    def __getitem__(self, features: slice, /) -> np.ndarray:
        raw = self._values[features]
        genes, places = np.unique(self.genes.codes[features], return_inverse=True)
        levels = take_features(self.levels, genes).astype(np.float32, copy=False)
        sizes = self.genes.sizes[genes, None].astype(np.float32)
        usage = np.empty(raw.shape, self.dtype)
        for piece in spans(raw.shape, _PIECE_VALUES):
            own = places[piece]
            own_levels = levels[own]
            ratios = np.ones_like(own_levels)
            np.divide(
                self._units.linear(raw[piece]), own_levels, out=ratios, where=own_levels > 0, dtype=self.dtype
            )
            if not self._logged:
                usage[piece] = ratios
            elif self._units.scale == "counts":
                usage[piece] = _log_usage(ratios, own_levels, sizes[own])
            else:
                usage[piece] = np.log2(1 + ratios)
        return usage


def _undetected_shares(values: Matrix) -> np.ndarray:
    """The share of each sample's features that tie with its least value, as those without a read do."""
    least = np.full(values.shape[1], np.inf)
    n_least = np.zeros(values.shape[1], int)
    for block in blocks(values):
        lower = np.minimum(least, block.min(axis=0))
        n_least = np.where(lower == least, n_least, 0) + (block == lower).sum(axis=0)
        least = lower
    return (n_least - 1) / values.shape[0]


def _least_levels(values: Matrix, levels: Matrix) -> np.ndarray:
    """For each sample of values that are not counts, the level below which a gene must have few reads.

    The more features a sample has no reads of, the more genes it has few of.
    """
    undetected = _undetected_shares(values)
    low_shares = np.minimum(_LOW_PER_UNDETECTED * undetected, (1 + undetected) / 2)
    places = (low_shares * levels.shape[0]).astype(int)
    rows = (row for block in blocks(turned(levels)) for row in block)
    return np.array([np.partition(row, place)[place] for row, place in zip(rows, places, strict=True)])


def _times_too_low(levels: Matrix, values: Matrix, scale: str) -> np.ndarray:
    """For each gene, in how many samples its usage cannot be measured."""
    least = _LEAST_COUNT if scale == "counts" else _least_levels(values, levels)
    return np.concatenate([((block < least) | (block == 0)).sum(axis=1) for block in blocks(levels)])


def usage_study(cohort: Cohort, engine: Engine, smallest_class: int) -> tuple[Cohort, Study]:
    """The cohort with only the exons that have a usage, and the study of that. No sample's label takes part."""
    if cohort.genes is None or (cohort.genes == "").all():
        raise InputError(
            f"--normalize usage needs each exon's gene, and none is known for {listing(cohort.feature_ids, 3)}. "
            "Give --annotation, with a GTF, a GFF3 or a table of features and their genes."
        )
    genes = Genes.of(cohort.genes)
    alone = genes.sizes[genes.codes] == 1
    if alone.all():
        raise InputError(
            f"--normalize usage compares the exons of a gene, and no two features share one: "
            f"{listing(cohort.feature_ids, 3)}. Give a matrix of exons, with the --annotation that it was counted by."
        )
    units = Units.of(cohort)
    usage = Usage(cohort.values, genes, units, logged=cohort.scale == "counts")
    most_low = max(1, int(_LOW_SHARE * smallest_class))
    too_low = (_times_too_low(usage.levels, cohort.values, cohort.scale) > most_low)[genes.codes] & ~alone
    level = f"under {_LEAST_COUNT} reads an exon" if cohort.scale == "counts" else "too little expression"
    lowness = f"{level} in more than {counted(most_low, 'sample')}"
    kept = np.flatnonzero(~alone & ~too_low)
    if not len(kept):
        raise InputError(
            f"--normalize usage has nothing to compare: every gene of several exons has {lowness}. "
            "Leave out the shallowest samples, or check --scale."
        )
    reasons = {
        "with no gene": cohort.genes == "",
        "from genes of one exon": alone & (cohort.genes != ""),
        f"from genes with {lowness}": too_low,
    }
    measured = with_features(cohort, kept)
    as_read = Source.of(measured)
    source = replace(as_read, values=Subset(usage, features=kept), scale="log", library_size=None)
    unranked = Study(engine.shared(as_read), engine)
    study = Study(engine.shared(source), engine, unranked, usage_pseudocount=units.pseudocount)
    for reason, left_out in reasons.items():
        if left_out.any():
            names = np.sort(cohort.feature_ids[left_out])
            study.notify(f"Usage leaves out {counted(len(names), 'feature')} {reason}: {listing(names)}.")
    return measured, study


@dataclass(frozen=True, eq=False)
class TrainedUsage:
    """What gives new samples the usage that training had. `means` are each exon's, and `logged` is as in `Usage`."""

    genes: Genes
    means: np.ndarray
    logged: bool

    @property
    def _ratios(self) -> np.ndarray:
        """Exons × 1: the usual ones."""
        return np.exp2(self.means[:, None]) - 1 if self.logged else self.means[:, None]

    def measurable(self, present: np.ndarray) -> np.ndarray:
        """The exons that are present, with at least half of what the rest of their gene usually holds."""
        genes = self.genes
        found = self._ratios * present[:, None]
        rest = genes.sums(self._ratios)[genes.codes] - self._ratios
        rest_found = genes.sums(found)[genes.codes] - found
        return present & (2 * rest_found >= rest)[:, 0]

    def of(self, values: np.ndarray, present: np.ndarray, units: Units) -> np.ndarray:
        """All exons' usage, from the values of those `present`. The others get their means.

        In its gene's level, a missing exon has the share that it had in training.
        """
        genes = self.genes
        if present.all():
            return Usage(values, genes, units, logged=self.logged)[:]
        amounts = np.zeros((len(present), values.shape[1]))
        amounts[present] = units.linear(values)
        expected = genes.sums(self._ratios * present[:, None])
        levels = genes.sums(amounts) / np.where(expected > 0, expected, np.inf)
        amounts[~present] = self._ratios[~present] * levels[genes.codes[~present]]
        as_amounts = Units("counts" if units.scale == "counts" else "linear")
        usage = Usage(amounts, genes, as_amounts, logged=self.logged)[:]
        usage[~present] = self.means[~present, None]
        return usage
