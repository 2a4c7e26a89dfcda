"""A trained model, and what it says of new samples."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.alignment import MISSING, locate
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.data.store import is_store
from omicsgpu.device.choice import Work
from omicsgpu.engine.running import Options, running, sorted_options
from omicsgpu.engine.stream import Engine
from omicsgpu.io.output import json_text
from omicsgpu.io.read import read
from omicsgpu.messages import InputError, counted, listing, notice
from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.model.batch_offsets import UNKNOWN, BatchOffsets
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.file import read_model, write_model
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation

_PARTS = ("preparation", "classifier", "calibration", "novelty", "batches")


class Assessment(NamedTuple):
    """A model's prediction of some samples; and for each, whether it lies far out, and had features filled in."""

    prediction: Prediction
    far: np.ndarray
    filled: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier with all that it needs to score a new sample alone. Make one with `train` or `load_model`.

    Attributes:
        about: how it was trained: the cohort, settings, class priors, out-of-fold metrics, versions and notices.
        calibration: for a classifier that has none of its own.
        batches: where training centred batches.
    """

    about: dict[str, Any]
    preparation: Preparation
    classifier: Classifier
    calibration: Calibration | None
    novelty: Novelty | None
    batches: BatchOffsets | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.about["cohort"]["classes"])

    @property
    def features(self) -> np.ndarray:
        return self.preparation.features

    def __repr__(self) -> str:
        return f"Model({self.about['settings']['method']!r}, classes={self.classes}, {len(self.features):,} features)"

    def save(self, path: PathLike) -> None:
        prepare_file(path, [])
        write_model(path, json_text(self.about), {name: getattr(self, name) for name in _PARTS})

    def batch_notice(self, cohort: Cohort) -> str | None:
        """What must be said if some of these samples are taken to be of a training batch."""
        if self.batches is None or (places := self.batches.places(cohort)).max() == UNKNOWN:
            return None
        names = self.batches.names[np.unique(places[places != UNKNOWN])]
        return (
            f"Samples of the batches {listing(names)} are centred as training's batches of those names were. "
            "If only the names are the same, rename them."
        )

    def assess(self, cohort: Cohort, rows: np.ndarray, engine: Engine, *, allow_missing: bool) -> Assessment:
        """Score each sample alone. `rows` are this model's features in the cohort."""
        places = None if self.batches is None else self.batches.places(cohort)
        predictions = []
        far = np.zeros(cohort.n_samples, bool)
        filled = np.zeros(cohort.n_samples, bool)
        run = slice(0, 0)
        for samples, present in self.preparation.samples(cohort, rows, engine):
            run = slice(run.stop, run.stop + len(samples))
            if not (allow_missing or present.all()):
                raise InputError(
                    f"Sample {cohort.sample_ids[run.start]!r} has no value for {listing(self.features[~present])}. "
                    "Use --allow-missing to fill in their training means."
                )
            filled[run] = not present.all()
            if self.novelty is not None:
                far[run] = self.novelty.is_far(samples)
            if self.batches is not None and places is not None:
                samples = self.batches.centred(samples, places[run])
            predictions.append(self.classifier.predict(samples))
        prediction = Prediction.joined(predictions)
        return Assessment(
            prediction if self.calibration is None else self.calibration.apply(prediction), far, filled
        )

    def _read(self, data: Any, reading: dict[str, Any]) -> Cohort:
        """Files are taken to be on the training scale, so that no other sample's values decide a sample's.

        After training on whole counts, `read` finds whole counts by itself, and asks what fractions are.
        """
        knows_scale = isinstance(data, Cohort) or (isinstance(data, str | os.PathLike) and is_store(data))
        if self.preparation.normalize == "rank":
            reading = {"default_scale": "log", **reading}
        elif not knows_scale and not self.about["cohort"].get("whole_counts"):
            reading = {**reading, "scale": reading.get("scale") or self.preparation.scale}
        keep_logs = self.preparation.scale == "log"
        reading = {**reading, "known_features": self.features, "keep_missing": True, "keep_logs": keep_logs}
        if measure := not knows_scale and not reading.get("measure") and self.about["settings"]["measure"]:
            # Files that offer the measure used in training are read by it. Others have only one to offer.
            with suppress(InputError):
                return read(data, **{**reading, "measure": measure})
        return read(data, **reading)

    def _locate(self, cohort: Cohort, allow_missing: bool) -> np.ndarray:
        rows = locate(self.features, cohort)
        missing = self.features[rows == MISSING]
        lacking = f"The data lacks {len(missing):,} of the model's {counted(len(rows), 'feature')}"
        if len(missing) == len(rows):
            raise InputError(
                f"{lacking}. The model has {listing(missing, 3)}; the data has {listing(cohort.feature_ids, 3)}. "
                "Give data with the same kind of IDs."
            )
        if len(missing) and not allow_missing:
            raise InputError(
                f"{lacking}: {listing(missing)}. Use --allow-missing to fill in their training means."
            )
        if len(missing):
            notice(f"{lacking}, which get their training means: {listing(missing)}.")
        return rows

    def predict(self, data: Any, *, allow_missing: bool = False, **options: Unpack[Options]) -> pd.DataFrame:
        """A row per sample: `sample`, `predicted`, `p_<class>` under equal priors, and `flags`.

        Args:
            data: a cohort, or anything that `read` takes. Features are matched by ID.
            allow_missing: give missing features their training means, and flag the samples that lacked them.
        """
        reading, engine_options, _ = sorted_options(options)
        with running(**engine_options) as resources:
            cohort = self._read(data, reading)
            rows = self._locate(cohort, allow_missing)
            n_values = cohort.n_samples * len(rows)
            engine = resources.engine(Work(n_values, visits=n_values * (2 + len(self.classes))))
            prediction, far, filled = self.assess(cohort, rows, engine.locally(), allow_missing=allow_missing)
        if message := self.batch_notice(cohort):
            notice(message)
        other_scale = self.preparation.normalize != "rank" and cohort.scale != self.preparation.scale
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
