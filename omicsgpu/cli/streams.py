"""Standard streams that cannot stop a command, whoever closes them and whatever their encoding."""

import codecs
import errno
import io
import os
import sys
from typing import Any, TextIO

_STDOUT = 1
_STDERR = 2
_NO_READER = (errno.EPIPE, errno.EBADF, errno.EIO, errno.ECONNRESET)
"""A pipe that is closed, a stream that never was open, a terminal that has hung up, and a lost socket."""
_IN_ASCII = str.maketrans("×–−", "x--")


class _Outlet(io.FileIO):
    """Drops what nobody is there to read. A failure of stderr has nowhere to be told, so it is always dropped."""

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        except OSError as error:
            if self.fileno() == _STDOUT and error.errno not in _NO_READER:
                raise
        return len(data)


def _spelled_in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _hardened(descriptor: int, stream: TextIO | None) -> TextIO:
    outlet = _Outlet(descriptor, "w", closefd=False)
    encoding = "utf-8" if stream is None else stream.encoding
    return io.TextIOWrapper(outlet, encoding, errors="omicsgpu-ascii", write_through=True)


def harden_streams() -> None:
    """Replace this process's stdout and stderr. Call it before any file is opened."""
    # A closed stream's number would go to the next file that is opened, and messages with it. What takes its
    # place cannot be written, so that `--out /dev/stdout` still fails.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    codecs.register_error("omicsgpu-ascii", _spelled_in_ascii)
    sys.stdout = _hardened(_STDOUT, sys.stdout)
    sys.stderr = _hardened(_STDERR, sys.stderr)


def is_stdout(path: str | None) -> bool:
    try:
        return path is not None and os.path.samestat(os.stat(path), os.fstat(_STDOUT))  # noqa: PTH116
    except OSError:
        return False
