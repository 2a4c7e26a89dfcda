"""A model's calls, set against the outcomes that came with the samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import cleaned, codes_of, named
from omicsgpu.data.names import folded
from omicsgpu.data.outcome import Classes, Outcome, Survival
from omicsgpu.data.outcome_columns import read_outcome
from omicsgpu.data.roles import OUTCOME_ROLES, entries_for, known_labels, label_entries, with_columns
from omicsgpu.evaluation.outcome_scales import other_scale
from omicsgpu.evaluation.results import Validation, all_held_out, nested
from omicsgpu.messages import InputError, counted, listing, notice
from omicsgpu.methods.base import Prediction
from omicsgpu.model.joint import JointModel
from omicsgpu.model.model import Model


@dataclass(frozen=True, eq=False)
class _Known:
    """The samples at `rows` of a cohort, in the order of their IDs, whose `outcome` the sheet's `column` gives.

    Attributes:
        texts: what it gives for each of all the samples; "" for nothing.
    """

    column: str
    rows: np.ndarray
    outcome: Outcome
    texts: np.ndarray
    prediction: Prediction
    baseline: list[Prediction]


def _classes(model: Model, cohort: Cohort, calls: pd.DataFrame) -> _Known | None:
    codes = {folded(name): code for code, name in enumerate(model.classes)}
    if not any(folded(name) in codes for name in known_labels(cohort)):
        return None
    column, names = label_entries(cohort, [])
    labels = np.array([codes.get(folded(name), -1) for name in names])
    if unknown := [name for name, label in zip(names, labels, strict=True) if name and label < 0]:
        notice(
            f"The metrics leave out {counted(len(unknown), 'sample')} of a class that the model lacks: "
            f"{listing(sorted(set(unknown)))}."
        )
    order = np.argsort(cohort.sample_ids, kind="stable")
    rows = order[labels[order] >= 0]
    prediction = Prediction(
        calls[[f"p_{name}" for name in model.classes]].to_numpy()[rows],
        probabilistic=True,
        calls=pd.Index(model.classes).get_indexer(calls["predicted"])[rows],
    )
    trained = model.about["cohort"]
    positive = None if trained["positive"] is None else model.classes.index(trained["positive"])
    majority = np.eye(len(model.classes))[np.argmax(list(trained["classes"].values()))]
    baseline = Prediction(np.tile(majority, (len(rows), 1)))
    spelled = [name if label < 0 else model.classes[label] for name, label in zip(names, labels, strict=True)]
    outcome = Classes(labels[rows], model.classes, positive)
    return _Known(column, rows, outcome, np.array(spelled, object), prediction, [baseline])


def _measured(model: Model, cohort: Cohort, calls: pd.DataFrame) -> _Known | None:
    """A model does not keep its training outcomes, so there is no baseline."""
    assert isinstance(model, JointModel)
    roles = OUTCOME_ROLES[model.outcome]
    if not all(role in cohort.roles for role in roles):
        return None
    if not any(cleaned(cohort.sheet[named(cohort.sheet, cohort.roles[roles[0]], f"--{roles[0]}")])):
        return None
    try:
        rows, outcome, columns = read_outcome(cohort, [], model.outcome)
    except InputError as error:
        # The predictions do not depend on the outcomes.
        notice(f"There are no metrics. {error}")
        return None
    texts = np.full(cohort.n_samples, "", object)
    if isinstance(outcome, Survival):
        ends = np.where(outcome.event, "event", "censored")
        texts[rows] = [f"{end} at {time:g}" for end, time in zip(ends, outcome.time, strict=True)]
    else:
        texts[rows] = [f"{value:g}" for value in outcome.columns()["label"]]
    scores = calls["score" if isinstance(outcome, Survival) else "predicted"].to_numpy()
    prediction = Prediction(scores[rows, None], head=model.head)
    return _Known(str(columns[roles[0]]), rows, outcome, texts, prediction, [])


@dataclass(frozen=True, eq=False)
class ScoredCalls:
    """`labels` are all the samples' outcomes as text, from `column`. `validation` has those that can be scored."""

    column: str
    labels: np.ndarray
    validation: Validation
    notices: list[str]

    @classmethod
    def of(cls, model: Model, cohort: Cohort, calls: pd.DataFrame) -> "ScoredCalls | None":
        """From `Model.predict`'s table of this cohort. None unless some sample has an outcome like training's."""
        cohort = with_columns(cohort, model.about["cohort"]["columns"])
        known = _classes(model, cohort, calls) if model.classes else _measured(model, cohort, calls)
        if known is None:
            return None
        trained = model.about["cohort"]
        scale_notice = other_scale(trained, known.outcome)
        rows = known.rows
        patients = entries_for(cohort, "group")[1]
        settings = model.about["settings"]
        validation = Validation(
            outcome=known.outcome,
            sample_ids=cohort.sample_ids[rows],
            groups=np.arange(len(rows)) if patients is None else codes_of(patients[rows]),
            splits=all_held_out(len(rows)),
            predictions={settings.get("title", settings["method"]): [known.prediction]},
            baseline=known.baseline,
            seed=settings["seed"],
            longest_trained=trained.get("longest_time", np.inf),
        )
        return cls(known.column, known.texts, validation, [notice(scale_notice)] if scale_notice else [])

    @cached_property
    def record(self) -> dict[str, Any]:
        """`metrics` and `by_class` as in `metrics.json`, the column of the outcomes, and their summary."""
        validation = self.validation
        return {
            "label": self.column,
            **validation.outcome.record(),
            **validation.scoring.record(),
            "metrics": nested(validation.metrics_table()),
            "by_class": nested(validation.by_class_table()),
        }
