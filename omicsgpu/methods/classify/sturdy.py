"""What `auto` uses on samples from another laboratory.

A laboratory adds an offset of its own to each feature. Against such noise the best linear classifier is close to
the difference of the class means, over many features, and favours those whose difference is large in log units.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.methods.base import Prediction, hedged, least_probabilities
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.ridge_models import CLIP, Linear, PanelModels, Ridges
from omicsgpu.methods.panels import each_on_panels
from omicsgpu.methods.tuning import tuned_blend
from omicsgpu.primitives.batches import joined
from omicsgpu.study.folds import Folds

_PENALTY_PER_SAMPLE = 0.06


@dataclass(frozen=True, eq=False)
class ClippedHead:
    """Log odds from `PanelModels`. No probability falls below `least`."""

    model: PanelModels
    least: float

    def predict(self, values: np.ndarray) -> Prediction:
        return hedged(self.model.scores(values), self.least)


def _fit(importance: Array, floors: np.ndarray, batch: Folds, span: slice, values: Array) -> list[Array]:
    """A batch's scores, weights, intercepts, centres and scales."""
    device = device_of(values)
    ridges = Ridges(batch)
    shares = ridges.weights[:, :, None]
    centres = ridges.trained(values) @ shares
    values -= centres
    scales = device.xp.sqrt(ridges.trained(values) ** 2 @ shares + device.put(floors[span])[:, None, None])
    values = (values / scales).clip(-CLIP, CLIP)
    in_log_units = device.xp.sqrt(device.put(importance[span])) * scales[:, :, 0] ** 2
    model: Linear = ridges.on_panel(
        ridges.trained(values), in_log_units, ridges.penalties(per_sample=_PENALTY_PER_SAMPLE)
    )
    return [model.scores(model.rows @ values), *model, centres[:, :, 0], scales[:, :, 0]]


def fit_sturdy(auto: Auto, folds: Folds) -> Panel:
    """For a batch of one problem. It is calibrated in `auto`'s inner folds."""
    inner, sets = auto.plan(folds, slice(0, 1))
    bytes_each = 8 * 2 * folds.n_samples * (folds.n_samples + 2 * sets.features.shape[1])
    fit = partial(_fit, sets.importance, sets.floors)
    batches = each_on_panels(
        sets.folds, sets.features, fit, "Fitting for other laboratories", bytes_each=bytes_each
    )
    scores = folds.device.put(joined([batch[0] for batch in batches]))
    slope = to_host(tuned_blend(folds, inner, scores[1:])[0]).item()
    weights, intercepts, centres, scales = (to_host(part[0]) for part in batches[0][1:])
    features, used = sets.first_panel()
    model = PanelModels(
        np.arange(len(used)), centres[used], scales[used], slope * weights[0].T[used], slope * intercepts[0]
    )
    return Panel(features, ClippedHead(model, least_probabilities(folds).item()))
