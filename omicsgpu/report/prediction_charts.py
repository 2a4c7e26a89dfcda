"""The charts on the page of `predict`."""

import numpy as np
import pandas as pd

from omicsgpu.evaluation.scored_calls import ScoredCalls
from omicsgpu.model.model import Model
from omicsgpu.report import sample_figures, shared_charts
from omicsgpu.report.curves import HeldOut
from omicsgpu.report.page import Block, Chart


def probabilities(model: Model, calls: pd.DataFrame, sureness: np.ndarray) -> Chart:
    """`sureness` is the probability of each call."""
    positive = model.about["cohort"]["positive"]
    order = np.argsort(calls["sample"].to_numpy())
    values = sureness if positive is None else calls[f"p_{positive}"].to_numpy()
    figure = sample_figures.scores_by_class(
        values[order],
        pd.Index(model.classes).get_indexer(calls["predicted"])[order],
        model.classes,
        axis=("Probability of", positive or "the call"),
        ringed=("flagged", calls["flags"].to_numpy()[order] != ""),
    )
    figure.axes[0].set_xlim(-0.02, 1.02)
    return Chart(
        "scores", "Where each sample lies", "Each point is a sample, in the row of its call.", figure
    )


def against_labels(scored: ScoredCalls | None) -> list[Block]:
    if scored is None:
        return []
    held_out = HeldOut(scored.validation)
    curves = shared_charts.curve_charts(held_out, scored.record["metrics"]) if held_out.curve_folds else []
    return [*curves, shared_charts.confusion_chart(held_out, "samples")]
