"""The transformers. Each transforms a sample alone, against what `fit` froze."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from omicsgpu.device.arrays import to_host
from omicsgpu.estimators.base import Estimator
from omicsgpu.messages import require_whole
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.classify.affine import FeatureMap
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.transforms.dca import subspaces
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.sample_order import orientations
from omicsgpu.workflows.functions import labelled, require_two_classes


class DCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Projection onto the subspace that the denoised training samples span. X is on the log scale.

    `fit` orders the samples by class (one class, without `y`), then by their class's first principal
    component, and denoises them as `omicsgpu.dca` does. `transform` gives coordinates in the subspace,
    and `inverse_transform` turns those back into features.

    Attributes:
        components_: components × features, orthonormal.
        mean_: the training samples' mean.
    """

    _cost = CATALOGUE["dca-svm"].cost

    def __init__(
        self,
        *,
        wavelet: str = "db8",
        mode: str = "periodization",
        level: int | None = None,
        cutoff: int = 2,
        variance: float = 0.95,
        device: str = "auto",
    ) -> None:
        self.wavelet = wavelet
        self.mode = mode
        self.level = level
        self.cutoff = cutoff
        self.variance = variance
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        settings = DCASettings.of(self)
        if y is None:
            study = self._unlabelled(X, reset=True)
            _, whole = labelled(study, np.zeros(study.source.n_samples))
        else:
            _, whole = self._labelled(X, y)
        axes = to_host(subspaces(whole.products(settings.gram), whole.labels, whole.n_classes, settings)[0])
        axes = axes[axes.any(axis=1)]
        gram = to_host(whole.samples().gram(settings.gram))
        scores = axes @ gram
        axes *= orientations(scores - scores.mean(axis=1, keepdims=True), gram.diagonal())[:, None]
        combined = whole.samples().combine(np.column_stack([np.full(len(gram), 1 / len(gram)), axes.T]))
        self.mean_ = combined[:, 0]
        self.components_ = combined[:, 1:].T
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        samples = self._new_samples(X)
        return FeatureMap(self.components_.T, -self.components_ @ self.mean_).apply(samples)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_array(X, ensure_min_features=0) @ self.components_ + self.mean_


class GRASelector(SelectorMixin, Estimator):
    """The `k` features of highest grey relational grade. X is on the log scale.

    With more than two classes, each class against the rest makes a list, and the lists take turns.

    Args:
        weights: of ttest, entropy, bhattacharyya, wilcoxon and roc; equal by default.
        coefficient: the distinguishing coefficient.

    Attributes:
        scores_: each feature's grade; its best, with more than two classes.
        ranking_: each feature's rank, from 1.
    """

    def __init__(
        self,
        k: int = 10,
        *,
        weights: Sequence[float] | None = None,
        coefficient: float = 0.5,
        device: str = "auto",
    ) -> None:
        self.k = k
        self.weights = weights
        self.coefficient = coefficient
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        require_whole("k", self.k, 1)
        selector = GRA.weighted(self.weights, self.coefficient)
        classes, whole = self._labelled(X, y)
        require_two_classes(classes)
        features, _, _, grades = selector.scores(whole)
        self.scores_ = grades.max(axis=1)
        self.ranking_ = 1 + np.argsort(ranked_in_turn(grades, whole.study.source.id_order(features))[0])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.ranking_ <= self.k

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
