"""Every built-in method. Nothing else in the package lists them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from omicsgpu.methods.base import Method
from omicsgpu.methods.classify import peers
from omicsgpu.methods.classify.affine import FeatureMap
from omicsgpu.methods.classify.auto import Auto, Blend
from omicsgpu.methods.classify.components import ComponentSVM, Logistic, PLSLogistic
from omicsgpu.methods.classify.elastic_net import ElasticNet
from omicsgpu.methods.classify.forest import N_TREES, RandomForest
from omicsgpu.methods.classify.gp import GaussianProcess, SparseGaussianProcess
from omicsgpu.methods.classify.library import LibraryClassifier, WideMethod
from omicsgpu.methods.classify.panel import GP, GPHead, Panel, PanelMethod
from omicsgpu.methods.classify.panel_svm import PanelSVM, SVMHead
from omicsgpu.methods.classify.plda import PLDA, PoissonModel
from omicsgpu.methods.classify.poisson_sizes import Sizing
from omicsgpu.methods.classify.ridge_models import PanelModels, ScoredPanel
from omicsgpu.methods.classify.screened import SCREENED, Screened
from omicsgpu.methods.classify.signature import Assay, LinearHead, Signature
from omicsgpu.methods.classify.small_panel import SmallPanel
from omicsgpu.methods.classify.sturdy import ClippedHead
from omicsgpu.methods.classify.svm import SVM, DenoisedSVM, SupportVectorMachine
from omicsgpu.methods.select.base import Selector
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA
from omicsgpu.methods.select.information_gain import InformationGain
from omicsgpu.methods.select.neighbours import ReliefF, Simba
from omicsgpu.methods.select.scoring import NFS, SNR
from omicsgpu.methods.spec import Cost, MethodSettings, MethodSpec
from omicsgpu.methods.thresholds import Shifted, Thresholded, are_centred, are_unequal, have_a_small_class
from omicsgpu.options import CLINICAL
from omicsgpu.study.folds import Folds


def _by_name(*specs: MethodSpec) -> dict[str, MethodSpec]:
    return {spec.name: spec for spec in specs}


def _from_library(
    name: str, build: Callable[[np.ndarray], Any], description: str, *spellings: str
) -> MethodSpec:
    return MethodSpec(
        name, lambda settings: LibraryClassifier(name, build, settings.seed), description, spellings=spellings
    )


def _thresholded(
    build: Callable[[MethodSettings], Method], need: Callable[[Folds], np.ndarray] = are_unequal
) -> Callable[[MethodSettings], Method]:
    def thresholded(settings: MethodSettings) -> Method:
        method = build(settings)
        return Thresholded(method, method, need, settings.seed) if settings.equal_priors else method

    return thresholded


def _svm(build: Callable[[MethodSettings], SVM]) -> Callable[[MethodSettings], Method]:
    """An SVM sets its own threshold, unless batches are centred."""

    def thresholded(settings: MethodSettings) -> Method:
        svm = build(settings)
        return (
            Thresholded(replace(svm, voting=False), svm, are_centred, settings.seed)
            if settings.equal_priors
            else svm
        )

    return thresholded


_SVM_TYPES = (SupportVectorMachine, FeatureMap, Shifted)
_ON_SCREENED = f"on at most {SCREENED:,} features of highest signal-to-noise ratio, with balanced classes"

WHOLE_METHODS = _by_name(
    MethodSpec(
        "auto",
        lambda settings: Auto(settings.filter, settings.seed),
        "a blend of ridge models on a weighted panel and on all features, tuned in inner folds",
        Cost(cubes=5, squares=7000, passes=0.2, needs_gram=True),
        spellings=("autoclinical", "clinical"),
        saved_types=(Blend, ScoredPanel, Panel, ClippedHead, PanelModels, FeatureMap),
        blendable=True,
        filters=True,
        settings=(),
        calibrated=True,
    ),
    MethodSpec(
        "panel",
        lambda settings: SmallPanel(settings.top, settings.filter, settings.seed),
        "a ridge model on {top}, chosen by forward selection from those of highest moderated t, with "
        "weights on the log values that sum to zero, and calibrated in inner folds",
        Cost(passes=0.2),
        spellings=("panelclinical",),
        saved_types=(Signature, Assay, Panel, LinearHead),
        blendable=True,
        filters=True,
        settings=("top",),
        calibrated=True,
    ),
    MethodSpec(
        "svm",
        _svm(lambda settings: SVM(equal_priors=settings.equal_priors)),
        "a linear support vector machine (SVM) on all features, with C = 1 and classes weighted to balance",
        Cost(squares=120, needs_gram=True),
        saved_types=_SVM_TYPES,
    ),
    MethodSpec(
        "dca-svm",
        _svm(lambda settings: DenoisedSVM(equal_priors=settings.equal_priors, dca=settings.dca)),
        "a linear SVM with C = 1 and balanced classes, on the subspace that derivative component analysis "
        "(DCA; {dca}) finds in the training samples",
        Cost(cubes=3, squares=2000, needs_gram=True),
        saved_types=_SVM_TYPES,
        settings=("dca", "priors"),
    ),
    MethodSpec(
        "plda",
        lambda settings: PLDA(seed=settings.seed),
        "sparse Poisson linear discriminant analysis, tuned in inner folds",
        Cost(passes=0.5),
        spellings=("splda",),
        saved_types=(PoissonModel, Sizing),
        needs_counts=True,
        settings=(),
        calibrated=True,
    ),
    MethodSpec(
        "elastic-net",
        lambda settings: Screened(ElasticNet(), settings.filter, settings.seed),
        f"logistic regression with an elastic net penalty (alpha 0.5) {_ON_SCREENED}, tuned and calibrated in "
        "inner folds",
        spellings=("enet",),
        saved_types=(Panel, LinearHead),
        filters=True,
        settings=(),
        calibrated=True,
    ),
    MethodSpec(
        "random-forest",
        lambda settings: Screened(RandomForest(settings.seed), settings.filter, settings.seed),
        f"a random forest of {N_TREES} trees {_ON_SCREENED}, tuned and calibrated in inner folds",
        spellings=("rf",),
        filters=True,
        settings=(),
        calibrated=True,
    ),
    MethodSpec(
        "pca-svm",
        _svm(lambda settings: ComponentSVM(equal_priors=settings.equal_priors)),
        "a linear SVM on principal components",
        Cost(cubes=10, needs_gram=True),
        saved_types=_SVM_TYPES,
    ),
    MethodSpec(
        "ica-svm",
        _svm(lambda settings: ComponentSVM(equal_priors=settings.equal_priors, whiten=True)),
        "a linear SVM on whitened principal components, which is equivalent to one on independent components",
        Cost(cubes=10, needs_gram=True),
        saved_types=_SVM_TYPES,
    ),
    MethodSpec(
        "nfs-svm",
        _thresholded(
            lambda settings: PanelMethod(
                NFS(settings.filter), PanelSVM(voting=not settings.equal_priors), settings.top
            )
        ),
        "a linear SVM on the tenth of the ranked features that have the highest mean, or on {top} if that is more",
        saved_types=(Panel, SVMHead, Shifted),
        filters=True,
        settings=("top", "priors"),
    ),
    MethodSpec(
        "pls-lr",
        _thresholded(lambda settings: PLSLogistic()),
        "logistic regression on partial least squares components",
        Cost(cubes=5, needs_gram=True),
        spellings=("plsllr", "plslogistic"),
        saved_types=(Logistic, FeatureMap, Shifted),
    ),
    MethodSpec(
        "rusboost",
        _thresholded(
            lambda settings: WideMethod(LibraryClassifier("rusboost", peers.rusboost, settings.seed))
        ),
        "boosted trees with random undersampling (RUSBoost)",
        spellings=("ruboost",),
        library=("imblearn", "imbalanced-learn"),
    ),
)

CLINICAL_SPEC = MethodSpec(
    CLINICAL,
    lambda settings: None,
    "a regression on the clinical columns alone with a light ridge penalty, calibrated in inner folds, with blanks "
    "filled in by the training means",
    settings=(),
    calibrated=True,
)
"""It comes with `--covariates`, and is built from them."""

SELECTORS = _by_name(
    MethodSpec(
        "gra",
        lambda settings: GRA(settings.filter),
        "grey relational analysis (GRA) of five criteria (t test, entropy, Bhattacharyya distance, Wilcoxon "
        "test and ROC area)",
        Cost(passes=0.25),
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
        lambda settings: GP(equal_priors=settings.equal_priors),
        "a Gaussian process classifier",
        Cost(squares=10_000),
        spellings=("gpc", "gaussianprocess"),
        saved_types=(GPHead, GaussianProcess, SparseGaussianProcess),
    ),
    _from_library("knn", peers.knn, "a nearest-neighbour classifier"),
    _from_library("mlp", peers.mlp, "a multilayer perceptron"),
    _from_library("rbf-svm", peers.rbf_svm, "an SVM with a radial kernel", "rbf", "svmrbf"),
    _from_library("adaboost", peers.adaboost, "AdaBoost", "ada"),
    MethodSpec(
        "svm",
        lambda settings: PanelSVM(voting=not settings.equal_priors),
        "a linear SVM",
        spellings=("linearsvm",),
        saved_types=(SVMHead,),
    ),
)

MARKER_RANKINGS = _by_name(
    SELECTORS["gra"],
    MethodSpec(
        "dca-t",
        lambda settings: DenoisedT(settings.filter, settings.dca),
        "Welch's t after derivative component analysis (DCA; {dca})",
        Cost(passes=20),
        settings=("dca",),
    ),
)


def gp_on_panels(selector: Selector, settings: MethodSettings) -> Method:
    """Method `gra-gp`, with any selector."""
    ranking = MethodSpec("", lambda settings: selector, "")
    return _joined(ranking, PANEL_CLASSIFIERS["gp"]).build(settings)


def _panel_method(selector: MethodSpec, classifier: MethodSpec, settings: MethodSettings) -> PanelMethod:
    return PanelMethod(selector.build(settings), classifier.build(settings), settings.top)


def _joined(selector: MethodSpec, classifier: MethodSpec) -> MethodSpec:
    # The Gaussian process allows for the classes' sizes itself. What is left is the luck of a small class's panel.
    need = have_a_small_class if classifier.name == "gp" else are_unequal
    return MethodSpec(
        f"{selector.name}-{classifier.name}",
        _thresholded(partial(_panel_method, selector, classifier), need),
        f"{classifier.description} on the top {{top}} by {selector.description}",
        Cost.total([selector.cost, classifier.cost]),
        spellings=tuple(
            first + second
            for first in (selector.name, *selector.spellings)
            for second in (classifier.name, *classifier.spellings)
        ),
        saved_types=(Panel, Shifted, *classifier.saved_types) if classifier.saved_types else (),
        filters=True,
        settings=("top", "priors"),
        library=selector.library,
    )


CATALOGUE = WHOLE_METHODS | _by_name(
    *(
        _joined(selector, classifier)
        for selector in SELECTORS.values()
        for classifier in PANEL_CLASSIFIERS.values()
    )
)
