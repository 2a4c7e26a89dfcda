"""From the paths that were given, through folders and archives, to the files to read."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from omicsgpu.data.files import temporary_folder
from omicsgpu.io.readers.archives import Allowance, is_archive, unpack
from omicsgpu.io.readers.folder import files_in
from omicsgpu.messages import InputError

_DEEPEST = 2
"""GEO's archive of a series may hold an archive for each sample."""


@dataclass
class Files:
    """`origins` has the archive that each temporary folder was unpacked from."""

    paths: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    origins: dict[Path, Path] = field(default_factory=dict)

    def as_given(self, message: str) -> str:
        """A message that names unpacked files by their place in their archive."""
        for folder, archive in reversed(self.origins.items()):
            message = message.replace(str(folder), str(archive))
        return message


@contextmanager
def gathered(given: Iterable[Path], sheet: object) -> Iterator[Files]:
    """The data files among some files, folders and archives. Those from archives last until the block ends."""
    files = Files()

    def add(path: Path, allowance: Allowance | None, depth: int) -> None:
        if path.is_dir():
            for found in files_in(path, sheet, files.notices):
                add(found, allowance, depth)
        elif not is_archive(path):
            files.paths.append(path)
        elif depth == _DEEPEST:
            raise InputError(f"{path} is an archive within two others. Unpack it, and give the folder.")
        else:
            allowance = allowance or Allowance.of(path)
            folder = unpack(path, stack.enter_context(temporary_folder()), allowance)
            files.origins[folder] = path
            add(folder, allowance, depth + 1)

    with ExitStack() as stack:
        try:
            for path in given:
                add(path, None, 0)
            yield files
        except InputError as error:
            if not files.origins:
                raise
            raise InputError(files.as_given(str(error))) from error
