"""The command line: arguments, progress and exit codes."""

import signal
import sys
from collections.abc import Sequence

import omicsgpu
from omicsgpu.cli.arguments import parser
from omicsgpu.messages import OmicsgpuError

BAD_INPUT = 2


def _fail(message: str, code: int = BAD_INPUT) -> int:
    print(f"omicsgpu: error: {message}", file=sys.stderr)  # noqa: T201
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Call the public function of the command's name, with its options as keywords, and show the result."""
    options = vars(parser().parse_args(argv))
    command = options.pop("command")
    if len(options.get("data", ())) == 1:
        options["data"] = options["data"][0]

    from omicsgpu.cli.display import reporting, show

    # A polite kill unwinds like Ctrl-C, so that temporary files are removed.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with reporting():
            result = getattr(omicsgpu, command)(**options)
        return show(command, result, options)
    except OmicsgpuError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(
            f"Reading or writing failed: {error}. Check the path, and that its disk and TMPDIR's have room."
        )
    except MemoryError as error:
        return _fail(f"Out of memory ({error}). Give a smaller --memory.")
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    finally:
        signal.signal(signal.SIGTERM, earlier)
