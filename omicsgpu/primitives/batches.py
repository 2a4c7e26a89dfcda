"""Small operations on arrays whose first axis is the problem."""

from collections.abc import Sequence

from omicsgpu.device.arrays import Array, device_of

_LOOP_FROM = 1 << 15
"""With this many values in a problem, the CPU is quicker to loop over the problems than to build one large index."""


def listed(chosen: Array) -> tuple[Array, Array]:
    """Each row's true positions, rising, and whether each entry is one of them.

    Rows are padded to one length with distinct positions that are not chosen.

    >>> import numpy as np
    >>> positions, real = listed(np.array([[False, True, True], [False, False, True]]))
    >>> positions.tolist(), real.tolist()
    ([[1, 2], [2, 0]], [[True, True], [True, False]])
    """
    xp = device_of(chosen).xp
    counts = chosen.sum(axis=1)
    width = max(1, int(counts.max()))
    positions = xp.argsort(~chosen, axis=1, kind="stable")[:, :width]
    return positions, xp.arange(width) < counts[:, None]


def gathered(values: Array, positions: Array) -> Array:
    """Each problem's values at its own positions of the last axis, which may follow a middle one."""
    device = device_of(values)
    if not device.is_cuda and values[0].size >= _LOOP_FROM:
        result = device.xp.empty((*values.shape[:-1], positions.shape[1]), values.dtype)
        for own, own_positions, own_result in zip(values, positions, result, strict=True):
            own.take(own_positions, axis=-1, out=own_result, mode="wrap")
        return result
    starts = device.xp.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return values.take(starts + (positions if values.ndim == 2 else positions[:, None, :]))


def blocks(matrix: Array, rows: Array, columns: Array) -> Array:
    """Problems × rows × columns: each problem's own block of one matrix."""
    device = device_of(matrix)
    if not device.is_cuda and rows.shape[1] * columns.shape[1] >= _LOOP_FROM:
        result = device.xp.empty((*rows.shape, columns.shape[1]), matrix.dtype)
        for own_rows, own_columns, own_result in zip(rows, columns, result, strict=True):
            matrix.take(own_rows, axis=0).take(own_columns, axis=1, out=own_result, mode="wrap")
        return result
    return matrix.take(rows[:, :, None] * matrix.shape[1] + columns[:, None, :])


def scattered(values: Array, positions: Array, length: int) -> Array:
    """The reverse of `gathered`, with zeros elsewhere on a last axis of this length."""
    xp = device_of(values).xp
    result = xp.zeros((*values.shape[:-1], length))
    starts = xp.arange(0, result.size, length).reshape(*values.shape[:-1], 1)
    result.reshape(-1)[starts + (positions if values.ndim == 2 else positions[:, None, :])] = values
    return result


def joined(parts: Sequence[Array]) -> Array:
    """Consecutive batches as one."""
    return parts[0] if len(parts) == 1 else device_of(parts[0]).xp.concatenate(parts)


def log_softmax(scores: Array, axis: int) -> Array:
    xp = device_of(scores).xp
    logs = scores - scores.max(axis=axis, keepdims=True)
    logs -= xp.log(xp.exp(logs).sum(axis=axis, keepdims=True))
    return logs


def softmax(scores: Array, axis: int) -> Array:
    """Probabilities from log odds."""
    return device_of(scores).xp.exp(log_softmax(scores, axis))
