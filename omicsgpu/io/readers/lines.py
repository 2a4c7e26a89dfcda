"""Opening a file that may be compressed, reading it as lines, and cutting lines into cells."""

import bz2
import csv
import errno
import gzip
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from omicsgpu.data.decimals import is_number
from omicsgpu.io.table import MAX_LINE
from omicsgpu.messages import InputError

_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
R_ENDINGS = (".rds", ".rdata", ".rda")
COMMENT_MARKS = ("#", "!", "```")
INNER_BREAK = "\r"
"""Stands for a line break within a quoted cell. Text is read with plain line ends, so it has no other use."""
_MOST_INNER_BREAKS = 20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_QUOTED_CELL = re.compile(r'(?<![^\n\t,;| ])"(?:[^"]|"")*+"(?![^\n\t,;| ])')
_END_OF_ROW = re.compile(r"(?:\t|[,; ][-+.\d]+[,; ])[-+.\d]+\n")


@contextmanager
def reading(path: object, *errors: type[Exception]) -> Iterator[None]:
    """Turn a failure to read a file, or one of a library's own `errors`, into a message that names it."""
    failures: tuple[type[Exception], ...] = (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        csv.Error,
        *errors,
    )
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx; if it is compressed, "
            "unpack it or end its name with .gz."
        ) from error
    except failures as error:
        code = getattr(error, "errno", None)
        if code == errno.ENOSPC:
            fix = "Set TMPDIR to a folder with room for the matrix."
        elif code:
            fix = "Check the path and its permissions."
        else:
            fix = "It is cut short, damaged, or not what its name says: copy or save it again."
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. {fix}") from error


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def ending(path: Path) -> str:
    """What a file's name says that it is, whether or not it is compressed.

    >>> ending(Path("a.RDS")), ending(Path("a.b.mtx.gz"))
    ('.rds', '.mtx')
    """
    return Path(path.stem if is_compressed(path) else path.name).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    """A file's bytes, decompressed if its name says so."""
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format by. A pipe can be read only once, and gives none."""
    if not path.is_file():
        return b""
    with reading(path), open_bytes(path) as stream:
        return stream.read(1024)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """A file as text with plain line ends."""
    with reading(path), TextIOWrapper(open_bytes(path), "utf-8-sig") as stream:
        yield stream


def read_line(stream: IO[str], path: Path) -> str:
    line = stream.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise InputError(
            f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit. "
            "If it is a matrix, save it with one feature to a line."
        )
    return line


def rest_of_quote(text: str, stream: IO[str], path: Path) -> list[str]:
    """The next few lines, if `text` ends within quotes."""
    n_quotes = text.count('"') if '"' in text else 0
    lines: list[str] = []
    while n_quotes % 2 and len(lines) < _MOST_INNER_BREAKS and (line := read_line(stream, path)):
        lines.append(line)
        n_quotes += line.count('"')
    return lines


def with_inner_breaks(text: str) -> str:
    """Text whose lines are whole rows. Stray quotes, with rows of numbers between them, join nothing.

    >>> with_inner_breaks('"a\\nb",1,2\\n"c,3,4\\nd",5,6\\n')
    '"a\\rb",1,2\\n"c,3,4\\nd",5,6\\n'
    """

    def joined(found: re.Match[str]) -> str:
        cell = found[0]
        is_name = 0 < cell.count("\n") <= _MOST_INNER_BREAKS and not _END_OF_ROW.search(cell)
        return cell.replace("\n", INNER_BREAK) if is_name else cell

    return _QUOTED_CELL.sub(joined, text) if '"' in text else text


def split(line: str, separator: str) -> list[str]:
    """A line's cells, without their quotes and surrounding spaces."""
    line = line.strip() if separator == " " else line.rstrip("\n")
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return list(map(str.strip, cells))


def filled(cells: list[str]) -> list[str]:
    """Cells without the empty ones at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_comment(text: str) -> bool:
    return text.lstrip('" ').startswith(COMMENT_MARKS)


def commonest(widths: Sequence[int]) -> int:
    """The width that most rows have; in a tie, the larger."""
    return max((uses, width) for width, uses in Counter(widths).items())[1] if widths else 0


def separator_of(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into one number of cells. A header may be one short.

    >>> separator_of(["gene;a;b", "x;1,5;2,5"]), separator_of(["id,group", "s1,solid tissue normal"])
    (';', ',')
    """
    lines = [line for line in lines if line.strip()]
    lines = [
        re.sub(r'"[^"]*"', "q", line) for line in ([x for x in lines if not is_comment(x)] or lines)[:40]
    ]
    if 2 * sum("\t" in line for line in lines) >= len(lines):
        return "\t"
    best = "\t"
    most = (0, 0, True)
    widest = 0
    for separator in "\t;,| ":
        counts = [len(line.split()) if separator == " " else line.count(separator) + 1 for line in lines]
        counts = [count for count in counts if count > 1]
        width = commonest(counts)
        cuts_number = is_number(lines[-1].split(separator)[-1].strip())
        fit = counts.count(width) + (width - 1 in counts), counts.count(width), cuts_number
        # Names hold spaces and bars too, so those need more evidence.
        if fit > most and (separator not in "| " or width >= widest or cuts_number or fit[0] > 2 * most[0]):
            best = separator
            most = fit
            widest = width
    return best


def legible(text: str) -> str:
    """A text with a path in it, whose bytes that are not UTF-8 are read as Latin-1, so that it can be written.

    >>> legible(b"s\\xe9.txt".decode(errors="surrogateescape"))
    'sé.txt'
    """
    return text.translate(_STRAY_BYTES)
