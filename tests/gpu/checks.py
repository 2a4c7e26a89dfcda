"""Comparing the wavelet transforms with PyWavelets, on either device."""

import warnings
from contextlib import contextmanager

import numpy as np

from omicsgpu.device.arrays import CUDA, device_of, to_host
from omicsgpu.primitives.wavelets import wavedec, waverec
from omicsgpu.primitives.wavelets_cuda import launch_settings
from omicsgpu.primitives.wavelets_plan import LaunchSettings

TOLERANCES = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-5}


def assert_matches(actual, expected):
    """The same shape and dtype, and no error above the tolerance times the largest value. NaN fails."""
    actual = to_host(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    limit = TOLERANCES[expected.dtype] * np.abs(expected).max(initial=1)
    error = np.abs(actual - expected).max(initial=0)
    assert error <= limit, f"an error of {error}, above {limit}"


def check_wavedec(device, values, wavelet, mode="symmetric", level=None, axis=-1):
    """Returns PyWavelets' bands."""
    import pywt

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Level value")
        expected = pywt.wavedec(values, wavelet, mode, level, axis)
    given = device.put(values)
    for band, wanted in zip(wavedec(given, wavelet, mode, level, axis), expected, strict=True):
        assert device_of(band) == device
        assert_matches(band, wanted)
    np.testing.assert_array_equal(to_host(given), values)
    return expected


def check_waverec(device, bands, wavelet, mode="symmetric", axis=-1):
    import pywt

    rebuilt = waverec([None if band is None else device.put(band) for band in bands], wavelet, mode, axis)
    assert device_of(rebuilt) == device
    assert_matches(rebuilt, pywt.waverec(bands, wavelet, mode, axis))


def check_both(device, values, wavelet, mode="symmetric", level=None, axis=-1):
    check_waverec(device, check_wavedec(device, values, wavelet, mode, level, axis), wavelet, mode, axis)


def check_every_path():
    """Tiled and untiled, columns and rows, with several warps and a last block that is not full."""
    for tile_bytes in (LaunchSettings.tile_bytes, 0):
        with launched_with(tile_bytes=tile_bytes):
            for mode in ("periodization", "symmetric"):
                for length in (3, 141):
                    check_both(CUDA, noise((length, 11)), "db8", mode, 3, 0)
                    check_both(CUDA, noise((11, length)), "db8", mode, 3, 1)
            for axis in (0, 1):
                check_waverec(CUDA, [None, noise((30, 30)), None], "db8", "periodization", axis)


def noise(shape, dtype=np.float64):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@contextmanager
def launched_with(**changes):
    token = launch_settings.set(LaunchSettings(**changes))
    try:
        yield
    finally:
        launch_settings.reset(token)
