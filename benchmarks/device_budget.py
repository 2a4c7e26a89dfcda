"""What each job asks of a GPU, counted on its stand-in. Needs the `test` extra, and no GPU."""

import argparse
import logging
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import omicsgpu as og
from benchmarks.harness import EXONS, Data, timed_once
from benchmarks.jobs import JOBS, Job
from omicsgpu.device.arrays import CPU

TINY = (64, 300)
_HEADING = (
    "| Job | Samples × features | Calls | Launches | Synchronisations | Allocations | MB up | MB down | Peak MB "
    "| Host s | CPU path s |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
)


def counted_jobs() -> Iterator[tuple[Job, str]]:
    """Each with the outcome of its cohort."""
    for job in (Job("defaults", TINY), Job("30 repeats", TINY, options={"repeats": 30}), *JOBS):
        yield job, "classes"
    for shape in (TINY, EXONS):
        yield Job("a value", shape), "value"
        yield Job("survival", shape), "survival"
        yield Job("survival and covariates", shape, options={"covariates": "age,sex"}), "survival"


def _store(data: Data, outcome: str) -> Path:
    if outcome == "classes":
        return data.store
    simulate = partial(og.simulate, n_samples=data.shape[0], n_features=data.shape[1], outcome=outcome)
    return data.path(f".{outcome}.h5", lambda path: simulate(out=path))


def cells(job: Job, scratch: Path, outcome: str = "classes") -> Iterator[str]:
    stand_in = import_module("tests.gpu.usage")
    store = _store(Data(job.shape, scratch, CPU, quick=False), outcome)
    on_cpu = timed_once(partial(job.call, store, "cpu"))
    with stand_in.stand_in_installed(emulate_kernels=False), stand_in.device_usage() as usage:
        job.call(store, "cuda")
    yield f"{job.command} {job.name}"
    yield "{:,} × {:,}".format(*job.shape)
    yield from (f"{n:,}" for n in (usage.calls, usage.launches, usage.synchronisations, usage.allocations))
    yield from (f"{n / 1e6:,.1f}" for n in (usage.bytes_up, usage.bytes_down, usage.peak_bytes))
    yield from (f"{seconds:.2f}" for seconds in (usage.host_seconds, on_cpu.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device_budget", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="of 'command name SAMPLESxFEATURES'")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "omicsgpu-benchmarks")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    logging.getLogger("omicsgpu").setLevel(logging.ERROR)
    print(_HEADING)
    for job, outcome in counted_jobs():
        if re.search(options.only, f"{job.command} {job.name} {job.shape[0]}x{job.shape[1]}"):
            print(f"| {' | '.join(cells(job, options.scratch, outcome))} |", flush=True)


if __name__ == "__main__":
    main()
