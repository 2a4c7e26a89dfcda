"""What `auto` uses on samples from another laboratory.

A laboratory adds an offset of its own to each feature. Against such noise the best linear classifier is close to
the difference of the class means, over many features, and favours those whose difference is large in log units.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.source import Source
from omicsgpu.methods.base import Prediction, hedged, least_probabilities
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.ridge_models import CLIP, PanelModels, Ridges
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.select.base import NO_FEATURE
from omicsgpu.methods.tuning import InnerFolds, tuned_blend
from omicsgpu.primitives.batches import joined
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.study.transform import Transform

_PENALTY_PER_SAMPLE = 0.06
_FLOOR_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class ClippedHead:
    """Log odds from `PanelModels`. No probability falls below `least`."""

    model: PanelModels
    least: float

    def scores(self, values: np.ndarray) -> np.ndarray:
        return self.model.scores(values)

    def predict(self, values: np.ndarray) -> Prediction:
        return hedged(self.scores(values), self.least)


def _fit(importance: Array, floor: float, batch: Folds, span: slice, values: Array) -> list[Array]:
    """A batch's scores, weights, intercepts, centres and scales."""
    device = device_of(values)
    ridges = Ridges(batch)
    shares = ridges.weights[:, :, None]
    centres = ridges.trained(values) @ shares
    values -= centres
    scales = device.xp.sqrt(ridges.trained(values) ** 2 @ shares + floor)
    values = (values / scales).clip(-CLIP, CLIP)
    in_log_units = device.xp.sqrt(device.put(importance[span])) * scales[:, :, 0] ** 2
    model = ridges.on_panel(
        ridges.trained(values), in_log_units, ridges.penalties(per_sample=_PENALTY_PER_SAMPLE)
    )
    return [model.scores(model.rows @ values), *model, centres[:, :, 0], scales[:, :, 0]]


class Sturdy(NamedTuple):
    """The classifier, and its prediction in some inner folds."""

    classifier: Panel
    inner: InnerFolds
    held_out: Prediction


def fit_sturdy(auto: Auto, folds: Folds, values_of: Callable[[np.ndarray], np.ndarray]) -> Sturdy:
    """For a batch of one problem, on `auto`'s panels and calibrated in its inner folds.

    `values_of` gives samples × some features, in the form in which the classifier will meet them.
    """
    inner, sets = auto.plan(folds, slice(0, 1))
    panels = to_host(sets.features)
    pool = np.unique(np.r_[0, panels[panels != NO_FEATURE]])
    values = values_of(pool)
    study = Study(Source(np.ascontiguousarray(values.T)), folds.study.engine.locally())
    pooled = replace(sets.folds, study=study, transform=Transform())
    places = np.where(panels == NO_FEATURE, NO_FEATURE, np.searchsorted(pool, panels))
    fit = partial(_fit, sets.importance, _FLOOR_SHARE * values.var(axis=0).mean() + 1e-12)
    bytes_each = 8 * 2 * folds.n_samples * (folds.n_samples + 2 * panels.shape[1])
    batches = each_on_panels(pooled, places, fit, "Fitting for other laboratories", bytes_each=bytes_each)

    scores = folds.device.put(joined([batch[0] for batch in batches]))[1:]
    slope = to_host(tuned_blend(folds, inner, scores)[0]).item()
    least = least_probabilities(folds).item()
    held_out = hedged(
        Prediction.held_out(inner.folds, slope * scores[:, 0], probabilistic=False).scores, least
    )

    weights, intercepts, centres, scales = (to_host(part[0]) for part in batches[0][1:])
    features, used = sets.first_panel()
    model = PanelModels(
        np.arange(len(used)), centres[used], scales[used], slope * weights[0].T[used], slope * intercepts[0]
    )
    return Sturdy(Panel(features, ClippedHead(model, least)), inner, held_out)
