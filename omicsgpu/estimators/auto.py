"""Method `auto` as estimators: ridge models on a weighted panel and on all features, blended by inner folds."""

from typing import Any

from omicsgpu.estimators.joint import JointEstimator
from omicsgpu.estimators.outcomes import JointClassifier, JointRegressor, JointSurvival
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.auto import Auto


class _Auto(JointEstimator):
    _cost = CATALOGUE["auto"].cost

    def __init__(
        self,
        *,
        scale: str = "log",
        covariates: Any = None,
        layers: Any = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        """
        Args:
            scale: what the main matrix holds: `log` values, `counts`, or `linear` values such as TPM.
            covariates: the names or positions of X's clinical columns, which may have categories and blanks.
            layers: by name, each further matrix's columns of X, or `(columns, scale)` unless it has log values.
        """
        self.scale = scale
        self.covariates = covariates
        self.layers = layers
        self.seed = seed
        self.device = device

    def _method(self) -> Auto:
        return Auto(seed=self.seed)


class AutoClassifier(JointClassifier, _Auto):
    """Method `auto` for classes. X is samples × features."""


class AutoRegressor(JointRegressor, _Auto):
    """Method `auto` for a value. X is samples × features."""


class AutoSurvival(JointSurvival, _Auto):
    """Method `auto` as a Cox model. X is samples × features, and y has each sample's time and event."""
