"""The commands as a user first types them: with no options, as whole processes, and with their reports."""

from collections.abc import Iterator

import pandas as pd

from benchmarks import jobs
from benchmarks.harness import Data, Row, command, require


def default_commands(data: Data) -> Iterator[Row]:
    for name in ("evaluate", "markers"):
        yield from jobs.as_command(jobs.with_defaults(name, data.shape), data)

    trained = data.run("train")
    sample = data.path(".sample.tsv")
    out = data.path(".predicted.tsv")
    pd.Series(data.counts[0], data.cohort.feature_ids, name="new").to_csv(sample, sep="\t")
    predicted = command("predict", data.path(".model.h5"), sample, "--out", out)
    called = pd.read_csv(out, sep="\t")["predicted"][0]
    require(called == data.cohort.sheet["label"][0], "a training sample is misclassified")
    yield Row("`train` defaults", trained, floor=data.gram_floor)
    yield Row(
        "`predict` one sample",
        predicted,
        floor=data.gram_floor,
        seconds=data.target(1),
        megabytes=data.target(1500),
    )
