"""A trained model, and what it says of new samples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.device.choice import Work
from omicsgpu.engine.running import Options, running, sorted_options
from omicsgpu.engine.stream import Engine
from omicsgpu.io.output import json_text
from omicsgpu.messages import InputError, notice, require_whole
from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.plda import PoissonModel
from omicsgpu.methods.classify.signature import Assay, LinearHead
from omicsgpu.methods.effects import Typical, effects_of
from omicsgpu.methods.operating_point import Cut
from omicsgpu.methods.thresholds import shifted
from omicsgpu.model import intake
from omicsgpu.model.batch_offsets import BatchOffsets
from omicsgpu.model.bridge import Bridge, tempered
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.explanation import Explainer, Explanation
from omicsgpu.model.file import write_model
from omicsgpu.model.landmarks import Verdict
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import ON_ITS_OWN, Preparation
from omicsgpu.model.prevalence import Prevalence, class_shares
from omicsgpu.model.runs import Run, Runs
from omicsgpu.options import MAIN_LAYER

PARTS = ("preparation", "classifier", "calibration", "novelty", "batches", "assay", "cut", "bridge")
EXPLAINED = 20


class Assessment(NamedTuple):
    """A model's prediction of some samples, its verdict on where they come from, and which had features filled in."""

    prediction: Prediction
    verdict: Verdict
    filled: np.ndarray

    @classmethod
    def in_order(cls, parts: Sequence["Assessment"], places: Sequence[np.ndarray]) -> "Assessment":
        order = np.argsort(np.concatenate(places))
        predictions, verdicts, filled = zip(*parts, strict=True)
        verdict = Verdict(*(np.concatenate(flags)[order] for flags in zip(*verdicts, strict=True)))
        return cls(Prediction.joined(predictions).take(order), verdict, np.concatenate(filled)[order])


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A predictor with all that it needs to score a new sample alone. Make one with `train` or `load_model`.

    Attributes:
        about: how it was trained: the cohort, settings, class priors, out-of-fold metrics, versions and notices.
        calibration: for a classifier that has none of its own.
        batches: where training centred batches.
        assay: how a panel that stands alone reads its features.
        cut: the threshold of an operating point.
        bridge: for samples from another laboratory, or in other units.
        annotated: the features' names under a later annotation. They are for showing, and are not saved.
        given_counts: whether training gave the classifier counts. Of those that are saved, only `plda` takes them.
    """

    about: dict[str, Any]
    preparation: Preparation
    classifier: Classifier
    calibration: Calibration | None
    novelty: Novelty | None
    batches: BatchOffsets | None = None
    assay: Assay | None = None
    cut: Cut | None = None
    bridge: Bridge | None = None
    annotated: FeatureNames | None = None
    given_counts: bool = False

    @property
    def outcome(self) -> str:
        """`classes`, `value` or `survival`."""
        return self.about["cohort"].get("outcome", "classes")

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a value or survival."""
        return tuple(self.about["cohort"].get("classes", ()))

    @property
    def outputs(self) -> tuple[str, ...]:
        """What its scores are of."""
        return self.classes or ("risk" if self.outcome == "survival" else "value",)

    @property
    def features(self) -> np.ndarray:
        return self.preparation.features

    @property
    def names(self) -> FeatureNames:
        return self.annotated or FeatureNames(self.features, self.preparation.genes, self.preparation.symbols)

    @property
    def takes_counts(self) -> bool:
        return self.given_counts or isinstance(self.classifier, PoissonModel)

    def with_annotation(self, annotation: Any) -> "Model":
        """With the genes and symbols of `--annotation`, if that is not None."""
        if annotation is None:
            return self
        from omicsgpu.io.annotation import annotated

        return replace(self, annotated=annotated(self.names, annotation, notice))

    def __repr__(self) -> str:
        outcome = f"classes={self.classes}" if self.classes else self.outcome
        return f"Model({self.about['settings']['method']!r}, {outcome}, {len(self.features):,} features)"

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARTS}

    def save(self, path: PathLike) -> None:
        prepare_file(path, [])
        write_model(path, json_text(self.about), self._parts())

    @cached_property
    def explainer(self) -> Explainer:
        assert self.novelty is not None
        return Explainer(
            effects_of(self.classifier),
            Typical(self.preparation.means, self.preparation.shares),
            self.novelty,
            self.names,
            self.outputs,
            self.about["cohort"].get("positive"),
            Explainer.power_of(self.classifier),
        )

    def _assess(self, run: Run, prevalence: Prevalence | None) -> Assessment:
        prediction = run.classifier.predict(run.samples)
        if run.cut is not None:
            prediction = run.cut.apply(prediction)
        if self.calibration is not None:
            prediction = self.calibration.apply(prediction)
        prediction = self._under_priors(prediction, prevalence, run.verdict if run.is_judged else None)
        return Assessment(prediction, run.verdict, np.full(len(run.places), run.is_filled))

    def _under_priors(
        self, prediction: Prediction, prevalence: Prevalence | None, verdict: Verdict | None
    ) -> Prediction:
        """At this prevalence, and less certain where there is a verdict against a sample. A threshold's calls stay."""
        priors = self.priors(prevalence)
        if prevalence is not None and prediction.probabilistic:
            scores = shifted(prediction, np.log(priors / self.priors(None))).scores
            prediction = replace(prediction, scores=scores, calls=prediction.calls if self.has_cut else None)
        return prediction if verdict is None else tempered(prediction, priors, verdict)

    @property
    def has_cut(self) -> bool:
        """Whether it was trained to an operating point."""
        return self.cut is not None

    def assess(self, runs: Runs, prevalence: Prevalence | None = None) -> Assessment:
        parts, places = zip(*((self._assess(run, prevalence), run.places) for run in runs), strict=True)
        return Assessment.in_order(parts, places)

    def mix(self, prevalence: Prevalence | None) -> np.ndarray:
        """The shares of the classes that recentring assumes."""
        if prevalence is not None:
            return self.priors(prevalence)
        sizes = np.array(list(self.about["cohort"]["classes" if self.classes else "strata"].values()))
        return sizes / sizes.sum()

    def priors(self, prevalence: Prevalence | None) -> np.ndarray:
        """The shares of the classes that the probabilities assume."""
        if prevalence is None:
            return np.array(list(self.about["priors"].values()))
        if not self.classes:
            raise InputError("--prevalence is for models of classes. Leave it out.")
        return class_shares(prevalence, self.classes, self.about["cohort"]["positive"])

    def runs(
        self,
        cohort: Cohort,
        rows: np.ndarray,
        engine: Engine,
        allow_missing: bool = False,
        mix: np.ndarray | None = None,
    ) -> Runs:
        return Runs(self, cohort, rows, engine, allow_missing, mix)

    @property
    def matrices(self) -> dict[str, "Model"]:
        """The model of each matrix that it reads."""
        return {MAIN_LAYER: self}

    @contextmanager
    def opened(
        self, data: Any, allow_missing: bool, options: Options, mix: np.ndarray | None = None
    ) -> Iterator[Runs]:
        reading, engine_options, _ = sorted_options(options)
        with running(**engine_options) as resources:
            cohort = intake.read_for(self, data, reading)
            rows = intake.locate_features(self, cohort, allow_missing)
            is_assumed = not (reading.get("scale") or isinstance(data, Cohort))
            if self.assay is not None and cohort.scale != "log" and is_assumed:
                intake.refuse_logs(self, cohort, rows)
            n_values = cohort.n_samples * len(rows)
            engine = resources.engine(
                Work(n_values, visits=n_values * (2 + len(self.classes))), cohort.n_samples
            )
            yield self.runs(cohort, rows, engine.locally(), allow_missing, mix)

    def formula(self) -> pd.DataFrame | None:
        """For a panel that stands alone: each `term`'s weight on its log2 value, in each scored class's log odds."""
        if self.assay is None:
            return None
        assert isinstance(self.classifier, Panel) and isinstance(self.classifier.head, LinearHead)
        terms = np.vstack([self.classifier.head.weights, self.classifier.head.intercepts])
        columns = {name: terms @ contrast for name, contrast in self.explainer.contrasts.items()}
        names = {title: [*column, ""] for title, column in self.names.columns().items()}
        table = pd.DataFrame({"term": [*self.features.tolist(), "(intercept)"], **names})
        return pd.concat([table, pd.DataFrame(columns)], axis=1)

    def formula_threshold(self) -> float | None:
        """The log odds of `formula` above which the call is the positive class, if an operating point moved them."""
        if self.assay is None or self.cut is None:
            return None
        assert isinstance(self.classifier, Panel) and isinstance(self.classifier.head, LinearHead)
        least = self.classifier.head.least
        kept = 1 / (1 + np.exp(-self.cut.threshold))  # The probability of the kept class at the threshold.
        log_odds = float(np.log(max(kept - least, 1e-300) / max(1 - least - kept, 1e-300)))
        return log_odds if self.classes[self.cut.kept] == self.about["cohort"]["positive"] else -log_odds

    def explain(
        self,
        data: Any = None,
        *,
        top: int = EXPLAINED,
        allow_missing: bool = False,
        **options: Unpack[Options],
    ) -> Explanation:
        """Each feature's weight and importance; and with `data`, the `top` that moved each sample's score most."""
        require_whole("top", top, 1)
        if (annotation := options.pop("annotation", None)) is not None:
            return self.with_annotation(annotation).explain(
                data, top=top, allow_missing=allow_missing, **options
            )
        contributions = None
        if data is not None:
            with self.opened(data, allow_missing, options) as runs:
                contributions = self.contributions(runs, top)
        return Explanation(self.weights(), contributions, self.formula(), self.names)

    def weights(self) -> pd.DataFrame:
        """Those of `explain`."""
        return self.explainer.weights_table()

    def contributions(self, runs: Runs, top: int) -> pd.DataFrame:
        """Those of `explain`."""
        tables = []
        for run in runs:
            explainer = self.explainer
            if run.classifier is not self.classifier:
                explainer = replace(explainer, effects=effects_of(run.classifier))
            table = explainer.contributions_table(run.samples, runs.cohort.sample_ids[run.places], top)
            tables.append(table.set_axis(run.places.repeat(len(table) // len(run.places))))
        return pd.concat(tables).sort_index(kind="stable", ignore_index=True)

    def predict(
        self,
        data: Any,
        *,
        allow_missing: bool = False,
        prevalence: Prevalence | None = None,
        recentre: bool = False,
        times: Sequence[float] | None = None,
        **options: Unpack[Options],
    ) -> pd.DataFrame:
        """A row per sample: `sample`, `predicted`, `p_<class>`, and `flags`.

        A value has `predicted`, `low` and `high`. Survival has `score`, `risk_group` and `survival_<time>`.

        Args:
            data: a cohort, or anything that `read` takes. Features are matched by ID.
            allow_missing: give missing features their training means, and flag the samples that lacked them.
            prevalence: the positive class's expected share, or each class's. Without it, all are equally likely.
            recentre: centre a whole new cohort on itself, assuming `prevalence` or training's mix of classes.
            times: for survival, when to give the chance of no event so far. The default is three round times.
        """
        mix = self.mix(prevalence) if recentre else None
        with self.opened(data, allow_missing, options, mix) as runs:
            return self.calls(runs, prevalence, times)[0]

    def _columns(self, assessment: Assessment, times: Sequence[float] | None) -> dict[str, np.ndarray]:
        if times is not None:
            raise InputError("--times is for models of survival. Leave it out.")
        prediction = assessment.prediction
        probabilities = {
            f"p_{name}": column for name, column in zip(self.classes, prediction.scores.T, strict=True)
        }
        return {"predicted": np.array(self.classes, object)[prediction.predicted], **probabilities}

    def _flags(self, runs: Runs, assessment: Assessment) -> dict[str, list[bool]]:
        """For each flag, whether each sample has it."""
        cohort = runs.cohort
        other_scale = (
            runs.bridge is None
            and self.preparation.normalize not in ("rank", ON_ITS_OWN)
            and cohort.scale != self.preparation.scale
        )
        return {
            "far_from_training": assessment.verdict.far.tolist(),
            "other_laboratory": assessment.verdict.other_laboratory.tolist(),
            "missing_features": assessment.filled.tolist(),
            "other_scale": [other_scale] * cohort.n_samples,
            "denoised": [cohort.denoised] * cohort.n_samples,
        }

    def calls(
        self, runs: Runs, prevalence: Prevalence | None, times: Sequence[float] | None = None
    ) -> tuple[pd.DataFrame, list[str]]:
        """The table of `predict`, and its notices."""
        cohort = runs.cohort
        assessment = self.assess(runs, prevalence)
        messages = runs.notices(assessment.verdict)
        if runs.mix is not None:
            assumed = (
                f"training's mix of {'classes' if self.classes else 'outcomes'}"
                if prevalence is None
                else "the prevalence that was given"
            )
            messages.append(f"The samples were centred on their own mean, which assumes {assumed}.")
        flagged = self._flags(runs, assessment)
        table = pd.DataFrame(
            {
                "sample": cohort.sample_ids,
                **self._columns(assessment, times),
                "flags": [";".join(compress(flagged, own)) for own in zip(*flagged.values(), strict=True)],
            }
        )
        return table, list(map(notice, messages))
