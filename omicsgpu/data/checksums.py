"""Checksums of a whole file, block by block, kept at its end. docs/formats.md describes the layout.

They are of the file's bytes, not of its datasets, so that HDF5 is never given a damaged structure to follow:
it can crash on one, or loop for ever.
"""

import math
import os
import struct
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from omicsgpu.data.files import PathLike
from omicsgpu.messages import InputError, track

BLOCK_BYTES = 1 << 17
"""Small enough for one feature to be read quickly, and large enough to be hashed without the interpreter's lock."""
_MARK = b"omicsgpu-sums-v1"
_LAYOUT = struct.Struct("<4Q")
"""The bytes that are covered, the bytes in a block, and where the values start and stop."""
_ENDING = struct.Struct("<Q16s")
"""The checksum of the blocks' checksums and the layout, then the mark."""
_SUM = np.dtype("<u8")


def checksum(data: bytes | bytearray | memoryview) -> int:
    import xxhash

    return xxhash.xxh3_64_intdigest(data)


def damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Copy it again, or make it anew.")


def append_checksums(path: Path, values: range = range(0)) -> None:
    """End a finished file with its checksums. The bytes in `values` will be verified as they are read."""
    block = memoryview(bytearray(BLOCK_BYTES))
    with path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        starts = range(0, size, BLOCK_BYTES)
        sums = [checksum(block[: file.readinto(block)]) for _ in track(starts, "Checksums", len(starts))]
        table = np.array(sums, _SUM).tobytes() + _LAYOUT.pack(size, BLOCK_BYTES, values.start, values.stop)
        file.write(table + _ENDING.pack(checksum(table), _MARK))


class PlainFile:
    """A file that any number of threads read at once. It stays open for as long as this object lives."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._file = Path(path).open("rb", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.status = os.fstat(self._file.fileno())

    def read_into(self, offset: int, buffer: memoryview) -> None:
        done = 0
        while done < len(buffer):
            n_bytes = self._read_some(offset + done, buffer[done:])
            if not n_bytes:
                raise damaged(self.path, "it was cut short while it was being read")
            done += n_bytes

    def _read_some(self, offset: int, buffer: memoryview) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)

    def ending(self, n_bytes: int) -> bytes:
        """The last bytes, or all of a shorter file."""
        buffer = bytearray(min(n_bytes, self.status.st_size))
        self.read_into(self.status.st_size - len(buffer), memoryview(buffer))
        return bytes(buffer)


def has_checksums(file: PlainFile) -> bool:
    return file.ending(len(_MARK)) == _MARK


class CheckedFile:
    """A file with checksums, of which no byte is handed on unverified.

    Attributes:
        values: the bytes that hold a store's values.
    """

    def __init__(self, file: PlainFile) -> None:
        self._file = file
        tail_bytes = _LAYOUT.size + _ENDING.size
        tail = file.ending(tail_bytes).rjust(tail_bytes, b"\0")
        self._size, self._block_bytes, values_start, values_stop = _LAYOUT.unpack_from(tail)
        self.values = range(values_start, values_stop)
        n_blocks = math.ceil(self._size / max(1, self._block_bytes))
        if self._size + n_blocks * _SUM.itemsize + tail_bytes != file.status.st_size:
            raise damaged(file.path, "its length is not the one that it records")
        table = file.ending(file.status.st_size - self._size)[: -_ENDING.size]
        expected, _ = _ENDING.unpack_from(tail, _LAYOUT.size)
        if checksum(table) != expected:
            raise damaged(file.path, "its table of checksums has changed")
        self._sums = np.frombuffer(table, _SUM, n_blocks).tolist()

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill a buffer with the bytes from `offset` on. Threads may call it at once."""
        done = 0
        while done < len(buffer):
            number, skipped = divmod(offset + done, self._block_bytes)
            part = buffer[done : done + self._block_bytes - skipped]
            if len(part) == self._block_bytes:
                self._read_block(number, part)
            else:
                part[:] = self._block(number)[skipped : skipped + len(part)]
            done += len(part)

    def verify_structure(self) -> None:
        """Verify every block that holds anything but values."""
        n_before = math.ceil(self.values.start / self._block_bytes)
        first_after = max(n_before, self.values.stop // self._block_bytes)
        self._verify([*range(n_before), *range(first_after, len(self._sums))])

    def verify_all(self) -> None:
        self._verify(range(len(self._sums)))

    def _verify(self, numbers: Sequence[int]) -> None:
        for number in track(numbers, "Verifying", len(numbers)):
            self._block(number)

    def _block(self, number: int) -> memoryview:
        n_bytes = min(self._block_bytes, self._size - number * self._block_bytes)
        block = np.empty(n_bytes, np.uint8).data
        self._read_block(number, block)
        return block

    def _read_block(self, number: int, block: memoryview) -> None:
        start = number * self._block_bytes
        self._file.read_into(start, block)
        if checksum(block) != self._sums[number]:
            raise damaged(self._file.path, f"bytes {start:,} to {start + len(block):,} fail their checksum")
