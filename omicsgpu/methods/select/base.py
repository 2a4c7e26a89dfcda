"""What a selector gives, and the pieces in which selectors score a chunk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.data.outcome import HELD_OUT
from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.memory import allowance, budget
from omicsgpu.engine.source import Chunk
from omicsgpu.engine.stream import Summary
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.contrasts import CLASS, REST
from omicsgpu.study.folds import Folds
from omicsgpu.study.transform import Transform

T = TypeVar("T")

NO_FEATURE = -1
"""What pads a panel that is shorter than the longest."""

_PIECE_BYTES = {"cpu": 1 << 25, "cuda": 1 << 31}
_BYTES_PER_SCORE = 64
"""A score or a value, with its temporaries."""


class Selector(Protocol):
    """Selectors are hashable, and equal ones select alike."""

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        """What `select` will ask the study for, so that all methods can share one pass."""

    def select(self, folds: Folds, top: int) -> np.ndarray:
        """Problems × positions of features, on the host: best first, and padded with `NO_FEATURE`."""


@dataclass(frozen=True)
class SharedRanking:
    """A selector for panels of several sizes, which are all the start of one list of `length`."""

    selector: Selector
    length: int

    def summaries(self, folds: Folds) -> list[Summary[Any]]:
        return self.selector.summaries(folds)

    def select(self, folds: Folds, top: int) -> np.ndarray:
        return folds.once(self, lambda: self.selector.select(folds, self.length))[:, :top]


def padded(panels: Sequence[np.ndarray]) -> np.ndarray:
    """Panels of any lengths, as `Selector.select` gives them."""
    width = max(map(len, panels))
    return np.array([np.pad(panel, (0, width - len(panel)), constant_values=NO_FEATURE) for panel in panels])


def contrast_classes(n_classes: int) -> list[int]:
    """The classes that are each set against the rest. With two, one contrast says it all."""
    return [1] if n_classes == 2 else list(range(n_classes))


def contrast_membership(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """From labels (problems × samples), the rows that `Contrasts` takes, a problem's together.

    >>> contrast_membership(np.array([[0, 1, HELD_OUT, 2]]), 3).tolist()
    [[2, 1, 0, 1], [1, 2, 0, 1], [1, 1, 0, 2]]
    """
    in_class = labels[:, None] == np.array(contrast_classes(n_classes))[:, None]
    sides = np.where(in_class, np.int8(CLASS), np.int8(REST))
    return (sides * (labels != HELD_OUT)[:, None]).reshape(-1, labels.shape[1])


def pieces(chunk: Chunk, scores_per_feature: int) -> Iterator[Chunk]:
    """A chunk, cut so that neither the values nor the scores of a piece are too many."""
    n_features, n_samples = chunk.raw.shape
    if device_of(chunk.raw).is_cuda:
        room = min(_PIECE_BYTES["cuda"], budget().device // 2)
    else:
        room = allowance(_PIECE_BYTES["cpu"])
    for piece in spans((n_features, max(n_samples, scores_per_feature)), room // _BYTES_PER_SCORE):
        checkpoint()
        span = slice(chunk.span.start + piece.start, chunk.span.start + piece.stop)
        yield replace(chunk, span=span, raw=chunk.raw[piece])


@dataclass(frozen=True, eq=False)
class AlikeProblems(Generic[T]):
    """A batch, cut into runs of problems that have the same values: each run's transform, and what was made for it."""

    transforms: list[Transform]
    parts: list[T]

    @staticmethod
    def of(folds: Folds, make_part: Callable[[slice], T]) -> "AlikeProblems[T]":
        runs = folds.transform.runs(len(folds))
        transforms = [folds.transform.take(slice(run.start, run.start + 1)) for run in runs]
        return AlikeProblems(transforms, [make_part(run) for run in runs])

    def map(self, function: Callable[[Array, T], Array], chunk: Chunk, *, axis: int) -> Array:
        """`function(values, part)` of each run, joined along an axis. It may overwrite the values."""
        logs = chunk.logs()
        if len(self.parts) == 1:
            return function(self.transforms[0].apply(logs), self.parts[0])
        results = []
        for transform, part in zip(self.transforms, self.parts, strict=True):
            checkpoint()
            results.append(function(transform.apply(logs.copy()), part))
        return device_of(logs).xp.concatenate(results, axis=axis)
