"""Comparing, cleaning and matching the names of samples, features, columns and classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"})
"""What stands for no entry, in lower case. `None` is left out, since it can name a class."""

_BARCODE = re.compile(r"TCGA[-._]([A-Z0-9]{2})[-._]([A-Z0-9]{4})(?:[-._](\d\d)(.*))?", re.IGNORECASE)
_ACCESSION = re.compile(r"(?:GSM|[SED]R[RXS])\d+(?=[-_. ]|$)")
_TOOL_ENDINGS = re.compile(
    r"(?:\.(?:gz|bz2|xz|txt|tsv|csv|tab|sf|xlsx|bam|sam|cram|out|results|genes|isoforms|rsem|htseq|dexseq"
    r"|rna_seq|augmented_star_gene_counts|star_gene_counts|mirbase21|mirnas?|quantification"
    r"|fpkm_tracking)"
    r"|[._](?:sorted|markdup|counts?|htseq|featurecounts|quant|abundance)"
    r"|[._]?(?:ReadsPerGene|Aligned(?:\.sortedByCoord)?))+$",
    re.IGNORECASE,
)
_TOOL_NAMES = (
    *("", "quant", "abundance", "count", "counts", "rsem", "accepted_hits", "featurecounts"),
    *("genes", "isoforms"),
)
_REPEAT_NUMBER = re.compile(r"#\d+$")
_END_OF_PART = re.compile(r"(?=\.)|(?<=\d)(?=[a-z])|$")
_ENSEMBL = re.compile(
    r"""(?:[^|]*?(?:\||\ ?\()|gene:|transcript:)??  # a symbol or a kind before the ID
    (?P<id>ENS[A-Z]*\d{11})
    (?:\.\d+(?:_\d+)?)?                             # the version, and that of GENCODE's lift-over
    (?P<part>_PAR_Y)?
    (?:(?P<exon>:E?\d+)|\|.*|\)|\ .*|_(?!PAR_Y|E\d+$)[A-Z][^_]*)?""",
    re.VERBOSE,
)


def texts(items: Iterable[str]) -> np.ndarray:
    """An object array of names."""
    return np.array(list(items), dtype=object)


def text_of(value: object) -> str:
    """A cell of a workbook, a data frame or an HDF5 file as text; "" where it is missing.

    >>> text_of(3.0), text_of(b" a"), text_of(float("nan"))
    ('3', 'a', '')
    """
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return str(value.strip())
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    text = "" if value is None else str(value).removesuffix(" 00:00:00")
    return "" if text in ("<NA>", "NaT") else text


def folded(text: str) -> str:
    """A text without its letter case, its spacing and its invisible characters.

    >>> folded(" Solid  Tissue\\tNORMAL ")
    'solid tissue normal'
    """
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words)))


def bare(name: str) -> str:
    """A column's name without case, spaces or punctuation.

    >>> bare("Sample ID"), bare("_sample.id")
    ('sampleid', 'sampleid')
    """
    return re.sub(r"[\W_]+", "", name).casefold()


def distinct(names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Number the second and later uses of each name. Also return the names that were repeated.

    >>> distinct(["A", "B", "A"])
    (array(['A', 'B', 'A#2'], dtype=object), ['A'])
    """
    result = texts(names)
    taken = set(names)
    if len(taken) == len(names):
        return result, []
    uses: dict[str, int] = {}
    for position, name in enumerate(names):
        number = uses.get(name, 0) + 1
        if number > 1:
            while f"{name}#{number}" in taken:
                number += 1
            result[position] = f"{name}#{number}"
        uses[name] = number
    return result, [name for name, number in uses.items() if number > 1]


def unnumbered(name: str) -> str:
    """A name without the number that `distinct` gave it."""
    return _REPEAT_NUMBER.sub("", name) if "#" in name else name


def repeated(names: Iterable[str]) -> list[str]:
    return sorted(name for name, uses in Counter(names).items() if uses > 1)


def sample_of_path(path: str) -> str:
    """The sample that a tool's file is about: its stem, or its folder where the tool fixes the name.

    >>> sample_of_path("bam/S1_sorted.bam"), sample_of_path("salmon/S2/quant.sf")
    ('S1', 'S2')
    """
    *folders, name = re.split(r"[/\\]", path)
    stem = _TOOL_ENDINGS.sub("", name)
    return folders[-1] if folders and stem.lower() in _TOOL_NAMES else stem or name


def _as_r_names(name: str) -> str:
    """What is left of a name after R's `make.names`, or in another letter case."""
    return re.sub(r"^x(?=[\d_.])", "", re.sub(r"[^\w.]", ".", folded(name)))


def _as_file(name: str) -> str:
    return _as_r_names(sample_of_path(name)).replace("_", ".")


def _as_tcga_sample(name: str) -> str:
    found = _BARCODE.fullmatch(name)
    return "-".join(found.group(1, 2, 3)).upper() if found and found[3] else name


def _as_accession(name: str) -> str:
    found = _ACCESSION.match(name)
    return found[0] if found else name


SPELLINGS: dict[str, Callable[[str], str]] = {
    "exactly": str,
    "by R's renaming and letter case": _as_r_names,
    "without file endings and the kind of punctuation": _as_file,
    "by the sample part of the TCGA barcode": _as_tcga_sample,
    "by their GEO or SRA accession": _as_accession,
}


def loose_keys(names: Iterable[str]) -> set[str]:
    """The names in a form under which all spellings of one sample agree."""
    return {_as_file(_as_accession(_as_tcga_sample(name))) for name in names if name}


def match(ours: Sequence[str], theirs: Sequence[str]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """For each of our names, its position among theirs or -1; and our names by the spelling that matched.

    Each spelling is tried on the names that are left, and counts only where it is one-to-one.
    """
    positions = np.full(len(ours), -1)
    ways = {}
    for way, spell in SPELLINGS.items():
        left = np.flatnonzero(positions < 0).tolist()
        if not left:
            break
        used = set(positions.tolist())
        keys = [spell(ours[index]) for index in left]
        free = [(spell(name), index) for index, name in enumerate(theirs) if name and index not in used]
        unclear = {*repeated(keys), *repeated(key for key, _ in free)}
        where = {key: index for key, index in free if key not in unclear}
        positions[left] = [where.get(key, -1) for key in keys]
        if matched := [ours[index] for index in left if positions[index] >= 0]:
            ways[way] = matched
    return positions, ways


def owners(ours: Sequence[str], theirs: Sequence[str]) -> np.ndarray:
    """For each of our names, the position of the longest of theirs that it starts with, in whole parts; or -1.

    >>> owners(["P1-T", "p1N", "P12_T", "P3_T"], ["P1", "P12"])
    array([ 0,  0,  1, -1])
    """
    keys = [_as_file(name) for name in theirs]
    unclear = {"", *repeated(keys)}
    position = {key: at for at, key in enumerate(keys) if key not in unclear}
    found = []
    for name in map(_as_file, ours):
        starts = [name[: end.start()] for end in _END_OF_PART.finditer(name)]
        found.append(next((position[start] for start in reversed(starts) if start in position), -1))
    return np.array(found, int)


def starts_with_code(name: str) -> bool:
    """Whether a name starts with a TCGA barcode or an accession, which says whose sample it is."""
    return bool(_BARCODE.match(name) or _ACCESSION.match(name))


def plain_id(feature: str) -> str:
    """A feature's first Ensembl ID, without its version and the names beside it. Other names stay as they are.

    >>> plain_id("ENST00000456328.2|ENSG00000223972.5|DDX11L1|"), plain_id("ENSG00000182378.15_6_PAR_Y")
    ('ENST00000456328', 'ENSG00000182378_PAR_Y')
    """
    found = _ENSEMBL.fullmatch(feature) if "ENS" in feature else None
    return feature if found is None else "".join(filter(None, found.group("id", "part", "exon")))


def tcga_sample_type(name: str) -> str:
    """The two digits of a barcode that tell the tissue, such as 01 for a primary tumour; "" if it has none."""
    found = _BARCODE.match(name)
    return (found and found[3]) or ""


def tcga_columns(sample_ids: Iterable[str]) -> dict[str, np.ndarray]:
    """The `patient`, and the `label` tumor or normal, that TCGA barcodes spell out; "" for other names.

    >>> tcga_columns(["TCGA-A7-A0CE-01A", "TCGA.A7.A0CE.11A.21R"])["label"].tolist()
    ['tumor', 'normal']
    """
    barcodes = [_BARCODE.match(name) for name in sample_ids]
    kinds = {"0": "tumor", "1": "normal"}
    columns = {
        "patient": texts(f"TCGA-{code[1]}-{code[2]}".upper() if code else "" for code in barcodes),
        "label": texts(kinds.get(code[3][0], "") if code and code[3] else "" for code in barcodes),
    }
    return {name: column for name, column in columns.items() if any(column)}
