"""Joining a sample sheet to a matrix's samples, by ID."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicsgpu.data.columns import (
    FILE_HEADINGS,
    PATIENT_HEADINGS,
    ROLE_NAMES,
    SAMPLE_HEADINGS,
    heads_ids,
    named,
    named_columns,
)
from omicsgpu.data.names import (
    MISSING,
    bare,
    loose_keys,
    match,
    owners,
    repeated,
    starts_with_code,
    tcga_columns,
    texts,
    unnumbered,
)
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.patients import healthy_patients, matched_by_patient, normals_among
from omicsgpu.io.repeated_rows import merged_rows
from omicsgpu.io.table import Axis, Findings
from omicsgpu.io.where import report_where, rows_where
from omicsgpu.messages import InputError, counted, listing

_FEW_CLASSES = 5
_BY_START = "by the start of their names"


@dataclass(frozen=True)
class Sheet:
    """A sample sheet's columns, as text. With `by_position` it has no IDs, and follows the matrix's order.

    Attributes:
        lines: each row's line in the file, where it has one.
    """

    source: str
    columns: dict[str, np.ndarray]
    by_position: bool = False
    lines: tuple[int, ...] = ()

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
            # IDs repeat where the sheet has a row for each file or treatment.
            is_repeated_id = len(entries) > 1 and (len(entries) > _FEW_CLASSES or heads_ids(name))
            varied = at == 0 or 2 * len(entries) > np.count_nonzero(column) or is_repeated_id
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
) -> tuple[np.ndarray, Axis, np.ndarray]:
    """Give each sample its row of the sheet.

    Returns:
        The positions of the samples that the sheet has; their IDs, in the sheet's spelling, with its columns;
        and for each, the sheet's ID if it shares that with another sample, or else "".
    """
    if sheet.by_position:
        if (size := len(sheet.columns["label"])) != len(samples.names):
            raise InputError(
                f"{sheet.source} has {counted(size, 'label')} and {source} has "
                f"{counted(len(samples.names), 'sample')}. CLS labels go by position, so the two must agree."
            )
        return np.arange(size), Axis(samples.names, {**samples.notes, **sheet.columns}), texts([""] * size)
    heading, names = _id_column(sheet, samples, source, options)
    sheet, heading = _with_first_row(sheet, heading, names, findings)
    if names is not samples.names:
        findings.notices.append(f"The sheet was matched to the samples' other names: {listing(names, 3)}.")
    ids, ways = _matched(names, sheet, heading)
    if not any(ids):
        raise _no_overlap(sheet, listing(dict.fromkeys(sheet.columns[heading]), 3), names, source)
    _report_matches(ids, ways, names, sheet, heading, findings)
    is_patient = matched_by_patient(ids, samples.names, heading)
    if is_patient.any():
        healthy = healthy_patients(sheet.columns, heading, options)
        ids[normals_among(is_patient, ids, samples, healthy, sheet.source, findings)] = ""

    rows_of = defaultdict(list)
    where = options.get("where")
    is_wanted = rows_where(sheet.columns, where) if where else np.ones(len(sheet.columns[heading]), bool)
    for row in np.flatnonzero(is_wanted).tolist():
        rows_of[sheet.columns[heading][row]].append(row)
    kept = np.flatnonzero([bool(name) and name in rows_of for name in ids])
    report_where(int(np.count_nonzero(ids)), len(kept), findings)
    rows = [rows_of[name] for name in ids[kept]]
    columns = merged_rows(sheet.columns, rows, heading, sheet.source, sheet.lines, options, findings.notices)

    # A sheet that lists files, as the GDC's does, names their samples in another column.
    proper = next(
        (name for name in sheet.id_keys if bare(name).startswith("sample") and name in columns), None
    )
    if bare(heading) in FILE_HEADINGS and proper and not options.get("id_column") and all(columns[proper]):
        heading = proper
    ids = columns[heading]
    if bare(heading) not in ROLE_NAMES and bare(heading) not in map(bare, named_columns(options)):
        del columns[heading]
    uses = Counter(ids)
    is_shared = np.array([uses[name] > 1 for name in ids])
    if is_shared.any():
        findings.notices.append(
            f"{counted(int(is_shared.sum()), 'sample')} share an ID of the sheet, and are grouped by it: "
            f"{listing(sorted(samples.names[kept][is_shared]))}."
        )
    names = np.where(is_shared | is_patient[kept], samples.names[kept], ids)
    return kept, Axis(names, columns), np.where(is_shared, ids, "")


def _with_first_row(sheet: Sheet, heading: str, names: np.ndarray, findings: Findings) -> tuple[Sheet, str]:
    """The sheet and its column of IDs, with the header as a row if that is what it is."""
    columns = sheet.columns
    ours = loose_keys([*names, *tcga_columns(names).get("patient", [])])
    if loose_keys([heading]) & (ours - loose_keys(columns[heading])):
        findings.notices.append(f"{sheet.source} has no header, so its columns are numbered.")
        # A cell that the first row repeats was numbered to make a distinct heading.
        firsts = [name if name == heading else unnumbered(name) for name in columns]
        numbered = {
            f"column {at + 1}": texts([firsts[at], *column]) for at, column in enumerate(columns.values())
        }
        return Sheet(sheet.source, numbered), f"column {list(columns).index(heading) + 1}"
    if bare(heading) not in SAMPLE_HEADINGS + FILE_HEADINGS and heading != next(iter(columns)):
        findings.notices.append(f"The sample IDs are taken from the column {heading!r} of {sheet.source}.")
    return sheet, heading


def _matched(names: np.ndarray, sheet: Sheet, heading: str) -> tuple[np.ndarray, dict[str, list[str]]]:
    """For each name, its ID in a column of the sheet, or ""; and the names by the spelling that matched."""
    ours = list(dict.fromkeys(names))
    theirs = list(dict.fromkeys(sheet.columns[heading]))
    positions, ways = match(ours, theirs)
    # Elsewhere, S1_redo may be a sample that was left out of the sheet on purpose.
    left = [
        at
        for at in np.flatnonzero(positions < 0)
        if bare(heading) in PATIENT_HEADINGS or starts_with_code(ours[at])
    ]
    if left:
        positions[left] = owners([ours[at] for at in left], theirs)
        ways[_BY_START] = [ours[at] for at in left if positions[at] >= 0]
    id_of = {name: theirs[at] if at >= 0 else "" for name, at in zip(ours, positions, strict=True)}
    return texts(id_of[name] for name in names), ways


def _report_matches(
    ids: np.ndarray,
    ways: dict[str, list[str]],
    names: np.ndarray,
    sheet: Sheet,
    heading: str,
    findings: Findings,
) -> None:
    for way, matched in ways.items():
        if matched and way != "exactly" and bare(heading) not in FILE_HEADINGS:
            findings.notices.append(
                f"Matched {counted(len(matched), 'sample')} to the sheet {way}: {listing(matched)}."
            )
    if strays := sorted(names[ids == ""]):
        findings.leave_out(f"{counted(len(strays), 'sample')} not in the sheet", f": {listing(strays)}")
    findings.unused = sorted(set(sheet.columns[heading]) - set(ids) - {""})
    if findings.unused:
        findings.notices.append(unused_notice(findings.unused))


def unused_notice(unused: list[str]) -> str:
    return f"The sheet has {counted(len(unused), 'sample')} that the matrix lacks: {listing(unused)}."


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
    scores = _scores(choices, keys)
    if not any(scores.values()):
        scores = {
            (heading, 0): len(set(_matched(samples.names, sheet, heading)[0]) - {""}) for heading in keys
        }
    if not any(scores.values()):
        # Several profiles may be of one cell line or patient, by which the sheet goes.
        choices += [names for name, names in samples.notes.items() if heads_ids(name) or _are_names(names)]
        scores = _scores(choices, keys)
    heading, at = max(scores, key=scores.__getitem__)
    rivals = [name for name in keys if scores[name, at] == scores[heading, at] > 0]
    if len(rivals) > 1 and bare(heading) not in SAMPLE_HEADINGS + FILE_HEADINGS:
        joins = {_first_rows(choices[at], sheet, name) for name in rivals}
        if len(joins) > 1:
            raise InputError(
                f"Several columns of {sheet.source} hold the sample IDs: {listing(rivals)}. "
                "Name one with --id-column."
            )
    return heading, choices[at]


def _scores(choices: list[np.ndarray], keys: dict[str, set[str]]) -> dict[tuple[str, int], int]:
    """How many names each column of the sheet shares with each choice of the samples' names."""
    # A heading counts too, since a sheet with no header has its first sample there.
    return {
        (heading, at): len(ours & theirs) or len(ours & loose_keys([heading]))
        for at, ours in enumerate(map(loose_keys, choices))
        for heading, theirs in keys.items()
    }


def _are_names(entries: np.ndarray) -> bool:
    """Whether entries are too varied to be classes, and are not numbers, which would match by accident."""
    return 2 * len(set(entries)) > len(entries) and any(re.search(r"[^\d.\-]", entry) for entry in entries)


def _first_rows(names: np.ndarray, sheet: Sheet, heading: str) -> tuple[int, ...]:
    row_of = {name: row for row, name in reversed(list(enumerate(sheet.columns[heading]))) if name}
    return tuple(row_of.get(name, -1) for name in _matched(names, sheet, heading)[0])


def _no_overlap(sheet: Sheet, theirs: str, names: np.ndarray, source: str) -> InputError:
    return InputError(
        f"No sample IDs match: {source} has {listing(names, 3)}, and {sheet.source} has {theirs}. Spell them "
        f"alike, one to one, or give --id-column one of {listing(sheet.columns, 20)}."
    )
