"""What the estimators share. Each `fit` is the one-fold case of what `evaluate` runs."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from omicsgpu.device.arrays import device_of, to_host
from omicsgpu.messages import InputError, listing
from omicsgpu.methods.base import Method, Prediction
from omicsgpu.methods.spec import Cost
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.workflows.functions import array_study, labelled, require_two_classes

_TAKEN = {"counts": "raw counts", "linear": "linear values, such as TPM"}


def on_host(array: Any) -> Any:
    return to_host(array) if device_of(array).is_cuda else array


def sample_ids(X: Any) -> np.ndarray | None:
    return np.asarray(X.index, str) if hasattr(X, "columns") and hasattr(X, "index") else None


class Estimator(BaseEstimator):
    device: str
    _needs_depth = True
    _cost = Cost()

    @property
    def _takes_counts(self) -> bool:
        return False

    def _study(self, X: Any, values: np.ndarray, cost: Cost) -> Study:
        scale = "counts" if self._takes_counts else "log"
        return self._study_on_scale(X, values, cost, scale, getattr(self, "feature_names_in_", None))

    def _study_on_scale(
        self, X: Any, values: np.ndarray, cost: Cost, scale: str, names: np.ndarray | None
    ) -> Study:
        """`values` are some columns of X as numbers, and `names` are theirs."""
        study = array_study(values, self.device, cost)
        source = replace(study.source, scale=scale, feature_ids=names, sample_ids=sample_ids(X))
        faults = {}
        if scale != "log":
            faults["Negative values in data"] = np.flatnonzero((values < 0).sum(axis=1))
        if scale == "counts":
            sizes = np.ravel(values.sum(axis=1, dtype=np.float64))
            source = replace(source, library_size=sizes)
            faults["No counts"] = np.flatnonzero((sizes == 0) & self._needs_depth)
        kind = "sparse rows" if issparse(values) else "samples"
        for fault, rows in faults.items():
            if len(rows):
                raise InputError(
                    f"{fault} passed to {type(self).__name__}, in {len(rows)} of the {kind}: "
                    f"{listing(source.sample_names(rows))}. It takes {_TAKEN[scale]}."
                )
        return Study(source, study.engine)

    def _unlabelled(self, X: Any, *, reset: bool) -> Study:
        if not reset:
            check_is_fitted(self)
        return self._study(
            X,
            validate_data(self, on_host(X), reset=reset, accept_sparse="csr"),
            self._cost if reset else Cost(),
        )

    def _new_samples(self, X: Any) -> Samples:
        return new_samples(self._unlabelled(X, reset=False))

    def _labelled(self, X: Any, y: Any, groups: Any = None) -> tuple[np.ndarray, Folds]:
        values, y = validate_data(self, on_host(X), on_host(y), accept_sparse="csr")
        check_classification_targets(y)
        return labelled(self._study(X, values, self._cost), y, groups)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._takes_counts
        # The tag promises that any sparse matrix is taken, and one that needs depth refuses an empty row.
        tags.input_tags.sparse = not (self._takes_counts and self._needs_depth)
        return tags


class Classifier(ClassifierMixin, Estimator):
    def _method(self) -> Method:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        classes, whole = self._labelled(X, y, groups)
        require_two_classes(classes)
        self.fit_ = self._method().fit(whole)
        self.classes_ = classes
        return self

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y)

    def _prediction(self, X: Any) -> Prediction:
        samples = self._new_samples(X)
        return self.fit_.predict(samples)

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._prediction(X).predicted
        return self.classes_[predicted]


class ProbabilisticClassifier(Classifier):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._prediction(X).scores
