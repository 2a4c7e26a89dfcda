"""What a model keeps of the training batches, to centre a new sample that comes from one of them."""

from dataclasses import dataclass, replace

import numpy as np

from omicsgpu.data.batches import NO_BATCH
from omicsgpu.data.cohort import Cohort
from omicsgpu.data.names import folded
from omicsgpu.data.replicates import FEWEST_FEATURES
from omicsgpu.data.roles import entries_for
from omicsgpu.messages import listing
from omicsgpu.study.study import Samples
from omicsgpu.transforms.batch_centring import BatchCentring, uncentred

UNKNOWN = -1
"""The place of a batch that training never saw."""
UNNAMED = -2
"""The place of a sample whose batch is not given."""
_LEAST_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class BatchOffsets:
    """`offsets` are features × the batches in `names`, which the sheet's `column` held."""

    column: str
    names: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, samples: Samples, column: str, batches: np.ndarray) -> "BatchOffsets":
        """From the centred training samples and the name of each one's batch."""
        centring = samples.transform
        assert isinstance(centring, BatchCentring)
        names = batches[np.unique(centring.batches, return_index=True)[1]]
        weights = centring.averaging[0].T * centring.reliabilities
        named = names != NO_BATCH
        return cls(column, names[named], uncentred(samples).combine(weights[:, named]))

    def places(self, cohort: Cohort) -> np.ndarray:
        """Each sample's batch among `names`, or `UNKNOWN` or `UNNAMED`."""
        if self.column in cohort.sheet:
            cohort = replace(cohort, roles={"batch": self.column, **cohort.roles})
        entries = entries_for(cohort, "batch")[1]
        known = {folded(name): place for place, name in enumerate(self.names)}
        if entries is None:
            return np.full(cohort.n_samples, UNNAMED)
        return np.array([known.get(folded(entry), UNKNOWN) if entry else UNNAMED for entry in entries])

    def notices(self, places: np.ndarray, *, recognises: bool) -> list[str]:
        """What must be said if samples at these places are taken to be of a training batch."""
        if (places >= 0).any():
            names = listing(self.names[np.unique(places[places >= 0])])
            return [
                f"Samples of the batches {names} are centred as training's batches of those names were. "
                "If only the names are the same, rename them."
            ]
        if recognises and (places == UNNAMED).any():
            return [
                "The model was trained on batches, and these samples name none. One that plainly comes from a "
                "training batch is centred as that was. A sheet with their batches is surer."
            ]
        return []

    def recognised(
        self, samples: Samples, places: np.ndarray, means: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """The places, with each unnamed sample in the batch whose offset it plainly carries, if there is one.

        That is a batch whose centring takes away most of its distance from the training `means`. The offset of a
        batch of one class is partly that class, so what lies along the differences of the `classes`' means is left out.
        """
        if not (places == UNNAMED).any() or len(self.offsets) < FEWEST_FEATURES or not len(self.names):
            return places
        contrasts = np.linalg.qr(classes[:, 1:] - classes[:, :1])[0]
        marks = self.offsets - contrasts @ (contrasts.T @ self.offsets)
        deviations = samples.values(np.arange(len(means))) - means
        distances = np.vecdot(deviations, deviations) - ((deviations @ contrasts) ** 2).sum(axis=1)
        gains = 2 * deviations @ marks - (marks**2).sum(axis=0)
        carries = gains.max(axis=1) > _LEAST_SHARE * distances
        return np.where((places == UNNAMED) & carries, gains.argmax(axis=1), places)

    def centred(self, samples: Samples, places: np.ndarray) -> Samples:
        known = places >= 0
        if not known.any():
            return samples
        values = samples.values(np.arange(len(self.offsets))).T
        values[:, known] -= self.offsets[:, places[known]]
        return Samples.of_logs(values, samples.study.engine)
