"""What pages and the terminal say differently of classes, of a value and of survival."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from omicsgpu.evaluation.metric_names import form_for
from omicsgpu.evaluation.scoring import SCORINGS, Scoring
from omicsgpu.messages import counted


@dataclass(frozen=True)
class OutcomeWords:
    """The words for one kind of outcome.

    Attributes:
        title: what the outcome is called among a page's facts.
        labels, verb: what the samples' outcomes are called, and what leads from that to `outcome_summary`.
        guessing: what the baseline does, after "for".
        strata: what folds are stratified by.
        baseline, fitting, scoring: sentences of the methods paragraph.
        head: what is learned to give a score its meaning.
        crossed, bounded: the metrics whose intervals `Scoring.widening` widens, and those that Wilson's does.
        score: what the formula of a panel gives, with its verb.
        rising: what a positive weight means.
    """

    title: str
    labels: str
    verb: str
    guessing: str
    baseline: str
    strata: str
    fitting: str
    scoring: str
    head: str
    crossed: tuple[str, ...]
    bounded: str
    score: str
    rising: str


_WORDS = {
    "classes": OutcomeWords(
        title="Classes",
        labels="labels",
        verb="are",
        guessing="always naming the commonest class",
        baseline="The baseline always predicted the commonest class.",
        strata="class",
        fitting="",
        scoring="AUC was taken within each held-out set and averaged.",
        head="",
        crossed=("accuracy", "balanced accuracy", "MCC", "AUC"),
        bounded="all metrics",
        score="A class's log odds are",
        rising="speaks for the class",
    ),
    "value": OutcomeWords(
        title="Value",
        labels="values",
        verb="run",
        guessing="always predicting the training mean",
        baseline="The baseline always predicted the mean of its training samples.",
        strata="the lower and the higher half of the values",
        fitting="Each prediction's 95% interval came from the errors of the training samples in inner folds.",
        scoring="R² was pooled over each repeat, against the mean of the held-out values, and the correlation was "
        "taken within held-out sets.",
        head="The width of the predictions' intervals",
        crossed=("R²", "the correlation"),
        bounded="coverage",
        score="The predicted value is",
        rising="raises the prediction",
    ),
    "survival": OutcomeWords(
        title="Survival",
        labels="outcomes",
        verb="have",
        guessing="giving everyone the same risk",
        baseline="The baseline gave everyone the Kaplan-Meier curve of its training samples.",
        strata="event",
        fitting="Ridge models on features were fitted to the first Newton step of a Cox model, and scaled by its "
        "partial likelihood, with Breslow's handling of ties. Survival probabilities used Breslow's baseline hazard, "
        "and risk groups were cut at the median score, both from the training samples' scores in inner folds.",
        scoring="Concordance was taken from the pairs of samples within each held-out set.",
        head="The baseline hazard, and the cut between the risk groups",
        crossed=("concordance",),
        bounded="concordance",
        score="The log hazard ratio is",
        rising="raises the risk",
    ),
}

MEANINGS = {
    "balanced_accuracy": "The share of each class that was right, averaged over classes.",
    "auc": "How well the scores rank the samples, whatever the threshold.",
    "r2": "The share of the held-out values' variance that the predictions explain. Below 0 is worse than their mean.",
    "correlation": "How well the predictions follow the values, whatever their offset and scale.",
    "concordance": "Of the pairs of samples in which one is known to have had the event first, the share in which "
    "that one had the higher risk score.",
    "brier": "The squared error of the survival probabilities, averaged over time. Lower is better.",
}


def joined(items: list[str]) -> str:
    """Some items as running text.

    >>> joined(["a", "b", "c"]), joined(["a"])
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def kind_of(record: Mapping[str, Any]) -> str:
    """`record` has what `Outcome.record` gives. Models of format 1 do not say, and are of classes."""
    return record.get("outcome", "classes")


def words_for(record: Mapping[str, Any]) -> OutcomeWords:
    return _WORDS[kind_of(record)]


def scoring_for(record: Mapping[str, Any]) -> type[Scoring[Any]]:
    return SCORINGS[kind_of(record)]


def class_sizes(classes: Mapping[str, int]) -> str:
    return joined([f"{name} ({size:,})" for name, size in classes.items()])


def outcome_summary(record: Mapping[str, Any]) -> str:
    """
    >>> outcome_summary({"outcome": "survival", "n_events": 40, "longest_time": 120.5})
    '40 events and follow-up to time 120.5'
    """
    if kind_of(record) == "survival":
        return f"{counted(record['n_events'], 'event')} and follow-up to time {record['longest_time']:g}"
    if kind_of(record) == "value":
        form = form_for(record["value"]["sd"] or record["value"]["mean"])
        value = {name: format(number, form) for name, number in record["value"].items()}
        return f"from {value['least']} to {value['most']}, with mean {value['mean']} and SD {value['sd']}"
    return class_sizes(record["classes"])


def with_outcome(record: Mapping[str, Any]) -> str:
    """The summary, to follow "samples" or "cohort"."""
    lead = {"classes": "of classes", "value": "whose values ran", "survival": "with"}
    return f"{lead[kind_of(record)]} {outcome_summary(record)}"


def metric_notes(record: Mapping[str, Any], horizon: float | None = None) -> str:
    """What a reader of all the metrics must know."""
    if kind_of(record) == "survival":
        return (
            "Concordance is Harrell's. Uno's concordance and the integrated Brier score are weighted by the inverse "
            f"probability of censoring, and go up to {'the time' if horizon is None else f'time {horizon:g},'} to "
            "which training and at least a tenth of the samples were followed."
        )
    if kind_of(record) == "value":
        return (
            "The mean absolute error is in the value's own units. Coverage is the share of the values that lay "
            "within their prediction's 95% interval."
        )
    if record["positive"]:
        return f"The positive class is {record['positive']}. Mutual information is in bits."
    return (
        "Metrics of one class against the rest are averaged over the classes. Mutual information is in bits."
    )
