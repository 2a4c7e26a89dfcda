"""The few values that a result keeps for its figures. They are for display, and feed no result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.roles import entries_for
from omicsgpu.device.arrays import to_host
from omicsgpu.differential.voom import Trend
from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import denoising
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.transforms.sample_order import unlabelled_order

MOST_MARKERS = 40
_SIGNAL_SAMPLES = 256
_SIGNAL_CANDIDATES = 64
_TREND_POINTS = 20_000


def spaced(n_items: int, limit: int) -> np.ndarray:
    """At most `limit` positions, evenly spread.

    >>> spaced(10, 4), spaced(2, 4)
    (array([0, 3, 6, 9]), array([0, 1]))
    """
    return np.linspace(0, n_items - 1, min(n_items, limit)).round().astype(int)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Some features' normalised values, samples × features, with the samples' labels."""

    names: np.ndarray
    values: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Signals:
    """Three features in some samples, with those samples' Gram matrix over all features."""

    profiles: Profiles
    gram: np.ndarray
    settings: DCASettings

    @classmethod
    def of(cls, study: Study, labels: np.ndarray, settings: DCASettings) -> "Signals":
        """From the Gram matrix that `dca-svm` left in the study, and the most variable of a few features."""
        source = study.source
        assert source.feature_ids is not None
        samples = spaced(source.n_samples, _SIGNAL_SAMPLES)
        features = spaced(source.n_features, _SIGNAL_CANDIDATES)
        values = new_samples(study).values(features)[samples]
        chosen = np.argsort(-values.var(axis=0), kind="stable")[:3]
        profiles = Profiles(source.feature_ids[features[chosen]], values[:, chosen], labels[samples])
        gram = to_host(new_samples(study).gram(settings.gram, samples))
        level = min(settings.level_for(source.n_samples), (len(samples) - 1).bit_length())
        return cls(profiles, gram, replace(settings, level=level))

    def series(self) -> tuple[Profiles, np.ndarray]:
        """The samples in the order that DCA gives them without labels, and their denoised values."""
        order = unlabelled_order(self.gram)
        before = Profiles(self.profiles.names, self.profiles.values[order], self.profiles.labels[order])
        return before, denoising(self.gram[np.ix_(order, order)], "given", self.settings)(before.values.T).T


@dataclass(frozen=True, eq=False)
class EvaluationExhibits:
    """What an evaluation keeps.

    Attributes:
        names: for each title in the results, the name of the method behind it; "" for an estimator.
        batches: the batch of each of the validation's samples.
    """

    validation: Validation
    names: dict[str, str]
    batches: np.ndarray | None
    signals: Signals | None

    @classmethod
    def of(
        cls,
        validation: Validation,
        predicted: Cohort,
        specs: Mapping[str, MethodSpec],
        signals: Callable[[], Signals],
    ) -> "EvaluationExhibits":
        names = {title: spec.name for title, spec in specs.items()}
        batches = entries_for(predicted, "batch")[1]
        return cls(validation, names, batches, signals() if "dca-svm" in names.values() else None)


@dataclass(frozen=True, eq=False)
class MarkerExhibits:
    """The best features' values, and voom's trend where the values are counts."""

    profiles: Profiles
    trend: Trend | None

    @classmethod
    def of(
        cls, samples: Samples, labels: np.ndarray, ranked: np.ndarray, top: int, trend: Trend | None
    ) -> "MarkerExhibits":
        names = samples.study.source.feature_ids
        best = ranked[: min(max(top, 3), MOST_MARKERS)]
        assert names is not None
        if trend is not None:
            shown = spaced(len(trend.means), _TREND_POINTS)
            trend = replace(trend, means=trend.means[shown], spreads=trend.spreads[shown])
        return cls(Profiles(names[best], samples.values(best), labels), trend)
