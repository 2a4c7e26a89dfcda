"""Fitting the parts of joint models on a whole cohort, each once, and joining them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from omicsgpu.methods.clinical import Clinical, ClinicalModel
from omicsgpu.methods.lineup import Entry
from omicsgpu.methods.operating_point import Aim
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.methods.stacking import Joining
from omicsgpu.model.fitting import WholeCohort, fit_model
from omicsgpu.model.joint import JointModel
from omicsgpu.model.model import PARTS
from omicsgpu.options import CLINICAL, MAIN_LAYER
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform


@dataclass(frozen=True, eq=False)
class JointFits:
    """`wholes` are by layer. `methods` and `specs` are by the `base` of the entries."""

    wholes: Mapping[str, WholeCohort]
    methods: Mapping[str, Any]
    specs: Mapping[str, MethodSpec]
    clinical: Clinical | None
    aim: Aim | None
    _fitted: dict[str, dict[str, tuple[list[Any], np.ndarray]]] = field(default_factory=dict, init=False)

    @cached_property
    def _folds(self) -> Folds:
        main = self.wholes[MAIN_LAYER].folds
        return replace(main, transform=Transform())

    @cached_property
    def _clinical(self) -> tuple[ClinicalModel, np.ndarray]:
        assert self.clinical is not None
        return self.clinical.fit(self._folds), self.clinical.cross_fitted(self._folds)

    def _on_layers(self, base: str) -> dict[str, tuple[list[Any], np.ndarray]]:
        """For each layer, the `PARTS` of its own model, and its cross-fitted scores."""
        if base not in self._fitted:
            method = self.methods[base]
            self._fitted[base] = {}
            for name, whole in self.wholes.items():
                model = fit_model(whole, self.specs[base], method)
                self._fitted[base][name] = (
                    [getattr(model, part) for part in PARTS],
                    method.cross_fitted(whole.folds),
                )
        return self._fitted[base]

    def model(self, entry: Entry) -> JointModel:
        """As yet with nothing in `about`. It has every layer's model, also of those that the entry leaves out."""
        fitted = self._on_layers(entry.base)
        scores = {name: fitted[name][1] for name in entry.layers}
        clinical = None
        if entry.clinical:
            clinical, scores[CLINICAL] = self._clinical
        main, *layers = (parts for parts, _ in fitted.values())
        joining = Joining.fit(self._folds, scores, self.aim)
        return JointModel({}, *main, joining=joining, layers=layers, clinical=clinical)
