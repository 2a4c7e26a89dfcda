"""Check each answer against its peer's, and time both. docs/performance.md explains the table."""

import argparse
import gc
import json
import logging
import os
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from benchmarks import (
    annotating,
    batches,
    defaults,
    exon_usage,
    gpu,
    jobs,
    outcomes,
    pipelines,
    primitives,
    ranking,
    reading,
    results,
    scale,
    tuned,
    validation,
    verifying,
)
from benchmarks.harness import (
    EXONS,
    FIVE_CLASSES,
    GENES,
    MANY,
    MEDIUM,
    ODD_TALL,
    ODD_WIDE,
    SMALL,
    Case,
    Data,
    Shape,
)
from omicsgpu.device.arrays import Device
from omicsgpu.device.choice import choose_device
from omicsgpu.messages import OmicsgpuError

_ODD = [ODD_WIDE, ODD_TALL]
GPU_CASES = [
    Case(gpu.wavelet_kernels, [EXONS], [GENES, MANY, ODD_WIDE]),
    Case(gpu.criteria_kernels, [EXONS], [GENES, MANY, ODD_WIDE]),
    Case(gpu.sweep, [EXONS]),
]
CASES = [
    Case(defaults.default_commands, [GENES], [EXONS], headline=True),
    Case(validation.svm, [GENES, SMALL], [EXONS, MANY, *_ODD], headline=True),
    Case(validation.dca_svm, [GENES, SMALL], [EXONS, MANY, *_ODD], headline=True),
    Case(tuned.auto_and_panel, [GENES], [EXONS, SMALL], headline=True),
    Case(ranking.feature_scores, [GENES, SMALL], [EXONS, MANY, *_ODD], headline=True),
    Case(ranking.selection, [GENES], [EXONS, SMALL, ODD_WIDE], headline=True),
    Case(jobs.jobs, [MEDIUM, SMALL], [EXONS, FIVE_CLASSES, MANY]),
    Case(pipelines.start, [SMALL]),
    Case(validation.one_method, [], [EXONS]),
    Case(outcomes.at_exon_scale, [SMALL], [GENES, EXONS]),
    Case(batches.batches, [MEDIUM], [EXONS]),
    Case(primitives.wavelets, [SMALL, GENES], [EXONS, *_ODD]),
    Case(primitives.dca, [SMALL, GENES], [EXONS, MANY, *_ODD]),
    Case(primitives.voom, [SMALL], [GENES, ODD_WIDE]),
    Case(primitives.gaussian_process, [(700, 10)], [(46, 10)]),
    Case(exon_usage.usage, [SMALL], [EXONS]),
    Case(pipelines.commands, [SMALL], [GENES, EXONS]),
    Case(pipelines.methods, [], [SMALL, GENES]),
    Case(pipelines.report, [], [SMALL, EXONS]),
    Case(reading.convert, [GENES], [SMALL, EXONS]),
    Case(reading.formats, [SMALL], [GENES]),
    Case(reading.per_sample_files, [], [SMALL, (875, 60_000)]),
    Case(reading.archives, [], [SMALL, GENES]),
    Case(reading.workbooks, [], [SMALL, GENES]),
    Case(reading.r_data, [], [SMALL, GENES]),
    Case(reading.sparse_matrices, [], [SMALL, GENES]),
    Case(annotating.gencode, [], [SMALL]),
    Case(verifying.checksums, [GENES], [SMALL, EXONS]),
    Case(scale.workers, [], [EXONS]),
    Case(scale.many_samples, [], [(8_750, 24_000)]),
    Case(scale.under_a_cap, [], [(875, 2_500_000)]),
]
_DOCS = Path(__file__).parents[1] / "docs"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--full", action="store_true", help="every case and size, not the quick five minutes")
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="of 'case SAMPLESxFEATURES', such as 'dca.*875x'; 'headline' with --full gives the README's table",
    )
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no case after this long")
    parser.add_argument(
        "--out", type=Path, default=Path("results/benchmarks"), help="for the JSON, table and plot"
    )
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "omicsgpu-benchmarks")
    parser.add_argument(
        "--docs", action="store_true", help="put these rows in the docs, in place of their old ones"
    )
    parser.add_argument(
        "--beside", type=Path, metavar="FOLDER", help="a checkout of release 0.1.0, to time too"
    )
    return parser.parse_args()


def _write(run: results.Record, folder: Path, device: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{device}.json").write_text(
        json.dumps(run, ensure_ascii=False).replace('{"case"', '\n{"case"') + "\n", "utf-8"
    )
    heading = (
        f"# Measurements: {device}\n\n"
        "By `python -m benchmarks`. [Performance](../performance.md#method) explains the columns and the peers.\n\n"
    )
    if results.can_plot(run["rows"]):
        results.plot(run["rows"], folder / f"{device}.png")
        heading += f"![Time against size]({device}.png)\n\n"
    (folder / f"{device}.md").write_text(heading + results.markdown(run), "utf-8")


def _replace_in_docs(run: results.Record, rows: list[results.Record], device: str) -> None:
    path = _DOCS / "measurements" / f"{device}.json"
    earlier = json.loads(path.read_text("utf-8"))["rows"] if path.exists() else []
    redone = [(row["case"], row["shape"]) for row in rows]
    kept = [row for row in earlier if (row["case"], row["shape"]) not in redone]
    _write(run | {"rows": kept + rows}, path.parent, device)


def _measure(case: Case, shape: Shape, device: Device, options: argparse.Namespace) -> list[results.Record]:
    """All of a case's rows, or none if one of its answers is wrong."""
    scratch = options.scratch.resolve()
    data = Data(shape, scratch, device, not options.full, options.beside, case.is_headline(shape))
    records = []
    for row in case.run(data):
        records.append(results.record(case, shape, row))
        print("  " + " | ".join(results.cells(records[-1])), flush=True)
        del row  # It holds the results, which may be gigabytes.
    return records


def main() -> int:
    options, started = _arguments(), time.monotonic()
    try:
        device = choose_device(options.device)
    except OmicsgpuError as error:
        sys.exit(str(error))
    warnings.simplefilter("ignore")
    os.environ["TQDM_DISABLE"] = "1"
    logging.getLogger("omicsgpu").setLevel(logging.ERROR)
    options.scratch.mkdir(parents=True, exist_ok=True)
    cases = GPU_CASES * device.is_cuda + CASES
    run = {
        "machine": results.machine(device),
        "cases": [case.run.__name__ for case in cases],
        "rows": [],
        "failed": [],
    }
    rows: list[results.Record] = []
    failed: list[str] = []
    for case in cases:
        for shape in case.quick + case.full * options.full:
            title = case.title(shape)
            if not re.search(options.only, title) or time.monotonic() - started > 60 * options.minutes:
                continue
            print(f"[{time.monotonic() - started:4.0f} s] {title}", flush=True)
            try:
                rows += _measure(case, shape, device, options)
            except Exception:
                traceback.print_exc()
                failed.append(title)
            gc.collect()
            _write(run | {"rows": rows, "failed": failed}, options.out, device.name)
            if options.docs:
                _replace_in_docs(run, rows, device.name)
    print(f"Failed: {', '.join(failed)}" if failed else f"All answers agree. Results are in {options.out}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
