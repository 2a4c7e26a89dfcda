"""DCA of a whole cohort, without labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from omicsgpu.device.arrays import CPU, Array, device_of, to_host
from omicsgpu.messages import require_choice
from omicsgpu.options import ORDERS
from omicsgpu.primitives.batches import blocks
from omicsgpu.primitives.wavelets import wavedec, waverec
from omicsgpu.study.study import Samples
from omicsgpu.transforms.dca import band_bases, denoising_factors, wavelet_matrices
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.sample_order import unlabelled_order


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

    def __call__(self, values: Array) -> Array:
        """Denoise features × samples.

        A GPU runs them through the wavelet kernels. The CPU is faster with the same map as two thin products.
        """
        if device_of(values).is_cuda:
            return self._through_the_bands(values)
        analysis, synthesis = (factor.astype(values.dtype, copy=False) for factor in self._factors)
        if values.strides[0] < values.strides[1]:
            return (synthesis.T @ (analysis.T @ values.T)).T
        return values @ analysis @ synthesis

    def _through_the_bands(self, values: Array) -> Array:
        put = device_of(values).put
        series = values.take(put(self.order), axis=1)
        bands = wavedec(series, self.settings.wavelet, self.settings.mode, len(self.bases) - 1, axis=1)
        bases = [put(basis.astype(values.dtype, copy=False)) for basis in self.bases]
        kept = [band @ basis @ basis.T for band, basis in zip(bands, bases, strict=True)]
        series = waverec(kept, self.settings.wavelet, self.settings.mode, axis=1)
        return series.take(put(np.argsort(self.order)), axis=1)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        matrices = wavelet_matrices(len(self.order), self.settings, CPU)
        analysis, synthesis = denoising_factors(
            [basis[None] for basis in self.bases], matrices, self.settings
        )
        places = np.argsort(self.order)
        return analysis[0][places], synthesis[0].take(places, axis=1)


def denoising(
    gram: Array, order: str, settings: DCASettings, sample_ids: np.ndarray | None = None
) -> Denoiser:
    """The function that denoises any features × samples of the cohort whose Gram matrix this is."""
    device = device_of(gram)

    def reordered(positions: np.ndarray) -> Array:
        index = device.put(positions[None])
        return blocks(gram, index, index)

    series = np.arange(len(gram))
    if order == "data":
        by_id = series if sample_ids is None else np.argsort(sample_ids)
        series = by_id[unlabelled_order(reordered(by_id)[0])]
    bases = band_bases(reordered(series), wavelet_matrices(len(gram), settings, device), settings)
    return Denoiser(settings, series, [to_host(basis[0]) for basis in bases])


def cohort_denoising(samples: Samples, order: str, settings: DCASettings) -> Denoiser:
    require_choice("order", order, ORDERS)
    settings.level_for(len(samples))
    return denoising(samples.gram(settings.gram), order, settings, samples.study.source.sample_ids)


def _denoised(denoiser: Denoiser, span: slice, values: Array) -> np.ndarray:
    return to_host(denoiser(values))


def denoised_blocks(samples: Samples, order: str, settings: DCASettings) -> Iterable[np.ndarray]:
    """The denoised log values, in blocks of features."""
    return samples.chunks(partial(_denoised, cohort_denoising(samples, order, settings)), "Denoising")
