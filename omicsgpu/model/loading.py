"""Opening a saved model."""

from omicsgpu.data.files import PathLike
from omicsgpu.model.file import read_model
from omicsgpu.model.joint import JointModel
from omicsgpu.model.model import PARTS, Model


def load_model(path: PathLike) -> Model:
    """Open a file written by `train`. It holds arrays and JSON only, and runs no code."""
    about, (*parts, joining, layers, clinical) = read_model(path, (*PARTS, "joining", "layers", "clinical"))
    if joining is None:
        return Model(about, *parts)
    return JointModel(about, *parts, joining=joining, layers=layers, clinical=clinical)
