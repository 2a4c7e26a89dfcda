"""Checks that run a command on both devices, and compare the answers."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

import omicsgpu as og
from benchmarks.gpu_check.rehearsal import gpu_in_use, is_rehearsal
from benchmarks.gpu_check.table import FAILED, PASSED, SKIPPED, Result
from omicsgpu.data.cohort import Cohort
from omicsgpu.device.memory import Budget, within
from omicsgpu.options import DEFAULT_METHODS

TOLERANCE = 1e-6
_SMALL = {"n_samples": 150, "n_features": 3000, "fold_change": 1.6}
"""The signal is weak, so that probabilities lie well away from 0 and 1, where they would hide a difference."""
_EXONS = {"n_samples": 875, "n_features": 239_886}
_REHEARSED = {"n_samples": 60, "n_features": 300, "fold_change": 1.6}
_MEMORY = "16G"
"""Ample for these jobs. Given a limit, they do not need psutil to find one."""
_SPEED_UP = 5

Tables = list[pd.DataFrame]


@lru_cache(1)
@within(Budget.of(_MEMORY))
def simulated(*, n_batches: int = 0, has_layer: bool = False, **simulation: Any) -> Cohort:
    """`simulation` has the keywords of `simulate`, whose samples differ in depth, and so are thinned."""
    cohort = og.simulate(**simulation)
    if n_batches:
        batches = np.array([f"batch{place % n_batches}" for place in range(cohort.n_samples)], object)
        cohort = replace(cohort, sheet={**cohort.sheet, "batch": batches})
    if has_layer:
        # The same seed gives the same outcomes.
        proteins = og.simulate(**simulation | {"n_features": 100}).to_frame().add_prefix("protein_")
        cohort = og.read(cohort, layer={"protein": (np.log2(proteins + 1), "log")})
    return cohort


def _evaluate(cohort: Cohort, **options: Any) -> Tables:
    result = og.evaluate(cohort, **options)
    permuted = [pd.DataFrame({"permuted": test.permuted}) for test in result.permutations.values()]
    return [result.predictions, *permuted]


def _markers(cohort: Cohort, **options: Any) -> Tables:
    result = og.markers(cohort, **options)
    # Rounding error may swap two features that nearly tie, far down the list.
    by_name = result.all_features.drop(columns="rank", errors="ignore").sort_values("feature")
    return [by_name, result.panels]


def _predict(cohort: Cohort, *, device: str, memory: str, **options: Any) -> Tables:
    """A model's calls on its own samples, and on the same as another laboratory might give them."""
    model = og.train(cohort, device=device, memory=memory, **options)
    predict = partial(model.predict, device=device, memory=memory)
    offsets = np.random.default_rng(0).normal(size=cohort.n_features)
    sheet = pd.DataFrame({"sample": cohort.sample_ids, **cohort.sheet})
    shifted = og.read(3 * np.log2(cohort.to_frame() + 1) + offsets, samples=sheet, scale="log")
    return [predict(cohort), predict(shifted), predict(shifted, recentre=True)]


_COMMANDS: dict[str, Callable[..., Tables]] = {
    "evaluate": _evaluate,
    "markers": _markers,
    "predict": _predict,
}


def largest_difference(found: pd.DataFrame, expected: pd.DataFrame) -> float:
    """Relative for numbers above 1. Other text, another shape or a NaN on one side only is infinitely far off."""
    if found.shape != expected.shape or not found.dtypes.equals(expected.dtypes):
        return np.inf
    found = found.reset_index(drop=True)
    expected = expected.reset_index(drop=True)
    if not found.select_dtypes(exclude="number").equals(expected.select_dtypes(exclude="number")):
        return np.inf
    ours = found.select_dtypes("number").to_numpy(float)
    theirs = expected.select_dtypes("number").to_numpy(float)
    differ = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    differences = abs(ours[differ] - theirs[differ]) / np.maximum(abs(theirs[differ]), 1)
    return float(np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0))


def _timed(job: Callable[..., Tables], device: str, n_runs: int) -> tuple[Tables, float]:
    """The last run's answer and seconds. A first run may have to compile."""
    for _ in range(n_runs):
        started = time.perf_counter()
        tables = job(device=device)
    return tables, time.perf_counter() - started


@within(Budget.of(_MEMORY))
def _compared(
    command: str, cohort: Cohort, options: dict[str, Any], *, n_cpu_runs: int, target: float | None = None
) -> Result:
    notes = []
    uses_defaults = command == "evaluate" and not {"methods", "covariates"} & set(options)
    if uses_defaults and not cohort.layers and not find_spec("pywt"):
        options = options | {"methods": [name for name in DEFAULT_METHODS if name != "dca-svm"]}
        notes.append("without dca-svm, as pywt is not installed")
    job = partial(_COMMANDS[command], cohort, memory=_MEMORY, **options)
    with gpu_in_use():
        found, gpu_seconds = _timed(job, "cuda", 1 if is_rehearsal() else 2)
    expected, cpu_seconds = _timed(job, "cpu", 1 if is_rehearsal() else n_cpu_runs)
    difference = max(largest_difference(*pair) for pair in zip(found, expected, strict=True))
    if difference > TOLERANCE:
        print(*found, *expected, sep="\n")
        notes.insert(0, f"differs from the CPU by over {TOLERANCE:g}")
    if target is not None:
        is_met = gpu_seconds <= min(target, cpu_seconds / _SPEED_UP)
        notes.append(f"target of {target:g} s and {_SPEED_UP}× the CPU {'met' if is_met else 'missed'}")
    return Result(
        FAILED if difference > TOLERANCE else PASSED,
        "; ".join(notes),
        difference=difference,
        gpu_seconds=gpu_seconds,
        cpu_seconds=cpu_seconds,
    )


def small(command: str, cohort: dict[str, Any], options: dict[str, Any]) -> Iterator[Result]:
    size = _REHEARSED if is_rehearsal() else _SMALL
    folds = {} if command == "predict" else {"repeats": 2}
    yield _compared(command, simulated(**size, **cohort), folds | options, n_cpu_runs=2)


def large(
    command: str, cohort: dict[str, Any], options: dict[str, Any], target: float | None
) -> Iterator[Result]:
    size = _REHEARSED if is_rehearsal() else _EXONS
    yield _compared(command, simulated(**size, **cohort), options, n_cpu_runs=1, target=target)


def on_a_worker() -> Iterator[Result]:
    import_module("distributed")
    if is_rehearsal():
        yield Result(SKIPPED, "another process would not have the stand-in")
        return
    yield _compared("evaluate", simulated(**_SMALL), {"methods": "auto", "workers": 1}, n_cpu_runs=1)
