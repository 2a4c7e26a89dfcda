"""Method `plda` as an estimator. Its probabilities assume equal class priors."""

from typing import Any, Self

import numpy as np

from omicsgpu.estimators.base import ProbabilisticClassifier
from omicsgpu.methods.base import Method
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.plda import PLDA
from omicsgpu.methods.effects import effects_of


class PoissonLDA(ProbabilisticClassifier):
    """Sparse Poisson linear discriminant analysis: method `plda`. X is samples × features of raw counts.

    Args:
        size_factor: `total`, `median-ratio` or `upper-quartile`; PoiClaClu's `mle`, `deseq` and `quantile`.
        power: whether to raise the counts to the power that leaves them nearest to Poisson.
        rho: the soft threshold; None tunes it.
    """

    fit_: Any
    _takes_counts = True
    _needs_depth = False
    _cost = CATALOGUE["plda"].cost

    def __init__(
        self,
        *,
        size_factor: str = "total",
        power: bool = True,
        rho: float | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.size_factor = size_factor
        self.power = power
        self.rho = rho
        self.seed = seed
        self.device = device

    def _method(self) -> Method:
        return PLDA(self.size_factor, self.power, self.rho, self.seed)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient, whose samples the inner folds then keep together."""
        return self._fit(X, y, groups)

    @property
    def coef_(self) -> np.ndarray:
        """Each feature's weight in the log odds: one row for two classes, toward the second, or a row for each."""
        return effects_of(self.fit_).of_all(self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The model sees only a sample's proportions, and scikit-learn's yardstick has just two features.
        tags.classifier_tags.poor_score = True
        return tags

    @property
    def alpha_(self) -> float:
        """The power; 1 if the counts are not transformed."""
        return self.fit_.sizing.power

    @property
    def rho_(self) -> float:
        return self.fit_.rho

    @property
    def ratios_(self) -> np.ndarray:
        """Classes × features: the shrunken ratio D of a class's counts to those expected. 1 means unused."""
        return np.exp(self.fit_.log_ratios.T)

    def discriminants(self, X: Any) -> np.ndarray:
        """Samples × classes: the model's log likelihoods with the log prior, as PoiClaClu gives them."""
        samples = self._new_samples(X)
        return self.fit_.discriminants(samples)
