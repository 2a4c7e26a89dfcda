"""DCA of a whole cohort, without labels."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from omicsgpu.device.arrays import Array, checked_linalg, device_of, to_host
from omicsgpu.engine.source import Chunk
from omicsgpu.messages import require_choice
from omicsgpu.methods.base import Study
from omicsgpu.options import ORDERS
from omicsgpu.transforms.dca import DCASettings, Denoiser, sample_order


def denoising(
    gram: Array, order: str, settings: DCASettings, sample_ids: np.ndarray | None = None
) -> Denoiser:
    """The function that denoises any features × samples of the cohort whose Gram matrix this is."""
    device, series = device_of(gram), np.arange(len(gram))
    if order == "data":
        by_id = series if sample_ids is None else np.argsort(sample_ids)
        series = by_id[sample_order(to_host(gram)[np.ix_(by_id, by_id)], np.zeros(len(gram), int))]
    with checked_linalg(device):
        return Denoiser.fit(gram, series, settings)


def cohort_denoising(
    study: Study, shift: np.ndarray | None, order: str, settings: DCASettings
) -> Callable[[Array], Array]:
    require_choice("order", order, ORDERS)
    everyone = np.arange(study.source.n_samples)
    settings.level_for(len(everyone))
    gram = study.summary(settings.gram).block(everyone, everyone, shift)
    return denoising(study.engine.device.put(gram), order, settings, study.source.sample_ids)


def _denoised(function: Callable[[Array], Array], shift: np.ndarray | None, chunk: Chunk) -> np.ndarray:
    return to_host(function(chunk.expression(shift)))


def denoised_blocks(
    study: Study, shift: np.ndarray | None, order: str, settings: DCASettings
) -> Iterable[np.ndarray]:
    """The denoised log values, in blocks of features."""
    function = partial(_denoised, cohort_denoising(study, shift, order, settings), shift)
    return study.engine.chunks(study.source, function, "Denoising")
