"""What a column's heading says that it holds, and cleaning the entries of labels, patients and batches."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from omicsgpu.data.names import MISSING, bare, folded, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.messages import InputError, listing

Columns = Mapping[str, np.ndarray]

_MOST_PARTS = 9
_SINGLE_COLUMNS = ("label", "value", "time", "event", "group", "batch", "feature_column")
_PEOPLE = ("patient", "subject", "donor", "individual", "participant")
_ENDINGS = ("", "id", "barcode", "number", "no", "nr", "code", "name")

USUAL_NAMES: dict[str, tuple[tuple[str, ...], ...]] = {
    "label": (
        ("label", "labels", "class", "classes", "classlabel"),
        (
            *("condition", "group", "phenotype", "diagnosis", "status", "disease", "diseasestate"),
            *("diseasestatus", "validation", "response", "subtype", "treatment", "type", "target"),
            *("sampletype", "tissuetype"),
        ),
    ),
    "group": (
        *(tuple(person + ending for ending in _ENDINGS) for person in _PEOPLE),
        ("caseid", "casesubmitterid", "bcrpatientbarcode"),
    ),
    "batch": (("batch",), tuple("batch" + ending for ending in _ENDINGS[1:])),
}
"""For each role, the names of columns that play it unasked, in tiers from the surest down."""

ROLE_NAMES = frozenset(name for tiers in USUAL_NAMES.values() for tier in tiers for name in tier)

PATIENT_HEADINGS = frozenset(name for tier in USUAL_NAMES["group"] for name in tier)

SAMPLE_HEADINGS = (
    *("sample", "sampleid", "samplename", "samples", "sampleids", "samplenames", "samplebarcode"),
    *("id", "barcode", "name", "run", "geoaccession", "cellid", "obsnames"),
)
FILE_HEADINGS = ("filename", "file", "files", "fileid", "path", "bam")

_IDENTIFIER = re.compile(
    r"(?:(?:ensembl|entrez|hugo|hgnc|ncbi|external|refseq|gene|feature|probe(?:set)?|transcript|tx|isoform"
    r"|exon|mirna|target|tracking|sample|barcode|row|symbol|name|id|index|accession)s?)+(?:ref|version)?"
)
_LOG_FOLD = re.compile(r"log2\W?_?(?:fc|fold.?change)\W?", re.IGNORECASE).fullmatch
REJECTION_FLAGS = ("reverse", "decoy", "contaminant", "potentialcontaminant", "onlyidentifiedbysite")
"""The columns in which MaxQuant marks, with a plus, the rows that are no proteins of the sample."""

_NO_ENTRY = re.compile(
    r"'?--+|\?+|-9+|-666|#[a-z/0]+[!?]|n\.a|\[(?:discrepancy|pending|completed)\]"
    r"|[\[(<]?(?:unk|unknown|missing(?:[ _]data|[ _]value|:.*)?|no[ _]data|unavailable|unspecified|undetermined"
    r"|unreported|restricted[ _]access|(?:data[ _])?not[ _.]?(?:available|applicable|reported|known|evaluated"
    r"|evaluable|assessed|determined|specified|collected|provided|recorded|performed|done|tested"
    r"|allowed[ _]to[ _]collect))[\])>]?"
)
_ANNOTATIONS = frozenset(
    {
        *("chr", "chrom", "chromosome", "seqnames", "start", "end", "stop", "strand", "width", "position"),
        *("length", "genelength", "effectivelength", "efflength", "gccontent", "description"),
        *("chromstart", "chromend", "startposition", "endposition", "chromosomename", "transcriptlength"),
        *("biotype", "genebiotype", "genetype", "locus", "notes", "remarks", "comment", "comments"),
        *("genechr", "genestart", "geneend", "genestartbp", "geneendbp", "genestrand", "taxid"),
        *("exonlength", "lengthbp", "basemean", "foldchange", "logfc", "logcpm", "lfcse", "stat", "aveexpr"),
        *("pvalue", "pval", "padj", "adjpval", "qvalue", "fdr"),
        *REJECTION_FLAGS,
        *USUAL_NAMES["label"][0],
        *(name for role in ("group", "batch") for tier in USUAL_NAMES[role] for name in tier),
    }
)


def named(names: Iterable[str], wanted: str, option: str, among: str = "column of the sample sheet") -> str:
    """The name that an option means: exactly, or else whatever the case and punctuation."""
    names = list(names)
    found = [wanted] if wanted in names else [name for name in names if bare(name) == bare(wanted)]
    if len(found) != 1:
        choices = f"Choose from {listing(names, 30)}." if names else "Give a sheet with --samples."
        raise InputError(f"{option} {wanted!r} is no {among}. {choices}")
    return found[0]


def usual(sheet: Columns, role: str) -> list[str]:
    """The columns that have one of a role's usual names, from the surest tier that has any."""
    for tier in USUAL_NAMES[role]:
        found = [name for name in sheet if bare(name) in tier and any(sheet[name])]
        if found:
            return sorted(found, key=lambda name: (tier.index(bare(name)), name))
    return []


def playing(sheet: Columns, role: str, asked: str | None) -> list[str]:
    """The columns with any entries that have the name asked for, or with none asked for, a usual one."""
    found = usual(sheet, role) if asked is None else [name for name in sheet if bare(name) == bare(asked)]
    return [name for name in found if any(cleaned(sheet[name]))]


def cleaned(column: np.ndarray) -> np.ndarray:
    """Entries that differ in case, spacing or a full stop get their commonest spelling; missing ones, ""."""
    uses = Counter(" ".join(entry.split()) for entry in column)
    spelling = dict.fromkeys(MISSING, "")
    # A lone dash is a class only beside a plus.
    if "+" not in uses:
        spelling["-"] = ""
    for entry in sorted(uses, key=lambda entry: (uses[entry], entry), reverse=True):
        key = entry_key(entry)
        spelling.setdefault(key, "" if _NO_ENTRY.fullmatch(key) else entry)
    return texts(spelling[entry_key(entry)] for entry in column)


def entry_key(entry: str) -> str:
    """What all spellings of an entry share."""
    return folded(entry).rstrip(".")


def could_hold_classes(entries: np.ndarray, n_samples: int) -> bool:
    """A cleaned column with one value, or with a value for nearly each sample, holds no classes."""
    return 2 <= len(set(entries) - {""}) <= max(2, n_samples // 2)


def codes_of(entries: Iterable[object]) -> np.ndarray:
    """Codes from 0, by first appearance. An empty entry gets a code of its own."""
    codes: dict[object, int] = {}
    keys = (object() if entry == "" else entry for entry in entries)
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)


def is_identifier(heading: str) -> bool:
    """Whether a heading stands over names of features or samples.

    >>> is_identifier("Entrez_Gene_Id"), is_identifier("gene7"), is_identifier("thyroid")
    (True, False, False)
    """
    key = bare(heading)
    # IDS is a gene, and Sample_S comes after Sample_R.
    return (
        key != "ids" and bool(_IDENTIFIER.fullmatch(key)) and not re.search(r"[-_. ]s$|[-_. a-z]S$", heading)
    )


def heads_ids(heading: str) -> bool:
    """Whether a heading stands over IDs of samples or of their sources, such as `ModelID` or `donor`."""
    key = bare(heading)
    return key in PATIENT_HEADINGS or (
        key.endswith(("id", "barcode")) and not key.startswith(("batch", "plate"))
    )


def is_annotation(heading: str, options: ReadOptions) -> bool:
    """Whether a matrix's column describes its rows, even though it may hold numbers."""
    if not heading or any(map(str.isdigit, heading)):
        # A matrix may have a million such headings, so only exact names are looked for.
        return bool(_LOG_FOLD(heading)) or heading in map(options.get, _SINGLE_COLUMNS)
    key = bare(heading)
    asked = [*named_columns(options), *filter(None, [options.get("feature_column")])]
    return key in _ANNOTATIONS or is_identifier(heading) or key in map(bare, asked)


def named_columns(options: ReadOptions) -> list[str]:
    """The columns that the options ask for, once `read` has made text of each."""
    given: Mapping[str, Any] = options
    asked = [given.get(role) for role in ("label", "value", "time", "event", "group", "batch", "covariates")]
    asked.append((given.get("event") or "").partition("=")[0])
    asked += (given.get("covariates") or "").split(",")
    return [
        name for name in dict.fromkeys(str(name).strip() for name in asked if name) if name.lower() != "none"
    ]


def rejoined(text: str, is_known: Callable[[str], bool]) -> list[str]:
    """The names between commas. A known one that holds commas itself is put together again.

    >>> rejoined("Age, years,sex", {"Age, years"}.__contains__)
    ['Age, years', 'sex']
    """
    parts = text.split(",")
    names = []
    while parts:
        sizes = range(2, min(len(parts), _MOST_PARTS) + 1)
        size = max((size for size in sizes if is_known(",".join(parts[:size]).strip())), default=1)
        names.append(",".join(parts[:size]).strip())
        parts = parts[size:]
    return names
