"""The linear model of class, patient and batch that a design allows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from omicsgpu.messages import InputError
from omicsgpu.study.splits import composition


def summing(codes: np.ndarray) -> sparse.csr_array:
    """Multiplying by this sums the rows that share a code."""
    rows = np.unique(codes, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(codes)), (rows, np.arange(len(codes)))))


def averaging(codes: np.ndarray) -> sparse.csr_array:
    """Multiplying by this averages the rows that share a code."""
    sums = summing(codes)
    return sparse.diags_array(1 / sums.sum(axis=1)) @ sums


def _indicators(codes: np.ndarray) -> np.ndarray:
    return summing(codes).T.toarray()[:, 1:]


def within_blocks(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Rows × columns, less their block's mean."""
    return values - (averaging(blocks) @ values)[np.unique(blocks, return_inverse=True)[1]]


def _independent(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Which columns add something to the blocks and to the columns before them."""
    basis = np.empty((len(columns), 0))
    kept = np.zeros(columns.shape[1], bool)
    for index, column in enumerate(within_blocks(columns, blocks).T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-7:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept[index] = True
    return kept


@dataclass(frozen=True, eq=False)
class LinearModel:
    """
    Attributes:
        pooling: averages each patient's samples of one class into one row; None where rows are samples.
        blocks: each row's patient; all 0 where patients are not in the model.
        columns: rows × terms: the batches, then every class but the first.
        contrasts: classes × terms: each class against the mean of the rest.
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

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.blocks) - len(np.unique(self.blocks)) - self.columns.shape[1]


def _model(
    labels: np.ndarray, blocks: np.ndarray | None, batches: np.ndarray | None, units: np.ndarray | None
) -> LinearModel | None:
    """The model with these terms; None if it cannot tell the classes apart, or leaves no residual."""
    terms = (
        "class",
        *(["patient"] if blocks is not None else []),
        *(["batch"] if batches is not None else []),
    )
    classes = _indicators(labels)
    columns = classes if batches is None else np.hstack([_indicators(batches), classes])
    pooling = None if units is None else averaging(units)
    if pooling is not None:
        columns = pooling @ columns
    if blocks is not None and units is not None:
        blocks = blocks[np.unique(units, return_index=True)[1]]
    blocks = np.zeros(len(columns), int) if blocks is None else blocks
    kept = _independent(columns, blocks)
    first_class = columns.shape[1] - classes.shape[1]
    sizes = np.bincount(labels)
    against_rest = np.where(
        np.eye(len(sizes), dtype=bool), 1, -sizes / np.maximum(len(labels) - sizes, 1)[:, None]
    )
    contrasts = np.hstack([np.zeros((len(sizes), first_class)), against_rest[:, 1:]])
    model = LinearModel(pooling, blocks, columns[:, kept], contrasts[:, kept], terms)
    return model if kept[first_class:].all() and model.degrees_of_freedom > 0 else None


def linear_model(
    labels: np.ndarray,
    patients: np.ndarray | None,
    batches: np.ndarray | None,
    notify: Callable[[str], None],
    *,
    pool: bool = True,
) -> LinearModel:
    """The fullest model that the design allows.

    A patient's samples of one class are averaged (if `pool`), so that they count once. Patients are a term where
    at least half of the smallest class's patients also have another class.
    """
    model = units = None
    if patients is not None and len(np.unique(patients)) < len(patients):
        present = composition(labels, patients) > 0
        paired = present[present.sum(axis=1) > 1].sum(axis=0)
        if pool and present.sum() < len(labels):
            units = patients * (labels.max() + 1) + labels
            notify("For the tests, a patient's samples of one class are averaged, so that they count once.")
        if paired.min() >= max(2, present.sum(axis=0).min() / 2):
            model = _model(labels, patients, batches, units) or _model(labels, patients, None, units)
        if model is None and paired.any():
            notify(
                "Too few patients have two classes to compare within patients; the tests compare between them."
            )
    model = model or _model(labels, None, batches, units) or _model(labels, None, None, units)
    if model is None:
        raise InputError(
            "There are no more patients than classes, so no variance can be estimated. Add samples."
        )
    if batches is not None and "batch" not in model.terms:
        notify("The tests cannot allow for batch: it cannot be told apart from class.")
    return model
