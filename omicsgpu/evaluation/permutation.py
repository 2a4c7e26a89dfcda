"""The permutation test: the whole pipeline again, on labels that cannot hold the class."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.evaluation.metrics import Prediction, balanced_accuracy
from omicsgpu.evaluation.runner import cross_validate, training_folds
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.messages import InputError, track
from omicsgpu.methods.base import Method, Study
from omicsgpu.study.splits import Split

_FOLDS_AT_ONCE = 250


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Exchanges labels among the units of each stratum, and never between strata.

    A patient with several classes is a stratum in each batch, whose units are samples. The other patients
    are units, in one stratum for each batch (or set of batches, for a patient who is in several).

    Attributes:
        peers: patients × samples, for each set of patients with the same several classes and several batches.
            They also exchange their labels whole, which keeps each batch's count of each class.
    """

    unit_of: np.ndarray
    unit_labels: np.ndarray
    strata: np.ndarray
    peers: list[np.ndarray]

    @classmethod
    def of(cls, design: Design) -> "Shuffler":
        batches = np.zeros_like(design.labels) if design.batches is None else design.batches
        # Samples with no batch, or one of their own, are as alike as far as anyone knows.
        batches = np.where(np.bincount(batches)[batches] > 1, batches, -1)
        members, peers = defaultdict(list), defaultdict(list)
        for sample in np.lexsort((design.labels, batches)).tolist():
            members[design.groups[sample]].append(sample)
        units: list[tuple[object, list[int]]] = []
        for group, samples in members.items():
            if len(set(design.labels[samples])) == 1:
                units.append((frozenset(batches[samples]), samples))
                continue
            units += [((group, batches[sample]), [sample]) for sample in samples]
            if len(set(batches[samples])) > 1:
                peers[tuple(batches[samples]), tuple(sorted(design.labels[samples]))].append(samples)
        # Units are numbered by their samples alone, so that the labels do not steer the random draws.
        units.sort(key=lambda unit: min(unit[1]))
        unit_of, codes = np.empty(len(batches), int), dict[object, int]()
        for unit, (_, samples) in enumerate(units):
            unit_of[samples] = unit
        strata = np.array([codes.setdefault(stratum, len(codes)) for stratum, _ in units])
        labels = design.labels[[samples[0] for _, samples in units]]
        mixed = [
            np.array(rows) for rows in peers.values() if np.ptp(design.labels[np.array(rows)], axis=0).any()
        ]
        if not mixed and len(set(zip(strata, labels, strict=True))) == len(codes):
            raise InputError(
                f"{'Class and batch cannot be told apart: no' if design.confounded else 'No'} labels can be exchanged "
                "within patients and batches, so there is no permutation test. With --batch none it would test "
                "class and batch together."
            )
        return cls(unit_of, labels, strata, mixed)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        labels = np.empty_like(self.unit_labels)
        shuffled = np.lexsort((rng.random(len(labels)), self.strata))
        labels[np.argsort(self.strata, kind="stable")] = self.unit_labels[shuffled]
        labels = labels[self.unit_of]
        for rows in self.peers:
            labels[rows] = labels[rng.permutation(rows)]
        return labels


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """Balanced accuracy on the real labels, and on each permutation of them."""

    observed: float
    permuted: np.ndarray

    @property
    def p(self) -> float:
        return (1 + int(np.count_nonzero(self.permuted >= self.observed - 1e-12))) / (1 + len(self.permuted))

    def record(self) -> dict[str, object]:
        return {
            "statistic": "balanced_accuracy",
            "p": self.p,
            "observed": self.observed,
            "permuted": self.permuted,
        }


def permutation_tests(
    study: Study,
    design: Design,
    scheme: Scheme,
    normalize: str,
    methods: Mapping[str, Method],
    observed: tuple[Sequence[Split], Mapping[str, Sequence[Prediction]]],
    n_permutations: int,
) -> dict[str, PermutationTest]:
    """Each permutation gets folds of its own, as many as the real labels had, and the study's summaries."""
    shuffler, rng = Shuffler.of(design), np.random.default_rng([scheme.seed, 0, 1])
    splits, predictions = observed
    step = max(1, _FOLDS_AT_ONCE // len(splits))
    scores: dict[str, list[float]] = {name: [] for name in methods}
    starts = range(1, n_permutations + 1, step)
    for start in track(starts, "Permuting labels", len(starts)):
        labels = [shuffler.draw(rng) for _ in range(start, min(start + step, n_permutations + 1))]
        drawn = [scheme.draw(design, permuted, number) for number, permuted in enumerate(labels, start)]
        flat = [split for own in drawn for split in own]
        known = [permuted for permuted, own in zip(labels, drawn, strict=True) for _ in own]
        trainings = training_folds(study.fork(), known, design.groups, flat, normalize)
        for name, results in cross_validate(methods, trainings, flat).items():
            remaining = iter(results)
            scores[name] += [
                balanced_accuracy(permuted, own, list(islice(remaining, len(own))))
                for permuted, own in zip(labels, drawn, strict=True)
            ]
    return {
        name: PermutationTest(
            balanced_accuracy(design.labels, splits, predictions[name]), np.array(scores[name])
        )
        for name in methods
    }
