"""Leak-free classification of RNA-seq cohorts at exon scale, on a GPU or a CPU.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

from omicsgpu.version import __version__

_MODULES = {
    "data.cohort": ("Cohort",),
    "io.read": ("read",),
    "estimators.classifiers": ("DCASVM", "GPClassifier", "LinearSVM"),
    "estimators.transformers": ("DCA", "GRASelector"),
    "estimators.voom": ("Voom",),
    "estimators.poisson": ("PoissonLDA",),
    "estimators.auto": ("AutoClassifier", "AutoRegressor", "AutoSurvival"),
    "estimators.panel": ("PanelClassifier", "PanelRegressor", "PanelSurvival"),
    "messages": ("DeviceError", "InputError", "OmicsgpuError"),
    "workflows.functions": ("dca", "feature_scores", "wavedec", "waverec"),
    "workflows.audit": ("Audit", "audit"),
    "model.model": ("Model",),
    "model.loading": ("load_model",),
    "model.explanation": ("Explanation",),
    "workflows.explain": ("explain",),
    "workflows.predict": ("predict",),
    "workflows.train": ("train",),
    "workflows.check": ("check",),
    "workflows.demo": ("demo",),
    "workflows.denoise": ("denoise",),
    "workflows.doctor": ("doctor",),
    "workflows.evaluate": ("Evaluation", "evaluate"),
    "workflows.markers": ("Markers", "markers"),
    "workflows.stores": ("convert", "simulate"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = ["__version__", *sorted(_HOMES)]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'omicsgpu' has no attribute {name!r}")
    return getattr(import_module(f"omicsgpu.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
