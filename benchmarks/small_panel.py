"""Method `panel`, beside one Gram product and beside the usual way to a sparse signature."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import omicsgpu as og
from benchmarks import glmnet
from benchmarks.harness import Data, Row, Timing, require, require_learned, timed

_N_FOLDS = 25


def panel(data: Data) -> Iterator[Row]:
    name = "evaluate panel, 5 × 5 folds"
    ours = timed(lambda: og.evaluate(data.store, methods="panel", device=data.device.name).predictions)
    require_learned(ours.result)
    product = Timing(None, data.gram_floor, 0)
    yield Row(name, ours, "one float64 Gram product", product, data.gram_floor, data.target(1 / 3))
    if not glmnet.is_installed():
        print(f"  ({glmnet.ABSENT})")
        return
    first = ours.result.query("repeat == 1 and fold == 1")
    held_out = np.isin(data.cohort.sample_ids, first["sample"])
    peer = glmnet.cv_glmnet(data.logs, data.tumor.astype(int), np.arange(len(held_out)), ~held_out[None])
    our_accuracy = balanced_accuracy_score(first["label"], first["predicted"])
    their_accuracy = balanced_accuracy_score(data.tumor[held_out], peer.result[:, 1] > 0.5)
    require(abs(our_accuracy - their_accuracy) <= 0.15, "its accuracy is unlike cv.glmnet's")
    yield Row(name, ours, "cv.glmnet, scaled from 1 fold", peer.times(_N_FOLDS), ratio=data.target(200))
