"""Chunks on the GPU, and the copy of the matrix that stays there between passes."""

from collections.abc import Iterator, Sequence
from math import prod

from omicsgpu.device.arrays import device_of
from omicsgpu.device.memory import budget
from omicsgpu.engine.source import Chunk, Source


def device_chunks(source: Source, cuts: Sequence[slice], work: int) -> Iterator[Chunk]:
    """Chunks on the GPU. After a whole pass the matrix stays there, if it and a subset of it fit with room to work."""
    from omicsgpu.device.transfer import uploaded

    values = source.nearest_values
    if device_of(values).is_cuda:
        yield from (Chunk(span, values[span], source.scale) for span in cuts)
        return
    whole = cuts[0].start == 0 and cuts[-1].stop == source.n_features
    stays = whole and 2 * prod(values.shape) * values.dtype.itemsize + work <= budget().device
    kept = None
    for span, raw in zip(cuts, uploaded(values[span] for span in cuts), strict=True):
        if stays:
            kept = device_of(raw).xp.empty(values.shape, raw.dtype) if kept is None else kept
            kept[span] = raw
        yield Chunk(span, raw, source.scale)
    if kept is not None:
        source.on_device.append(kept)
