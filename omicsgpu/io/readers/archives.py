"""Unpacking tar and zip archives into a folder of our own.

Only plain files are ever made, each anew, so nothing in an archive can lead outside that folder.
"""

import re
import stat
import tarfile
import zipfile
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from omicsgpu.io.readers.lines import ending, reading
from omicsgpu.messages import InputError, checkpoint

MAX_FILES = 1_000_000
MAX_EXPANSION = 100
"""Tables of counts are packed to between a third and a thirtieth of their size."""
ALWAYS_ALLOWED_BYTES = 1 << 30
_COPIED_BYTES = 1 << 20
_ENDING = re.compile(r"\.(?:zip|tgz|tar(?:\.\w+)?)$", re.IGNORECASE)


def is_archive(path: Path) -> bool:
    return ending(path) in (".tar", ".tgz") or path.suffix.lower() == ".zip"


@dataclass
class Allowance:
    """What an archive, with any archives within it, may still unpack."""

    archive: Path
    n_bytes: int
    n_files: int

    @classmethod
    def of(cls, archive: Path) -> "Allowance":
        with reading(archive):
            return cls(archive, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size), MAX_FILES)

    def spend(self, n_bytes: int) -> None:
        """Count one file."""
        self.n_bytes -= n_bytes
        self.n_files -= 1
        if self.n_bytes < 0 or self.n_files < 0:
            raise InputError(
                f"{self.archive} unpacks to over {MAX_EXPANSION} times its size, or to over {MAX_FILES:,} files, "
                "which are the limits. Unpack it yourself, and give the folder."
            )


def unpack(archive: Path, parent: Path, allowance: Allowance) -> Path:
    """Unpack into a new folder in `parent`. It has the archive's name, which may be its sample's."""
    folder = parent / (_ENDING.sub("", archive.name).strip(".") or "archive")
    members = _zipped(archive) if archive.suffix.lower() == ".zip" else _tarred(archive)
    # zipfile raises RuntimeError for a password, and for a kind of compression that it lacks.
    with reading(archive, tarfile.TarError, zipfile.BadZipFile, RuntimeError, ValueError), closing(members):
        folder.mkdir(parents=True)
        for name, size, content in members:
            allowance.spend(size)
            target = folder.joinpath(*_parts(name, archive))
            if target.exists():
                raise InputError(f"{archive} holds {name!r} twice. Pack it again, with one of each file.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("xb") as copy:
                while piece := content.read(_COPIED_BYTES):
                    checkpoint()
                    copy.write(piece)
    return folder


def _parts(name: str, archive: Path) -> list[str]:
    """The folders and the file of a member's name, without any root or drive."""
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".") and not part.endswith(":")]
    if ".." in parts:
        raise InputError(
            f"{archive} holds {name!r}, which lies outside it. Pack it again from within its folder."
        )
    return parts


def _zipped(archive: Path) -> Generator[tuple[str, int, IO[bytes]], None, None]:
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _link_refused(archive, member.filename)
            if not member.filename.endswith(("/", "\\")):
                yield member.filename, member.file_size, packed.open(member)


def _tarred(archive: Path) -> Generator[tuple[str, int, IO[bytes]], None, None]:
    with tarfile.open(archive) as packed:
        for member in packed:
            try:
                # A link gives the content of the member that it points to, never of a file on this machine.
                content = packed.extractfile(member)
            except (KeyError, RecursionError):
                raise _link_refused(archive, member.name) from None
            if content is not None:
                size = content.seek(0, 2)
                content.seek(0)
                yield member.name, size, content
        # tarfile stops in silence at a header that is missing or damaged. A whole archive ends in zeros,
        # and reading them also makes gzip verify its checksum.
        assert packed.fileobj is not None
        packed.fileobj.seek(packed.offset + tarfile.BLOCKSIZE)
        rest = packed.fileobj.read(16 * _COPIED_BYTES)
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("it has no proper end")


def _link_refused(archive: Path, name: str) -> InputError:
    return InputError(
        f"In {archive}, {name!r} is a link in place of a file. Pack the files themselves: tar -h, or zip without -y."
    )
