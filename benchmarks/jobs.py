"""The jobs that users run most: beside an earlier release on the CPU, and beside the CPU on a GPU."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks import peers
from benchmarks.harness import (
    EXONS,
    FIVE_CLASSES,
    MANY,
    MEDIUM,
    PAPERS_PROTOCOL,
    SMALL,
    Data,
    Row,
    Shape,
    Timing,
    command,
    flags,
    python_once,
    require,
    require_close,
    require_learned,
    timed,
    timed_once,
)
from omicsgpu.device.arrays import CUDA


@dataclass(frozen=True)
class Job:
    """A command with its options, as Python takes them. The other fields are targets.

    Attributes:
        speed_up: over the first release, on two cores.
        gram_products: the most time, in float64 Gram products of the matrix.
        gpu_seconds: on an H100, in a warm process.
    """

    name: str
    shape: Shape
    command: str = "evaluate"
    options: dict[str, Any] = field(default_factory=dict)
    speed_up: float | None = None
    megabytes: float | None = None
    gram_products: float | None = None
    gpu_seconds: float | None = None
    on_cpu: bool = True

    def call(self, data: Any, device: str) -> Any:
        return getattr(og, self.command)(data, device=device, **self.options)


_LARGE = (EXONS, FIVE_CLASSES)
_PAPERS_MARKERS = {"normalize": "cpm", "methods": "gra-gp"}
_PERMUTED_SVM = {"methods": "svm", "repeats": 1, "permutations": 1000}
JOBS = [
    Job("defaults", EXONS, speed_up=2.5, megabytes=600, gpu_seconds=2),
    Job("30 repeats", EXONS, options={"repeats": 30}, gpu_seconds=5, on_cpu=False),
    Job("svm, 1,000 permutations", EXONS, options=_PERMUTED_SVM, gpu_seconds=2, on_cpu=False),
    Job("defaults", EXONS, "markers", speed_up=5),
    Job("svm, tmm, 5 folds", EXONS, options={"methods": "svm", "normalize": "tmm", "repeats": 1}, speed_up=4),
    Job("svm, 1,000 permutations", MEDIUM, options=_PERMUTED_SVM, speed_up=4),
    Job("200 permutations", SMALL, options={"repeats": 1, "permutations": 200}, speed_up=4),
    Job("5 folds of five classes", FIVE_CLASSES, options={"repeats": 1}, gram_products=25),
    Job("dca-svm, 5 folds", MANY, options={"methods": "dca-svm", "repeats": 1}, on_cpu=False),
]


def with_defaults(command: str, shape: Shape) -> Job:
    """With its targets, if any were set at this shape."""
    listed = (job for job in JOBS if (job.command, job.shape, job.options) == (command, shape, {}))
    return next(listed, Job("defaults", shape, command))


def _inputs(data: Data, store: Path) -> list[object]:
    """The cervical cohort itself stands for its shape, where it is at hand."""
    folder = os.environ.get("OMICSGPU_TEST_DATA")
    if data.shape != SMALL or not folder:
        return [store]
    cervical = Path(folder).resolve() / "cohorts" / "cervical"
    return [cervical / "matrix.tsv.gz", "--samples", cervical / "samples.tsv"]


def _words(job: Job, data: Data, store: Path) -> list[object]:
    return [
        job.command,
        *_inputs(data, store),
        *flags(job.options),
        "--device",
        data.device.name,
        "--out",
        data.path(".out"),
    ]


def _panel_aucs(data: Data) -> pd.Series:
    return pd.read_csv(data.path(".out") / "panels.tsv", sep="\t")["auc"]


def _shared_answer(job: Job, data: Data) -> np.ndarray:
    """What the last run wrote, without `auto`, which is not the first release's."""
    if job.command == "markers":
        return _panel_aucs(data).to_numpy()
    rows = data.predictions().query("method != 'auto'").sort_values("method", kind="stable")
    return rows.select_dtypes(float).fillna(0).to_numpy()


def _returned(result: Any) -> np.ndarray:
    if isinstance(result, og.Markers):
        return result.panels["auc"].to_numpy()
    scores = result.predictions.select_dtypes(float).fillna(0).to_numpy().ravel()
    return np.concatenate([scores, *(test.permuted for test in result.permutations.values())])


def _expert_permutations(data: Data, folder: Path, ours: Timing) -> Row:
    permuted = json.loads((folder / "metrics.json").read_text())["permutations"]["svm"]["permuted"]
    peer = timed_once(partial(peers.expert_permutations, data.counts, data.tumor, len(permuted)))
    require(abs(np.mean(permuted) - np.mean(peer.result)) < 0.02, "permuted labels score unlike the peer's")
    return Row(
        "`evaluate` svm, 1,000 permutations", ours, "NumPy Gram matrix + SVC, from memory", peer, ratio=4
    )


def _earlier_release(job: Job, data: Data) -> Timing:
    """Each release is timed with its own defaults. Under the papers' protocol, they must give the same answer."""
    theirs = _words(job, data, data.earlier_store)
    python_once("-m", "omicsgpu", *theirs, "--filter", "none", "--no-report", folder=data.earlier)
    expected = _shared_answer(job, data)
    protocol = PAPERS_PROTOCOL | (_PAPERS_MARKERS if job.command == "markers" else {})
    python_once("-m", "omicsgpu", *_words(job, data, data.store), *flags(protocol), "--no-report")
    require_close(_shared_answer(job, data), expected, 1e-6)
    return command(*theirs, checkout=data.earlier)


def as_command(job: Job, data: Data) -> Iterator[Row]:
    name = f"`{job.command}` {job.name}"
    ours = command(*_words(job, data, data.store))
    if job.command == "markers":
        require(_panel_aucs(data).max() > 0.9, "no panel tells the classes apart")
        features = pd.read_csv(data.path(".out") / "markers.tsv", sep="\t")["feature"]
        require(features.str.startswith("marker").mean() >= 0.8, "the markers are not the planted ones")
    else:
        require_learned(data.predictions())
    if job.shape == MEDIUM:
        yield _expert_permutations(data, data.path(".out"), ours)
    row = Row(name, ours, floor=data.gram_floor if data.headline or job.shape in _LARGE else None)
    if not data.device.is_cuda:
        row = replace(row, megabytes=job.megabytes, gram_products=job.gram_products)
        if data.earlier is not None and job.speed_up is not None:
            row = replace(
                row, peer_name="release 0.1.0", peer=_earlier_release(job, data), ratio=job.speed_up
            )
    if job.shape != MEDIUM or row.peer is not None:
        yield row


def _on_gpu(job: Job, data: Data) -> Iterator[Row]:
    ours = timed(partial(job.call, data.store, "cuda"))
    CUDA.xp.get_default_memory_pool().free_all_blocks()
    peer = timed(partial(job.call, data.store, "cpu"))
    require_close(_returned(ours.result), _returned(peer.result), 1e-6)
    ratio = None if job.gpu_seconds is None else 5
    yield Row(f"{job.command} {job.name}", ours, "this machine's CPU", peer, None, ratio, job.gpu_seconds)


def jobs(data: Data) -> Iterator[Row]:
    """On the CPU, the jobs with no options are left to the headline."""
    for job in JOBS:
        if job.shape == data.shape and data.device.is_cuda:
            yield from _on_gpu(job, data)
        elif job.shape == data.shape and job.on_cpu and job.options:
            yield from as_command(job, data)
