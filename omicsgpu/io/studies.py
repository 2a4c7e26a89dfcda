"""A list of matrices: per-sample files, the plates of one study, or several studies to pool."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.names import distinct, repeated
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.store import is_store, open_store
from omicsgpu.io.assemble import assemble
from omicsgpu.io.feature_list import FeatureList
from omicsgpu.io.opening import table_of, upright
from omicsgpu.io.plates import are_apart, looks_of, same_features
from omicsgpu.io.readers.folder import joined_tables
from omicsgpu.io.readers.lines import legible, reading
from omicsgpu.io.revising import revised, table_from
from omicsgpu.io.sheet import Sheet, unused_notice
from omicsgpu.io.table import Findings, Table
from omicsgpu.io.where import NONE_LEFT
from omicsgpu.messages import InputError, counted, listing

_MOST_ERRORS = 5


@dataclass(frozen=True)
class Part:
    """One matrix of the list, with its samples in columns. `stored` is the cohort, if it was one already."""

    table: Table
    findings: Findings
    path: Path | None = None
    stored: Cohort | None = None


class NamedCohort(NamedTuple):
    """A matrix that was read by itself. `name` is that of its batch."""

    name: str
    source: str
    cohort: Cohort


def parts_of(items: Sequence[Any], sheets: Sequence[Sheet | None], options: ReadOptions) -> list[Part] | None:
    """The matrices of a list; None if it is a list of per-sample files."""
    parts = []
    errors = []
    for at, (item, sheet) in enumerate(zip(items, sheets, strict=True)):
        try:
            parts.append(_part_of(item, at, sheet, options))
        except InputError as error:
            errors.append(str(error))
            continue
        if parts[-1].table.values.shape[1] == 1 and are_files(items):
            return None
    if errors:
        raise InputError("\n".join(errors[:_MOST_ERRORS]))
    return parts


def are_files(items: Sequence[Any]) -> bool:
    """Whether they could be per-sample files."""
    return all(isinstance(item, str | os.PathLike) and not _is_store(item) for item in items)


def _is_store(path: Any) -> bool:
    """The ending spares opening each of a thousand per-sample files."""
    return str(path).lower().endswith((".h5", ".hdf5")) and is_store(path)


def _part_of(item: Any, at: int, sheet: Sheet | None, options: ReadOptions) -> Part:
    findings = Findings()
    path = Path(item) if isinstance(item, str | os.PathLike) else None
    source = f"matrix {at + 1} of the list" if path is None else str(path)
    with reading(source):
        if isinstance(item, Cohort):
            if item.layers:
                raise InputError(
                    f"{source} has layers, which cannot be pooled. Pool first, and then give --layer."
                )
            return Part(table_from(item, source, "Cohort"), findings, None, item)
        if path is not None and is_store(path):
            stored = open_store(path)
            return Part(table_from(stored, source, "store"), findings, path, stored)
        table = table_of(item, sheet, options, findings)
        table = table if path else replace(table, source=source)
        return Part(upright(table, sheet, options, findings), findings, path)


def scales_of(parts: list[Part], asked: Sequence[str]) -> list[str | None]:
    """Each matrix's `--scale`. A single one is not meant for a matrix that plainly has another."""
    if len(asked) > 1:
        return list(asked)
    if not asked:
        return [None] * len(parts)
    [scale] = asked
    are_logs = [looks_of(part.table).are_logs for part in parts]
    is_mixed = {True, False} <= set(are_logs)
    scales: list[str | None] = []
    for part, is_log in zip(parts, are_logs, strict=True):
        is_contrary = is_mixed and is_log == (scale != "log")
        is_known = part.table.scale is not None and any(each.table.scale is None for each in parts)
        scales.append(None if is_contrary or is_known else scale)
    return scales


def are_plates(parts: list[Part], scales: list[str | None]) -> bool:
    """Whether the matrices are pieces of one: the same features, on the same scale, at the same levels."""
    tables = [part.table for part in parts]
    zeros = [() if part.stored is None else part.stored.zero_features for part in parts]
    if not same_features(tables, zeros):
        return False
    found = {
        scale or table.scale or ("counts" if looks_of(table).is_whole else None)
        for scale, table in zip(scales, tables, strict=True)
    }
    return len(found) == 1 and not are_apart(tables, found.pop())


def as_one_table(parts: list[Part], findings: Findings) -> Table:
    for part in parts:
        findings.notices += part.findings.notices
    tables = [replace(part.table, notices=()) for part in parts]
    noun = "file" if all(part.path for part in parts) else "table"
    table = joined_tables(tables, f"the list of {counted(len(parts), noun)}", counted(len(parts), noun))
    return replace(table, had_features_across=any(each.had_features_across for each in tables))


def studies_of(
    parts: list[Part],
    sheets: Sequence[Sheet | None],
    scales: list[str | None],
    listed: FeatureList | None,
    options: ReadOptions,
    findings: Findings,
) -> list[NamedCohort]:
    """Each matrix as it would be read alone, in the order of their names, so that the list's is forgotten."""
    common = sheets[0] if sheets[0] is sheets[-1] else None
    if common is not None and common.by_position:
        raise InputError(
            f"{common.source} labels the samples by position. Give --samples once for each matrix."
        )
    cohorts = [
        _read_alone(part, sheet, listed, cast(ReadOptions, {**options, "scale": scale}))
        for part, sheet, scale in zip(parts, sheets, scales, strict=True)
    ]
    studies = []
    problems = []
    for part, name, cohort in sorted(
        zip(parts, _names_of(parts), cohorts, strict=True), key=lambda each: each[1]
    ):
        own = part.findings
        if NONE_LEFT in own.problems:
            findings.notices.append(f"Left out {name} by --where.")
            continue
        problems += own.problems
        findings.dropped += [f"{dropped} in {name}" for dropped in own.dropped]
        if cohort is not None:
            told = dict.fromkeys([*cohort.notices, *own.notices])
            findings.notices += [
                f"In {name}: {message}"
                for message in told
                if not (common and message == unused_notice(own.unused))
            ]
            studies.append(NamedCohort(name, part.table.source, cohort))
    if any("--scale" in problem for problem in problems):
        problems.append("--scale takes one for each matrix, in their order, such as --scale counts,log.")
    if common is not None:
        problems += _shared_ids(studies, common)
        if unused := sorted(set.intersection(*(set(part.findings.unused) for part in parts))):
            findings.notices.append(unused_notice(unused))
    if problems or not studies:
        raise InputError("\n".join(dict.fromkeys(problems or [NONE_LEFT])))
    return studies


def _read_alone(
    part: Part, sheet: Sheet | None, listed: FeatureList | None, options: ReadOptions
) -> Cohort | None:
    table = part.table
    with part.findings.gathering(), reading(table.source):
        if part.stored is not None:
            return revised(part.stored, table.source, table.format, sheet, listed, options, part.findings)
        return assemble(table, sheet, listed, options, part.findings)[0]
    return None


def _shared_ids(studies: list[NamedCohort], sheet: Sheet) -> list[str]:
    shared = repeated(name for study in studies for name in set(study.cohort.sample_ids))
    if not shared:
        return []
    return [
        f"{counted(len(shared), 'sample ID')} stand in more than one matrix: {listing(shared)}. {sheet.source} "
        "cannot tell them apart. Rename them, or give --samples once for each matrix."
    ]


def _names_of(parts: list[Part]) -> list[str]:
    """Distinct names that do not depend on the order: a file's stem, or its folder's, or the first sample's ID."""
    paths = [None if part.path is None else part.path.absolute() for part in parts]
    firsts = [f"study of {min(part.table.columns.names)}" for part in parts]
    for name_of in (_stem, lambda path: path.parent.name, lambda path: f"{path.parent.name}/{path.name}"):
        names = [
            first if path is None else legible(name_of(path))
            for path, first in zip(paths, firsts, strict=True)
        ]
        if not repeated(name.casefold() for name, path in zip(names, paths, strict=True) if path):
            break
    # Matrices whose names are still alike are told apart by what they hold.
    order = sorted(
        range(len(parts)), key=lambda at: (parts[at].table.values.shape, looks_of(parts[at].table).total)
    )
    numbered = distinct([names[at] for at in order])[0]
    return numbered[np.argsort(order)].tolist()


def _stem(path: Path) -> str:
    return path.name.partition(".")[0] or path.name
