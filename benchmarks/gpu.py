"""On a GPU: compile, transfer and kernel time apart, the peers, and a sweep of the launch settings.

PyWavelets is imported where it is used, so that the criteria can be timed without it.
"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import util
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import omicsgpu as og
from benchmarks.harness import EXONS, Data, Row, Timing, require_close, timed_once
from omicsgpu.device.arrays import CUDA
from omicsgpu.device.kernels import LaunchError
from omicsgpu.primitives.criteria import CRITERIA, Contrasts, criteria
from omicsgpu.primitives.wavelets_cuda import launch_settings
from omicsgpu.primitives.wavelets_plan import LaunchSettings

REPEATS = 20
SWEEPS: dict[int, dict[str, list[int]]] = {
    0: {
        "run": [3, 5, 7],
        "segment_bytes": [32, 64, 128],
        "column_threads": [128, 256, 512],
        "tile_bytes": [200 * 1024],
    },
    1: {"run": [3, 5, 7], "row_threads": [64, 128, 256], "row_tile_bytes": [16 * 1024, 32 * 1024, 48 * 1024]},
}
_CHECKED = 512


def first_and_steady(function: Callable[[], Any]) -> tuple[Timing, Timing]:
    """The first call, which compiles; and the median of later ones, queued ten at a time to hide the launches."""

    def finished(times: int) -> Any:
        for _ in range(times):
            result = function()
        CUDA.xp.cuda.Device().synchronize()
        return result

    first, batch = timed_once(partial(finished, 1)), min(10, REPEATS)
    seconds = statistics.median(timed_once(partial(finished, batch)).seconds for _ in range(REPEATS // batch))
    return first, replace(first, seconds=seconds / batch)


def _is_installed(module: str) -> bool:
    return util.find_spec(module) is not None


def _kernel(function: Callable[[], Any]) -> Timing:
    return first_and_steady(function)[1]


def _require_pywavelets(bands: list[Any], host: np.ndarray, axis: int, level: int) -> None:
    """All bands on one scale: a small detail carries the rounding error of the large values that it came from."""
    import pywt

    some = np.s_[:, -_CHECKED:] if axis == 0 else np.s_[-_CHECKED:]
    expected = pywt.wavedec(host[some].astype(np.float64), "db8", "periodization", level, axis)
    actual = [band[some].get() for band in bands]
    require_close(np.concatenate(actual, axis), np.concatenate(expected, axis), 1e-5)


def _require_restored(signal: Any, host: np.ndarray) -> None:
    """In the first and last blocks of the launch. A signal of odd length comes back one longer."""
    signal = signal[: host.shape[0], : host.shape[1]]
    for corner in (np.s_[:_CHECKED, :_CHECKED], np.s_[-_CHECKED:, -_CHECKED:]):
        require_close(signal[corner].get(), host[corner], 1e-5)


def wavelet_kernels(data: Data) -> Iterator[Row]:
    import pywt

    from benchmarks.primitives import levels

    cupy = CUDA.xp
    level = levels(data)
    exons = data.shape == EXONS
    yield Row("upload, from pageable memory", _kernel(lambda: cupy.asarray(data.logs)))
    for axis, host in ((0, data.logs), (1, np.ascontiguousarray(data.logs.T))):
        X = cupy.asarray(host)
        copy = _kernel(X.copy)
        first, ours = first_and_steady(partial(og.wavedec, X, "db8", "periodization", level, axis))
        _require_pywavelets(ours.result, host, axis, level)
        back = _kernel(partial(og.waverec, ours.result, "db8", "periodization", axis))
        _require_restored(back.result, host)
        yield Row(f"wavedec, axis {axis}: first call, with any compiling", first)
        for name, timing, limit in (("wavedec", ours, 1e-3), ("waverec", back, None)):
            targets = (0.7, limit) if exons else (None, None)
            yield Row(f"{name}, axis {axis}, on the device", timing, "one copy", copy, copy.seconds, *targets)
    matrix = cupy.asarray(
        np.hstack(pywt.wavedec(np.eye(data.shape[0], dtype=np.float32), "db8", "periodization", level))
    )
    plain = _kernel(lambda: X @ matrix)
    require_close(plain.result[:50].get(), np.hstack([band[:50].get() for band in ours.result]), 1e-4)
    yield Row(
        "wavedec, axis 1, on the device", ours, "plain CuPy: one product with the wavelet matrix", plain
    )
    if _is_installed("ptwt"):
        import ptwt
        import torch

        torch.backends.cudnn.allow_tf32 = False
        ours = _kernel(partial(og.wavedec, X, "db8", "zero", level))
        peer = _kernel(partial(ptwt.wavedec, torch.from_dlpack(X), "db8", mode="zero", level=level))
        require_close(ours.result[-1][:50].get(), peer.result[-1][:50].cpu().numpy(), 1e-4)
        yield Row("wavedec, axis 1, on the device, mode zero", ours, "ptwt", peer, ratio=5 if exons else None)


def _rapids_rank_sums(X: Any, y: np.ndarray) -> Callable[[], Any]:
    """The rank kernel of rapids-singlecell 0.18, loaded from its file, since the package itself imports cuML."""
    cupy, package = CUDA.xp, util.find_spec("rapids_singlecell")
    assert package is not None
    path = next(Path(str(package.origin)).parent.glob("_cuda/_wilcoxon_cuda.*so"))
    spec = util.spec_from_file_location("_wilcoxon_cuda", path)
    assert spec is not None and spec.loader is not None
    module, columns, codes = util.module_from_spec(spec), cupy.asfortranarray(X), cupy.asarray(y, np.int32)
    spec.loader.exec_module(module)
    sums, ties = cupy.empty((2, X.shape[1])), cupy.empty(X.shape[1])

    def run() -> Any:
        module.ovr_rank_dense_streaming(
            columns, codes, sums, ties, compute_tie_corr=True, sub_batch_cols=4096, stream=0
        )
        return sums[1]

    return run


def criteria_kernels(data: Data) -> Iterator[Row]:
    X, y, exons = CUDA.xp.asarray(data.logs), data.tumor, data.shape == EXONS
    first, ours = first_and_steady(lambda: og.feature_scores(X, y))
    some = data.logs[:, :_CHECKED].astype(np.float64)
    areas = stats.mannwhitneyu(some[y], some[~y]).statistic / y.sum() / (~y).sum()
    require_close(ours.result["roc"][:_CHECKED], np.abs(areas - 0.5), 1e-6)
    yield Row("feature_scores: first call, with any compiling", first)
    sort = _kernel(lambda: CUDA.xp.argsort(X, axis=0)[0])
    yield Row(
        "feature_scores, on the device",
        ours,
        "plain CuPy: argsort alone",
        sort,
        seconds=0.01 if exons else None,
    )
    values, contrasts = X.T.astype(np.float64, order="C"), Contrasts([1 + y])
    alone = _kernel(partial(criteria, values, contrasts))
    require_close(alone.result[CRITERIA.index("roc"), :, 0].get(), ours.result["roc"], 1e-12)
    yield Row("the criteria's kernels alone", alone)
    if _is_installed("rapids_singlecell"):
        peer, ones = _kernel(_rapids_rank_sums(X, y)), y.sum()
        require_close(
            ours.result["roc"],
            np.abs((peer.result.get() - ones * (ones + 1) / 2) / ones / (~y).sum() - 0.5),
            1e-6,
        )
        yield Row(
            "feature_scores, on the device", ours, "rapids-singlecell", peer, ratio=2 if exons else None
        )


def sweep(data: Data) -> Iterator[Row]:
    """The best launch settings for each axis and direction, beside the defaults."""
    from benchmarks.primitives import levels

    for axis, choices in SWEEPS.items():
        host = np.ascontiguousarray(data.logs.T) if axis else data.logs
        X, seconds = CUDA.xp.asarray(host), dict[str, list[Timing]]()
        for values in [{}, *(dict(zip(choices, row, strict=True)) for row in product(*choices.values()))]:
            token = launch_settings.set(LaunchSettings(**values))
            try:
                forward = _kernel(partial(og.wavedec, X, "db8", "periodization", levels(data), axis))
                _require_pywavelets(forward.result, host, axis, levels(data))
                back = _kernel(partial(og.waverec, forward.result, "db8", "periodization", axis))
                _require_restored(back.result, host)
                seconds[str(values)] = [replace(timing, result=None) for timing in (forward, back)]
            except LaunchError as error:
                print(f"  ({values} cannot launch: {error})")
            finally:
                launch_settings.reset(token)
        for direction, name in enumerate(("wavedec", "waverec")):
            best = min((timings[direction].seconds, settings) for settings, timings in seconds.items())[1]
            yield Row(
                f"{name}, axis {axis}, best: {best}",
                seconds[best][direction],
                "the defaults",
                seconds["{}"][direction],
            )
