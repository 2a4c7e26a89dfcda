"""What a model is and how it was validated, for the pages of `train` and `predict`. Nothing here loads matplotlib."""

import pandas as pd

from omicsgpu.evaluation.metric_names import bounds
from omicsgpu.messages import counted
from omicsgpu.model.explanation import Explanation
from omicsgpu.model.model import Model
from omicsgpu.report import common
from omicsgpu.report.common import MOST_ROWS
from omicsgpu.report.metric_tables import all_metrics, each_class, headline
from omicsgpu.report.outcome_words import joined
from omicsgpu.report.page import Bar, Block, Cell, Prose, Table, cut_short, number
from omicsgpu.report.parts import Parts
from omicsgpu.report.wording import Wording, formula_call, formula_meaning

_MOST_WEIGHTS = 20


def validated(model: Model) -> str:
    """How the method did on held-out samples, as the end of a sentence."""
    words = Wording(model.about)
    return f"{headline(model.about['metrics'], words.title, model.about['cohort'])} in {words.protocol}"


def n_features(model: Model) -> int:
    """Over all its layers."""
    return sum(len(own.features) for own in model.matrices.values())


def _description(model: Model) -> Prose:
    words = Wording(model.about)
    method = words.settings["method"]
    cohort = model.about["cohort"]
    needs = [counted(len(model.features), "feature")]
    needs += [f"{len(model.matrices[name].features):,} of layer {name}" for name in words.layers]
    needs += words.covariates
    return Prose(
        f"The method is {method}: {words.method(method)}. It was trained on "
        f"{counted(cohort['n_samples'], 'sample')} on the {cohort['scale']} scale, and needs "
        f"{joined(needs)} of a new sample. {words.joining()}".rstrip()
    )


def _formula(formula: pd.DataFrame, explanation: Explanation, words: Wording) -> Table:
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
        f"{formula_meaning(words.outcome.score)} The "
        "weights sum to zero, so depth and units cancel. The model first raises zeros and very low values to a floor."
        + cut_short(len(rows), len(formula), "omicsgpu explain"),
        ["Term", *scored],
        rows,
        range(1, len(scored) + 1),
        half=len(scored) <= 3,
    )


def _importance(explanation: Explanation, words: Wording) -> Table | None:
    weights = explanation.weights
    if weights.empty:
        return None
    n_scored = weights["class"].nunique()
    first = weights.head(_MOST_WEIGHTS * n_scored)
    identity = [first[name] for name in ("layer", "feature") if name in first]
    shown = first.loc[first["weight"].abs().groupby(identity, sort=False).idxmax()]
    largest = shown["importance"].max() or 1
    columns: dict[str, list[Cell]] = {"Feature": common.feature_cells(shown)}
    if "layer" in shown:
        columns["From"] = shown["layer"].tolist()
    if words.are_classes:
        columns["Class"] = shown["class"].tolist()
    columns["Weight"] = [number(weight, "+.3g") for weight in shown["weight"]]
    columns["Importance"] = [Bar(number(share, ".2%"), share / largest) for share in shown["importance"]]
    return Table(
        "The features that matter most",
        "Importance is a feature's share of all the weights, allowing for its spread in training. With a positive "
        f"weight, a higher value {words.outcome.rising}"
        f"{', which is the one that it moves most' if n_scored > 1 else ''}."
        + cut_short(len(shown), len(weights) // n_scored, "omicsgpu explain"),
        list(columns),
        list(zip(*columns.values(), strict=True)),
        [len(columns) - 2],
        half=True,
    )


def model_blocks(model: Model) -> list[Block]:
    explanation = model.explain()
    words = Wording(model.about)
    formula = None if explanation.formula is None else _formula(explanation.formula, explanation, words)
    call = formula_call(model.formula_threshold())
    return [_description(model), formula, Prose(call) if call else None, _importance(explanation, words)]


def _operating_point(model: Model) -> Prose | None:
    words = Wording(model.about)
    if (name := words.aimed_at) is None:
        return None
    reached = common.percent(*bounds(model.about["metrics"][words.title][name]))
    return Prose(f"{words.operating_point()} On held-out samples it was {reached}.")


def validation_blocks(model: Model) -> list[Block]:
    about = model.about
    return [
        Prose(
            f"These figures come from {Wording(about).protocol} of the training cohort, in which each fold fitted a "
            "model of its own. Samples from another laboratory usually do worse."
        ),
        _operating_point(model),
        *Parts.of_model(about).tables(),
        all_metrics(
            "Metrics on held-out samples", about["metrics"], about["cohort"], horizon=about.get("horizon")
        ),
        each_class(about.get("by_class", {}), "the model's about"),
    ]
