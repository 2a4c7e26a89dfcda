"""What named batches add to the default run."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Data, Row, require, require_learned

_N_BATCHES = 20


def batches(data: Data) -> Iterator[Row]:
    """The samples are dealt to the batches in turn. Their classes lie in random order."""
    names = [f"batch{place % _N_BATCHES}" for place in range(data.cohort.n_samples)]
    sheet = pd.DataFrame({"sample": data.cohort.sample_ids, **data.cohort.sheet, "batch": names})
    path = data.path(".batches.tsv")
    sheet.to_csv(path, sep="\t", index=False)

    peer = data.run("evaluate", "--samples", path, "--batch", "none")
    uncentred = data.predictions()
    ours = data.run("evaluate", "--samples", path)
    centred = data.predictions()

    about = json.loads((data.path(".out") / "metrics.json").read_text("utf-8"))
    require(about["cohort"]["batches_centred"], "the batches were not found")
    require(not np.allclose(centred["score"], uncentred["score"]), "centring changed no score")
    require_learned(centred)
    yield Row(f"`evaluate` defaults, {_N_BATCHES} batches", ours, "the same with --batch none", peer)
