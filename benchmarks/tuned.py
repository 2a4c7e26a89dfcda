"""Methods `auto` and `panel`, beside the usual way to a tuned model and a sparse signature."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import omicsgpu as og
from benchmarks import glmnet
from benchmarks.harness import Data, Row, Timing, require, require_learned, timed

_N_FOLDS = 25


def _first_fold(timing: Timing) -> pd.DataFrame:
    return timing.result.predictions.query("repeat == 1 and fold == 1")


def _glmnet_fold(data: Data, folds: list[pd.DataFrame]) -> Timing:
    """Its time on one fold, of which `folds` has each of our methods' predictions."""
    held_out = np.isin(data.cohort.sample_ids, folds[0]["sample"])
    peer = glmnet.cv_glmnet(data.logs, data.tumor.astype(int), np.arange(len(held_out)), ~held_out[None])
    their_accuracy = balanced_accuracy_score(data.tumor[held_out], peer.result[:, 1] > 0.5)
    for fold in folds:
        our_accuracy = balanced_accuracy_score(fold["label"], fold["predicted"])
        require(abs(our_accuracy - their_accuracy) <= 0.15, "its accuracy is unlike cv.glmnet's")
    return peer


def auto_and_panel(data: Data) -> Iterator[Row]:
    timings = {}
    for method in ("auto", "panel"):
        timings[method] = timed(partial(og.evaluate, data.store, methods=method, device=data.device.name))
        require_learned(timings[method].result.predictions)
    peer = None
    if glmnet.is_installed():
        peer = _glmnet_fold(data, [_first_fold(ours) for ours in timings.values()]).scaled(1, _N_FOLDS)
    else:
        print(f"  ({glmnet.ABSENT})")
    for method, ours in timings.items():
        is_panel = method == "panel"
        yield Row(
            f"evaluate {method}, 5 × 5 folds",
            ours,
            "cv.glmnet on one core",
            peer,
            data.gram_floor,
            ratio=data.target(200) if is_panel and peer else None,
            gram_products=data.target(3) if is_panel else None,
        )
