"""What `--recentre` learns from a new cohort."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Centring(NamedTuple):
    """The cohort's mean of each feature, and the one factor that gives its deviations training's spread."""

    means: np.ndarray
    stretch: float

    @classmethod
    def of(
        cls, parts: Iterable[tuple[np.ndarray, np.ndarray]], n_features: int, spread: float | None
    ) -> "Centring":
        """From blocks of samples × columns, each with the columns that it has values for.

        The first `n_features` columns are the features. The rest are landmarks, whose `spread` in training is given.
        """
        counts = sums = squares = np.zeros(1)
        for values, present in parts:
            counts = counts + present * len(values)
            sums = sums + present * values.sum(axis=0)
            squares = squares + present * (values**2).sum(axis=0)
        means = sums / np.maximum(counts, 1)
        if spread is None:
            return cls(means, 1.0)
        variances = squares / np.maximum(counts, 1) - means**2
        variance = variances[n_features:].mean(where=counts[n_features:] > 0)
        return cls(means[:n_features], spread / np.sqrt(variance) if variance > 1e-12 else 0.0)
