"""A trained model, and what it says of new samples."""

from collections.abc import Iterator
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
from omicsgpu.messages import InputError, listing, notice, require_whole
from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.methods.classify.panel import Panel
from omicsgpu.methods.classify.signature import Assay, LinearHead
from omicsgpu.methods.effects import Typical, effects_of
from omicsgpu.methods.operating_point import Cut
from omicsgpu.methods.thresholds import shifted
from omicsgpu.model import intake
from omicsgpu.model.batch_offsets import UNNAMED, BatchOffsets
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.explanation import Explainer, Explanation
from omicsgpu.model.file import read_model, write_model
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import ON_ITS_OWN, Preparation
from omicsgpu.model.prevalence import Prevalence, class_shares
from omicsgpu.study.study import Samples

_PARTS = ("preparation", "classifier", "calibration", "novelty", "batches", "assay", "cut")
EXPLAINED = 20


class Assessment(NamedTuple):
    """A model's prediction of some samples; and for each, whether it lies far out, and had features filled in."""

    prediction: Prediction
    far: np.ndarray
    filled: np.ndarray


class _Run(NamedTuple):
    """Some consecutive samples, before and after their batches are centred."""

    span: slice
    samples: Samples
    centred: Samples
    is_filled: bool


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier with all that it needs to score a new sample alone. Make one with `train` or `load_model`.

    Attributes:
        about: how it was trained: the cohort, settings, class priors, out-of-fold metrics, versions and notices.
        calibration: for a classifier that has none of its own.
        batches: where training centred batches.
        assay: how a panel that stands alone reads its features.
        cut: the threshold of an operating point.
        annotated: the features' names under a later annotation. They are for showing, and are not saved.
    """

    about: dict[str, Any]
    preparation: Preparation
    classifier: Classifier
    calibration: Calibration | None
    novelty: Novelty | None
    batches: BatchOffsets | None = None
    assay: Assay | None = None
    cut: Cut | None = None
    annotated: FeatureNames | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.about["cohort"]["classes"])

    @property
    def features(self) -> np.ndarray:
        return self.preparation.features

    @property
    def names(self) -> FeatureNames:
        return self.annotated or FeatureNames(self.features, self.preparation.genes, self.preparation.symbols)

    def __repr__(self) -> str:
        return f"Model({self.about['settings']['method']!r}, classes={self.classes}, {len(self.features):,} features)"

    def save(self, path: PathLike) -> None:
        prepare_file(path, [])
        write_model(path, json_text(self.about), {name: getattr(self, name) for name in _PARTS})

    def batch_notice(self, cohort: Cohort) -> str | None:
        """What must be said if some of these samples are taken to be of a training batch."""
        if self.batches is None:
            return None
        places = self.batches.places(cohort)
        if places.max() < 0 and places.min() == UNNAMED and self.assay is None:
            return (
                "The model was trained on batches, and these samples name none. One that plainly comes from a "
                "training batch is centred as that was. A sheet with their batches is surer."
            )
        if places.max() < 0:
            return None
        names = self.batches.names[np.unique(places[places >= 0])]
        return (
            f"Samples of the batches {listing(names)} are centred as training's batches of those names were. "
            "If only the names are the same, rename them."
        )

    @cached_property
    def explainer(self) -> Explainer:
        assert self.novelty is not None
        return Explainer(
            effects_of(self.classifier),
            Typical(self.preparation.means, self.preparation.shares),
            self.novelty,
            self.names,
            self.classes,
            self.about["cohort"]["positive"],
            Explainer.power_of(self.classifier),
        )

    def _runs(self, cohort: Cohort, rows: np.ndarray, engine: Engine, allow_missing: bool) -> Iterator[_Run]:
        places = None if self.batches is None else self.batches.places(cohort)
        span = slice(0, 0)
        for samples, present in self.preparation.samples(cohort, rows, engine):
            span = slice(span.stop, span.stop + len(samples))
            if not present.all():
                name = cohort.sample_ids[span.start]
                lacking = f"Sample {name!r} has no value for {listing(self.features[~present])}"
                intake.require_enough(self, present, lacking)
                if not allow_missing:
                    raise InputError(f"{lacking}. Use --allow-missing to fill in their training means.")
            if self.assay is not None:
                samples = self.assay.read(samples)
            centred = samples
            if self.batches is not None and places is not None:
                own = places[span]
                if self.assay is None:
                    own = self.batches.recognised(samples, own, self.preparation.means)
                centred = self.batches.centred(samples, own)
            yield _Run(span, samples, centred, not present.all())

    def assess(
        self,
        cohort: Cohort,
        rows: np.ndarray,
        engine: Engine,
        *,
        allow_missing: bool,
        odds: np.ndarray | None = None,
    ) -> Assessment:
        """Score each sample alone.

        Args:
            rows: this model's features in the cohort.
            odds: what multiplies each class's probability, for another prevalence.
        """
        predictions = []
        far = np.zeros(cohort.n_samples, bool)
        filled = np.zeros(cohort.n_samples, bool)
        for run in self._runs(cohort, rows, engine, allow_missing):
            filled[run.span] = run.is_filled
            if self.novelty is not None:
                far[run.span] = self.novelty.is_far(run.samples)
            predictions.append(self.classifier.predict(run.centred))
        prediction = Prediction.joined(predictions)
        if self.cut is not None:
            prediction = self.cut.apply(prediction)
        if self.calibration is not None:
            prediction = self.calibration.apply(prediction)
        if odds is not None and prediction.probabilistic:
            calls = None if self.cut is None else prediction.calls
            prediction = replace(prediction, scores=shifted(prediction, np.log(odds)).scores, calls=calls)
        return Assessment(prediction, far, filled)

    def odds_for(self, prevalence: Prevalence | None) -> np.ndarray | None:
        """The `odds` of `assess`."""
        if prevalence is None:
            return None
        shares = class_shares(prevalence, self.classes, self.about["cohort"]["positive"])
        return shares / np.array(list(self.about["priors"].values()))

    @contextmanager
    def opened(
        self, data: Any, allow_missing: bool, options: Options
    ) -> Iterator[tuple[Cohort, np.ndarray, Engine]]:
        """The data, this model's features in it, and an engine."""
        reading, engine_options, _ = sorted_options(options)
        with running(**engine_options) as resources:
            cohort = intake.read_for(self, data, reading)
            rows = intake.locate_features(self, cohort, allow_missing)
            is_assumed = not (reading.get("scale") or isinstance(data, Cohort))
            if self.assay is not None and cohort.scale != "log" and is_assumed:
                intake.refuse_logs(self, cohort, rows)
            n_values = cohort.n_samples * len(rows)
            yield (
                cohort,
                rows,
                resources.engine(Work(n_values, visits=n_values * (2 + len(self.classes)))).locally(),
            )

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
            from omicsgpu.io.annotation import annotated

            names = annotated(self.names, annotation, notice)
            return replace(self, annotated=names).explain(
                data, top=top, allow_missing=allow_missing, **options
            )
        contributions = None
        if data is not None:
            with self.opened(data, allow_missing, options) as opened:
                contributions = self.contributions(*opened, top=top, allow_missing=allow_missing)
        return Explanation(self.explainer.weights_table(), contributions, self.formula(), self.names)

    def contributions(
        self, cohort: Cohort, rows: np.ndarray, engine: Engine, *, top: int, allow_missing: bool
    ) -> pd.DataFrame:
        """Those of `explain`, for what `opened` gave."""
        tables = [
            self.explainer.contributions_table(run.centred, cohort.sample_ids[run.span], top)
            for run in self._runs(cohort, rows, engine, allow_missing)
        ]
        return pd.concat(tables, ignore_index=True)

    def predict(
        self,
        data: Any,
        *,
        allow_missing: bool = False,
        prevalence: Prevalence | None = None,
        **options: Unpack[Options],
    ) -> pd.DataFrame:
        """A row per sample: `sample`, `predicted`, `p_<class>`, and `flags`.

        Args:
            data: a cohort, or anything that `read` takes. Features are matched by ID.
            allow_missing: give missing features their training means, and flag the samples that lacked them.
            prevalence: the positive class's expected share, or each class's. Without it, all are equally likely.
        """
        with self.opened(data, allow_missing, options) as opened:
            return self.calls(*opened, allow_missing=allow_missing, prevalence=prevalence)

    def calls(
        self,
        cohort: Cohort,
        rows: np.ndarray,
        engine: Engine,
        *,
        allow_missing: bool,
        prevalence: Prevalence | None,
    ) -> pd.DataFrame:
        """The table of `predict`, for what `opened` gave."""
        odds = self.odds_for(prevalence)
        prediction, far, filled = self.assess(cohort, rows, engine, allow_missing=allow_missing, odds=odds)
        if message := self.batch_notice(cohort):
            notice(message)
        other_scale = (
            self.preparation.normalize not in ("rank", ON_ITS_OWN) and cohort.scale != self.preparation.scale
        )
        flagged = {
            "far_from_training": far.tolist(),
            "missing_features": filled.tolist(),
            "other_scale": [other_scale] * len(far),
            "denoised": [cohort.denoised] * len(far),
        }
        if any(far):
            notice(
                f"Far from the training data, so not to be trusted: {listing(cohort.sample_ids[far])}. "
                "Check the tissue, the units and --scale."
            )
        return pd.DataFrame(
            {
                "sample": cohort.sample_ids,
                "predicted": np.array(self.classes, object)[prediction.predicted],
                **{
                    f"p_{name}": column
                    for name, column in zip(self.classes, prediction.scores.T, strict=True)
                },
                "flags": [";".join(compress(flagged, own)) for own in zip(*flagged.values(), strict=True)],
            }
        )


def load_model(path: PathLike) -> Model:
    """Open a file written by `train`. It holds arrays and JSON only, and runs no code."""
    about, parts = read_model(path, _PARTS)
    return Model(about, *parts)
