"""Writing files so that a failed run leaves nothing half done, and two runs leave no mix."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from omicsgpu.messages import InputError

PathLike = str | os.PathLike[str]

LOCK = ".omicsgpu-lock"
LOCK_PATIENCE = 10.0
"""Seconds to wait for a folder. A run holds it only while it renames its files."""
_MOST_LINKS = 40

temporary_watchers: list[Callable[[Path], object]] = []
"""Each is told of every temporary path before it is made, so as to remove it should this process be killed."""


def _temporary_path(folder: Path, prefix: str, suffix: str = "") -> Path:
    path = folder / f"{prefix}{os.urandom(8).hex()}{suffix}"
    for watcher in temporary_watchers:
        watcher(path)
    return path


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder in TMPDIR, removed with all that it holds when the block ends."""
    folder = _temporary_path(Path(tempfile.gettempdir()), "omicsgpu-")
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _cannot_write(path: PathLike, cause: object) -> InputError:
    return InputError(f"Cannot write {path}: {cause}. Choose another --out.")


def _descriptor(path: Path) -> int | None:
    """The open file of this process that a path names, as /dev/stdout and /dev/fd/63 do."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise _cannot_write(path, "its symbolic links form a loop")


def is_stream(path: PathLike) -> bool:
    """Whether a path names what can be written to but not replaced: a FIFO, a device, or an open file."""
    path = Path(path)
    return _descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


@dataclass(frozen=True)
class Draft:
    """A file that is written at `temporary`, to be published at `final` once it is complete."""

    temporary: Path
    final: Path
    is_stream: bool

    def publish(self) -> None:
        if self.is_stream:
            self._send()
            return
        if self.final.exists():
            self._take_on_permissions()
        self.temporary.replace(self.final)

    def _send(self) -> None:
        # Opened anew by its name, a file that the shell has opened for us would be emptied.
        descriptor = _descriptor(self.final)
        target = self.final if descriptor is None else os.dup(descriptor)
        try:
            with self.temporary.open("rb") as source, open(target, "wb") as stream:  # noqa: PTH123
                shutil.copyfileobj(source, stream)
        except OSError as error:
            raise InputError(f"Could not write all of {self.final}: {error.strerror}.") from error

    def _take_on_permissions(self) -> None:
        earlier = self.final.stat()
        own = self.temporary.stat()
        # Anyone may give a file one of their own groups, and only root may give it away.
        with suppress(OSError):
            if own.st_gid != earlier.st_gid:
                os.chown(self.temporary, -1, earlier.st_gid)
            if own.st_uid != earlier.st_uid:
                os.chown(self.temporary, earlier.st_uid, -1)
        # Some file systems give all files one mode, and refuse to set it.
        if own.st_mode != earlier.st_mode:
            # Unlike chmod, this brings the access control list. It also brings the times, which must be new.
            shutil.copystat(self.final, self.temporary)
            os.utime(self.temporary)


@contextmanager
def drafting(path: PathLike) -> Iterator[Draft]:
    """An empty draft, whose name ends as that of `path` does. It is removed unless the block publishes it."""
    given = Path(path)
    ending = f"-{given.name[-50:]}"
    if is_stream(given):
        with temporary_folder() as folder:
            yield Draft(folder / f"draft{ending}", given, is_stream=True)
        return
    final = Path(os.path.realpath(given))
    temporary = _temporary_path(final.parent, ".partial-", ending)
    try:
        try:
            final.parent.mkdir(parents=True, exist_ok=True)
            # The file that it replaces may be private.
            temporary.touch(0o600 if final.exists() else 0o666, exist_ok=False)
        except OSError as error:
            raise _cannot_write(given, error.strerror) from error
        yield Draft(temporary, final, is_stream=False)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, whose content goes to `path` if the block succeeds.

    A symbolic link, a FIFO or a device is written through, and an existing file keeps its mode.
    """
    with drafting(path) as draft:
        yield draft.temporary
        draft.publish()


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other runs from publishing in a folder.

    The lock is a folder, since making one is atomic on network file systems too, where `flock` may do nothing.
    """
    lock = folder / LOCK
    deadline = time.monotonic() + LOCK_PATIENCE
    while not _made(lock):
        if time.monotonic() > deadline:
            raise InputError(
                f"Another run is writing in {folder}, or was killed while it did. "
                f"Choose another --out, or if no run is under way, remove {lock}."
            )
        time.sleep(0.02)
    try:
        yield
    finally:
        lock.rmdir()


def _made(folder: Path) -> bool:
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True


def refuse_overwriting(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuse to write over a file that is also an input. Inputs that are not paths are passed over."""
    existing = [Path(output) for output in outputs if Path(output).is_file()]
    for source in inputs:
        if isinstance(source, list | tuple):
            refuse_overwriting(existing, source)
        elif isinstance(source, str | os.PathLike) and Path(source).exists():
            for output in existing:
                folders = (output.parent, output.resolve().parent)
                if any(place.samefile(source) for place in (output, *folders)):
                    raise InputError(f"{output} is an input and would be lost. Choose another --out.")


def _require_writable(folder: Path) -> None:
    """The folder need not exist yet."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write in {existing}: it is not a folder that can be written. Choose another --out."
        )


def prepare_file(path: PathLike, inputs: Iterable[object]) -> None:
    """Find out before the work, not after, whether a file can be written. Leaves nothing behind."""
    path = Path(path)
    refuse_overwriting([path], inputs)
    if path.is_dir():
        raise _cannot_write(path, "it is a folder")
    if not is_stream(path):
        _require_writable(Path(os.path.realpath(path)).parent)
    elif _descriptor(path) is None and not os.access(path, os.W_OK):
        raise _cannot_write(path, "permission is denied")


def prepare_folder(folder: PathLike, names: Iterable[str], inputs: Iterable[object]) -> None:
    """As `prepare_file`, for a folder and some files in it."""
    folder = Path(folder)
    inputs = list(inputs)
    _require_writable(Path(os.path.realpath(folder)))
    for name in names:
        prepare_file(folder / name, inputs)
    if (folder / LOCK).exists():
        with holding(folder):
            pass
