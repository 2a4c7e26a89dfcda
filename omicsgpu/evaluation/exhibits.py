"""The few values that a result keeps for its figures. They are for display, and feed no result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.design import Design
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import Outcome
from omicsgpu.data.roles import entries_for
from omicsgpu.device.arrays import Array, to_host
from omicsgpu.device.threads import one_blas_thread
from omicsgpu.differential.voom import Trend
from omicsgpu.engine.gram import GramSummary
from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.spec import MethodSpec
from omicsgpu.primitives.eigen import double_centred
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.batch_centring import uncentred
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import denoising
from omicsgpu.transforms.normalisation import new_samples
from omicsgpu.transforms.sample_order import unlabelled_order

MOST_MARKERS = 40
_MOST_EXONS = 60
_MAP_SAMPLES = 1000
_MAP_VALUES = 1 << 18
_MAP_LEAST_FEATURES = 500
_SIGNAL_SAMPLES = 256
_SIGNAL_CANDIDATES = 64
_TREND_POINTS = 20_000


def spaced(n_items: int, limit: int) -> np.ndarray:
    """At most `limit` positions, evenly spread.

    >>> spaced(10, 4), spaced(2, 4)
    (array([0, 3, 6, 9]), array([0, 1]))
    """
    return np.linspace(0, n_items - 1, min(n_items, limit)).round().astype(int)


def class_members(labels: np.ndarray, n_classes: int, limit: int) -> list[np.ndarray]:
    """Each class's samples, thinned to an equal part of `limit` if there are more than that in all."""
    members = [np.flatnonzero(labels == label) for label in range(n_classes)]
    return members if len(labels) <= limit else [own[spaced(len(own), limit // n_classes)] for own in members]


def _drawn_by_id(ids: np.ndarray, features: np.ndarray, limit: int) -> np.ndarray:
    """Some of these features, as if at random, but the same ones in any order of the file."""
    if len(features) <= limit:
        return features
    pieces = (ids[features[span]].astype(object) for span in spans((len(features), 32)))
    hashes = np.concatenate([pd.util.hash_array(piece, categorize=False) for piece in pieces])
    chosen = np.argpartition(hashes, limit)[:limit]
    return features[chosen]


def _natural_key(name: str) -> list[str | int]:
    """
    >>> sorted(["E10", "E9", "chr2:100", "chr2:99"], key=_natural_key)
    ['E9', 'E10', 'chr2:99', 'chr2:100']
    """
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


@dataclass(frozen=True, eq=False)
class SampleMap:
    """What a PCA of the samples needs: some samples' inner products over `n_features`, before any batch is centred."""

    gram: Array
    n_features: int
    labels: np.ndarray
    batches: np.ndarray | None
    classes: tuple[str, ...]

    @classmethod
    def of(cls, samples: Samples, design: Design, features: np.ndarray | None = None) -> "SampleMap":
        """From the study's Gram matrix if it has one, and otherwise from a few of `features`, so as to add no pass."""
        cohort = design.cohort
        samples = uncentred(samples)
        shown = np.sort(np.concatenate(class_members(design.labels, len(design.classes), _MAP_SAMPLES)))
        if samples.study.has(GramSummary()):
            n_features = cohort.n_features
            gram = samples.gram(GramSummary(), shown)
        else:
            features = np.arange(cohort.n_features) if features is None else features
            limit = max(_MAP_LEAST_FEATURES, _MAP_VALUES // cohort.n_samples)
            values = samples.values(_drawn_by_id(cohort.feature_ids, features, limit))[shown]
            n_features = values.shape[1]
            gram = double_centred(values @ values.T)
        batches = entries_for(cohort, "batch")[1]
        batches = None if batches is None else batches[shown]
        return cls(gram, n_features, design.labels[shown], batches, design.classes)

    def components(self, n_components: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples' scores on the first components, and each component's share of the variance."""
        from scipy.linalg import eigh

        gram = to_host(self.gram)
        size = len(gram)
        with one_blas_thread():
            squares, vectors = eigh(gram, subset_by_index=(max(0, size - n_components), size - 1))
        squares = np.maximum(squares[::-1], 0)
        vectors = vectors[:, ::-1]
        signs = np.sign((vectors**3).sum(axis=0) + 1e-9)
        return vectors * signs * np.sqrt(squares), squares / max(gram.trace(), 1e-300)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Some features' normalised values, samples × features, with the features' titles and the samples' labels."""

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
    def of(cls, study: Study, design: Design, settings: DCASettings) -> "Signals":
        """From the Gram matrix that `dca-svm` left in the study, and the most variable of a few features."""
        source = study.source
        samples = spaced(source.n_samples, _SIGNAL_SAMPLES)
        features = spaced(source.n_features, _SIGNAL_CANDIDATES)
        values = new_samples(study).values(features)[samples]
        chosen = np.argsort(-values.var(axis=0), kind="stable")[:3]
        names = FeatureNames.of(design.cohort).take(features[chosen])
        profiles = Profiles(names.titles(), values[:, chosen], design.labels[samples])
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
    sample_map: SampleMap

    @classmethod
    def of(
        cls, validation: Validation, predicted: Cohort, specs: Mapping[str, MethodSpec], sample_map: SampleMap
    ) -> "EvaluationExhibits":
        names = {title: spec.name for title, spec in specs.items()}
        return cls(validation, names, entries_for(predicted, "batch")[1], sample_map)


@dataclass(frozen=True, eq=False)
class GeneProfile:
    """The log values of the exons of a marker's gene, in the natural order of their IDs.

    Attributes:
        gene: its symbol, or else its ID.
        exons: those nearest the marker, of the `n_exons` that the gene has.
        marker: the marker's place among `exons`.
    """

    gene: str
    exons: Profiles
    marker: int
    n_exons: int

    @classmethod
    def of(cls, samples: Samples, design: Design, feature: int) -> "GeneProfile | None":
        """None unless the feature shares its gene with others."""
        cohort = design.cohort
        if cohort.genes is None or not cohort.genes[feature]:
            return None
        gene = cohort.genes[feature]
        exons = np.flatnonzero(cohort.genes == gene).tolist()
        if len(exons) < 2:
            return None
        exons.sort(key=lambda exon: _natural_key(cohort.feature_ids[exon]))
        place = exons.index(feature)
        start = max(0, min(place - _MOST_EXONS // 2, len(exons) - _MOST_EXONS))
        shown = np.array(exons[start : start + _MOST_EXONS])
        unranked = samples.study.unranked
        logs = samples if unranked is None else new_samples(unranked)
        profiles = Profiles(cohort.feature_ids[shown], logs.values(shown), design.labels)
        symbol = "" if cohort.symbols is None else cohort.symbols[feature]
        return cls(symbol or gene, profiles, place - start, len(exons))


@dataclass(frozen=True, eq=False)
class MarkerExhibits:
    """The best features' values, for classes the very best one's gene, and voom's trend where the values are counts."""

    profiles: Profiles
    gene: GeneProfile | None
    trend: Trend | None
    sample_map: SampleMap
    outcome: Outcome

    @classmethod
    def of(
        cls, samples: Samples, design: Design, ranked: np.ndarray, top: int, trend: Trend | None
    ) -> "MarkerExhibits":
        best = ranked[: min(max(top, 3), MOST_MARKERS)]
        titles = FeatureNames.of(design.cohort).take(best).titles()
        profiles = Profiles(titles, samples.values(best), design.labels)
        if trend is not None:
            shown = spaced(len(trend.means), _TREND_POINTS)
            trend = replace(trend, means=trend.means[shown], spreads=trend.spreads[shown])
        gene = GeneProfile.of(samples, design, int(best[0])) if design.outcome.kind == "classes" else None
        return cls(profiles, gene, trend, SampleMap.of(samples, design, ranked), design.outcome)
