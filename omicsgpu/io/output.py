"""Tables and JSON for people to open."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.data.files import PathLike, replacing
from omicsgpu.data.matrix import spans

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS = 1 << 19
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
_FORMULA = re.compile(r"=|\s*[-+@=](?![\d.]*$|[-+/]*$)")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula.

    >>> [as_text(cell) for cell in ("=SUM(A1)", "-2+3", "-1", "+", "ER+")]
    ["'=SUM(A1)", "'-2+3", '-1', '+', 'ER+']
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _write_rows(path: Path, header: Iterable[str], batches: Iterable[Sequence[np.ndarray]]) -> None:
    """Stream batches of columns: tab-separated, or comma-separated for a `.csv` name, and gzipped for `.gz`.

    Numbers get every digit that they need, and NaN an empty cell.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    separator = "," if path.name.lower().removesuffix(".gz").endswith(".csv") else "\t"
    first = io.StringIO()
    csv.writer(first, delimiter=separator, lineterminator="\n").writerow(map(as_text, header))
    # Arrow takes a path that is not UTF-8 only as bytes.
    file = pa.OSFile(os.fsencode(path), "wb")
    with pa.output_stream(file, compression=_COMPRESSIONS.get(path.suffix.lower())) as stream:
        stream.write(first.getvalue().encode())
        for batch in batches:
            words = {
                at: list(map(as_text, column))
                for at, column in enumerate(batch)
                if column.dtype.kind in "OUT"
            }
            special = any(re.search(f'["\r\n{separator}]', "".join(column)) for column in words.values())
            options = arrow_csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="needed" if special else "none"
            )
            columns = [pa.array(words.get(at, column), from_pandas=True) for at, column in enumerate(batch)]
            arrow_csv.write_csv(pa.table(columns, names=[""] * len(columns)), stream, options)


def write_table(table: pd.DataFrame, path: Path) -> None:
    parts = (table.iloc[span] for span in spans(table.shape, _BATCH_CELLS))
    _write_rows(path, table.columns, ([column.to_numpy() for _, column in part.items()] for part in parts))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def json_text(content: Mapping[str, Any]) -> str:
    """Strict JSON: an undefined number is null."""
    text = json.dumps(_plain(content), indent=2, ensure_ascii=False) + "\n"
    # A file's name keeps the bytes that the locale could not decode.
    return text.encode(errors="surrogateescape").decode(errors="replace")


def write_json(content: Mapping[str, Any], path: Path) -> None:
    path.write_text(json_text(content), encoding="utf-8")


def write_matrix(
    path: PathLike, corner: str, feature_ids: np.ndarray, sample_ids: np.ndarray, blocks: Iterable[np.ndarray]
) -> None:
    """Stream blocks of features to a text table."""

    def batches() -> Iterator[list[np.ndarray]]:
        start = 0
        for block in blocks:
            yield [feature_ids[start : start + len(block)], *np.ascontiguousarray(block.T)]
            start += len(block)

    with replacing(path) as temporary:
        _write_rows(temporary, [corner, *sample_ids], batches())
