"""The charts on the page of `predict`."""

import numpy as np
import pandas as pd

from omicsgpu.evaluation.exhibits import spaced
from omicsgpu.evaluation.scored_calls import ScoredCalls
from omicsgpu.methods.heads import SurvivalHead
from omicsgpu.model.joint import JointModel
from omicsgpu.model.model import Model
from omicsgpu.report import measured_figures, sample_figures, shared_charts
from omicsgpu.report.curves import HeldOut
from omicsgpu.report.measured_charts import measured_chart
from omicsgpu.report.page import Block, Chart
from omicsgpu.report.readouts import ClassReadout, Readout
from omicsgpu.report.wording import Wording

_MOST_CURVES = 50
_CURVE_TIMES = 200


def _probabilities(model: Model, calls: pd.DataFrame, sureness: np.ndarray) -> Chart:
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


def _survival_curves(head: SurvivalHead, calls: pd.DataFrame, column: str) -> Chart:
    scores = np.sort(calls["score"].to_numpy())[spaced(len(calls), _MOST_CURVES)]
    times = np.r_[0.0, head.times[spaced(len(head.times), _CURVE_TIMES)]]
    caption = (
        "Each line is a sample, up to the longest time in training. Late times rest on few training samples."
    )
    if len(scores) < len(calls):
        caption += f" {len(scores)} samples are drawn, evenly from the lowest risk to the highest."
    figure = measured_figures.survival_curves(
        times, head.survival(scores, times), head.is_high(scores), column
    )
    return Chart("scores", "Predicted survival", caption, figure)


def of_calls(model: Model, readout: Readout) -> Chart:
    calls = readout.calls
    if isinstance(readout, ClassReadout):
        return _probabilities(model, calls, readout.sureness())
    assert isinstance(model, JointModel)
    column = Wording(model.about).column
    if isinstance(model.head, SurvivalHead):
        return _survival_curves(model.head, calls, column)
    caption = "Each point is a sample, with its interval."
    if len(calls) > measured_figures.MOST_MARKS:
        caption += f" {measured_figures.MOST_MARKS} samples are drawn, evenly from the lowest to the highest."
    return Chart("scores", "Predicted values", caption, measured_figures.ranked_values(calls, column))


def against_labels(scored: ScoredCalls | None) -> list[Block]:
    if scored is None:
        return []
    if scored.validation.outcome.kind != "classes":
        return [measured_chart(scored.validation, scored.column)]
    held_out = HeldOut(scored.validation)
    curves = shared_charts.curve_charts(held_out, scored.record["metrics"]) if held_out.curve_folds else []
    return [*curves, shared_charts.confusion_chart(held_out, "samples")]
