"""The process that runs the checks. It answers each with its rows, and then None."""

import faulthandler
import gc
import logging
import sys
import traceback
from collections.abc import Iterator
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.gpu_check.plan import Check
from benchmarks.gpu_check.table import FAILED, SKIPPED, Result


def missing_package(error: BaseException | None) -> str:
    """A module that is missing from a package that is there is a fault, and no reason to skip."""
    if not isinstance(error, ModuleNotFoundError) or error.name is None:
        return ""
    package = error.name.partition(".")[0]
    return "" if find_spec(package) else package


def _results(check: Check) -> Iterator[Result]:
    # The log then shows where a check hung.
    faulthandler.dump_traceback_later(0.9 * check.limit)
    try:
        yield from resolve_name(check.function)(*check.arguments)
    except Exception as error:
        traceback.print_exc()
        if package := missing_package(error):
            yield Result(SKIPPED, f"{package} is not installed")
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            yield Result(
                FAILED, f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}. {error}"
            )
    faulthandler.cancel_dump_traceback_later()


def main() -> None:
    faulthandler.enable()
    logging.getLogger("omicsgpu").setLevel(logging.ERROR)
    connection = Connection(int(sys.argv[1]))
    while True:
        for result in _results(connection.recv()):
            connection.send(result)
        connection.send(None)
        gc.collect()


if __name__ == "__main__":
    main()
