"""Writing files so that a failed run leaves nothing half done."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omicsgpu.messages import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    final = Path(path)
    if final.is_dir():
        raise InputError(f"Cannot write {final}: it is a folder. Give --out a file name.")
    temporary = final.with_name(f".partial-{secrets.token_hex(4)}-{final.name[-100:]}")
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
