"""Centring each batch on its training samples. No label takes part, so the batch cannot stand in for the class.

A training sample loses all of its batch's offset, which leaves a classifier nothing of the batches to learn.
Any other sample loses that offset times its *reliability*. A small batch's mean is mostly its few samples' own
noise and classes, and taking all of it off would blur a real effect.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from omicsgpu.data.matrix import spans
from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.engine.gram import Gram, GramSummary
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Samples
from omicsgpu.study.transform import Transform

_MOST_NOISE = 1e9


def n_terms(batches: np.ndarray) -> int:
    """See `Transform.n_terms`."""
    return 2 * (int(batches.max()) + 1)


@dataclass(frozen=True, eq=False)
class BatchCentring(Transform):
    """Takes each batch's offset off its samples, after the normalisation `first`.

    Attributes:
        first: the normalisation that comes before.
        batches: each sample's batch, from 0.
        train: problems × samples.
        noise: for each problem, the variance within batches over that between them.
    """

    first: Transform
    batches: np.ndarray
    train: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, folds: Folds, batches: np.ndarray) -> "BatchCentring":
        centring = cls(folds.transform, batches, folds.train, np.zeros(len(folds)))
        products = folds.products(GramSummary())
        cuts = spans((len(folds), centring.n_terms * len(batches)))
        noise = [centring.take(cut)._noise(products.take(cut)) for cut in cuts]
        return replace(centring, noise=np.concatenate(noise))

    def _noise(self, products: InnerProducts) -> np.ndarray:
        """By a one-way analysis of variance, summed over the features."""
        put = device_of(products.shared).put
        averaging = put(self.averaging)
        between = (to_host((products.times(averaging) * averaging).sum(axis=2)) * self._sizes).sum(axis=1)
        total = to_host(products.squared_distances(put(self._shares))).sum(axis=1, where=self.train)
        n_samples = self.train.sum(axis=1)
        n_batches = np.count_nonzero(self._sizes, axis=1)
        within = np.maximum(total - between, 0) / np.maximum(n_samples - n_batches, 1)
        excess = between - (n_batches - 1) * within
        weight = n_samples - (self._sizes**2).sum(axis=1) / n_samples
        return within * weight / np.maximum(excess, within * weight / _MOST_NOISE + 1e-300)

    @property
    def n_terms(self) -> int:
        return n_terms(self.batches)

    @cached_property
    def _members(self) -> np.ndarray:
        """Batches × samples."""
        return self.batches == np.arange(self.batches.max() + 1)[:, None]

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Problems × batches: the numbers of training samples."""
        return self.train.astype(np.float64) @ self._members.T

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.train / self.train.sum(axis=1, keepdims=True)

    @property
    def reliabilities(self) -> np.ndarray:
        """Problems × batches. One more sample in the denominator keeps a large batch effect from making it 1."""
        return self._sizes / (self._sizes + 1 + self.noise[:, None])

    @cached_property
    def _losses(self) -> np.ndarray:
        """Problems × samples: the share of its batch's offset that each sample loses."""
        return np.where(self.train, 1.0, self.reliabilities[:, self.batches])

    @property
    def averaging(self) -> np.ndarray:
        """Problems × batches × samples: the weights that give a batch's offset from the mean of all in training."""
        own = self._members * self.train[:, None, :] / np.maximum(self._sizes, 1)[:, :, None]
        return own - self._shares[:, None, :] * (self._sizes > 0)[:, :, None]

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """A and B, both problems × batches × samples, such that values lose `values @ A.T @ B`."""
        return self.averaging, self._members * self._losses[:, None, :]

    def take(self, problems: np.ndarray | slice) -> "BatchCentring":
        return BatchCentring(
            self.first.take(problems), self.batches, self.train[problems], self.noise[problems]
        )

    def within(self, parents: np.ndarray | slice, train: np.ndarray) -> Transform:
        """Samples that were centred together would tell of each other, so each inner fold is centred anew."""
        return replace(self.take(parents), train=train)

    def runs(self, n_problems: int) -> list[slice]:
        return [slice(problem, problem + 1) for problem in range(n_problems)]

    def apply(self, logs: Array) -> Array:
        values = self.first.apply(logs)
        averaging, losing = map(device_of(values).put, self._factors)
        if values.ndim == 2:
            values -= values @ averaging[0].T @ losing[0]
        else:
            values -= values @ averaging.transpose(0, 2, 1) @ losing
        return values

    def levelled(self, values: Array) -> Array:
        """Centring moves a feature's zeros to another place in each batch, which a curve would turn into an offset."""
        averaging, losing = map(device_of(values).put, self._factors)
        return values - values @ averaging.transpose(0, 2, 1) @ losing

    def sums(self, logs: Array, weights: Array) -> Array:
        averaging, losing = map(device_of(logs).put, self._factors)
        return self.first.sums(logs, weights - weights @ losing.transpose(0, 2, 1) @ averaging)

    def square_sums(self, logs: Array, weights: Array) -> Array:
        """A batch at a time, so that the products do not grow with the number of batches."""
        device = device_of(logs)
        result = self.first.square_sums(logs, weights)
        means = self.first.sums(logs, device.put(self._shares[:, None]))
        for batch, members in enumerate(map(np.flatnonzero, self._members)):
            columns = device.put(members)
            shares = device.put(
                self.train[:, None, members] / np.maximum(self._sizes[:, batch, None, None], 1)
            )
            losses = device.put(self._losses[:, None, members])
            losing = weights.take(columns, axis=2) * losses
            both = device.xp.concatenate([shares, -2 * losing], axis=1)
            sums = self.first.among(members).sums(logs.take(columns, axis=1), both)
            offsets = sums[:, :1] - means
            result += offsets * (sums[:, 1:] + offsets * (losing * losses).sum(axis=2, keepdims=True))
        return result

    def products(self, gram: Gram) -> InnerProducts:
        first = self.first.products(gram)
        device = device_of(first.shared)
        averaging, losing = map(device.put, self._factors)
        crossed = first.times(averaging)
        crossed -= crossed @ averaging.transpose(0, 2, 1) @ losing / 2
        left = [losing, crossed]
        right = [-crossed, -losing]
        if first.left is not None:
            left.append(first.left)
            right.append(first.right)
        return InnerProducts(first.shared, *(device.xp.concatenate(side, axis=1) for side in (left, right)))


def uncentred(samples: Samples) -> Samples:
    """The samples as they are before any batch is centred."""
    transform = samples.transform
    return Samples(samples.study, transform.first) if isinstance(transform, BatchCentring) else samples
