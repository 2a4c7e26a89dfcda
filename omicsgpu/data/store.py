"""The versioned HDF5 store. docs/formats.md describes the format."""

import json
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from omicsgpu.data.cohort import Cohort
from omicsgpu.data.files import PathLike, replacing
from omicsgpu.data.matrix import blocks, spans
from omicsgpu.messages import InputError, track
from omicsgpu.version import __version__

STORE, MODEL = "store", "model"
FORMAT_VERSION = 1
_NAMES = ("feature_ids", "sample_ids", "zero_features")
_CHUNK_VALUES = 1 << 18


def write_store(cohort: Cohort, path: PathLike, values: Iterable[np.ndarray] | None = None) -> None:
    """Write a cohort. `values` are float64 blocks of features, in order, to store in place of its own."""
    shape = cohort.values.shape
    dtype = cohort.values.dtype if values is None else np.dtype(np.float64)
    if values is None:
        values = track(blocks(cohort.values), "Writing the store", len(spans(shape)))
    chunks = (spans(shape, _CHUNK_VALUES)[0].stop, shape[1])
    with replacing(path) as temporary, h5py.File(temporary, "w", rdcc_nbytes=0) as file:
        stamp(file, STORE, FORMAT_VERSION)
        dataset = file.create_dataset("values", shape, dtype, chunks=chunks)
        start, library_size = 0, np.zeros(shape[1])
        for block in values:
            dataset[start : start + len(block)] = block
            library_size += block.sum(axis=0, dtype=np.float64)
            start += len(block)
        file["library_size"] = library_size
        for name in _NAMES:
            file.create_dataset(name, data=getattr(cohort, name), dtype=h5py.string_dtype())
        file["about"] = json.dumps(
            {
                "scale": cohort.scale,
                "sheet": {name: list(column) for name, column in cohort.sheet.items()},
                "roles": dict(cohort.roles),
                "denoised": cohort.denoised,
                "notices": cohort.notices,
            }
        )


def open_hdf5(path: PathLike) -> h5py.File:
    """Open any HDF5 file for streaming. Reads bypass HDF5's chunk cache, which would only add a copy."""
    try:
        return h5py.File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        raise InputError(
            f"{path} is truncated, damaged or in use ({error}). Copy or make it again."
        ) from error


def stamp(file: h5py.File, kind: str, version: int) -> None:
    file.attrs.update(kind=f"omicsgpu-{kind}", format_version=version, written_by=__version__)


def _kind_of(path: PathLike) -> str | None:
    """`store` or `model`, for this package's own files."""
    if not Path(path).is_file() or not h5py.is_hdf5(path):
        return None
    with open_hdf5(path) as file:
        return {f"omicsgpu-{kind}": kind for kind in (STORE, MODEL)}.get(str(file.attrs.get("kind")))


def is_store(path: PathLike) -> bool:
    """Whether `open_store` is what should open this file, if only to say that it is a model."""
    return _kind_of(path) is not None


def open_versioned(path: PathLike, kind: str, newest: int) -> h5py.File:
    found = _kind_of(path)
    if found != kind:
        what = (
            f"is a {found}, not a {kind}"
            if found
            else f"is not a {kind}"
            if Path(path).exists()
            else "does not exist"
        )
        raise InputError(f"{path} {what}. A model is written by train, and a store by convert.")
    file = open_hdf5(path)
    version = file.attrs.get("format_version")
    if version not in range(1, newest + 1):
        file.close()
        raise InputError(
            f"{path} is a {kind} of format {version}, and omicsgpu {__version__} reads formats up to {newest}. "
            "Upgrade omicsgpu."
        )
    return file


def open_store(path: PathLike) -> Cohort:
    """Open a store. Its values stay on disk, and the file stays open while the cohort lives."""
    file = open_versioned(path, STORE, FORMAT_VERSION)
    try:
        about = json.loads(file["about"][()])
        return Cohort(
            values=file["values"],
            scale=about["scale"],
            library_size=file["library_size"][:],
            sheet={name: np.array(column, object) for name, column in about["sheet"].items()},
            roles=about["roles"],
            denoised=about["denoised"],
            notices=tuple(about["notices"]),
            **{name: file[name].asstr()[:] for name in _NAMES},
        )
    except (KeyError, OSError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is a damaged store ({error}). Make it again with convert.") from error
