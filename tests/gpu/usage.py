"""Counting what some work asks of the GPU, with no GPU. This needs no pytest, so the benchmarks use it too.

For example:

    with stand_in_installed(emulate_kernels=False), device_usage() as usage:
        omicsgpu.evaluate("cohort.h5", device="cuda")
    print(usage.launches, usage.host_seconds)
"""

import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import cache
from importlib import import_module
from time import perf_counter
from unittest.mock import patch

from tests.gpu.fake_ledger import Usage, counted, memory, off_host_clock, on_device_clock, totals

CPU_BODIES = {
    "omicsgpu.primitives.criteria_cuda.score": 2,
    "omicsgpu.primitives.criteria_cuda.grade": 1,
    "omicsgpu.primitives.count_filter_cuda.mark": 1,
    "omicsgpu.primitives.selection_cuda.fill": 1,
    "omicsgpu.primitives.trimmed_mean_cuda.sift": 1,
    "omicsgpu.primitives.wavelets_cuda.decompose": 1,
    "omicsgpu.primitives.wavelets_cuda.reconstruct": 1,
}
"""The functions that launch kernels, with their launches at 875 samples. Each has a twin in a `_cpu` module."""

_READERS = ("omicsgpu.data.store.StoredMatrix", "omicsgpu.data.matrix.Spool")


@contextmanager
def stand_in_installed(*, emulate_kernels=True):
    """Make `import cupy` give the stand-in, with an empty card, and hide cuML. Yields the module.

    The emulator is too slow for large cohorts. Without it the kernels' work is done by their CPU bodies,
    and counted as the device's; their scratch memory is not counted.
    """
    from tests.gpu import fake_cupy

    with ExitStack() as stack:
        stack.enter_context(imported_as(fake_cupy.modules() | {"cuml": None}))
        memory.forget()
        if not emulate_kernels:
            for name, launches in CPU_BODIES.items():
                stack.enter_context(patch(name, counted(_cpu_body(name), launches=launches)))
        yield sys.modules["cupy"]


@contextmanager
def device_usage():
    """Yield a `Usage`, which is filled in when the block ends. The stand-in must be installed."""
    usage = Usage()
    earlier_peak = totals.peak_bytes
    totals.peak_bytes = memory.used_bytes()
    with _reading_timed():
        before = _running_totals()
        try:
            yield usage
        finally:
            for name, value in _running_totals().items():
                setattr(usage, name, value - before[name])
            usage.peak_bytes = totals.peak_bytes
            totals.peak_bytes = max(earlier_peak, totals.peak_bytes)


@contextmanager
def imported_as(modules):
    """Put some modules in `sys.modules` for a while. None makes one appear not to be installed."""
    earlier = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    clear_caches()
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(earlier)
        clear_caches()


def clear_caches():
    """Forget what the package has learned of the device, and the kernels that it has loaded."""
    cached_function = type(cache(print))
    for name, module in list(sys.modules.items()):
        if name.startswith("omicsgpu."):
            for value in list(vars(module).values()):
                if isinstance(value, cached_function):
                    value.cache_clear()


def _running_totals():
    return asdict(totals) | {
        "device_seconds": on_device_clock.seconds,
        "reading_seconds": off_host_clock.seconds - on_device_clock.seconds,
        "host_seconds": perf_counter() - off_host_clock.seconds,
    }


def _named(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def _cpu_body(name):
    from tests.gpu.fake_array import ndarray, on_device, operand

    body = _named(name.replace("_cuda.", "_cpu."))

    def on_host(value):
        if type(value) in (list, tuple):
            return type(value)(map(on_host, value))
        return operand(value) if isinstance(value, ndarray) else value

    def run(*arguments, **options):
        return on_device(body(*on_host(arguments), **{key: on_host(value) for key, value in options.items()}))

    return run


@contextmanager
def _reading_timed():
    uploaded = _named("omicsgpu.device.transfer.uploaded")

    def timed_uploads(*arguments, **options):
        with closing(uploaded(*arguments, **options)) as arrays:
            while True:
                with off_host_clock:
                    array = next(arrays, None)
                if array is None:
                    return
                yield array

    with ExitStack() as stack:
        stack.enter_context(patch("omicsgpu.device.transfer.uploaded", timed_uploads))
        for reader in map(_named, _READERS):
            stack.enter_context(patch.object(reader, "__getitem__", _timed(reader.__getitem__)))
        yield


def _timed(read):
    def timed_read(*arguments):
        # Reading ahead goes on beside the host's work, and would hide it. Only the wait for it counts.
        if threading.current_thread().name.startswith("omicsgpu-prefetch"):
            return read(*arguments)
        with off_host_clock:
            return read(*arguments)

    return timed_read
