"""A matrix on an engine, with the summaries that have been made of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.engine.stream import Engine, Summary
from omicsgpu.messages import notice
from omicsgpu.primitives.eigen import double_centred
from omicsgpu.study.transform import Transform

T = TypeVar("T")


@dataclass(eq=False)
class Study:
    """A matrix, the engine that streams it, and the summaries made so far. It holds no outcomes.

    Attributes:
        unranked: the study of the input values, where `source` holds their ranks or their exon usage.
        usage_pseudocount: None unless `source` holds usage; then what the input gained before any logs were taken.
    """

    source: Source
    engine: Engine
    unranked: "Study | None" = None
    notices: list[str] = field(default_factory=list)
    _made: dict[Summary[Any], Any] = field(default_factory=dict)
    _grams: dict[float | None, dict[Summary[Any], Any]] = field(default_factory=dict)
    usage_pseudocount: float | None = None

    @property
    def holds_usage(self) -> bool:
        return self.usage_pseudocount is not None

    @property
    def as_read(self) -> "Study":
        """The study of the input values."""
        return self.unranked or self

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """On a worker, a study has its summaries and that worker's device."""
        engine = Engine(self.engine.working_device)
        return Study, (
            self.source,
            engine,
            self.unranked,
            [],
            self._made,
            self._grams,
            self.usage_pseudocount,
        )

    def _shelf(self, summary: Summary[Any]) -> dict[Summary[Any], Any]:
        """A Gram matrix belongs to no fold, so all forks of a study share it."""
        if isinstance(summary, GramSummary):
            return self._grams.setdefault(self.source.common_depth, {})
        return self._made

    def has(self, summary: Summary[Any]) -> bool:
        return summary in self._shelf(summary)

    def prepare(self, summaries: Iterable[Summary[Any]]) -> None:
        """Make, in one pass, those summaries that have not been made."""
        missing = [summary for summary in dict.fromkeys(summaries) if not self.has(summary)]
        if missing:
            for summary, made in zip(missing, self.engine.summarise(self.source, missing), strict=True):
                self._shelf(summary)[summary] = made

    def summary(self, summary: Summary[T]) -> T:
        self.prepare([summary])
        return self._shelf(summary)[summary]

    def scan(self, summary: Summary[T], features: np.ndarray, description: str) -> T:
        """A summary of the features at some rising positions, which is not kept."""
        return self.engine.summarise(self.source.features(features), [summary], description)[0]

    def fork(self) -> "Study":
        """A study that starts with these summaries, and takes the ones that it adds with it when it goes."""
        unranked = None if self.unranked is None else self.unranked.fork()
        return replace(self, unranked=unranked, _made=dict(self._made))

    def thinned(self, depth: float | None) -> "Study":
        """The study of the same counts, thinned to a common depth. Usage stays as it is: only its counts are."""
        if depth == self.as_read.source.common_depth:
            return self
        if self.unranked is not None:
            return replace(self, unranked=self.unranked.thinned(depth), _made={})
        return replace(self, source=self.source.thinned(depth), _made={})

    def without_logs(self) -> "Study":
        """A new study that gives the input values as they are, since it takes them for logs already."""
        return Study(replace(self.source, scale="log", library_size=None), self.engine)

    def notify(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(notice(message))


def _of_values(transform: Transform, function: Callable[[slice, Array], T], chunk: Chunk) -> T:
    return function(chunk.span, transform.apply(chunk.logs()))


def _weighted_sums(weights: np.ndarray, span: slice, values: Array) -> np.ndarray:
    return to_host(values @ device_of(values).put(weights))


@dataclass(frozen=True, eq=False)
class Samples:
    """All of a study's samples, as one fitted transform gives them. The default transform changes nothing."""

    study: Study
    transform: Transform = field(default_factory=Transform)

    @classmethod
    def of_logs(cls, logs: np.ndarray, engine: Engine) -> "Samples":
        """From features × samples that are ready for a method."""
        return cls(Study(Source(logs), engine))

    def __len__(self) -> int:
        return self.study.source.n_samples

    def values(self, features: np.ndarray) -> np.ndarray:
        """Samples × these features, on the host."""
        source = self.study.source
        wanted, order = np.unique(features, return_inverse=True)
        raw = to_host(source.features(wanted).values[:])[order]
        return self.transform.apply(source.logs(raw)).T

    def gram(self, summary: GramSummary, positions: np.ndarray | None = None) -> Array:
        """The inner products of some samples, or all, on the device. A centred summary is centred on these."""
        device = self.study.engine.device
        products = self.transform.products(self.study.summary(summary).on(device))
        gram = products.shared
        if positions is not None or products.left is not None:
            positions = np.arange(len(self)) if positions is None else positions
            gram = products.among(device.put(positions[None]))[0]
        return double_centred(gram) if summary.centred else gram

    def chunks(self, function: Callable[[slice, Array], T], description: str) -> Iterable[T]:
        """`function(span, values)` of every chunk, with values as features × samples. Results are on the host."""
        of_chunk = partial(_of_values, self.transform, function)
        return self.study.engine.chunks(self.study.source, of_chunk, description)

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Features × outputs: sums of the samples, weighted by each column of `weights`."""
        result = np.empty((self.study.source.n_features, weights.shape[1]))
        start = 0
        for part in self.chunks(partial(_weighted_sums, weights), "Weighting features"):
            result[start : start + len(part)] = part
            start += len(part)
        return result
