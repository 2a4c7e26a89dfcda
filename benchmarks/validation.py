"""Cross-validating the SVM, with and without DCA, beside an expert's script and beside a naive one."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks import peers
from benchmarks.harness import (
    EXONS,
    PAPERS_PROTOCOL,
    WELL_ABOVE_CHANCE,
    Data,
    Row,
    Timing,
    python,
    require,
    require_close,
    require_learned,
    timed,
)

_EXPERT = "NumPy Gram matrix + SVC"
_NAIVE_SVM = "scikit-learn's LinearSVC"
_NAIVE_DCA = "PyWavelets + scikit-learn"


def _predictions(data: Data, method: str, repeats: int, **options: Any) -> pd.DataFrame:
    result = og.evaluate(data.store, methods=method, repeats=repeats, device=data.device.name, **options)
    return result.predictions


def _command(data: Data, method: str, *words: object) -> Timing:
    """The whole process, with its predictions as the result."""
    timing = data.run("evaluate", "--method", method, "--no-report", *words)
    require_learned(data.predictions())
    return replace(timing, result=data.predictions())


def _held_out(data: Data, predictions: pd.DataFrame) -> list[np.ndarray]:
    folds = predictions.groupby(["repeat", "fold"])["sample"]
    return [np.isin(data.cohort.sample_ids, samples) for _, samples in folds]


def _expert(data: Data, repeats: int) -> Timing:
    """On all of our folds. It has no safeguards, so its margins are compared with ours without them."""
    plain = _predictions(data, "svm", repeats, **PAPERS_PROTOCOL)
    peer = timed(partial(peers.expert_svm, data.counts, data.tumor, _held_out(data, plain)))
    require_close(plain["score"], np.concatenate(peer.result), 5e-3)
    return peer


def _naive_folds(data: Data, predictions: pd.DataFrame, *, denoise: bool) -> tuple[Timing, int]:
    """The naive script's time on the first of our folds together, and how many of them it ran."""
    n_run = 1 if data.quick or data.shape[0] > 1000 else 2
    tests = _held_out(data, predictions)[:n_run]
    peer = timed(lambda: [peers.svm_fold(data.logs, data.tumor, test, denoise=denoise) for test in tests])
    theirs = np.concatenate(peer.result)
    ours, truth = (predictions[column][: len(theirs)] == "tumor" for column in ("predicted", "label"))
    require(np.mean(ours == truth) >= np.mean(theirs == truth) - 0.1, "less accurate than the peer")
    return peer, n_run


def svm(data: Data) -> Iterator[Row]:
    repeats = 5 if data.headline else 1
    name = "evaluate svm, 5 × 5 folds" if data.headline else "evaluate svm, 5 folds"
    ours = timed(partial(_predictions, data, "svm", repeats))
    require_learned(ours.result)
    yield Row(name, ours, _EXPERT, _expert(data, repeats), data.gram_floor, ratio=1)
    if data.headline:
        naive, n_run = _naive_folds(data, ours.result, denoise=False)
        yield Row(name, ours, f"{_NAIVE_SVM} on one core", naive.scaled(n_run, 5 * repeats))


def dca_svm(data: Data) -> Iterator[Row]:
    repeats = 5 if data.shape[0] < 2000 else 1
    name = f"evaluate dca-svm, {repeats} × 5 folds"
    ours = timed(partial(_predictions, data, "dca-svm", repeats))
    require_learned(ours.result, WELL_ABOVE_CHANCE)
    naive, n_run = _naive_folds(data, ours.result, denoise=True)
    if data.headline:
        yield Row(name, ours, f"{_EXPERT}, with no DCA", _expert(data, repeats), data.gram_floor)
    limit = 2 if data.device.is_cuda and data.shape == EXONS else None
    yield Row(name, ours, _NAIVE_DCA, naive.scaled(n_run, 5 * repeats), data.gram_floor, seconds=limit)


def one_method(data: Data) -> Iterator[Row]:
    """The targets that were set for single methods at exon scale, most of them against the naive script."""
    ours = _command(data, "dca-svm")
    naive, n_run = _naive_folds(data, ours.result, denoise=True)
    imports = python("-c", "import pandas, pywt, sklearn.decomposition, sklearn.svm")
    whole = naive.scaled(n_run, 25)
    yield Row(
        "`evaluate` dca-svm, 5 × 5 folds",
        ours,
        f"{_NAIVE_DCA}, with imports",
        replace(whole, seconds=whole.seconds + imports.seconds),
        ratio=data.target(150),
        megabytes=data.target(400),
    )
    longer = _command(data, "dca-svm", "--repeats", 30)
    require_close(longer.result["score"][: len(ours.result)], ours.result["score"], 1e-6)
    name = "`evaluate` dca-svm, 30 × 5 folds"
    yield Row(name, longer, _NAIVE_DCA, naive.scaled(n_run, 150), ratio=data.target(750))
    yield Row(
        "`evaluate` auto, 5 × 5 folds",
        _command(data, "auto"),
        f"two folds of {_NAIVE_DCA}",
        naive.scaled(n_run, 2),
        ratio=data.target(1),
        megabytes=data.target(1500),
    )

    warm = timed(partial(_predictions, data, "svm", 1))
    require_learned(warm.result)
    yield Row("evaluate svm, 5 folds", warm, floor=data.gram_floor, gram_products=data.target(1.5))

    permuted = _command(data, "svm", "--repeats", 1, "--permutations", 1000)
    test = json.loads((data.path(".out") / "metrics.json").read_text())["permutations"]["svm"]
    require(abs(np.mean(test["permuted"]) - 0.5) < 0.02, "permuted labels do not score chance")
    naive, n_run = _naive_folds(data, permuted.result, denoise=False)
    name = "`evaluate` svm, 1,000 permutations"
    yield Row(name, permuted, f"five folds of {_NAIVE_SVM}", naive.scaled(n_run, 5), ratio=data.target(1))
