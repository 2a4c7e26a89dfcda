"""Derivative component analysis, fitted from the samples' Gram matrix, for a batch of problems.

The wavelet transform W is linear in the samples, so the Gram matrix of a band is a block of Wᵀ G W, and its
eigenvectors are the band's left singular vectors. Nothing here grows with the number of features.

A *series* is a problem's training samples in the order that the wavelet runs along. Bands are in PyWavelets' order.
"""

from functools import lru_cache

import numpy as np

from omicsgpu.device.arrays import Array, Device, device_of
from omicsgpu.messages import checkpoint
from omicsgpu.primitives.batches import scattered
from omicsgpu.primitives.eigen import double_centred, falling_eigh, leading_eigh
from omicsgpu.primitives.products import InnerProducts
from omicsgpu.primitives.wavelets import wavedec, waverec
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.sample_order import sample_orders

_ROUNDING = 1e-14
_SUBSPACE_THRESHOLD = 1e-10
_SHORT_SERIES = 1200
"""Up to this length, the transform is quicker as a product with its matrix, which is worth keeping."""


def _bands(values: Array, settings: DCASettings) -> list[Array]:
    return wavedec(values, settings.wavelet, settings.mode, settings.level_for(values.shape[-1]))


@lru_cache(maxsize=4)
def _short_matrices(length: int, settings: DCASettings) -> list[np.ndarray]:
    return _bands(np.eye(length), settings)


def wavelet_matrices(length: int, settings: DCASettings, device: Device) -> list[Array]:
    """For each band, the samples × coefficients that a series is multiplied by."""
    if length > _SHORT_SERIES:
        return _bands(device.xp.eye(length), settings)
    return [device.put(matrix) for matrix in _short_matrices(length, settings)]


def _band_basis(grams: Array, variance: float | None, negligible: Array) -> Array:
    """Orthonormal columns for a band's mean row and its leading components (one, if `variance` is None).

    A problem that keeps fewer components than another has columns of zeros.
    """
    xp = device_of(grams).xp
    n_problems, length, _ = grams.shape
    mean_row = xp.full((n_problems, length, 1), length**-0.5)
    if length == 1:
        return mean_row
    values, vectors = (leading_eigh if variance is None else falling_eigh)(double_centred(grams))
    kept = values > negligible
    if variance is not None:
        values = values * kept
        explained = values.cumsum(axis=1)
        kept &= explained - values < variance * explained[:, -1:]
        width = int(kept.sum(axis=1).max())
        vectors = vectors[:, :, :width]
        kept = kept[:, :width]
    # Rounding leaves a little of the mean row in a weak component, where a large mean would magnify it.
    components = (vectors - vectors.mean(axis=1, keepdims=True)) * kept[:, None, :]
    return xp.concatenate([mean_row, components], axis=2)


def band_bases(grams: Array, matrices: list[Array], settings: DCASettings) -> list[Array]:
    """What each band keeps, as problems × coefficients × components, from the Gram matrices of some series."""
    negligible = _ROUNDING * grams.trace(axis1=1, axis2=2)[:, None]
    is_short = grams.shape[1] <= _SHORT_SERIES
    halves = (grams @ matrix for matrix in matrices) if is_short else _bands(grams, settings)
    bases = []
    for band, (matrix, half) in enumerate(zip(matrices, halves, strict=True)):
        checkpoint()
        is_fine = band > 0 and len(matrices) - band <= settings.cutoff
        bases.append(_band_basis(matrix.T @ half, None if is_fine else settings.variance, negligible))
    return bases


def denoising_factors(
    bases: list[Array], matrices: list[Array], settings: DCASettings
) -> tuple[Array, Array]:
    """A and S such that a denoised series is `values @ A @ S`, with one column of A per kept component."""
    xp = device_of(bases[0]).xp
    analysis = xp.concatenate([matrix @ basis for matrix, basis in zip(matrices, bases, strict=True)], axis=2)
    n_problems, length, n_components = analysis.shape
    bands = []
    start = 0
    for basis in bases:
        bands.append(xp.zeros((n_problems, n_components, basis.shape[1])))
        bands[-1][:, start : start + basis.shape[2]] = basis.transpose(0, 2, 1)
        start += basis.shape[2]
    return analysis, waverec(bands, settings.wavelet, settings.mode)[:, :, :length]


def _series_axes(grams: Array, settings: DCASettings) -> Array:
    """`subspaces` for series of one length."""
    device = device_of(grams)
    xp = device.xp
    matrices = wavelet_matrices(grams.shape[1], settings, device)
    analysis, synthesis = denoising_factors(band_bases(grams, matrices, settings), matrices, settings)
    # The centred denoised samples are Q @ mixing.T @ X with Q orthonormal, so Q can be left out.
    synthesis = synthesis - synthesis.mean(axis=2, keepdims=True)
    squares, rotation = falling_eigh(synthesis @ synthesis.transpose(0, 2, 1))
    mixing = analysis @ (rotation * xp.sqrt(squares * (squares > 10 * _ROUNDING))[:, None, :])
    values, vectors = falling_eigh(mixing.transpose(0, 2, 1) @ (grams @ mixing))
    negligible = _ROUNDING * grams.trace(axis1=1, axis2=2)[:, None]
    kept = values > xp.maximum(_SUBSPACE_THRESHOLD * values[:, :1], negligible)
    width = max(1, int(kept.sum(axis=1).max()))
    lengths = xp.sqrt(xp.where(kept, values, np.inf))
    return (mixing @ (vectors / lengths[:, None, :])[:, :, :width]).transpose(0, 2, 1)


def subspaces(products: InnerProducts, labels: np.ndarray, n_classes: int, settings: DCASettings) -> Array:
    """The subspace that each problem's centred, denoised training samples span. `labels` are those of `Folds`.

    Returns problems × axes × samples: the combinations of training samples that are its orthonormal axes, from the
    largest variance down. A problem with fewer axes than another has rows of zeros.
    """
    device = device_of(products.shared)
    orders = sample_orders(products, device.put(labels), n_classes)
    lengths = np.count_nonzero(labels >= 0, axis=1)
    parts = []
    for length in np.unique(lengths).tolist():
        problems = device.put(np.flatnonzero(lengths == length))
        series = orders[problems, :length]
        grams = products.take(problems).among(series)
        if settings.gram.centred:
            axes = _series_axes(double_centred(grams), settings)
            axes -= axes.mean(axis=2, keepdims=True)
        else:
            axes = _series_axes(grams, settings)
        parts.append((problems, scattered(axes, series, labels.shape[1])))
    result = device.xp.zeros((len(labels), max(axes.shape[1] for _, axes in parts), labels.shape[1]))
    for problems, axes in parts:
        result[problems, : axes.shape[1]] = axes
    return result
