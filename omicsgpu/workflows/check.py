"""The `check` command: what was read and how, and every problem at once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import named
from omicsgpu.data.covariate_columns import covariate_entries
from omicsgpu.data.design import Design, design_of
from omicsgpu.data.names import tcga_columns
from omicsgpu.data.outcome import Classes, Outcome, Survival, Values
from omicsgpu.data.outcome_columns import read_outcome
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.roles import asked_covariates, entries_for, outcome_kind, require_role
from omicsgpu.data.store import verify_store
from omicsgpu.io.read import examine
from omicsgpu.io.table import Findings
from omicsgpu.messages import counted, listing, logger, notice

_USUAL_FOLDS = 5
_SHALLOW = 0.1
_FACTS = (
    *("format", "orientation", "read", "shape", "scale", "layers", "denoised", "sheet"),
    *("classes", "positive", "value", "survival", "covariates"),
)


@dataclass(frozen=True)
class CheckResult:
    """What `check` found.

    Attributes:
        facts: what was read and how, by name, in the order in which to show it.
        notices: what was dropped, renamed or assumed.
        problems: everything that must be mended before the data can be used.
    """

    facts: dict[str, str]
    notices: tuple[str, ...]
    problems: tuple[str, ...]


def check(data: Any, **options: Unpack[ReadOptions]) -> CheckResult:
    """Read data as every command would, and describe it. Bad input is reported, not raised.

    Data with no labels has no problem on that account, since `predict` and `denoise` need none.
    """
    findings = Findings()
    cohort = examine(data, options, findings)
    if cohort is not None:
        findings.notices[:0] = cohort.notices
        with findings.gathering(), _collecting(findings.notices):
            verify_store(data)
        _describe_layers(cohort, findings)
        findings.facts["shape"] = (
            f"{counted(cohort.n_samples, 'sample')} × {counted(cohort.n_features, 'feature')}"
        )
        if cohort.denoised:
            findings.facts["denoised"] = "yes, so unfit for evaluate, markers and train"
        # Where the sheet could not be joined, that is the problem, and the want of labels only follows.
        if options.get("samples") is None or "sheet" in findings.facts:
            with _collecting(findings.notices):
                _describe_design(replace(cohort, denoised=False), options, findings)
        _describe_genes(cohort, findings)
        _describe_depth(cohort, findings)
        n_zero = len(cohort.zero_features)
        zeros = [f"{counted(n_zero, 'feature')} with nothing but zeros"] if n_zero else []
        findings.facts["dropped"] = "; ".join(findings.dropped or zeros) or "nothing"
    facts = {name: findings.facts.pop(name) for name in _FACTS if name in findings.facts} | findings.facts
    notices = tuple(notice(message) for message in dict.fromkeys(findings.notices))
    problems = (line for problem in findings.problems for line in problem.splitlines())
    return CheckResult(facts, notices, tuple(dict.fromkeys(problems)))


@contextmanager
def _collecting(notices: list[str]) -> Iterator[None]:
    """Keep the notices that are logged, so that each is shown once, in its place."""

    def keep(record: logging.LogRecord) -> bool:
        notices.append(record.getMessage())
        return False

    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


def _describe_design(cohort: Cohort, options: ReadOptions, findings: Findings) -> None:
    facts = findings.facts
    roles = dict(cohort.roles)
    for role, fact in (("group", "groups"), ("batch", "batches")):
        # A role that names no column is turned off, so that the outcome can still be checked.
        roles[role] = "none"
        with findings.gathering():
            column, entries = entries_for(cohort, role)
            facts[fact] = "none" if entries is None else f"{len(set(entries) - {''}):,}, from {column!r}"
            roles = {name: value for name, value in {**roles, role: cohort.roles.get(role)}.items() if value}
    roles["covariates"] = ",".join(_usable_covariates(cohort, findings)) or "none"
    kind = outcome_kind(roles)
    is_described = bool(cohort.sheet) or "label" in roles or "sheet" in facts or kind != "classes"
    if not (is_described or "label" in tcga_columns(cohort.sample_ids)):
        facts["classes"] = "none; evaluate, markers and train need --samples"
        return
    cohort = replace(cohort, roles=roles)
    # Barcodes give labels unasked, and their faults are none of the user's making.
    if not is_described:
        findings = replace(findings, problems=findings.notices)
    if options.get("event"):
        with findings.gathering():
            require_role(cohort, "event")
    with findings.gathering():
        _, outcome, columns = read_outcome(cohort, [])
        facts[kind] = f"{_summary(outcome)}, from {' and '.join(map(repr, columns.values()))}"
        design = design_of(cohort)
        findings.notices += design.notices
        if design.columns["group"] is not None:
            facts["groups"] = f"{len(set(design.groups)):,}, from {design.columns['group']!r}"
        if design.positive is not None:
            facts["positive"] = design.classes[design.positive]
        _check_sizes(design, findings)


def _summary(outcome: Outcome) -> str:
    if isinstance(outcome, Survival):
        time = outcome.time
        return (
            f"{counted(int(outcome.event.sum()), 'event')} in {counted(len(time), 'sample')}; "
            f"followed for {time.min():g} to {time.max():g}, median {np.median(time):g}"
        )
    if isinstance(outcome, Values):
        values = outcome.values
        return (
            f"{values.min():g} to {values.max():g}, median {np.median(values):g}, "
            f"in {counted(len(values), 'sample')}"
        )
    sizes = zip(outcome.strata_names[:20], np.bincount(outcome.strata), strict=False)
    return ", ".join(f"{name} ({size:,})" for name, size in sizes)


def _check_sizes(design: Design, findings: Findings) -> None:
    n_groups = {name: len(set(design.groups[design.labels == at])) for at, name in enumerate(design.classes)}
    if isinstance(design.outcome, Classes):
        if single := [name for name, size in n_groups.items() if size == 1]:
            findings.problems.append(
                f"These classes have one patient or sample, too few for any folds: {listing(single)}. "
                "Check their spelling, or leave their labels empty."
            )
        if small := [f"{name} ({size})" for name, size in n_groups.items() if 1 < size < _USUAL_FOLDS]:
            findings.notices.append(
                f"Too few patients or samples for {_USUAL_FOLDS} folds: {listing(small)}. Lower --folds."
            )
        return
    rarest = min(n_groups, key=n_groups.__getitem__)
    few = f"Too few patients or samples with {rarest} ({n_groups[rarest]})"
    if n_groups[rarest] == 1:
        findings.problems.append(f"{few} for any folds. Add samples.")
    elif n_groups[rarest] < _USUAL_FOLDS:
        findings.notices.append(f"{few} for {_USUAL_FOLDS} folds. Lower --folds.")


def _usable_covariates(cohort: Cohort, findings: Findings) -> list[str]:
    """Describe each covariate by itself, so that no other fault hides one of its own."""
    described = {}
    for asked in asked_covariates(cohort):
        with findings.gathering():
            name = named(cohort.sheet, asked, "--covariates")
            entries, is_blank = covariate_entries(cohort, name)
            kinds = np.unique(entries[~is_blank])
            kind = (
                f"numbers from {kinds[0]:g} to {kinds[-1]:g}"
                if entries.dtype.kind == "f"
                else f"categories {listing(kinds)}"
            )
            described[name] = f"{name} ({kind}; {is_blank.sum():,} blank)"
    if described:
        findings.facts["covariates"] = ", ".join(described.values())
    return list(described)


def _describe_layers(cohort: Cohort, findings: Findings) -> None:
    described = []
    for name, layer in cohort.layers.items():
        described.append(f"{name} ({counted(layer.n_features, 'feature')}, {layer.scale})")
        with findings.gathering(), _collecting(findings.notices):
            verify_store(layer)
    if described:
        findings.facts["layers"] = ", ".join(described)


def _describe_genes(cohort: Cohort, findings: Findings) -> None:
    for fact, column in (("genes", cohort.genes), ("symbols", cohort.symbols)):
        if column is not None:
            known = column[column != ""].tolist()
            findings.facts[fact] = f"{len(set(known)):,}, for {counted(len(known), 'feature')}"


def _describe_depth(cohort: Cohort, findings: Findings) -> None:
    if cohort.scale != "counts":
        findings.facts["depth"] = "not known, since the values are not counts"
        return
    sizes = cohort.library_size
    median = np.median(sizes)
    findings.facts["depth"] = f"median {median:,.0f} counts, from {sizes.min():,.0f} to {sizes.max():,.0f}"
    if shallow := sorted(cohort.sample_ids[(sizes > 0) & (sizes < _SHALLOW * median)]):
        findings.notices.append(f"Under a tenth of the median depth: {listing(shallow)}.")
