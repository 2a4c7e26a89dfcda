"""From a sample sheet to classes, patients and batches."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import USUAL_NAMES, cleaned, codes_of, named, usual
from omicsgpu.data.matrix import spans
from omicsgpu.data.names import bare, folded, tcga_columns, texts
from omicsgpu.messages import InputError, counted, listing, notice

_BARCODES = "TCGA barcode"
_SURE = USUAL_NAMES["label"][0]
_NORMAL = re.compile(
    r"(?<![a-z])(?<!non )(?<!not )(?:normals?|controls?|ctrl|healthy"
    r"|(?:non|no|not) ?(?:tumou?r|cancer|malignant|neoplastic|disease)[a-z]*)(?![a-z])"
)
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
    columns["label"], names = _labels(cohort, notices)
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
    positive = _positive(list(classes), np.bincount(labels), cohort.roles.get("positive"))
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


def labels_of(cohort: Cohort) -> np.ndarray:
    """Each sample's cleaned label, in the cohort's order; "" where it has none."""
    return _labels(cohort, [])[1]


def require_role(cohort: Cohort, role: str) -> None:
    """Refuse a role that names no column of the sheet, or no class."""
    if role == "label":
        _label_column(cohort)
    elif role == "positive":
        names = cleaned(_given_labels(cohort, _label_column(cohort)))
        classes, sizes = np.unique(names[names != ""], return_counts=True)
        _positive(list(classes), sizes, cohort.roles[role])
    else:
        entries_for(cohort, role)


def refuse_denoised(cohort: Cohort) -> None:
    if cohort.denoised:
        raise InputError(
            "These samples were denoised together, so each holds a part of the others, and validation, "
            "markers or a model built on them would be false. Give the original matrix, with "
            "--method dca-svm, which denoises within each training fold."
        )


def entries_for(cohort: Cohort, role: str) -> tuple[str | None, np.ndarray | None]:
    """The column that serves as `group` or `batch`, and its cleaned entries."""
    asked = cohort.roles.get(role)
    if asked is not None and asked.lower() == "none":
        return None, None
    found = usual(cohort.sheet, role) if asked is None else [named(cohort.sheet, asked, f"--{role}")]
    barcodes = tcga_columns(cohort.sample_ids).get("patient") if role == "group" and asked is None else None
    if not found:
        return (None, None) if barcodes is None else (_BARCODES, barcodes)
    entries = cleaned(cohort.sheet[found[0]])
    if barcodes is not None:
        # A patient whose entry is missing from some rows is still one patient.
        known = dict(
            sorted((code, entry) for code, entry in zip(barcodes, entries, strict=True) if code and entry)
        )
        entries = texts(entry or known.get(code, code) for code, entry in zip(barcodes, entries, strict=True))
    return found[0], entries


def _labels(cohort: Cohort, notices: list[str]) -> tuple[str, np.ndarray]:
    column = _label_column(cohort)
    given = _given_labels(cohort, column)
    names = cleaned(given)
    if not any(names):
        raise InputError(
            f"No sample has a label in {column!r}. Fill it in, or name another column with --label."
        )
    if "label" not in cohort.roles and bare(column) not in _SURE:
        notices.append(notice(f"The classes are taken from {column!r}; --label names another column."))
    if merged := sorted({entry for entry, name in zip(given, names, strict=True) if name and entry != name}):
        notices.append(notice(f"Merged labels that differ only in case or spacing: {listing(merged)}."))
    return column, names


def _given_labels(cohort: Cohort, column: str) -> np.ndarray:
    return cohort.sheet[column] if column in cohort.sheet else tcga_columns(cohort.sample_ids)["label"]


def _label_column(cohort: Cohort) -> str:
    sheet = cohort.sheet
    if "label" in cohort.roles:
        return named(sheet, cohort.roles["label"], "--label")
    others = {name for role in ("group", "batch") for name in usual(sheet, role)}
    asked = {bare(name) for role, name in cohort.roles.items() if role in ("group", "batch")}
    others |= {name for name in sheet if bare(name) in asked}
    found = [name for name in usual(sheet, "label") if name not in others or bare(name) in _SURE]
    if len(found) == 1:
        return found[0]
    kinds = {name: cleaned(sheet[name]) for name in found or sheet if name not in others}
    # A column with one value, or with a value for nearly each sample, holds no classes.
    sizes = {name: len(set(entries) - {""}) for name, entries in kinds.items()}
    fit = [name for name, size in sizes.items() if 2 <= size <= max(2, cohort.n_samples // 2)]
    # Columns that split the samples alike will do, if their headings suggest classes or one is GEO's source.
    rest = [name for name in fit if name != "source_name"] or fit
    if (found or len(rest) == 1) and len({tuple(codes_of(kinds[name])) for name in fit}) == 1:
        return rest[0]
    if not fit and "label" in tcga_columns(cohort.sample_ids):
        return _BARCODES
    if len(kinds) == 1 and max(sizes.values()) <= 1:
        return next(iter(kinds))
    if not sheet:
        raise InputError(
            "The samples have no labels. Give --samples a sheet with their IDs and a 'label' column."
        )
    raise InputError(
        f"No one column clearly holds the classes. Give --label one of {listing(fit or sheet, 30)}."
    )


def _positive(classes: list[str], sizes: np.ndarray, asked: str | None) -> int | None:
    keys = [folded(name) for name in classes]
    if asked is not None:
        if folded(asked) not in keys:
            raise InputError(f"--positive {asked!r} is no class. Choose from {listing(classes, 30)}.")
        if len(classes) > 2:
            raise InputError(
                f"--positive needs two classes, and there are {len(classes)}: {listing(classes)}. "
                "Leave it out."
            )
        return keys.index(folded(asked))
    if len(classes) > 2:
        return None
    normal = [
        bool(_NORMAL.search(folded(re.sub(r"[-_.]|(?<=[a-z])(?=[A-Z][a-z])", " ", name)))) for name in classes
    ]
    if normal[0] != normal[1]:
        return normal.index(False)
    # A tie goes to the later name, which is the positive one in 0/1, no/yes and false/true.
    return 0 if sizes[0] < sizes[1] else 1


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
