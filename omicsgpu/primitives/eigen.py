"""Principal components from Gram matrices. Any axes before the last two are a batch."""

import numpy as np

from omicsgpu.device.arrays import Array, checked_linalg, device_of
from omicsgpu.messages import checkpoint

_LANCZOS_FROM = 200
_SMALL_ON_GPU = 48
"""Up to this size, cuSOLVER finds all the vectors in the time that it takes to launch the squarings."""
_MOST_ROUNDS = 12
"""Each round raises a matrix to its 16th power, so this parts eigenvalues that differ by more than rounding."""


def double_centred(grams: Array) -> Array:
    """The Gram matrices of the same rows, less their mean row."""
    centred = grams - grams.mean(axis=-2, keepdims=True)
    centred -= centred.mean(axis=-1, keepdims=True)
    return centred


def falling_eigh(grams: Array) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and their eigenvectors as columns."""
    device = device_of(grams)
    with checked_linalg(device):
        values, vectors = device.xp.linalg.eigh(grams)
    return values[..., ::-1], vectors[..., ::-1]


def leading_eigh(grams: Array) -> tuple[Array, Array]:
    """The first column of what `falling_eigh` gives for problems × n × n, in far less time."""
    on_gpu = device_of(grams).is_cuda
    if on_gpu and grams.shape[1] <= _SMALL_ON_GPU:
        values, vectors = falling_eigh(grams)
        return values[:, :1], vectors[:, :, :1]
    if not on_gpu and grams.shape[1] >= _LANCZOS_FROM:
        vectors = np.stack([_by_lanczos(gram) for gram in grams])
    else:
        vectors = _by_squaring(grams)
    vectors = vectors[:, :, None]
    return (vectors * (grams @ vectors)).sum(axis=1), vectors


def _by_lanczos(gram: np.ndarray) -> np.ndarray:
    from scipy.sparse.linalg import eigsh

    if not gram.any():
        return np.zeros(len(gram))
    return eigsh(gram, k=1, which="LA", v0=np.random.default_rng(0).standard_normal(len(gram)))[1][:, 0]


def _by_squaring(grams: Array) -> Array:
    """A high power of a matrix has only its leading eigenvector left in its columns."""
    xp = device_of(grams).xp
    powers = grams / (abs(grams).max(axis=(1, 2), keepdims=True) + 1e-300)
    for _ in range(_MOST_ROUNDS):
        checkpoint()
        powers = powers @ powers
        powers /= powers.trace(axis1=1, axis2=2)[:, None, None] + 1e-300
        for _ in range(3):
            powers = powers @ powers
        # The eigenvalues summed to 1. If their eighth powers sum to 0.9, all but the first are now below 1e-15.
        traces = powers.trace(axis1=1, axis2=2)
        if bool(((traces > 0.9) | (traces == 0)).all()):
            break
    rows = powers[xp.arange(len(powers)), powers.diagonal(axis1=1, axis2=2).argmax(axis=1)]
    return rows / (xp.sqrt((rows * rows).sum(axis=1, keepdims=True)) + 1e-300)
