"""What `--layer` asks for: each further matrix's name, data and scale."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from omicsgpu.data.cohort import SCALES, Cohort
from omicsgpu.data.names import folded, repeated
from omicsgpu.messages import InputError, listing, require_choice
from omicsgpu.options import MAIN_LAYER

_FORM = "Write NAME=FILE or NAME=FILE,SCALE, such as mirna=mirna.tsv,counts."


class Layer(NamedTuple):
    data: Any
    scale: str | None = None


def layers_in(layer: Any) -> dict[str, Layer]:
    """From None, `NAME=FILE[,SCALE]`, a list of those, or a mapping of names to data or to `(data, scale)`.

    >>> layers_in("protein=C:\\\\runs\\\\a,b=2.tsv,log")["protein"].scale
    'log'
    """
    if layer is None:
        return {}
    if isinstance(layer, Mapping):
        pairs = [(name, _from_value(value)) for name, value in layer.items()]
    else:
        pairs = [_from_text(text) for text in (layer if isinstance(layer, list | tuple) else [layer])]
    for name, (_, scale) in pairs:
        _require_name(name)
        if scale is not None:
            require_choice(f"scale of the layer {name!r}:", scale, SCALES)
    if repeats := repeated(folded(name) for name, _ in pairs):
        raise InputError(f"Several layers are named {listing(repeats)}. Give each --layer its own name.")
    return dict(pairs)


def layer_files(layer: Any) -> list[Any]:
    """The data of each layer, which no output may be written over."""
    return [each.data for each in layers_in(layer).values()]


def files_named(options: Mapping[str, Any]) -> list[Any]:
    """All that the options of reading name beside the main matrix: the sheet, features, annotation and layers."""
    named = [options.get(name) for name in ("samples", "features", "annotation")]
    return [*named, *layer_files(options.get("layer"))]


def refuse_layers(command: str, data: Any, layer: Any) -> None:
    """For a command that takes one matrix."""
    if layer or (isinstance(data, Cohort) and data.layers):
        raise InputError(
            f"{command} takes one matrix, and no --layer. Run it on each layer's file by itself."
        )


def _from_value(value: Any) -> Layer:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], str | None):
        return Layer(*value)
    return Layer(value)


def _from_text(text: Any) -> tuple[str, Layer]:
    if not isinstance(text, str):
        raise InputError(
            f"layer must be text or a mapping of names to data, not {type(text).__name__}. {_FORM}"
        )
    name, _, path = text.partition("=")
    if not path:
        raise InputError(f"--layer {text!r} lacks a name or a file. {_FORM}")
    start, comma, scale = path.rpartition(",")
    # A comma may be part of the path.
    if comma and not Path(path).exists() and (scale.strip() in SCALES or Path(start).is_file()):
        return name.strip(), Layer(start, scale.strip())
    return name.strip(), Layer(path)


def _require_name(name: Any) -> None:
    if (
        not isinstance(name, str)
        or not name.strip()
        or not name.isprintable()
        or re.search(r"[:+=/\\]", name)
    ):
        raise InputError(
            f"{name!r} cannot name a layer: a name is text without ':', '+', '=' or slashes. {_FORM}"
        )
    if folded(name) == MAIN_LAYER:
        raise InputError(f"{MAIN_LAYER!r} is the name of the main matrix. Give the --layer another.")
