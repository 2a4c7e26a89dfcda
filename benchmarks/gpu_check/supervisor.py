"""Running checks in another process, so that a crash or a hang costs one row and not the run."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from pathlib import Path
from typing import IO

from benchmarks.gpu_check.plan import Check
from benchmarks.gpu_check.table import FAILED, PASSED, SKIPPED, Result

_ROOT = Path(__file__).parents[2]


class _Worker:
    """A process that takes one check after another, since starting CUDA for each would take seconds."""

    def __init__(self, log: IO[str]) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", "benchmarks.gpu_check.worker", str(theirs.fileno())],
                cwd=_ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def results(self, check: Check) -> Iterator[Result]:
        deadline = time.monotonic() + check.limit
        try:
            self._connection.send(check)
            while self._connection.poll(max(0, deadline - time.monotonic())):
                result = self._connection.recv()
                if result is None:
                    return
                yield result
            yield Result(FAILED, f"stopped, as it had not ended after {check.limit:g} s")
        except (EOFError, OSError):
            yield Result(FAILED, f"its process crashed, with status {self.stop()}")

    def stop(self) -> int | None:
        """End it and all that it started. One that is stuck in the driver may never end, so the wait is short."""
        self._connection.close()
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
        return self._process.returncode


def supervised(
    checks: list[Check], seconds: float, log: IO[str]
) -> Generator[tuple[Check, Result], None, None]:
    """Each check's rows, within `seconds` in all. A check starts only if the whole of its limit is left."""
    deadline = time.monotonic() + seconds
    worker = None
    obstacle = ""
    try:
        for check in checks:
            if obstacle or time.monotonic() + check.limit > deadline:
                yield check, Result(SKIPPED, obstacle or "too little time was left", check.name)
                continue
            print(f"== {check.name}", file=log, flush=True)
            started = time.monotonic()
            worker = worker or _Worker(log)
            statuses = set()
            for result in worker.results(check):
                now = time.monotonic()
                yield check, replace(result, name=result.name or check.name, seconds=now - started)
                started = now
                statuses.add(result.status)
            if FAILED in statuses:
                # After some errors, CUDA refuses all further work from the same process.
                worker.stop()
                worker = None
            if check.is_needed and statuses != {PASSED}:
                obstacle = f"it needs {check.name}"
    finally:
        if worker is not None:
            worker.stop()
