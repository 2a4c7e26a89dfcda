"""Writing files so that a failed run leaves nothing half done."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omicsgpu.messages import InputError

PathLike = str | os.PathLike[str]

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


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    final = Path(path)
    temporary = _temporary_path(final.parent, ".partial-", f"-{final.name[-100:]}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {final}: {error.strerror}. Choose another --out.") from error
    try:
        yield temporary
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwriting(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuse to write over a file that is also an input. Inputs that are not paths are passed over."""
    existing = [Path(output) for output in outputs if Path(output).exists()]
    for source in inputs:
        if isinstance(source, list | tuple):
            refuse_overwriting(existing, source)
        elif isinstance(source, str | os.PathLike) and Path(source).exists():
            for output in existing:
                if output.samefile(source) or (Path(source).is_dir() and output.parent.samefile(source)):
                    raise InputError(f"{output} is an input and would be lost. Choose another --out.")


def prepare_folder(folder: PathLike, names: Iterable[str], inputs: Iterable[object]) -> None:
    """Find out before the work, not after, whether these files can be written. Leaves nothing behind."""
    paths = [Path(folder) / name for name in names]
    refuse_overwriting(paths, inputs)
    existing = next(
        path for path in (Path(folder).absolute(), *Path(folder).absolute().parents) if path.exists()
    )
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"Cannot write in {existing}: it is not a folder that can be written. Choose another --out."
        )
    for path in filter(Path.is_dir, paths):
        raise InputError(f"Cannot write {path}: it is a folder. Choose another --out.")


def prepare_file(path: PathLike, inputs: Iterable[object]) -> None:
    prepare_folder(Path(path).parent, [Path(path).name], inputs)
