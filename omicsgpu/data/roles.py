"""Which of a sheet's columns hold the outcome, covariates, patients and batches, and which class is positive."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import USUAL_NAMES, cleaned, codes_of, could_hold_classes, named, rejoined, usual
from omicsgpu.data.events import looks_like_events, require_named_entries, split_event
from omicsgpu.data.names import bare, folded, tcga_columns, texts
from omicsgpu.data.polarity import negative_class
from omicsgpu.data.quantities import looks_continuous
from omicsgpu.messages import InputError, listing, notice

_BARCODES = "TCGA barcode"
_SURE = USUAL_NAMES["label"][0]
_TIME_HEADING = re.compile(r"time|days|months|years|follow|surv")

OUTCOME_ROLES = {"survival": ("time", "event"), "value": ("value",), "classes": ("label", "positive")}
"""For each kind of outcome, the roles that ask for it."""
OTHER_OUTCOMES = "To predict a number, give --value COLUMN; for survival, --time COLUMN --event COLUMN."


def _kinds_in(roles: Collection[str]) -> list[str]:
    return [kind for kind, own in OUTCOME_ROLES.items() if any(role in roles for role in own)]


def outcome_kind(roles: Collection[str]) -> str:
    """`classes`, `value` or `survival`."""
    return next(iter(_kinds_in(roles)), "classes")


def require_one_outcome(roles: Collection[str]) -> None:
    if len(_kinds_in(roles)) > 1:
        flags = [f"--{role}" for own in reversed(OUTCOME_ROLES.values()) for role in own if role in roles]
        raise InputError(
            f"{' and '.join(flags)} ask for different outcomes. Give --label for classes, --value for a number, "
            "or --time and --event for survival."
        )


def require_whole_outcome(roles: Collection[str], kind: str) -> None:
    if kind == "value" and "value" not in roles:
        raise InputError("The samples have no values. Give --value the sheet's column of them.")
    if kind == "survival" and (lacking := [role for role in OUTCOME_ROLES[kind] if role not in roles]):
        raise InputError(
            "Survival needs the columns of both the time and the event. "
            f"Give {' and '.join(f'--{role} COLUMN' for role in lacking)}."
        )


def fitting_roles(roles: Mapping[str, str], others: Collection[str]) -> dict[str, str]:
    """The roles, less those of an outcome of another kind than `others` ask for, if they ask for one."""
    kinds = _kinds_in(others) or list(OUTCOME_ROLES)
    unfit = [role for kind, own in OUTCOME_ROLES.items() if kind not in kinds for role in own]
    return {role: name for role, name in roles.items() if role not in unfit}


def asked_covariates(cohort: Cohort) -> list[str]:
    """The names that `--covariates` gives, as it spells them."""
    asked = cohort.roles.get("covariates", "none")
    return [] if asked.lower() == "none" else list(filter(None, rejoined(asked, cohort.sheet.__contains__)))


def covariate_names(cohort: Cohort) -> list[str]:
    """The sheet's columns that `--covariates` names."""
    return list(dict.fromkeys(named(cohort.sheet, name, "--covariates") for name in asked_covariates(cohort)))


def labels_of(cohort: Cohort) -> np.ndarray:
    """Each sample's cleaned label, in the cohort's order; "" where it has none."""
    return label_entries(cohort, [])[1]


def known_labels(cohort: Cohort) -> np.ndarray:
    """As `labels_of`, but with no notice, and all "" where no column clearly holds the classes."""
    if outcome_kind(cohort.roles) != "classes":
        return texts([""] * cohort.n_samples)
    try:
        return cleaned(_given_labels(cohort, _label_column(cohort)))
    except InputError:
        return texts([""] * cohort.n_samples)


def with_columns(cohort: Cohort, columns: Mapping[str, str | None]) -> Cohort:
    """The cohort, with training's choice of columns for their roles where its sheet has them too.

    Its own roles come first, but for those of another kind of outcome.
    """
    shared = {
        role: name
        for role, name in columns.items()
        if name and (split_event(cohort.sheet, name)[0] if role == "event" else name) in cohort.sheet
    }
    return replace(cohort, roles={**shared, **fitting_roles(cohort.roles, columns)})


def require_role(cohort: Cohort, role: str) -> None:
    """Refuse a role that names no column of the sheet, or no class."""
    if role == "label":
        _label_column(cohort)
    elif role == "positive":
        names = cleaned(_given_labels(cohort, _label_column(cohort)))
        classes, sizes = np.unique(names[names != ""], return_counts=True)
        positive_class(list(classes), sizes, cohort.roles[role], [])
    elif role in ("value", "time"):
        named(cohort.sheet, cohort.roles[role], f"--{role}")
    elif role == "event":
        require_named_entries(cohort.sheet, cohort.roles[role])
    elif role == "covariates":
        covariate_names(cohort)
    elif role in ("group", "batch"):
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


def _continuous_columns(cohort: Cohort) -> list[str]:
    return [name for name, column in cohort.sheet.items() if looks_continuous(name, cleaned(column))]


def other_outcomes_hint(cohort: Cohort) -> str:
    """A further sentence for an error about the classes, if the sheet may have another outcome."""
    return f" {OTHER_OUTCOMES}" if _continuous_columns(cohort) else ""


def _label_column(cohort: Cohort) -> str:
    if "label" in cohort.roles:
        return named(cohort.sheet, cohort.roles["label"], "--label")
    column = _likeliest_label_column(cohort)
    if bare(column) in _SURE:
        return column
    is_usual = column in usual(cohort.sheet, "label")
    is_event = column in cohort.sheet and looks_like_events(column, cleaned(cohort.sheet[column]))
    for name in _continuous_columns(cohort) if is_event or not is_usual else []:
        if (is_event and _TIME_HEADING.search(bare(name))) or bare(name) == "value":
            raise InputError(
                f"The sheet's {name!r} suggests an outcome other than classes. {OTHER_OUTCOMES} "
                "For classes, give --label COLUMN."
            )
    return column


def _likeliest_label_column(cohort: Cohort) -> str:
    sheet = cohort.sheet
    others = {name for role in ("group", "batch") for name in usual(sheet, role)}
    asked = {bare(name) for role, name in cohort.roles.items() if role in ("group", "batch")}
    asked |= set(map(bare, asked_covariates(cohort)))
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
        f"{other_outcomes_hint(cohort)}"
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
