"""Reading a store or a `Cohort` again, under new options."""

from dataclasses import replace
from typing import cast

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import playing, usual
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.names import bare, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.roles import fitting_roles
from omicsgpu.io.assemble import assemble, roles_of
from omicsgpu.io.feature_list import FeatureList
from omicsgpu.io.gene_columns import in_ids
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import Axis, Findings, Table
from omicsgpu.messages import InputError


def table_from(cohort: Cohort, source: str, kind: str) -> Table:
    rows = Axis(cohort.feature_ids)
    columns = Axis(cohort.sample_ids, dict(cohort.sheet))
    return Table(
        source,
        kind,
        cohort.values,
        rows,
        columns,
        scale=cohort.scale,
        denoised=cohort.denoised,
        layers=cohort.layers,
    )


def revised(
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
    new = roles_of(options)
    roles = fitting_roles(cohort.roles, new)
    if sheet is not None:
        # A new sheet brings a new outcome, but the samples' patients and batches stay what they were.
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
        table = table_from(cohort, source, kind)
        zeros = cohort.zero_features
        if listed is not None:
            is_listed = listed.has(texts([*cohort.feature_ids, *zeros]), source, findings)
            zeros = zeros[is_listed[cohort.n_features :]]
            listed = FeatureList(listed.source, [cohort.feature_ids[is_listed[: cohort.n_features]].tolist()])
        result, _ = assemble(table, sheet, listed, cast(ReadOptions, {**options, **roles, **new}), findings)
        result = replace(result, zero_features=texts(sorted([*zeros, *result.zero_features])))
    if not options.get("keep_missing"):
        layers = {
            name: revised(layer, f"the layer {name!r}", kind, None, None, {}, replace(findings, facts={}))
            for name, layer in result.layers.items()
            if layer.has_missing
        }
        result = replace(result, layers={**result.layers, **layers})
    known = FeatureNames.of(cohort)
    # A store of format 1 has no genes but those that its IDs spell out.
    result = (known if known.is_known() else in_ids(cohort.feature_ids)).given_to(result)
    findings.notices[:] = [message for message in findings.notices if message not in cohort.notices]
    return replace(result, roles={**roles, **new}, notices=(*cohort.notices, *findings.notices))
