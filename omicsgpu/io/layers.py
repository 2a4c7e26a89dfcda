"""Reading further matrices of a cohort's samples, and joining them to it by ID."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import heads_ids
from omicsgpu.data.names import match, repeated, tcga_columns, tcga_sample_type
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.store import is_store, open_store
from omicsgpu.io.assemble import assemble, note_outcomes_in
from omicsgpu.io.opening import table_of, upright
from omicsgpu.io.readers.lines import legible, reading
from omicsgpu.io.revising import revised
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import Axis, Findings
from omicsgpu.messages import InputError, counted, listing, notice

Layers = Mapping[str, tuple[Any, ReadOptions]]


def with_layers(cohort: Cohort, layers: Layers) -> Cohort:
    """The cohort with these layers, each of which is read under its own options, and replaces any of its name.

    Samples that a layer lacks are left out, or are an error if that layer's options have `keep_missing`.
    The notices are logged, and added to the cohort's own.
    """
    findings = Findings()
    cohort = joined_layers(cohort, layers, findings)
    for message in findings.notices:
        notice(message)
    if findings.problems:
        raise InputError("\n".join(findings.problems))
    return replace(cohort, notices=(*cohort.notices, *findings.notices))


def joined_layers(cohort: Cohort, layers: Layers, findings: Findings) -> Cohort:
    """As `with_layers`, adding to the findings. A layer with a problem is left out."""
    found = {}
    for name, (data, options) in layers.items():
        own = Findings()
        with own.gathering(), reading(data if isinstance(data, str | os.PathLike) else "the data"):
            layer, places = _read_layer(data, cohort, options, own)
            _report_lacking(cohort.sample_ids[places < 0], options, own)
        if any("--scale" in problem for problem in own.problems):
            own.problems.append(f"Its scale goes after its file, as in --layer {name}=FILE,log.")
        findings.problems += [f"In the layer {name!r}: {problem}" for problem in own.problems]
        findings.notices += [f"In the layer {name!r}: {legible(text)}" for text in dict.fromkeys(own.notices)]
        findings.dropped += [f"{dropped} in the layer {name!r}" for dropped in own.dropped]
        if not own.problems:
            found[name] = layer, places
    if not found:
        return cohort
    kept = np.flatnonzero(np.all([places >= 0 for _, places in found.values()], axis=0))
    if not len(kept):
        findings.problems.append(f"No sample is in all of the layers {listing(found)}. Leave one out.")
        return cohort
    if len(kept) < cohort.n_samples:
        cohort = cohort.select(kept)
    aligned = {
        name: replace(layer.select(places[kept]), sample_ids=cohort.sample_ids, sheet={}, roles={}, layers={})
        for name, (layer, places) in found.items()
    }
    for name, layer in aligned.items():
        if not layers[name][1].get("keep_missing"):
            note_outcomes_in(name, layer, cohort, findings)
    return replace(cohort, layers={**cohort.layers, **aligned})


def _read_layer(
    data: Any, main: Cohort, options: ReadOptions, findings: Findings
) -> tuple[Cohort, np.ndarray]:
    """The layer, and the position in it of each of the main matrix's samples, or -1."""
    source = str(data) if isinstance(data, str | os.PathLike) else "the layer"
    if isinstance(data, str | os.PathLike) and is_store(data):
        data = open_store(data)
    if isinstance(data, Cohort):
        layer = revised(data, source, "store", None, None, options, findings)
        return layer, _places_in(Axis(layer.sample_ids), source, main, findings)

    guide = Sheet("the main matrix", {"sample": main.sample_ids, **_other_ids(main)})
    table = upright(table_of(data, guide, options, findings), guide, options, findings)
    # A layer has no such option, and needs none, since its samples show which way round it lies.
    findings.notices[:] = [text for text in findings.notices if "--samples-in" not in text]
    places = _places_in(table.columns, table.source, main, findings)
    # Samples that are not needed go first, so that their gaps cost no feature.
    names = table.columns.names
    needed = np.isin(names, names[places[places >= 0]])
    # A row that bears the name of the outcome's column is no feature, here as in the main matrix.
    outcome: Any = {
        role: name for role, name in main.roles.items() if role in ("label", "value", "time", "event")
    }
    layer, _ = assemble(table, None, None, outcome | options, findings, needed)
    position = {name: at for at, name in enumerate(layer.sample_ids)}
    return layer, np.array([position.get(names[at], -1) if at >= 0 else -1 for at in places])


def _other_ids(main: Cohort) -> dict[str, np.ndarray]:
    """The sheet's columns that name each sample in another way. Plain numbers would match by accident."""
    return {
        name: column
        for name, column in main.sheet.items()
        if not repeated(filter(None, column))
        and (heads_ids(name) or all(map(_has_letter, filter(None, column))))
    }


def _has_letter(entry: str) -> bool:
    return any(map(str.isalpha, entry))


def _places_in(samples: Axis, source: str, main: Cohort, findings: Findings) -> np.ndarray:
    """For each of the main matrix's samples, its position among a layer's, or -1."""
    spellings = {"": main.sample_ids, **_other_ids(main)}
    for heading, ours in spellings.items():
        for theirs in (samples.names, *samples.aliases):
            places, ways = _matched(ours, theirs)
            if (places < 0).all():
                continue
            if heading:
                findings.notices.append(f"Its samples are those of the sheet's column {heading!r}.")
            findings.notices += [
                f"Matched {counted(len(names), 'sample')} {way}: {listing(sorted(names))}."
                for way, names in ways.items()
                if way != "exactly"
            ]
            return places
    raise InputError(
        f"It shares no samples with the main matrix, which has {listing(sorted(main.sample_ids), 3)}; "
        f"{source} has {listing(sorted(samples.names), 3)}. Spell the IDs alike."
    )


def _matched(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, dict[str, list[str]]]:
    """As `match`; then by TCGA's barcodes, of which one side may have several aliquots, or only the patient."""
    distinct = list(dict.fromkeys(theirs))
    positions, ways = match(ours.tolist(), distinct)
    of_patient = defaultdict(list)
    for at, patient in enumerate(tcga_columns(distinct).get("patient", [])):
        of_patient[patient].append(at)
    for at, patient in enumerate(tcga_columns(ours).get("patient", [])):
        if patient and positions[at] < 0:
            fitting = [place for place in of_patient[patient] if _may_be_one(ours[at], distinct[place])]
            if fitting:
                positions[at] = min(fitting, key=distinct.__getitem__)
                ways.setdefault("to the first TCGA barcode of their patient and tissue", []).append(ours[at])
    first = {name: at for at, name in reversed(list(enumerate(theirs)))}
    return np.array([first[distinct[at]] if at >= 0 else -1 for at in positions]), ways


def _may_be_one(first: str, second: str) -> bool:
    """Of two barcodes of one patient. One that stops at the patient stands for a tumour, whose types start with 0."""
    types = {tcga_sample_type(first), tcga_sample_type(second)}
    return len(types) == 1 or ("" in types and max(types).startswith("0"))


def _report_lacking(lacking: np.ndarray, options: ReadOptions, findings: Findings) -> None:
    if not len(lacking):
        return
    samples = counted(len(lacking), "sample")
    if options.get("keep_missing"):
        raise InputError(
            f"It lacks {samples}: {listing(sorted(lacking), 20)}. The model needs every layer of each sample. "
            "Add them, or leave them out with --where or a --samples sheet."
        )
    findings.dropped.append(f"{samples} not")  # `joined_layers` adds "in the layer".
    findings.notices.append(
        f"Left out {samples} of the main matrix that it lacks: {listing(sorted(lacking))}."
    )
