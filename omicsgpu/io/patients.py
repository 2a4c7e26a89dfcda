"""Samples that a sheet reaches through their patient, and keeping each patient's samples together."""

import re

import numpy as np

from omicsgpu.data.columns import PATIENT_HEADINGS, Columns, cleaned, playing
from omicsgpu.data.names import bare, loose_keys, tcga_columns, texts
from omicsgpu.data.polarity import is_normal
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.table import Axis, Findings
from omicsgpu.messages import counted, listing

_NORMAL_ENDING = re.compile(
    r"[-_. \d](?:n|nt|nat|an|nl|nml|nor|norm|adj(?:acent)?(?:[-_. ]?(?:n|norm))?|ben|benign|ctl|ctr|margin"
    r"|un(?:involved|affected)|(?:para|peri)(?:[-_. ]?(?:tumou?r|cancer)[a-z]*)?)"
    r"(?:[-_. ](?:tissue|rna|rep))?[-_. ]?\d*$",
    re.IGNORECASE,
)
_GERMLINE_ENDING = re.compile(
    r"[-_. \d](?:blood|pbmc|buffy(?:[-_. ]?coat)?|germline|saliva)[-_. ]?\d*$", re.IGNORECASE
)
_TUMOUR_ENDING = re.compile(r"[-_. \d](?:t|tum|tumou?r|cancer|primary|met)[-_. ]?\d*$", re.IGNORECASE)
_TISSUE_HEADINGS = ("tissue", "tissuetype", "sampletype")


def matched_by_patient(ids: np.ndarray, names: np.ndarray, heading: str) -> np.ndarray:
    """Which samples got the row of their patient, and not one of their own. `ids` are those of their rows."""
    coded = tcga_columns(names).get("patient", texts([""] * len(names)))
    is_patient = np.zeros(len(names), bool)
    for at in np.flatnonzero(ids):
        if bare(heading) in PATIENT_HEADINGS or (coded[at] and bare(coded[at]) == bare(ids[at])):
            is_patient[at] = loose_keys([names[at]]) != loose_keys([ids[at]])
    return is_patient


def healthy_patients(columns: Columns, heading: str, options: ReadOptions) -> set[str]:
    """The IDs under a heading whose label is normal or benign."""
    healthy: set[str] = set()
    for name in playing(columns, "label", options.get("label")):
        kinds = {entry for entry in set(columns[name]) if is_normal(entry) or bare(entry) == "benign"}
        healthy.update(columns[heading][[entry in kinds for entry in columns[name]]])
    return healthy


def normals_among(
    is_patient: np.ndarray, ids: np.ndarray, samples: Axis, healthy: set[str], sheet: str, findings: Findings
) -> np.ndarray:
    """Which of those samples to leave out for being normal tissue, since their row may be about a tumour.

    Args:
        healthy: the patients whom the sheet itself calls normal or benign.
    """
    names = samples.names
    with_tumour = {ids[at] for at in np.flatnonzero(is_patient) if _TUMOUR_ENDING.search(names[at])}
    tissues = [column for heading, column in samples.notes.items() if bare(heading) in _TISSUE_HEADINGS]
    is_left_out = np.zeros(len(names), bool)
    for at in np.flatnonzero(is_patient):
        is_left_out[at] = (
            _names_normal_tissue(names[at], ids[at], ids[at] in healthy and ids[at] not in with_tumour)
            or (ids[at] in with_tumour and bool(_GERMLINE_ENDING.search(names[at])))
            or any(is_normal(column[at]) for column in tissues)
        )
    if not is_left_out.any():
        return is_left_out
    if np.array_equal(is_left_out, is_patient):
        findings.notices.append(f"The samples are normal tissue, and take their patients' rows of {sheet}.")
        return np.zeros(len(names), bool)
    findings.leave_out(
        f"{counted(int(is_left_out.sum()), 'sample')} of normal tissue",
        f", as {sheet} describes patients: {listing(sorted(names[is_left_out]))}. "
        "To use them, give a sheet with a row for each sample",
    )
    return is_left_out


def _names_normal_tissue(name: str, patient: str, is_healthy: bool) -> bool:
    if kinds := tcga_columns([name]).get("label", texts([])).tolist():
        return kinds == ["normal"]
    # The samples of a person called Control1 are what the sheet says they are.
    if is_healthy or is_normal(patient):
        return False
    return is_normal(name) or bool(_NORMAL_ENDING.search(name, len(patient) - 1))


def with_patients(
    samples: Axis, own: Axis, kept: np.ndarray, source: str, options: ReadOptions, findings: Findings
) -> Axis:
    """The joined samples, with the patients and batches that the data has and the sheet lacks."""
    notes = own.notes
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
        findings.notices.append(f"Kept {listing(carried)} from {source}, as the sheet has none.")
    return Axis(samples.names, {**samples.notes, **carried})


def grouped(samples: Axis, shared: np.ndarray) -> Axis:
    """The samples, with one patient for those that share an ID of the sheet, unless they have one already."""
    coded = tcga_columns(samples.names).get("patient", [""] * len(shared))
    found = playing(samples.notes, "group", None)
    if not found and all(coded):
        return samples
    heading = found[0] if found else "patient"
    patients = cleaned(samples.notes[heading]) if found else coded
    fallbacks = zip(patients, coded, shared, samples.names, strict=True)
    return Axis(
        samples.names, {**samples.notes, heading: texts(next(filter(None, names)) for names in fallbacks)}
    )
