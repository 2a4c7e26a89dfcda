"""Scoring every feature, once and in every fold, beside SciPy as an expert calls it and as a novice does."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import omicsgpu as og
from benchmarks import peers
from benchmarks.alone import timed_alone
from benchmarks.harness import Data, Row, require, require_close, timed
from omicsgpu.data.design import design_of
from omicsgpu.device.choice import choose_device
from omicsgpu.device.threads import core_count
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.methods.select.gra import GRA
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import repeated_folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.normalisation import PerMillion

_PLAIN = "plain SciPy"


def _scipy_peers(data: Data) -> dict[str, Callable[..., Any]]:
    """In one call, SciPy needs about 80 bytes for each value. Only the headline pays for that."""
    in_blocks = {"SciPy in blocks, on all cores": peers.two_sample_tests_in_blocks}
    return {**in_blocks, _PLAIN: peers.two_sample_tests} if data.headline else in_blocks


def feature_scores(data: Data) -> Iterator[Row]:
    ours = timed(partial(og.feature_scores, data.logs, data.tumor, device=data.device.name))
    if peers.installed("illico"):
        peer = timed(lambda: peers.illico_auc(data.logs, data.tumor, core_count()))
        require_close(ours.result["roc"], peer.result, 1e-6)
        yield Row("feature_scores", ours, "illico", peer, ratio=data.target(2))
    for name, tests in _scipy_peers(data).items():
        peer = timed(partial(tests, data.logs, data.tumor))
        require_close(ours.result["ttest"], peer.result[0], 1e-4)
        require_close(ours.result["roc"], peer.result[1], 1e-6)
        yield Row("feature_scores", ours, name, peer, ratio=data.target(25) if name == _PLAIN else None)


def _top_ten(store: Path, device: str) -> tuple[np.ndarray, np.ndarray]:
    """The first of 150 training sets, and the features chosen in each."""
    design = design_of(og.read(store))
    splits = repeated_folds(design.labels, design.groups, n_folds=5, repeats=30, seed=0)
    study = Study(Source.of(design.cohort), Engine(choose_device(device)))
    folds = Folds.of(study, PerMillion(), design.labels, design.groups, splits.train)
    return splits[0].train, GRA().select(folds, 10)


def selection(data: Data) -> Iterator[Row]:
    ours = timed_alone(partial(_top_ten, data.store, data.device.name))
    train, chosen = ours.result
    logs = data.logs[train]
    for name, tests in _scipy_peers(data).items():
        peer = timed(partial(tests, logs, data.tumor[train]))
        leaders = [np.argsort(-scores)[:30] for scores in peer.result]
        require(np.isin(chosen[0], leaders).mean() >= 0.8, "the top 10 are not SciPy's best")
        yield Row(
            "top 10 by GRA, 30 × 5 folds",
            ours,
            name,
            peer.scaled(1, len(chosen)),
            ratio=None if name == _PLAIN else data.target(100),
            megabytes=None if name == _PLAIN else data.target(1000),
        )
