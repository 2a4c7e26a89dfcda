"""The order in which DCA's wavelet runs along the samples."""

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host
from omicsgpu.primitives.batches import gathered, listed, scattered
from omicsgpu.primitives.eigen import leading_eigh
from omicsgpu.primitives.products import InnerProducts

_TIE = 1e-9


def orientations(scores: Array, distances: Array) -> Array:
    """For each row of a component's scores, the sign that gives it positive skew.

    Symmetric scores, such as those of two samples, are turned so that the samples with the greater
    `distances` score higher; failing that, so that the first sample scores low.
    """
    xp = device_of(scores).xp
    terms = scores * xp.stack(
        xp.broadcast_arrays(scores * scores, distances, -(0.5 ** xp.arange(scores.shape[1])))
    )
    sums = terms.sum(axis=2)
    votes = xp.sign(sums) * (abs(sums) > _TIE * abs(terms).sum(axis=2))
    # Each vote outweighs all those after it.
    return xp.sign(8 * votes[0] + 4 * votes[1] + 2 * votes[2] + 1)


def _first_components(products: InnerProducts, members: Array, distances: Array) -> Array:
    """Problems × samples: the members' scores, of length 1, on their own first principal component."""
    samples, real = listed(members)
    scores = leading_eigh(products.centred_among(samples, real))[1][:, :, 0] * real
    scores *= orientations(scores, gathered(distances, samples))[:, None]
    return scattered(scores, samples, members.shape[1])


def sample_orders(products: InnerProducts, labels: Array, n_classes: int) -> Array:
    """Each problem's samples by class, then by their class's first principal component. Held-out ones come last."""
    xp = device_of(labels).xp
    train = labels >= 0
    distances = products.squared_distances(train / train.sum(axis=1, keepdims=True))
    scores = sum(_first_components(products, labels == label, distances) for label in range(n_classes))
    # Scores lie within ±1, so classes that are 4 apart cannot mix.
    places = xp.rint((scores + 4.0 * xp.where(train, labels, n_classes)) / _TIE)
    return xp.argsort(places, axis=1, kind="stable")


def unlabelled_order(gram: Array) -> np.ndarray:
    """The samples in the order of their first principal component."""
    labels = device_of(gram).xp.zeros((1, len(gram)), int)
    return to_host(sample_orders(InnerProducts(gram), labels, 1)[0])
