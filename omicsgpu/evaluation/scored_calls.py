"""A model's calls, set against the labels that came with the samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import codes_of
from omicsgpu.data.names import folded
from omicsgpu.data.outcome import Classes
from omicsgpu.data.roles import entries_for, known_labels, label_entries, with_columns
from omicsgpu.evaluation.results import Validation, all_held_out, nested
from omicsgpu.messages import counted, listing, notice
from omicsgpu.methods.base import Prediction
from omicsgpu.model.model import Model


@dataclass(frozen=True, eq=False)
class ScoredCalls:
    """`labels` are all the samples', from `column`. `validation` has those samples that are of the model's classes."""

    column: str
    labels: np.ndarray
    validation: Validation

    @classmethod
    def of(cls, model: Model, cohort: Cohort, calls: pd.DataFrame) -> "ScoredCalls | None":
        """From `Model.predict`'s table of this cohort. None unless some sample has a label of the model's classes."""
        cohort = with_columns(cohort, model.about["cohort"]["columns"])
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
        patients = entries_for(cohort, "group")[1]
        prediction = Prediction(
            calls[[f"p_{name}" for name in model.classes]].to_numpy()[rows],
            probabilistic=True,
            calls=pd.Index(model.classes).get_indexer(calls["predicted"])[rows],
        )
        trained = model.about["cohort"]
        positive = None if trained["positive"] is None else model.classes.index(trained["positive"])
        majority = np.eye(len(model.classes))[np.argmax(list(trained["classes"].values()))]
        validation = Validation(
            outcome=Classes(labels[rows], model.classes, positive),
            sample_ids=cohort.sample_ids[rows],
            groups=np.arange(len(rows)) if patients is None else codes_of(patients[rows]),
            splits=all_held_out(len(rows)),
            predictions={model.about["settings"]["method"]: [prediction]},
            baseline=[Prediction(np.tile(majority, (len(rows), 1)))],
            seed=model.about["settings"]["seed"],
        )
        spelled = [
            name if label < 0 else model.classes[label] for name, label in zip(names, labels, strict=True)
        ]
        return cls(column, np.array(spelled, object), validation)

    @cached_property
    def record(self) -> dict[str, Any]:
        """`metrics` and `by_class` as in `metrics.json`, the column of the labels, and the scored classes' sizes."""
        validation = self.validation
        sizes = np.bincount(validation.labels, minlength=len(validation.classes)).tolist()
        return {
            "label": self.column,
            "classes": dict(zip(validation.classes, sizes, strict=True)),
            "positive": None if validation.positive is None else validation.classes[validation.positive],
            "metrics": nested(validation.metrics_table()),
            "by_class": nested(validation.by_class_table()),
        }
