"""`--features`: keeping the features that a list or another matrix has."""

import os
import re
from collections.abc import Collection
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.columns import is_identifier
from omicsgpu.data.names import plain_id, text_of, unnumbered
from omicsgpu.data.store import is_store, open_store
from omicsgpu.io.opening import table_of
from omicsgpu.io.readers.lines import is_comment, open_text, read_line, reading, separator_of, split
from omicsgpu.io.readers.workbooks import cell_text, is_workbook, worksheet_cells
from omicsgpu.io.table import Findings
from omicsgpu.messages import InputError, counted, listing

_NOT_TEXT = re.compile(
    r"\.(?:h5|hdf5|h5ad|loom|parquet|pq|rds|rdata|rda|mtx|tar|tgz|zip)(?:\.\w+)?$", re.IGNORECASE
)
_WIDEST_LIST = 32
_HEAD_LINES = 200


class FeatureList(NamedTuple):
    """What `--features` gave.

    Attributes:
        choices: each column or side of it that may name features. The one that matches the most counts.
    """

    source: str
    choices: list[Collection[str]]

    def has(self, names: np.ndarray, source: str, findings: Findings) -> np.ndarray:
        """Which of a matrix's distinct feature names are listed. A name stands for all its rows."""
        stems = list(map(unnumbered, names))
        keys = list(map(plain_id, stems))
        offered = {*names, *keys}
        wanted = max(self.choices, key=lambda choice: len(offered.intersection(map(plain_id, choice))))
        exact = set(wanted).intersection([*names, *stems])
        others = {plain_id(name): name for name in wanted if name and name not in exact}
        is_listed = np.array(
            [
                name in exact or stem in exact or key in others
                for name, stem, key in zip(names, stems, keys, strict=True)
            ],
            bool,
        )
        if not is_listed.any():
            raise InputError(
                f"--features names no feature of {source}: {self.source} has {listing(wanted, 3) or 'none'}, and "
                f"the matrix has {listing(names, 3)}. Give the same kind of IDs, or see --feature-column."
            )
        if absent := sorted(
            name for key, name in others.items() if key not in offered and not is_identifier(name)
        ):
            findings.notices.append(
                f"The matrix lacks {counted(len(absent), 'name')} of --features: {listing(absent)}."
            )
        return is_listed


def read_feature_list(features: Any) -> FeatureList:
    if not isinstance(features, str | os.PathLike):
        return FeatureList("the list", _names_in(features))
    path = Path(features)
    with reading(path):
        if is_store(path):
            return FeatureList(str(path), _names_in(open_store(path)))
        is_text = not path.is_dir() and not _NOT_TEXT.search(path.name)
        return FeatureList(str(path), (is_text and _columns_of_list(path)) or _sides_of_matrix(path))


def _names_in(features: Any) -> list[Collection[str]]:
    if isinstance(features, Cohort):
        return [[*features.feature_ids.tolist(), *features.zero_features.tolist()]]
    if hasattr(features, "var_names"):
        sides = [features.var_names]
    elif hasattr(features, "columns"):
        sides = [
            features.columns,
            features.index,
            *(column for _, column in features.iloc[:, :_WIDEST_LIST].items() if column.dtype.kind == "O"),
        ]
    elif isinstance(features, Collection) and not isinstance(features, bytes):
        sides = [features]
    else:
        raise InputError(
            f"--features must be a file, a matrix or a list of IDs, not {type(features).__name__}."
        )
    return [list(map(text_of, side)) for side in sides]


def _columns_of_list(path: Path) -> list[Collection[str]]:
    """The whole lines, the columns and the first row of a narrow table; nothing for a wide one, a matrix."""
    if is_workbook(path):
        cells = worksheet_cells(path, [], usual="gene|feature|count|expr")
        if cells and len(cells[0]) > _WIDEST_LIST:
            return []
        rows = [list(map(cell_text, row)) for row in cells if row.count("") < len(row)]
        return [*zip(*rows, strict=True), *rows[:1]]
    with open_text(path) as stream:
        written = (
            line
            for line in iter(lambda: read_line(stream, path), "")
            if line.strip() and not is_comment(line)
        )
        lines = list(islice(written, _HEAD_LINES))
        if not lines:
            raise InputError(f"The list of features {path} is empty. Write one ID on each line.")
        separator = separator_of(lines)
        if len(lines) > 1 and len(split(lines[-1], separator)) > _WIDEST_LIST:
            return []
        lines += written
    rows = [split(line, separator) for line in lines]
    columns = islice(zip_longest(*rows, fillvalue=""), _WIDEST_LIST)
    return [*columns, rows[0], [line.strip() for line in lines]]


def _sides_of_matrix(path: Path) -> list[Collection[str]]:
    table = table_of(path, None, {}, Findings())
    return [names for axis in (table.rows, table.columns) for names in (axis.names, *axis.notes.values())]
