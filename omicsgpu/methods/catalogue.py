"""Every built-in method. Nothing else in the package lists them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.methods.classify import peers
from omicsgpu.methods.classify.affine import FeatureMap
from omicsgpu.methods.classify.auto import Auto, Blend
from omicsgpu.methods.classify.components import ComponentSVM, PLSLogistic
from omicsgpu.methods.classify.gp import GaussianProcess, SparseGaussianProcess
from omicsgpu.methods.classify.library import LibraryClassifier, WideMethod
from omicsgpu.methods.classify.panel import GP, GPHead, Panel, PanelMethod
from omicsgpu.methods.classify.plda import PLDA, PoissonModel
from omicsgpu.methods.classify.poisson_sizes import Sizing
from omicsgpu.methods.classify.ridge_models import PanelModels
from omicsgpu.methods.classify.svm import SVM, DenoisedSVM, SupportVectorMachine
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA
from omicsgpu.methods.select.information_gain import InformationGain
from omicsgpu.methods.select.neighbours import ReliefF, Simba
from omicsgpu.methods.select.scoring import NFS, SNR
from omicsgpu.methods.spec import Cost, MethodSettings, MethodSpec


def _by_name(*specs: MethodSpec) -> dict[str, MethodSpec]:
    return {spec.name: spec for spec in specs}


def _from_library(
    name: str, build: Callable[[np.ndarray], Any], description: str, *spellings: str
) -> MethodSpec:
    return MethodSpec(
        name, lambda settings: LibraryClassifier(name, build, settings.seed), description, spellings=spellings
    )


WHOLE_METHODS = _by_name(
    MethodSpec(
        "svm",
        lambda settings: SVM(),
        "a linear support vector machine (SVM) on all features, with C = 1 and classes weighted to balance",
        Cost(squares=120, needs_gram=True),
        saved_types=(SupportVectorMachine, FeatureMap),
    ),
    MethodSpec(
        "dca-svm",
        lambda settings: DenoisedSVM(dca=settings.dca),
        "a linear SVM with C = 1 and balanced classes, on the subspace that derivative component analysis "
        "(DCA; {dca}) finds in the training samples",
        Cost(cubes=3, squares=2000, needs_gram=True),
        saved_types=(SupportVectorMachine, FeatureMap),
    ),
    MethodSpec(
        "plda",
        lambda settings: PLDA(seed=settings.seed),
        "sparse Poisson linear discriminant analysis of the counts, tuned in inner folds",
        Cost(passes=0.5),
        spellings=("splda",),
        saved_types=(PoissonModel, Sizing),
        needs_counts=True,
        equal_priors=True,
    ),
    MethodSpec(
        "auto",
        lambda settings: Auto(settings.filter, settings.seed),
        "a blend of ridge classifiers on a weighted panel and on all features, tuned in inner folds",
        Cost(cubes=5, squares=7000, passes=0.2, needs_gram=True),
        saved_types=(Blend, PanelModels, FeatureMap),
        filters=True,
        equal_priors=True,
    ),
    MethodSpec(
        "pca-svm",
        lambda settings: ComponentSVM(),
        "a linear SVM on principal components",
        Cost(cubes=10, needs_gram=True),
    ),
    MethodSpec(
        "ica-svm",
        lambda settings: ComponentSVM(whiten=True),
        "a linear SVM on whitened principal components, which is equivalent to one on independent components",
        Cost(cubes=10, needs_gram=True),
    ),
    MethodSpec(
        "nfs-svm",
        lambda settings: WideMethod(
            LibraryClassifier("nfs-svm", peers.linear_svm, settings.seed), NFS(settings.filter), settings.top
        ),
        "a linear SVM on the tenth of the features that have the highest mean, or on {top} if that is more",
        filters=True,
    ),
    MethodSpec(
        "pls-lr",
        lambda settings: PLSLogistic(),
        "logistic regression on partial least squares components",
        Cost(cubes=5, needs_gram=True),
        spellings=("plsllr", "plslogistic"),
        equal_priors=True,
    ),
    MethodSpec(
        "rusboost",
        lambda settings: WideMethod(LibraryClassifier("rusboost", peers.rusboost, settings.seed)),
        "boosted trees with random undersampling (RUSBoost)",
        spellings=("ruboost",),
        library=("imblearn", "imbalanced-learn"),
    ),
)

SELECTORS = _by_name(
    MethodSpec(
        "gra",
        lambda settings: GRA(settings.filter),
        "grey relational analysis (GRA) of five criteria (t test, entropy, Bhattacharyya distance, Wilcoxon "
        "test and ROC area)",
        Cost(passes=0.25),
        saved_types=(Panel,),
    ),
    MethodSpec(
        "snr",
        lambda settings: SNR(settings.filter),
        "signal-to-noise ratio",
        Cost(passes=0.05),
        spellings=("signaltonoise",),
    ),
    MethodSpec(
        "infogain",
        lambda settings: InformationGain(settings.filter),
        "information gain",
        spellings=("ig", "informationgain"),
    ),
    MethodSpec(
        "relieff",
        lambda settings: ReliefF(settings.filter),
        "ReliefF",
        spellings=("relief",),
        library=("fast_select", "fast-select"),
    ),
    MethodSpec("simba", lambda settings: Simba(settings.filter, settings.seed), "Simba"),
)

PANEL_CLASSIFIERS = _by_name(
    MethodSpec(
        "gp",
        lambda settings: GP(),
        "a Gaussian process classifier",
        Cost(squares=10_000),
        spellings=("gpc", "gaussianprocess"),
        saved_types=(GPHead, GaussianProcess, SparseGaussianProcess),
    ),
    _from_library("knn", peers.knn, "a nearest-neighbour classifier"),
    _from_library("mlp", peers.mlp, "a multilayer perceptron"),
    _from_library("rbf-svm", peers.rbf_svm, "an SVM with a radial kernel", "rbf", "svmrbf"),
    _from_library("adaboost", peers.adaboost, "AdaBoost", "ada"),
    _from_library("svm", peers.linear_svm, "a linear SVM", "linearsvm"),
)

MARKER_RANKINGS = _by_name(
    SELECTORS["gra"],
    MethodSpec(
        "dca-t",
        lambda settings: DenoisedT(settings.filter, settings.dca),
        "Welch's t after derivative component analysis (DCA; {dca})",
        Cost(passes=20),
    ),
)


def _panel_method(selector: MethodSpec, classifier: MethodSpec, settings: MethodSettings) -> PanelMethod:
    return PanelMethod(selector.build(settings), classifier.build(settings), settings.top)


def _joined(selector: MethodSpec, classifier: MethodSpec) -> MethodSpec:
    can_be_saved = selector.saved_types and classifier.saved_types
    return MethodSpec(
        f"{selector.name}-{classifier.name}",
        partial(_panel_method, selector, classifier),
        f"{classifier.description} on the top {{top}} by {selector.description}",
        Cost.total([selector.cost, classifier.cost]),
        spellings=tuple(
            first + second
            for first in (selector.name, *selector.spellings)
            for second in (classifier.name, *classifier.spellings)
        ),
        saved_types=selector.saved_types + classifier.saved_types if can_be_saved else (),
        filters=True,
        library=selector.library,
    )


CATALOGUE = WHOLE_METHODS | _by_name(
    *(
        _joined(selector, classifier)
        for selector in SELECTORS.values()
        for classifier in PANEL_CLASSIFIERS.values()
    )
)
