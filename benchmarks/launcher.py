"""Run a command, and write its seconds and its peak memory to a file: `python launcher.py FILE COMMAND...`.

A new process inherits the peak of the one that started it. The benchmarks hold gigabytes, so they start each
command through this small script, which imports only the standard library.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SECONDS_BETWEEN_LOOKS = 0.02
_BYTES_IN_MAXRSS = 1 if sys.platform == "darwin" else 1024


def _resident_bytes(process: int) -> Iterator[int]:
    """Of a process and of each descendant, as Linux lists them. One that has just ended is passed over."""
    with suppress(OSError):
        pages = Path(f"/proc/{process}/statm").read_text().split()[1]
        yield int(pages) * os.sysconf("SC_PAGE_SIZE")
        for thread in Path(f"/proc/{process}/task").iterdir():
            with suppress(OSError):
                for child in (thread / "children").read_text().split():
                    yield from _resident_bytes(int(child))


def _watch(process: int, totals: list[int]) -> None:
    while True:
        totals.append(sum(_resident_bytes(process)))
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def main(figures: Path, command: list[str]) -> int:
    """The kernel's count misses no spike, but is of the largest single process. Sampling adds them together."""
    totals = [0]
    start = time.perf_counter()
    process = os.posix_spawn(command[0], command, os.environ)
    threading.Thread(target=_watch, args=(process, totals), daemon=True).start()
    _, status, usage = os.wait4(process, 0)
    seconds = time.perf_counter() - start
    peak = max(usage.ru_maxrss * _BYTES_IN_MAXRSS, *totals)
    figures.write_text(f"{seconds} {peak}")
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
