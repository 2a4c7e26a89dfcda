"""A trained model, and what it says of new samples."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, Unpack

import numpy as np
import pandas as pd

from omicsgpu.data.alignment import MISSING, locate
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, prepare_file
from omicsgpu.data.store import is_store
from omicsgpu.device.choice import Work
from omicsgpu.engine.running import Options, running, sorted_options
from omicsgpu.io.output import json_text
from omicsgpu.io.read import read
from omicsgpu.messages import InputError, counted, listing, notice
from omicsgpu.methods.base import Classifier, Prediction
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.file import read_model, write_model
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation
from omicsgpu.study.study import Samples

_PARTS = ("preparation", "classifier", "calibration", "novelty")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier with all that it needs to score a new sample alone. Make one with `train` or `load_model`.

    Attributes:
        about: how it was trained: the cohort, settings, class priors, out-of-fold metrics, versions and notices.
        calibration, novelty: a model from `train` has both.
    """

    about: dict[str, Any]
    preparation: Preparation
    classifier: Classifier
    calibration: Calibration | None
    novelty: Novelty | None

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

    def scores(self, samples: Samples) -> Prediction:
        """For samples that `preparation` has made ready."""
        prediction = self.classifier.predict(samples)
        return prediction if self.calibration is None else self.calibration.apply(prediction)

    def _read(self, data: Any, reading: dict[str, Any]) -> Cohort:
        """Files are taken to be on the training scale, so that no other sample's values decide a sample's."""
        knows_scale = isinstance(data, Cohort) or (isinstance(data, str | os.PathLike) and is_store(data))
        if self.preparation.normalize == "rank":
            reading = {"default_scale": "log", **reading}
        elif not knows_scale:
            reading = {**reading, "scale": reading.get("scale") or self.preparation.scale}
        reading = {**reading, "known_features": self.features, "keep_missing": True}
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
        scores = []
        far: list[bool] = []
        filled = []
        with running(**engine_options) as resources:
            cohort = self._read(data, reading)
            rows = self._locate(cohort, allow_missing)
            n_values = cohort.n_samples * len(rows)
            engine = resources.engine(Work(n_values, visits=n_values * (2 + len(self.classes))))
            for samples, present in self.preparation.samples(cohort, rows, engine.locally()):
                if not (allow_missing or present.all()):
                    raise InputError(
                        f"Sample {cohort.sample_ids[len(far)]!r} has no value for {listing(self.features[~present])}. "
                        "Use --allow-missing to fill in their training means."
                    )
                scores.append(self.scores(samples).scores)
                far += (
                    [False] * len(samples) if self.novelty is None else self.novelty.is_far(samples).tolist()
                )
                filled += [not present.all()] * len(samples)
        other_scale = self.preparation.normalize != "rank" and cohort.scale != self.preparation.scale
        flagged = {
            "far_from_training": far,
            "missing_features": filled,
            "other_scale": [other_scale] * len(far),
            "denoised": [cohort.denoised] * len(far),
        }
        if any(far):
            notice(
                f"Far from the training data, so not to be trusted: {listing(cohort.sample_ids[far])}. "
                "Check the tissue, the units and --scale."
            )
        prediction = Prediction(np.vstack(scores))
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
