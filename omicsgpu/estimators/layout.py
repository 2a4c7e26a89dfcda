"""Which columns of X are the main matrix, further layers and covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.layer_options import layers_in
from omicsgpu.data.names import text_of, texts
from omicsgpu.estimators.base import sample_ids
from omicsgpu.io.sheet import blanked
from omicsgpu.messages import InputError, listing
from omicsgpu.options import CLINICAL, MAIN_LAYER


class MatrixColumns(NamedTuple):
    """One matrix: its columns' rising positions in X, and its scale."""

    columns: np.ndarray
    scale: str


def taken(X: Any, positions: np.ndarray, axis: int) -> Any:
    """Some rows or columns of a DataFrame, an array or a sparse matrix."""
    if isinstance(X, pd.DataFrame):
        return X.take(positions, axis=axis)
    return X[:, positions] if axis else X[positions]


def _is_key(key: object) -> bool:
    """True would pass for position 1."""
    return isinstance(key, str | Integral) and not isinstance(key, bool)


def _positions(X: Any, columns: Any, owner: str) -> np.ndarray:
    """As in scikit-learn's `ColumnTransformer`, text is a name and a whole number is a position."""
    n_columns = X.shape[1]
    keys = np.arange(n_columns)[columns] if isinstance(columns, slice) else columns
    keys = np.array(keys, object).ravel().tolist()
    if not keys:
        raise InputError(f"{owner} names no column of X.")
    names = X.columns if isinstance(X, pd.DataFrame) else ()
    places: dict[object, int] = {name: place for place, name in enumerate(names) if isinstance(name, str)}
    places |= {place: place % n_columns for place in range(-n_columns, n_columns)}
    if lacking := [key for key in keys if not _is_key(key) or key not in places]:
        raise InputError(
            f"{owner}: X has no column {listing([str(key) for key in lacking])}. Give names of a DataFrame's columns, "
            f"or positions from 0 to {n_columns - 1}."
        )
    return np.array([places[key] for key in keys])


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts of X.

    Attributes:
        matrices: by the layers' names. The main one has the columns that nothing else names.
        covariates: each one's position in X, by name.
    """

    matrices: dict[str, MatrixColumns]
    covariates: dict[str, int]

    @classmethod
    def of(cls, X: Any, scale: str, covariates: Any, layers: Any) -> "Layout":
        if layers is not None and not isinstance(layers, Mapping):
            raise InputError(
                "layers must be a dict from each layer's name to its columns, or to (columns, scale)."
            )
        if layers and CLINICAL in layers:
            raise InputError(f"{CLINICAL!r} stands for the covariates. Give the layer another name.")
        blocks = {
            name: MatrixColumns(np.unique(_positions(X, columns, f"The layer {name!r}")), own_scale or "log")
            for name, (columns, own_scale) in layers_in(layers).items()
        }
        clinical = np.empty(0, int)
        if covariates is not None and (isinstance(covariates, slice) or np.size(covariates)):
            clinical = _positions(X, covariates, "covariates")
        named = np.concatenate([clinical, *(block.columns for block in blocks.values())])
        uses = np.bincount(named, minlength=X.shape[1])
        if uses.max() > 1:
            twice = [_name(X, place) for place in np.flatnonzero(uses > 1).tolist()]
            raise InputError(f"covariates and layers name these columns more than once: {listing(twice)}.")
        if uses.min() > 0:
            raise InputError(
                "covariates and layers name every column of X. Leave those of the main matrix out."
            )
        main = MatrixColumns(np.flatnonzero(uses == 0), scale)
        return cls({MAIN_LAYER: main, **blocks}, {_name(X, place): place for place in clinical.tolist()})

    def sheet_of(self, X: Any) -> Cohort:
        """The covariates as the sheet of a cohort with no features, so that they are read as in the commands."""
        n_samples = X.shape[0]
        columns = taken(X, np.array(list(self.covariates.values())), axis=1)
        table = pd.DataFrame(columns.toarray() if issparse(columns) else columns)
        sheet = {
            name: blanked(texts(map(text_of, column.to_numpy())))
            for name, (_, column) in zip(self.covariates, table.items(), strict=True)
        }
        ids = sample_ids(X)
        names = texts(f"row {row}" for row in range(n_samples)) if ids is None else texts(ids.tolist())
        roles = {"covariates": ",".join(sheet)}
        return Cohort(np.empty((0, n_samples)), texts([]), names, "log", np.zeros(n_samples), sheet, roles)


def _name(X: Any, place: int) -> str:
    """A column with no name is called as scikit-learn calls it."""
    name = X.columns[place] if isinstance(X, pd.DataFrame) else None
    return name if isinstance(name, str) else f"x{place}"
