"""Deciding which side of a table holds the samples. Names decide, never the shape."""

import re

import numpy as np

from omicsgpu.data.columns import ROLE_NAMES, named_columns
from omicsgpu.data.names import bare, plain_id
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.sheet import Sheet
from omicsgpu.io.table import OTHER_SIDE, Table
from omicsgpu.messages import InputError

_SAMPLE = re.compile(r"(?:TCGA|TARGET|GTEX)[-._]|(?:GSM|[SED]R[RXS])\d{4}|(?i:sample|patient)[-._ ]?\d")
_FEATURE = re.compile(
    r"ENS[A-Z]*[GTE]\d{6}|FBgn\d|[NX][MR]_\d|MIMAT\d|hsa[-.]|chr\w+[:.]\d|\d+(?:_[a-z])?_at$"
    r"|(?i:gene|feature|exon)[-._ ]?\d"
)
_SYMBOLS = ("A1BG", "A2M", "AAAS", "ACTB", "B2M", "BRCA1", "DPM1", "EGFR", "GAPDH", "MYC", "TP53", "TSPAN6")
_LANDMARKS = frozenset({*_SYMBOLS, *map(str.capitalize, _SYMBOLS)})
_ALSO_OF_GENES = {"type", "status", "group", "target"}
_LOOKED_AT = 2000


def orientation_of(table: Table, sheet: Sheet | None, options: ReadOptions) -> tuple[str, str]:
    """`rows` or `columns`, and the reason."""
    asked = options.get("samples_in")
    usual = table.samples_in
    if table.fixed:
        if asked == "rows" and usual == "columns":
            raise InputError(f"{table.source} has samples in columns, by its format. Leave out --samples-in.")
        return usual, "as the format has them"
    if asked:
        # A sparse matrix that is stored by columns was read turned, and the option means the file's own view.
        return OTHER_SIDE[asked] if table.turned else asked, "as --samples-in says"
    rows = table.rows.names
    columns = table.columns.names
    if sheet is not None and (side := _matching_sheet(table, sheet)):
        return side, "which match the sheet"
    known = options.get("known_features")
    if known is not None:
        in_rows, in_columns = _known_shares(set(known), rows, columns)
        if in_rows != in_columns:
            return "columns" if in_rows > in_columns else "rows", "across from the known features"
    roles = {*(ROLE_NAMES - _ALSO_OF_GENES), *map(bare, named_columns(options))}
    labelled = [
        side
        for side, axis in (("rows", table.rows), ("columns", table.columns))
        if any(bare(name) in roles for name in axis.notes)
    ]
    lean = _lean(rows) - _lean(columns)
    if abs(lean) >= 0.5:
        return "rows" if lean > 0 else "columns", "going by the names"
    corner = bare(table.corner)
    if corner.startswith(("gene", "feature", "hugo", "entrez")):
        return "columns", f"across from the heading {table.corner!r}"
    if len(labelled) == 1:
        return labelled[0], "which carry labels"
    # Xena writes "sample" over its genes, so that word alone settles nothing.
    if corner != "sample" and corner.startswith(("sample", "patient")):
        return "rows", f"under the heading {table.corner!r}"
    return usual, "as is usual"


def _matching_sheet(table: Table, sheet: Sheet) -> str | None:
    """The side of which the sheet holds the larger share."""
    shares = {"rows": 0.0, "columns": 0.0}
    most = max(map(len, sheet.id_keys.values()), default=0)
    for side, axis in sorted(
        (("rows", table.rows), ("columns", table.columns)), key=lambda x: len(x[1].names)
    ):
        # The longer side may have millions of names, which need no look if they cannot win.
        if most and most / len(axis.names) >= max(shares.values()):
            shares[side] = max(map(sheet.overlap, (axis.names, *axis.aliases))) / len(axis.names)
    if shares["rows"] == shares["columns"] > 0:
        raise InputError(
            f"Both the rows and the columns of {table.source} match the sample sheet. "
            "Give --samples-in rows or --samples-in columns."
        )
    return max(shares, key=shares.__getitem__) if any(shares.values()) else None


def _known_shares(known: set[str], *sides: np.ndarray) -> list[float]:
    shares = [len(known.intersection(names)) / len(names) for names in sides]
    if not any(shares):
        known = set(map(plain_id, known))
        shares = [sum(plain_id(name) in known for name in names) / len(names) for names in sides]
    return shares


def _lean(names: np.ndarray) -> float:
    """From 1, where all names are like those of samples, to -1, where all are like those of features."""
    first = names[:_LOOKED_AT]
    n_samples = sum(1 for name in first if _SAMPLE.match(name))
    n_features = sum(1 for name in first if _FEATURE.match(name))
    # One well-known symbol may name a knockout sample; several mean genes.
    return max(-1.0, (n_samples - n_features) / len(first) - len(_LANDMARKS.intersection(names)) / 4)
