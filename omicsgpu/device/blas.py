"""The product of a matrix with itself, for which half the arithmetic will do."""

from importlib import import_module

from omicsgpu.device.arrays import Array, device_of
from omicsgpu.device.card import card


def column_products(values: Array) -> Array:
    """`values.T @ values`.

    NumPy works out one triangle by itself. CuPy must be asked, which pays only on cards that are slow in float64:
    an H100 takes half as long over the full product as over `syrk`.
    """
    device = device_of(values)
    if not device.is_cuda or card().fast_in_float64:
        return values.T @ values
    lower = device.xp.tril(import_module("cupy.cublas").syrk("T", values, lower=True))
    return lower + device.xp.tril(lower, -1).T
