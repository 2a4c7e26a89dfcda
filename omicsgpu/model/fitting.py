"""Fitting a method on a whole cohort. `train` saves the result, and `evaluate --test` tests it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from omicsgpu.data.alignment import with_features
from omicsgpu.data.design import Design
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.methods.base import Classifier, Method
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.signature import Signature
from omicsgpu.methods.classify.sturdy import fit_sturdy
from omicsgpu.methods.operating_point import AtOperatingPoint
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.model.batch_offsets import BatchOffsets
from omicsgpu.model.bridge import FEWEST_FEATURES, Bridge, Fallback
from omicsgpu.model.landmarks import Landmarks
from omicsgpu.model.model import Model
from omicsgpu.model.novelty import Novelty, class_means
from omicsgpu.model.preparation import ON_ITS_OWN, Preparation
from omicsgpu.study.folds import Folds
from omicsgpu.study.genes import Genes
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.batch_centring import BatchCentring, uncentred
from omicsgpu.transforms.preprocessing import Preprocessing
from omicsgpu.transforms.scaling import Scaling


@dataclass(frozen=True, eq=False)
class WholeCohort:
    """A cohort as one training set."""

    design: Design
    folds: Folds
    normalize: str
    scaling: Scaling | None

    @classmethod
    def of(cls, study: Study, design: Design, preprocessing: Preprocessing) -> "WholeCohort":
        scaling, folds = preprocessing.fit_whole(study, design.outcome, design.groups)
        return cls(design, folds, preprocessing.normalize, scaling)

    def _surroundings(self, samples: Samples) -> tuple[Novelty | None, BatchOffsets | None]:
        """Of the training samples, as the classifier will see new ones before their batch is centred."""
        design = self.design
        novelty = Novelty.fit(samples, design.labels) if self.folds.class_sizes.min() > 1 else None
        if not isinstance(self.folds.transform, BatchCentring) or design.centred_batches is None:
            return novelty, None
        centred = Samples(samples.study, replace(self.folds.transform, first=samples.transform))
        return novelty, BatchOffsets.of(centred, str(design.columns["batch"]), design.centred_batches)

    @cached_property
    def _shared(self) -> tuple[Preparation, Novelty | None, BatchOffsets | None]:
        samples = uncentred(self.folds.samples())
        preparation = Preparation.fit(samples, self.design.cohort, self.normalize, self.scaling)
        return preparation, *self._surroundings(samples)

    @cached_property
    def _bridge(self) -> Bridge | None:
        """Exon usage needs none, since it is relative already."""
        preparation, novelty, batches = self._shared
        if novelty is None or self.normalize == "usage" or len(preparation.features) < FEWEST_FEATURES:
            return None
        samples = self.folds.samples()
        landmarks = Landmarks.fit(
            uncentred(samples), preparation.means, preparation.features, self.design.groups
        )
        means = novelty.means if batches is None else class_means(samples, self.design.labels)
        return Bridge.fit(landmarks, samples, means, novelty.variances)

    def _fallback(self, bridge: Bridge, auto: Auto, aim: AtOperatingPoint | None) -> Fallback:
        samples = self.folds.samples()
        classifier, inner, held_out = fit_sturdy(auto, self.folds, partial(bridge.crossed, samples))
        means = bridge.crossed_means(samples, self.design.labels, classifier.features)
        cut = aim.cut_from(self.folds, inner, held_out) if aim is not None and len(inner.folds) else None
        return Fallback(classifier, means, cut)

    def on_all_features(self, classifier: Classifier, spec: MethodSpec, method: Method) -> Model:
        preparation, novelty, batches = self._shared
        bridge = self._bridge
        aim = method if isinstance(method, AtOperatingPoint) else None
        plain = method if aim is None else aim.method
        if bridge is not None and isinstance(plain, Auto) and self.folds.measured is None:
            bridge = replace(bridge, fallback=self._fallback(bridge, plain, aim))
        if bridge is not None and spec.needs_counts:
            bridge = replace(bridge, depth=float(np.median(self.design.cohort.library_size)))
        return Model({}, preparation, classifier, None, novelty, batches, bridge=bridge)

    def on_its_genes(self, panel: Panel) -> Model:
        """A model of exon usage that knows of no genes but the panel's."""
        cohort = self.design.cohort
        assert cohort.genes is not None
        genes = Genes.of(cohort.genes).codes
        exons = np.flatnonzero(np.isin(genes, genes[panel.features]))
        study = self.folds.study
        samples = Samples(
            Study(study.source.features(exons), study.engine, usage_pseudocount=study.usage_pseudocount)
        )
        preparation = Preparation.fit(samples, with_features(cohort, exons), self.normalize, None)
        classifier = replace(panel, features=np.searchsorted(exons, panel.features))
        return Model({}, preparation, classifier, None, *self._surroundings(samples))

    def on_its_own(self, signature: Signature) -> Model:
        """A model that knows of no feature but the signature's."""
        cohort = self.design.cohort
        samples = signature.assay.read(Samples(self.folds.study), signature.features)
        features = np.arange(len(signature.features))
        names = FeatureNames.of(cohort).take(signature.features)
        means = samples.values(features).mean(axis=0)
        preparation = Preparation(
            names.ids, cohort.scale, ON_ITS_OWN, None, means, None, genes=names.genes, symbols=names.symbols
        )
        novelty, batches = self._surroundings(samples)
        return Model(
            {}, preparation, Panel(features, signature.head), None, novelty, batches, signature.assay
        )


def fit_model(whole: WholeCohort, spec: MethodSpec, method: Method) -> Model:
    """The model, as yet with no calibration and nothing in `about`."""
    classifier = method.fit(whole.folds)
    if isinstance(classifier, Signature):
        model = whole.on_its_own(classifier)
    elif whole.normalize == "usage" and spec.name == "panel":
        assert isinstance(classifier, Panel)
        model = whole.on_its_genes(classifier)
    else:
        model = whole.on_all_features(classifier, spec, method)
    cut = method.cut(whole.folds) if isinstance(method, AtOperatingPoint) else None
    return replace(
        model, batches=None if spec.needs_counts else model.batches, cut=cut, given_counts=spec.needs_counts
    )
