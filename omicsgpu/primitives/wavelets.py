"""Multilevel wavelet transforms, with PyWavelets' arguments and results, run where the input lies.

This module checks the arguments and folds any array to `outer × length × inner`, with the transform
along the middle axis. The CPU and CUDA bodies see only that shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.primitives import wavelets_cpu

if TYPE_CHECKING:
    import pywt

MODES = ("periodization", "symmetric", "reflect", "zero")
LONGEST_FILTER = 128

_ORTHOGONAL = "Use haar, db1 to db38, sym2 to sym20, coif1 to coif17, dmey or an orthogonal pywt.Wavelet."


def orthogonal_wavelet(wavelet: str | pywt.Wavelet) -> pywt.Wavelet:
    """The wavelet of this name, or the one given, if it is orthogonal.

    >>> orthogonal_wavelet("db8").dec_len
    16
    """
    import pywt

    if not isinstance(wavelet, pywt.Wavelet):
        if not isinstance(wavelet, str) or wavelet.lower() not in pywt.wavelist(kind="discrete"):
            raise InputError(f"Unknown wavelet {wavelet!r}. {_ORTHOGONAL}")
        wavelet = pywt.Wavelet(wavelet)
    if not (wavelet.orthogonal or _has_orthonormal_filters(wavelet)):
        raise InputError(f"Wavelet {wavelet.name!r} is not orthogonal. {_ORTHOGONAL}")
    if wavelet.dec_len > LONGEST_FILTER:
        raise InputError(
            f"Wavelet {wavelet.name!r} has {wavelet.dec_len} taps. Use one with {LONGEST_FILTER} or fewer."
        )
    return wavelet


def wavedec(
    data: Array,
    wavelet: str | pywt.Wavelet,
    mode: str = "symmetric",
    level: int | None = None,
    axis: int = -1,
) -> list[Array]:
    """Decompose along one axis into `[approximation, coarsest detail, ..., finest detail]`.

    float16 and float32 give float32, and any other real type float64. Unlike PyWavelets, this does not
    warn of a level at which every coefficient touches the boundary.

    >>> approximation, detail = wavedec([1, 1, 5, 3], "haar", level=1)
    >>> (approximation / 2**0.5).round(9), (detail / 2**0.5).round(9)
    (array([1., 4.]), array([0., 1.]))
    """
    import pywt

    data = _real_array(data)
    filters = orthogonal_wavelet(wavelet)
    require_choice("mode", mode, MODES)
    axis = _checked_axis(data, axis)
    if level is None:
        level = pywt.dwt_max_level(data.shape[axis], filters.dec_len)
    require_whole("level", level, 0)
    if level == 0:
        return [data]
    if _is_transposed(data):
        return [band.T for band in wavedec(data.T, filters, mode, level, -1 - axis)]
    lengths = [data.shape[axis]]
    for done in range(level):
        if mode == "reflect" and lengths[-1] == 1:
            raise InputError(
                f"Mode 'reflect' needs two values or more, and level {done + 1} would start from one. "
                f"Use another mode, or a level of {done} at most."
            )
        lengths.append(pywt.dwt_coeff_len(lengths[-1], filters.dec_len, mode))
    bands = _body(data).decompose(_folded(data, axis), filters, mode, lengths, _result_type(data))
    return [_unfolded(band, data.shape, axis) for band in bands]


def waverec(
    coeffs: Sequence[Array | None], wavelet: str | pywt.Wavelet, mode: str = "symmetric", axis: int = -1
) -> Array:
    """Rebuild a signal from the bands that `wavedec` gives. A band of None counts as zeros.

    As in PyWavelets, a signal of odd length comes back one value longer. If any band needs float64, all
    levels are computed in it.

    >>> approximation, detail = wavedec([1, 1, 5, 3], "haar", level=1)
    >>> waverec([approximation, None], "haar").round(9)
    array([1., 1., 4., 4.])
    """
    if not isinstance(coeffs, list | tuple) or all(band is None for band in coeffs[:2]):
        raise InputError(
            "The coefficients must be a list of arrays, as wavedec gives, and of the first two only one "
            "may be None."
        )
    bands: list[Array] = [None if band is None else _real_array(band) for band in coeffs]
    given = [band for band in bands if band is not None]
    filters = orthogonal_wavelet(wavelet)
    require_choice("mode", mode, MODES)
    axis = _checked_axis(given[0], axis)
    if len(bands) == 1:
        return bands[0]
    _require_alike(given, axis)
    lengths = _rebuilt_lengths(bands, axis, 0 if mode == "periodization" else filters.rec_len - 2)
    if all(_is_transposed(band) for band in given):
        return waverec([None if band is None else band.T for band in bands], filters, mode, -1 - axis).T
    folded = [None if band is None else _folded(band, axis) for band in bands]
    signal = _body(given[0]).reconstruct(folded, filters, mode, lengths, _result_type(*given))
    return _unfolded(signal, given[0].shape, axis)


def _body(array: Array) -> ModuleType:
    if device_of(array).is_cuda:
        from omicsgpu.primitives import wavelets_cuda

        return wavelets_cuda
    return wavelets_cpu


def _has_orthonormal_filters(wavelet: pywt.Wavelet) -> bool:
    """PyWavelets marks no custom filter bank as orthogonal, so look at the taps."""
    low, high, *synthesis = np.array(wavelet.filter_bank)
    shifts = np.array([np.roll(np.pad(f, (0, len(f))), k) for f in (low, high) for k in range(0, len(f), 2)])
    are_orthonormal = np.allclose(shifts @ shifts.T, np.eye(len(low)))
    return are_orthonormal and np.allclose(synthesis, [low[::-1], high[::-1]])


def _real_array(data: Any) -> Array:
    if not device_of(data).is_cuda:
        try:
            data = np.asarray(data)
            data = data.astype(np.float64) if data.dtype == object else data
        except (TypeError, ValueError) as error:
            raise InputError(f"The values are not an array of numbers ({error}). Pass one.") from error
    if data.dtype.kind not in "biuf":
        raise InputError(f"Wavelet transforms take real numbers, not {data.dtype}. Convert the array first.")
    return data


def _checked_axis(array: Array, axis: int) -> int:
    if not hasattr(axis, "__index__") or not -array.ndim <= axis < array.ndim:
        raise InputError(f"An array of shape {array.shape} has no axis {axis!r}. Name one that it has.")
    if array.shape[axis] == 0:
        raise InputError(f"Axis {axis} of an array of shape {array.shape} is empty. Pass at least one value.")
    return int(axis) % array.ndim


def _require_alike(bands: list[Array], axis: int) -> None:
    if len({device_of(band) for band in bands}) > 1:
        raise InputError("Some bands are on the GPU and some on the host. Put them all on one device.")
    if len({(band.ndim, band.shape[:axis], band.shape[axis + 1 :]) for band in bands}) > 1:
        raise InputError(
            f"The bands' shapes, {', '.join(str(band.shape) for band in bands)}, may differ only along "
            f"axis {axis}. Use the axis that wavedec was given."
        )


def _rebuilt_lengths(bands: list[Array], axis: int, overlap: int) -> list[int]:
    """The signal's length at each level, from the result down to the coarsest band."""
    lengths = []
    length = bands[1 if bands[0] is None else 0].shape[axis]
    for position, detail in enumerate(bands[1:], 1):
        used = length if detail is None else detail.shape[axis]
        if length - used not in (0, 1) or 2 * used <= overlap:
            raise InputError(
                f"Band {position} has {used} values along axis {axis}, which does not fit the bands before "
                "it or the wavelet. Use the order, wavelet, mode and axis of wavedec."
            )
        lengths.append(used)
        length = 2 * used - overlap
    return [length, *reversed(lengths)]


def _result_type(*arrays: Array) -> np.dtype:
    single = all(array.dtype in (np.float16, np.float32) for array in arrays)
    return np.dtype(np.float32 if single else np.float64)


def _is_transposed(array: Array) -> bool:
    return array.flags.f_contiguous and not array.flags.c_contiguous


def _folded(array: Array, axis: int) -> Array:
    return array.reshape(prod(array.shape[:axis]), array.shape[axis], prod(array.shape[axis + 1 :]))


def _unfolded(array: Array, like: tuple[int, ...], axis: int) -> Array:
    return array.reshape(*like[:axis], array.shape[1], *like[axis + 1 :])
