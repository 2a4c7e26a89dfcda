"""What stands between a study's input values and the values that its methods see."""

import numpy as np

from omicsgpu.device.arrays import Array
from omicsgpu.engine.gram import Gram
from omicsgpu.engine.source import Source
from omicsgpu.engine.stream import Engine
from omicsgpu.primitives.products import InnerProducts


class Transform:
    """A change to the log values, which each problem of a batch learns from its own training samples.

    This class leaves them as they are; `omicsgpu.transforms` has the others. A transform that learns nothing
    is the same for every problem, and serves a batch of any size.
    """

    @property
    def n_terms(self) -> int:
        """How many vectors over the samples a problem adds to the shared inner products, for sizing batches."""
        return 0

    def fit(self, source: Source, engine: Engine, train: np.ndarray) -> "Transform":
        """The transform of each training set. `train` is problems × samples, true where a problem trains."""
        return self

    def take(self, problems: np.ndarray | slice) -> "Transform":
        """The fitted transform of these problems."""
        return self

    def within(self, parents: np.ndarray | slice, train: np.ndarray) -> "Transform":
        """The transform of smaller training sets, each inside one of these problems."""
        return self.take(parents)

    def among(self, samples: np.ndarray) -> "Transform":
        """The same transform of these samples alone. Only one that takes each sample alone has this."""
        return self

    def runs(self, n_problems: int) -> list[slice]:
        """The problems, cut into runs of neighbours that have the same values."""
        return [slice(0, n_problems)]

    def apply(self, logs: Array) -> Array:
        """Transform log values, which may be overwritten.

        They are problems × features × samples, or features × samples where all the problems are one run.
        """
        return logs

    def levelled(self, values: Array) -> Array:
        """Curved functions of the transformed values, with any batches level again. The argument is left as it is.

        They are problems × features × samples.
        """
        return values

    def sums(self, logs: Array, weights: Array) -> Array:
        """Weighted sums over the samples of each problem's values: problems × sums × features.

        `logs` are features × samples before the transform, and `weights` are problems × sums × samples.
        """
        n_problems, n_sums, n_samples = weights.shape
        return (weights.reshape(-1, n_samples) @ logs.T).reshape(n_problems, n_sums, len(logs))

    def square_sums(self, logs: Array, weights: Array) -> Array:
        """As `sums`, of the squared values."""
        return self.sums(logs * logs, weights)

    def products(self, gram: Gram) -> InnerProducts:
        """Each problem's inner products, from those of the log values before the transform."""
        return InnerProducts(gram.products)
