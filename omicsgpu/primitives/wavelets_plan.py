"""How a wavelet transform is split into launches, and the shape of each. Arithmetic only."""

import math
from dataclasses import dataclass

TILE_LEVELS = 15
WARP = 32

_BANK_ROW_BYTES = 128


@dataclass(frozen=True)
class LaunchSettings:
    """What a benchmark may sweep. The defaults come from counting, not from timing on a GPU.

    For 875 float32 values and db8 they let an H100's multiprocessor hold four blocks of columns or seven
    of rows, so that some blocks load while others filter.
    """

    run: int = 7
    """Output pairs per thread. An odd number avoids bank conflicts; above 7, registers may spill."""
    segment_bytes: int = 64
    """The width of a tile of columns, which is what a block reads from one row. A power of two."""
    column_threads: int = 256
    row_threads: int = 128
    """Threads per block, here and above: a multiple of 32, up to 512."""
    row_tile_bytes: int = 32 * 1024
    """A tile of rows takes as many signals as fit in this."""
    tile_bytes: int = 64 * 1024
    """Levels too long for a tile of this size get a launch each. With 0, all do."""


@dataclass(frozen=True)
class Batch:
    """The signals of an `outer × length × inner` array, and the filter's length."""

    outer: int
    inner: int
    itemsize: int
    taps: int

    @property
    def n_signals(self) -> int:
        return self.outer * self.inner

    @property
    def is_rows(self) -> bool:
        return self.inner == 1


@dataclass(frozen=True)
class Tile:
    """A launch of a tile kernel for the levels from `start` on. Offsets and pitch count values."""

    start: int
    block: tuple[int, int]
    pitch: int
    odd_at: int
    detail_at: int
    shared_bytes: int


def blocks_for(items: int, per_block: int) -> int:
    return math.ceil(items / per_block)


def plan_tile(batch: Batch, lengths: list[int], settings: LaunchSettings, shared_limit: int) -> Tile | None:
    """The tile that takes the most levels, or None if not even the last level fits."""
    levels = len(lengths) - 1
    tiles = (_tile(batch, lengths, start, settings) for start in range(max(0, levels - TILE_LEVELS), levels))
    return next((tile for tile in tiles if tile.shared_bytes <= min(settings.tile_bytes, shared_limit)), None)


def level_run(batch: Batch, settings: LaunchSettings) -> int:
    """Along a row in global memory, longer runs would scatter a warp's accesses."""
    return 1 if batch.is_rows else settings.run


def level_block(batch: Batch, runs: int, settings: LaunchSettings) -> tuple[int, int]:
    return _block(1 if batch.is_rows else _width(batch, WARP), runs, settings.column_threads)


def _tile(batch: Batch, lengths: list[int], start: int, settings: LaunchSettings) -> Tile:
    # Around each level lie its extension and the overshoot of the last run. Even sizes align the pairs.
    rooms = [length + length % 2 + 2 * (batch.taps + settings.run) for length in lengths[start:]]
    odd_at = max(rooms[0 if batch.is_rows else 2 :: 2], default=0)
    detail_at = odd_at + max(rooms[1::2])
    line = detail_at + (max(rooms[1:]) if batch.is_rows else 0)
    most = settings.segment_bytes // batch.itemsize
    if batch.is_rows:
        most = min(most, settings.row_tile_bytes // (line * batch.itemsize))
    width = _width(batch, most)
    # The runs of one line that a warp reads at once cover `spread` banks. A pitch that is an odd multiple
    # of it puts the other lines in the other banks.
    spread = max(2, _BANK_ROW_BYTES // (width * batch.itemsize))
    pitch = line + (spread - line) % (2 * spread)
    threads = settings.row_threads if batch.is_rows else settings.column_threads
    block = _block(width, blocks_for(lengths[start + 1], settings.run), threads)
    return Tile(start, block, pitch, odd_at, detail_at, width * pitch * batch.itemsize)


def _width(batch: Batch, most: int) -> int:
    """Signals per block: a power of two, within `most` and no larger than it takes to hold them all."""
    return 1 << min(max(most, 1).bit_length() - 1, (batch.n_signals - 1).bit_length())


def _block(width: int, runs: int, threads: int) -> tuple[int, int]:
    """Whole warps, but no more than the runs can keep busy."""
    return width, max(1, min(threads, blocks_for(width * runs, WARP) * WARP) // width)
