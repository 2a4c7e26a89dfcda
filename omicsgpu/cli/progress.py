"""Progress on stderr: bars on a terminal, and now and then a plain line in a log."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID

from omicsgpu.messages import tracker

BAR_AFTER = 0.5
"""Seconds before a step is long enough to get a progress bar."""
LINE_EVERY = 30.0
"""Seconds between a log's lines. They name the steps that have run for a third of that."""
_REFRESH = 0.1


@dataclass(eq=False)
class _Step:
    description: str
    total: int | None = None
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.start


class _Steps:
    """The steps that are under way, in any thread. Tracking one costs an addition; another thread shows them."""

    def __init__(self, command: str) -> None:
        self._command = _Step(f"Running {command}")
        self._running: list[_Step] = []

    def track(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        step = _Step(description, total)
        self._running.append(step)
        try:
            for item in items:
                yield item
                step.done += 1
        finally:
            self._running.remove(step)

    def older_than(self, seconds: float) -> list[_Step]:
        """The oldest step of each description. With none old enough, the command itself stands for them."""
        oldest: dict[str, _Step] = {}
        for step in self._running.copy():
            if step.age >= seconds:
                oldest.setdefault(step.description, step)
        if not oldest and self._command.age >= seconds:
            return [self._command]
        return list(oldest.values())


def _draw_bars(steps: _Steps, progress: Progress, finished: threading.Event) -> None:
    bars: dict[_Step, TaskID] = {}
    while not finished.wait(_REFRESH):
        shown = steps.older_than(BAR_AFTER)
        for step in bars.keys() - shown:
            progress.remove_task(bars.pop(step))
        for step in shown:
            if step not in bars:
                bars[step] = progress.add_task(step.description, total=step.total, completed=step.done)
            progress.update(bars[step], completed=step.done)
        progress.refresh()


def _write_lines(steps: _Steps, finished: threading.Event) -> None:
    while not finished.wait(LINE_EVERY):
        for step in steps.older_than(LINE_EVERY / 3):
            count = f", {step.done:,} of {step.total:,} done" if step.total else ""
            sys.stderr.write(f"progress: {step.description}{count}, {timedelta(seconds=round(step.age))}\n")


@contextmanager
def showing_progress(command: str, console: Console) -> Iterator[None]:
    """Show the long steps of a command on a console that writes to stderr."""
    steps = _Steps(command)
    finished = threading.Event()
    progress = Progress(console=console, transient=True, auto_refresh=False)
    if console.is_terminal:
        painter = threading.Thread(target=_draw_bars, args=(steps, progress, finished), daemon=True)
    else:
        painter = threading.Thread(target=_write_lines, args=(steps, finished), daemon=True)
    with progress if console.is_terminal else nullcontext():
        painter.start()
        token = tracker.set(steps.track)
        try:
            yield
        finally:
            tracker.reset(token)
            finished.set()
            painter.join()
