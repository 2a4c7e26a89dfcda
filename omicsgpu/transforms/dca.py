"""Derivative component analysis, fitted from the samples' Gram matrix.

The wavelet transform W is linear in the samples, so the Gram matrix of a band is a block of W G Wᵀ, and its
eigenvectors are the band's left singular vectors. Nothing here grows with the number of features.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise

import numpy as np

from omicsgpu.device.arrays import CPU, Array, Device, device_of, to_host
from omicsgpu.engine.gram import GramSummary
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.primitives.eigen import double_centred, falling_eigh
from omicsgpu.primitives.wavelets import MODES, orthogonal_wavelet, wavedec, waverec

_DEFAULT_LEVEL = 7
_ROUNDING = 1e-14
_SUBSPACE_THRESHOLD = 1e-10
_TIE = 1e-9


@dataclass(frozen=True)
class DCASettings:
    """The paper's parameters: ψ, the boundary mode, J, τ and ρ."""

    wavelet: str = "db8"
    mode: str = "periodization"
    level: int | None = None
    cutoff: int = 2
    variance: float = 0.95

    def __post_init__(self) -> None:
        orthogonal_wavelet(self.wavelet)
        require_choice("mode", self.mode, MODES)
        require_whole("cutoff", self.cutoff, 0)
        if self.level is not None:
            require_whole("level", self.level, 1)
        if not 0 < self.variance <= 1:
            raise InputError(f"variance is a share, above 0 and at most 1, not {self.variance!r}.")

    @classmethod
    def of(cls, holder: object) -> "DCASettings":
        """The settings that an object holds as attributes of the same names."""
        return cls(**{field.name: getattr(holder, field.name) for field in fields(cls)})

    def level_for(self, n_samples: int) -> int:
        limit = (n_samples - 1).bit_length()
        if self.level is not None and self.level > limit:
            raise InputError(
                f"Level {self.level} is too high for DCA on {n_samples} samples: the limit is "
                f"ceil(log2 {n_samples}) = {limit}. Use --level {limit} or less, or leave it out."
            )
        return min(_DEFAULT_LEVEL, limit) if self.level is None else self.level

    @property
    def gram(self) -> GramSummary:
        """Features may be centred only where a constant signal leaves nothing in the detail bands."""
        return GramSummary(self.mode != "zero" and abs(sum(orthogonal_wavelet(self.wavelet).dec_hi)) < 1e-10)


def orientation(scores: np.ndarray, distances: np.ndarray) -> float:
    """The sign that gives a component's scores positive skew.

    Symmetric scores, such as those of two samples, are turned so that the samples with the greater
    `distances` score higher; failing that, so that the first sample scores low.
    """
    for terms in (scores**3, scores * distances, -scores * 0.5 ** np.arange(len(scores))):
        if abs(terms.sum()) > _TIE * np.abs(terms).sum():
            return float(np.sign(terms.sum()))
    return 1.0


def sample_order(gram: Array, labels: np.ndarray) -> np.ndarray:
    """Order samples by class, then by their score on their class's first principal component."""
    centred = double_centred(to_host(gram))
    position = np.zeros(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        scores = falling_eigh(double_centred(centred[np.ix_(members, members)]), only_first=True)[1][:, 0]
        position[members] = np.round(scores * orientation(scores, centred.diagonal()[members]) / _TIE)
    return np.lexsort((position, labels))


def _band_basis(gram: Array, variance: float | None, negligible: float) -> np.ndarray:
    """Orthonormal columns for a band's mean row and its leading components (one, if `variance` is None)."""
    values, vectors = falling_eigh(double_centred(gram), only_first=variance is None)
    explained = np.cumsum(values[values > negligible])
    kept = min(1, len(explained))
    if variance is not None and kept:
        kept += int(np.searchsorted(explained, variance * explained[-1]))
    # Rounding leaves a little of the mean row in a weak component, where a large mean would magnify it.
    components = to_host(vectors[:, :kept])
    return np.hstack([np.full((len(gram), 1), len(gram) ** -0.5), components - components.mean(axis=0)])


@dataclass(frozen=True, eq=False)
class Denoiser:
    """DCA as a linear map on the sample axis.

    Attributes:
        order: the samples' positions in the series that the wavelet runs along.
        bases: what each band keeps, in PyWavelets' order of bands, on the host.
    """

    settings: DCASettings
    order: np.ndarray
    bases: list[np.ndarray]

    @classmethod
    def fit(cls, gram: Array, order: np.ndarray, settings: DCASettings) -> "Denoiser":
        level = settings.level_for(len(order))
        index = device_of(gram).put(order)
        series = gram.take(index, axis=0).take(index, axis=1)
        negligible = _ROUNDING * float(series.trace())
        bases = []
        for band, half in enumerate(wavedec(series, settings.wavelet, settings.mode, level, axis=1)):
            depth = level if band == 0 else level + 1 - band
            block = wavedec(half.T, settings.wavelet, settings.mode, depth, axis=1)[min(band, 1)]
            fine = band > 0 and depth <= settings.cutoff
            bases.append(_band_basis(block, None if fine else settings.variance, negligible))
        return cls(settings, order, bases)

    def _bases_like(self, values: Array) -> list[Array]:
        return [device_of(values).put(basis.astype(values.dtype, copy=False)) for basis in self.bases]

    def _analyse(self, values: Array) -> list[Array]:
        """Rows × samples to each band's rows × kept components."""
        series = values.take(device_of(values).put(self.order), axis=1)
        bands = wavedec(series, self.settings.wavelet, self.settings.mode, len(self.bases) - 1, axis=1)
        return [band @ basis for band, basis in zip(bands, self._bases_like(values), strict=True)]

    def _synthesise(self, scores: list[Array]) -> Array:
        bands = [score @ basis.T for score, basis in zip(scores, self._bases_like(scores[0]), strict=True)]
        series = waverec(bands, self.settings.wavelet, self.settings.mode, axis=1)
        return series.take(device_of(series).put(np.argsort(self.order)), axis=1)

    def __call__(self, values: Array) -> Array:
        """Denoise features × samples.

        A GPU runs them through the wavelet kernels. The CPU is faster with the same map as two thin products.
        """
        if device_of(values).is_cuda:
            return self._synthesise(self._analyse(values))
        analysis, synthesis = (factor.astype(values.dtype, copy=False) for factor in self._host_factors)
        if values.strides[0] < values.strides[1]:
            return (synthesis.T @ (analysis.T @ values.T)).T
        return values @ analysis @ synthesis

    @cached_property
    def _host_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.factors(CPU)

    def factors(self, device: Device) -> tuple[Array, Array]:
        """A and S such that the denoised values are `values @ A @ S`, with one column of A per kept component."""
        xp = device.xp
        edges = np.cumsum([0, *(basis.shape[1] for basis in self.bases)]).tolist()
        unit = xp.eye(edges[-1])
        analysis = xp.concatenate(self._analyse(xp.eye(len(self.order))), axis=1)
        return analysis, self._synthesise([unit[:, start:stop] for start, stop in pairwise(edges)])


def fit_subspace(gram: Array, labels: np.ndarray, settings: DCASettings) -> Array:
    """The subspace that the centred, denoised training samples span.

    Returns samples × components: the combinations of training samples that are its orthonormal axes,
    from the largest variance down.
    """
    xp = device_of(gram).xp
    analysis, synthesis = Denoiser.fit(gram, sample_order(gram, labels), settings).factors(device_of(gram))
    # The centred denoised samples are Q @ mixing.T @ X with Q orthonormal, so Q can be left out.
    mixing = analysis @ xp.linalg.qr(synthesis.T - synthesis.mean(axis=1), mode="r").T
    values, vectors = falling_eigh(mixing.T @ (gram @ mixing))
    kept = int(
        np.count_nonzero(values > max(_SUBSPACE_THRESHOLD * values[0], _ROUNDING * float(gram.trace())))
    )
    return mixing @ (vectors[:, :kept] / xp.asarray(np.sqrt(values[:kept])))
