"""The command line: arguments, progress and exit codes."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import omicsgpu
from omicsgpu.cli.arguments import parser
from omicsgpu.cli.streams import harden_streams, is_stdout
from omicsgpu.cli.supervisor import INTERRUPTED, supervise
from omicsgpu.messages import OmicsgpuError

BAD_INPUT = 2
_OBJECTS_PER_COLLECTION = 50_000


def _fail(message: str, code: int = BAD_INPUT) -> int:
    print(f"omicsgpu: error: {message}", file=sys.stderr)  # noqa: T201
    return code


def _out_of_memory(error: Exception) -> str | None:
    """What to say of an error that is a want of memory. CuPy's pool and CUDA's libraries each have their own."""
    from_cupy = type(error).__module__.startswith("cupy")
    statuses = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "STATUS_ALLOC_FAILED")
    if from_cupy and (isinstance(error, MemoryError) or any(status in str(error) for status in statuses)):
        return (
            f"The GPU is out of memory ({str(error).rstrip('.')}). Stop the other programs that use it, "
            "give a smaller --memory, or use --device cpu."
        )
    return f"Out of memory ({error}). Give a smaller --memory." if isinstance(error, MemoryError) else None


def _run(argv: Sequence[str] | None) -> int:
    """Call the public function of the command's name, with its options as keywords, and show the result."""
    options = vars(parser().parse_args(argv))
    command = options.pop("command")
    for name in ("data", "samples"):
        if isinstance(options.get(name), list) and len(options[name]) == 1:
            options[name] = options[name][0]

    from omicsgpu.cli.display import reporting, show

    try:
        with reporting(command):
            result = getattr(omicsgpu, command)(**options)
        # Nothing else may go where the result itself has gone.
        with redirect_stdout(sys.stderr if is_stdout(options.get("out")) else sys.stdout):
            return show(command, result, options)
    except OmicsgpuError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(
            f"Reading or writing failed: {error}. Check the path, and that its disk and TMPDIR's have room."
        )
    except Exception as error:
        if message := _out_of_memory(error):
            return _fail(message)
        raise


def _unwind(*_: object) -> None:
    """Take a polite kill as Ctrl-C, so that temporary files are removed, and let no second one stop that."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _leave_ascii_locale() -> None:
    """Start again in Python's UTF-8 mode. Otherwise a name in a path or an option would not equal that in a file."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. With no `argv` the process is ours, and is supervised."""
    is_supervised = False
    if argv is None:
        _leave_ascii_locale()
        harden_streams()
        is_supervised = supervise()
        # The libraries make many objects that live to the end. Looking for cycles among them, while they load
        # and again at exit, would take over half a second.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    earlier = signal.signal(signal.SIGTERM, _unwind)
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return INTERRUPTED if is_supervised else _fail("Interrupted.", INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, earlier)
