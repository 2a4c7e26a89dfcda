"""Reading a cohort from whatever the user has. docs/inputs.md describes the formats and the rules."""

import os
from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack, cast

import numpy as np

from omicsgpu.data.cohort import SCALES, Cohort
from omicsgpu.data.columns import playing, usual
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import bare, text_of, texts
from omicsgpu.data.read_options import OPTIONS, ReadOptions
from omicsgpu.data.roles import require_role
from omicsgpu.data.store import is_store, open_store
from omicsgpu.io.assemble import assemble, roles_of
from omicsgpu.io.feature_list import FeatureList, read_feature_list
from omicsgpu.io.gene_columns import in_ids
from omicsgpu.io.opening import table_of, upright
from omicsgpu.io.readers.lines import legible, reading
from omicsgpu.io.readers.sheets import read_sheet
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import (
    Axis,
    Findings,
    Table,
)
from omicsgpu.io.where import conditions_of
from omicsgpu.messages import InputError, counted, notice, require_choice

__all__ = ["ReadOptions", "examine", "read"]

_CHOICES = {**{option.name: option.choices for option in OPTIONS}, "default_scale": SCALES}


def read(data: Any, **options: Unpack[ReadOptions]) -> Cohort:
    """Read expression data, with what is known of its samples.

    Args:
        data: a matrix file, a folder, archive or list of per-sample files, a store, a `Cohort`, an AnnData,
            a SciPy sparse matrix, or a DataFrame (samples are rows, unless the sheet or the names say otherwise).
        samples: a sample sheet, joined by ID: a path, a DataFrame, or a Series of labels. It replaces
            the annotations that came with the data, but for patients and batches where it has none.
        scale: `counts`, `linear` or `log`. Needed unless the values are whole or the format says.
        label, group, batch: the sheet's columns for these, where their names are not the usual ones.
            `"none"` turns groups or batches off.
        positive: the positive class.
        id_column: the sheet's column of sample IDs.
        where: keep the samples with these entries: `"COLUMN=A,B"`, a list of those, or `{COLUMN: [A, B]}`.
            `"COLUMN!=A,B"` keeps the others.
        features: keep the features of this list or other matrix: a path, a `Cohort`, a DataFrame or IDs.
        feature_column: the matrix's column that names the features.
        annotation: a GTF, a GFF3 or a table, which gives `Cohort.genes` and `symbols`: a path or a DataFrame.
        measure: which measure to read where a file has several. The default is the raw count.
        samples_in: `rows` or `columns`.
        dataset: the HDF5 dataset, AnnData layer, R object or worksheet to read.
        decimal: `point` or `comma`.
        known_features: feature IDs by which to tell the orientation where no sheet does.
        default_scale: the scale to use where `scale` would otherwise be needed.
        keep_missing: keep features that have missing values, which only `predict` can use.
        keep_logs: leave the logs of raw counts as they are, as a model that was trained on logs needs.
            `False` expects counts, as `scale="counts"` does.

    Raises:
        InputError: with every problem that was found, one to a line.
    """
    findings = Findings()
    cohort = examine(data, options, findings)
    # Where the sheet could not be joined, that is the problem, and the want of its columns only follows.
    if cohort is not None and (options.get("samples") is None or "sheet" in findings.facts):
        for role in roles_of(options):
            with findings.gathering():
                require_role(cohort, role)
    for message in dict.fromkeys(findings.notices):
        notice(message)
    if cohort is None or findings.problems:
        raise InputError("\n".join(dict.fromkeys(findings.problems)))
    return cohort


def examine(data: Any, options: ReadOptions, findings: Findings) -> Cohort | None:
    """Read as far as can be, adding to the findings. With problems, any cohort is only fit to describe."""
    if unknown := set(options) - set(ReadOptions.__annotations__):
        raise TypeError(
            f"Unknown option {min(unknown)!r}. Choose from {', '.join(ReadOptions.__annotations__)}."
        )
    checked = {}
    for name, value in options.items():
        with findings.gathering():
            checked[name] = None if value is None else _checked(name, value)
    if findings.problems:
        return None
    options = cast(ReadOptions, checked)
    sheet = None
    with findings.gathering():
        if options.get("samples") is not None:
            sheet = read_sheet(options["samples"], findings.notices)
    listed = None
    with findings.gathering():
        if options.get("features") is not None:
            listed = read_feature_list(options["features"])
    with findings.gathering(), reading(data if isinstance(data, str | os.PathLike) else "the data"):
        if isinstance(data, list | tuple) and len(data) == 1:
            data = data[0]
        places = None
        if isinstance(data, Cohort):
            cohort = _revised(data, "the cohort", "Cohort", sheet, listed, options, findings)
        elif isinstance(data, str | os.PathLike) and is_store(data):
            cohort = _revised(open_store(data), str(data), "store", sheet, listed, options, findings)
        else:
            table = upright(table_of(data, sheet, options, findings), sheet, options, findings)
            cohort, places = assemble(table, sheet, listed, options, findings)
        if options.get("annotation") is not None:
            with findings.gathering():
                cohort = _annotated(cohort, places, options["annotation"], findings)
        findings.notices[:] = map(legible, findings.notices)
        return replace(cohort, notices=tuple(dict.fromkeys([*cohort.notices, *findings.notices])))
    return None


def _annotated(cohort: Cohort, places: np.ndarray | None, annotation: Any, findings: Findings) -> Cohort:
    from omicsgpu.io.annotation import matched, read_annotation

    models = read_annotation(annotation)
    names, n_matched = matched(FeatureNames.of(cohort), places, models, findings.notices.append)
    findings.facts["annotation"] = f"matches {n_matched:,} of {counted(cohort.n_features, 'feature')}"
    return names.given_to(cohort)


def _checked(name: str, value: Any) -> Any:
    """An option's value. A number that names a column or a class becomes text."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, str) and not value.strip():
        raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    if choices := _CHOICES.get(name):
        require_choice(flag, value, choices)
    elif name == "known_features":
        if isinstance(value, str) or not isinstance(value, Collection):
            raise InputError(f"{name} must be a collection of feature IDs, not {type(value).__name__}.")
    elif name == "where":
        conditions_of(value)
    elif name not in ("samples", "features", "annotation", "keep_missing", "keep_logs"):
        is_truth = isinstance(value, bool | np.bool_)
        if not (name == "positive" if is_truth else isinstance(value, str | Real)) or not text_of(value):
            raise InputError(f"{flag} must be one name, as text, not {type(value).__name__}.")
        return text_of(value)
    return value


def _revised(
    cohort: Cohort,
    source: str,
    kind: str,
    sheet: Sheet | None,
    listed: FeatureList | None,
    options: ReadOptions,
    findings: Findings,
) -> Cohort:
    """A cohort under new options. Its values are passed over only where those change them."""
    findings.facts.update(format=kind, orientation="as stored", scale=f"{cohort.scale}, as stored")
    roles = dict(cohort.roles)
    new = roles_of(options)
    if sheet is not None:
        # A new sheet brings new classes, but the samples' patients and batches stay what they were.
        roles = {
            role: name
            for role, name in roles.items()
            if role in ("group", "batch")
            and (playing(sheet.columns, role, name) or not playing(sheet.columns, role, None))
        }
    old_labels = [roles["label"]] if "label" in roles else usual(cohort.sheet, "label")
    if "label" in new and bare(new["label"]) not in map(bare, old_labels):
        roles.pop("positive", None)
    if options.get("measure"):
        findings.problems.append(f"{source} holds one measure. Give --measure with the original files.")
    if options.get("feature_column"):
        raise InputError(
            f"{source} has one name for each feature. Give --feature-column with the original files."
        )
    result = cohort
    is_narrowed = sheet is not None or listed is not None or bool(options.get("where"))
    has_gaps = cohort.has_missing and not options.get("keep_missing")
    if is_narrowed or has_gaps or options.get("scale") not in (None, cohort.scale):
        rows = Axis(cohort.feature_ids)
        columns = Axis(cohort.sample_ids, dict(cohort.sheet))
        table = Table(
            source, kind, cohort.values, rows, columns, scale=cohort.scale, denoised=cohort.denoised
        )
        zeros = cohort.zero_features
        if listed is not None:
            is_listed = listed.has(texts([*cohort.feature_ids, *zeros]), source, findings)
            zeros = zeros[is_listed[cohort.n_features :]]
            listed = FeatureList(listed.source, [cohort.feature_ids[is_listed[: cohort.n_features]].tolist()])
        result, _ = assemble(table, sheet, listed, cast(ReadOptions, {**options, **roles, **new}), findings)
        result = replace(result, zero_features=texts(sorted([*zeros, *result.zero_features])))
    known = FeatureNames.of(cohort)
    # A store of format 1 has no genes but those that its IDs spell out.
    result = (known if known.is_known() else in_ids(cohort.feature_ids)).given_to(result)
    findings.notices[:] = [message for message in findings.notices if message not in cohort.notices]
    return replace(result, roles={**roles, **new}, notices=(*cohort.notices, *findings.notices))
