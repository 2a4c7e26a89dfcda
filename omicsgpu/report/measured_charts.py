"""The charts that set predicted values, and risk groups, against what was observed."""

from omicsgpu.evaluation.results import Validation
from omicsgpu.evaluation.risk_groups import RiskGroups
from omicsgpu.report import measured_figures
from omicsgpu.report.measured_figures import MOST_POINTS
from omicsgpu.report.page import Chart
from omicsgpu.report.shared_charts import first_methods

_MOST_PANELS = 3


def _against_observed(validation: Validation, column: str) -> Chart:
    methods, note = first_methods(list(validation.predictions), _MOST_PANELS)
    table = validation.predictions_table().drop_duplicates(["method", "sample"])
    first = ", as predicted when it was first held out" if len(validation.splits) > 1 else ""
    n_tested = len(validation.scoring.tested)
    thinned = f" {MOST_POINTS:,} of the samples are drawn." if n_tested > MOST_POINTS else ""
    return Chart(
        "predicted",
        "Predicted against observed",
        f"Each point is a sample{first}. The band is as wide as the predictions' 95% intervals, and so should hold "
        f"about 95% of the points. A weak predictor stays near the mean, and gives a flat cloud.{thinned}{note}",
        measured_figures.against_observed({name: table[table["method"] == name] for name in methods}, column),
    )


def _risk_groups(validation: Validation, column: str) -> Chart:
    methods, note = first_methods(list(validation.predictions), _MOST_PANELS)
    scoring = validation.scoring
    sentences = [
        "Kaplan-Meier curves with 95% bands. High risk means a score above the training samples' median."
    ]
    if validation.splits[-1].repeat > 1:
        sentences.append(
            "Each patient counts once, in the group that most repeats gave while holding it out."
        )
    if len(set(validation.groups[scoring.tested])) < len(scoring.tested):
        sentences.append("Of a patient's samples, the first by ID is used.")
    sentences.append(
        "p is from a log-rank test"
        + (
            ", with its variance doubled because the folds train on each other."
            if scoring.widening > 1
            else "."
        )
    )
    groups = {name: RiskGroups.of(validation, name) for name in methods}
    figure = measured_figures.risk_groups(groups, column)
    return Chart("kaplan-meier", "Survival of the risk groups", " ".join(sentences) + note, figure)


def measured_chart(validation: Validation, column: str) -> Chart:
    """For a value or survival. `column` is the sheet's, of the value or of the time."""
    chart = _risk_groups if validation.outcome.kind == "survival" else _against_observed
    return chart(validation, column)
