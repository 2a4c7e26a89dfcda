"""Tables and JSON for people to open."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.data.files import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"=|\s*[-+@=](?![\d.]*$|[-+/]*$)")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula.

    >>> [as_text(cell) for cell in ("=SUM(A1)", "-2+3", "-1", "+", "ER+")]
    ["'=SUM(A1)", "'-2+3", '-1', '+', 'ER+']
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _separator(path: PathLike) -> str:
    return "," if str(path).lower().removesuffix(".gz").endswith(".csv") else "\t"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Tab-separated, or comma-separated for a `.csv` name; gzipped for `.gz`."""
    names = [name for name in table if table[name].dtype.kind not in "biuf"]
    safe = table.assign(
        **{name: table[name].map({c: as_text(c) for c in table[name].unique()}) for name in names}
    )
    safe.to_csv(path, sep=_separator(path), index=False, lineterminator="\n")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def json_text(content: Mapping[str, Any]) -> str:
    """Strict JSON: an undefined number is null."""
    return json.dumps(_plain(content), indent=2, ensure_ascii=False) + "\n"


def write_json(content: Mapping[str, Any], path: Path) -> None:
    path.write_text(json_text(content), encoding="utf-8")


def write_together(folder: PathLike, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write some files of a folder. None takes its final name until all are complete."""
    with ExitStack() as stack:
        for name, write in writers.items():
            write(stack.enter_context(replacing(Path(folder) / name)))


def write_matrix(
    path: PathLike, corner: str, feature_ids: np.ndarray, sample_ids: np.ndarray, blocks: Iterable[np.ndarray]
) -> None:
    """Stream blocks of features to a text table, with every digit that a value needs."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    separator, header, start = _separator(path), io.StringIO(), 0
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow([corner, *map(as_text, sample_ids)])
    names = [as_text(name) for name in feature_ids]
    quoting = "needed" if re.search(f'["\r\n{separator}]', "".join(names)) else "none"
    options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    with replacing(path) as temporary, pa.output_stream(temporary) as stream:
        stream.write(header.getvalue().encode())
        for block in blocks:
            columns = [names[start : start + len(block)], *np.ascontiguousarray(block.T)]
            arrow_csv.write_csv(pa.table(columns, names=[""] * len(columns)), stream, options)
            start += len(block)
