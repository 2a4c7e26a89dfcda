"""Telling features from the other rows of a table, and giving them distinct names."""

import re

import numpy as np

from omicsgpu.data.columns import is_identifier, named, named_columns
from omicsgpu.data.decimals import is_number
from omicsgpu.data.feature_names import FeatureNames
from omicsgpu.data.matrix import take_features
from omicsgpu.data.names import MISSING, bare, distinct, plain_id
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.gene_columns import own_genes
from omicsgpu.io.non_genes import controls_in, is_also_gene, is_flagged, is_trait, numbered_traits_in
from omicsgpu.io.table import Findings, Table
from omicsgpu.messages import InputError, counted, listing

TOTALS = frozenset(
    {
        *("total", "totals", "grandtotal", "subtotal", "sum", "sums"),
        *("colsums", "rowsums", "rowsum", "colsum"),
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
    table: Table, options: ReadOptions, findings: Findings
) -> tuple[FeatureNames, np.ndarray, list[int]]:
    """Distinct names for all rows, with any genes; which rows are features; and those that describe the samples."""
    first = table.rows.names
    naming = _naming_column(table, options, findings)
    names = naming.copy()
    # Another column may name the features, but tools write their special rows in the first.
    columns = [names] if np.array_equal(names, first) else [names, first]
    joined = ["\n" + "\n".join(column) + "\n" for column in columns]
    # Nearly every feature has a digit in its name, and few special rows have, so few names need a look.
    words = {*(word for text in joined for word in _WORDS.findall(text)), *named_columns(options)}
    asked = set(map(bare, named_columns(options)))
    summaries = {name for name in words if bare(name) in _SUMMARIES or name.startswith("__")}
    traits = {name for name in words if is_trait(name) or bare(name) in asked}
    traits |= numbered_traits_in("".join(joined))
    controls = controls_in("".join(joined))
    genes = _genes_among(
        {name for name in traits | controls if bare(name) not in asked}, traits, names, table
    )
    traits -= genes
    controls -= genes
    if (traits or controls) and (known := options.get("known_features")) is not None:
        # A model needs all the features that it was trained on.
        used = (traits | controls).intersection(known)
        traits -= used
        controls -= used

    def rows_named(special: set[str]) -> np.ndarray:
        is_named = np.zeros(len(names), bool)
        for column in columns if special else []:
            is_named |= np.fromiter(map(special.__contains__, column), bool, len(column))
        return is_named

    is_summary = rows_named(summaries)
    is_described = rows_named(traits) & ~is_summary
    is_control = (rows_named(controls) | is_flagged(table.rows)) & ~is_summary & ~is_described
    if nameless := {name for name in words if name.lower() in MISSING and name not in _FLY_GENES}:
        _name_the_nameless(names, nameless, [first, *table.rows.notes.values()], findings)
    for is_left_out, kind in ((is_summary, "summary row"), (is_control, "control or decoy row")):
        if is_left_out.any():
            findings.leave_out(counted(int(is_left_out.sum()), kind), f": {listing(names[is_left_out])}")
    if is_described.any():
        findings.notices.append(
            f"Taken to describe the samples, and not as features: {listing(names[is_described])}."
        )
    if dates := _DATE.findall(joined[0]):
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
    about = {table.corner: first, **table.rows.notes}
    heading = next((heading for heading, column in about.items() if column is naming), "")
    own = own_genes(names, heading, {**about, heading: naming})
    return own, ~(is_summary | is_described | is_control), np.flatnonzero(is_described).tolist()


def _genes_among(special: set[str], traits: set[str], names: np.ndarray, table: Table) -> set[str]:
    """Names such as `os` and `Race` are genes in a plain table of genes, unless their values are a yes or no."""
    doubtful = set(filter(is_also_gene, special))
    if not doubtful or table.is_screened:
        return doubtful
    if table.had_features_across or traits - doubtful or (table.columns.notes and not table.fixed):
        return set()
    rows = np.flatnonzero([name in doubtful for name in names])
    values = take_features(table.values, rows)
    is_code = (np.isnan(values) | (values == 0) | (values == 1)).all(axis=1) & (values != 0).any(axis=1)
    return doubtful - set(names[rows[is_code]])


def _name_the_nameless(
    names: np.ndarray, nameless: set[str], others: list[np.ndarray], findings: Findings
) -> None:
    rows = [row for row, name in enumerate(names.tolist()) if name in nameless]
    for row in rows:
        names[row] = next((column[row] for column in others if column[row].lower() not in MISSING), "unnamed")
    if rows:
        findings.notices.append(
            f"{counted(len(rows), 'row')} had no name, and got their second ID or 'unnamed'."
        )


def _naming_column(table: Table, options: ReadOptions, findings: Findings) -> np.ndarray:
    """The column that was asked for; or that has the known features; or the first that does not repeat itself."""
    first = table.rows.names
    if asked := options.get("feature_column"):
        return _asked_column(table, asked)
    others = {
        heading: column for heading, column in table.rows.notes.items() if not is_numeric(heading, column)
    }
    known = options.get("known_features")
    heading = None
    if others and known is not None:
        keys = set(map(plain_id, known))
        shared = {
            name: len(keys.intersection(map(plain_id, column)))
            for name, column in {"": first, **others}.items()
        }
        heading = max(shared, key=shared.__getitem__)
    # cBioPortal's users go by its symbols, though a few of them repeat.
    elif others and table.format != "cBioPortal" and len(set(first)) < len(first):
        unique = [name for name, column in others.items() if _holds_ids(column)]
        heading = max(unique, key=is_identifier, default=None)
    if not heading:
        return first
    findings.notices.append(
        f"The features are named by the column {heading!r}; --feature-column names another."
    )
    return others[heading]


def _asked_column(table: Table, asked: str) -> np.ndarray:
    columns = table.rows.notes
    if bare(asked) == bare(table.corner) and table.corner not in table.columns.notes:
        return table.rows.names
    if not columns:
        raise InputError(f"{table.source} has only one name for each feature. Leave out --feature-column.")
    return columns[named(columns, asked, "--feature-column", f"column of feature names in {table.source}")]


def is_numeric(heading: str, column: np.ndarray) -> bool:
    """Whether a column holds lengths, statistics or row numbers, as opposed to IDs such as Entrez's."""
    is_of_ids = is_identifier(heading) and bare(heading) not in ("index", "row")
    return not is_of_ids and all(is_number(entry) for entry in column if entry.lower() not in MISSING)


def _holds_ids(column: np.ndarray) -> bool:
    """Whether each row has an entry of its own, which is not prose."""
    return len(set(column)) == len(column) and not any(
        " " in entry or entry.lower() in MISSING for entry in column
    )
