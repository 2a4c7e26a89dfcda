"""The results of the checks, as one Markdown table."""

from collections import Counter
from dataclasses import dataclass

PASSED = "passed"
FAILED = "failed"
SKIPPED = "skipped"
_LONGEST_NOTE = 160
_HEADING = "| Check | Result | Why, or notes | s | Largest difference | GPU s | CPU s |\n|---|---|---|--:|--:|--:|--:|"


@dataclass(frozen=True)
class Result:
    """One row. A check may leave `name` empty, and leaves `seconds`, for the supervisor to fill in."""

    status: str
    note: str = ""
    name: str = ""
    seconds: float | None = None
    difference: float | None = None
    gpu_seconds: float | None = None
    cpu_seconds: float | None = None


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _row(result: Result) -> str:
    cells = [
        result.name,
        "**failed**" if result.status == FAILED else result.status,
        " ".join(result.note.replace("|", "/").split())[:_LONGEST_NOTE],
        _number(result.seconds, ".1f"),
        _number(result.difference, ".0e"),
        _number(result.gpu_seconds, ".3g"),
        _number(result.cpu_seconds, ".3g"),
    ]
    return f"| {' | '.join(cells)} |"


def markdown(results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    totals = ", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, SKIPPED))
    seconds = sum(result.seconds or 0 for result in results)
    return "\n".join([_HEADING, *map(_row, results), "", f"{totals}, in {seconds:.0f} s.", ""])
