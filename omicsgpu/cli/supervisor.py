"""Ending a command promptly on Ctrl-C, SIGTERM or a hang-up, whatever it is doing.

Python handles a signal only between two steps of its main thread. One call into LAPACK can take minutes, and
SciPy's holds the interpreter's lock meanwhile, so not even another thread could end it. So the command runs
in a child process, and the process that the user started only watches. It passes a signal on, gives the child
a moment to unwind, and then kills it and removes its temporary files.
"""

import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from omicsgpu.data.files import temporary_watchers

INTERRUPTED = 130
GRACE = 1.0
"""Seconds that an interrupted command has to end by itself."""

_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


def supervise() -> bool:
    """Fork, and return True in the child; the parent exits as the child does. False where there is no fork.

    Call this before any library has started a thread.
    """
    if not hasattr(os, "fork"):
        return False
    # A shell starts its background jobs deaf to Ctrl-C, and nohup deaf to a hang-up. They should stay so.
    from_terminal = {
        number for number in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN
    }
    signals = {signal.SIGTERM, *from_terminal}
    parents_end, childs_end = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    if child := os.fork():
        childs_end.close()
        _watch(child, parents_end, signals)
    parents_end.close()
    # A terminal signals every process of the job. The child and its workers leave that to the parent.
    for number in from_terminal:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
    # Passed on to the resource tracker, which would otherwise report what it clears up after a kill.
    sys.warnoptions.append("ignore:resource_tracker")
    temporary_watchers.append(lambda path: childs_end.sendall(os.fsencode(path.absolute()) + b"\0"))
    threading.Thread(target=_end_with_parent, args=(childs_end,), daemon=True).start()
    return True


def _end_with_parent(channel: socket.socket) -> None:
    """The parent sends nothing, so this wakes only if it has been killed."""
    with suppress(OSError):
        channel.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _watch(child: int, channel: socket.socket, signals: set[signal.Signals]) -> NoReturn:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            os.kill(child, signal.SIGTERM)
            signal.setitimer(signal.ITIMER_REAL, GRACE)

    signal.signal(signal.SIGALRM, lambda *_: _kill_with_workers(child))
    for number in signals:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
    # The channel closes when the child ends.
    temporaries = channel.makefile("rb").read().split(b"\0")[:-1]
    signal.pthread_sigmask(signal.SIG_BLOCK, {*signals, signal.SIGALRM})
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    for name in temporaries:
        _remove(Path(os.fsdecode(name)))
    if code < 0 and sys.stderr.isatty():
        sys.stderr.write(_SHOW_CURSOR)
    if code in (INTERRUPTED, -signal.SIGTERM) or (interrupted and code != 0):
        _exit(INTERRUPTED, "Interrupted.")
    if code == -signal.SIGKILL:
        _exit(128 - code, "Killed by the system, most likely for want of memory. Give a smaller --memory.")
    if code < 0:
        _exit(128 - code, f"Ended by a signal: {signal.strsignal(-code)}.")
    os._exit(code)


def _kill_with_workers(child: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        command = psutil.Process(child)
        helpers = command.children(recursive=True)
        command.kill()
        # This ends a worker at once. Multiprocessing's resource tracker outlives it, to remove the semaphores.
        for process in helpers:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _exit(code: int, message: str) -> NoReturn:
    print(f"omicsgpu: error: {message}", file=sys.stderr, flush=True)  # noqa: T201
    os._exit(code)
