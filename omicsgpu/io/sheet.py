"""Joining a sample sheet to a matrix's samples, by ID."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.columns import FILE_HEADINGS, ROLE_NAMES, SAMPLE_HEADINGS, named, named_columns
from omicsgpu.data.names import MISSING, bare, loose_keys, match, repeated, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.table import Axis, Findings
from omicsgpu.messages import InputError, counted, listing


@dataclass(frozen=True)
class Sheet:
    """A sample sheet's columns, as text. With `by_position` it has no IDs, and follows the matrix's order."""

    source: str
    columns: dict[str, np.ndarray]
    by_position: bool = False

    @cached_property
    def id_keys(self) -> dict[str, set[str]]:
        """The columns that could hold sample IDs, the likeliest first, with their `loose_keys`."""
        ranks = {name: rank for rank, name in enumerate((*SAMPLE_HEADINGS, *FILE_HEADINGS))}
        headed = sorted(
            (name for name in self.columns if bare(name) in ranks), key=lambda name: ranks[bare(name)]
        )
        keys = {name: loose_keys(self.columns[name]) for name in headed}
        for at, (name, column) in enumerate(self.columns.items()):
            entries = set(column) - {""}
            # Ages and row numbers would match numeric IDs by accident.
            numeric = all(entry.lstrip("-").replace(".", "").isdigit() for entry in entries)
            varied = at == 0 or 2 * len(entries) > np.count_nonzero(column)
            accidental = numeric and bool(headed or (at > 0 and len(entries) < len(column)))
            if name not in keys and varied and not accidental:
                keys[name] = loose_keys(entries)
        return {} if self.by_position else keys

    def overlap(self, names: Sequence[str] | np.ndarray) -> int:
        """How many of these names the best column holds."""
        keys = loose_keys(names)
        return max((len(keys & column) for column in self.id_keys.values()), default=0)


def join(
    sheet: Sheet, samples: Axis, source: str, options: ReadOptions, findings: Findings
) -> tuple[np.ndarray, Axis]:
    """The positions of the samples that the sheet has; and its spelling of their IDs, with its columns."""
    if sheet.by_position:
        if (size := len(sheet.columns["label"])) != len(samples.names):
            raise InputError(
                f"{sheet.source} has {counted(size, 'label')} and {source} has "
                f"{counted(len(samples.names), 'sample')}. CLS labels go by position, so the two must agree."
            )
        return np.arange(size), Axis(samples.names, {**samples.notes, **sheet.columns})
    heading, names = _id_column(sheet, samples, source, options)
    ids = sheet.columns[heading]
    columns = dict(sheet.columns)
    if loose_keys([heading]) & (loose_keys(names) - loose_keys(ids)):
        findings.notices.append(f"{sheet.source} has no header, so its columns are numbered.")
        # A cell that the first row repeats was numbered to make a distinct heading.
        firsts = [name if name == heading else re.sub(r"#\d+$", "", name) for name in columns]
        columns = {
            f"column {at + 1}": texts([firsts[at], *column]) for at, column in enumerate(columns.values())
        }
        heading = f"column {list(sheet.columns).index(heading) + 1}"
        ids = columns[heading]
    elif bare(heading) not in SAMPLE_HEADINGS + FILE_HEADINGS and heading != next(iter(columns)):
        findings.notices.append(f"The sample IDs are taken from the column {heading!r} of {sheet.source}.")
    if names is not samples.names:
        findings.notices.append(f"The sheet was matched to the samples' other names: {listing(names, 3)}.")
    keys = loose_keys(names)
    _refuse_repeats([name for name in repeated(ids) if loose_keys([name]) & keys], sheet, heading)
    positions, ways = match(names.tolist(), ids.tolist())
    kept = np.flatnonzero(positions >= 0)
    if not len(kept):
        raise _no_overlap(sheet, listing(ids, 3), names, source)
    rows = positions[kept]
    by_file = bare(heading) in FILE_HEADINGS
    for way, matched in ways.items():
        if way != "exactly" and not by_file:
            findings.notices.append(
                f"Matched {counted(len(matched), 'sample')} to the sheet {way}: {listing(matched)}."
            )
    if strays := sorted(names[positions < 0]):
        findings.dropped.append(f"{counted(len(strays), 'sample')} not in the sheet")
        findings.notices.append(f"Left out {findings.dropped[-1]}: {listing(strays)}.")
    if unused := sorted(set(ids) - set(ids[rows]) - {""}):
        findings.notices.append(
            f"The sheet has {counted(len(unused), 'sample')} that the matrix lacks: {listing(unused)}."
        )
    # A sheet that lists files, as the GDC's does, names their samples in another column.
    proper = next((name for name in sheet.id_keys if bare(name).startswith("sample")), None)
    if by_file and proper is not None and not options.get("id_column") and all(columns[proper][rows]):
        _refuse_repeats(repeated(columns[proper][rows]), sheet, proper, f", or give --id-column {heading!r}")
        heading = proper
        ids = columns[proper]
    if bare(heading) not in ROLE_NAMES and bare(heading) not in map(bare, named_columns(options)):
        del columns[heading]
    return kept, Axis(ids[rows], {name: column[rows] for name, column in columns.items()})


def blanked(column: np.ndarray) -> np.ndarray:
    """A sheet's column with "" for `NA` and its like."""
    return texts("" if entry.lower() in MISSING else entry for entry in column)


def _id_column(sheet: Sheet, samples: Axis, source: str, options: ReadOptions) -> tuple[str, np.ndarray]:
    """The sheet's column, and the one of the matrix's names for its samples, that agree the most."""
    keys = sheet.id_keys
    if asked := options.get("id_column"):
        heading = named(sheet.columns, asked, "--id-column")
        keys = {heading: loose_keys(sheet.columns[heading])}
    if not keys:
        raise _no_overlap(sheet, "no column of IDs", samples.names, source)
    choices = [samples.names, *(names for names in samples.aliases if not repeated(names))]
    # A heading counts too, since a sheet with no header has its first sample there.
    scores = {
        (heading, at): len(ours & theirs) or len(ours & loose_keys([heading]))
        for at, ours in enumerate(map(loose_keys, choices))
        for heading, theirs in keys.items()
    }
    heading, at = max(scores, key=scores.__getitem__)
    rivals = [name for name in keys if scores[name, at] == scores[heading, at] > 0]
    if len(rivals) > 1 and bare(heading) not in SAMPLE_HEADINGS + FILE_HEADINGS:
        joins = {tuple(match(choices[at].tolist(), sheet.columns[name].tolist())[0]) for name in rivals}
        if len(joins) > 1:
            raise InputError(
                f"Several columns of {sheet.source} hold the sample IDs: {listing(rivals)}. "
                "Name one with --id-column."
            )
    return heading, choices[at]


def _refuse_repeats(names: list[str], sheet: Sheet, heading: str, other_fix: str = "") -> None:
    if names:
        raise InputError(
            f"{sheet.source} repeats {counted(len(names), 'sample ID')} in {heading!r}: {listing(names)}. "
            f"Keep one row for each sample{other_fix}."
        )


def _no_overlap(sheet: Sheet, theirs: str, names: np.ndarray, source: str) -> InputError:
    return InputError(
        f"No sample IDs match: {source} has {listing(names, 3)}, and {sheet.source} has {theirs}. Spell them "
        f"alike, one to one, or give --id-column one of {listing(sheet.columns, 20)}."
    )
