"""Measuring time and memory, and the cohorts to measure on."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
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
WELL_ABOVE_CHANCE = 0.65
"""For the methods that lose ten markers among all the other features of the smallest cohort."""
_LEARNED = 0.8
"""The planted markers are strong, so a working method's balanced accuracy is above this."""
_LONG_CALL = 8
_LONG_PROCESS = 20
"""Seconds beyond which a job is timed only once. A command's first run may spend several of them compiling."""
_LAUNCHER = Path(__file__).with_name("launcher.py")


@dataclass(frozen=True)
class Timing:
    """What a job returned, and what it cost.

    Attributes:
        megabytes: the peak of the job's own process, children included. A call that shares a process has none.
        caveat: how `seconds` was estimated, if it was not simply measured.
    """

    result: Any
    seconds: float
    megabytes: float | None = None
    caveat: str = ""

    def scaled(self, n_run: int, n_folds: int) -> "Timing":
        """This time of `n_run` folds, as an estimate for `n_folds`."""
        caveat = "" if n_run == n_folds else f"scaled from {n_run} of {n_folds} folds"
        return Timing(self.result, self.seconds * n_folds / n_run, caveat=caveat)


@dataclass(frozen=True)
class Row:
    """One comparison. `floor` is the time of one copy or one Gram product. The last four fields are targets."""

    name: str
    ours: Timing
    peer_name: str = ""
    peer: Timing | None = None
    floor: float | None = None
    ratio: float | None = None
    seconds: float | None = None
    megabytes: float | None = None
    gram_products: float | None = None

    def __post_init__(self) -> None:
        if self.megabytes is not None and self.ours.megabytes is None:
            raise ValueError(f"{self.name} has a memory target, so it needs a process of its own")


def _steady(once: Callable[[], Timing], long_seconds: float) -> Timing:
    """A long run is timed once. After a short one, which warms up, the median of up to five more counts."""
    first = once()
    if first.seconds > long_seconds:
        return first
    runs: list[Timing] = []
    while len(runs) < 5 and sum(run.seconds for run in runs) < 1.5:
        runs.append(replace(once(), result=None))
    return replace(
        first,
        seconds=statistics.median(run.seconds for run in runs),
        megabytes=max((run.megabytes for run in runs if run.megabytes is not None), default=None),
    )


def timed_once(function: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = function()
    return Timing(result, time.perf_counter() - start)


def timed(function: Callable[[], Any]) -> Timing:
    return _steady(lambda: timed_once(function), _LONG_CALL)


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
    os.sync()  # An earlier run's writes must not be flushed on this one's time.
    with TemporaryDirectory() as scratch:
        figures = Path(scratch) / "figures.txt"
        arguments = [sys.executable, "-I", "-S", _LAUNCHER, figures, sys.executable, *words]
        child = subprocess.run(list(map(str, arguments)), cwd=folder, capture_output=True, text=True)
        require(child.returncode == 0, child.stderr)
        seconds, peak_bytes = map(float, figures.read_text().split())
    return Timing(child.stdout, seconds, peak_bytes / 1e6)


def python(*words: object, before: Callable[[], object] = tuple, folder: Path | None = None) -> Timing:
    return _steady(lambda: python_once(*words, before=before, folder=folder), _LONG_PROCESS)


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
    """A simulated cohort, in each form that a case asks for. Files stay in `scratch` from run to run.

    Attributes:
        earlier: a checkout of release 0.1.0.
        headline: whether the rows are for the headline table, which has the naive peers beside the strongest.
    """

    shape: Shape
    scratch: Path
    device: Device
    quick: bool
    earlier: Path | None = None
    headline: bool = False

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
    """`quick` shapes run in both modes, and `full` ones only in the full.

    The rows of a `headline` case, at the two shapes of real cohorts, make up the headline table.
    """

    run: Callable[[Data], Iterable[Row]]
    quick: list[Shape]
    full: list[Shape] = field(default_factory=list)
    headline: bool = False

    def is_headline(self, shape: Shape) -> bool:
        return self.headline and shape in (GENES, EXONS)

    def title(self, shape: Shape) -> str:
        """What `--only` is matched against."""
        title = f"{self.run.__name__} {shape[0]}x{shape[1]}"
        return f"headline {title}" if self.is_headline(shape) else title
