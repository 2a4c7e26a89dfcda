"""Rows of a matrix that are no features: controls, decoys, and what is known of the samples."""

import re

import numpy as np

from omicsgpu.data.columns import REJECTION_FLAGS, ROLE_NAMES
from omicsgpu.data.names import bare
from omicsgpu.io.table import Axis

_CONTROLS = (
    # Spike-ins.
    r"(?:gSpikein[-_.])?(?i:ERCC)[-_. ]?\d{5}.*|SIRV\d+",
    r"(?i:spike[-_. ]?ins?)(?:[-_. \d].*)?|UniSp\d+|(?i:phiX)(?:174)?",
    # Decoys and contaminants of a protein search.
    r"(?:REV__|CON__|rev_|Cont_|contam_|(?i:decoy)_).*",
    # StringTie's prepDE.py sums the transcripts of no gene under a Python type, which R then renames.
    r"<(?:class|type) 'str'>.*|X\.(?:class|type)\.\.str\.\.",
    # NanoString's and 10x's control probes.
    r"(?:POS|NEG)_[A-H](?:\W.*)?|NegControl.*|NegPrb.*|NegProbe.*|(?:BLANK|Blank)[-_]\d+",
    # Olink's controls and checks.
    r"(?i:(?:inc(?:ubation)?|det(?:ection)?|ext(?:ension)?|amp(?:lification)?)[-_. ](?:ctrl|control)(?:[-_. ]?\d+)?)",
    r"(?i:QC(?:[-_. ].*)?)",
)
# The commonest IDs are passed over at once.
_CONTROL = re.compile(rf"\n(?!ENS|chr|\d)({'|'.join(_CONTROLS)})(?=\n)")
# BCR and EFS are also genes, so they count only with an ending.
_ENDPOINT = (
    r"(?:os|dss|dfi|pfi|pfs|dfs|rfs|dmfs|drfs|bcr(?=.)|efs(?=.)"
    r"|(?:overall|[a-z]+(?:free|specific))?survival|surv)"
)
_TRAIT = re.compile(
    rf"{_ENDPOINT}(?:time|status|event|ind|censor|censored)?(?:in)?(?:days|months|years)?"
    r"|(?:fu|followup|event)?(?:time|days|months|years)|(?:time|days|months|years)to[a-z]+|followup|fustat"
    r"|event|censor(?:ed|ing)?|outcome|vitalstatus|dead|death|died|deceased|alive|relapsed?|recurrence|progression"
    r"|metastasis|responder|(?:[a-z]*(?:tumou?r|pathologic|clinical|histologic|figo)(?:al)?)?(?:stage|grade)"
    r"|(?:er|pr|her2|msi|hpv|smoking|mutation)status|gleason(?:score)?|age(?:at[a-z]+|(?:in)?years)?|sex|gender|race"
    r"|ethnicity|bmi|smoker|smoking|weight|height|(?:tumou?r)?purity|tumou?rsize|plate(?:id)?|timepoint|visit"
)
# The words of which longer names are made, such as `RFS_EVENT_IND` and `survival_5yr`.
_SUBJECT = re.compile(
    rf"{_TRAIT.pattern}|bcr|efs|css|lrfs|mfs|ttp|ttr|tte|fu|follow|vital|response|progressed"
)
_QUALIFIER = re.compile(
    r"[dmwy]|days?|(?:week|wk|month|mth|mon|mo|year|yr)s?|status|stat|ind|indicator|cens|cnsr|flag|bin|binary|code"
    r"|cr|free|specific|overall|disease|distant|local|first|last|up|in|at|to|of|from|since|until|is|x|t|e"
    r"|diagnosis|surgery|contact|duration|length|interval|group|class|label"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COPY_NUMBER = re.compile(r"\.\d$")
# Of names with digits, only those that start so need a look.
_NUMBERED = re.compile(
    rb"\n(?!ens|chr)((?:os(?!\d\d)|d[sfmr][sif]|pf[si]|rfs|efs|bcr|css|lrfs|mfs|tt[per]|fu[-_. ]|surv|overall|time"
    rb"|days|month|year|event|stat|rel|recur|prog|resp|met|dea[dt]|died|alive|vital|cens|follow|age|stage|grade"
    rb"|x?\d\d?[-_. ]?[ymd])[^\n]*)"
)
_ALSO_GENE = re.compile(r"(?![A-Z]+$)(?i:os|dss|dfi|pfi|pfs|dfs|rfs|surv|race|plate|sex|dead|bmi)|(?i:qc)")


def controls_in(joined: str) -> set[str]:
    """The spike-ins, decoys and quality checks among names that each stand between two line ends."""
    return set(_CONTROL.findall(joined))


def is_flagged(rows: Axis) -> np.ndarray:
    """Which rows a column such as `Reverse` marks as false."""
    flags = [column == "+" for heading, column in rows.notes.items() if bare(heading) in REJECTION_FLAGS]
    return np.any([np.zeros(len(rows.names), bool), *flags], axis=0)


def numbered_traits_in(joined: str) -> set[str]:
    """Traits such as `PFI.time.1`, among names that each stand between two line ends."""
    # A search that ignores case is several times slower. Bytes keep their places in lower case.
    text = joined.encode(errors="replace")
    names = (text[found.start(1) : found.end(1)].decode() for found in _NUMBERED.finditer(text.lower()))
    return set(filter(is_trait, names))


def is_trait(name: str) -> bool:
    """Whether a name is that of a label, an outcome or a clinical variable.

    >>> is_trait("OS.time"), is_trait("survival_5yr"), is_trait("EFS"), is_trait("OS9")
    (True, True, False, False)
    """
    key = bare(name)
    if key in ROLE_NAMES or _TRAIT.fullmatch(bare(_COPY_NUMBER.sub("", name))):
        return True
    words = [word.lower() for word in _WORD.findall(name)]
    # A symbol such as TTR or Fu, and one with a number and a letter such as Dss1d, has no gap between its words.
    if len(words) < 2 or (name.isalnum() and min(map(len, words)) < 2):
        return False
    if name.endswith("_at"):  # Affymetrix's probe sets.
        return False
    others = [word for word in words if not _SUBJECT.fullmatch(word)]
    return len(others) < len(words) and all(map(_QUALIFIER.fullmatch, others))


def is_also_gene(name: str) -> bool:
    """Whether the name of a trait or a check is spelled as the symbols of flies, plants and bacteria are.

    >>> is_also_gene("os"), is_also_gene("Race"), is_also_gene("OS"), is_also_gene("os_time")
    (True, True, False, False)
    """
    return bool(_ALSO_GENE.fullmatch(name))
