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


def controls_in(joined: str) -> set[str]:
    """The spike-ins, decoys and quality checks among names that each stand between two line ends."""
    return set(_CONTROL.findall(joined))


def is_flagged(rows: Axis) -> np.ndarray:
    """Which rows a column such as `Reverse` marks as false."""
    flags = [column == "+" for heading, column in rows.notes.items() if bare(heading) in REJECTION_FLAGS]
    return np.any([np.zeros(len(rows.names), bool), *flags], axis=0)


def is_trait(name: str) -> bool:
    """Whether a name is that of a label, an outcome or a clinical variable.

    >>> is_trait("OS.time"), is_trait("days_to_death"), is_trait("EFS"), is_trait("BCR")
    (True, True, False, False)
    """
    key = bare(name)
    return key in ROLE_NAMES or bool(_TRAIT.fullmatch(key))
