"""Reading a cohort from whatever the user has. docs/inputs.md describes the formats and the rules."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from omicsgpu.data.cohort import SCALES, Cohort
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.layer_options import layers_in
from omicsgpu.data.names import text_of
from omicsgpu.data.read_options import OPTIONS, ReadOptions
from omicsgpu.data.roles import outcome_kind, require_one_outcome, require_role, require_whole_outcome
from omicsgpu.data.store import is_store, open_store
from omicsgpu.io.assemble import assemble, roles_of
from omicsgpu.io.feature_list import FeatureList, read_feature_list
from omicsgpu.io.layers import joined_layers
from omicsgpu.io.opening import example_in, table_of, upright
from omicsgpu.io.pooled_sheet import with_batches, with_labels, with_sheets
from omicsgpu.io.pooling import pooled_values
from omicsgpu.io.readers.lines import legible, reading
from omicsgpu.io.readers.sheets import read_sheet
from omicsgpu.io.revising import revised
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.studies import are_files, are_plates, as_one_table, parts_of, scales_of, studies_of
from omicsgpu.io.table import Findings
from omicsgpu.io.where import conditions_of
from omicsgpu.messages import InputError, counted, notice, require_choice

if TYPE_CHECKING:
    from omicsgpu.io.readers.alike import Example


_CHOICES = {**{option.name: option.choices for option in OPTIONS}, "scale": SCALES, "default_scale": SCALES}


def read(data: Any, **options: Unpack[ReadOptions]) -> Cohort:
    """Read expression data, with what is known of its samples.

    Args:
        data: a matrix file, a folder, archive or list of per-sample files, a store, a `Cohort`, an AnnData,
            a SciPy sparse matrix, or a DataFrame (samples are rows, unless the sheet or the names say otherwise).
            A list of matrices is joined on the features that they share; different studies become batches.
        samples: a sample sheet, joined by ID: a path, a DataFrame, or a Series of labels. It replaces
            the annotations that came with the data, but for patients and batches where it has none.
            For a list of matrices, one sheet or a list with one for each.
        scale: `counts`, `linear` or `log`. Needed unless the values are whole or the format says.
            For a list of matrices, one scale or one for each: `"counts,log"`.
        label, group, batch: the sheet's columns for these, where their names are not the usual ones.
            `"none"` turns groups or batches off.
        positive: the positive class.
        value: in place of `label`, the column of a number to predict.
        time, event: in place of `label`, the columns of survival. `event="COLUMN=A,B"` names the entries
            that mean the event.
        covariates: the sheet's clinical columns: `"A,B"` or a list. `"none"` turns stored ones off.
        layer: further matrices of the same samples: `"NAME=FILE"` or `"NAME=FILE,SCALE"`, a list of those,
            or `{NAME: data}` or `{NAME: (data, scale)}`.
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
        # A model knows its own columns, of which an option may replace one.
        if options.get("known_features") is None:
            with findings.gathering():
                require_whole_outcome(cohort.roles, outcome_kind(cohort.roles))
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
    with findings.gathering():
        require_one_outcome([name for name, value in checked.items() if value is not None])
    if findings.problems:
        return None
    options = cast(ReadOptions, checked)
    sheets: list[Sheet | None] = []
    for each in _sheets_in(options.get("samples")):
        sheets.append(None)
        with findings.gathering():
            sheets[-1] = None if each is None else read_sheet(each, findings.notices)
    listed = None
    with findings.gathering():
        if options.get("features") is not None:
            listed = read_feature_list(options["features"])
    with findings.gathering(), reading(data if isinstance(data, str | os.PathLike) else "the data"):
        if isinstance(data, list | tuple) and len(data) == 1:
            data = data[0]
        if isinstance(data, list | tuple) and data:
            cohort, places = _read_list(data, sheets, listed, options, findings)
        else:
            cohort, places = _read_one(data, sheets, listed, options, findings)
        if options.get("annotation") is not None:
            with findings.gathering():
                cohort = _annotated(cohort, places, options["annotation"], findings)
        cohort = joined_layers(cohort, _layers_of(options), findings)
        findings.notices[:] = map(legible, findings.notices)
        return replace(cohort, notices=tuple(dict.fromkeys([*cohort.notices, *findings.notices])))
    return None


def _layers_of(options: ReadOptions) -> dict[str, tuple[Any, ReadOptions]]:
    """The other options describe the main matrix alone."""
    shared: ReadOptions = {
        "decimal": options.get("decimal"),
        "keep_missing": bool(options.get("keep_missing")),
    }
    return {
        name: (layer.data, {**shared, "scale": layer.scale})
        for name, layer in layers_in(options.get("layer")).items()
    }


def _sheets_in(samples: Any) -> list[Any]:
    is_list = isinstance(samples, list | tuple) and len(samples) > 0
    if is_list and all(isinstance(each, str | os.PathLike) or hasattr(each, "iloc") for each in samples):
        return list(samples)
    return [samples]


def _scales_in(options: ReadOptions) -> list[str]:
    return [scale for scale in (options.get("scale") or "").split(",") if scale]


def _require_one_each(n_matrices: int, n_sheets: int, n_scales: int) -> None:
    for flag, size in (("--samples", n_sheets), ("--scale", n_scales)):
        if size > 1 and size != n_matrices:
            matrices = "one matrix" if n_matrices == 1 else f"{n_matrices} matrices"
            raise InputError(
                f"{flag} has {size} entries, for {matrices}. Give one for all, or one for each matrix."
            )


def _read_one(
    data: Any,
    sheets: list[Sheet | None],
    listed: FeatureList | None,
    options: ReadOptions,
    findings: Findings,
    example: "Example | None" = None,
) -> tuple[Cohort, np.ndarray | None]:
    """As `assemble`, for one matrix, or the per-sample files that make one."""
    _require_one_each(1, len(sheets), len(_scales_in(options)))
    [sheet] = sheets
    if isinstance(data, Cohort):
        return revised(data, "the cohort", "Cohort", sheet, listed, options, findings), None
    if isinstance(data, str | os.PathLike) and is_store(data):
        return revised(open_store(data), str(data), "store", sheet, listed, options, findings), None
    table = upright(table_of(data, sheet, options, findings, example), sheet, options, findings)
    return assemble(table, sheet, listed, options, findings)


def _read_list(
    items: Sequence[Any],
    sheets: list[Sheet | None],
    listed: FeatureList | None,
    options: ReadOptions,
    findings: Findings,
) -> tuple[Cohort, np.ndarray | None]:
    """Per-sample files and the plates of one study make one matrix. Other matrices are pooled, each as a batch."""
    asked = _scales_in(options)
    _require_one_each(len(items), len(sheets), len(asked))
    own_sheets = sheets * (len(items) // len(sheets))
    example = example_in(Path(items[0]), options) if are_files(items) else None
    parts = None if example else parts_of(items, own_sheets, options)
    if parts is None:
        return _read_one(items, sheets, listed, options, findings, example)
    scales = scales_of(parts, asked)
    is_one_study = are_plates(parts, scales)
    if is_one_study and len(sheets) == 1 and all(part.stored is None for part in parts):
        options = {**options, "scale": next(filter(None, scales), None)}
        table = upright(as_one_table(parts, findings), sheets[0], options, findings)
        return assemble(table, sheets[0], listed, options, findings)

    has_one_sheet = len(sheets) == 1 and sheets[0] is not None
    # An entry that --where names may stand in only one of several sheets, so it is looked for in them all.
    where = None if has_one_sheet else options.get("where")
    alone: ReadOptions = {**options, "where": None} if where else options
    studies = studies_of(parts, own_sheets, scales, listed, alone, findings)
    cohort = pooled_values(studies, options, findings)
    cohort = with_sheets(cohort, studies, options, findings)
    if not has_one_sheet:
        cohort = with_labels(cohort, studies, findings)
    # A sample's prediction must not depend on the files that come with it.
    if not is_one_study and len(studies) > 1 and not options.get("keep_missing"):
        cohort = with_batches(cohort, studies, findings)
    if sources := [sheet.source for sheet in sheets if sheet is not None]:
        findings.facts["sheet"] = ", ".join(sources)
    if where:
        narrowing: ReadOptions = {"where": where, "keep_missing": bool(options.get("keep_missing"))}
        own = replace(findings, facts={})
        cohort = revised(cohort, "the joined matrices", "Cohort", None, None, narrowing, own)
    return cohort, None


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
    if name == "scale" and isinstance(value, str | list | tuple):
        scales = [each.strip() for each in value.split(",")] if isinstance(value, str) else value
        for scale in scales or [value]:
            require_choice(flag, scale, SCALES)
        return ",".join(scales)
    if choices := _CHOICES.get(name):
        require_choice(flag, value, choices)
    elif name == "known_features":
        if isinstance(value, str) or not isinstance(value, Collection):
            raise InputError(f"{name} must be a collection of feature IDs, not {type(value).__name__}.")
    elif name == "where":
        conditions_of(value)
    elif name == "layer":
        layers_in(value)
    elif name == "covariates" and isinstance(value, Collection) and not isinstance(value, str):
        return ",".join(_checked(name, text_of(each)) for each in value) or "none"
    elif name not in ("samples", "features", "annotation", "keep_missing", "keep_logs"):
        # Only a class can be called True or False.
        is_name = name == "positive" if isinstance(value, bool | np.bool_) else isinstance(value, str | Real)
        if not is_name or not text_of(value):
            raise InputError(f"{flag} must be one name, as text, not {type(value).__name__}.")
        return text_of(value)
    return value
