"""How `evaluate` and `audit` save their held-out batches, which only some cohorts have."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from omicsgpu.data.files import PathLike
from omicsgpu.evaluation.held_out_batches import HeldOutBatches
from omicsgpu.io.output import write_table

_KEY = "held_out_batches"


def recorded(path: Path, key: str) -> bool:
    """Whether an earlier run's JSON file has anything under this key."""
    try:
        return path.is_file() and json.loads(path.read_bytes())[key] is not None
    except (OSError, ValueError, LookupError, TypeError):
        return False


@dataclass(frozen=True)
class BatchFile:
    """The table's file, and the command's JSON file that it lies `beside`."""

    name: str
    beside: str

    def record(self, result: HeldOutBatches | None) -> dict[str, Any]:
        return {_KEY: None if result is None else result.record()}

    def writers(self, result: HeldOutBatches | None) -> dict[str, Any]:
        return {} if result is None else {self.name: partial(write_table, result.table)}

    def outdated(self, result: HeldOutBatches | None, out: PathLike) -> list[str]:
        """The table, if an earlier run wrote it and this one has none. Another file of that name is the user's."""
        return [self.name] if result is None and recorded(Path(out) / self.beside, _KEY) else []
