"""Telling features from the other rows of a table, and giving them distinct names."""

import re

import numpy as np

from omicsgpu.data.columns import ROLE_NAMES, named_columns
from omicsgpu.data.names import MISSING, bare, distinct
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.table import Axis, Findings
from omicsgpu.messages import counted, listing

TOTALS = frozenset(
    {
        *(
            "total",
            "totals",
            "grandtotal",
            "subtotal",
            "sum",
            "sums",
            "colsums",
            "rowsums",
            "rowsum",
            "colsum",
        ),
        *("mean", "average", "median", "librarysize", "libsize", "totalcounts", "totalcount", "totalreads"),
    }
)
_COUNTERS = (
    *("nofeature", "ambiguous", "toolowaqual", "notaligned", "alignmentnotunique", "empty", "lowaqual"),
    *("ambiguousreadpairposition", "nunmapped", "nmultimapping", "nnofeature", "nambiguous"),
)
# R puts an X before a name that starts with an underscore.
_SUMMARIES = TOTALS | {*_COUNTERS, *("x" + name for name in _COUNTERS)}
_MONTHS = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\n(\d\d?-{_MONTHS}(?:-\d+)?|{_MONTHS}-\d\d|\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}})(?=\n)",
    re.IGNORECASE,
)
_FLY_GENES = ("na", "nan")
_WORDS = re.compile(r"\n([^\d\n]*+)(?=\n)")


def sort_rows(
    rows: Axis, options: ReadOptions, findings: Findings
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Distinct names for all rows; which rows are features; and the rows that describe the samples."""
    names = rows.names.copy()
    joined = "\n" + "\n".join(names) + "\n"
    # Nearly every feature has a digit in its name, and no special row has, so few names need a look.
    words = {*_WORDS.findall(joined), *named_columns(options)}
    roles = {*ROLE_NAMES, "age", "sex", "gender", *map(bare, named_columns(options))}
    summaries = {name for name in words if bare(name) in _SUMMARIES or name.startswith("__")}
    traits = {name for name in words if bare(name) in roles}
    nameless = {name for name in words if name.lower() in MISSING and name not in _FLY_GENES}
    special = summaries | traits | nameless
    is_feature = np.ones(len(names), bool)
    n_nameless = 0
    described: list[int] = []
    left_out: list[int] = []
    for row in [row for row, name in enumerate(names.tolist()) if name in special] if special else []:
        if names[row] in nameless:
            others = (column[row] for column in rows.notes.values())
            names[row] = next((name for name in others if name.lower() not in MISSING), "unnamed")
            n_nameless += 1
        else:
            is_feature[row] = False
            (left_out if names[row] in summaries else described).append(row)
    if left_out:
        findings.dropped.append(counted(len(left_out), "summary row"))
        findings.notices.append(f"Left out {findings.dropped[-1]}: {listing(names[left_out])}.")
    if described:
        findings.notices.append(
            f"Taken to describe the samples, and not as features: {listing(names[described])}."
        )
    if n_nameless:
        findings.notices.append(
            f"{counted(n_nameless, 'row')} had no name, and got their second ID or 'unnamed'."
        )
    if dates := _DATE.findall(joined):
        findings.notices.append(
            f"{counted(len(dates), 'feature name')} look like dates, which Excel makes of gene symbols: "
            f"{listing(dates)}. They are kept as they are."
        )
    names, repeats = distinct(names.tolist())
    if repeats:
        findings.notices.append(
            f"Kept every row of {counted(len(repeats), 'repeated feature name')}, adding #2, #3 and so on: "
            f"{listing(repeats)}."
        )
    return names, is_feature, described
