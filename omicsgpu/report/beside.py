"""The page that goes beside a command's one file: model.html for model.h5, and calls.html for calls.tsv."""

import os
import zlib
from itertools import count
from pathlib import Path

from omicsgpu.data.files import PathLike, is_stream, replacing
from omicsgpu.report.files import stamp_of, stamped

_COMPRESSED = (".gz", ".bz2", ".lz4", ".zst")
_STEM_BYTES = 240
"""With a number and an extension, a name stays within the 255 bytes that file systems allow."""


def wants_page(out: PathLike | None, report: bool) -> bool:
    """A FIFO or a device gets none, and nor does a link in a folder that cannot be written."""
    if out is None or not report or is_stream(out):
        return False
    return not Path(out).is_symlink() or os.access(Path(out).parent, os.W_OK)


def _mark(output: Path, page: Path) -> str:
    """What a page's stamp holds. It fits no other output, and no copy of the page under another name."""
    return f"{zlib.crc32(os.fsencode(f'{output.name}/{page.name}')):08x}"


def _place(output: Path, command: str) -> Path:
    """The first of model.html, model-1.html and so on that is free, or is this output's earlier page."""
    plain = output.with_suffix("") if output.suffix.lower() in _COMPRESSED else output
    stem = os.fsdecode(os.fsencode(plain.stem)[:_STEM_BYTES])
    pages = (output.with_name(f"{stem}-{number}.html" if number else f"{stem}.html") for number in count())
    return next(
        page
        for page in pages
        if not os.path.lexists(page) or stamp_of(page) == (command, _mark(output, page))
    )


def page_beside(out: PathLike, command: str) -> Path | None:
    """The page that a command wrote for this output, if there is one."""
    if is_stream(out):
        return None
    page = _place(Path(out), command)
    return page if page.exists() else None


def remove_beside(out: PathLike, command: str) -> None:
    """Remove an earlier run's page, once the output that it describes is replaced."""
    if earlier := page_beside(out, command):
        earlier.unlink()


def write_beside(out: PathLike, command: str, html: str) -> None:
    """Write the page of an output that has just been written."""
    output = Path(out)
    page = _place(output, command)
    with replacing(page) as temporary:
        temporary.write_bytes(stamped(html, command, _mark(output, page)))
        # The page tells what the output does, so it is no less private.
        mode = temporary.stat().st_mode
        if mode & ~output.stat().st_mode:
            temporary.chmod(mode & output.stat().st_mode)
