"""The transformer of counts. It transforms a sample alone, against what `fit` froze."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.multiclass import type_of_target

from omicsgpu.data.names import text_of, texts
from omicsgpu.data.outcome import Values
from omicsgpu.data.quantities import looks_continuous
from omicsgpu.differential.least_squares import LeastSquares
from omicsgpu.differential.linear_model import linear_model
from omicsgpu.differential.voom import chunk_weights, fit_trend
from omicsgpu.estimators.base import Estimator, on_host
from omicsgpu.estimators.survival_targets import survival_in
from omicsgpu.messages import InputError, logger, require_choice
from omicsgpu.methods.select.low_counts import candidates
from omicsgpu.options import FILTERS
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.normalisation import depth_offsets, new_samples
from omicsgpu.transforms.preprocessing import Preprocessing
from omicsgpu.transforms.scaling import FITTED
from omicsgpu.workflows.functions import labelled


def _strata(study: Study, y: Any) -> np.ndarray:
    """The classes or, as in the commands, the two halves of a value or of survival. Any other target has one."""
    y = on_host(y)
    target = np.asarray(y)
    unknown = np.zeros(study.source.n_samples, int)
    if target.ndim > 1 or target.dtype.names:
        try:
            return survival_in(y).strata
        except InputError:
            return unknown
    kind = type_of_target(target)
    # To scikit-learn, whole numbers such as ages are classes.
    if kind == "continuous" or (
        target.dtype.kind in "iuf" and looks_continuous("y", texts(map(text_of, target)))
    ):
        return Values(target.astype(float)).strata
    if kind in ("binary", "multiclass"):
        return labelled(study, y)[1].labels[0]
    return unknown


class Voom(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Counts to voom's log2 counts per million, E.

    Fitted with outcomes, as in a pipeline, it also keeps a classifier from learning the depth of sequencing, as the
    commands do. Low counts are thinned to a common depth, and features that fail edgeR's filter become constant.

    Args:
        normalize: `cpm`, `tmm`, `median-ratio` or `upper-quartile`.
        filter: `none` gives plain E with labels too.
        span: of the lowess trend behind the weights. 0.5 is limma's default before its adaptive span.

    Attributes:
        expressed_: which features passed the filter.
    """

    _takes_counts = True

    def __init__(
        self, normalize: str = "cpm", *, filter: str = "expressed", span: float = 0.5, device: str = "auto"
    ) -> None:
        self.normalize = normalize
        self.filter = filter
        self.span = span
        self.device = device

    def _fit(self, X: Any, y: Any) -> Samples:
        require_choice("normalize", self.normalize, ("cpm", *FITTED))
        require_choice("filter", self.filter, FILTERS)
        study = self._unlabelled(X, reset=True)
        guards = y is not None and self.filter != "none"
        labels = _strata(study, y) if guards else np.zeros(study.source.n_samples, int)
        self.scaling_, whole = Preprocessing(self.normalize, guards).fit_whole(
            study, labels, np.arange(len(labels))
        )
        self.common_depth_ = whole.study.source.common_depth
        self.expressed_ = np.full(self.n_features_in_, not guards)
        if guards:
            self.expressed_[candidates(whole, self.filter).of_fold(0, self.n_features_in_)] = True
        return whole.samples()

    def _values(self, samples: Samples) -> np.ndarray:
        study = samples.study
        values = study.engine.fill(study.source, lambda chunk: samples.transform.apply(chunk.logs()))
        values[:, ~self.expressed_] = 0
        return values

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self._values(self._fit(X, y))

    def transform(self, X: Any) -> np.ndarray:
        study = self._unlabelled(X, reset=False)
        return self._values(new_samples(study.thinned(self.common_depth_), self.scaling_))

    def factors(self, X: Any) -> np.ndarray:
        """What multiplies each sample's library size, as in edgeR."""
        study = self._unlabelled(X, reset=False)
        if self.scaling_ is None:
            return np.ones(study.source.n_samples)
        return self.scaling_.factors(study.source, study.engine)

    def weights(self, X: Any, y: Any = None, *, batch: Any = None, groups: Any = None) -> np.ndarray:
        """The precision of each value of E, under a design of class, `batch` and patient (`groups`).

        The mean-variance trend is fitted to these samples. So is the normalisation, if the estimator is not
        fitted. The estimator is left as it was.
        """
        if hasattr(self, "scaling_"):
            samples = new_samples(self._unlabelled(X, reset=False), self.scaling_)
        else:
            samples = clone(self)._fit(X, None)
        study = samples.study
        offsets = depth_offsets(samples)
        assert offsets is not None
        _, whole = labelled(study, np.zeros(len(samples)) if y is None else y, groups)
        batches = None if batch is None else labelled(study, batch)[1].labels[0]
        model = linear_model(whole.labels[0], whole.groups, batches, logger.warning, pool=False)
        trend = fit_trend(study.source, study.engine, offsets, model, self.span)
        weights = partial(chunk_weights, LeastSquares.of(model), trend, offsets)
        return study.engine.on_cpu().fill(study.source, weights)
