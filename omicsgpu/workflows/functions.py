"""The functions on arrays. Samples are rows. A result lies where its input did, whichever device computed it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.data.matrix import Densified
from omicsgpu.device.arrays import CUDA, Array, Device, device_of, to_host
from omicsgpu.device.choice import choose_device
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, counted
from omicsgpu.methods.spec import Cost
from omicsgpu.primitives import wavelets
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples, Study
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.denoise import cohort_denoising
from omicsgpu.transforms.normalisation import new_samples

if TYPE_CHECKING:
    import pandas as pd


DENOISING = Cost(cubes=5, passes=2, needs_gram=True)
_SCORING = Cost(passes=5)


def _transform_device(name: str, array: Any) -> Device:
    """A wavelet transform is quicker than a transfer, so `auto` leaves the data where it is."""
    return device_of(array) if name == "auto" else choose_device(name)


def wavedec(
    data: Any,
    wavelet: Any,
    mode: str = "symmetric",
    level: int | None = None,
    axis: int = -1,
    *,
    device: str = "auto",
) -> list[Array]:
    """The multilevel wavelet transform along an axis: `[cA_n, cD_n, ..., cD_1]`, as PyWavelets gives it.

    >>> [band.round(6).tolist() for band in wavedec([1.0, 3.0, 5.0, 7.0], "haar", level=2)]
    [[8.0], [-4.0], [-1.414214, -1.414214]]
    """
    bands = wavelets.wavedec(_transform_device(device, data).put(data), wavelet, mode, level, axis)
    return [device_of(data).put(band) for band in bands]


def waverec(
    coeffs: Sequence[Any], wavelet: Any, mode: str = "symmetric", axis: int = -1, *, device: str = "auto"
) -> Array:
    """The inverse of `wavedec`. As in PyWavelets, a signal of odd length comes back one longer."""
    first = next((band for band in coeffs if band is not None), None)
    chosen = _transform_device(device, first)
    bands = [None if band is None else chosen.put(band) for band in coeffs]
    return device_of(first).put(wavelets.waverec(bands, wavelet, mode, axis))


def _has_nullable_numbers(frame: pd.DataFrame) -> bool:
    """NumPy would make objects of them."""
    dtypes = set(frame.dtypes)
    return all(dtype.kind in "biuf" for dtype in dtypes) and not all(
        isinstance(dtype, np.dtype) for dtype in dtypes
    )


def array_study(X: Any, device: str, cost: Cost) -> Study:
    """A study of samples × features on the log scale. A DataFrame's names settle ties.

    `auto` leaves an array on the GPU where it is, and otherwise goes by the `cost` of one fit.
    """
    from scipy.sparse import issparse

    is_frame = hasattr(X, "columns") and hasattr(X, "axes")
    samples, features = (np.asarray(axis, str) for axis in X.axes) if is_frame else (None, None)
    values = X
    if is_frame and _has_nullable_numbers(X):
        values = X.to_numpy(np.float64, na_value=np.nan)
    elif not (device_of(X).is_cuda or issparse(X)):
        values = np.asarray(X)
    if values.ndim != 2 or 0 in values.shape or values.dtype.kind not in "biuf":
        raise InputError(
            f"X must be numbers, samples × features, not {values.dtype} of shape {values.shape}."
        )
    stays = device == "auto" and device_of(X).is_cuda
    chosen = CUDA if stays else choose_device(device, cost.work(values.shape[0], values.shape[1], 1))
    matrix = Densified(values.T) if issparse(values) else values.T
    source = Source(matrix, "log", feature_ids=features, sample_ids=samples)
    return Study(source, Engine(chosen))


def _require_finite(study: Study) -> None:
    def bad_features(chunk: Chunk) -> np.ndarray:
        return chunk.span.start + np.flatnonzero(
            ~to_host(device_of(chunk.raw).xp.isfinite(chunk.raw).all(axis=1))
        )

    if study.source.values.dtype.kind == "f":
        where = replace(study.engine, device=device_of(study.source.values))
        bad = np.concatenate(list(where.chunks(study.source, bad_features, "Checking values")))
        if len(bad):
            raise InputError(
                f"X has NaN or infinite values in {counted(len(bad), 'column')}, first in column {bad[0]}. "
                "Drop those features, as omicsgpu.read does."
            )


def dca(
    X: Any,
    order: str = "data",
    wavelet: str = "db8",
    mode: str = "periodization",
    level: int | None = None,
    cutoff: int = 2,
    variance: float = 0.95,
    *,
    device: str = "auto",
) -> Array:
    """Denoise samples × features (log scale) by derivative component analysis.

    Never cross-validate or test on the result: each denoised sample holds a part of the others.
    The result is float32 for float32 input, and float64 otherwise.

    Args:
        order: `data` puts the samples in the order of their first principal component, so that the order
            of the rows has no effect. `given` is the published algorithm, for rows that form a series.
        level: by default min(7, ceil(log2 n_samples)).
        cutoff: the detail bands up to this level keep one component.
        variance: the share of its variance that each other band keeps.
    """
    settings = DCASettings(wavelet, mode, level, cutoff, variance)
    study = array_study(X, device, DENOISING)
    _require_finite(study)
    function = cohort_denoising(Samples(study), order, settings)
    dtype = np.float32 if getattr(X, "dtype", study.source.values.dtype) == np.float32 else np.float64
    return study.engine.fill(study.source, lambda chunk: function(chunk.raw.astype(dtype, copy=False)), dtype)


def group_codes(groups: Any, n_samples: int) -> np.ndarray:
    """Without `groups`, each sample is a patient of its own."""
    if groups is None:
        return np.arange(n_samples)
    if np.shape(groups) != (n_samples,):
        raise InputError(f"groups must have one entry for each of the {n_samples} rows of X.")
    return np.unique(to_host(groups), return_inverse=True)[1]


def labelled(study: Study, y: Any, groups: Any = None) -> tuple[np.ndarray, Folds]:
    """The sorted classes in `y`, and all the study's samples as one training set."""
    n_samples = study.source.n_samples
    y = to_host(y)
    if y.shape != (n_samples,):
        raise InputError(f"y must have one entry for each of the {n_samples} rows of X.")
    if any(label is None or label != label for label in y.tolist()):
        raise InputError("y has missing labels. Leave those samples out.")
    classes, labels = np.unique(y, return_inverse=True)
    return classes, Folds.whole(new_samples(study), labels, group_codes(groups, n_samples))


def require_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}, and two or more are needed.")


def feature_scores(
    X: Any, y: Any, *, weights: Sequence[float] | None = None, coefficient: float = 0.5, device: str = "auto"
) -> pd.DataFrame:
    """The five criteria and the GRA grade of each column of X (log scale), a row per feature.

    With more than two classes, a feature's row is that of the class against the rest in which it grades best.
    """
    import pandas as pd

    from omicsgpu.methods.select.gra import GRA
    from omicsgpu.primitives.criteria import CRITERIA

    study = array_study(X, device, _SCORING)
    _require_finite(study)
    classes, whole = labelled(study, y)
    require_two_classes(classes)
    features, scores, _, grades = GRA.weighted(weights, coefficient).scores(whole)
    best = (slice(None), 0) if len(classes) == 2 else (features, grades.argmax(axis=1))
    columns = {name: column[best] for name, column in zip((*CRITERIA, "gra"), (*scores, grades), strict=True)}
    return pd.DataFrame(columns, index=getattr(X, "columns", None), copy=False)
