"""Measuring time and memory, and the cohorts to measure on."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

import omicsgpu as og
from omicsgpu.data.matrix import blocks
from omicsgpu.data.store import FORMAT_VERSION
from omicsgpu.device.arrays import Device
from omicsgpu.io.output import write_matrix

Shape = tuple[int, int]
SMALL, GENES, EXONS, MANY = (58, 714), (543, 20_532), (875, 239_886), (5_000, 60_000)
MEDIUM, FIVE_CLASSES = (300, 20_000), (3_000, 20_000)
ODD_WIDE, ODD_TALL = (131, 77_777), (1_201, 3_001)
PAPERS_PROTOCOL: dict[str, Any] = {"filter": "none", "priors": "training"}
"""As in the peers. The cohorts here have no batches, and no replicates to be found."""
_LEARNED = 0.8
"""The planted markers are strong, so a working method's balanced accuracy is above this."""


@dataclass(frozen=True)
class Timing:
    """`megabytes` is a command's whole peak, or what a call added to its process."""

    result: Any
    seconds: float
    megabytes: float

    def times(self, factor: float) -> "Timing":
        return Timing(self.result, self.seconds * factor, self.megabytes)


@dataclass(frozen=True)
class Row:
    """One comparison. `floor` is the time of one copy or one Gram product. The last three fields are targets."""

    name: str
    ours: Timing
    peer_name: str = ""
    peer: Timing | None = None
    floor: float | None = None
    ratio: float | None = None
    seconds: float | None = None
    megabytes: float | None = None


@contextmanager
def _watching(process: psutil.Process, *, children: bool) -> Iterator[list[int]]:
    """Sample the resident memory every 10 ms."""
    sizes, done = [0], threading.Event()

    def watch() -> None:
        family = [process]
        while True:
            with suppress(psutil.Error):
                # Listing children is slow. A command soon forks the one that does its work, so look often at first.
                if children and len(sizes) % (5 if len(sizes) < 20 else 50) == 0:
                    family = [process, *process.children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in family))
            if done.wait(0.01):
                return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


def _steady(once: Callable[[], Timing]) -> Timing:
    """A long run is timed once. After a short one, which warms up, the median of up to five more counts."""
    first = once()
    if first.seconds > 8:
        return first
    seconds = [once().seconds]
    while len(seconds) < 5 and sum(seconds) < 1.5:
        seconds.append(once().seconds)
    return Timing(first.result, statistics.median(seconds), first.megabytes)


def timed_once(function: Callable[[], Any]) -> Timing:
    process = psutil.Process()
    before = process.memory_info().rss
    with _watching(process, children=False) as sizes:
        start = time.perf_counter()
        result = function()
        seconds = time.perf_counter() - start
    return Timing(result, seconds, max(0, max(sizes) - before) / 1e6)


def timed(function: Callable[[], Any]) -> Timing:
    return _steady(lambda: timed_once(function))


def timed_at_best(function: Callable[[], Any]) -> Timing:
    """For a peer that takes turns between NumPy's BLAS and SciPy's, and may be faster on one thread."""
    with threadpool_limits(1):
        alone = timed(function)
    return min(alone, timed(function), key=lambda timing: timing.seconds)


def command(*words: object, before: Callable[[], object] = tuple, checkout: Path | None = None) -> Timing:
    """The whole process of an omicsgpu command. `before` prepares each run, off the clock.

    It runs the code in the folder `checkout`, by default the current one.
    """
    return python("-m", "omicsgpu", *words, before=before, folder=checkout)


def python_once(*words: object, before: Callable[[], object] = tuple, folder: Path | None = None) -> Timing:
    before()
    getattr(os, "sync", tuple)()  # An earlier run's writes must not be flushed on this one's time.
    start = time.perf_counter()
    arguments = [sys.executable, *map(str, words)]
    with (
        subprocess.Popen(
            arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as child,
        _watching(psutil.Process(child.pid), children=True) as sizes,
    ):
        output, errors = child.communicate()
        seconds = time.perf_counter() - start
    require(child.returncode == 0, errors)
    return Timing(output, seconds, max(sizes) / 1e6)


def python(*words: object, before: Callable[[], object] = tuple, folder: Path | None = None) -> Timing:
    return _steady(lambda: python_once(*words, before=before, folder=folder))


def flags(options: Mapping[str, object]) -> list[object]:
    """Python's keywords as a command's options."""
    words: list[object] = []
    for keyword, value in options.items():
        name = "method" if keyword == "methods" else keyword.replace("_", "-")
        words += [f"--{name}", value]
    return words


class WrongAnswerError(Exception):
    """No time is reported for an answer that is wrong."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise WrongAnswerError(otherwise)


def require_close(actual: Any, expected: Any, tolerance: float) -> None:
    """To within `tolerance` of the largest expected value. NaN fails."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    require(actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}")
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    require(error <= tolerance, f"differs from the peer by {error:.2g}")


def require_learned(predictions: pd.DataFrame, least: float = _LEARNED) -> None:
    """Each method's balanced accuracy must be above `least`."""
    for method, rows in predictions.groupby("method"):
        accuracy = (rows["predicted"] == rows["label"]).groupby(rows["label"]).mean().mean()
        require(accuracy > least, f"{method} has a balanced accuracy of only {accuracy:.2f}")


@dataclass
class Data:
    """A simulated cohort, in each form that a case asks for. Files stay in `scratch` from run to run."""

    shape: Shape
    scratch: Path
    device: Device
    quick: bool
    earlier: Path | None = None

    def path(self, suffix: str, make: Callable[[Path], object] | None = None) -> Path:
        path = self.scratch / f"{self.shape[0]}x{self.shape[1]}{suffix}"
        if make is not None and not path.exists():
            partial = path.with_name(f"new-{path.name}")
            make(partial)
            partial.rename(path)
        return path

    @property
    def _simulation(self) -> dict[str, Any]:
        """The first paper's breast cohort has 7.75 tumours to each normal."""
        return {
            "n_samples": self.shape[0],
            "n_features": self.shape[1],
            "imbalance": 7.75 if self.shape == EXONS else 2,
            "n_classes": 5 if self.shape == FIVE_CLASSES else 2,
        }

    @cached_property
    def store(self) -> Path:
        return self.path(
            f".format{FORMAT_VERSION}.h5", lambda path: og.simulate(out=path, **self._simulation)
        )

    @cached_property
    def earlier_store(self) -> Path:
        """The same cohort, written by the earlier release, which cannot open today's format."""
        words = ["-m", "omicsgpu", "simulate", *flags(self._simulation), "--out"]
        return self.path(".h5", lambda path: python_once(*words, path, folder=self.earlier))

    @cached_property
    def cohort(self) -> Any:
        return og.read(self.store)

    @cached_property
    def tumor(self) -> np.ndarray:
        return self.cohort.sheet["label"] == "tumor"

    @cached_property
    def counts(self) -> np.ndarray:
        return np.ascontiguousarray(self.cohort.values[:].T)

    @cached_property
    def logs(self) -> np.ndarray:
        """Log-CPM in float32, samples × features."""
        logs = self.counts.astype(np.float32)
        logs += 0.5
        logs *= 1e6 / (self.cohort.library_size[:, None] + 1)
        return np.log2(logs, out=logs)

    def table(self, suffix: str) -> Path:
        ids, values = (self.cohort.feature_ids, self.cohort.sample_ids), self.cohort.values
        return self.path(suffix, lambda path: write_matrix(path, "feature", *ids, blocks(values)))

    @cached_property
    def gram_floor(self) -> float:
        values = self.logs.astype(np.float64)
        return timed(lambda: values @ values.T).seconds

    def run(self, name: str, *words: object) -> Timing:
        """A command on the store, with its output in `path(".out")`."""
        suffix = {"denoise": ".denoised.h5", "train": ".model.h5"}.get(name, ".out")
        return command(name, self.store, "--out", self.path(suffix), "--device", self.device.name, *words)

    def predictions(self) -> pd.DataFrame:
        """Those that the last `evaluate` wrote."""
        return pd.read_csv(self.path(".out") / "predictions.tsv", sep="\t")

    def target(self, value: float, shape: Shape = EXONS) -> float | None:
        """A target holds on the CPU at the shape that it was set for."""
        return value if self.shape == shape and not self.device.is_cuda else None


@dataclass(frozen=True)
class Case:
    """`quick` shapes run in both modes, and `full` ones only in the full."""

    run: Callable[[Data], Iterable[Row]]
    quick: list[Shape]
    full: list[Shape] = field(default_factory=list)
