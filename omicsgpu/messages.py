"""What the library tells its caller: errors, notices and progress."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from threading import Event
from typing import Any, TypeVar

T = TypeVar("T")
Tracker = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

logger = logging.getLogger("omicsgpu")
tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)
interruption: ContextVar[Event | None] = ContextVar("interruption", default=None)


class OmicsgpuError(Exception):
    """A fault that the user can mend. The message names the cause and the fix."""


class InputError(OmicsgpuError, ValueError):
    """A file, an array or an option cannot be used."""


class DeviceError(OmicsgpuError, RuntimeError):
    """The device that was asked for cannot do the work."""


class ConvergenceError(OmicsgpuError, RuntimeError):
    """An iteration ran out of steps before it met its tolerance."""


def notice(message: str) -> str:
    """Log a one-line notice, and return it for the caller to keep with its result."""
    logger.warning(message)
    return message


def listing(items: Collection[object], limit: int = 5) -> str:
    """Name the first few of some items.

    >>> listing(["a", "b", "c"], limit=2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(str(item)) for item in islice(items, limit))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "sample"), counted(1200, "feature")
    ('1 sample', '1,200 features')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option's value unless it is one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")


def require_whole(name: str, value: Any, minimum: int) -> None:
    """Refuse an option's value unless it is a whole number, `minimum` or more."""
    if not hasattr(value, "__index__") or value < minimum:
        raise InputError(f"{name} must be a whole number, {minimum} or more, not {value!r}.")


def checkpoint() -> None:
    """Stop here if the run has been interrupted. Long loops call this, since a signal reaches the main thread only."""
    event = interruption.get()
    if event is not None and event.is_set():
        raise KeyboardInterrupt


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Pass items through the progress display, if the caller has set one, with a checkpoint before each."""
    display = tracker.get()
    for item in items if display is None else display(items, description, total):
        checkpoint()
        yield item
