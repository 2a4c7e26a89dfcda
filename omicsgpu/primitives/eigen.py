"""Principal components from a Gram matrix."""

import numpy as np

from omicsgpu.device.arrays import Array, device_of, to_host

_LANCZOS_FROM = 100


def double_centred(gram: Array) -> Array:
    """The Gram matrix of the same rows, less their mean row."""
    centred = gram - gram.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred


def falling_eigh(gram: Array, *, only_first: bool = False) -> tuple[np.ndarray, Array]:
    """Eigenvalues (on the host) from the largest down, and their eigenvectors as columns.

    With `only_first` the others may be left out.
    """
    device = device_of(gram)
    if only_first and not device.is_cuda and len(gram) >= _LANCZOS_FROM and gram.any():
        from scipy.sparse.linalg import eigsh

        return eigsh(gram, k=1, which="LA", v0=np.random.default_rng(0).standard_normal(len(gram)))
    values, vectors = device.xp.linalg.eigh(gram)
    return to_host(values)[::-1], vectors[:, ::-1]
