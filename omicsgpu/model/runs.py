"""A cohort's samples on their way to a model's classifier: normalised, judged, and brought across any shift."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from omicsgpu.data.alignment import MISSING
from omicsgpu.data.cohort import Cohort
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, listing
from omicsgpu.methods.base import Classifier
from omicsgpu.methods.operating_point import Cut
from omicsgpu.model import intake
from omicsgpu.model.bridge import FEWEST_FEATURES, Bridge, Deviations, Fallback
from omicsgpu.model.centring import Centring
from omicsgpu.model.landmarks import Verdict
from omicsgpu.model.preparation import Block
from omicsgpu.study.study import Samples

if TYPE_CHECKING:
    from omicsgpu.model.model import Model

FEWEST_RECENTRED = 10
_PLAINLY_FAR = 2.5
"""In multiples of the novelty's limit. It finds a shift that is spread thinly over all features."""


class Run(NamedTuple):
    """Some samples, as `classifier` takes them.

    Attributes:
        places: theirs in the cohort.
        is_filled: whether they lacked some features.
        is_judged: whether the verdict is that of the model's landmarks.
    """

    places: np.ndarray
    samples: Samples
    classifier: Classifier
    cut: Cut | None
    verdict: Verdict
    is_filled: bool
    is_judged: bool


@dataclass(frozen=True, eq=False)
class Runs:
    """A cohort's samples, cut into runs that have the same features and reach the classifier by the same way.

    Attributes:
        rows: the model's features in the cohort.
        mix: the shares of the classes that recentring assumes; None scores each sample alone.
        centring: that of a larger cohort, which these samples are centred with.
    """

    model: "Model"
    cohort: Cohort
    rows: np.ndarray
    engine: Engine
    allow_missing: bool = False
    mix: np.ndarray | None = None
    centring: Centring | None = None

    @cached_property
    def bridge(self) -> Bridge | None:
        """The model's, if the cohort has enough of its landmarks."""
        bridge = self.model.bridge
        return (
            bridge if bridge is not None and bridge.n_known(self.rows != MISSING) >= FEWEST_FEATURES else None
        )

    def __iter__(self) -> Iterator[Run]:
        for block, samples in self._blocks():
            verdict = self._verdict(block, samples)
            if self.mix is not None:
                yield self._recentred(block, samples, verdict)
                continue
            shifted = verdict.other_laboratory
            for chosen, make in ((~shifted, self._ordinary), (shifted, self._alone)):
                if chosen.all():
                    yield make(block, samples, verdict)
                elif chosen.any():
                    part = block.take(chosen)
                    yield make(part, self._normalised(part), Verdict(*(flags[chosen] for flags in verdict)))

    def notices(self, verdict: Verdict) -> list[str]:
        """What must be said of how these samples were scored."""
        ids = self.cohort.sample_ids
        messages = []
        if verdict.far.any():
            messages.append(
                f"Unlike anything in training, so their calls may mean nothing: {listing(ids[verdict.far])}. "
                f"Check the tissue and the {'platform' if self.bridge else 'units'}."
            )
        if self.mix is not None:
            return messages
        if verdict.other_laboratory.any():
            messages.append(
                f"From another laboratory, or in other units: {listing(ids[verdict.other_laboratory])}. "
                "Alone, each is scored by its ranks, and with less certainty. A whole cohort may take --recentre."
            )
        if self.model.batches is not None and self._batches is not None:
            ordinary = self._batches[~verdict.other_laboratory]
            messages += self.model.batches.notices(ordinary, recognises=self.bridge is not None)
        return messages

    def among(self, places: np.ndarray) -> Self:
        """The runs of some of the samples, which are scored as they are among all."""
        centring = None if self.mix is None else self._centring
        return replace(self, cohort=self.cohort.select(places), centring=centring)

    def _normalised(self, block: Block) -> Samples:
        samples = self.model.preparation.normalised(block, self.engine)
        return samples if self.model.assay is None else self.model.assay.read(samples)

    def _blocks(self) -> Iterator[tuple[Block, Samples]]:
        model = self.model
        for block in model.preparation.blocks(self.cohort, self.rows):
            if self.bridge is None:
                model.preparation.require_scale(block)
            if not block.present.all():
                lacking = (
                    f"Sample {block.names[0]!r} has no value for {listing(model.features[~block.present])}"
                )
                intake.require_enough(model, block.present, lacking)
                if self.bridge is not None and self.bridge.n_known(block.present) < FEWEST_FEATURES // 2:
                    raise InputError(f"{lacking}. It has too few values to be judged. Leave it out.")
                if not self.allow_missing:
                    raise InputError(f"{lacking}. Use --allow-missing to fill in their training means.")
            yield block, self._normalised(block)

    def _verdict(self, block: Block, samples: Samples) -> Verdict:
        model = self.model
        distances = np.zeros(len(samples)) if model.novelty is None else model.novelty.distances(samples)
        if self.bridge is None:
            return Verdict(np.zeros(len(samples), bool), distances > 1)
        other_laboratory, far = self.bridge.landmarks.judge(samples, block.present)
        lacks_counts = block.scale != "counts" and (
            model.takes_counts or model.preparation.scaling is not None
        )
        if model.preparation.normalize == "rank":
            # Ranks hide the units, which are the plainest sign of another laboratory.
            return Verdict(other_laboratory | (distances > 1), far)
        return Verdict(other_laboratory | lacks_counts | ((distances > _PLAINLY_FAR) & ~far), far)

    @cached_property
    def _batches(self) -> np.ndarray | None:
        return None if self.model.batches is None else self.model.batches.places(self.cohort)

    def _ordinary(self, block: Block, samples: Samples, verdict: Verdict) -> Run:
        model = self.model
        if model.batches is not None and self._batches is not None:
            own = self._batches[block.places]
            if self.bridge is not None:
                found = model.batches.recognised(samples, own, model.preparation.means, self.bridge.means)
                own = np.where(verdict.far, own, found)
            samples = model.batches.centred(samples, own)
        return self._run(block, samples, verdict, model)

    def _run(self, block: Block, samples: Samples, verdict: Verdict, scorer: "Model | Fallback") -> Run:
        is_filled = not block.present.all()
        return Run(
            block.places, samples, scorer.classifier, scorer.cut, verdict, is_filled, self.bridge is not None
        )

    @cached_property
    def _fallback(self) -> Fallback | None:
        return None if self.bridge is None else self.bridge.fallback

    @cached_property
    def _features(self) -> np.ndarray:
        """Those that are read of a sample which is not scored as it comes."""
        return getattr((self._fallback or self.model).classifier, "features", np.arange(len(self.rows)))

    def _moved(self, block: Block, verdict: Verdict, centre: np.ndarray, deviations: np.ndarray) -> Run:
        values = np.tile(centre[:, None], len(deviations))
        values[self._features] += deviations.T
        samples = Samples.of_logs(values, self.engine)
        if self.model.takes_counts:
            depth = self.bridge.depth if self.bridge else None
            depths = np.full(len(deviations), depth) if depth else block.values.sum(axis=0, dtype=np.float64)
            samples = self.model.preparation.as_counts(values, depths, self.engine)
        return self._run(block, samples, verdict, self._fallback or self.model)

    def _alone(self, block: Block, samples: Samples, verdict: Verdict) -> Run:
        assert self.bridge is not None
        deviations = self.bridge.alone(samples, block.present, self._features)
        return self._moved(block, verdict, self.bridge.middle, deviations)

    def _uncentred(self, block: Block, samples: Samples) -> Deviations:
        if self.bridge is None:
            return Deviations(samples.values(self._features), np.empty((len(samples), 0)))
        return self.bridge.deviations(samples, block.present, self._features)

    @cached_property
    def _centring(self) -> Centring:
        """It takes a pass of its own."""
        if self.cohort.n_samples < FEWEST_RECENTRED:
            raise InputError(
                f"--recentre needs {FEWEST_RECENTRED} or more samples, with a mix of classes, and there are "
                f"{self.cohort.n_samples}. Leave it out, and each sample is scored alone."
            )
        landmarks = np.empty(0, int) if self.bridge is None else self.bridge.landmarks.features
        features = np.r_[self._features, landmarks]
        parts = (
            (np.hstack(self._uncentred(block, samples)), block.present[features])
            for block, samples in self._blocks()
        )
        return Centring.of(parts, len(self._features), None if self.bridge is None else self.bridge.spread)

    @cached_property
    def _centre(self) -> np.ndarray:
        """Each feature's mean in a cohort of that mix."""
        known = self.bridge or self.model.novelty
        centre = self.model.preparation.means.copy() if known is None else known.means @ self.mix
        if self._fallback is not None:
            centre[self._features] = self._fallback.means @ self.mix
        return centre

    def _recentred(self, block: Block, samples: Samples, verdict: Verdict) -> Run:
        means, stretch = self.centring or self._centring
        deviations = stretch * (self._uncentred(block, samples).of_features - means)
        return self._moved(block, verdict, self._centre, deviations * block.present[self._features])
