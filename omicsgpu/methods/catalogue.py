"""The methods, by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product
from typing import Any, TypeAlias

from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.methods.base import Method
from omicsgpu.methods.classify import peers
from omicsgpu.methods.classify.auto import Auto
from omicsgpu.methods.classify.components import ComponentSVM, PLSLogistic
from omicsgpu.methods.classify.library import LibraryClassifier, WideMethod
from omicsgpu.methods.classify.panel import GP, Classifier, PanelMethod, Selector
from omicsgpu.methods.classify.plda import PLDA
from omicsgpu.methods.classify.svm import SVM
from omicsgpu.methods.select.gra import GRA
from omicsgpu.methods.select.information_gain import InformationGain
from omicsgpu.methods.select.neighbours import ReliefF, Simba
from omicsgpu.methods.select.scoring import NFS, SNR, Shared
from omicsgpu.options import BASELINE, FILTERS
from omicsgpu.transforms.dca import DCASettings

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]
"""Names and scikit-learn classifiers: one, a list, or a dict from what to call each in the results."""

_PANEL_CLASSIFIERS = {
    "knn": peers.knn,
    "mlp": peers.mlp,
    "rbf-svm": peers.rbf_svm,
    "adaboost": peers.adaboost,
    "svm": peers.linear_svm,
}
_SPELLINGS = {
    "infogain": ("ig", "informationgain"),
    "relieff": ("relief",),
    "snr": ("signaltonoise",),
    "gp": ("gpc", "gaussianprocess"),
    "rbf-svm": ("rbf", "svmrbf"),
    "adaboost": ("ada",),
    "svm": ("linearsvm",),
    "pls-lr": ("plsllr", "plslogistic"),
    "rusboost": ("ruboost",),
    "plda": ("splda",),
}
_OPTIONAL = {"relieff": ("fast_select", "fast-select"), "rusboost": ("imblearn", "imbalanced-learn")}


@dataclass(frozen=True)
class MethodSettings:
    """The options that some methods take."""

    top: int = 10
    filter: str = "expressed"
    dca: DCASettings = DCASettings()  # noqa: RUF009
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("top", self.top, 1)
        require_choice("filter", self.filter, FILTERS)
        require_whole("seed", self.seed, 0)


def _letters(name: str) -> str:
    return re.sub(r"[-_+\s]", "", name.lower())


def _spellings(part: str) -> tuple[str, ...]:
    return (_letters(part), *_SPELLINGS.get(part, ()))


def _require_library(name: str, part: str) -> None:
    if part in _OPTIONAL and find_spec(_OPTIONAL[part][0]) is None:
        raise InputError(
            f"Method {name!r} needs {_OPTIONAL[part][1]}, which is not installed. "
            "Install the 'compare' extra: in a clone, pip install '.[compare]'."
        )


class _Catalogue:
    """The methods of one run, in which each selector serves all its classifiers."""

    def __init__(self, settings: MethodSettings) -> None:
        filter, seed, self.settings = settings.filter, settings.seed, settings
        self.whole: dict[str, Method] = {
            "svm": SVM(),
            "dca-svm": SVM(dca=settings.dca),
            "plda": PLDA(seed=seed),
            "auto": Auto(filter, seed),
            "pca-svm": ComponentSVM(),
            "ica-svm": ComponentSVM(whiten=True),
            "nfs-svm": WideMethod(
                LibraryClassifier("nfs-svm", peers.linear_svm, seed), NFS(filter), settings.top
            ),
            "pls-lr": PLSLogistic(),
            "rusboost": WideMethod(LibraryClassifier("rusboost", peers.rusboost, seed)),
        }
        self.selectors: dict[str, Selector] = {
            "gra": Shared(GRA(filter)),
            "snr": Shared(SNR(filter)),
            "infogain": Shared(InformationGain(filter)),
            "relieff": Shared(ReliefF(filter)),
            "simba": Shared(Simba(filter, seed)),
        }
        self.classifiers: dict[str, Classifier] = {
            "gp": GP(),
            **{name: LibraryClassifier(name, build, seed) for name, build in _PANEL_CLASSIFIERS.items()},
        }

    def parts(self, name: str) -> tuple[str, ...]:
        """The whole method, or the selector and the classifier, that a name spells; nothing if it spells none."""
        choices = [*((part,) for part in self.whole), *product(self.selectors, self.classifiers)]
        spelt = (
            parts for parts in choices if _letters(name) in map("".join, product(*map(_spellings, parts)))
        )
        return next(spelt, ())

    def named(self, name: str) -> Method:
        if parts := self.parts(name):
            _require_library(name, parts[0])
            if len(parts) == 1:
                return self.whole[parts[0]]
            return PanelMethod(self.selectors[parts[0]], self.classifiers[parts[1]], self.settings.top)
        raise InputError(
            f"Unknown method {name!r}. Choose from {', '.join(self.whole)}; or join a selector "
            f"({', '.join(self.selectors)}) to a classifier ({', '.join(self.classifiers)}), as in gra-gp."
        )

    def wrapping(self, name: str, estimator: Any) -> Method:
        from sklearn.base import is_classifier

        if isinstance(estimator, type):
            raise InputError(f"A method is an estimator, not a class: write {estimator.__name__}().")
        if not (hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
            raise InputError(
                f"A method is a name, a scikit-learn classifier, or a Pipeline that ends in one, not {estimator!r}."
            )
        return WideMethod(LibraryClassifier(name, lambda labels: estimator, self.settings.seed))


def _titled(methods: Sequence[Any]) -> dict[str, Any]:
    """A name stands for itself, and an estimator for its class, or its steps', with a number if that is taken."""
    titled: dict[str, Any] = {}
    for method in methods:
        title = method
        if not isinstance(method, str):
            steps = [step for _, step in getattr(method, "steps", [("", method)]) if hasattr(step, "fit")]
            stem = "+".join(type(step).__name__ for step in steps)
            titles = [stem, *(f"{stem}-{number}" for number in range(2, len(methods) + 1))]
            title = next(title for title in titles if title not in titled and title not in methods)
        titled[title] = method
    return titled


def usual_name(method: object) -> str:
    """A method's name as the documentation spells it; "" for anything else.

    >>> usual_name("DCA_SVM"), usual_name("relief+rbf"), usual_name("GaussianNB")
    ('dca-svm', 'relieff-rbf-svm', '')
    """
    return "-".join(_Catalogue(MethodSettings()).parts(method)) if isinstance(method, str) else ""


def method_named(name: str, settings: MethodSettings) -> Method:
    return _Catalogue(settings).named(name)


def methods_named(methods: Methods, settings: MethodSettings) -> dict[str, Method]:
    """Each method under its title in the results."""
    if not isinstance(methods, Mapping):
        single = isinstance(methods, str) or hasattr(methods, "fit") or not hasattr(methods, "__iter__")
        methods = _titled([methods] if single else list(methods))
    if not methods:
        raise InputError("No method was named. Give at least one, such as 'svm'.")
    catalogue = _Catalogue(settings)
    chosen = {
        title: catalogue.named(method) if isinstance(method, str) else catalogue.wrapping(title, method)
        for title, method in methods.items()
    }
    for title in chosen:
        if not isinstance(title, str) or title in ("", BASELINE):
            raise InputError(
                f"A method cannot be called {title!r}. Use any text but the baseline's, {BASELINE!r}."
            )
    return chosen
