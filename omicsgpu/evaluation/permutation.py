"""The permutation test: the whole pipeline again, on outcomes that the profiles cannot hold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.device.threads import free_cores
from omicsgpu.evaluation.experiment import Experiment
from omicsgpu.evaluation.metrics import defined_mean
from omicsgpu.evaluation.runner import tested
from omicsgpu.evaluation.scheme import Scheme
from omicsgpu.evaluation.scoring import headline_by_repeat, headline_name
from omicsgpu.messages import InputError
from omicsgpu.methods.base import Prediction
from omicsgpu.study.splits import Splits

_SAMPLES_PER_FOLD = 4
"""A batch inverts matrices of all samples. To repay that, it should hold a fold for every so many samples."""
_BATCHES_PER_CORE = 4
"""Batches grow no further than leaves this many, so that few permutations still keep every core busy."""


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Exchanges labels among the units of each stratum, and never between strata.

    A patient with several classes is a stratum in each batch, whose units are samples. The other patients
    are units, in one stratum for each batch (or set of batches, for a patient who is in several).
    Labels are `Outcome.codes`.

    Attributes:
        peers: patients × samples, for each set of patients with the same several classes and several batches.
            They also exchange their labels whole, which keeps each batch's count of each class. Patients with
            several values do so with those who have as many samples in the same batches.
    """

    unit_of: np.ndarray
    unit_labels: np.ndarray
    strata: np.ndarray
    peers: list[np.ndarray]

    @classmethod
    def of(cls, design: Design) -> "Shuffler":
        outcomes = design.outcome.codes
        are_classes = design.outcome.kind == "classes"
        batches = np.zeros_like(outcomes) if design.batches is None else design.batches
        # Samples with no batch, or one of their own, are as alike as far as anyone knows.
        batches = np.where(np.bincount(batches)[batches] > 1, batches, -1)
        members = defaultdict(list)
        peers: dict[object, list[list[int]]] = defaultdict(list)
        order = np.lexsort((outcomes, batches)) if are_classes else np.argsort(batches, kind="stable")
        for sample in order.tolist():
            members[design.groups[sample]].append(sample)
        units: list[tuple[object, list[int]]] = []
        for group, samples in members.items():
            if len(set(outcomes[samples])) == 1:
                units.append((frozenset(batches[samples]), samples))
                continue
            units += [((group, batches[sample]), [sample]) for sample in samples]
            if not are_classes:
                peers[tuple(batches[samples])].append(samples)
            elif len(set(batches[samples])) > 1:
                peers[tuple(batches[samples]), tuple(sorted(outcomes[samples]))].append(samples)
        # Units are numbered by their samples alone, so that the labels do not steer the random draws.
        units.sort(key=lambda unit: min(unit[1]))
        unit_of = np.empty(len(batches), int)
        codes = dict[object, int]()
        for unit, (_, samples) in enumerate(units):
            unit_of[samples] = unit
        strata = np.array([codes.setdefault(stratum, len(codes)) for stratum, _ in units])
        labels = outcomes[[samples[0] for _, samples in units]]
        mixed = [np.array(rows) for rows in peers.values() if np.ptp(outcomes[np.array(rows)], axis=0).any()]
        if not mixed and len(set(zip(strata, labels, strict=True))) == len(codes):
            raise InputError(
                f"{'Class and batch cannot be told apart: no' if design.confounded else 'No'} labels can be exchanged "
                "within patients and batches, so there is no permutation test. With --batch none it would test "
                "class and batch together."
            )
        return cls(unit_of, labels, strata, mixed)

    def draw(self, seed: int, numbers: range) -> np.ndarray:
        """Permutations × samples. They are numbered from 1, and each is the same whichever are drawn with it."""
        n_permutations = len(numbers)
        ends = np.cumsum([len(self.unit_labels), *map(len, self.peers)])
        # Each key takes one draw of the generator, so it can skip those of the earlier permutations.
        rng = np.random.Generator(np.random.PCG64([seed, 0, 1]).advance((numbers.start - 1) * int(ends[-1])))
        unit_keys, *peer_keys = np.split(rng.random((n_permutations, ends[-1])), ends[:-1], axis=1)
        # Keys are below 1, so this sorts by stratum and then at random.
        shuffled = np.argsort(self.strata + unit_keys, axis=1)
        labels = np.empty(shuffled.shape, self.unit_labels.dtype)
        labels[:, np.argsort(self.strata, kind="stable")] = self.unit_labels[shuffled]
        labels = labels[:, self.unit_of]
        permutations = np.arange(n_permutations)[:, None, None]
        for rows, keys in zip(self.peers, peer_keys, strict=True):
            labels[:, rows] = labels[permutations, rows[np.argsort(keys, axis=1)]]
        return labels


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """The headline metric, named by `statistic`, on the real outcomes and on each permutation of them."""

    observed: float
    permuted: np.ndarray
    statistic: str = "balanced_accuracy"

    @property
    def p(self) -> float:
        """A score that could not be taken is no evidence."""
        is_lower = self.permuted < self.observed - 1e-12
        return (1 + int(np.count_nonzero(~is_lower))) / (1 + len(self.permuted))

    def record(self) -> dict[str, object]:
        return {
            "statistic": self.statistic,
            "p": self.p,
            "observed": self.observed,
            "permuted": self.permuted,
        }


@dataclass(frozen=True, eq=False)
class _Permutations:
    """All that a thread or a worker needs to score some of the permutations."""

    experiment: Experiment
    scheme: Scheme
    real: Splits
    shuffler: Shuffler

    def scores(self, span: slice) -> np.ndarray:
        """Permutations × methods."""
        experiment = self.experiment.fork()
        numbers = range(span.start + 1, span.stop + 1)
        holders = np.unique(experiment.outcome.codes, return_index=True)[1]
        permuted = experiment.outcome.take(holders[self.shuffler.draw(self.scheme.seed, numbers)])
        splits = self.scheme.permuted_splits(self.real, experiment.groups, permuted.strata, numbers)
        n_repeats = self.real.repeats[-1]
        outcome = permuted.rows((splits.repeats - 1) // n_repeats)
        by_repeat = [
            headline_by_repeat(outcome, splits, tested(prediction, splits))
            for prediction in experiment.held_out(outcome, splits.train).values()
        ]
        return defined_mean(np.reshape(by_repeat, (len(by_repeat), len(numbers), n_repeats)), 2).T


def permutation_tests(
    experiment: Experiment,
    design: Design,
    scheme: Scheme,
    observed: tuple[Splits, Mapping[str, Sequence[Prediction]]],
    n_permutations: int,
) -> dict[str, PermutationTest]:
    """Each permutation gets folds of its own, as many as the real outcomes had, and the study's summaries."""
    splits, predictions = observed
    job = _Permutations(experiment, scheme, splits, Shuffler.of(design))
    bytes_each = len(splits) * experiment.bytes_per_fold
    repaying = design.cohort.n_samples // (_SAMPLES_PER_FOLD * len(splits))
    fewest = min(repaying, n_permutations // (_BATCHES_PER_CORE * free_cores()))
    batches = experiment.study.engine.batches(
        job.scores, n_permutations, "Permuting labels", bytes_each=bytes_each, fewest=fewest
    )
    tests = {}
    for name, permuted in zip(experiment.entries, np.vstack(batches).T, strict=True):
        real = headline_by_repeat(design.outcome, splits, Prediction.joined(predictions[name]))
        tests[name] = PermutationTest(float(defined_mean(real, 0)), permuted, headline_name(design.outcome))
    return tests
