"""How often the training folds' own tests put each feature in their top.

Testing every feature in every fold would take a pass each. So one pass gives every fold a shortlist, by the
unweighted estimate from its own samples, and only the shortlist gets that fold's test.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from omicsgpu.data.design import Design
from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import device_of, to_host
from omicsgpu.differential.association import Association
from omicsgpu.differential.least_squares import LeastSquares
from omicsgpu.differential.marker_table import ranked_by_strength
from omicsgpu.differential.voom import engine_for
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import track
from omicsgpu.study.study import Samples
from omicsgpu.transforms.normalisation import depth_offsets

_SHORTLISTED = 400
_LEAST_COLUMNS = 32


def _rough_scores(solver: LeastSquares, shift: np.ndarray, weights: np.ndarray, chunk: Chunk) -> np.ndarray:
    """Features × the columns of `weights`: the size of each estimate, over the feature's residual spread."""
    device = device_of(chunk.raw)
    solver = solver.on(device)
    values = chunk.logs()
    values -= device.put(shift)
    values -= values[:, :1].copy()
    rows = solver.rows(values)
    residuals = solver.fitted(rows)
    residuals -= rows
    spreads = device.xp.linalg.norm(residuals, axis=1, keepdims=True)
    return to_host(abs(values @ device.put(weights)) / (spreads + 1e-6))


def _shortlists(
    values: Samples, features: np.ndarray, whole: Association, weights: np.ndarray, length: int
) -> np.ndarray:
    """The best of `features` × the columns of `weights`, in no order."""
    shift = depth_offsets(values)
    solver = LeastSquares.of(whole.linear)
    function = partial(_rough_scores, solver, np.zeros(len(values)) if shift is None else shift, weights)
    engine = engine_for(solver, values.study.engine)
    best = np.empty((0, weights.shape[1]), int)
    scores = np.empty(best.shape)
    start = 0
    for part in engine.chunks(values.study.source.features(features), function, "Screening in folds"):
        best = np.vstack([best, np.broadcast_to(features[start : start + len(part), None], part.shape)])
        scores = np.vstack([scores, part])
        start += len(part)
        kept = np.argpartition(-scores, min(length, len(scores)) - 1, axis=0)[:length]
        best = np.take_along_axis(best, kept, axis=0)
        scores = np.take_along_axis(scores, kept, axis=0)
    return best


def _top_of(
    values: Samples, listed: np.ndarray, samples: np.ndarray, test: Association, top: int
) -> np.ndarray:
    """The best of the features `listed`, by a test among some samples."""
    source = values.study.source
    raw = to_host(source.features(listed).values[:])[:, samples]
    shift = depth_offsets(values)
    strengths = test.strengths(Source(raw, source.scale), Engine(), None if shift is None else shift[samples])
    return listed[ranked_by_strength(strengths, source.id_order(listed))[0][:top]]


def _unsaid(message: str) -> None:
    """The notices of the whole cohort's test have been given, and those of the folds would only repeat them."""


def top_shares(
    design: Design, values: Samples, features: np.ndarray, training_sets: Sequence[np.ndarray], top: int
) -> np.ndarray:
    """For each of the cohort's features, the share of the training sets that had it in their top, among `features`."""
    n_samples = len(values)
    whole = Association.of(design, np.arange(n_samples), _unsaid)
    counts = np.zeros(design.cohort.n_features)
    for span in spans((len(training_sets), len(whole.chosen)), max(n_samples, _LEAST_COLUMNS)):
        sets = training_sets[span]
        tests = [Association.of(design, samples, _unsaid) for samples in sets]
        weights = np.zeros((n_samples, len(sets), len(whole.chosen)))
        for place, (samples, test) in enumerate(zip(sets, tests, strict=True)):
            weights[samples, place] = test.sample_weights()
        lists = _shortlists(
            values, features, whole, weights.reshape(n_samples, -1), max(_SHORTLISTED, 4 * top)
        )
        of_sets = zip(np.hsplit(lists, len(sets)), sets, tests, strict=True)
        for listed, samples, test in track(of_sets, "Testing in folds", len(sets)):
            counts[_top_of(values, np.unique(listed), samples, test, top)] += 1
    return counts / len(training_sets)
