"""From a sample sheet to classes, patients and batches."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import codes_of
from omicsgpu.data.matrix import spans
from omicsgpu.data.roles import entries_for, label_entries, positive_class
from omicsgpu.messages import InputError, counted, listing, notice

_TWIN_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class Design:
    """The labelled samples of a cohort, in the order of their IDs, so that file order is forgotten.

    Attributes:
        cohort: those samples.
        classes: two or more names, sorted.
        labels: each sample's position in `classes`.
        positive: the position of the positive class; None with more than two classes.
        groups: codes from 0, numbered by first appearance. Samples that share one stay in one fold:
            a patient's, and those with the same profile.
        patients, batches: codes likewise, from the sheet or TCGA barcodes alone; None where there are none.
            A sample with no entry has a code of its own.
        columns: the sheet's columns that served as `label`, `group` and `batch`; None for none,
            and "TCGA barcode" where the sample IDs served.
        notices: what a reader of the results must know, the cohort's own notices included.
        confounded: whether the batch gives the class away, so that no result can tell the two apart.
    """

    cohort: Cohort
    classes: tuple[str, ...]
    labels: np.ndarray
    positive: int | None
    groups: np.ndarray
    patients: np.ndarray | None
    batches: np.ndarray | None
    columns: dict[str, str | None]
    notices: tuple[str, ...]
    confounded: bool = False


def design_of(cohort: Cohort) -> Design:
    """Work out the classes, groups and batches from a cohort's sheet and roles."""
    refuse_denoised(cohort)
    notices = list(cohort.notices)
    columns: dict[str, str | None] = {}
    columns["label"], names = label_entries(cohort, notices)
    if unlabelled := sorted(cohort.sample_ids[names == ""]):
        notices.append(
            notice(f"Left out {counted(len(unlabelled), 'sample')} with no label: {listing(unlabelled)}.")
        )
    order = np.argsort(cohort.sample_ids, kind="stable")
    order = order[names[order] != ""]
    cohort = cohort.select(order)
    names = names[order]
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"Only one class, {classes[0]!r}, is in {columns['label']!r}, and two or more are needed. "
            "Add samples of another class, or name another column with --label."
        )
    positive = positive_class(list(classes), np.bincount(labels), cohort.roles.get("positive"), notices)
    columns["group"], people = entries_for(cohort, "group")
    columns["batch"], runs = entries_for(cohort, "batch")
    if people is not None and (alone := cohort.sample_ids[people == ""].tolist()):
        lacking = f"{counted(len(alone), 'sample')} with no entry in {columns['group']!r}"
        notices.append(notice(f"Took {lacking} to be unrelated to all others: {listing(alone)}."))
    patients, batches = (None if entries is None else codes_of(entries) for entries in (people, runs))
    groups = _join_twins(cohort, np.arange(len(order)) if patients is None else patients, notices)
    confounded = runs is not None and _confounded(runs, names, notices)
    return Design(
        cohort,
        tuple(classes),
        labels,
        positive,
        groups,
        patients,
        batches,
        columns,
        tuple(notices),
        confounded,
    )


def refuse_denoised(cohort: Cohort) -> None:
    if cohort.denoised:
        raise InputError(
            "These samples were denoised together, so each holds a part of the others, and validation, "
            "markers or a model built on them would be false. Give the original matrix, with "
            "--method dca-svm, which denoises within each training fold."
        )


def _join_twins(cohort: Cohort, groups: np.ndarray, notices: list[str]) -> np.ndarray:
    """Merge the groups of samples whose values are all equal."""
    alike = np.arange(cohort.n_samples)
    kinds = np.zeros(cohort.n_samples, np.intp)
    for span in spans(cohort.values.shape, _TWIN_BLOCK_VALUES):
        profiles = cohort.values[span].T[alike] + 0  # Adding zero turns -0.0 into 0.0.
        kinds = codes_of(zip(kinds.tolist(), map(np.ndarray.tobytes, profiles), strict=True))
        shared = np.bincount(kinds)[kinds] > 1
        alike, kinds = alike[shared], kinds[shared]
        if not len(alike):
            return groups
    twins = [alike[kinds == kind] for kind in np.unique(kinds)]
    for members in twins:
        groups = np.where(np.isin(groups, groups[members]), groups[members[0]], groups)
    sets = [" = ".join(cohort.sample_ids[members]) for members in twins]
    notices.append(notice(f"{len(alike):,} samples share a profile, and stay in one fold: {listing(sets)}."))
    return codes_of(groups.tolist())


def _confounded(batches: np.ndarray, labels: np.ndarray, notices: list[str]) -> bool:
    """Whether no batch holds two classes. Batches of one sample each say nothing either way."""
    known = batches != ""
    table = Counter(zip(batches[known], labels[known], strict=True))
    n_batches = len(set(batches[known]))
    if len(table) > n_batches or n_batches == known.sum() or len(set(labels[known])) < 2:
        return False
    cells = [f"{batch} × {label}: {size}" for (batch, label), size in sorted(table.items())]
    shown = "; ".join(cells[:20]) + (f"; and {len(cells) - 20} more" if len(cells) > 20 else "")
    notices.append(
        notice(f"Confounded: each batch holds one class, so a result may reflect the batch alone ({shown}).")
    )
    return True
