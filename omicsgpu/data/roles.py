"""Which of a sheet's columns hold the classes, patients and batches, and which class is the positive one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import USUAL_NAMES, cleaned, codes_of, could_hold_classes, named, usual
from omicsgpu.data.names import bare, folded, tcga_columns, texts
from omicsgpu.data.polarity import negative_class
from omicsgpu.messages import InputError, listing, notice

_BARCODES = "TCGA barcode"
_SURE = USUAL_NAMES["label"][0]


def labels_of(cohort: Cohort) -> np.ndarray:
    """Each sample's cleaned label, in the cohort's order; "" where it has none."""
    return label_entries(cohort, [])[1]


def known_labels(cohort: Cohort) -> np.ndarray:
    """As `labels_of`, but with no notice, and all "" where no column clearly holds the classes."""
    try:
        return cleaned(_given_labels(cohort, _label_column(cohort)))
    except InputError:
        return texts([""] * cohort.n_samples)


def with_columns(cohort: Cohort, columns: Mapping[str, str | None]) -> Cohort:
    """The cohort, with training's choice of columns for their roles where its sheet has them too."""
    shared = {role: name for role, name in columns.items() if name and name in cohort.sheet}
    return replace(cohort, roles={**shared, **cohort.roles})


def require_role(cohort: Cohort, role: str) -> None:
    """Refuse a role that names no column of the sheet, or no class."""
    if role == "label":
        _label_column(cohort)
    elif role == "positive":
        names = cleaned(_given_labels(cohort, _label_column(cohort)))
        classes, sizes = np.unique(names[names != ""], return_counts=True)
        positive_class(list(classes), sizes, cohort.roles[role], [])
    else:
        entries_for(cohort, role)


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


def label_entries(cohort: Cohort, notices: list[str]) -> tuple[str, np.ndarray]:
    column = _label_column(cohort)
    given = _given_labels(cohort, column)
    names = cleaned(given)
    if not any(names):
        raise InputError(
            f"No sample has a label in {column!r}. Fill it in, or name another column with --label."
        )
    if "label" not in cohort.roles and bare(column) not in _SURE:
        notices.append(notice(f"The classes are taken from {column!r}; --label names another column."))
    if codes := sorted({entry for entry, name in zip(given, names, strict=True) if entry and not name}):
        notices.append(notice(f"Took these entries of {column!r} to mean no label: {listing(codes)}."))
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
    fit = [name for name, entries in kinds.items() if could_hold_classes(entries, cohort.n_samples)]
    # GEO's descriptions are free text, and serve only where nothing else does.
    fit = [name for name in fit if not name.startswith("description")] or fit
    # Columns that split the samples alike will do, if their headings suggest classes or one is GEO's source.
    rest = [name for name in fit if not name.startswith("source_name")] or fit
    if (found or len(rest) == 1) and len({tuple(codes_of(kinds[name])) for name in fit}) == 1:
        return rest[0]
    if not fit and "label" in tcga_columns(cohort.sample_ids):
        return _BARCODES
    if len(kinds) == 1 and all(len(set(entries) - {""}) <= 1 for entries in kinds.values()):
        return next(iter(kinds))
    if not sheet:
        raise InputError(
            "The samples have no labels. Give --samples a sheet with their IDs and a 'label' column."
        )
    raise InputError(
        f"No one column clearly holds the classes. Give --label one of {listing(fit or sheet, 30)}."
    )


def positive_class(
    classes: list[str], sizes: np.ndarray, asked: str | None, notices: list[str]
) -> int | None:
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
    if (negative := negative_class(*classes)) is not None:
        return 1 - negative
    positive = 0 if sizes[0] < sizes[1] else 1
    reason = "the later name of two equal classes" if sizes[0] == sizes[1] else "the rarer"
    notices.append(
        notice(
            f"The positive class is {classes[positive]!r}, only for being {reason}; --positive names the other."
        )
    )
    return positive
