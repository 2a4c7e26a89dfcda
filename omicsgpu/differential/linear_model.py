"""The linear model of a class or a value that a design allows, with its patients, batches and covariates."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from omicsgpu.data.covariates import Covariates
from omicsgpu.differential.terms import Adjustment, averaging, independent, indicators, within_blocks
from omicsgpu.messages import InputError, listing
from omicsgpu.study.splits import composition

_WITHIN_SHARE = 0.25
"""With this share of a value's variance within patients, they are compared with themselves."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The design matrix that every feature is fitted to, and the contrasts to test.

    Attributes:
        pooling: averages the samples that must count once into one row; None where rows are samples.
        blocks: each row's patient; all 0 where patients are not in the model.
        columns: rows × terms: the batches, the covariates, and then the value or every class but the first.
        contrasts: classes × terms: each class against the mean of the rest. For a value, one row: its slope.
        terms: `class` or `value`, any of `patient` and `batch`, and the covariates' names.
    """

    pooling: sparse.csr_array | None
    blocks: np.ndarray
    columns: np.ndarray
    contrasts: np.ndarray
    terms: tuple[str, ...]

    @property
    def class_terms(self) -> np.ndarray:
        """As `contrasts`: each class but the first against the first."""
        return np.eye(self.columns.shape[1])[1 - len(self.contrasts) :]

    def sample_weights(self, contrasts: np.ndarray) -> np.ndarray:
        """Samples × contrasts: the weights on a feature's values that estimate them, by ordinary least squares."""
        weights = (contrasts @ np.linalg.pinv(within_blocks(self.columns, self.blocks))).T
        return weights if self.pooling is None else self.pooling.T @ weights

    def among(self, is_used: np.ndarray) -> "LinearModel":
        """As a model of more samples, of which only those that it was made from take part."""
        if is_used.all():
            return self
        choosing = sparse.eye_array(len(is_used), format="csr")[is_used]
        return replace(self, pooling=choosing if self.pooling is None else self.pooling @ choosing)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.blocks) - len(np.unique(self.blocks)) - self.columns.shape[1]


@dataclass(frozen=True, eq=False)
class _Builder:
    """`outcome` is the term's name; `columns` are its samples × terms, and `contrasts` are over those terms."""

    outcome: str
    columns: np.ndarray
    contrasts: np.ndarray
    batches: np.ndarray | None
    adjustment: Adjustment
    notify: Callable[[str], None]

    def _model(
        self, patients: np.ndarray | None, batches: np.ndarray | None, units: np.ndarray | None
    ) -> LinearModel | None:
        """The model with these terms; None if they hide the outcome, or leave no residual."""
        of_batches = self.columns[:, :0] if batches is None else indicators(batches)
        columns = np.hstack([of_batches, self.adjustment.columns, self.columns])
        blocks = np.zeros(len(columns), int) if patients is None else patients
        pooling = None
        if units is not None:
            pooling = averaging(units)
            columns = pooling @ columns
            blocks = blocks[np.unique(units, return_index=True)[1]]
        kept = independent(columns, blocks)
        first_own = columns.shape[1] - self.columns.shape[1]
        contrasts = np.pad(self.contrasts, [(0, 0), (first_own, 0)])
        others = [name for name, codes in (("patient", patients), ("batch", batches)) if codes is not None]
        covariates = kept[of_batches.shape[1] : first_own]
        terms = (self.outcome, *others, *self.adjustment.names(covariates))
        model = LinearModel(pooling, blocks, columns[:, kept], contrasts[:, kept], terms)
        if not kept[first_own:].all() or model.degrees_of_freedom <= 0:
            return None
        for message in self.adjustment.notices(covariates, others):
            self.notify(message)
        return model

    def fullest(self, patients: np.ndarray | None, units: np.ndarray | None) -> LinearModel | None:
        """With the batches if they leave the outcome something. Samples of one of `units` are averaged."""
        model = self._model(patients, self.batches, units)
        if model is None and self.batches is not None and (model := self._model(patients, None, units)):
            self.notify(f"The tests cannot allow for batch: it cannot be told apart from {self.outcome}.")
        return model

    def between_patients(self, units: np.ndarray | None) -> LinearModel:
        if model := self.fullest(None, units):
            return model
        if len(self.adjustment.sources):
            names = listing(list(dict.fromkeys(self.adjustment.sources)))
            raise InputError(
                f"Nothing is left to test once {names} are allowed for: together they determine the "
                f"{self.outcome}, or have as many terms as there are patients. Name fewer --covariates."
            )
        too_few = "no more patients than classes" if self.outcome == "class" else "too few patients"
        raise InputError(f"There are {too_few}, so no variance can be estimated. Add samples.")


def _are_repeated(patients: np.ndarray) -> bool:
    return len(np.unique(patients)) < len(patients)


def linear_model(
    labels: np.ndarray,
    patients: np.ndarray | None,
    batches: np.ndarray | None,
    notify: Callable[[str], None],
    covariates: Covariates | None = None,
    *,
    pool: bool = True,
) -> LinearModel:
    """The fullest model of some classes that the design allows.

    A patient's samples of one class are averaged (if `pool`), so that they count once. Patients are a term where
    at least half of the smallest class's patients also have another class.
    """
    sizes = np.bincount(labels)
    against_rest = np.where(
        np.eye(len(sizes), dtype=bool), 1, -sizes / np.maximum(len(labels) - sizes, 1)[:, None]
    )
    adjustment = Adjustment.of(covariates, len(labels))
    builder = _Builder("class", indicators(labels), against_rest[:, 1:], batches, adjustment, notify)
    model = units = None
    if patients is not None and _are_repeated(patients):
        present = composition(labels, patients) > 0
        paired = present[present.sum(axis=1) > 1].sum(axis=0)
        if pool and present.sum() < len(labels):
            units = patients * (labels.max() + 1) + labels
            notify("For the tests, a patient's samples of one class are averaged, so that they count once.")
        if paired.min() >= max(2, present.sum(axis=0).min() / 2):
            model = builder.fullest(patients, units)
        if model is None and paired.any():
            notify(
                "Too few patients have two classes to compare within patients; the tests compare between them."
            )
    return model or builder.between_patients(units)


def value_model(
    values: np.ndarray,
    patients: np.ndarray,
    batches: np.ndarray | None,
    notify: Callable[[str], None],
    covariates: Covariates | None = None,
) -> LinearModel:
    """The fullest model of a continuous outcome that the design allows.

    Where the value varies within patients, as in a time course, they are a term, and their samples of one value
    are averaged. Otherwise all of a patient's samples are averaged, and so are their values.
    """
    spread = values.std() or 1.0
    column = (values[:, None] - values.mean()) / spread
    adjustment = Adjustment.of(covariates, len(values))
    builder = _Builder("value", column, np.array([[1 / spread]]), batches, adjustment, notify)
    if not _are_repeated(patients):
        return builder.between_patients(None)
    units = patients * len(values) + np.unique(values, return_inverse=True)[1]
    is_pooled = _are_repeated(units)
    varies_within = within_blocks(column, patients).var() >= _WITHIN_SHARE
    if varies_within and (model := builder.fullest(patients, units if is_pooled else None)):
        if is_pooled:
            notify("For the tests, a patient's samples of one value are averaged, so that they count once.")
        return model
    notify("For the tests, a patient's samples and their values are averaged, so that they count once.")
    return builder.between_patients(patients)
