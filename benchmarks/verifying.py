"""What a store's checksums cost, beside the same work on the same bytes unverified."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

import omicsgpu as og
from benchmarks.harness import Data, Row, require_close, timed
from omicsgpu.data.checksums import PlainFile
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.matrix import blocks, take_features
from omicsgpu.data.store import StoredMatrix
from omicsgpu.data.stored_rows import RowReader

_SCATTERED = 100


def _unverified(data: Data) -> Cohort:
    with h5py.File(data.store) as file:
        reader = RowReader(file["values"], PlainFile(data.store))
        return replace(data.cohort, values=StoredMatrix(file, reader))


def _one_pass(device: str, cohort: Cohort) -> np.ndarray:
    result = og.evaluate(cohort, methods="svm", repeats=1, device=device)
    return result.predictions["score"].to_numpy()


def _bare_read(cohort: Cohort) -> list[Any]:
    return [block[-1].max() for block in blocks(cohort.values)]


def _scattered(cohort: Cohort) -> np.ndarray:
    return take_features(cohort.values, np.linspace(0, cohort.n_features - 1, _SCATTERED, dtype=int))


def checksums(data: Data) -> Iterator[Row]:
    plain = _unverified(data)
    jobs: dict[str, Callable[[Cohort], Any]] = {
        "evaluate svm on a store": partial(_one_pass, data.device.name),
        "read a store, and do nothing with it": _bare_read,
        f"read {_SCATTERED} scattered features": _scattered,
    }
    for name, job in jobs.items():
        ours = timed(partial(job, data.cohort))
        peer = timed(partial(job, plain))
        require_close(ours.result, peer.result, 0)
        yield Row(name, ours, "unverified", peer)
    yield Row("check a store", timed(partial(og.check, data.store)))
