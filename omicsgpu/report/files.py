"""The report's files in a folder that other runs and other programs may have written to."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from omicsgpu.data.files import Draft, PathLike, drafting, holding, prepare_folder
from omicsgpu.messages import notice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from omicsgpu.report.page import Page

Writers = Mapping[str, Callable[[Path], object]]

PAGE = "report.html"
FIGURES = "figures"
_STAMP = re.compile(rb"<!-- omicsgpu ([a-z]+): (\S+) -->")


def prepare_results(out: PathLike, names: Iterable[str], inputs: Iterable[object], *, report: bool) -> None:
    """Find out before the work whether these files, and the report's, can be written."""
    prepare_folder(out, [*names, PAGE] if report else names, inputs)
    if report:
        prepare_folder(Path(out) / FIGURES, [], [])


def stamped(document: str, command: str, name: str) -> bytes:
    declaration, rest = document.split("\n", 1)
    return f"{declaration}\n<!-- omicsgpu {command}: {name} -->\n{rest}".encode(errors="replace")


def stamp_of(path: Path) -> tuple[str, str] | None:
    """The command and the name that `stamped` put into a file."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            found = _STAMP.search(file.read(256))
    except OSError:
        return None
    return None if found is None else (found[1].decode(), found[2].decode(errors="replace"))


def _author(path: Path) -> str | None:
    """The command that wrote a file under this name. A copy under another name is the user's."""
    if (stamp := stamp_of(path)) is None:
        return None
    command, name = stamp
    return command if path.name in (name, f"{command}-{name}") else None


def _displaced(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """A free name for each of these files that is there and is not ours."""
    spare = {}
    for name in names:
        if (folder / name).is_file() and _author(folder / name) is None:
            numbered = (Path(name).with_stem(f"{Path(name).stem}-{number}") for number in count(1))
            spare[name] = str(next(path for path in numbered if not (folder / path).exists()))
    return spare


def _copies(documents: Mapping[str, bytes]) -> Writers:
    return {name: partial(Path.write_bytes, data=data) for name, data in documents.items()}


def _drafts(folder: Path, writers: Writers, stack: ExitStack) -> dict[str, Draft]:
    """Write some files of a folder under temporary names, which last as long as the stack."""
    drafts = {name: stack.enter_context(drafting(folder / name)) for name in writers}
    for name, write in writers.items():
        write(drafts[name].temporary)
    return drafts


def _publish(drafts: Iterable[Draft], stale: Iterable[Path]) -> None:
    for draft in drafts:
        draft.publish()
    for path in stale:
        path.unlink()


def _write_run(folder: Path, command: str, writers: Writers, outdated: Sequence[str]) -> None:
    """Write a run's files, and remove what an earlier run of the command left.

    None takes its name until all are complete, and then all do, with no other run's in between.
    """
    folder.resolve().mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        drafts = _drafts(folder, writers, stack)
        # A FIFO waits for its reader, which other runs must not do.
        _publish([draft for draft in drafts.values() if draft.is_stream], [])
        stack.enter_context(holding(folder))

        kept = {}
        if (earlier := _author(folder / PAGE)) not in (None, command):
            kept[f"{earlier}-{PAGE}"] = (folder / PAGE).read_bytes()
        spare = _displaced(folder, [name for name in [*drafts, *kept] if name.endswith((".html", ".svg"))])
        kept |= {new: (folder / old).read_bytes() for old, new in spare.items()}
        drafts = _drafts(folder, _copies(kept), stack) | drafts
        reports = [folder / PAGE, folder / f"{command}-{PAGE}", *folder.glob(f"{FIGURES}/{command}-*.svg")]
        stale = [
            path for path in reports if path.relative_to(folder).as_posix() not in drafts and _author(path)
        ]
        stale += [folder / name for name in outdated if (folder / name).is_file()]

        # Ctrl-C reaches the main thread only, so it cannot stop another halfway.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_publish, [draft for draft in drafts.values() if not draft.is_stream], stale).result()
    for old, new in spare.items():
        notice(f"{folder / old} was not written by omicsgpu, and is kept as {new}.")


class Reported(ABC):
    """A result that has figures and a page. Neither is made, nor its libraries loaded, until asked for."""

    _command: ClassVar[str]

    @abstractmethod
    def _page(self) -> Page: ...

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name, drawn anew, as matplotlib figures that pyplot does not manage."""
        from omicsgpu.report.canvas import styled

        with styled():
            return {chart.name: chart.figure for chart in self._page().charts}

    def _documents(self) -> dict[str, bytes]:
        from omicsgpu.report.canvas import styled

        command = self._command
        with styled():
            page = self._page()
            images = page.images()
        return {PAGE: stamped(page.html(images), command, PAGE)} | {
            f"{FIGURES}/{command}-{name}.svg": stamped(image, command, f"{name}.svg")
            for name, image in images.items()
        }

    def _write(self, out: PathLike, writers: Writers, report: bool, outdated: Sequence[str] = ()) -> None:
        """Write the result's own files with the report's, and remove an earlier run's `outdated` ones."""
        documents = self._documents() if report else {}
        _write_run(Path(out), self._command, {**writers, **_copies(documents)}, outdated)
