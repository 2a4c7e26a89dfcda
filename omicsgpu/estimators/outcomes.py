"""What a joint estimator takes as `y` and gives back, for classes, a value and survival."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from omicsgpu.data.outcome import Classes, Survival, Values
from omicsgpu.estimators.base import on_host
from omicsgpu.estimators.joint import JointEstimator
from omicsgpu.estimators.survival_targets import survival_in
from omicsgpu.evaluation.survival_metrics import concordance_by_repeat
from omicsgpu.messages import InputError, counted
from omicsgpu.methods.heads import SurvivalHead
from omicsgpu.study.splits import Splits
from omicsgpu.workflows.functions import require_two_classes


class JointClassifier(ClassifierMixin, JointEstimator):
    """Probabilities assume equal priors. `coef_` has one row for two classes, toward the second, or one each."""

    def _outcome(self, y: Any) -> Classes:
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        require_two_classes(self.classes_)
        return Classes.numbered(labels)

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._prediction(X).predicted
        return self.classes_[predicted]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._prediction(X).scores


class _OneScore(JointEstimator):
    def _shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows[0]

    def predict(self, X: Any) -> np.ndarray:
        """The value; or for survival the risk, as the log hazard ratio against an average training sample."""
        return self._prediction(X).scores[:, 0]


class JointRegressor(RegressorMixin, _OneScore):
    def _outcome(self, y: Any) -> Values:
        values = column_or_1d(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), warn=True)
        if not np.ptp(values):
            raise InputError(
                f"y is constant: {values[0]:g} in {counted(len(values), 'sample')}, so there is nothing to predict."
            )
        return Values(values)

    def predict_interval(self, X: Any) -> np.ndarray:
        """Samples × 2: the ends of the range that holds the true value in 95% of samples like the training ones."""
        prediction = self._prediction(X)
        assert prediction.head is not None
        columns = prediction.head.columns(prediction.scores[:, 0])
        return np.column_stack([columns["low"], columns["high"]])


class JointSurvival(_OneScore):
    def _outcome(self, y: Any) -> Survival:
        outcome = survival_in(y)
        if not (outcome.event & (outcome.time < outcome.time.max(initial=0))).any():
            raise InputError(
                "y has no events before its last time, so no sample is known to outlast another."
            )
        return outcome

    def predict_survival(self, X: Any, times: Sequence[float]) -> np.ndarray:
        """Samples × times: the chance of no event up to then. No time may exceed the longest in training."""
        prediction = self._prediction(X)
        assert isinstance(prediction.head, SurvivalHead)
        return prediction.head.survival(prediction.scores[:, 0], prediction.head.checked(times))

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance; NaN if no sample is known to outlast another."""
        outcome = survival_in(on_host(y))
        self._require_rows(X, outcome)
        one_fold = Splits.of(np.zeros((1, len(outcome.time)), int))
        return concordance_by_repeat(outcome, one_fold, self._prediction(X)).item()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
