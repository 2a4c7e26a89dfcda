"""The CPU body of the wavelet transforms: PyWavelets on cache-sized chunks, on all cores.

Arrays are `outer × length × inner`. `lengths[0]` is the signal's length and `lengths[j]` that of level j.
A chunk is turned so that each signal is contiguous, goes through all levels while it is in cache, and is
turned back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from omicsgpu.device.threads import ordered_map

if TYPE_CHECKING:
    import pywt

CHUNK_BYTES = 2**19
CHUNKS_PER_THREAD = 8
"""Starting threads takes milliseconds, so each must have at least this many chunks to do."""

_CACHE_LINE = 64

Chunk = tuple[slice, slice, slice]


def decompose(
    signal: np.ndarray, wavelet: pywt.Wavelet, mode: str, lengths: list[int], dtype: np.dtype
) -> list[np.ndarray]:
    import pywt

    outer, _, inner = signal.shape
    bands = [np.empty((outer, length, inner), dtype) for length in (lengths[-1], *lengths[:0:-1])]

    def transform(chunk: Chunk) -> None:
        approximation = _rows(signal, chunk, dtype)
        for band in bands[:0:-1]:
            approximation, detail = pywt.dwt(approximation, wavelet, mode)
            band[chunk] = detail.swapaxes(1, 2)
        bands[0][chunk] = approximation.swapaxes(1, 2)

    _for_each_chunk(transform, signal.shape, dtype)
    return bands


def reconstruct(
    bands: list[np.ndarray | None], wavelet: pywt.Wavelet, mode: str, lengths: list[int], dtype: np.dtype
) -> np.ndarray:
    import pywt

    outer, _, inner = next(band.shape for band in bands if band is not None)
    signal = np.empty((outer, lengths[0], inner), dtype)

    def transform(chunk: Chunk) -> None:
        rows, *details = (None if band is None else _rows(band, chunk, dtype) for band in bands)
        for detail, length in zip(details, lengths[:0:-1], strict=True):
            rows = pywt.idwt(None if rows is None else rows[..., :length], detail, wavelet, mode)
        signal[chunk] = np.asarray(rows).swapaxes(1, 2)

    _for_each_chunk(transform, signal.shape, dtype)
    return signal


def _rows(array: np.ndarray, chunk: Chunk, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(array[chunk].swapaxes(1, 2), dtype)


def _for_each_chunk(transform: Callable[[Chunk], None], shape: tuple[int, ...], dtype: np.dtype) -> None:
    outer, length, inner = shape
    signals = max(1, CHUNK_BYTES // (length * dtype.itemsize))
    width = max(1, min(inner, max(signals, _CACHE_LINE // dtype.itemsize)))
    height = max(1, signals // width)
    chunks = [
        (slice(top, top + height), slice(None), slice(left, left + width))
        for top in range(0, outer, height)
        for left in range(0, inner, width)
    ]
    for _ in ordered_map(transform, chunks, workers=len(chunks) // CHUNKS_PER_THREAD):
        pass
