"""Whole jobs, through the command line and through Python."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks import peers
from benchmarks.harness import (
    EXONS,
    PAPERS_PROTOCOL,
    Data,
    Row,
    Timing,
    command,
    flags,
    python,
    require,
    require_close,
    require_learned,
    timed,
    timed_once,
)
from omicsgpu.transforms.scaling import FITTED

_WELL_ABOVE_CHANCE = 0.65
"""For the methods that lose ten markers among all the other features of the smallest cohort."""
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


def _evaluate(data: Data, method: str, *words: object) -> Timing:
    """The command, with its predictions as the result."""
    timing = data.run("evaluate", "--method", method, "--no-report", *words)
    return Timing(data.predictions(), timing.seconds, timing.megabytes)


def _held_out(data: Data, predictions: pd.DataFrame) -> list[np.ndarray]:
    folds = predictions.groupby(["repeat", "fold"])["sample"]
    return [np.isin(data.cohort.sample_ids, samples) for _, samples in folds]


def _peer_fold(data: Data, predictions: pd.DataFrame, *, denoise: bool) -> tuple[Timing, int]:
    """The peer's mean time on the first of our folds, and how many of them it ran."""
    tests = _held_out(data, predictions)[: 1 if data.quick or data.shape[0] > 1000 else 2]
    runs = [
        timed_once(partial(peers.svm_fold, data.logs, data.tumor, test, denoise=denoise)) for test in tests
    ]
    theirs = np.concatenate([run.result for run in runs])
    ours, truth = (predictions[column][: len(theirs)] == "tumor" for column in ("predicted", "label"))
    require(np.mean(ours == truth) >= np.mean(theirs == truth) - 0.1, "less accurate than the peer")
    return Timing(None, float(np.mean([run.seconds for run in runs])), runs[0].megabytes), len(runs)


def dca_svm(data: Data) -> Iterator[Row]:
    repeats = 5 if data.shape[0] < 2000 else 1
    ours = _evaluate(data, "dca-svm", "--repeats", repeats)
    fold, n_timed = _peer_fold(data, ours.result, denoise=True)
    peer, name = (
        f"PyWavelets + scikit-learn, scaled from {n_timed} of the folds",
        f"dca-svm, {repeats} × 5 folds",
    )
    whole, imports = (
        fold.times(5 * repeats),
        python("-c", "import pandas, pywt, sklearn.decomposition, sklearn.svm"),
    )
    started = Timing(None, whole.seconds + imports.seconds, 0)
    yield Row(
        f"`evaluate` {name}",
        ours,
        f"{peer}, with imports",
        started,
        None,
        data.target(150),
        None,
        data.target(400),
    )
    warm = timed(lambda: og.evaluate(data.store, methods="dca-svm", repeats=repeats, device=data.device.name))
    require_close(warm.result.predictions["score"], ours.result["score"], 1e-6)
    on_gpu = data.device.is_cuda and data.shape == EXONS
    yield Row(f"evaluate {name}", warm, peer, whole, data.gram_floor, seconds=2 if on_gpu else None)
    if data.shape == EXONS:
        longer = _evaluate(data, "dca-svm", "--repeats", 30)
        require_close(longer.result["score"][: len(ours.result)], ours.result["score"], 1e-6)
        yield Row("`evaluate` dca-svm, 30 × 5 folds", longer, peer, fold.times(150), ratio=data.target(750))
    auto = _evaluate(data, "auto", "--repeats", repeats)
    require_learned(auto.result)
    name = f"`evaluate` auto, {repeats} × 5 folds"
    if data.shape == EXONS:
        yield Row(
            name, auto, "two folds of that peer", fold.times(2), None, data.target(1), None, data.target(1500)
        )
    else:
        yield Row(name, auto)


def svm(data: Data) -> Iterator[Row]:
    """The defaults are timed. The peer has no safeguards, so its margins are compared with ours without them."""
    evaluate = partial(og.evaluate, data.store, methods="svm", repeats=1, device=data.device.name)
    ours = timed(lambda: evaluate().predictions)
    require_learned(ours.result)
    plain = evaluate(**PAPERS_PROTOCOL).predictions
    peer = timed(lambda: np.concatenate(peers.expert_svm(data.counts, data.tumor, _held_out(data, plain))))
    require_close(plain["score"], peer.result, 5e-3)
    yield Row(
        "evaluate svm, 5 folds", ours, "NumPy Gram matrix + SVC, from memory", peer, data.gram_floor, ratio=1
    )
    if data.shape == EXONS:
        product = Timing(None, data.gram_floor, 0)
        yield Row(
            "evaluate svm, 5 folds", ours, "one float64 Gram product", product, ratio=data.target(1 / 1.5)
        )


def permutations(data: Data) -> Iterator[Row]:
    ours = _evaluate(data, "svm", "--repeats", 1, "--permutations", 1000)
    test = json.loads((data.path(".out") / "metrics.json").read_text())["permutations"]["svm"]
    require(abs(np.mean(test["permuted"]) - 0.5) < 0.02, "permuted labels do not score chance")
    if data.shape != EXONS:
        yield Row("`evaluate` svm, 1,000 permutations", ours)
        return
    fold, n_timed = _peer_fold(data, ours.result, denoise=False)
    peer = f"five folds of LinearSVC, scaled from {n_timed}"
    yield Row("`evaluate` svm, 1,000 permutations", ours, peer, fold.times(5), ratio=data.target(1))


def _both(data: Data, name: str, label: str, **options: Any) -> Iterator[tuple[Any, Row]]:
    """A command through Python and through the command line; the first comes with its result."""
    ours = timed(lambda: getattr(og, name)(data.store, device=data.device.name, **options))
    yield ours.result, Row(f"{name} {label}".strip(), ours)
    words = flags({key: value for key, value in options.items() if key != "out"})
    quiet = ["--no-report"] if name in ("evaluate", "markers", "audit") else []
    yield ours.result, Row(f"`{name}` {label}".strip(), data.run(name, *words, *quiet))


def methods(data: Data) -> Iterator[Row]:
    """Every other method and selector, and every normalisation."""
    chosen = _OTHER_METHODS if data.shape[0] * data.shape[1] < 10**6 else _OTHER_METHODS[:7]
    runs = [(method, {"methods": method}) for method in chosen]
    runs += [(f"svm, {name}", {"methods": "svm", "normalize": name}) for name in (*FITTED, "rank")]
    for label, options in runs:
        for result, row in _both(data, "evaluate", f"{label}, 5 folds", repeats=1, **options):
            require_learned(result.predictions, _WELL_ABOVE_CHANCE)
            yield row


def commands(data: Data) -> Iterator[Row]:
    for result, row in _both(data, "markers", "5 folds", repeats=1):
        require(
            result.markers["feature"].str.startswith("marker").mean() >= 0.8,
            "the markers are not the planted ones",
        )
        yield row
    for result, row in _both(data, "audit", "5 folds", repeats=1):
        require(result.permutation.p < 0.05, "the audit found no signal")
        yield row
    for result, row in _both(data, "denoise", "", out=data.path(".denoised.h5")):
        require_close(og.read(result).values[:50].mean(axis=1), data.logs[:, :50].mean(axis=0), 0.01)
        yield row
    yield from (row for _, row in _both(data, "train", "auto"))
    sample, out = data.path(".sample.tsv"), data.path(".predicted.tsv")
    pd.Series(data.counts[0], data.cohort.feature_ids, name="new").to_csv(sample, sep="\t")
    whole = command("predict", data.path(".model.h5"), sample, "--out", out)
    warm = timed(lambda: og.predict(data.path(".model.h5"), sample))
    for table in (warm.result, pd.read_csv(out, sep="\t")):
        require(table["predicted"][0] == data.cohort.sheet["label"][0], "a training sample is misclassified")
    yield Row("predict, one sample", warm)
    yield Row("`predict` one sample", whole, seconds=data.target(1), megabytes=data.target(1500))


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
            Timing(None, whole.seconds - without.seconds, whole.megabytes),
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
