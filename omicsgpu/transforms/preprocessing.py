"""All that stands between a cohort's values and the methods: thinning, normalisation and batch centring."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.outcome import Outcome, as_outcome
from omicsgpu.engine.thinning import common_depths
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.batch_centring import BatchCentring, n_terms
from omicsgpu.transforms.normalisation import fit_on_all, transform_named
from omicsgpu.transforms.scaling import Scaling


@dataclass(frozen=True, eq=False)
class TrainingSets:
    """Training sets in `parts`, one for each common depth that some of them chose. There is nearly always one.

    Attributes:
        problems: for each part, the positions of its training sets.
    """

    parts: list[Folds]
    problems: list[np.ndarray]

    def held_out_order(self) -> np.ndarray:
        """What puts the parts' held-out samples, laid end to end, into the order of the training sets."""
        owners = [part.for_held_out(own) for own, part in zip(self.problems, self.parts, strict=True)]
        return np.argsort(np.concatenate(owners), kind="stable")


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """What is done to one matrix, before it is fitted to any training set.

    Attributes:
        thins: whether counts are thinned to a common depth.
        batches: the codes of the batches to centre; None for none.
    """

    normalize: str
    thins: bool = False
    batches: np.ndarray | None = None

    @property
    def n_terms(self) -> int:
        return 0 if self.batches is None else n_terms(self.batches)

    def _depths(self, study: Study, train: np.ndarray) -> list[float | None]:
        sizes = study.as_read.source.library_size
        if sizes is None or not self.thins:
            return [None] * len(train)
        return common_depths(sizes, train).tolist()

    def _centred(self, folds: Folds) -> Folds:
        if self.batches is None:
            return folds
        return replace(folds, transform=BatchCentring.of(folds, self.batches))

    def fit(
        self, study: Study, outcome: Outcome | np.ndarray, groups: np.ndarray, train: np.ndarray
    ) -> TrainingSets:
        """Fit to each row of `train`. `outcome` is as in `Folds.of`."""
        depths = self._depths(study, train)
        transform = transform_named(self.normalize)
        parts = []
        problems = []
        for depth in dict.fromkeys(depths):
            own = np.flatnonzero([each == depth for each in depths])
            own_outcome = as_outcome(outcome).rows(own)
            folds = Folds.of(study.thinned(depth), transform, own_outcome, groups, train[own])
            parts.append(self._centred(folds))
            problems.append(own)
        return TrainingSets(parts, problems)

    def whole_study(self, study: Study) -> Study:
        """The study, thinned as it is when all its samples train."""
        [depth] = self._depths(study, np.ones((1, study.source.n_samples), bool))
        return study.thinned(depth)

    def fit_whole(
        self, study: Study, outcome: Outcome | np.ndarray, groups: np.ndarray
    ) -> tuple[Scaling | None, Folds]:
        """The cohort as one training set, and the reference that its normalisation froze."""
        scaling, samples = fit_on_all(self.whole_study(study), self.normalize)
        return scaling, self._centred(Folds.whole(samples, outcome, groups))
