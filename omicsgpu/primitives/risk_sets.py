"""Who is still followed at each time, for many problems at once, with Breslow's handling of tied times.

It works on the host: its arrays are no larger than the labels.
"""

from functools import cached_property

import numpy as np


class RiskSets:
    """Sums over the samples that are followed at least, or at most, as long as each sample.

    Args:
        time, event: problems × samples. A sample whose time is NaN takes no part.
    """

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.takes_part = ~np.isnan(time)
        self.event = event & self.takes_part
        keys = np.where(self.takes_part, -time, np.inf)
        self._order = np.argsort(keys, axis=1, kind="stable")
        self._places = np.argsort(self._order, axis=1)
        keys = np.take_along_axis(keys, self._order, axis=1)
        positions = np.arange(keys.shape[1])
        changes = keys[:, 1:] != keys[:, :-1]
        edge = np.ones((len(keys), 1), bool)
        # In falling order of time, each sample's first and last tie.
        self._first = np.maximum.accumulate(np.where(np.hstack([edge, changes]), positions, 0), axis=1)
        ends = np.where(np.hstack([changes, edge]), positions, len(positions))
        self._last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]

    @staticmethod
    def _at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, positions if values.ndim == 2 else positions[:, None], axis=-1)

    @cached_property
    def _own_last(self) -> np.ndarray:
        return self._at(self._last, self._places)

    @cached_property
    def _own_first(self) -> np.ndarray:
        return self._at(self._first, self._places)

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each sample, the sum of `values` over those that are followed at least as long.

        `values` are problems × samples, with any middle axis, and 0 where a sample takes no part.
        """
        return self._at(self._at(values, self._order).cumsum(axis=-1), self._own_last)

    def up_to(self, values: np.ndarray) -> np.ndarray:
        """For each sample, the sum of `values` over those that are followed at most as long."""
        falling = self._at(values, self._order)
        return self._at(falling[..., ::-1].cumsum(axis=-1)[..., ::-1], self._own_first)

    def cumulative_hazard(self, risks: np.ndarray) -> np.ndarray:
        """Breslow's baseline at each sample's own time. `risks` are the exponentials of the linear predictor.

        >>> sets = RiskSets(np.array([[1.0, 2.0, 2.0, 3.0]]), np.array([[True, True, False, True]]))
        >>> sets.cumulative_hazard(np.ones((1, 4))).round(3).tolist()
        [[0.25, 0.583, 0.583, 1.583]]
        """
        totals = self.at_risk(risks * self.takes_part)
        return self.up_to(np.divide(1, totals, out=np.zeros(totals.shape), where=self.event))
