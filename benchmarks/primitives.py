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


def voom(data: Data) -> Iterator[Row]:
    counts = data.counts
    ours = timed(lambda: og.Voom("tmm", device=data.device.name).weights(counts, data.tumor))
    if peer := peers.r_voom(data.counts, data.tumor, data.scratch):
        require_close(ours.result, peer[0], 1e-6)
        target = 5 if data.counts.size > 10**7 else None
        yield Row("voom with TMM and weights", ours, "edgeR + limma", Timing(None, peer[1]), ratio=target)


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
