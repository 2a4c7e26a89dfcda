"""The other methods and commands, the report, and starting up."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import omicsgpu as og
from benchmarks.harness import (
    WELL_ABOVE_CHANCE,
    Data,
    Row,
    Timing,
    command,
    require,
    require_close,
    require_learned,
    timed,
)
from omicsgpu.transforms.scaling import FITTED

_OTHER_METHODS = (
    *(
        "gra-gp",
        "elastic-net",
        "random-forest",
        "plda",
        "pca-svm",
        "ica-svm",
        "nfs-svm",
        "pls-lr",
        "rusboost",
    ),
    *("snr-knn", "infogain-mlp", "relieff-rbf-svm", "simba-adaboost"),
)


def methods(data: Data) -> Iterator[Row]:
    """Every other method and selector, and every normalisation."""
    chosen = _OTHER_METHODS if data.shape[0] * data.shape[1] < 10**6 else _OTHER_METHODS[:7]
    runs = [(method, {"methods": method}) for method in chosen]
    runs += [(f"svm, {name}", {"methods": "svm", "normalize": name}) for name in (*FITTED, "rank")]
    for label, options in runs:
        ours = timed(partial(og.evaluate, data.store, repeats=1, device=data.device.name, **options))
        require_learned(ours.result.predictions, WELL_ABOVE_CHANCE)
        yield Row(f"evaluate {label}, 5 folds", ours)


def commands(data: Data) -> Iterator[Row]:
    """Those that the headline leaves out."""
    ours = data.run("audit", "--repeats", 1, "--no-report")
    audit = json.loads((data.path(".out") / "audit.json").read_text("utf-8"))
    require(audit["permutation"]["p"] < 0.05, "the audit found no signal")
    yield Row("`audit` 5 folds", ours)
    ours = data.run("denoise")
    denoised = og.read(data.path(".denoised.h5"))
    require_close(denoised.values[:50].mean(axis=1), data.logs[:, :50].mean(axis=0), 0.01)
    yield Row("`denoise`", ours)


def report(data: Data) -> Iterator[Row]:
    """What the report adds: the command with it, less the command without."""
    for name, words in (
        ("evaluate", ["--method", "svm", "--method", "dca-svm"]),
        ("markers", ["--panel-sizes", 2, "--repeats", 1]),
    ):
        without, whole = data.run(name, *words, "--no-report"), data.run(name, *words)
        size = (data.path(".out") / "report.html").stat().st_size
        require(size < 5e6, f"the report has {size:,} bytes")
        yield Row(
            f"`{name}`: the report's share",
            Timing(None, whole.seconds - without.seconds),
            seconds=3,
        )


def start(data: Data) -> Iterator[Row]:
    helped = command("--help")
    require("evaluate" in helped.result, "the help names no command")
    yield Row("`--help`", helped, seconds=0.3)
    if folder := os.environ.get("OMICSGPU_TEST_DATA"):
        cervical = Path(folder) / "cohorts" / "cervical"
        files = [
            cervical / "matrix.tsv.gz",
            "--samples",
            cervical / "samples.tsv",
            "--out",
            data.path(".out"),
        ]
        ours = command("evaluate", *files)
        require_learned(data.predictions())
        yield Row("`evaluate` with its defaults on the cervical cohort", ours, seconds=5)
