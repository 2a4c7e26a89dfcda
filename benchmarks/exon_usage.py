"""What `--normalize usage` adds to a run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import omicsgpu as og
from benchmarks.harness import Data, Row, require, timed

_EXONS_PER_GENE = 10


def usage(data: Data) -> Iterator[Row]:
    """Neighbouring features are taken for a gene, so that each planted marker is an exon that leaves its gene."""
    genes = (np.arange(data.cohort.n_features) // _EXONS_PER_GENE).astype(str).astype(object)
    evaluate = partial(og.evaluate, replace(data.cohort, genes=genes), repeats=1, device=data.device.name)
    ours = timed(partial(evaluate, normalize="usage"))
    require(ours.result.metrics.loc[("auto", "auc"), "mean"] > 0.8, "usage learned nothing")
    yield Row(
        "evaluate usage, 5 folds", ours, "the same under cpm", timed(evaluate), ratio=data.target(1 / 2)
    )
