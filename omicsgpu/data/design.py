"""From a sample sheet to the outcome, covariates, patients and batches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from omicsgpu.data.batches import batch_codes, centred_batches, is_confounded, note_outcome_by_batch
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import codes_of
from omicsgpu.data.covariate_columns import covariates_of
from omicsgpu.data.covariates import Covariates
from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import Classes, Outcome
from omicsgpu.data.outcome_columns import read_outcome, require_learnable
from omicsgpu.data.replicates import PROFILES, SAMPLE_IDS, distinctive_samples, find_replicates, merged
from omicsgpu.data.roles import entries_for
from omicsgpu.messages import InputError, counted, listing, notice

_TWIN_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class Design:
    """The samples of a cohort that have an outcome, in the order of their IDs, so that file order is forgotten.

    Attributes:
        cohort: those samples.
        outcome: theirs. Classes are sorted by name.
        groups: codes from 0, numbered by first appearance. Samples that share one stay in one fold:
            a patient's, those with the same profile, and replicates that the profiles show.
        batches: codes likewise, from the sheet; None where there are none. A sample with no entry has its own code.
        columns: the sheet's columns that served for the outcome, `group` and `batch`; None for none,
            and words such as "TCGA barcode" where no column served.
        notices: what a reader of the results must know, the cohort's own notices included.
        confounded: whether the batch gives the outcome away, so that no result can tell the two apart.
        centred_batches: the name of the batch that each sample is centred with; None where none is.
        places: each sample's position among the `n_read` that were read.
        covariates: the clinical columns, if any were named.
    """

    cohort: Cohort
    outcome: Outcome
    groups: np.ndarray
    batches: np.ndarray | None
    columns: dict[str, str | None]
    notices: tuple[str, ...]
    confounded: bool
    centred_batches: np.ndarray | None
    places: np.ndarray
    n_read: int
    covariates: Covariates | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, or those of the two strata of another outcome."""
        return self.outcome.strata_names

    @property
    def labels(self) -> np.ndarray:
        """Each sample's position in `classes`."""
        return self.outcome.strata

    @property
    def positive(self) -> int | None:
        return self.outcome.positive if isinstance(self.outcome, Classes) else None


def design_of(cohort: Cohort) -> Design:
    """Work out the outcome, covariates, groups and batches from a cohort's sheet and roles."""
    refuse_denoised(cohort)
    notices = list(cohort.notices)
    order, outcome, columns = read_outcome(cohort, notices)
    require_learnable(cohort, outcome, columns)
    n_read = cohort.n_samples
    cohort = cohort.select(order)
    outcome_columns = dict(columns)
    columns["group"], people = entries_for(cohort, "group")
    columns["batch"], runs = entries_for(cohort, "batch")
    if people is not None and (alone := cohort.sample_ids[people == ""].tolist()):
        lacking = f"{counted(len(alone), 'sample')} with no entry in {columns['group']!r}"
        notices.append(notice(f"Took {lacking} to be unrelated to all others: {listing(alone)}."))
    patients = np.arange(len(order)) if people is None else codes_of(people)
    batches = None if runs is None else codes_of(runs)
    matrices = _matrices(cohort)
    groups = patients
    for matrix in matrices:
        groups = _join_twins(matrix, groups, notices)
    confounded = runs is not None and is_confounded(runs, outcome, notices)
    centred = None if runs is None or confounded else centred_batches(runs, outcome, notices)
    if "group" not in cohort.roles and cohort.n_features:
        # A whole class is alike for being one, but samples with one value or time may well be replicates.
        labels = outcome.labels if isinstance(outcome, Classes) else np.zeros(len(order), int)
        has_patients = columns["group"] is not None
        for matrix in matrices:
            groups = _join_replicates(matrix, labels, groups, centred, columns, notices, has_patients)
    if centred is not None:
        note_outcome_by_batch(centred, outcome, groups, notices)
    covariates = covariates_of(cohort, outcome, groups, outcome_columns, notices)
    return Design(
        cohort=cohort,
        outcome=outcome,
        groups=groups,
        batches=batches,
        columns=columns,
        notices=tuple(notices),
        confounded=confounded,
        centred_batches=centred,
        places=order,
        n_read=n_read,
        covariates=covariates,
    )


def refuse_denoised(cohort: Cohort) -> None:
    if cohort.denoised or any(layer.denoised for layer in cohort.layers.values()):
        raise InputError(
            "These samples were denoised together, so each holds a part of the others, and validation, "
            "markers or a model built on them would be false. Give the original matrix, with "
            "--method dca-svm, which denoises within each training fold."
        )


class _Searched(NamedTuple):
    """A matrix in which to look for twins. `layer` is "" for the main one, all of whose samples are distinctive."""

    cohort: Cohort
    layer: str
    is_distinctive: np.ndarray

    @property
    def where(self) -> str:
        return f" in the layer {self.layer!r}" if self.layer else ""


def _matrices(cohort: Cohort) -> list[_Searched]:
    layers = [
        _Searched(replace(layer, sheet=cohort.sheet), name, distinctive_samples(layer))
        for name, layer in sorted(cohort.layers.items())
    ]
    return [_Searched(cohort, "", np.ones(cohort.n_samples, bool)), *layers]


def _join_twins(matrix: _Searched, groups: np.ndarray, notices: list[str]) -> np.ndarray:
    """Merge the groups of samples whose values are all equal. A layer's are named only if that is news."""
    cohort = matrix.cohort
    alike = np.flatnonzero(matrix.is_distinctive)
    kinds = np.zeros(len(alike), np.intp)
    if not len(alike):
        return groups
    for span in spans(cohort.values.shape, _TWIN_BLOCK_VALUES):
        profiles = cohort.values[span].T[alike] + 0  # Adding zero turns -0.0 into 0.0.
        kinds = codes_of(zip(kinds.tolist(), map(np.ndarray.tobytes, profiles), strict=True))
        shared = np.bincount(kinds)[kinds] > 1
        alike = alike[shared]
        kinds = kinds[shared]
        if not len(alike):
            return groups
    twins = [alike[kinds == kind] for kind in np.unique(kinds)]
    twins = [members for members in twins if not matrix.layer or np.ptp(groups[members])]
    if twins:
        sets = listing([" = ".join(cohort.sample_ids[members]) for members in twins])
        n_samples = sum(map(len, twins))
        notices.append(
            notice(f"{n_samples:,} samples share a profile{matrix.where}, and stay in one fold: {sets}.")
        )
    return merged(groups, twins)


def _join_replicates(
    matrix: _Searched,
    labels: np.ndarray,
    groups: np.ndarray,
    batches: np.ndarray | None,
    columns: dict[str, str | None],
    notices: list[str],
    has_patients: bool,
) -> np.ndarray:
    """Merge the groups of replicates that the profiles show, and say which. `columns` gains their source."""
    cohort = matrix.cohort
    spare = {name: entries for name, entries in cohort.sheet.items() if name not in columns.values()}
    codes = None if batches is None else batch_codes(batches)
    groups, found = find_replicates(
        cohort, labels, groups, codes, spare, has_patients=has_patients, is_distinctive=matrix.is_distinctive
    )
    for source, sets in found.items():
        columns["group"] = columns["group"] or source
        reasons = {SAMPLE_IDS: "have related IDs and are alike", PROFILES: "are nearly the same"}
        reason = reasons.get(source, f"share an entry in {source!r} and are alike")
        shown = listing([" + ".join(cohort.sample_ids[members]) for members in sets], 3)
        notices.append(
            notice(
                f"Grouped {counted(len(sets), 'set')} of replicates, whose samples {reason}{matrix.where}: {shown}. "
                "--group overrides this."
            )
        )
    return groups
