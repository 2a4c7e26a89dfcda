"""From a table with its samples in columns, and a sheet, to a cohort."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import Matrix, Subset
from omicsgpu.data.names import bare, text_of, texts
from omicsgpu.data.outcome_columns import outcome_numbers
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.roles import known_labels, outcome_kind
from omicsgpu.io import scales, screen
from omicsgpu.io.feature_list import FeatureList
from omicsgpu.io.features import sort_rows
from omicsgpu.io.gene_columns import places_in
from omicsgpu.io.samples import choose_samples
from omicsgpu.io.sheet import Sheet, blanked
from omicsgpu.io.table import Axis, Findings, Table
from omicsgpu.messages import InputError, counted, listing

_ROLES = ("label", "positive", "value", "time", "event", "covariates", "group", "batch")


def assemble(
    table: Table,
    sheet: Sheet | None,
    listed: FeatureList | None,
    options: ReadOptions,
    findings: Findings,
    is_needed: np.ndarray | None = None,
) -> tuple[Cohort, np.ndarray | None]:
    """Join, screen and name. The cohort is fit for use only if no problem was added to the findings.

    With it come its features' places in the genome, if the table has them and an annotation needs them.

    Args:
        is_needed: which of the table's columns to keep, if not all.
    """
    source = table.source
    rows, is_feature, described = sort_rows(table, _naming_rows(table, sheet, options), findings)
    names = rows.ids
    notes = {names[row]: texts(map(text_of, table.values[row : row + 1][0])) for row in described}
    for fault in table.faults:
        if names[fault.row] in notes:
            notes[names[fault.row]][fault.column] = fault.text
    own = Axis(table.columns.names, {**table.columns.notes, **notes}, table.columns.aliases)
    columns, samples = choose_samples(table, own, sheet, options, findings)
    if is_needed is not None:
        samples = samples.select(np.flatnonzero(is_needed[columns]))
        columns = columns[is_needed[columns]]
    if listed is not None:
        is_unlisted = is_feature & ~listed.has(names, source, findings)
        is_feature &= ~is_unlisted
        if is_unlisted.any():
            findings.leave_out(f"{counted(int(is_unlisted.sum()), 'feature')} not in --features")
    if not is_feature.any() or not len(columns):
        raise InputError(f"{source} holds nothing but summaries and annotations. Give a matrix of features.")
    _report_faults(table, names, is_feature, columns, findings)

    values = Subset(table.values, features=np.flatnonzero(is_feature), samples=columns)
    names = names[is_feature]
    cohort = Cohort(
        values=values,
        feature_ids=names,
        sample_ids=samples.names,
        scale="",
        library_size=np.empty(0),
        sheet={name: blanked(column) for name, column in samples.notes.items()},
        roles=roles_of(options),
        denoised=table.denoised,
        layers={
            name: replace(layer.select(columns), sample_ids=samples.names)
            for name, layer in table.layers.items()
        },
    )
    if not options.get("keep_missing"):
        # A store's sheet was joined to it, and did not come in one table with the features.
        is_merged = sheet is None and not table.is_screened
        cohort = _without_outcomes(cohort, is_merged, findings)
        for name, layer in cohort.layers.items():
            note_outcomes_in(name, layer, cohort, findings)
    cohort = rows.given_to(_screened(cohort, table, options, findings))
    places = None if options.get("annotation") is None else places_in(table.rows.notes)
    return cohort, None if places is None else places[rows.rows_of(cohort)]


def roles_of(options: ReadOptions) -> dict[str, str]:
    roles = {name: text_of(value) for name, value in options.items() if name in _ROLES and value is not None}
    # The sheet's numbers are read later, by whatever needs them.
    if decimal := options.get("decimal"):
        roles["decimal"] = decimal
    return roles


def _naming_rows(table: Table, sheet: Sheet | None, options: ReadOptions) -> ReadOptions:
    """The options whose columns may be rows of the table. A gene is not taken for a covariate that a sheet has."""
    if sheet is not None:
        return {**options, "covariates": None}
    if not table.is_screened:
        return options
    headings = set(map(bare, table.columns.notes))
    given: Mapping[str, Any] = options
    in_sheet = [role for role in _ROLES if role == "covariates" or bare(given.get(role) or "") in headings]
    return cast(ReadOptions, {**options, **dict.fromkeys(in_sheet)})


def _rows_of(values: Matrix, is_kept: np.ndarray) -> Matrix:
    """Some rows of a matrix. Those of a subset are taken from its source, so that they are copied once."""
    if not isinstance(values, Subset):
        return Subset(values, features=np.flatnonzero(is_kept))
    rows = np.flatnonzero(is_kept) if values.features is None else values.features[is_kept]
    return Subset(values.matrix, features=rows, samples=values.samples)


def _without_outcomes(cohort: Cohort, is_merged: bool, findings: Findings) -> Cohort:
    """A feature that only codes the outcome is part of the sheet, where sheet and matrix are one table."""
    if outcome_kind(cohort.roles) == "classes":
        rows = screen.copies_of_classes(cohort.values, known_labels(cohort))
        sign = "with one value in each class"
    else:
        rows = screen.copies_of_numbers(cohort.values, outcome_numbers(cohort))
        sign = "in the very order of the outcome"
    if not len(rows):
        return cohort
    names = cohort.feature_ids
    copies = f"{counted(len(rows), 'feature')} {sign}: {listing(names[rows])}"
    if not is_merged or len(rows) == len(names):
        findings.notices.append(
            f"Kept {copies}. Any that is a copy of the outcome must be removed from the matrix."
        )
        return cohort
    findings.dropped.append(f"{counted(len(rows), 'feature')} that copy the outcome")
    findings.notices.append(f"Left out, as copies of the outcome, {copies}.")
    is_kept = ~np.isin(np.arange(len(names)), rows)
    return replace(cohort, values=_rows_of(cohort.values, is_kept), feature_ids=names[is_kept])


def note_outcomes_in(name: str, layer: Cohort, main: Cohort, findings: Findings) -> None:
    """Name the features that only code the outcome, in a layer whose samples are the main matrix's."""
    own = Findings()
    _without_outcomes(replace(layer, sheet=main.sheet, roles=main.roles), False, own)
    findings.notices += [f"In the layer {name!r}: {text}" for text in own.notices]


def _screened(cohort: Cohort, table: Table, options: ReadOptions, findings: Findings) -> Cohort:
    """The cohort on its scale, with its library sizes, and without totals and missing or zero features."""
    source = table.source
    values = cohort.values
    names = cohort.feature_ids
    samples = cohort.sample_ids
    scale = None
    seen = screen.survey(values)
    if (
        seen.is_complete.any()
        and (counts := scales.counts_behind(values, seen, table, options, findings)) is not None
    ):
        scale = "counts"
        values = counts
        seen = screen.survey(values)
    if (total := screen.totals_row(values, seen)) is not None:
        findings.dropped.append("1 row of totals")
        findings.notices.append(f"Left out the row {names[total]!r}, which is the sum of the others.")
        values = _rows_of(values, np.arange(len(names)) != total)
        names = np.delete(names, total)
        seen = screen.survey(values)
    gapped = bool(options.get("keep_missing") and seen.is_complete.any() and not seen.is_complete.all())
    if not gapped:
        screen.report_missing(values, seen, names, samples, source, findings)
    if seen.is_complete.any():
        scale = scale or scales.scale_of(values, seen, table, options, findings)
        if (
            scale == "linear"
            and seen.low < 0
            and (intensities := scales.floored(values, seen, findings)) is not None
        ):
            values = intensities
            seen = screen.survey(values)
        if scale not in (None, "log") and seen.low < 0:
            scales.report_negatives(values, seen, names, samples, source, str(scale), findings)
        if empty := sorted(samples[seen.is_empty_sample]):
            findings.problems.append(
                f"{source} has {counted(len(empty), 'sample')} with nothing but zeros: {listing(empty)}. "
                "Remove them from the matrix or the sheet."
            )
    zero = names[seen.is_zero]
    if len(zero):
        findings.leave_out(f"{counted(len(zero), 'feature')} with nothing but zeros")
    kept = (seen.is_complete | gapped) & ~seen.is_zero
    values = _rows_of(values, kept)
    return replace(
        cohort,
        values=values if findings.problems or gapped else screen.compact(values, seen),
        feature_ids=names[kept],
        scale=scale or "",
        library_size=seen.totals,
        zero_features=texts(sorted(zero)),
        has_missing=gapped,
    )


def _report_faults(
    table: Table, names: np.ndarray, is_feature: np.ndarray, columns: np.ndarray, findings: Findings
) -> None:
    used = set(columns.tolist())
    faults = [fault for fault in table.faults if is_feature[fault.row] and fault.column in used]
    if faults:
        shown = "; ".join(
            f"{fault.text!r} for {names[fault.row]!r} in {table.columns.names[fault.column]!r}"
            + (f" (line {fault.line})" if fault.line else "")
            for fault in faults[:5]
        )
        marked = any("," in fault.text or "." in fault.text for fault in faults[:5])
        findings.problems.append(
            f"{table.source} has text in place of a number in {counted(len(faults), 'cell')}: "
            f"{shown}. Correct it, "
            f"or write NA for a missing value.{' --decimal sets the decimal mark.' if marked else ''}"
        )
