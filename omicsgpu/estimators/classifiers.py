"""The classifiers. X is samples × features on the log scale, unless a class says otherwise."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from omicsgpu.engine.stream import Summary
from omicsgpu.estimators.base import Classifier, ProbabilisticClassifier
from omicsgpu.methods.base import Method
from omicsgpu.methods.catalogue import CATALOGUE, PANEL_CLASSIFIERS
from omicsgpu.methods.classify.panel import GP, PanelMethod
from omicsgpu.methods.classify.svm import SVM, DenoisedSVM
from omicsgpu.methods.effects import effects_of
from omicsgpu.methods.spec import MethodSettings
from omicsgpu.study.folds import Folds
from omicsgpu.transforms.dca_settings import DCASettings


def _are_equal(priors: str) -> bool:
    return MethodSettings(priors=priors).equal_priors


class LinearSVM(Classifier):
    """libsvm's C-SVM with a linear kernel, classes weighted to balance, and one against one: method `svm`.

    `priors` is `equal`, or `training` to leave the intercepts of unequal classes where libsvm puts them.
    """

    fit_: Any
    _cost = CATALOGUE["svm"].cost

    def __init__(self, *, C: float = 1.0, priors: str = "equal", device: str = "auto") -> None:
        self.C = C
        self.priors = priors
        self.device = device

    def _method(self) -> Method:
        return SVM(self.C, _are_equal(self.priors))

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient, whose samples are left out together when the threshold is set."""
        return self._fit(X, y, groups)

    @property
    def coef_(self) -> np.ndarray:
        """Pairs of classes × features. A pair's second class is its positive side."""
        return self.fit_.margins.weights.T

    @property
    def intercept_(self) -> np.ndarray:
        return self.fit_.margins.intercept

    def decision_function(self, X: Any) -> np.ndarray:
        """The margin toward `classes_[1]`; with more classes, each one's votes and a tie-breaking fraction."""
        scores = self._prediction(X).scores
        return scores[:, 1] if len(self.classes_) == 2 else scores


class DCASVM(LinearSVM):
    """`LinearSVM` on the subspace that `DCA` learns: method `dca-svm`."""

    _cost = CATALOGUE["dca-svm"].cost

    def __init__(
        self,
        *,
        wavelet: str = "db8",
        mode: str = "periodization",
        level: int | None = None,
        cutoff: int = 2,
        variance: float = 0.95,
        C: float = 1.0,
        priors: str = "equal",
        device: str = "auto",
    ) -> None:
        super().__init__(C=C, priors=priors, device=device)
        self.wavelet = wavelet
        self.mode = mode
        self.level = level
        self.cutoff = cutoff
        self.variance = variance

    def _method(self) -> Method:
        return DenoisedSVM(self.C, _are_equal(self.priors), DCASettings.of(self))


@dataclass(frozen=True)
class _AllFeatures:
    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return []

    def select(self, folds: Folds, top: int) -> np.ndarray:
        return np.tile(np.arange(top), (len(folds), 1))


class GPClassifier(ProbabilisticClassifier):
    """A Gaussian process on standardised features: squared-exponential kernel, probit, expectation propagation.

    A hyperparameter left as None is fitted. More than two classes are each taken against the rest.
    `priors` is `equal`, or `training` for probabilities that reflect the classes' sizes.
    """

    fit_: Any
    _cost = PANEL_CLASSIFIERS["gp"].cost

    def __init__(
        self,
        *,
        length_scale: float | None = None,
        signal_sd: float | None = None,
        priors: str = "equal",
        device: str = "auto",
    ) -> None:
        self.length_scale = length_scale
        self.signal_sd = signal_sd
        self.priors = priors
        self.device = device

    def _method(self) -> Method:
        process = GP(self.length_scale, self.signal_sd, _are_equal(self.priors))
        return PanelMethod(_AllFeatures(), process, self.n_features_in_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """How far each feature moves the log odds of the training samples. They sum to 1."""
        sizes = effects_of(self.fit_).sizes
        assert sizes is not None
        return sizes / (sizes.sum() or 1)

    @property
    def length_scale_(self) -> np.ndarray:
        """One value for two classes, and one per class for more; likewise the next two."""
        return self.fit_.head.process.length_scale

    @property
    def signal_sd_(self) -> np.ndarray:
        return self.fit_.head.process.signal_sd

    @property
    def log_marginal_likelihood_(self) -> np.ndarray:
        return self.fit_.head.process.log_marginal_likelihood
