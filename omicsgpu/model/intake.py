"""Reading new samples for a model, and refusing those that it cannot score."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.data.alignment import MISSING, gather, locate
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.layer_options import Layer, layers_in
from omicsgpu.data.store import is_store
from omicsgpu.io.layers import with_layers
from omicsgpu.io.read import read
from omicsgpu.messages import InputError, counted, listing, notice
from omicsgpu.model.preparation import USUAL_LOG
from omicsgpu.options import MAIN_LAYER

if TYPE_CHECKING:
    from omicsgpu.model.model import Model

_MOST_ABSENT_WEIGHT = 1 / 3
_MOST_ABSENT_LIBRARY = 1 / 2


def _knows_scale(data: Any) -> bool:
    return isinstance(data, Cohort) or (isinstance(data, str | os.PathLike) and is_store(data))


def expecting(data: Any, reading: dict[str, Any], scale: str, *, asks: bool, ranks: bool) -> dict[str, Any]:
    """Options that take files to be on the training `scale`, so that no other sample's values decide a sample's.

    Args:
        asks: leave `read` to find whole counts by itself, and to ask what fractions are.
        ranks: whether the model takes ranks, to which the scale is nothing.
    """
    if ranks:
        reading = {"default_scale": "log", **reading}
    elif not (asks or _knows_scale(data)):
        reading = {**reading, "scale": reading.get("scale") or scale}
    return {**reading, "keep_logs": scale != "counts"}


def _options_for(model: "Model", data: Any, reading: dict[str, Any]) -> dict[str, Any]:
    preparation = model.preparation
    asks = model.assay is None and bool(model.about["cohort"].get("whole_counts"))
    reading = expecting(data, reading, preparation.scale, asks=asks, ranks=preparation.normalize == "rank")
    return {**reading, "known_features": model.features, "keep_missing": True}


def with_own_columns(data: Any, reading: dict[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
    """With no sheet, the columns that training used must stand in the table itself, where they are no features."""
    if reading.get("samples") is not None or _knows_scale(data):
        return reading
    return reading | {role: name for role, name in columns.items() if name and reading.get(role) is None}


def _read_main(model: "Model", data: Any, reading: dict[str, Any]) -> Cohort:
    reading = _options_for(model, data, reading)
    if needed := model.about["cohort"].get("covariates"):
        reading = with_own_columns(data, reading, {"covariates": needed})
    return read_by_measure(data, reading, model.about["settings"]["measure"])


def read_by_measure(data: Any, reading: dict[str, Any], measure: str | None) -> Cohort:
    """Files that offer training's `measure` are read by it, unless `reading` names another."""
    if measure and not reading.get("measure") and not _knows_scale(data):
        with suppress(InputError):
            return read(data, **{**reading, "measure": measure})
    return read(data, **reading)


def layers_to_read(data: Any, layer: Any, needed: Collection[str], flag: str) -> dict[str, Layer]:
    """What `layer`, the value of the option `flag`, asks for. With those in `data`, they must be the `needed` ones."""
    asked = layers_in(layer)
    at_hand = [name for name in data.layers if name in needed] if isinstance(data, Cohort) else []
    given = [*asked, *at_hand]
    if unknown := [name for name in given if name not in needed]:
        known = f"has the layers {listing(list(needed))}" if needed else "has one matrix"
        raise InputError(
            f"Training {known}, and no layer {listing(unknown)}. Rename or leave out that {flag}."
        )
    if lacking := [name for name in needed if name not in given]:
        raise InputError(f"The model needs the layers {listing(lacking)} too. Give each as {flag} NAME=FILE.")
    return asked


def read_for(model: "Model", data: Any, reading: dict[str, Any]) -> Cohort:
    """The main matrix, with the model's further layers."""
    further = {name: own for name, own in model.matrices.items() if name != MAIN_LAYER}
    asked = layers_to_read(data, reading.get("layer"), further, "--layer")
    cohort = _read_main(model, data, {**reading, "layer": None})
    layers: Any = {
        name: (own, _options_for(further[name], own, {"scale": scale, "decimal": reading.get("decimal")}))
        for name, (own, scale) in asked.items()
    }
    return with_layers(cohort, layers)


@contextmanager
def naming_layer(name: str) -> Iterator[None]:
    """An error about a further layer says which."""
    try:
        yield
    except InputError as error:
        if name == MAIN_LAYER:
            raise
        raise InputError(f"In the layer {name!r}: {error}") from error


def require_enough(model: "Model", present: np.ndarray, lacking: str) -> None:
    """Refuse to go on without these features, if filling them in could make a call wildly wrong."""
    if model.assay is not None:
        raise InputError(f"{lacking}. A panel's features are set against each other, so it needs them all.")
    preparation = model.preparation
    library = 0.0
    if preparation.normalize == "rank":
        library = 1 - present.mean()
    elif preparation.shares is not None:
        library = preparation.shares[~present].sum()
    weight = model.explainer.absent_share(preparation.measurable(present))
    if weight > _MOST_ABSENT_WEIGHT or library > _MOST_ABSENT_LIBRARY:
        lost = f"{weight:.0%} of the model's weight"
        if weight <= _MOST_ABSENT_WEIGHT:
            lost = f"{library:.0%} of the library that each sample is normalised by"
        raise InputError(
            f"{lacking}. They hold {lost}, which is too much for --allow-missing to fill in. Train again with "
            "--method panel, which needs only its own few features, or with --features and this file."
        )


def locate_features(model: "Model", cohort: Cohort, allow_missing: bool) -> np.ndarray:
    rows = locate(model.features, cohort)
    missing = model.features[rows == MISSING]
    lacking = f"The data lacks {len(missing):,} of the model's {counted(len(rows), 'feature')}"
    if len(missing) == len(rows):
        raise InputError(
            f"{lacking}. The model has {listing(missing, 3)}; the data has {listing(cohort.feature_ids, 3)}. "
            "Give data with the same kind of IDs."
        )
    if len(missing):
        require_enough(model, rows != MISSING, f"{lacking}: {listing(missing)}")
        if not allow_missing:
            raise InputError(
                f"{lacking}: {listing(missing)}. Use --allow-missing to fill in their training means."
            )
        notice(f"{lacking}, which get their training means: {listing(missing)}.")
    return rows


def refuse_logs(model: "Model", cohort: Cohort, rows: np.ndarray) -> None:
    """A panel takes any units, so it must be told whether values in the range of logs are logs."""
    if model.preparation.scale == "linear" and model.preparation.means.max() < np.log2(2 * USUAL_LOG):
        return
    values = gather(cohort, rows, slice(0, cohort.n_samples))
    in_range = (
        (values.max(axis=0) < USUAL_LOG) & (np.median(values, axis=0) > 1) & (values % 1 > 0).any(axis=0)
    )
    if in_range.mean() > 0.9:
        raise InputError(
            f"The values run from {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, and could be logs. "
            "Say which they are, with --scale log or --scale linear."
        )
