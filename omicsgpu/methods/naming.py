"""From the methods that a user asks for, by name or as scikit-learn estimators, to their specifications."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from omicsgpu.messages import InputError
from omicsgpu.methods.catalogue import CATALOGUE, PANEL_CLASSIFIERS, SELECTORS, WHOLE_METHODS
from omicsgpu.methods.classify.library import LibraryClassifier, WideMethod, takes_counts
from omicsgpu.methods.spec import MethodSettings, MethodSpec
from omicsgpu.options import BASELINES

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]
"""Names and scikit-learn classifiers: one, a list, or a dict from what to call each in the results."""

USERS_METHOD = "a classifier chosen by the user"


def _letters(name: str) -> str:
    return re.sub(r"[-_+\s]", "", name.lower())


def spec_named(name: str) -> MethodSpec:
    """
    >>> spec_named("DCA_SVM").name, spec_named("ig+rbf").name
    ('dca-svm', 'infogain-rbf-svm')
    """
    for spec in CATALOGUE.values():
        if _letters(name) in map(_letters, (spec.name, *spec.spellings)):
            spec.require_library()
            return spec
    raise InputError(
        f"Unknown method {name!r}. Choose from {', '.join(WHOLE_METHODS)}; or join a selector "
        f"({', '.join(SELECTORS)}) to a classifier ({', '.join(PANEL_CLASSIFIERS)}), as in gra-gp."
    )


def _spec_of_estimator(title: str, estimator: Any) -> MethodSpec:
    """Its name is empty, since it is none of the catalogue's."""
    from sklearn.base import is_classifier

    if isinstance(estimator, type):
        raise InputError(f"A method is an estimator, not a class: write {estimator.__name__}().")
    if not (hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
        raise InputError(
            f"A method is a name, a scikit-learn classifier, or a Pipeline that ends in one, not {estimator!r}."
        )

    counts = takes_counts(estimator)

    def build(settings: MethodSettings) -> WideMethod:
        return WideMethod(LibraryClassifier(title, lambda labels: estimator, settings.seed), counts)

    return MethodSpec("", build, USERS_METHOD, needs_counts=counts, settings=())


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


def specs_of(methods: Methods) -> dict[str, MethodSpec]:
    """Each method under its title in the results."""
    if not isinstance(methods, Mapping):
        single = isinstance(methods, str) or hasattr(methods, "fit") or not hasattr(methods, "__iter__")
        methods = _titled([methods] if single else list(methods))
    if not methods:
        raise InputError("No method was named. Give at least one, such as 'svm'.")
    specs = {
        title: spec_named(method) if isinstance(method, str) else _spec_of_estimator(title, method)
        for title, method in methods.items()
    }
    for title in specs:
        if not isinstance(title, str) or title in ("", *BASELINES.values()):
            raise InputError(f"A method cannot be called {title!r}. Use any text but the baseline's.")
    return specs
