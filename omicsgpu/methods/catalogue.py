"""The methods, by name."""

from collections.abc import Sequence
from dataclasses import dataclass

from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.methods.auto import Auto
from omicsgpu.methods.base import Method
from omicsgpu.methods.dca import DCASettings
from omicsgpu.methods.gra import GRA
from omicsgpu.methods.panel import GP, PanelMethod
from omicsgpu.methods.plda import PLDA
from omicsgpu.methods.svm import SVM
from omicsgpu.options import FILTERS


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


def method_named(name: str, settings: MethodSettings) -> Method:
    methods: dict[str, Method] = {
        "svm": SVM(),
        "dca-svm": SVM(dca=settings.dca),
        "gra-gp": PanelMethod(GRA(settings.filter), GP(), settings.top),
        "plda": PLDA(seed=settings.seed),
        "auto": Auto(settings.filter, settings.seed),
    }
    require_choice("method", name, methods)
    return methods[name]


def methods_named(names: str | Sequence[str], settings: MethodSettings) -> dict[str, Method]:
    names = [names] if isinstance(names, str) else names
    if not names:
        raise InputError("No method was named. Give at least one, such as 'svm'.")
    return {name: method_named(name, settings) for name in names}
