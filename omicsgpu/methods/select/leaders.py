"""The best-scoring features of many lists at once, found in one pass. Only the best leave the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from omicsgpu.device.arrays import CPU, Array, Device, device_of
from omicsgpu.engine.source import Chunk, Source
from omicsgpu.methods.select.base import NO_FEATURE

EXCLUDED = -np.inf
"""The score of a feature that a list may not have."""


@dataclass(frozen=True, eq=False)
class Leaders:
    """Entries of all the lists together: each one's list, its feature's row among those scored, and its score."""

    lists: Array
    rows: Array
    scores: Array

    def on(self, device: Device) -> "Leaders":
        return Leaders(device.put(self.lists), device.put(self.rows), device.put(self.scores))

    def take(self, entries: Array) -> "Leaders":
        return Leaders(self.lists[entries], self.rows[entries], self.scores[entries])

    def joined(self, other: "Leaders") -> "Leaders":
        join = device_of(self.lists).xp.concatenate
        return Leaders(
            join([self.lists, other.lists]), join([self.rows, other.rows]), join([self.scores, other.scores])
        )

    def starts(self, n_lists: int) -> Array:
        """Where each list starts, and where the last ends, once the entries are in the order of their lists."""
        xp = device_of(self.lists).xp
        return xp.searchsorted(self.lists, xp.arange(n_lists + 1))

    def best_first(self) -> "Leaders":
        """In the order of the lists, and within each by falling score."""
        xp = device_of(self.lists).xp
        n_entries = len(self.lists)
        by_score = xp.argsort(-self.scores)
        # Two plain sorts are several times faster than `lexsort`, on either device.
        keys = xp.sort(self.lists[by_score] * n_entries + xp.arange(n_entries))
        return self.take(by_score[keys % max(n_entries, 1)])


@dataclass(eq=False)
class Race:
    """Keeps the `length` best entries of each list, with any that tie for its last place.

    `bars` are scores that each list's last place is known to reach. They rise as entries are pruned, so
    most features are dropped by one comparison. Threads may share a race: a stale bar only lets in more.
    """

    n_lists: int
    length: int
    bars: Array = field(init=False)

    def __post_init__(self) -> None:
        self.bars = np.full(self.n_lists, np.finfo(np.float64).min)

    def entrants(self, first_row: int, scores: Array) -> Leaders:
        """The entries that reach the bars, among scores that are lists × consecutive rows."""
        device = device_of(scores)
        places = device.xp.flatnonzero(scores >= device.put(self.bars)[:, None])
        lists = places // scores.shape[1]
        columns = places - lists * scores.shape[1]
        return Leaders(lists, first_row + columns, scores[lists, columns])

    def merge(self, total: Leaders, part: Leaders) -> Leaders:
        both = total.joined(part)
        return self.pruned(both) if len(both.lists) > 2 * self.n_lists * self.length else both

    def pruned(self, leaders: Leaders) -> Leaders:
        """The entries that can still lead, best first."""
        if not len(leaders.lists):
            return leaders
        device = device_of(leaders.lists)
        leaders = leaders.best_first()
        starts = leaders.starts(self.n_lists)
        last_places = starts[:-1] + (self.length - 1)
        last_scores = leaders.scores[device.xp.minimum(last_places, len(leaders.lists) - 1)]
        bars = device.xp.where(last_places < starts[1:], last_scores, EXCLUDED)
        bars = device.xp.maximum(bars, device.put(self.bars))
        self.bars = bars
        return leaders.take(device.xp.flatnonzero(leaders.scores >= bars[leaders.lists]))

    def top_lists(self, leaders: Leaders, features: np.ndarray, source: Source) -> np.ndarray:
        """Lists × the best of `features`, on the host, padded with `NO_FEATURE`. Ties break on feature ID."""
        leaders = self.pruned(leaders).on(CPU)
        distinct, place = np.unique(leaders.rows, return_inverse=True)
        id_order = source.id_order(features[distinct])[place]
        leaders = leaders.take(np.lexsort((id_order, -leaders.scores, leaders.lists)))
        ranks = np.arange(len(leaders.lists)) - leaders.starts(self.n_lists)[leaders.lists]
        kept = ranks < self.length
        lists = np.full((self.n_lists, ranks[kept].max(initial=-1) + 1), NO_FEATURE)
        lists[leaders.lists[kept], ranks[kept]] = features[leaders.rows[kept]]
        return lists


@dataclass(frozen=True, eq=False)
class LeadersSummary:
    """`scores` gives a chunk's in pieces: a span of the rows, and lists × those rows."""

    race: Race
    scores: Callable[[Chunk], Iterator[tuple[slice, Array]]]

    def of(self, chunk: Chunk) -> Leaders:
        entrants = (self.race.entrants(span.start, scores) for span, scores in self.scores(chunk))
        return reduce(self.race.merge, entrants)

    def merge(self, total: Leaders, part: Leaders) -> Leaders:
        return self.race.merge(total, part)


def in_turn(lists: np.ndarray) -> np.ndarray:
    """Each problem's panel, taking from each of its lists in turn the best feature not yet taken.

    `lists` are problems × lists × features, best first. A problem's lists are equally long before padding.

    >>> in_turn(np.array([[[7, 8, 5], [7, 9, 8]], [[1, 2, NO_FEATURE], [1, 2, NO_FEATURE]]])).tolist()
    [[7, 9, 8], [1, 2, -1]]
    """
    if lists.shape[1] == 1 or not lists.size:
        return lists[:, 0]
    from omicsgpu.primitives.turns import take_turns  # Numba is slow to import.

    panels = np.full(lists.shape[::2], NO_FEATURE)
    take_turns(np.ascontiguousarray(lists), np.full(lists.max() + 1, -1), panels)
    return panels
