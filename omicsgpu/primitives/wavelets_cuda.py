"""The CUDA body of the wavelet transforms, with the arguments of the CPU body.

The levels that fit in shared memory take one launch. Each longer level takes a launch of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from omicsgpu.device.arrays import CUDA, Array
from omicsgpu.device.kernels import Kernel, shared_memory_limit
from omicsgpu.primitives.wavelets_plan import (
    Batch,
    LaunchSettings,
    blocks_for,
    level_block,
    level_run,
    plan_tile,
)

if TYPE_CHECKING:
    import pywt

UNROLLED_TAPS = (8, 16)
"""Filter lengths with a kernel of their own. The others share one that loops over the taps."""

launch_settings: ContextVar[LaunchSettings] = ContextVar("launch_settings", default=LaunchSettings())  # noqa: B039

_MODE_CODES = {"periodization": 0, "symmetric": 1, "reflect": 2, "zero": 3}
_FILES = {"decompose": "wavedec.cu", "reconstruct": "waverec.cu"}


def decompose(
    signal: Array, wavelet: pywt.Wavelet, mode: str, lengths: list[int], dtype: np.dtype
) -> list[Array]:
    # bank[j, band, parity] multiplies the value 2 j + parity of a window.
    bank = np.array([wavelet.dec_lo, wavelet.dec_hi], dtype)[:, ::-1].reshape(2, -1, 2).transpose(1, 0, 2)
    with signal.device:
        plan = _Launches("decompose", signal.shape, bank, mode, lengths)
        details = [plan.empty(level) for level in range(1, len(lengths))]
        approximation = CUDA.xp.ascontiguousarray(signal, dtype)
        for start, stop in plan.steps:
            finer = approximation
            approximation = plan.empty(stop)
            plan.launch(start, finer, approximation, details[start:stop])
    return [approximation, *reversed(details)]


def reconstruct(
    bands: list[Array | None], wavelet: pywt.Wavelet, mode: str, lengths: list[int], dtype: np.dtype
) -> Array:
    # bank[j, parity, band] multiplies that band's value j of a window.
    bank = np.array([wavelet.rec_lo, wavelet.rec_hi], dtype).reshape(2, -1, 2)[:, ::-1].transpose(1, 2, 0)
    given = next(band for band in bands if band is not None)
    with given.device:
        plan = _Launches("reconstruct", given.shape, bank, mode, lengths)
        *details, signal = (
            None if band is None else CUDA.xp.ascontiguousarray(band[:, :length], dtype)
            for band, length in zip(reversed(bands), [*lengths[1:], lengths[-1]], strict=True)
        )
        for start, stop in reversed(plan.steps):
            coarser = signal
            signal = plan.empty(start)
            plan.launch(start, signal, coarser, details[start:stop])
    return signal


def all_kernels() -> Iterator[Kernel]:
    """Every instantiation that the present settings can launch."""
    dtypes: list[np.dtype] = [np.dtype(np.float32), np.dtype(np.float64)]
    for direction, dtype, taps, inner, tiled in product(
        _FILES, dtypes, (0, *UNROLLED_TAPS), (1, 2), (True, False)
    ):
        yield _kernel(direction, Batch(1, inner, dtype.itemsize, taps), dtype, tiled)


def _kernel(direction: str, batch: Batch, dtype: np.dtype, tiled: bool) -> Kernel:
    settings = launch_settings.get()
    taps = batch.taps if batch.taps in UNROLLED_TAPS else 0
    run = settings.run if tiled else level_run(batch, settings)
    name = f"{direction}_{'tile' if tiled else 'level'}"
    return Kernel(_FILES[direction], name, (dtype, taps, run, batch.is_rows))


class _Launches:
    """The launches of one transform. Each of `steps` goes between a finer and a coarser level."""

    def __init__(
        self, direction: str, shape: tuple[int, ...], bank: np.ndarray, mode: str, lengths: list[int]
    ) -> None:
        self.direction = direction
        self.dtype = bank.dtype
        self.lengths = lengths
        self.settings = launch_settings.get()
        self.batch = batch = Batch(shape[0], shape[2], bank.itemsize, 2 * len(bank))
        self.common = (bank.ravel(), batch.taps, _MODE_CODES[mode], batch.n_signals, batch.inner)
        self.tile = plan_tile(batch, lengths, self.settings, shared_memory_limit())
        starts = range(self.tile.start + 1 if self.tile else len(lengths) - 1)
        self.steps = list(zip(starts, [*starts[1:], len(lengths) - 1], strict=True))

    def empty(self, level: int) -> Array:
        return CUDA.xp.empty((self.batch.outer, self.lengths[level], self.batch.inner), self.dtype)

    def launch(self, start: int, finer: Array, coarser: Array, details: list[Array]) -> None:
        batch = self.batch
        tile = self.tile
        lengths = self.lengths[start:]
        if batch.n_signals == 0:
            return
        if tile and start == tile.start:
            layout = (tile.pitch, tile.odd_at, tile.detail_at, len(details), lengths)
            _kernel(self.direction, batch, self.dtype, tiled=True).launch(
                (blocks_for(batch.n_signals, tile.block[0]),),
                tile.block,
                *(*self.common, *layout, finer, coarser, details),
                shared_bytes=tile.shared_bytes,
            )
        else:
            # The inverse's output pairs may straddle both ends of the signal, which takes one more.
            runs = blocks_for(lengths[1] + 1, level_run(batch, self.settings))
            block = level_block(batch, runs, self.settings)
            signal_blocks = blocks_for(batch.n_signals, block[0])
            _kernel(self.direction, batch, self.dtype, tiled=False).launch(
                (signal_blocks * blocks_for(runs, block[1]),),
                block,
                *(*self.common, signal_blocks, *lengths[:2], finer, coarser, *details),
            )
