"""A model of a value or of survival, or of classes from several layers or with clinical columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import listing
from omicsgpu.methods.base import Predictor
from omicsgpu.methods.clinical import ClinicalModel
from omicsgpu.methods.heads import Head, SurvivalHead
from omicsgpu.methods.stacking import Joining
from omicsgpu.model import intake
from omicsgpu.model.joint_tables import (
    clinical_contributions,
    clinical_weights,
    joint_contributions,
    joint_weights,
)
from omicsgpu.model.landmarks import Verdict
from omicsgpu.model.model import Assessment, Model
from omicsgpu.model.prevalence import Prevalence
from omicsgpu.model.runs import Runs
from omicsgpu.options import CLINICAL, MAIN_LAYER


@dataclass(frozen=True, eq=False)
class JointRuns(Runs):
    """The main matrix's runs, with those of the further layers and the covariates' terms × samples."""

    layers: Mapping[str, Runs] = field(default_factory=dict)
    covariates: np.ndarray | None = None
    messages: Sequence[str] = ()

    @property
    def matrices(self) -> dict[str, Runs]:
        return {MAIN_LAYER: self, **self.layers}

    def notices(self, verdict: Verdict) -> list[str]:
        return [*self.messages, *super().notices(verdict)]

    def among(self, places: np.ndarray) -> "JointRuns":
        return replace(
            super().among(places),
            layers={name: runs.among(places) for name, runs in self.layers.items()},
            covariates=None if self.covariates is None else self.covariates[:, places],
        )


def _scored(runs: Runs) -> tuple[np.ndarray, Verdict, np.ndarray]:
    """One matrix's scores (samples × outputs), its verdict on the samples, and which had features filled in."""
    n_samples = runs.cohort.n_samples
    scores = np.empty((n_samples, len(runs.model.outputs)))
    verdict = Verdict.clear(n_samples)
    filled = np.zeros(n_samples, bool)
    for run in runs:
        scores[run.places] = cast(Predictor, run.classifier).scores(run.samples)
        verdict.other_laboratory[run.places] = run.verdict.other_laboratory
        verdict.far[run.places] = run.verdict.far
        filled[run.places] = run.is_filled
    return scores, verdict, filled


def _part(about: dict[str, Any], name: str, parts: Sequence[Any]) -> Model:
    """One further layer's own model."""
    cohort = about["cohort"] | about["cohort"]["layers"][name]
    return Model(about | {"cohort": cohort, "settings": {"measure": None}}, *parts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointModel(Model):
    """Its score is a weighted sum of its parts' scores. The fields that every `Model` has are the main matrix's.

    Attributes:
        layers: for each further layer in `about`, those fields in the order of `PARTS`.
    """

    joining: Joining
    layers: Sequence[Sequence[Any]] = ()
    clinical: ClinicalModel | None = None

    @property
    def matrices(self) -> dict[str, Model]:
        """Each layer's own model, which gives one part of the score."""
        main = Model(**{each.name: getattr(self, each.name) for each in fields(Model)})
        named = zip(self.about["cohort"]["layers"], self.layers, strict=True)
        return {MAIN_LAYER: main} | {name: _part(self.about, name, parts) for name, parts in named}

    @property
    def head(self) -> Head | None:
        """What its scores mean, for a value or survival. It is None for classes."""
        return self.joining.reading.head

    @property
    def has_cut(self) -> bool:
        return self.joining.reading.cut is not None

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"joining": self.joining, "layers": self.layers, "clinical": self.clinical}

    def runs(
        self,
        cohort: Cohort,
        rows: np.ndarray,
        engine: Engine,
        allow_missing: bool = False,
        mix: np.ndarray | None = None,
    ) -> JointRuns:
        layers = {}
        for name, model in list(self.matrices.items())[1:]:
            layer = replace(cohort.layers[name], sheet=cohort.sheet, roles=cohort.roles)
            with intake.naming_layer(name):
                own = intake.locate_features(model, layer, allow_missing)
            layers[name] = Runs(model, layer, own, engine, allow_missing, mix)
        covariates = None
        messages: list[str] = []
        if self.clinical is not None:
            covariates, messages = self.clinical.coding.read(cohort)
            if blank := cohort.sample_ids[np.isnan(covariates).any(axis=0)].tolist():
                messages.append(f"Blank covariates get their training means, in {listing(blank)}.")
            for column, is_far in zip(
                self.clinical.coding.columns, self.clinical.is_far(covariates), strict=True
            ):
                if is_far.any():
                    messages.append(
                        f"The covariate {column!r} lies far outside its range in training, in "
                        f"{listing(cohort.sample_ids[is_far])}. It counts as the end of that range. Check its units."
                    )
        main = self.matrices[MAIN_LAYER]
        return JointRuns(main, cohort, rows, engine, allow_missing, mix, None, layers, covariates, messages)

    def assess(self, runs: Runs, prevalence: Prevalence | None = None) -> Assessment:
        assert isinstance(runs, JointRuns)
        coefficients = self.joining.by_part
        scores = np.full((runs.cohort.n_samples, len(self.outputs)), self.joining.offset)
        verdict = Verdict.clear(len(scores))
        filled = np.zeros(len(scores), bool)
        is_judged = False
        for name, own in runs.matrices.items():
            if name in coefficients:
                with intake.naming_layer(name):
                    own_scores, own_verdict, own_filled = _scored(own)
                scores += coefficients[name] * own_scores
                verdict = Verdict(
                    verdict.other_laboratory | own_verdict.other_laboratory, verdict.far | own_verdict.far
                )
                filled |= own_filled
                is_judged |= own.bridge is not None
        if CLINICAL in coefficients:
            assert self.clinical is not None and runs.covariates is not None
            scores += coefficients[CLINICAL] * self.clinical.scores(runs.covariates)
        prediction = self.joining.reading.prediction(scores)
        prediction = self._under_priors(prediction, prevalence, verdict if is_judged else None)
        return Assessment(prediction, verdict, filled)

    def _flags(self, runs: Runs, assessment: Assessment) -> dict[str, list[bool]]:
        assert isinstance(runs, JointRuns)
        flags = super()._flags(runs, assessment)
        if self.clinical is not None and runs.covariates is not None:
            flags["covariate_out_of_range"] = [any(own) for own in self.clinical.is_far(runs.covariates).T]
        return flags

    def _columns(self, assessment: Assessment, times: Sequence[float] | None) -> dict[str, np.ndarray]:
        if not isinstance(self.head, SurvivalHead):
            if times is not None or self.head is None:
                return super()._columns(assessment, times)
            return self.head.columns(assessment.prediction.scores[:, 0])
        scores = assessment.prediction.scores[:, 0]
        chosen = self.head.usual_times if times is None else self.head.checked(times)
        survival = self.head.survival(scores, chosen)
        return self.head.columns(scores) | {
            f"survival_{time:.10g}": column for time, column in zip(chosen, survival.T, strict=True)
        }

    def formula(self) -> pd.DataFrame | None:
        return super().formula() if len(self.joining.parts) == 1 else None

    def weights(self) -> pd.DataFrame:
        tables = {name: model.weights() for name, model in self.matrices.items()}
        if self.clinical is not None:
            tables[CLINICAL] = clinical_weights(self.clinical, self.explainer.contrasts)
        return joint_weights(tables, self.joining)

    def contributions(self, runs: Runs, top: int) -> pd.DataFrame:
        assert isinstance(runs, JointRuns)
        tables = {name: own.model.contributions(own, top) for name, own in runs.matrices.items()}
        if self.clinical is not None and runs.covariates is not None:
            tables[CLINICAL] = clinical_contributions(
                self.clinical, self.explainer.contrasts, runs.covariates, runs.cohort.sample_ids
            )
        return joint_contributions(tables, self.joining, top)
