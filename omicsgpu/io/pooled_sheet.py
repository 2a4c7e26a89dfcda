"""One sample sheet for pooled studies, in which each study is a batch."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from omicsgpu.data.batches import NO_BATCH, pooled
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import codes_of, playing
from omicsgpu.data.names import bare, folded, repeated, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.replicates import merged, shared_sets
from omicsgpu.data.roles import entries_for, fitting_roles, known_labels, outcome_kind
from omicsgpu.io.assemble import roles_of
from omicsgpu.io.studies import NamedCohort
from omicsgpu.io.table import Findings
from omicsgpu.messages import InputError, counted, listing


def with_sheets(
    cohort: Cohort, studies: list[NamedCohort], options: ReadOptions, findings: Findings
) -> Cohort:
    """The pooled cohort, with the columns of all the studies, and the roles that were asked for or that all have."""
    cohorts = [study.cohort for study in studies]
    headings = dict.fromkeys(heading for own in cohorts for heading in own.sheet)
    sheet = {
        heading: np.concatenate([own.sheet.get(heading, _blank(own)) for own in cohorts])
        for heading in headings
    }
    common = set.intersection(*(set(own.roles.items()) for own in cohorts))
    # A store's `--batch none` was about its own batches, and not about other studies.
    roles = {role: name for role, name in sorted(common) if (role, name.lower()) != ("batch", "none")}
    asked = roles_of(options)
    cohort = replace(cohort, sheet=sheet, roles=fitting_roles(roles, asked) | asked)
    return _with_patients(cohort, studies, findings)


def with_labels(cohort: Cohort, studies: list[NamedCohort], findings: Findings) -> Cohort:
    """Where the studies' own sheets keep their classes under different headings, those become one column."""
    if outcome_kind(cohort.roles) != "classes":
        return cohort
    labels = np.concatenate([known_labels(study.cohort) for study in studies])
    found = known_labels(cohort)
    if "label" in cohort.roles or all(
        folded(own) in ("", folded(name)) for own, name in zip(labels, found, strict=True)
    ):
        return cohort
    findings.notices.append(
        "The classes of each matrix are taken from its own column, and joined as 'label'."
    )
    return replace(cohort, sheet={**cohort.sheet, "label": labels}, roles={**cohort.roles, "label": "label"})


def with_batches(cohort: Cohort, studies: list[NamedCohort], findings: Findings) -> Cohort:
    """Each study is a batch, or its own batches are. Those of two studies stay apart even under one name."""
    if cohort.roles.get("batch", "").lower() == "none":
        return cohort
    own = [pooled(_entries(study.cohort, "batch")) for study in studies]
    uses = Counter(name for batches in own for name in set(map(folded, batches)))
    uses.update(folded(study.name) for study in studies)
    names = []
    for study, batches in zip(studies, own, strict=True):
        for name in batches:
            if name == NO_BATCH:
                names.append(study.name)
            else:
                names.append(name if uses[folded(name)] == 1 else f"{study.name}: {name}")
    divided = ", divided by its own batches" if any(map(any, own)) else ""
    findings.notices.append(f"Each matrix is a batch{divided}; --batch none turns the centring off.")
    return _with_column(cohort, "batch", "batch", texts(names))


def _with_patients(cohort: Cohort, studies: list[NamedCohort], findings: Findings) -> Cohort:
    """The patients in one column. An ID in two studies may be one person's, so its samples stay in one fold."""
    patients = np.concatenate([_entries(study.cohort, "group") for study in studies])
    ids = cohort.sample_ids
    if shared := repeated(ids):
        patients = _linked(patients, ids)
        owners = [study.name for study in studies for _ in range(study.cohort.n_samples)]
        is_shared = set(shared).__contains__
        renamed = (
            f"{name} ({owner})" if is_shared(name) else name for name, owner in zip(ids, owners, strict=True)
        )
        cohort = replace(cohort, sample_ids=texts(renamed))
        findings.notices.append(
            f"{counted(len(shared), 'sample ID')} stand in more than one matrix: {listing(shared)}. Each gets its "
            "matrix's name, and those that shared an ID stay in one fold."
        )
    if cohort.roles.get("group", "").lower() == "none" or np.array_equal(patients, _entries(cohort, "group")):
        return cohort
    return _with_column(cohort, "group", "patient", patients)


def _linked(patients: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """A patient for every sample, such that those who share a patient or an ID have the same."""
    names = np.where(patients == "", ids, patients)
    groups = merged(codes_of(names), shared_sets(codes_of(ids)))
    firsts: dict[int, str] = {}
    return texts(firsts.setdefault(group, name) for group, name in zip(groups.tolist(), names, strict=True))


def _entries(cohort: Cohort, role: str) -> np.ndarray:
    """A study that lacks the column which was asked for gives that of the usual name, or none."""
    for roles in (cohort.roles, {}):
        with suppress(InputError):
            entries = entries_for(replace(cohort, roles=roles), role)[1]
            return _blank(cohort) if entries is None else entries
    return _blank(cohort)


def _with_column(cohort: Cohort, role: str, usual: str, entries: np.ndarray) -> Cohort:
    """A role that names a column which no study has is left so, to be refused as any mistyped one is."""
    asked = cohort.roles.get(role)
    headings = [usual] if asked is None else playing(cohort.sheet, role, asked)
    others = [] if asked else [name for name in cohort.sheet if bare(name) == usual]
    sheet = {name: column for name, column in cohort.sheet.items() if name not in others}
    return replace(cohort, sheet=sheet | dict.fromkeys(headings, entries))


def _blank(cohort: Cohort) -> np.ndarray:
    return texts([""] * cohort.n_samples)
