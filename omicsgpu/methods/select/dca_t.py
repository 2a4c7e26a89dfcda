"""The first paper's marker search: standardise each feature, denoise, and rank by Welch's t.

Denoised samples are not independent, so this statistic only ranks. It supports no p-value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import Gram, GramSummary
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import checkpoint
from omicsgpu.methods.select.base import contrast_membership, padded
from omicsgpu.methods.select.gra import ranked_in_turn
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.primitives.contrasts import Contrasts
from omicsgpu.primitives.criteria import CRITERIA, criteria
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import denoising


@dataclass(frozen=True, eq=False)
class _Standardised:
    """The Gram matrix of a fold's standardised features."""

    positions: np.ndarray
    transform: Transform

    def values(self, chunk: Chunk) -> Array:
        device = device_of(chunk.raw)
        columns = device.put(self.positions)
        raw = chunk.raw.take(columns, axis=1)
        values = self.transform.apply(chunk.logs()).take(columns, axis=1)
        values -= values.mean(axis=1, keepdims=True)
        spread = values.std(axis=1, keepdims=True)
        varies = (raw != raw[:, :1]).any(axis=1, keepdims=True) & (spread > 0)
        return values / device.xp.where(varies, spread, np.inf)

    def of(self, chunk: Chunk) -> Gram:
        return GramSummary().of(Chunk(chunk.span, self.values(chunk), "log"))

    def merge(self, total: Gram, part: Gram) -> Gram:
        return GramSummary().merge(total, part)


@dataclass(frozen=True, eq=False)
class _DenoisedT:
    standardised: _Standardised
    denoise: Callable[[Array], Array]
    contrasts: Contrasts

    def of(self, chunk: Chunk) -> list[Array]:
        values = self.denoise(self.standardised.values(chunk))
        return [criteria(values, self.contrasts)[CRITERIA.index("ttest")].copy()]

    def merge(self, total: list[Array], part: list[Array]) -> list[Array]:
        return total + part


@dataclass(frozen=True)
class DenoisedT:
    filter: str = "expressed"
    dca: DCASettings = DCASettings()  # noqa: RUF009

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return eligibility_summaries(folds)

    def scores(self, whole: Folds, features: np.ndarray) -> np.ndarray:
        """Features × contrasts, of one problem."""
        positions = np.flatnonzero(whole.train[0])
        standardised = _Standardised(positions, whole.transform)
        gram = whole.device.put(whole.study.scan(standardised, features, "Standardising").products)
        contrasts = Contrasts(contrast_membership(whole.labels[:, positions], whole.n_classes))
        summary = _DenoisedT(standardised, denoising(gram, "data", self.dca), contrasts)
        parts = whole.study.scan(summary, features, "Denoising")
        return to_host(device_of(parts[0]).xp.concatenate(parts))

    def select(self, folds: Folds, top: int) -> np.ndarray:
        """Each problem has its own standardised values, so they are fitted one at a time."""
        source = folds.study.source
        allowed = candidates(folds, self.filter)
        id_order = source.id_order(np.arange(source.n_features))
        panels = []
        for problem in range(len(folds)):
            checkpoint()
            features = allowed.of_fold(problem, source.n_features)
            scores = self.scores(folds.take(slice(problem, problem + 1)), features)
            rows, _ = ranked_in_turn(scores, id_order[features])
            panels.append(features[rows[:top]])
        return padded(panels)
