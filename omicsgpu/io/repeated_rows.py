"""Making one row of the several that a sheet has for a sample, as for each of its files or treatments."""

from collections.abc import Sequence

import numpy as np

from omicsgpu.data.columns import USUAL_NAMES, Columns, cleaned, could_hold_classes, named_columns, playing
from omicsgpu.data.names import bare, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.messages import InputError, counted, listing

Clashes = dict[str, list[list[int]]]


def merged_rows(
    columns: Columns,
    rows_of: list[list[int]],
    heading: str,
    source: str,
    lines: Sequence[int],
    options: ReadOptions,
    notices: list[str],
) -> dict[str, np.ndarray]:
    """The columns with one entry for each list of rows, less those in which a sample's rows disagree.

    Args:
        heading: the column of IDs.
        lines: each row's line in the file, where that is known.
    """
    several = [rows for rows in rows_of if len(rows) > 1]
    if not several:
        firsts = [rows[0] for rows in rows_of]
        return {name: column[firsts] for name, column in columns.items()}
    entries = {name: cleaned(column) for name, column in columns.items()}
    clashes = {
        name: [rows for rows in several if len(set(column[rows]) - {""}) > 1]
        for name, column in entries.items()
    }
    clashes = {name: found for name, found in clashes.items() if found}
    if in_use := _in_use(entries, clashes, len(rows_of), options):
        name = in_use[0]
        ids = sorted({columns[heading][rows[0]] for rows in clashes[name]})
        shown = "; ".join(
            f"{f'line {lines[row]}' if lines else f'row {row + 1}'} has {columns[name][row]!r}"
            for row in min(clashes[name], key=lambda rows: columns[heading][rows[0]])[:5]
        )
        raise InputError(
            f"{source} repeats {counted(len(ids), 'sample ID')} in {heading!r}: {listing(ids)}, with different "
            f"entries in {name!r} ({shown}). Correct the rows, or choose among them with --where."
        )
    left_out = f" Left out the columns in which they differ: {listing(clashes)}." if clashes else ""
    notices.append(f"Merged the repeated rows of {counted(len(several), 'sample')} in {source}.{left_out}")
    return {
        name: texts(max(zip(entries[name][rows], column[rows], strict=True))[1] for rows in rows_of)
        for name, column in columns.items()
        if name not in clashes
    }


def _in_use(entries: Columns, clashes: Clashes, n_samples: int, options: ReadOptions) -> list[str]:
    """Those of the clashing columns that hold, or may hold, the outcome, covariates, patients or batches."""
    labels = playing(entries, "label", options.get("label"))
    is_sure = (
        bool(options.get("label"))
        or len(labels) == 1
        or any(bare(name) in USUAL_NAMES["label"][0] for name in labels)
    )
    if options.get("value") or options.get("time"):
        labels = []
    elif not is_sure:
        # A column that differs within most samples is about their files or treatments.
        labels = [
            name
            for name in labels or entries
            if could_hold_classes(entries[name], n_samples) and 2 * len(clashes.get(name, ())) < n_samples
        ]
    used = [
        *labels,
        *(name for asked in named_columns(options) for name in playing(entries, "label", asked)),
        *playing(entries, "group", options.get("group")),
        *playing(entries, "batch", options.get("batch")),
    ]
    return [name for name in used if name in clashes]
