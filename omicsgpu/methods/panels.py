"""Each problem's values on a panel of its own, from as few reads of the matrix as memory allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.device.memory import pass_bytes
from omicsgpu.study.folds import Folds

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class _Read:
    """The log values (features × samples) that some problems need, and each problem's rows in them."""

    problems: slice
    logs: Array
    rows: Array


def _reads(folds: Folds, features: Array, start: int, stop: int) -> Iterator[_Read]:
    source = folds.study.source
    device = folds.device
    # The last place takes the padding, which is −1.
    needed = device.xp.zeros(source.n_features + 1, bool)
    needed[features[start:stop]] = True
    # With nothing but padding, one feature is read all the same. An `if` would wait for the GPU.
    needed[0] |= ~needed[:-1].any()
    wanted = to_host(device.xp.flatnonzero(needed[:-1]))
    if stop - start > 1 and 12 * len(wanted) * source.n_samples > pass_bytes(device):
        middle = (start + stop) // 2
        yield from _reads(folds, features, start, middle)
        yield from _reads(folds, features, middle, stop)
        return
    rows = device.xp.minimum(needed.cumsum() - 1, len(wanted) - 1)[features[start:stop]]
    raw = device.xp.ascontiguousarray(device.put(source.features(wanted).values[:]))
    yield _Read(slice(start, stop), source.logs(raw), rows)


def _on_batch(function: Callable[[Folds, slice, Array], R], read: _Read, batch: Folds, span: slice) -> R:
    logs = batch.device.put(read.logs)
    values = batch.transform.apply(logs.take(device_of(logs).put(read.rows[span]), axis=0))
    first = read.problems.start
    return function(batch, slice(first + span.start, first + span.stop), values)


def each_on_panels(
    folds: Folds,
    features: Array,
    function: Callable[[Folds, slice, Array], R],
    description: str,
    *,
    bytes_each: int,
) -> list[R]:
    """As `Folds.each`, and `function` also gets the batch's values: problems × panel × samples, its own to change.

    `features` are problems × panel. Where one is `NO_FEATURE`, the values are finite and mean nothing.
    """
    results = []
    for read in _reads(folds, folds.device.put(features), 0, len(folds)):
        on_batch = partial(_on_batch, function, read)
        results += folds.take(read.problems).each(on_batch, description, bytes_each=bytes_each)
    return results
