"""The first paper's marker search: standardise each feature, denoise, and rank by Welch's t.

Denoised samples are not independent, so this statistic only ranks. It supports no p-value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import Gram, GramSummary
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.methods.base import Training
from omicsgpu.methods.select.gra import lane_classes, ranked_in_turn
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.primitives.criteria import CRITERIA, Contrasts, criteria
from omicsgpu.transforms.dca import DCASettings
from omicsgpu.transforms.denoise import denoising


@dataclass(frozen=True, eq=False)
class _Standardised:
    """The Gram matrix of a fold's standardised features."""

    positions: np.ndarray
    shift: np.ndarray | None

    def values(self, chunk: Chunk) -> Array:
        device = device_of(chunk.raw)
        columns = device.put(self.positions)
        raw, values = chunk.raw.take(columns, axis=1), chunk.expression(self.shift).take(columns, axis=1)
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

    def of(self, chunk: Chunk) -> list[np.ndarray]:
        values = self.denoise(self.standardised.values(chunk))
        return [to_host(criteria(values, self.contrasts)[CRITERIA.index("ttest")])]

    def merge(self, total: list[np.ndarray], part: list[np.ndarray]) -> list[np.ndarray]:
        return total + part


@dataclass(frozen=True)
class DenoisedT:
    filter: str = "expressed"
    dca: DCASettings = DCASettings()  # noqa: RUF009

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [*eligibility_summaries(trainings)]

    def scores(self, training: Training, features: np.ndarray) -> np.ndarray:
        """Features × lanes."""
        study, standardised = training.study, _Standardised(training.positions, training.shift)
        gram = study.engine.device.put(study.scan(standardised, features, "Standardising").products)
        classes = np.array(lane_classes(training.n_classes))[:, None]
        contrasts = Contrasts((1 + (training.labels == classes)).astype(np.int8))
        summary = _DenoisedT(standardised, denoising(gram, "data", self.dca), contrasts)
        return np.concatenate(study.scan(summary, features, "Denoising"))

    def select(self, trainings: Sequence[Training], top: int) -> list[np.ndarray]:
        source, allowed = trainings[0].study.source, candidates(trainings, self.filter)
        panels = []
        for fold, training in enumerate(trainings):
            features = allowed.of_fold(fold, source.n_features)
            rows, _ = ranked_in_turn(self.scores(training, features), source.id_order(features))
            panels.append(features[rows[:top]])
        return panels
