"""Past 2³¹ values, with many samples, and on Dask workers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import omicsgpu as og
from benchmarks import peers
from benchmarks.harness import EXONS, Data, Row, require, require_close, require_learned, timed


def under_a_cap(data: Data) -> Iterator[Row]:
    """The peer is the same command on a tenth of the features, so the target is a ratio of 1/12."""
    smaller = replace(data, shape=EXONS)
    for name in ("evaluate", "markers", "denoise"):
        words = ["--memory", "1GB", *["--no-report"] * (name != "denoise")]
        peer, ours = smaller.run(name, *words), data.run(name, *words)
        if name == "denoise":
            require(og.read(data.path(".denoised.h5")).values[-1:].all(), "the last feature was not written")
            data.path(".denoised.h5").unlink()
        elif name == "markers":
            features = pd.read_csv(data.path(".out") / "markers.tsv", sep="\t")["feature"]
            require(features.str.startswith("marker").all(), "the markers are not the planted ones")
        else:
            require_learned(data.predictions())
        yield Row(
            f"`{name}` --memory 1GB", ours, "the same at 239,886 features", peer, ratio=1 / 12, megabytes=1000
        )


def many_samples(data: Data) -> Iterator[Row]:
    for method in ("svm", "dca-svm", "auto"):
        ours = data.run("evaluate", "--method", method, "--repeats", 1, "--no-report")
        require_learned(data.predictions(), 0.9)
        yield Row(f"`evaluate` {method}, 5 folds", ours)


def workers(data: Data) -> Iterator[Row]:
    if not peers.installed("distributed"):
        return
    from omicsgpu.engine.cluster import connected

    values = data.logs[:, :60_000].astype(np.float64)
    threaded = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            threaded.append(timed(lambda: values @ values.T))
    yield Row(
        "what this machine allows: a Gram product on two threads", threaded[1], "one thread", threaded[0]
    )
    timings = []
    for n_workers in (1, 2):
        with connected(None, n_workers, data.device.name, data.device) as cluster:
            run = partial(og.evaluate, data.store, methods=["svm", "dca-svm"], scheduler=cluster.client)
            timings.append(timed(run))
    require_close(timings[1].result.predictions["score"], timings[0].result.predictions["score"], 1e-6)
    yield Row(
        "evaluate svm and dca-svm on two workers",
        timings[1],
        "one worker",
        timings[0],
        ratio=data.target(1.6),
    )
