"""The classifiers that tune themselves in inner folds. Their probabilities assume equal class priors."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from omicsgpu.data.cohort import SCALES
from omicsgpu.estimators.base import ProbabilisticClassifier
from omicsgpu.messages import require_choice
from omicsgpu.methods.base import Method
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.plda import PLDA
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.effects import effects_of
from omicsgpu.methods.spec import Cost
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.transforms.preprocessing import Preprocessing


class _Tuned(ProbabilisticClassifier):
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's patient, whose samples the inner folds then keep together."""
        return self._fit(X, y, groups)

    @property
    def coef_(self) -> np.ndarray:
        """Each feature's weight in the log odds: one row for two classes, toward the second, or a row for each."""
        return effects_of(self.fit_).of_all(self.n_features_in_)


class AutoClassifier(_Tuned):
    """Ridge classifiers on a weighted panel and on all features, blended by inner folds: method `auto`.

    X is samples × features on the log scale.
    """

    _cost = CATALOGUE["auto"].cost

    def __init__(self, *, seed: int = 0, device: str = "auto") -> None:
        self.seed = seed
        self.device = device

    def _method(self) -> Method:
        return Auto(seed=self.seed)


class PanelClassifier(_Tuned):
    """A linear model on `top` features, chosen against redundancy, whose weights sum to zero: method `panel`.

    It needs no normalisation, and reads no feature but its own.

    Args:
        scale: what X holds: `log` values, `counts`, or `linear` values such as TPM.
    """

    fit_: Any
    _cost = CATALOGUE["panel"].cost

    def __init__(self, top: int = 10, *, scale: str = "log", seed: int = 0, device: str = "auto") -> None:
        self.top = top
        self.scale = scale
        self.seed = seed
        self.device = device

    @property
    def _takes_counts(self) -> bool:  # type: ignore[override]
        return self.scale == "counts"

    def _study(self, X: Any, values: np.ndarray, cost: Cost) -> Study:
        require_choice("scale", self.scale, SCALES)
        study = super()._study(X, values, cost)
        return Study(replace(study.source, scale=self.scale), study.engine)

    def _training_set(self, whole: Folds) -> Folds:
        _, thinned = Preprocessing("cpm", thins=True).fit_whole(whole.study, whole.labels[0], whole.groups)
        self.common_depth_ = thinned.study.source.common_depth
        return thinned

    def _method(self) -> Method:
        return SmallPanel(self.top, seed=self.seed)

    def _new_samples(self, X: Any) -> Samples:
        return new_samples(self._unlabelled(X, reset=False).thinned(self.common_depth_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Of scikit-learn's yardstick, which has two features, the model sees only their difference.
        tags.classifier_tags.poor_score = True
        return tags

    @property
    def features_(self) -> np.ndarray:
        """The panel's columns of X, in the order in which they were chosen."""
        return self.fit_.features

    @property
    def intercept_(self) -> np.ndarray:
        intercepts = self.fit_.head.intercepts
        return np.diff(intercepts) if len(intercepts) == 2 else intercepts - intercepts.mean()


class PoissonLDA(_Tuned):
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
