"""The transformers. Each transforms a sample alone, against what `fit` froze."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from omicsgpu.device.arrays import checked_linalg, to_host
from omicsgpu.differential.linear_model import linear_model
from omicsgpu.differential.voom import chunk_weights, fit_trend
from omicsgpu.estimators.base import Estimator
from omicsgpu.messages import logger, require_choice, require_whole
from omicsgpu.methods.base import Study
from omicsgpu.methods.classify.affine import FeatureMap, combine, training_gram
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.transforms.dca import DCASettings, fit_subspace, orientation
from omicsgpu.transforms.scaling import FITTED, fit_whole, shift_of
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
        self.wavelet, self.mode, self.level, self.cutoff, self.variance = (
            wavelet,
            mode,
            level,
            cutoff,
            variance,
        )
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        settings = DCASettings.of(self)
        if y is None:
            study = self._unlabelled(X, reset=True)
            _, training = labelled(study, np.zeros(study.source.n_samples))
        else:
            _, training = self._labelled(X, y)
        gram = training_gram(training, settings.gram)
        with checked_linalg(training.study.engine.device):
            axes = to_host(fit_subspace(gram, training.labels, settings))
        gram = to_host(gram)
        axes = axes * [orientation(scores - scores.mean(), gram.diagonal()) for scores in (gram @ axes).T]
        if settings.gram.centred:
            axes -= axes.mean(axis=0)
        combined = combine(training, np.column_stack([np.full(len(axes), 1 / len(axes)), axes]))
        self.mean_, self.components_ = combined[:, 0], combined[:, 1:].T
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        samples = self._unlabelled(X, reset=False).everyone()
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
        classes, training = self._labelled(X, y)
        require_two_classes(classes)
        features, _, _, grades = selector.scores(training)
        self.scores_ = grades.max(axis=1)
        self.ranking_ = 1 + np.argsort(ranked_in_turn(grades, training.study.source.id_order(features))[0])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.ranking_ <= self.k

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Voom(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Counts to voom's log2 counts per million, E.

    Args:
        normalize: `cpm`, `tmm`, `median-ratio` or `upper-quartile`.
        span: of the lowess trend behind the weights. 0.5 is limma's default before its adaptive span.
    """

    _takes_counts = True

    def __init__(self, normalize: str = "cpm", *, span: float = 0.5, device: str = "auto") -> None:
        self.normalize = normalize
        self.span = span
        self.device = device

    def _fit(self, X: Any) -> tuple[Study, Any]:
        require_choice("normalize", self.normalize, ("cpm", *FITTED))
        study = self._unlabelled(X, reset=True)
        self.scaling_, shift = fit_whole(self.normalize, study.source, study.engine)
        return study, shift

    def _factors(self, study: Study) -> np.ndarray:
        return (
            np.ones(study.source.n_samples) if self.scaling_ is None else self.scaling_.factors(study.source)
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return _expression(*self._fit(X))

    def transform(self, X: Any) -> np.ndarray:
        study = self._unlabelled(X, reset=False)
        return _expression(study, shift_of(study.source, self._factors(study)))

    def factors(self, X: Any) -> np.ndarray:
        """What multiplies each sample's library size, as in edgeR."""
        return self._factors(self._unlabelled(X, reset=False))

    def weights(self, X: Any, y: Any = None, *, batch: Any = None, groups: Any = None) -> np.ndarray:
        """The precision of each value of E, under a design of class, `batch` and patient (`groups`).

        The mean-variance trend is fitted to these samples. An estimator that is not fitted is fitted to them too.
        """
        if hasattr(self, "scaling_"):
            study = self._unlabelled(X, reset=False)
            shift = shift_of(study.source, self._factors(study))
        else:
            study, shift = self._fit(X)
        _, training = labelled(study, np.zeros(len(shift)) if y is None else y, groups)
        batches = None if batch is None else labelled(study, batch)[1].labels
        model = linear_model(training.labels, training.groups, batches, logger.warning, pool=False)
        trend = fit_trend(study.source, study.engine, shift, model, self.span)
        return study.engine.on_cpu().fill(study.source, partial(chunk_weights, model, trend, shift))


def _expression(study: Study, shift: np.ndarray) -> np.ndarray:
    return study.engine.fill(study.source, lambda chunk: chunk.expression(shift))
