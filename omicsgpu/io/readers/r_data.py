"""Finding the matrix and the sample table among the objects of an R file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from omicsgpu.data.columns import is_identifier, named
from omicsgpu.data.matrix import Densified, Matrix
from omicsgpu.data.names import bare, loose_keys, match, repeated, text_of, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.io.gene_columns import heads_places
from omicsgpu.io.readers.annotated import spooled
from omicsgpu.io.readers.formats import SCALE_OF_MEASURE
from omicsgpu.io.readers.frames import frame_table, text_columns
from omicsgpu.io.readers.lines import reading
from omicsgpu.io.readers.r_objects import RObject, objects_in
from omicsgpu.io.table import Axis, Table, numbered, require_within_limits
from omicsgpu.messages import InputError, listing

_SCALES = {**SCALE_OF_MEASURE, "logcounts": "log"}
_SPARSE = ("dgCMatrix", "dgRMatrix", "dgTMatrix")
_COMPUTED = ("lib.size", "norm.factors", "sizeFactor", "replaceable")
"""What edgeR and DESeq2 add to a sample table."""
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
"""What NumPy, SciPy and pandas raise where the parts of a damaged object do not fit together."""


@dataclass(frozen=True)
class _Holder:
    """An object that holds values: a matrix or a data frame, or a container with its samples in columns.

    Attributes:
        assays: its matrices by name; a bare matrix is under "".
        samples, features: its tables about them.
        names: its own names for the rows and the columns, which go before those of a matrix.
    """

    kind: str
    assays: dict[str, RObject]
    samples: RObject | None = None
    features: RObject | None = None
    names: tuple[RObject, ...] = ()
    scale: str | None = None


def read_r_data(path: Path, options: ReadOptions) -> Table:
    with reading(path, *_MALFORMED):
        objects = dict(_flattened(objects_in(path)))
        holders, frames = _sorted(objects)
        if not holders:
            raise _nothing_in(path, objects)
        name, assay, notices = _chosen(holders, path, options)
        holder = holders[name]
        table = _table(holder, assay, str(path), options)
        if holder.samples is None:
            table = _with_sample_table(table, {key: frame for key, frame in frames.items() if key != name})
    return replace(table, notices=(*notices, *table.notices))


def sample_table_in(path: Path) -> pd.DataFrame:
    """The one data frame or container's sample table of a file that is given as the sheet."""
    with reading(path, *_MALFORMED):
        holders, frames = _sorted(dict(_flattened(objects_in(path))))
        tables = {name: _sample_table(holder) for name, holder in holders.items() if holder.samples}
        others = {name: frame for name, frame in frames.items() if name not in holders}
        samples = {name for holder in holders.values() for name in _column_names(holder)}
        fitting = {
            name: frame for name, frame in others.items() if _ids_in(frame, texts(samples)) is not None
        }
        tables = {**tables, **fitting} or others or frames
    if len(tables) != 1:
        found = f"several tables of samples: {listing(tables)}" if tables else "no data frame"
        raise InputError(f"{path} holds {found}. In R, save the sample table alone, with saveRDS.")
    return next(iter(tables.values()))


def _flattened(objects: dict[str, RObject]) -> Iterator[tuple[str, RObject]]:
    """The objects, with the members of a plain list in its place."""
    for name, item in objects.items():
        if item.kind == "VEC" and not item.classes and not _is_tximport(item):
            yield from ((_path(name, key), member) for key, member in item.members().items())
        else:
            yield name, item


def _is_tximport(item: RObject) -> bool:
    return {"counts", "abundance", "length"} <= set(item.at("names").strings()) and item.kind == "VEC"


def _path(*names: str) -> str:
    return "/".join(filter(None, names))


def _is_matrix(item: RObject) -> bool:
    return item.is_matrix or any(kind in (*_SPARSE, "dgeMatrix") for kind in item.classes)


def _holder(item: RObject) -> _Holder | None:
    kind = (item.classes or ["matrix"])[0]
    members = item.members()
    if _is_matrix(item) or item.is_frame:
        return _Holder(kind, {"": item})
    if _is_tximport(item):
        return _Holder("tximport list", {name: members[name] for name in ("counts", "abundance")})
    if kind == "DGEList":
        return _Holder(kind, {"counts": members["counts"]}, members["samples"], members.get("genes"))
    if kind == "EList":
        return _Holder(kind, {"E": members["E"]}, members.get("targets"), members.get("genes"), scale="log")
    if item.at("assayData") and item.at("phenoData"):
        assays = dict(sorted(item.at("assayData").members().items(), key=lambda pair: pair[0] != "exprs"))
        return _Holder(kind, assays, item.at("phenoData", "data"), item.at("featureData", "data"))
    if item.at("assays") and item.at("colData"):
        # A SummarizedExperiment, or any class built on it.
        assays = item.at("assays", "data").members()
        ranges = item.at("rowRanges")
        row_names = item.at("NAMES") or ranges.at("ranges", "NAMES") or ranges.at("partitioning", "NAMES")
        features = (ranges or item).at("elementMetadata")
        names = (row_names, item.at("colData", "rownames"))
        return _Holder(
            kind, assays, item.at("colData"), features, names, "log" if kind == "DESeqTransform" else None
        )
    return None


def _sorted(objects: dict[str, RObject]) -> tuple[dict[str, _Holder], dict[str, pd.DataFrame]]:
    """The objects that hold values, and all data frames. One that is mostly text, or about samples, holds none."""
    holders = {name: holder for name, item in objects.items() if (holder := _holder(item)) and holder.assays}
    frames = {name: item.frame() for name, item in objects.items() if item.is_frame}
    if len(holders) < 2:
        return holders, frames
    columns = [_column_names(holder) for holder in holders.values()]
    for name, frame in frames.items():
        is_wordy = 2 * frame.select_dtypes("number").shape[1] <= frame.shape[1]
        if len(holders) > 1 and (is_wordy or any(_ids_in(frame, names) is not None for names in columns)):
            del holders[name]
    return holders, frames


def _column_names(holder: _Holder) -> np.ndarray:
    first = next(iter(holder.assays.values()))
    return texts(first.members()) if first.is_frame else _dimnames(first, holder)[1]


def _dimnames(matrix: RObject, holder: _Holder) -> list[np.ndarray]:
    own = (matrix.at("dimnames") or matrix.at("Dimnames")).elements() or [matrix.at("dimnames")] * 2
    return [(given or other).strings() for given, other in zip(holder.names or own, own, strict=True)]


def _nothing_in(path: Path, objects: dict[str, RObject]) -> InputError:
    words = {"VEC": "list", "CLO": "function", **dict.fromkeys(("INT", "REAL", "STR", "LGL"), "vector")}
    kinds = [(item.classes or [words.get(item.kind, "object")])[0] for item in objects.values()]
    return InputError(
        f"{path} is R data with no matrix in it, only {listing(dict.fromkeys(kinds or ['NULL']))}. In R, save a "
        "matrix, a data frame, a DGEList or a SummarizedExperiment, with saveRDS."
    )


def _chosen(holders: dict[str, _Holder], path: Path, options: ReadOptions) -> tuple[str, str, list[str]]:
    """The object and the assay that were asked for, or that leave no doubt; and a notice of any others."""
    places = {
        _path(name, assay): (name, assay) for name, holder in holders.items() for assay in holder.assays
    }
    defaults = {name: (name, _main_assay(holder, options)) for name, holder in holders.items()}
    if asked := options.get("dataset") or options.get("measure"):
        choices = {**defaults, **places}
        if len(holders) == 1:
            choices |= {assay: (name, assay) for name, assay in places.values()}
        choices.pop("", None)
        if not choices:
            raise InputError(f"{path} holds one matrix. Leave out --dataset and --measure.")
        return *choices[named(choices, asked, "--dataset", f"matrix of {path}")], []
    names = list(holders)
    if len(names) > 1 and all(holder.samples is None for holder in holders.values()):
        names = [name for name in names if _scale(name) == (options.get("scale") or "counts")]
    if len(names) != 1:
        raise InputError(f"There is no one matrix in {path}. Give --dataset one of {listing(places, 20)}.")
    name, assay = defaults[names[0]]
    said = f"Read {_path(name, assay)!r} of {path}; --dataset picks from {listing(places)}."
    return name, assay, [said] if len(places) > 1 else []


def _scale(name: str) -> str | None:
    return _SCALES.get(bare(name.rpartition("/")[2]))


def _main_assay(holder: _Holder, options: ReadOptions) -> str:
    """The first assay whose name says that it is on the scale wanted; else the first that may be, as in R."""
    wanted = options.get("scale") or "counts"
    ranks: dict[str | None, int] = {wanted: 0, None: 1} if options.get("scale") else {wanted: 0}
    return min(holder.assays, key=lambda assay: ranks.get(_scale(assay), 2))


def _table(holder: _Holder, assay: str, source: str, options: ReadOptions) -> Table:
    item = holder.assays[assay]
    kind = f"R {holder.kind} ({assay})" if assay else f"R {holder.kind}"
    if item.is_frame:
        table = frame_table(item.frame(), source, kind, "columns", options)
    elif _is_matrix(item):
        table = _matrix_table(item, holder, source, kind, options)
    else:
        raise InputError(
            f"The assay {assay!r} of {source} is a {(item.classes or ['list or array'])[0]}, whose values cannot "
            "be read from it. In R, replace the assay with as.matrix of it, and save the object again."
        )
    if holder.features and not table.rows.notes:
        notes = _notes(_feature_table(holder.features, options), len(table.rows.names))
        table = replace(table, rows=Axis(table.rows.names, notes))
    if holder.samples is None:
        return replace(table, scale=table.scale or holder.scale or _scale(assay))
    columns = Axis(table.columns.names, _notes(_sample_table(holder), len(table.columns.names)))
    return replace(table, columns=columns, fixed=True, scale=holder.scale or _scale(assay))


def _matrix_table(item: RObject, holder: _Holder, source: str, kind: str, options: ReadOptions) -> Table:
    n_rows, n_columns = map(int, (item.at("dim") or item.at("Dim")).numbers())
    require_within_limits(source, n_rows, n_columns)
    names = _dimnames(item, holder)
    notices = []
    for at, (side, size) in enumerate((("rows", n_rows), ("columns", n_columns))):
        if not len(names[at]):
            notices.append(f"The {side} of {source} have no names, and are numbered.")
            names[at] = numbered(size)
        elif len(names[at]) != size:
            raise ValueError("its names do not fit its matrix")
    if item.kind == "STR":
        # as.matrix makes text of a whole data frame, if one of its columns is text.
        cells = item.strings().reshape(n_columns, n_rows).T
        index = names[0] if len(_dimnames(item, holder)[0]) else pd.RangeIndex(1, n_rows + 1)
        return frame_table(pd.DataFrame(cells, index, names[1]), source, kind, "columns", options)
    values = _values(item, (n_rows, n_columns), source)
    return Table(source, kind, values, Axis(names[0]), Axis(names[1]), notices=tuple(notices))


def _values(item: RObject, shape: tuple[int, int], source: str) -> Matrix:
    entries = item.at("x").numbers() if item.kind == "S4" else item.column()
    if not any(kind in _SPARSE for kind in item.classes):
        matrix = np.asarray(entries).reshape(shape, order="F")
        return spooled(matrix.__getitem__, shape, source)
    from scipy import sparse

    rows, columns, pointers = (item.at(slot).numbers() for slot in ("i", "j", "p"))
    if "dgTMatrix" in item.classes:
        return Densified(sparse.coo_array((entries, (rows, columns)), shape=shape))
    if "dgCMatrix" in item.classes:
        packed = sparse.csc_array((entries, rows, pointers), shape=shape)
    else:
        packed = sparse.csr_array((entries, columns, pointers), shape=shape)
    packed.check_format()  # SciPy trusts the indices, and a damaged file must not write out of bounds.
    return Densified(packed)


def _feature_table(features: RObject, options: ReadOptions) -> pd.DataFrame:
    """Without the columns of statistics, of which DESeq2 adds dozens."""
    frame = features.frame()
    is_kept = [
        column.dtype.kind not in "iuf"
        or is_identifier(heading)
        or heads_places(heading)
        or bool(options.get("feature_column"))
        for heading, column in frame.items()
    ]
    return frame.loc[:, is_kept]


def _sample_table(holder: _Holder) -> pd.DataFrame:
    frame = holder.samples.frame() if holder.samples else pd.DataFrame()
    unused = list(_COMPUTED)
    # edgeR puts all samples in group 1 where it is told no groups.
    if "group" in frame and set(frame["group"]) == {"1"}:
        unused.append("group")
    return frame.drop(columns=unused, errors="ignore")


def _notes(frame: pd.DataFrame, size: int) -> dict[str, np.ndarray]:
    if frame.shape[1] and len(frame) != size:
        raise ValueError("its tables do not fit its matrix")
    return text_columns(frame)


def _ids_in(frame: pd.DataFrame, names: np.ndarray) -> np.ndarray | None:
    """The row names or the column of a data frame that hold most of these names, if any does."""
    if not 0 < len(names) < 2 * len(frame):
        return None
    words = frame.select_dtypes(exclude="number")
    choices = [] if frame.index.dtype.kind in "iu" else [frame.index]
    choices += [words.iloc[:, at] for at in range(words.shape[1])]
    wanted = loose_keys(names)
    for choice in choices:
        ids = texts(map(text_of, choice.tolist()))
        if not repeated(ids) and 2 * len(wanted & loose_keys(ids)) > len(names):
            return ids
    return None


def _with_sample_table(table: Table, frames: dict[str, pd.DataFrame]) -> Table:
    """The table, with the columns of the one data frame beside it that is about its columns."""
    names = table.columns.names
    found = {name: ids for name, frame in frames.items() if (ids := _ids_in(frame, names)) is not None}
    if not found:
        return table
    if len(found) > 1:
        said = (
            f"Several tables in {table.source} describe the samples: {listing(found)}. Give one as --samples."
        )
        return replace(table, notices=(*table.notices, said))
    [(name, ids)] = found.items()
    positions = match(names.tolist(), ids.tolist())[0]
    notes = {
        heading: np.append(column, "")[positions]
        for heading, column in _notes(frames[name], len(ids)).items()
    }
    said = f"Read {name!r} of {table.source} as the sample table."
    return replace(table, columns=Axis(names, notes), notices=(*table.notices, said))
