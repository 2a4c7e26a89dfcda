"""Opening a text file or a workbook as lines, and cutting lines into cells."""

import bz2
import csv
import errno
import gzip
import lzma
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from omicsgpu.data.columns import named
from omicsgpu.data.names import text_of
from omicsgpu.io.readers.numbers import is_number
from omicsgpu.io.table import MAX_LINE
from omicsgpu.messages import InputError, listing

WORKBOOKS = (".xlsx", ".xlsm")
COMMENT_MARKS = ("#", "!", "```")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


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


@contextmanager
def open_text(
    path: Path, notices: list[str], *, usual: str, worksheet: str | None = None
) -> Iterator[IO[str]]:
    """A file as text with plain line ends. Of a workbook, the `worksheet`, or one with a `usual` title."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in WORKBOOKS:
            with TemporaryFile("w+", encoding="utf-8") as copy:
                _copy_worksheet(path, copy, notices, usual, worksheet)
                copy.seek(0)
                yield copy
        else:
            with _OPENERS.get(suffix, open)(path, "rt", encoding="utf-8-sig") as stream:
                yield stream


def _copy_worksheet(path: Path, copy: IO[str], notices: list[str], usual: str, title: str | None) -> None:
    import openpyxl

    # openpyxl has no error class of its own for a damaged file, and warns of styles that it cannot keep.
    with (
        reading(path, Exception),
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        titles = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        if title is None:
            fitting = [name for name in titles if re.search(usual, name, re.IGNORECASE)]
            title = max(fitting or titles, key=lambda name: _fullness(book[name]))
            if len(titles) > 1:
                notices.append(f"Read the worksheet {title!r} of {path}, which has {listing(titles)}.")
        page = book[named(book.sheetnames, title, "--dataset", f"worksheet of {path}")]
        page.reset_dimensions()  # Some writers record a wrong size, which would cut the table short.
        writer = csv.writer(copy, delimiter="\t", lineterminator="\n")
        width = 2
        for row in page.iter_rows(values_only=True):
            width = max(width, len(row))
            writer.writerow([" ".join(text_of(cell).split()) for cell in row] + [""] * (width - len(row)))


def _fullness(page: Any) -> int:
    """How many of a worksheet's first rows hold two or more cells, to tell a table from a page of notes."""
    rows = page.iter_rows(max_row=30, max_col=10, values_only=True)
    return sum(len(row) - row.count(None) > 1 for row in rows)


def read_line(stream: IO[str], path: Path) -> str:
    line = stream.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise InputError(
            f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit. "
            "If it is a matrix, save it with one feature to a line."
        )
    return line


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
            best, most, widest = separator, fit, width
    return best
