"""Timing a call in a process of its own, so that it has a peak memory."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Timing, python_once, timed


def timed_alone(function: Callable[[], Any]) -> Timing:
    """The time of the warm call, with the peak of its whole process. The function must be one that pickles."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "call.pickle"
        path.write_bytes(pickle.dumps(function))
        process = python_once("-m", "benchmarks.alone", path, folder=Path(__file__).parents[1])
        return replace(pickle.loads(path.read_bytes()), megabytes=process.megabytes)


def main(path: Path) -> None:
    function = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps(timed(function)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
