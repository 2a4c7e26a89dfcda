"""The model file: a tree of dataclasses as JSON, with its arrays beside it. docs/formats.md describes it.

A file names types only from `_TYPES`, and holds no code. Their names and their fields' names are part of the format.
"""

import dataclasses
import io
import json
from typing import Any

import h5py
import numpy as np

from omicsgpu.data.checksums import append_checksums
from omicsgpu.data.covariates import Coding
from omicsgpu.data.files import PathLike, replacing
from omicsgpu.data.versioned import MODEL, open_versioned, stamp
from omicsgpu.messages import InputError
from omicsgpu.methods.catalogue import CATALOGUE
from omicsgpu.methods.clinical import ClinicalModel
from omicsgpu.methods.heads import SurvivalHead, ValueHead
from omicsgpu.methods.operating_point import Cut
from omicsgpu.methods.stacking import Joining, Reading
from omicsgpu.model.batch_offsets import BatchOffsets
from omicsgpu.model.bridge import Bridge, Fallback
from omicsgpu.model.calibration import Calibration
from omicsgpu.model.landmarks import Landmarks
from omicsgpu.model.novelty import Novelty
from omicsgpu.model.preparation import Preparation
from omicsgpu.transforms.scaling import Scaling

FORMAT_VERSION = 2
_METHODS_TYPES = [kind for spec in CATALOGUE.values() for kind in spec.saved_types]
_TYPES = {
    kind.__name__: kind
    for kind in (
        BatchOffsets,
        Bridge,
        Calibration,
        ClinicalModel,
        Coding,
        Cut,
        Joining,
        Reading,
        SurvivalHead,
        ValueHead,
        Fallback,
        Landmarks,
        Novelty,
        Preparation,
        Scaling,
        *_METHODS_TYPES,
    )
}


def _encoded(value: Any, arrays: h5py.Group) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        if value.dtype.kind in "OUT":
            arrays.create_dataset(name, data=value.astype(object), dtype=h5py.string_dtype())
        else:
            arrays.create_dataset(name, data=value, fletcher32=value.ndim > 0 and value.size > 0)
        return {"array": name}
    if dataclasses.is_dataclass(value):
        if type(value).__name__ not in _TYPES:
            raise InputError(f"A model that holds a {type(value).__name__} cannot be saved.")
        fields = {
            field.name: _encoded(getattr(value, field.name), arrays) for field in dataclasses.fields(value)
        }
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, list | tuple):
        return [_encoded(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decoded(node: Any, arrays: h5py.Group) -> Any:
    if isinstance(node, list):
        return tuple(_decoded(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        dataset = arrays[node["array"]]
        return dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()]
    kind = _TYPES[node["type"]]
    return kind(**{name: _decoded(field, arrays) for name, field in node["fields"].items()})


def write_model(path: PathLike, about: str, parts: dict[str, Any]) -> None:
    # HDF5 does not survive a failed write, so the file is made in memory.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        stamp(file, MODEL, FORMAT_VERSION)
        arrays = file.create_group("arrays")
        file["about"] = about
        file["parts"] = json.dumps({name: _encoded(part, arrays) for name, part in parts.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(image.getbuffer())
        append_checksums(temporary)


def read_model(path: PathLike, names: tuple[str, ...]) -> tuple[dict[str, Any], list[Any]]:
    """The file's description, and its parts of these names."""
    with open_versioned(path, MODEL, FORMAT_VERSION) as (file, _):
        parts = json.loads(file["parts"][()])
        return json.loads(file["about"][()]), [_decoded(parts.get(name), file["arrays"]) for name in names]
