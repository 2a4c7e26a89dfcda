"""The array functions and estimators, each beside its peers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pywt
from scipy.stats import zscore
from sklearn.gaussian_process import GaussianProcessClassifier, kernels

import omicsgpu as og
from benchmarks import peers
from benchmarks.harness import Data, Row, Timing, require, require_close, timed, timed_at_best
from omicsgpu.data.design import design_of
from omicsgpu.device.threads import core_count
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.methods.select.gra import GRA
from omicsgpu.study.folds import Folds
from omicsgpu.study.splits import repeated_folds
from omicsgpu.study.study import Study
from omicsgpu.transforms.normalisation import PerMillion


def levels(data: Data) -> int:
    return min(7, (data.shape[0] - 1).bit_length())


def wavelets(data: Data) -> Iterator[Row]:
    for axis, X in ((0, data.logs), (1, np.ascontiguousarray(data.logs.T))):
        settings = {"wavelet": "db8", "mode": "symmetric", "axis": axis}
        floor = timed(partial(np.copyto, np.empty_like(X), X)).seconds
        ours, peer = (timed(partial(f.wavedec, X, level=levels(data), **settings)) for f in (og, pywt))
        for actual, expected in zip(ours.result, peer.result, strict=True):
            require_close(actual, expected, 1e-5)
        yield Row(f"wavedec, axis {axis}", ours, "PyWavelets", peer, floor, ratio=data.target(2.5))
        back, peer = (timed(partial(f.waverec, ours.result, **settings)) for f in (og, pywt))
        require_close(back.result, peer.result, 1e-5)
        yield Row(f"waverec, axis {axis}", back, "PyWavelets", peer, floor)
    if data.shape[0] > 200 and X.size < 10**8 and peers.installed("ptwt"):
        import ptwt
        import torch

        peer = timed(lambda: ptwt.wavedec(torch.from_numpy(X), "db8", mode="symmetric", level=levels(data)))
        require_close(ours.result[-1], peer.result[-1].numpy(), 1e-5)
        yield Row("wavedec, axis 1", ours, "ptwt", peer, floor)


def dca(data: Data) -> Iterator[Row]:
    ours = timed(partial(og.dca, data.logs, order="given", device=data.device.name))
    peer = timed(lambda: peers.dca(data.logs))
    # The peer's randomised PCA only approaches the first component of the fine bands, whose spectrum is flat.
    shown = slice(None, None, 1 + data.shape[1] // 5000)
    deviations = [(X - data.logs.mean(axis=0))[:, shown].ravel() for X in (ours.result, peer.result)]
    require(np.corrcoef(*deviations)[0, 1] > 0.95, "DCA differs from the peer's")
    yield Row("dca", ours, "PyWavelets + PCA", peer, data.gram_floor, ratio=data.target(5))


def feature_scores(data: Data) -> Iterator[Row]:
    ours = timed(partial(og.feature_scores, data.logs, data.tumor, device=data.device.name))
    # In one call, SciPy needs about 80 bytes for each value.
    whole = {"SciPy": peers.two_sample_tests} if data.logs.size < 2.5e8 else {}
    for name, tests in {**whole, "SciPy in blocks, on all cores": peers.two_sample_tests_in_blocks}.items():
        peer = timed(partial(tests, data.logs, data.tumor))
        require_close(ours.result["ttest"], peer.result[0], 1e-4)
        require_close(ours.result["roc"], peer.result[1], 1e-6)
        yield Row("feature_scores", ours, name, peer, ratio=data.target(25) if name in whole else None)
    if peers.installed("illico"):
        peer = timed(lambda: peers.illico_auc(data.logs, data.tumor, core_count()))
        require_close(ours.result["roc"], peer.result, 1e-6)
        yield Row("feature_scores", ours, "illico", peer, ratio=data.target(2))


def selection(data: Data) -> Iterator[Row]:
    design = design_of(data.cohort)
    splits = repeated_folds(design.labels, design.groups, n_folds=5, repeats=30, seed=0)

    def select() -> np.ndarray:
        study = Study(Source.of(design.cohort), Engine(data.device))
        return GRA().select(Folds.of(study, PerMillion(), design.labels, design.groups, splits.train), 10)

    ours, train = timed(select), splits[0].train
    peer = timed(lambda: peers.two_sample_tests_in_blocks(data.logs[train], data.tumor[train]))
    leaders = np.argsort(-peer.result[0])[:30], np.argsort(-peer.result[1])[:30]
    require(np.isin(ours.result[0], np.concatenate(leaders)).mean() >= 0.8, "the top 10 are not SciPy's best")
    name = "top 10 by GRA, 30 × 5 folds"
    yield Row(
        name,
        ours,
        "SciPy in blocks, on all cores, 1 fold × 150",
        peer.times(150),
        ratio=data.target(100),
        megabytes=data.target(1000),
    )


def voom(data: Data) -> Iterator[Row]:
    counts = data.counts
    ours = timed(lambda: og.Voom("tmm", device=data.device.name).weights(counts, data.tumor))
    if peer := peers.r_voom(data.counts, data.tumor, data.scratch):
        require_close(ours.result, peer[0], 1e-6)
        target = 5 if data.counts.size > 10**7 else None
        yield Row("voom with TMM and weights", ours, "edgeR + limma", Timing(None, peer[1], 0), ratio=target)


def gaussian_process(data: Data) -> Iterator[Row]:
    """On ten features of this many samples, with classes from equal to separable."""
    rng, y = np.random.default_rng(0), np.arange(data.shape[0]) % 3 == 0
    for shift in (0.7,) if data.quick else (0, 0.7, 2):
        X, name = (
            zscore(rng.standard_normal(data.shape) + shift * y[:, None]),
            f"GPClassifier.fit, classes {shift} SD apart",
        )
        ours = timed(lambda X=X: og.GPClassifier(priors="training", device=data.device.name).fit(X, y))  # type: ignore[misc]
        probabilities = ours.result.predict_proba(X)[:, 1]
        peer = timed_at_best(
            partial(GaussianProcessClassifier(kernels.ConstantKernel() * kernels.RBF(4)).fit, X, y)
        )
        # Laplace's approximation is far less sure than EP where the classes separate, so the calls are compared.
        theirs = peer.result.predict_proba(X)[:, 1]
        require(np.mean((probabilities > 0.5) == (theirs > 0.5)) > 0.85, "calls other classes than Laplace")
        yield Row(name, ours, "scikit-learn's Laplace", peer, ratio=data.target(1, (700, 10)))
        # GPy runs EP once, at its starting hyperparameters. With few samples that is far from the optimum.
        if data.shape[0] > 100 and not data.quick and peers.installed("GPy"):
            peer = timed_at_best(partial(peers.gpy_probabilities, X, y))
            require(np.abs(probabilities - peer.result).mean() < 0.1, "differs from GPy")
            yield Row(name, ours, "GPy's EP", peer, ratio=data.target(10, (700, 10)))
