"""Which results a run gives: the methods that were asked for, and what covariates and layers add to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from omicsgpu.data.design import Design
from omicsgpu.messages import InputError
from omicsgpu.methods.catalogue import CATALOGUE, CLINICAL_SPEC
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.options import CLINICAL, DEFAULT_METHODS, MAIN_LAYER

_WITH_CLINICAL = f"+{CLINICAL}"


@dataclass(frozen=True)
class Entry:
    """One row of the results.

    Attributes:
        name: that of its method in the catalogue.
        base: the title of the method that is fitted to each of the `layers`.
        clinical: whether the covariates are a part too.
        is_joint: whether it is made from its parts' cross-fitted scores, as all are but a lone method for classes.
    """

    name: str
    base: str
    layers: tuple[str, ...] = (MAIN_LAYER,)
    clinical: bool = False
    is_joint: bool = False

    def record(self) -> dict[str, Any]:
        return {
            "method": self.name if self.layers else None,
            "layers": list(self.layers),
            "clinical": self.clinical,
            "without_clinical": self.base if self.clinical and self.layers else None,
        }


class Lineup(NamedTuple):
    """`entries` are by title. The first is the headline, and is what `train` saves. `bases` are by their `base`."""

    entries: dict[str, Entry]
    bases: dict[str, MethodSpec]

    @property
    def joined(self) -> dict[str, Any]:
        """What each joint result is made of, as `settings` records it."""
        return {title: entry.record() for title, entry in self.entries.items() if entry.is_joint}

    def of_first(self) -> "Lineup":
        """The first method's entries."""
        base = next(iter(self.bases))
        entries = {title: entry for title, entry in self.entries.items() if entry.base == base}
        return Lineup(entries, {base: self.bases[base]})

    @property
    def specs(self) -> dict[str, MethodSpec]:
        """By title."""
        return {
            title: self.bases[entry.base] if entry.layers else CLINICAL_SPEC
            for title, entry in self.entries.items()
        }


def default_methods(design: Design) -> tuple[str, ...]:
    is_plain = design.outcome.kind == "classes" and not design.cohort.layers
    return DEFAULT_METHODS if is_plain else ("auto",)


def _require_served(title: str, spec: MethodSpec, design: Design) -> None:
    if spec.blendable:
        return
    if design.outcome.kind != "classes":
        outcome = "survival" if design.outcome.kind == "survival" else "a value"
        raise InputError(f"Method {title!r} serves only classes. For {outcome}, use auto or panel.")
    if design.cohort.layers:
        raise InputError(f"Method {title!r} takes one matrix. With --layer, use auto or panel.")


def _bases(specs: Mapping[str, MethodSpec], design: Design) -> dict[str, MethodSpec]:
    """`clinical` and `auto+clinical` both stand for `auto`, which brings them with it."""
    bases = {}
    for title, spec in specs.items():
        _require_served(title, spec, design)
        is_joined = title == CLINICAL or title.endswith(_WITH_CLINICAL)
        if is_joined and spec.blendable and design.covariates is None:
            raise InputError(f"Method {title!r} needs clinical columns. Name them with --covariates.")
        bases[spec.name if is_joined and spec.blendable else title] = spec
    if design.covariates is not None and not any(spec.blendable for spec in bases.values()):
        bases.setdefault("auto", CATALOGUE["auto"])
    return bases


def lineup(specs: Mapping[str, MethodSpec], design: Design, *, at_operating_point: bool) -> Lineup:
    has_clinical = design.covariates is not None
    layers = (MAIN_LAYER, *design.cohort.layers)
    bases = _bases(specs, design)
    entries = {}
    for title, spec in bases.items():
        if not spec.blendable:
            entries[title] = Entry(spec.name, title)
            continue
        # A lone method's scores are those that the others join, unless it is to find a threshold by itself.
        shares_scores = has_clinical and not at_operating_point
        is_joint = design.outcome.kind != "classes" or len(layers) > 1 or shares_scores
        together = Entry(spec.name, title, layers, is_joint=is_joint)
        if has_clinical:
            entries[title + _WITH_CLINICAL] = replace(together, clinical=True, is_joint=True)
            entries.setdefault(CLINICAL, Entry(CLINICAL, title, (), clinical=True, is_joint=True))
        entries[title] = together
        if len(layers) > 1:
            entries |= {f"{title}:{name}": replace(together, layers=(name,)) for name in layers}
    return Lineup(entries, bases)
