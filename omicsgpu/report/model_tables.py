"""What a model is and how it was validated, for the pages of `train` and `predict`. Nothing here loads matplotlib."""

import pandas as pd

from omicsgpu.messages import counted
from omicsgpu.model.explanation import Explanation
from omicsgpu.model.model import Model
from omicsgpu.report import common
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.metric_tables import all_metrics, balanced_accuracy, bounds, each_class
from omicsgpu.report.page import Bar, Block, Cell, Prose, Table, cut_short, number
from omicsgpu.report.wording import Wording, formula_call

_MOST_WEIGHTS = 20


def validated(model: Model) -> str:
    """How the method did on held-out samples, as the end of a sentence."""
    words = Wording(model.about)
    return f"{balanced_accuracy(model.about['metrics'], words.settings['method'])} in {words.protocol}"


def _description(model: Model) -> Prose:
    words = Wording(model.about)
    method = words.settings["method"]
    cohort = model.about["cohort"]
    return Prose(
        f"The method is {method}: {words.method(method)}. It was trained on "
        f"{counted(cohort['n_samples'], 'sample')} on the {cohort['scale']} scale, and needs "
        f"{counted(len(model.features), 'feature')} of a new sample."
    )


def _formula(formula: pd.DataFrame, explanation: Explanation) -> Table:
    shown = formula.head(MOST_ROWS)
    features = explanation.weights.drop_duplicates("feature")
    titles = dict(zip(features["feature"], common.feature_cells(features), strict=True))
    scored = list(explanation.weights["class"].unique())
    rows: list[list[Cell]] = [
        [titles.get(term, term), *(number(weight, "+.4f") for weight in weights)]
        for term, weights in zip(shown["term"], shown[scored].to_numpy(), strict=True)
    ]
    return Table(
        "The formula",
        "A class's log odds are the intercept, plus each weight times the log2 of that feature's value. The "
        "weights sum to zero, so depth and units cancel. The model first raises zeros and very low values to a floor."
        + cut_short(len(rows), len(formula), "omicsgpu explain"),
        ["Term", *scored],
        rows,
        range(1, len(scored) + 1),
        half=len(scored) <= 3,
    )


def _importance(explanation: Explanation) -> Table | None:
    weights = explanation.weights
    if weights.empty:
        return None
    n_scored = weights["class"].nunique()
    first = weights.head(_MOST_WEIGHTS * n_scored)
    shown = first.loc[first["weight"].abs().groupby(first["feature"], sort=False).idxmax()]
    largest = shown["importance"].max() or 1
    rows: list[list[Cell]] = [
        [title, name, number(weight, "+.3g"), Bar(number(importance, ".2%"), importance / largest)]
        for title, name, weight, importance in zip(
            common.feature_cells(shown), shown["class"], shown["weight"], shown["importance"], strict=True
        )
    ]
    return Table(
        "The features that matter most",
        "Importance is a feature's share of all the weights, allowing for its spread in training. With a positive "
        f"weight, a higher value speaks for the class{', which is the one that it moves most' if n_scored > 1 else ''}."
        + cut_short(len(rows), len(weights) // n_scored, "omicsgpu explain"),
        ["Feature", "Class", "Weight", "Importance"],
        rows,
        [2],
        half=True,
    )


def model_blocks(model: Model) -> list[Block]:
    explanation = model.explain()
    formula = None if explanation.formula is None else _formula(explanation.formula, explanation)
    call = formula_call(model.formula_threshold())
    return [_description(model), formula, Prose(call) if call else None, _importance(explanation)]


def _operating_point(model: Model) -> Prose | None:
    words = Wording(model.about)
    if (name := words.aimed_at) is None:
        return None
    reached = common.percent(*bounds(model.about["metrics"][words.settings["method"]][name]))
    return Prose(f"{words.operating_point()} On held-out samples it was {reached}.")


def validation_blocks(model: Model) -> list[Block]:
    about = model.about
    return [
        Prose(
            f"These figures come from {Wording(about).protocol} of the training cohort, in which each fold fitted a "
            "model of its own. Samples from another laboratory usually do worse."
        ),
        _operating_point(model),
        all_metrics("Metrics on held-out samples", about["metrics"], about["cohort"]["positive"]),
        each_class(about.get("by_class", {}), "the model's about"),
    ]
