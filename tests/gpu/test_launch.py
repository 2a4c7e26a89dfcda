"""The launcher's checks, and the launches that the wavelet transforms plan."""

import re
import tempfile

import numpy as np
import pytest
import pywt

from omicsgpu.device import kernels
from omicsgpu.device.kernels import Kernel, LaunchError, kernel_source, shared_memory_limit
from omicsgpu.messages import DeviceError
from omicsgpu.primitives import wavelets, wavelets_plan
from omicsgpu.primitives.wavelets_plan import Batch, LaunchSettings, plan_tile
from tests.gpu.checks import assert_matches, launched_with, noise

SOURCE = """
#include "launch.cuh"
constexpr int TERMS = 3;

// Sums through shared memory, as in: void combine(nothing)
template <typename T, bool Negate>
__global__ void __launch_bounds__(1024)
combine(T* __restrict__ out, const __grid_constant__ Values<const T*, TERMS> terms, Values<T, 3> weights,
        int at, double offset) {
    T& total = reinterpret_cast<T*>(dynamic_shared)[at];
    total = offset;
    for (int k = 0; k < TERMS; ++k)
        if (terms[k]) total += weights[k] * terms[k][0];
    out[0] = Negate ? -total : total;
}
"""
COMBINE = Kernel("combine.cu", "combine", (np.dtype(np.float32), True))
LENGTHS = [875, 445, 230, 122, 68, 41, 28, 21]


@pytest.fixture
def launch(cuda, tmp_path, monkeypatch):
    (tmp_path / "launch.cuh").write_text(kernel_source("launch.cuh"))
    (tmp_path / "combine.cu").write_text(SOURCE)
    monkeypatch.setattr(kernels, "kernel_folder", lambda: tmp_path)

    def launch(kernel=COMBINE, grid=(1,), block=(1,), shared_bytes=4, **changes):
        one = cuda.ones(1, np.float32)
        arguments = {
            "out": one * 0,
            "terms": [one, None, one * 2],
            "weights": [1, 5, 10],
            "at": 0,
            "offset": 0.5,
        }
        kernel.launch(grid, block, *(arguments | changes).values(), shared_bytes=shared_bytes)
        return arguments["out"].item()

    return launch


def test_arguments_are_converted_to_the_kernels_types(launch):
    assert launch() == -21.5


def test_all_shared_memory_can_be_used(launch):
    assert shared_memory_limit() > 48 * 1024
    assert launch(shared_bytes=shared_memory_limit(), at=shared_memory_limit() // 4 - 1) == -21.5


def test_bad_launches_are_refused(cuda, launch):
    for changes, message in [
        ({"extra": 1}, "takes 5 arguments, not 6"),
        ({"out": np.ones(1, np.float32)}, "out of combine takes an array on GPU"),
        ({"out": cuda.ones(1)}, "takes float32, not float64"),
        ({"out": cuda.ones(4, np.float32)[::2]}, "C-contiguous"),
        ({"terms": [cuda.ones(1)]}, "takes float32, not float64"),
        ({"weights": [1, 2, 3, 4]}, "at most 3"),
        ({"weights": cuda.ones(3, np.float32)}, "host sequence"),
        ({"at": 2**31}, "takes int32"),
        ({"at": np.int64(2**32)}, "takes int32"),
        ({"at": 0.5}, "takes int32"),
        ({"offset": cuda.ones(())}, "takes float64"),
        ({"grid": (0,)}, "outside the limits"),
        ({"grid": (1, 65536)}, "outside the limits"),
        ({"block": (1, 1, 65)}, "outside the limits"),
        ({"block": (33, 32)}, "more than 1024 threads"),
        ({"shared_bytes": shared_memory_limit() + 1}, "bytes of shared memory"),
        ({"kernel": Kernel("combine.cu", "combine")}, "has no kernel"),
    ]:
        with pytest.raises(LaunchError, match=message):
            launch(**changes)


@pytest.mark.kernel
def test_headers_are_inlined_and_a_missing_file_is_named():
    assert "#include" not in kernel_source("wavedec.cu") and "struct Values" in kernel_source("wavedec.cu")
    with pytest.raises(DeviceError, match=r"absent\.cu is missing"):
        kernel_source("absent.cu")


@pytest.mark.kernel
def test_the_host_and_the_kernels_agree_on_their_limits():
    limits = dict(re.findall(r"constexpr int (\w+) = (\d+);", kernel_source("wavelet.cuh")))
    assert int(limits["BANK_SIZE"]) == 2 * wavelets.LONGEST_FILTER
    assert int(limits["TILE_BANDS"]) == wavelets_plan.TILE_LEVELS + 1


@pytest.mark.parametrize(
    ("shape", "axis", "tile_bytes", "expected"),
    [
        ((875, 16), 0, 64 * 1024, ["tile"]),
        ((4, 875), 1, 64 * 1024, ["tile"]),
        ((3000, 16), 0, 64 * 1024, ["level", "level", "tile"]),
        ((4, 875), 1, 0, ["level"] * 7),
    ],
)
def test_levels_share_a_launch_where_they_fit(cuda, monkeypatch, shape, axis, tile_bytes, expected):
    names = []
    monkeypatch.setattr(Kernel, "launch", lambda kernel, *_, **__: names.append(kernel.name.split("_")[1]))
    with launched_with(tile_bytes=tile_bytes):
        bands = wavelets.wavedec(cuda.asarray(noise(shape, np.float32)), "db8", level=7, axis=axis)
        wavelets.waverec(bands, "db8", axis=axis)
    assert names == expected + expected[::-1]


@pytest.mark.kernel
@pytest.mark.parametrize("itemsize", [4, 8])
@pytest.mark.parametrize("shape", [(1, 239_886), (239_886, 1)])
def test_filtering_a_tile_has_no_bank_conflicts(shape, itemsize):
    settings = LaunchSettings()
    tile = plan_tile(Batch(*shape, itemsize, 16), LENGTHS, settings, 227 * 1024)
    runs, lines = np.divmod(np.arange(32), tile.block[0])
    for values in (1, 2):
        size = values * itemsize
        addresses = (lines * tile.pitch + runs * settings.run * values) * itemsize
        assert not (addresses % size).any()
        # Shared memory serves 128 bytes at a time, so a warp's wider accesses go in groups of lanes.
        for group in addresses.reshape(-1, 128 // size):
            assert len(set(group % 128)) == len(group)


@pytest.mark.parametrize("tile_bytes", [0, 64 * 1024])
def test_offsets_beyond_32_bits(stand_in, monkeypatch, tile_bytes):
    """The arrays are sparse files of which only the first two columns are transformed."""

    def sparse(shape, dtype):
        with tempfile.TemporaryFile() as file:
            return stand_in.ndarray(np.asarray(np.memmap(file, dtype, "w+", shape=shape)))

    monkeypatch.setitem(vars(stand_in), "empty", sparse)
    monkeypatch.setattr(Batch, "n_signals", 2)
    values, signal = noise((18, 2), np.float32), sparse((18, 2**28), np.float32)
    signal[:, :2] = stand_in.asarray(values)
    with launched_with(tile_bytes=tile_bytes):
        bands = wavelets.wavedec(signal, "db8", level=1, axis=0)
        assert_matches(bands[1][:, :2], pywt.dwt(values, "db8", axis=0)[1])
        assert_matches(wavelets.waverec(bands, "db8", axis=0)[:, :2], values)
