"""Reading arrays with named axes: h5ad, loom and other HDF5 files, and AnnData objects."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from omicsgpu.data.columns import is_identifier, named
from omicsgpu.data.matrix import Spool, spans
from omicsgpu.data.names import bare, text_of, texts
from omicsgpu.data.read_options import ReadOptions
from omicsgpu.data.versioned import open_hdf5
from omicsgpu.io.gene_columns import heads_genes, heads_places
from omicsgpu.io.readers.lines import reading
from omicsgpu.io.table import OTHER_SIDE, Axis, Table, numbered, require_within_limits
from omicsgpu.messages import InputError, listing, track

_COUNT_LAYERS = ("counts", "count", "rawcounts", "rawcount")
_OF_SAMPLES = re.compile(r"sample|cell|obs|barcode|patient", re.IGNORECASE)
_OF_FEATURES = re.compile(r"gene|feature|var|transcript|exon|probe|accession", re.IGNORECASE)
_OF_NAMES = re.compile(
    r"(?:ids?|names?|index|samples?|cells?|genes?|features?|barcodes?|accession)$", re.IGNORECASE
)
_BLOCK_VALUES = 1 << 23


def read_anndata(data: Any, options: ReadOptions) -> Table:
    source = "the AnnData"
    layers = {"X": data.X, **{name: data.layers[name] for name in data.layers if name is not None}}
    if getattr(data, "raw", None) is not None:
        layers["raw"] = data.raw.X
    name, notices = _choose_layer({key: x for key, x in layers.items() if x is not None}, source, options)
    matrix = layers[name]
    variables = data.raw.var if name == "raw" else data.var

    def rows(span: slice) -> np.ndarray:
        block = matrix[span]
        return block.toarray() if hasattr(block, "toarray") else np.asarray(block)

    notes = {text_of(key): texts(map(text_of, data.obs[key])) for key in data.obs.columns}
    samples = Axis(texts(map(text_of, data.obs.index)), notes)
    about = {
        text_of(key): texts(map(text_of, column))
        for key, column in variables.items()
        if _tells_of_features(text_of(key), options)
    }
    features = Axis(texts(map(text_of, variables.index)), about)
    values = spooled(rows, matrix.shape, source)
    return Table(
        source, f"AnnData ({name})", values, samples, features, "rows", scale=_scale(name), notices=notices
    )


def read_hdf5(path: Path, options: ReadOptions) -> Table:
    with reading(path, KeyError, ValueError, TypeError, IndexError, RuntimeError), open_hdf5(path) as file:
        if str(file.attrs.get("kind", "")).startswith("omicsgpu"):
            raise InputError(f"{path} is an {file.attrs['kind']}, which cannot be used as data here.")
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        matrices = {name: item for name, item in items.items() if _shape(item) is not None}
        if not matrices:
            raise InputError(f"{path} holds no matrix of numbers. Give a file that does.")
        kind = "h5ad" if {"obs", "var"} <= set(file) else "loom" if "row_attrs" in file else "HDF5"
        if kind != "HDF5":
            matrices = {
                key: x for key, x in matrices.items() if re.fullmatch(r"X|matrix|raw/X|layers/[^/]+", key)
            }
        layers = {key.removeprefix("layers/").removesuffix("/X"): key for key in matrices}
        name, notices = _choose_layer(layers, str(path), options)
        matrix = matrices[layers[name]]
        shape = _shape(matrix) or ()
        require_within_limits(str(path), *shape)
        if kind == "h5ad":
            variables = file["raw/var" if name == "raw" else "var"]
            features = _annotated(variables, partial(_tells_of_features, options=options))
            axes = [_annotated(file["obs"], lambda heading: True), features]
            samples_in = "rows"
        else:
            axes, samples_in, unnamed = _axes_near(matrix, shape, items, is_loom=kind == "loom")
            notices += tuple(
                f"The {side} of {path} have no distinct names, and are numbered." for side in unnamed
            )
        if tuple(len(axis.names) for axis in axes) != shape:
            raise InputError(
                f"The names in {path} do not fit its {shape[0]:,} × {shape[1]:,} matrix. Write it again."
            )
        if turned := _by_columns(matrix):
            shape = shape[::-1]
            axes = axes[::-1]
            samples_in = OTHER_SIDE[samples_in]
        values = spooled(lambda span: _dense(matrix, span, shape[1]), shape, str(path))
    return Table(
        str(path),
        f"{kind} ({name})",
        values,
        axes[0],
        axes[1],
        samples_in,
        scale=_scale(name),
        notices=notices,
        turned=turned,
    )


def _tells_of_features(heading: str, options: ReadOptions) -> bool:
    """Whether to read a column of `var`, most of which hold statistics."""
    is_of_names = is_identifier(heading) or heads_genes(heading) or bare(heading).startswith("ensembl")
    is_needed_place = options.get("annotation") is not None and heads_places(heading)
    return is_of_names or is_needed_place or bool(options.get("feature_column"))


def _choose_layer(
    layers: Mapping[str, Any], source: str, options: ReadOptions
) -> tuple[str, tuple[str, ...]]:
    """The matrix that was asked for; else the raw counts, unless the scale is another; else the main one."""
    if asked := options.get("dataset") or options.get("measure"):
        asked = asked.strip("/").removeprefix("layers/").removesuffix("/X")
        return named(layers, asked, "--dataset", f"matrix of {source}"), ()
    counts = [name for name in layers if _scale(name) and options.get("scale") in (None, "counts")]
    found = counts or [name for name in layers if name in ("X", "matrix")] or list(layers)
    if len(found) != 1:
        raise InputError(f"There is no one matrix in {source}. Give --dataset one of {listing(layers, 20)}.")
    said = f"Read {found[0]!r} of {source}; --dataset picks from {listing(layers)}."
    return found[0], (said,) if len(layers) > 1 else ()


def _scale(layer: str) -> str | None:
    return "counts" if bare(layer.rpartition("/")[2]) in _COUNT_LAYERS else None


def spooled(rows: Callable[[slice], np.ndarray], shape: tuple[int, ...], source: str) -> Spool:
    require_within_limits(source, *shape)
    values = Spool(shape[1])
    parts = spans(shape, _BLOCK_VALUES)
    for span in track(parts, f"Reading {Path(source).name}", len(parts)):
        values.append(rows(span))
    return values


def _shape(item: Any) -> tuple[int, ...] | None:
    """The shape of a dense or sparse matrix of numbers; None for anything else."""
    if isinstance(item, h5py.Dataset):
        return item.shape if item.ndim == 2 and item.dtype.kind in "iuf" else None
    if isinstance(item, h5py.Group) and {"data", "indices", "indptr"} <= set(item):
        shape = (
            item["shape"][:] if "shape" in item else item.attrs.get("shape", item.attrs.get("h5sparse_shape"))
        )
        return None if shape is None else tuple(map(int, shape))
    return None


def _by_columns(matrix: Any) -> bool:
    """Whether a sparse matrix is stored a column at a time, as Cell Ranger's is without saying so."""
    if isinstance(matrix, h5py.Dataset):
        return False
    return text_of(matrix.attrs.get("encoding-type", matrix.attrs.get("h5sparse_format", "csc"))).startswith(
        "csc"
    )


def _dense(matrix: Any, span: slice, width: int) -> np.ndarray:
    if isinstance(matrix, h5py.Dataset):
        return matrix[span]
    from scipy.sparse import csr_array

    pointers = matrix["indptr"][span.start : span.stop + 1].astype(np.int64)
    stored = slice(pointers[0], pointers[-1])
    parts = matrix["data"][stored], matrix["indices"][stored], pointers - pointers[0]
    block = csr_array(parts, shape=(span.stop - span.start, width))
    block.check_format()  # toarray trusts the indices, and a damaged file must not write out of bounds.
    return block.toarray()


def _entries(item: Any) -> np.ndarray:
    """A column of an h5ad table as text: plain, categorical (in the old or the new layout), or nullable."""
    if isinstance(item, h5py.Group) and "mask" in item:
        return np.where(item["mask"][:], "", _entries(item["values"]))
    if isinstance(item, h5py.Group):
        return np.append(_entries(item["categories"]), "")[item["codes"][:]]
    if "categories" in item.attrs:
        return np.append(_entries(item.file[item.attrs["categories"]]), "")[item[:]]
    return texts(map(text_of, item[:].tolist()))


def _annotated(group: Any, is_wanted: Callable[[str], bool]) -> Axis:
    if isinstance(group, h5py.Dataset):
        raise InputError(
            f"{group.file.filename} predates anndata 0.7. Read it with anndata and write it again."
        )
    keys = filter(is_wanted, map(text_of, group.attrs.get("column-order", [])))
    return Axis(_entries(group[text_of(group.attrs["_index"])]), {key: _entries(group[key]) for key in keys})


def _axes_near(
    matrix: Any, shape: tuple[int, ...], items: Mapping[str, Any], *, is_loom: bool
) -> tuple[list[Axis], str, list[str]]:
    """Names and notes from the file's vectors; where the samples are; and which sides have no names."""
    vectors = {
        name: item
        for name, item in items.items()
        if isinstance(item, h5py.Dataset) and item.ndim == 1 and item.dtype.kind in "OSiufb"
        if not (item.parent == matrix and name.endswith(("data", "indices", "indptr", "shape")))
    }
    folder = matrix.parent.name.strip("/")
    axes = []
    unnamed = []
    samples_in = "columns"
    for axis, (side, size) in enumerate(zip(("rows", "columns"), shape, strict=True)):
        own = [name for name, item in vectors.items() if len(item) == size]
        if is_loom:
            own = [name for name in own if name.startswith(f"{side[:3]}_attrs/")]
        elif shape[0] == shape[1]:
            # A square matrix's vectors fit both sides, so that only their names can place them.
            own = [name for name in own if bool(_OF_FEATURES.search(name) or "row" in name) == (axis == 0)]
        columns = {name: _entries(vectors[name]) for name in own}
        names = [
            name
            for name, entries in columns.items()
            if vectors[name].dtype.kind in "OS"
            or (vectors[name].dtype.kind != "f" and _OF_NAMES.search(name))
            if len(set(entries)) == size or (_OF_FEATURES.search(name) and 2 * len(set(entries)) > size)
        ]
        best = min(
            names, key=lambda name: (not name.startswith(folder), not _OF_NAMES.search(name)), default=None
        )
        if best is None:
            unnamed.append(side)
        elif not is_loom and (_OF_SAMPLES, _OF_FEATURES)[axis].search(best):
            samples_in = "rows"
        ids = numbered(size) if best is None else columns.pop(best)
        axes.append(Axis(ids, {name.rpartition("/")[2]: entries for name, entries in columns.items()}))
    return axes, samples_in, unnamed
