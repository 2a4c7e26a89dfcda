"""Choosing a table's columns: those that are samples, that the sheet has, and that `--where` keeps."""

import numpy as np

from omicsgpu.data.columns import SAMPLE_HEADINGS, heads_ids, is_annotation
from omicsgpu.data.names import bare, repeated, tcga_columns
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.features import TOTALS
from omicsgpu.io.patients import grouped, with_patients
from omicsgpu.io.sheet import Sheet, join
from omicsgpu.io.table import Axis, Findings, Table
from omicsgpu.io.where import report_where, rows_where
from omicsgpu.messages import counted, listing


def choose_samples(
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
    own = own.select(columns)
    if worded := sorted(listed.intersection(table.rows.notes)):
        findings.problems.append(
            f"{table.source} has no numbers under {counted(len(worded), 'sample')} of the sheet: "
            f"{listing(worded)}. Correct the values, or remove the samples from the sheet."
        )
    if sheet is not None and repeated(own.names):
        own = _renamed(own, table.corner)
    if repeats := [name for name in repeated(own.names) if name]:
        findings.problems.append(
            f"{table.source} repeats {counted(len(repeats), 'sample ID')}: {listing(repeats)}. "
            "Rename the samples, or keep one of each."
        )
    if sheet is not None:
        with findings.gathering():
            kept, samples, shared = join(sheet, own, table.source, options, findings)
            samples = with_patients(samples, own, kept, table.source, options, findings)
            if any(shared):
                samples = grouped(samples, shared)
            findings.facts["sheet"] = sheet.source
            if not sheet.by_position:
                return columns[kept], samples
            own = samples
    if nameless := np.flatnonzero(own.names == "").tolist():
        findings.problems.append(
            f"{table.source} has {counted(len(nameless), 'sample')} with no ID, at position "
            f"{listing([at + 1 for at in nameless])}. Name them, or remove them."
        )
    if options.get("where") and (sheet is None or sheet.by_position):
        kept = np.flatnonzero(
            rows_where({"sample": own.names, **tcga_columns(own.names), **own.notes}, options["where"])
        )
        report_where(len(own.names), len(kept), findings)
        return columns[kept], own.select(kept)
    return columns, own


def _renamed(own: Axis, heading: str) -> Axis:
    """Where the names that repeat are of the samples' sources, as `ModelID` is, a column of their own IDs serves."""
    if heads_ids(heading) and bare(heading) not in SAMPLE_HEADINGS:
        for name, column in own.notes.items():
            if heads_ids(name) and all(column) and not repeated(column):
                return Axis(column, {**own.notes, heading: own.names}, own.aliases)
    return own
