import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from omicsgpu.device.arrays import CUDA, Device, to_host
from omicsgpu.messages import InputError
from omicsgpu.primitives import wavelets_cpu
from omicsgpu.primitives.wavelets import MODES, orthogonal_wavelet, wavedec, waverec
from tests.gpu.checks import assert_matches, check_both, check_wavedec, check_waverec, launched_with, noise

WAVELETS = [*(f"db{n}" for n in range(1, 21)), "db38", "sym4", "sym20", "coif1", "coif17", "dmey", "haar"]
DTYPES = [np.float32, np.float64]


@pytest.fixture
def on(device):
    return Device(device)


def along(axis, length, n_signals):
    return (length, n_signals) if axis == 0 else (n_signals, length)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wavelet", WAVELETS)
def test_every_wavelet_matches_pywavelets(on, wavelet, dtype):
    for mode in MODES:
        for axis in (0, 1):
            for length in (5, 131):
                check_both(on, noise(along(axis, length, 3), dtype), wavelet, mode, 3, axis)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wavelet", ["db1", "db3", "db8"])
def test_every_short_length(on, wavelet, mode):
    for length in range(3 if mode == "reflect" else 1, 34):
        for axis in (0, 1):
            check_both(on, noise(along(axis, length, 2)), wavelet, mode, 2, axis)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("mode", ["periodization", "symmetric"])
def test_seven_levels_of_a_cohorts_length(on, mode, axis):
    check_both(on, noise(along(axis, 875, 19), np.float32), "db8", mode, 7, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_signals_too_long_for_shared_memory(on, axis):
    check_both(on, noise(along(axis, 9001, 2)), "db8", "symmetric", None, axis)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wavelet", ["db1", "db4", "db8", "db11", "coif17"])
def test_a_launch_for_each_level(cuda, wavelet, dtype):
    with launched_with(tile_bytes=0):
        for mode in MODES:
            for axis in (0, 1):
                for length, n_signals in ((3, 35), (301, 2)):
                    check_both(CUDA, noise(along(axis, length, n_signals), dtype), wavelet, mode, 2, axis)


@pytest.mark.parametrize(
    "changes",
    [
        {"segment_bytes": 128, "column_threads": 512, "row_threads": 256, "row_tile_bytes": 64 * 1024},
        {"segment_bytes": 32, "column_threads": 32, "row_threads": 32},
        {"run": 3, "tile_bytes": 6000},
    ],
)
def test_launch_settings_do_not_change_the_result(cuda, changes):
    with launched_with(**changes):
        for axis in (0, 1):
            check_both(CUDA, noise(along(axis, 403, 35), np.float32), "db8", "periodization", 4, axis)


@given(data=st.data())
def test_any_shape_axis_order_and_level(on, data):
    shape = data.draw(st.lists(st.integers(1, 6), max_size=3))
    axis = data.draw(st.integers(0, len(shape)))
    shape.insert(axis, data.draw(st.integers(9, 90)))
    values = np.asarray(
        noise(shape, data.draw(st.sampled_from(DTYPES))), order=data.draw(st.sampled_from("CF"))
    )
    wavelet, mode = data.draw(st.sampled_from(WAVELETS)), data.draw(st.sampled_from(MODES))
    level = data.draw(st.sampled_from([None, 0, 1, 2, 4]))
    check_both(on, values, wavelet, mode, level, axis - data.draw(st.sampled_from([0, len(shape)])))


def test_more_levels_than_one_launch_takes(on):
    check_both(on, noise((40, 3)), "db8", "zero", 18, 0)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float16])
def test_other_types_become_floats(on, dtype):
    check_wavedec(on, np.abs(noise((3, 50)) * 20).round().astype(dtype), "db8", level=2)


def test_level_zero_changes_nothing(on):
    values = np.arange(6)
    (band,) = wavedec(on.put(values), "db8")
    np.testing.assert_array_equal(to_host(waverec([band], "db8")), values, strict=True)


def test_strided_views(on):
    values = noise((40, 9, 50))
    for view in (lambda x: x[::-2, 3, ::3], lambda x: x.transpose(1, 2, 0)[2:7], lambda x: x[:, 0, 7]):
        expected = pywt.wavedec(view(values), "db1", level=2, axis=0)
        for band, wanted in zip(wavedec(view(on.put(values)), "db1", level=2, axis=0), expected, strict=True):
            assert_matches(band, wanted)


def test_no_signals(on):
    check_both(on, np.zeros((40, 0)), "db8", level=1, axis=0)
    check_both(on, np.zeros((0, 40)), "db8", level=1, axis=1)


@pytest.mark.parametrize("tile_bytes", [0, 64 * 1024])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("missing", [{0}, {1}, {3}, {0, 2, 3}, {1, 2, 3}])
def test_a_band_of_none_is_zeros(on, missing, axis, tile_bytes):
    bands = pywt.wavedec(noise(along(axis, 157, 3)), "db8", "periodization", 3, axis)
    with launched_with(tile_bytes=tile_bytes):
        check_waverec(
            on, [None if i in missing else b for i, b in enumerate(bands)], "db8", "periodization", axis
        )


def test_mixed_types_and_a_long_approximation(on):
    check_waverec(on, [noise((21, 3)), noise((20, 3), np.float32)], "db8", axis=0)


@pytest.mark.parametrize("axis", [0, 1])
def test_nan_spreads_no_further_than_in_pywavelets(on, axis):
    values = noise((150, 150))[:, :3] if axis == 0 else noise((3, 150))
    values[1, 1] = np.nan
    expected = pywt.wavedec(values, "db8", level=2, axis=axis)
    for band, wanted in zip(wavedec(on.put(values), "db8", level=2, axis=axis), expected, strict=True):
        np.testing.assert_array_equal(np.isnan(to_host(band)), np.isnan(wanted))


def test_wavelet_objects(on):
    custom = pywt.Wavelet("mine", filter_bank=pywt.Wavelet("sym8").filter_bank)
    for wavelet in (pywt.Wavelet("db8"), custom):
        check_both(on, noise((3, 70)), wavelet)


def test_a_high_level_gives_no_warning(on):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(wavedec(on.put(noise(20)), "db8", level=6)) == 7


def test_calls_from_several_threads(on):
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda n: wavedec(on.put(noise((n, 5))), "db8", level=1, axis=0), range(40, 48))
        )
    for length, bands in enumerate(results, 40):
        assert_matches(bands[1], pywt.dwt(noise((length, 5)), "db8", axis=0)[1])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_cpu_chunks_cover_the_array(monkeypatch, axis):
    monkeypatch.setattr(wavelets_cpu, "CHUNK_BYTES", 2000)
    check_both(Device("cpu"), noise((23, 21, 37)), "db2", level=2, axis=axis)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8,), {"wavelet": "db99"}, "Unknown wavelet 'db99'. Use haar"),
        ((8,), {"wavelet": "morl"}, "Unknown wavelet"),
        ((8,), {"wavelet": 8}, "Unknown wavelet"),
        ((8,), {"wavelet": "bior2.2"}, "not orthogonal"),
        ((8,), {"wavelet": pywt.Wavelet("mine", filter_bank=[[1, 2]] * 4)}, "not orthogonal"),
        ((8,), {"mode": "smooth"}, "Choose from periodization"),
        ((8,), {"level": -1}, "level must be a whole number"),
        ((8,), {"level": 1.5}, "level must be a whole number"),
        ((8,), {"axis": 1}, "no axis 1"),
        ((), {}, "no axis -1"),
        ((3, 0), {}, "is empty"),
        ((4,), {"mode": "reflect", "level": 3}, "level of 2 at most"),
    ],
)
def test_wavedec_refuses_bad_arguments(on, shape, options, message):
    with pytest.raises(InputError, match=message):
        wavedec(on.put(np.ones(shape)), **{"wavelet": "db1"} | options)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([], "list of arrays"),
        ([None, None, (8,)], "only one may be None"),
        ([(8,), (12,)], "Band 1 has 12 values"),
        ([(8,), (8,), (8,)], "Band 2 has 8 values"),
        ([(1,), (1,)], "Band 1 has 1 values"),
        ([(2, 8), (3, 8)], "may differ only along axis 1"),
    ],
)
def test_waverec_refuses_bands_that_do_not_fit(on, shapes, message):
    with pytest.raises(InputError, match=message):
        waverec([shape and on.put(np.ones(shape)) for shape in shapes], "db2")


def test_values_that_are_not_real_numbers_are_refused(on):
    for values in (on.put(np.ones(8, complex)), ["a", "b"], [[1], [1, 2]]):
        with pytest.raises(InputError, match="numbers"):
            wavedec(values, "db1")


def test_bands_on_two_devices_are_refused(cuda):
    with pytest.raises(InputError, match="one device"):
        waverec([cuda.ones(4), np.ones(4)], "db1")


def test_a_filter_longer_than_the_kernels_take_is_refused():
    padded = [np.pad(taps, 64) for taps in pywt.Wavelet("haar").filter_bank]
    with pytest.raises(InputError, match="130 taps"):
        orthogonal_wavelet(pywt.Wavelet("long", filter_bank=padded))


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1 + 1e-11])
def test_the_checker_rejects(wrong):
    with pytest.raises(AssertionError):
        assert_matches(np.array([1.0, wrong]), np.ones(2))
