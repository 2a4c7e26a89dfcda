"""Method `panel` as estimators: a linear model on a few features, chosen against redundancy.

Its weights sum to zero, so it needs no normalisation, and reads no feature but its own.
"""

from typing import Any

import numpy as np

from omicsgpu.estimators.joint import JointEstimator
from omicsgpu.estimators.outcomes import JointClassifier, JointRegressor, JointSurvival
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.options import CLINICAL


class _Panel(JointEstimator):
    _cost = CATALOGUE["panel"].cost

    def __init__(
        self,
        top: int = 10,
        *,
        scale: str = "log",
        covariates: Any = None,
        layers: Any = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        """`top` is the number of features of each matrix. The others are as in `AutoClassifier`."""
        self.top = top
        self.scale = scale
        self.covariates = covariates
        self.layers = layers
        self.seed = seed
        self.device = device

    def _method(self) -> SmallPanel:
        return SmallPanel(self.top, seed=self.seed)

    @property
    def features_(self) -> np.ndarray:
        """The panel's columns of X, matrix by matrix, in the order in which they were chosen."""
        matrices = self.layout_.matrices
        return np.concatenate(
            [matrices[name].columns[fit.model.features] for name, fit in self.fits_.items()]
        )

    @property
    def intercept_(self) -> np.ndarray:
        """The score where all the log values and all the covariates' terms are 0, taking their curves as straight."""
        parts = {name: fit.model.head.intercepts for name, fit in self.fits_.items()}
        if self.clinical_ is not None:
            model = self.clinical_
            at_zero = model.curves[:, :, 0] - model.knots[:, :1] * model.weights
            parts[CLINICAL] = model.intercepts + at_zero.sum(axis=0)
        intercepts = self._joined(parts)
        if len(intercepts) == 1:
            return intercepts[0]
        return np.diff(intercepts) if len(intercepts) == 2 else intercepts - intercepts.mean()


class PanelClassifier(JointClassifier, _Panel):
    """Method `panel` for classes. X is samples × features."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Of scikit-learn's yardstick, which has two features, the model sees only their difference.
        tags.classifier_tags.poor_score = True
        return tags


class PanelRegressor(JointRegressor, _Panel):
    """Method `panel` for a value. X is samples × features."""


class PanelSurvival(JointSurvival, _Panel):
    """Method `panel` as a Cox model. X is samples × features, and y has each sample's time and event."""
