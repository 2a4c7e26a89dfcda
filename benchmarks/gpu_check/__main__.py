"""Check a GPU in eight minutes at most, and leave one table."""

import argparse
import os
import re
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.gpu_check.plan import CHECKS, Check
from benchmarks.gpu_check.supervisor import supervised
from benchmarks.gpu_check.table import FAILED, PASSED, SKIPPED, Result, markdown

SECONDS = 465
"""The script ends this program if it is still there a little later."""


def run(checks: list[Check], seconds: float, folder: Path) -> bool:
    """Print the table, and say whether all is well. Its file is kept up to date, in case the run is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    rows: dict[str, list[Result]] = {check.name: [] for check in checks}

    def written() -> str:
        results = []
        for name, own in rows.items():
            results += own or [Result(SKIPPED, "the run was stopped first", name)]
        table = markdown(results)
        (folder / "gpu-check.md").write_text(table, "utf-8")
        return table

    written()
    with (
        (folder / "gpu-check.log").open("w", encoding="utf-8") as log,
        closing(supervised(checks, seconds, log)) as results,
    ):
        try:
            for check, result in results:
                rows[check.name].append(result)
                written()
                if result.status != SKIPPED:
                    print(f"{result.status}: {result.name}", file=sys.stderr, flush=True)
        except KeyboardInterrupt:
            print(written())
            return False
    print(written())
    has_failed = any(result.status == FAILED for own in rows.values() for result in own)
    telling = [result for check in checks if not check.is_needed for result in rows[check.name]]
    return not has_failed and any(result.status == PASSED for result in telling)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu_check.sh", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the checks' names")
    parser.add_argument(
        "--rehearse", action="store_true", help="on the stand-in for CuPy, with small cohorts"
    )
    options = parser.parse_args()
    checks = [check for check in CHECKS if check.is_needed or re.search(options.only, check.name)]
    folder = Path(os.environ.get("OUT") or "results")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["OMICSGPU_REAL_GPU"] = "0" if options.rehearse else "1"
    # A worker that is killed cannot remove its own files.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ["TMPDIR"] = scratch
        is_well = run(checks, SECONDS, folder)
    print(f"The table is in {folder / 'gpu-check.md'}, and the checks' output in {folder / 'gpu-check.log'}.")
    return 0 if is_well else 1


if __name__ == "__main__":
    sys.exit(main())
