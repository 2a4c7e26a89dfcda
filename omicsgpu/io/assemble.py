"""From a table with its samples in columns, and a sheet, to a cohort."""

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import is_annotation, playing
from omicsgpu.data.matrix import Subset
from omicsgpu.data.names import bare, repeated, tcga_columns, text_of, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io import screen
from omicsgpu.io.features import TOTALS, sort_rows
from omicsgpu.io.sheet import Sheet, blanked, join
from omicsgpu.io.table import Axis, Findings, Table
from omicsgpu.messages import InputError, counted, listing


def assemble(table: Table, sheet: Sheet | None, options: ReadOptions, findings: Findings) -> Cohort:
    """Join, screen and name. The cohort is fit for use only if no problem was added to the findings."""
    source = table.source
    names, is_feature, described = sort_rows(table.rows, options, findings)
    notes = {names[row]: texts(map(text_of, table.values[row : row + 1][0])) for row in described}
    own = Axis(table.columns.names, {**table.columns.notes, **notes}, table.columns.aliases)
    columns, samples = _choose_samples(table, own, sheet, options, findings)
    if not is_feature.any() or not len(columns):
        raise InputError(f"{source} holds nothing but summaries and annotations. Give a matrix of features.")
    _report_faults(table, names, is_feature, columns, findings)

    rows = np.flatnonzero(is_feature)
    values = Subset(table.values, features=rows, samples=columns)
    seen = screen.survey(values)
    if (total := screen.totals_row(values, seen)) is not None:
        findings.dropped.append("1 row of totals")
        findings.notices.append(f"Left out the row {names[rows[total]]!r}, which is the sum of the others.")
        rows = np.delete(rows, total)
        values = Subset(table.values, features=rows, samples=columns)
        seen = screen.survey(values)
    names = names[rows]
    scale = None
    gapped = bool(options.get("keep_missing")) and seen.is_complete.any() and not seen.is_complete.all()
    if not gapped:
        screen.report_missing(values, seen, names, samples.names, source, findings)
    if seen.is_complete.any():
        scale = screen.scale_of(table, seen, options, findings)
        screen.report_negatives(values, seen, names, samples.names, source, scale or "log", findings)
        if empty := sorted(samples.names[seen.is_empty_sample]):
            findings.problems.append(
                f"{source} has {counted(len(empty), 'sample')} with nothing but zeros: {listing(empty)}. "
                "Remove them from the matrix or the sheet."
            )
    zero = names[seen.is_zero]
    if len(zero):
        findings.dropped.append(f"{counted(len(zero), 'feature')} with nothing but zeros")
        findings.notices.append(f"Left out {findings.dropped[-1]}.")
    kept = (seen.is_complete | gapped) & ~seen.is_zero
    values = Subset(table.values, features=rows[kept], samples=columns)
    return Cohort(
        values=values if findings.problems or gapped else screen.compact(values, seen),
        feature_ids=names[kept],
        sample_ids=samples.names,
        scale=scale or "",
        library_size=seen.totals,
        sheet={name: blanked(column) for name, column in samples.notes.items()},
        zero_features=texts(sorted(zero)),
        denoised=table.denoised,
    )


def _choose_samples(
    table: Table, own: Axis, sheet: Sheet | None, options: ReadOptions, findings: Findings
) -> tuple[np.ndarray, Axis]:
    """The positions of the columns to keep, with their IDs and what is known of them."""
    listed = set() if sheet is None else {name for key in sheet.id_keys for name in sheet.columns[key]}
    # GC is a gene as well as an annotation, so it is judged only now that the samples' side is known.
    others = {name for name in own.names if bare(name) in (*TOTALS, "gc") or is_annotation(name, {})} - listed
    is_sample = np.array([len(own.names) == 1 or name not in others for name in own.names], bool)
    if not is_sample.all():
        findings.notices.append(
            f"Left out totals and annotations among the samples: {listing(own.names[~is_sample])}."
        )
    columns = np.flatnonzero(is_sample)
    notes = {name: column[columns] for name, column in own.notes.items()}
    own = Axis(own.names[columns], notes, tuple(names[columns] for names in own.aliases))
    if worded := sorted(listed.intersection(table.rows.notes)):
        findings.problems.append(
            f"{table.source} has no numbers under {counted(len(worded), 'sample')} of the sheet: "
            f"{listing(worded)}. Correct the values, or remove the samples from the sheet."
        )
    if repeats := [name for name in repeated(own.names) if name]:
        findings.problems.append(
            f"{table.source} repeats {counted(len(repeats), 'sample ID')}: {listing(repeats)}. "
            "Rename the samples, or keep one of each."
        )
    if sheet is not None:
        with findings.gathering():
            kept, samples = join(sheet, own, table.source, options, findings)
            # Losing the patients in silence would let one patient's samples fall into different folds.
            if "patient" in (coded := tcga_columns(own.names)) and not tcga_columns(samples.names):
                notes = notes if playing(notes, "group", None) else {**notes, "patient": coded["patient"]}
            carried = {
                name: notes[name][kept]
                for role, asked in (("group", options.get("group")), ("batch", options.get("batch")))
                if not playing(samples.notes, role, asked)
                for name in playing(notes, role, asked)
            }
            if carried:
                samples = Axis(samples.names, {**samples.notes, **carried})
                findings.notices.append(
                    f"Kept {listing(carried)} from {table.source}, as the sheet has none."
                )
            findings.facts["sheet"] = sheet.source
            return columns[kept], samples
    if nameless := np.flatnonzero(own.names == "").tolist():
        findings.problems.append(
            f"{table.source} has {counted(len(nameless), 'sample')} with no ID, at position "
            f"{listing([at + 1 for at in nameless])}. Name them, or remove them."
        )
    return columns, own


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
