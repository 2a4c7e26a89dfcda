"""Method `auto`: ridge classifiers on a weighted panel and on all features, blended by inner folds.

The panel is chosen anew in each inner fold, so the scores that weight and calibrate the models are honest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.device.arrays import device_of, to_host
from omicsgpu.device.memory import allowance
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.source import expression
from omicsgpu.engine.stream import Summary
from omicsgpu.evaluation.metrics import Prediction
from omicsgpu.messages import require_whole
from omicsgpu.methods.base import Samples, Training
from omicsgpu.methods.classify.affine import FeatureMap, SampleMap, training_gram
from omicsgpu.methods.classify.ridge import PanelModels, fit_panel_models, kernel_ridge
from omicsgpu.methods.select.low_counts import candidates, eligibility_summaries
from omicsgpu.methods.select.weighted_panels import WeightedPanel, weighted_panels
from omicsgpu.methods.tuning import FOLDS_AT_ONCE, fit_blend, fit_offsets, inner_folds, softmax
from omicsgpu.study.splits import Split

_GRAM = GramSummary()
_FLOOR_SHARE = 0.1
"""The share of the features' mean variance that is added to each one's."""
_UNTUNED_SLOPE = 4.0
"""With no inner folds, a sample that fits one of two classes perfectly gets a probability of 0.98."""
_PANEL_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Blend:
    """Log odds that are the sum of one linear model on a panel and one on all features."""

    panel: PanelModels
    dense: SampleMap | FeatureMap

    def predict(self, samples: Samples) -> Prediction:
        known = samples.study.scores.get(self)
        sparse = (
            self.panel.scores(samples.values(self.panel.features))
            if known is None
            else known[samples.positions]
        )
        return Prediction(softmax(sparse + self.dense.apply(samples)), probabilistic=True)

    def portable(self, training: Training) -> "Blend":
        return replace(self, dense=self.dense.portable(training))


@dataclass(frozen=True, eq=False)
class _Plan:
    """A training fold, its inner folds, and the panels of itself and then of each of those."""

    training: Training
    splits: list[Split]
    panels: list[WeightedPanel]

    @property
    def features(self) -> np.ndarray:
        return np.unique(np.concatenate([panel.features for panel in self.panels]))


def _sharing_a_read(plans: Sequence[_Plan]) -> Iterator[tuple[np.ndarray, list[_Plan]]]:
    """Runs of folds whose panels fit in memory together, with the features that they need."""
    source = plans[0].training.study.source
    limit = allowance(_PANEL_BYTES) // (source.n_samples * source.values.dtype.itemsize)
    features, run = plans[0].features, [plans[0]]
    for plan in plans[1:]:
        if len(both := np.union1d(features, plan.features)) > limit:
            yield features, run
            both, run = plan.features, []
        features, run = both, [*run, plan]
    yield features, run


def _fit_blend(features: np.ndarray, rows: np.ndarray, plan: _Plan) -> tuple[Blend, np.ndarray]:
    """A fold's classifier, and every sample's score on its panel. `rows` are `features`, on the input scale."""
    training, own = plan.training, plan.features
    values = expression(rows[np.searchsorted(features, own)], training.study.source.scale, training.shift)
    gram = training_gram(training, _GRAM)
    put = device_of(gram).put

    def panel_models(places: np.ndarray, panel: WeightedPanel) -> tuple[PanelModels, np.ndarray]:
        chosen = values[np.searchsorted(own, panel.features)].T
        return fit_panel_models(
            put(chosen[training.positions[places]]), training.labels[places], panel
        ), chosen

    def held_out(split: Split, panel: WeightedPanel) -> np.ndarray:
        models, chosen = panel_models(split.train, panel)
        columns = gram.take(put(split.train), axis=1)
        duals, intercepts = kernel_ridge(columns.take(put(split.train), axis=0), training.labels[split.train])
        dense = to_host(columns.take(put(split.test), axis=0)) @ duals + intercepts[:, None]
        return np.concatenate([models.scores(chosen[training.positions[split.test]]), dense])

    models, chosen = panel_models(np.arange(len(training)), plan.panels[0])
    duals, intercepts = kernel_ridge(gram, training.labels)
    n_models = len(models.weights) + len(duals)
    coefficients, offset = np.full(n_models, _UNTUNED_SLOPE / n_models), np.zeros(training.n_classes)
    if plan.splits:
        scores = np.concatenate(list(map(held_out, plan.splits, plan.panels[1:])), axis=1)
        labels = training.labels[np.concatenate([split.test for split in plan.splits])]
        offsets = fit_offsets(scores, labels)
        coefficients = fit_blend(scores + offsets[:, None], labels)
        offset = coefficients @ offsets
    on_panel, on_all = np.split(coefficients, [len(models.weights)])
    dense = SampleMap(_GRAM, training.positions, np.tensordot(on_all, duals, 1), on_all @ intercepts + offset)
    blend = Blend(models.blended(on_panel), dense)
    return blend, blend.panel.scores(chosen)


@dataclass(frozen=True)
class Auto:
    """`filter` limits the panel; the model on all features keeps them all, as the SVM does."""

    filter: str = "expressed"
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)

    def summaries(self, trainings: Sequence[Training]) -> list[Summary[Any]]:
        return [_GRAM, *eligibility_summaries(trainings)]

    def fit(self, trainings: Sequence[Training]) -> list[Blend]:
        study = trainings[0].study
        study.prepare(self.summaries(trainings))
        fits: dict[Blend, np.ndarray] = {}
        eligible = candidates(trainings, self.filter)
        allowed = eligible.varying if eligible.ranked is None else eligible.ranked & eligible.varying
        for start in range(0, len(trainings), FOLDS_AT_ONCE):
            bits = None if allowed is None else allowed[:, start // 8 : (start + FOLDS_AT_ONCE) // 8]
            for features, run in _sharing_a_read(self._plans(trainings[start : start + FOLDS_AT_ONCE], bits)):
                fit = partial(_fit_blend, features, to_host(study.source.features(features).values[:]))
                fits.update(study.engine.each(fit, run, "Fitting auto", n_samples=study.source.n_samples))
        study.scores.update(fits.items())
        return list(fits)

    def _plans(self, trainings: Sequence[Training], allowed: np.ndarray | None) -> list[_Plan]:
        splits, sets, floors = [], [], []
        for training in trainings:
            squares = to_host(training_gram(training, _GRAM).diagonal())
            splits.append(inner_folds(training, squares, self.seed))
            sets.append([training, *(training.part(split.train) for split in splits[-1])])
            floors.append(_FLOOR_SHARE * float(squares.mean()) / training.study.source.n_features + 1e-12)
        return list(map(_Plan, trainings, splits, weighted_panels(sets, floors, allowed)))
