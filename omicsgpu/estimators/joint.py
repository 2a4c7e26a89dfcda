"""What the estimators of `auto` and `panel` share: fitting each part of X alone, and joining the parts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from omicsgpu.data.cohort import SCALES
from omicsgpu.data.covariate_columns import covariates_of
from omicsgpu.data.covariates import Covariates
from omicsgpu.data.outcome import Classes, Outcome
from omicsgpu.estimators.base import Estimator, on_host
from omicsgpu.estimators.layout import Layout, taken
from omicsgpu.messages import InputError, require_choice
from omicsgpu.methods.base import Blendable, Prediction
from omicsgpu.methods.clinical import Clinical, ClinicalModel
from omicsgpu.methods.effects import Effects, class_contrasts, effects_of
from omicsgpu.methods.spec import Cost
from omicsgpu.methods.stacking import Joining
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples, Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.transforms.preprocessing import Preprocessing
from omicsgpu.workflows.functions import group_codes


class MatrixFit(NamedTuple):
    """What the method learned of one matrix, and the depth that its counts were thinned to."""

    model: Any
    common_depth: float | None


def _row_order(X: Any, values: Any, outcome: Outcome, covariates: Covariates) -> np.ndarray:
    """The rows in the order of their names, as in the commands, or else in that of their contents."""
    if isinstance(X, pd.DataFrame) and X.index.inferred_type == "string" and X.index.is_unique:
        return X.index.to_numpy(object).argsort()
    totals = np.ravel(values.sum(axis=1, dtype=np.float64))
    return np.lexsort((totals, outcome.codes, *covariates.values))


class JointEstimator(Estimator):
    """A subclass gives the method, and another the outcome."""

    scale: str
    covariates: Any
    layers: Any
    seed: int

    def _method(self) -> Blendable:
        raise NotImplementedError

    def _outcome(self, y: Any) -> Outcome:
        raise NotImplementedError

    @property
    def _takes_counts(self) -> bool:
        return self.scale == "counts"

    def _table(self, X: Any, *, reset: bool) -> Any:
        """X as a DataFrame, an array or a sparse matrix. Its covariates may be text, or blank."""
        X = on_host(X)
        if not isinstance(X, pd.DataFrame):
            dtype = "numeric" if self.covariates is None else None
            values = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, estimator=self)
            X = (
                pd.DataFrame(values, columns=list(X.columns)).infer_objects()
                if hasattr(X, "columns")
                else values
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _values(self, X: Any, name: str) -> Any:
        """One matrix's numbers."""
        columns = self.layout_.matrices[name].columns
        part = X if len(columns) == X.shape[1] else taken(X, columns, axis=1)
        if isinstance(part, pd.DataFrame):
            for heading, column in part.select_dtypes(exclude=["number", "bool"]).items():
                if column.astype(object).infer_objects().dtype.kind not in "biuf":
                    raise InputError(
                        f"X's column {heading!r} is not numbers. Name it in covariates, or drop it."
                    )
        return check_array(part, accept_sparse="csr", estimator=self, input_name="X")

    def _matrix(self, X: Any, name: str, cost: Cost) -> Study:
        columns, scale = self.layout_.matrices[name]
        names = self.feature_names_in_[columns] if hasattr(self, "feature_names_in_") else None
        return self._study_on_scale(X, self._values(X, name), cost, scale, names)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient, whose samples the inner folds then keep together."""
        require_choice("scale", self.scale, SCALES)
        X = self._table(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        outcome = self._outcome(on_host(y))
        self._require_rows(X, outcome)
        patients = group_codes(groups, X.shape[0])
        self.layout_ = Layout.of(X, self.scale, self.covariates, self.layers)
        covariates = None
        if self.layout_.covariates:
            covariates = covariates_of(self.layout_.sheet_of(X), outcome, patients, {}, [])
        if covariates is not None:
            # The clinical model deals its inner folds by position.
            order = _row_order(X, self._values(X, MAIN_LAYER), outcome, covariates)
            X = taken(X, order, axis=0)
            outcome = outcome.take(order)
            patients = patients[order]
            covariates = covariates.take(order)
        self._fit_parts(X, outcome, patients, covariates)
        return self

    @staticmethod
    def _require_rows(X: Any, outcome: Outcome) -> None:
        if len(outcome.codes) != np.shape(X)[0]:
            raise InputError(f"y must have one entry for each of the {np.shape(X)[0]} rows of X.")

    def _fit_parts(self, X: Any, outcome: Outcome, groups: np.ndarray, covariates: Covariates | None) -> None:
        method = self._method()
        preprocessing = Preprocessing("cpm", thins=True)
        wholes = {}
        for name in self.layout_.matrices:
            _, wholes[name] = preprocessing.fit_whole(self._matrix(X, name, self._cost), outcome, groups)
        self.fits_ = {
            name: MatrixFit(method.fit(whole), whole.study.source.common_depth)
            for name, whole in wholes.items()
        }
        self.clinical_: ClinicalModel | None = None
        self.joining_: Joining | None = None
        if isinstance(outcome, Classes) and len(wholes) == 1 and covariates is None:
            return
        scores = {name: method.cross_fitted(whole) for name, whole in wholes.items()}
        folds: Folds = replace(wholes[MAIN_LAYER], transform=Transform())
        if covariates is not None:
            clinical = Clinical(covariates, self.seed)
            self.clinical_ = clinical.fit(folds)
            scores[CLINICAL] = clinical.cross_fitted(folds)
        self.joining_ = Joining.fit(folds, scores, None)

    def _samples(self, X: Any, name: str) -> Samples:
        return new_samples(self._matrix(X, name, Cost()).thinned(self.fits_[name].common_depth))

    def _prediction(self, X: Any) -> Prediction:
        check_is_fitted(self, "joining_")
        X = self._table(X, reset=False)
        if self.joining_ is None:
            return self.fits_[MAIN_LAYER].model.predict(self._samples(X, MAIN_LAYER))
        scores = {name: fit.model.scores(self._samples(X, name)) for name, fit in self.fits_.items()}
        if self.clinical_ is not None:
            terms, _ = self.clinical_.coding.read(self.layout_.sheet_of(X))
            scores[CLINICAL] = self.clinical_.scores(terms)
        return self.joining_.reading.prediction(self._joined(scores))

    def _joined(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """From each part's."""
        offset = 0.0 if self.joining_ is None else self.joining_.offset
        return offset + np.sum([weight * scores[name] for name, weight in self.part_weights_.items()], axis=0)

    @property
    def part_weights_(self) -> dict[str, float]:
        """What multiplies the score of `main`, of each further layer, and of `clinical`."""
        return {MAIN_LAYER: 1.0} if self.joining_ is None else self.joining_.by_part

    def _weights(self, effects: Effects, name: str, n_features: int) -> np.ndarray:
        """One part's weights in the joined score: scores × features."""
        if effects.weights.shape[1] > 1:
            return self.part_weights_[name] * effects.of_all(n_features)
        weights = np.zeros((1, n_features))
        weights[0, effects.features] = effects.weights[:, 0]
        return self.part_weights_[name] * weights

    def _covariate_weights(self, clinical: ClinicalModel) -> np.ndarray:
        weights = self.part_weights_[CLINICAL] * clinical.weights.T
        return weights if len(weights) == 1 else class_contrasts(weights)

    def _shaped(self, rows: np.ndarray) -> np.ndarray:
        """A row for each score, as this kind of estimator gives them."""
        return rows

    @property
    def coef_(self) -> np.ndarray:
        """The score's change for one unit of each column of X, or of its log. A column of categories has 0."""
        columns = []
        weights = []
        for name, block in self.layout_.matrices.items():
            columns.append(block.columns)
            weights.append(self._weights(effects_of(self.fits_[name].model), name, len(block.columns)))
        if self.clinical_ is not None:
            coding = self.clinical_.coding
            is_number = coding.levels == ""
            columns.append(
                np.array([self.layout_.covariates[name] for name in coding.columns[is_number]], int)
            )
            weights.append(self._covariate_weights(self.clinical_)[:, is_number])
        coefficients = np.zeros((len(weights[0]), self.n_features_in_))
        coefficients[:, np.concatenate(columns)] = np.hstack(weights)
        return self._shaped(coefficients)

    @property
    def covariate_coef_(self) -> dict[str, np.ndarray]:
        """Likewise for each number and each level of the covariates, such as `age` and `stage=III`."""
        if self.clinical_ is None:
            return {}
        weights = self._covariate_weights(self.clinical_)
        return dict(zip(self.clinical_.coding.names, map(self._shaped, weights.T), strict=True))
